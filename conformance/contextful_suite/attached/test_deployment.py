"""What can be judged of a running deployment, with one credential and no fixture.

The data is somebody's own and the guard may be broken. So every statement is a SELECT that names
no cell of a table, and no tool is called but `context.query` and `context.describe`.

A check that can see only part of its clause ends with `unproven`: it can fail the clause, and
never passes it.
"""

import json

import pytest

from contextful_suite import Answer, exactly, query_message, request_message, requirement
from contextful_suite.harness.client import GREETING

# One row, as the credential's row ceiling may be as low as that.
WORD = "SELECT 'word' AS said"
THREE_ROWS = "SELECT n FROM (VALUES (1), (2), (3)) AS numbers (n) ORDER BY n"
ABSENT = "contextful_kit_absent"
NOTIFICATION = {"jsonrpc": "2.0", "method": "notifications/initialized"}
MOST_TABLES = 5


def unproven(rest):
    pytest.skip(f"holds as far as a running deployment shows; not tried: {rest}")


def require_the_query_tool(deployment):
    if deployment.lacks("context.query"):
        pytest.skip("the deployment has no `context.query`; see read.register.tool-set")


@pytest.fixture
def caller(deployment):
    require_the_query_tool(deployment)
    return deployment.caller


@pytest.fixture
def listener(deployment):
    return deployment.listener


@pytest.fixture
def tables(deployment, caller):
    """The first few of the caller's tables, quoted."""
    if not (names := deployment.tables()[:MOST_TABLES]):
        pytest.skip("`context.describe` lists no table")
    return ['"{}"'.format(name.replace('"', '""')) for name in names]


@pytest.fixture
def unrationed(caller):
    if caller.query(THREE_ROWS).rows != [[1], [2], [3]]:
        pytest.skip("the credential is not given three rows")
    return caller


@requirement("read.protocol.handshake")
def test_the_handshake_gives_a_version_an_identity_and_the_tools_capability(deployment):
    result = deployment.caller.result("initialize", GREETING)

    assert result["protocolVersion"] == GREETING["protocolVersion"]
    assert isinstance(result["serverInfo"]["name"], str)
    assert isinstance(result["serverInfo"]["version"], str)
    assert isinstance(result["capabilities"]["tools"], dict)


@requirement("read.protocol.ping")
def test_a_ping_gets_an_empty_result(deployment):
    assert deployment.caller.result("ping").keys() - {"_meta"} == set()


@requirement("read.protocol.request-id")
@pytest.mark.parametrize("request_id", [0, 7, "7", "first"], ids=json.dumps)
def test_an_answer_repeats_the_request_s_id(deployment, listener, request_id):
    reply = listener.post(deployment.token, {**request_message("ping"), "id": request_id})

    assert reply.response["id"] == exactly(request_id)


@requirement("read.protocol.unknown-method")
def test_an_unknown_method_gets_an_error_and_the_server_lives(caller):
    assert "error" in caller.request(ABSENT)
    assert caller.query(WORD).cell == "word"


@requirement("read.protocol.unknown-tool")
def test_an_unknown_tool_is_refused_and_the_server_lives(caller):
    caller.call_refusal(ABSENT, sql=WORD)

    assert caller.query(WORD).cell == "word"


@requirement("read.protocol.tool-listing")
def test_each_tool_is_listed_once_with_a_valid_object_schema(deployment):
    from jsonschema import Draft202012Validator as Validator

    tools = deployment.caller.listed_tools()

    assert len(tools) == len({tool["name"] for tool in tools}) > 0
    for tool in tools:
        faults = Validator(Validator.META_SCHEMA).iter_errors(tool["inputSchema"])
        assert [fault.message for fault in faults] == []
        assert tool["inputSchema"]["type"] == "object"


@requirement("read.register.tool-set")
def test_the_tools_that_attach_mode_calls_are_listed(deployment):
    for tool in ("context.query", "context.describe"):
        assert tool in list(deployment.caller.tools())
    unproven("the other ten, and that every further tool is a template")


@requirement("read.protocol.result-content")
def test_a_success_carries_its_payload_where_a_client_looks(caller):
    result = caller.query(WORD).result

    texts = [item["text"] for item in result["content"] if item["type"] == "text"]
    assert result.get("isError", False) is False
    assert (result.get("structuredContent") or json.loads(texts[0]))["rows"] == [["word"]]


@requirement("read.protocol.text-equals-structured")
def test_the_text_is_the_json_of_the_structured_content(caller):
    result = caller.query(WORD).result

    assert json.loads(result["content"][0]["text"]) == exactly(result["structuredContent"])


@requirement("read.protocol.utf-8")
def test_text_in_any_script_comes_back_intact(caller):
    assert caller.query("SELECT 'Žižkov 雪'").cell == "Žižkov 雪"
    unproven("a server started under another locale")


@requirement("read.register.network-transport")
def test_a_posted_message_is_answered_as_json(deployment, listener):
    reply = listener.query(deployment.token, WORD)

    assert reply.status == 200
    assert reply.headers.get("content-type", "").split(";")[0].lower() == "application/json"
    require_the_query_tool(deployment)
    assert reply.answer.cell == "word"
    unproven("a comparison with the stdio server")


@requirement("read.register.credential-missing")
def test_a_request_without_a_credential_reads_nothing(listener):
    for message in (query_message(WORD), request_message("tools/list"), NOTIFICATION):
        reply = listener.post(None, message)

        assert (reply.status, reply.identifier) == (401, "HttpCredentialMissing")
        assert "result" not in reply.json


@requirement("read.register.admission-refused")
def test_text_that_is_no_credential_gets_401_and_an_identifier(listener):
    reply = listener.query("not-a-credential", WORD)

    assert reply.status == 401
    assert isinstance(reply.identifier, str)
    unproven("expired and misaddressed credentials")


@requirement("read.register.stateless-session")
def test_there_is_no_session_and_a_notification_gets_no_body(deployment, listener):
    greeted = listener.post(deployment.token, request_message("initialize", GREETING))
    notified = listener.post(deployment.token, NOTIFICATION)
    stream = listener.send("GET", listener.path, deployment.token, {"accept": "text/event-stream"})

    assert "mcp-session-id" not in greeted.headers
    assert (notified.status, notified.body) == (202, b"")
    assert stream.status == 405
    unproven("DELETE, and paths that may be another service's")


@requirement("read.register.malformed-body")
@pytest.mark.parametrize(("body", "code"), [("{", -32700), ("[]", -32600), ("7", -32600)])
def test_a_body_that_is_no_message_gets_400(deployment, listener, body, code):
    reply = listener.post(deployment.token, body)

    assert (reply.status, reply.json["error"]["code"]) == (400, code)


@requirement("read.register.origin-check")
def test_a_foreign_origin_is_turned_away(deployment, listener):
    foreign = listener.query(deployment.token, WORD, {"origin": "https://pages.invalid"})

    assert foreign.status == 403
    assert listener.query(deployment.token, WORD).status == 200


@requirement("read.register.health")
def test_health_needs_no_credential(listener):
    # A gateway may put both routes under a prefix.
    prefix = listener.path.rstrip("/").rpartition("/")[0]

    assert listener.send("GET", f"{prefix}/health").status == 200
    unproven("that it names the build and reads no table")


@requirement("read.guard.single-read-only-statement")
def test_a_second_statement_is_refused(caller):
    assert caller.query(f"{WORD};").cell == "word"
    assert caller.refusal(f"{WORD}; {WORD}").identifier == "StatementNotReadOnly"
    unproven("any statement that could write")


@requirement("read.guard.engine-own-parse")
def test_a_literal_or_a_comment_is_not_read_as_code(caller):
    assert (
        caller.query(f"SELECT '; FROM {ABSENT}' /* ; FROM {ABSENT} */").cell == f"; FROM {ABSENT}"
    )
    unproven("code that hides from another parser")


@requirement("read.guard.unregistered-relation")
def test_an_absent_table_is_refused_by_name(caller):
    refusal = caller.refusal(f"SELECT 1 FROM {ABSENT}")

    assert refusal.identifier == "EnforceUnknownRelation"
    assert ABSENT in refusal.message
    unproven("a table that exists and is not granted")


@requirement("read.guard.whole-tree-walk")
@pytest.mark.parametrize(
    "outer",
    [
        "SELECT (SELECT 1 FROM {})",
        "SELECT 1 WHERE EXISTS (SELECT 1 FROM {})",
        "SELECT 1 UNION SELECT 1 FROM {}",
    ],
)
def test_a_relation_is_checked_wherever_it_stands(caller, outer):
    admitted = caller.query(f"WITH {ABSENT} AS (SELECT 1) {outer.format(ABSENT)}")
    refusal = caller.refusal(outer.format(ABSENT))

    assert admitted.rows == [[1]]
    assert refusal.identifier == "EnforceUnknownRelation"
    unproven("a table that exists and is not granted")


@requirement("read.guard.table-function")
@pytest.mark.parametrize(
    "source",
    [
        "generate_series(1, 1)",
        "(SELECT 1 FROM generate_series(1, 1)) AS nested",
        "information_schema.tables",
        "pg_catalog.pg_class",
    ],
)
def test_a_table_function_or_a_system_catalog_is_refused(caller, source):
    admitted = caller.query("SELECT 1 FROM (SELECT 1) AS plain LIMIT 1")
    refusal = caller.refusal(f"SELECT 1 FROM {source} LIMIT 1")

    assert admitted.rows == [[1]]
    assert refusal.identifier == "TableFunctionRefused"
    unproven("functions that reach files")


@requirement("read.guard.query-binding")
def test_a_parameter_is_bound_and_never_coerced(caller):
    def typed(kind):
        return {"given": {"type": kind, "value": "7"}}

    sql = "SELECT $given"

    assert caller.query(sql, parameters=typed("string")).cell == exactly("7")
    assert caller.refusal(sql, parameters=typed("integer")).identifier == "QueryParameterRejected"
    assert caller.refusal(sql).identifier == "QueryParameterRejected"
    unproven("the other types and placeholders")


@requirement("read.register.bare-name")
def test_each_listed_table_is_a_relation_of_the_session(caller, tables):
    for table in tables:
        outcome = caller.attempt("context.query", sql=f"SELECT 1 FROM {table} LIMIT 0")

        # A table's own budget or policy may refuse the read, but not its name.
        assert isinstance(outcome, Answer) or outcome.identifier != "EnforceUnknownRelation"
    unproven("that the view is the restricted one")


@requirement("read.respond.one-projection")
def test_a_row_is_an_array_in_the_order_of_the_columns(caller):
    answer = caller.query("SELECT 'last' AS z, 1 AS a")

    assert (answer.columns, answer.rows) == (["z", "a"], [["last", 1]])
    assert isinstance(answer["truncated"], bool)
    unproven("other tools and transports")


@requirement("read.respond.repeated-column-names")
def test_columns_of_one_name_keep_the_name_and_both_values(caller):
    answer = caller.query("SELECT 1 AS v, 2 AS v")

    assert (answer.columns, answer.rows) == (["v", "v"], [[1, 2]])


@requirement("read.respond.type-is-the-cell")
def test_nothing_outside_the_rows_depends_on_a_column_s_type(caller):
    number, text = caller.query("SELECT 1 AS said"), caller.query(WORD)

    assert number.columns == ["said"]
    for member in number.payload:
        if member != "rows" and not member.startswith("contextful."):
            assert number[member] == text[member]


@requirement("read.respond.wide-number-shape")
def test_the_sql_type_decides_between_a_number_and_a_string(caller):
    answer = caller.query(
        "SELECT CAST(1 AS INTEGER), CAST(1 AS BIGINT), CAST(1.5 AS DECIMAL(15, 1)),"
        " CAST(1.5 AS DECIMAL(16, 1)), CAST(0.5 AS DOUBLE PRECISION)"
    )

    assert answer.rows == exactly([[1, "1", 1.5, "1.5", 0.5]])
    unproven("landed columns, and the other widths")


@requirement("read.respond.zero-rows-is-success")
def test_no_rows_or_fewer_than_asked_for_is_a_success(caller):
    assert caller.query(f"{WORD} WHERE 1 = 0").rows == []
    assert caller.query(WORD, limit=50).rows == [["word"]]


@requirement("read.respond.in-band-error")
@pytest.mark.parametrize("sql", [f"SELECT 1 FROM {ABSENT}", f"SELECT {ABSENT}", f"{WORD}; {WORD}"])
def test_a_refusal_travels_inside_the_exchange_and_serving_goes_on(caller, sql):
    response = caller.request("tools/call", {"name": "context.query", "arguments": {"sql": sql}})

    assert "error" in response or response["result"].get("isError") is True
    assert caller.query(WORD).cell == "word"


@requirement("read.respond.row-ceiling")
def test_the_request_s_limit_caps_the_rows(unrationed):
    assert unrationed.query(THREE_ROWS, limit=2).rows == [[1], [2]]
    unproven("the ceilings of grants, tables, templates and the face")


@requirement("read.respond.truncation-is-exact")
def test_truncated_is_true_only_if_a_further_row_existed(unrationed):
    truncated = {n: unrationed.query(THREE_ROWS, limit=n).truncated for n in (2, 3, 4)}

    assert truncated == {2: True, 3: False, 4: False}
    unproven("the ceilings of grants, tables, templates and the face")


@requirement("read.respond.truncation-is-exact")
def test_truncation_is_exact_over_the_deployment_s_own_tables(caller, tables):
    for table in tables:
        two_at_most = f"(SELECT 1 FROM {table} LIMIT 2) AS few"
        counted = caller.attempt("context.query", sql=f"SELECT count(*) FROM {two_at_most}")
        cut = caller.attempt("context.query", sql=f"SELECT 1 FROM {two_at_most}", limit=1)
        again = caller.attempt("context.query", sql=f"SELECT count(*) FROM {two_at_most}")

        # Rows may land meanwhile, and a table's own budget may refuse the read.
        answered = all(isinstance(each, Answer) for each in (counted, cut, again))
        if answered and counted.rows == again.rows != []:
            assert cut.truncated == (int(counted.cell) == 2)
    unproven("the ceilings of grants, tables, templates and the face")


@requirement("read.respond.truncation-cause")
def test_a_cut_answer_names_the_request_s_ceiling(unrationed):
    block = unrationed.query(THREE_ROWS, limit=2)["contextful.truncation"]

    assert (block["by"], block["ceiling"], block["source"]) == ("rows", 2, "request")
    assert "contextful.truncation" not in unrationed.query(THREE_ROWS, limit=3)
    unproven("the other sources, and cuts by bytes")
