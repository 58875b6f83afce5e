"""read.protocol: the methods, and the shapes of a tool call's success and failure."""

import json

import pytest

from contextful_suite import advisory, exactly, requirement
from contextful_suite.checks.payloads import built_in_calls

FIRST_TITLE = "SELECT title FROM documents WHERE id = 1"


def ungreeted(caller):
    """A server that has had no handshake. Over HTTP, no request follows one."""
    return caller if caller.transport == "http" else caller.connect(initialize=False)


def initialize(server, version):
    client = {"name": "raw", "version": "1"}
    return server.result(
        "initialize", {"protocolVersion": version, "capabilities": {}, "clientInfo": client}
    )


def error_code(response):
    return response.get("error", {}).get("code")


@requirement("read.protocol.handshake#1,2")
def test_the_handshake_gives_a_version_an_identity_and_the_tools_capability(analyst):
    result = initialize(ungreeted(analyst), "2025-06-18")

    assert result["protocolVersion"] == "2025-06-18"
    assert isinstance(result["serverInfo"]["name"], str)
    assert isinstance(result["serverInfo"]["version"], str)
    assert isinstance(result["capabilities"]["tools"], dict)


@requirement("read.protocol.handshake#1,2")
def test_a_client_that_offers_more_gets_the_same_handshake(analyst):
    greeting = {
        "protocolVersion": "2025-06-18",
        "capabilities": {"roots": {"listChanged": True}, "sampling": {}, "experimental": {}},
        "clientInfo": {"name": "雪", "title": "Snow", "version": "0"},
        "_meta": {},
    }

    result = ungreeted(analyst).result("initialize", greeting)

    assert result["protocolVersion"] == "2025-06-18"
    assert {"name", "version"} <= set(result["serverInfo"])
    assert "tools" in result["capabilities"]


@requirement("read.protocol.handshake-optional")
def test_tools_work_without_a_handshake(analyst):
    server = ungreeted(analyst)

    assert server.query(FIRST_TITLE).cell == "Handbook"
    assert "context.query" in server.tools()


@requirement("read.protocol.version-negotiation")
def test_an_unknown_version_is_answered_with_one_that_the_server_speaks(analyst):
    offered = initialize(ungreeted(analyst), "1999-12-31")["protocolVersion"]
    agreed = initialize(ungreeted(analyst), offered)["protocolVersion"]

    assert offered >= "2025-06-18"
    assert agreed == offered
    for near in ("2025-06-19", "2025-06", "9999-12-31"):
        assert initialize(ungreeted(analyst), near)["protocolVersion"] == offered


@requirement("read.protocol.ping")
def test_a_ping_gets_an_empty_result(analyst):
    for params in (None, {}, {"_meta": {"progressToken": 0}}):
        result = analyst.result("ping", params)

        assert {member: result[member] for member in result.keys() - {"_meta"}} == {}


@requirement("read.protocol.unknown-method")
def test_an_unknown_method_gets_an_error_and_the_server_lives(analyst):
    for method in ("tables/rename", "tools/lists", "tools", "PING"):
        assert "error" in analyst.request(method), method
    assert analyst.query(FIRST_TITLE).cell == "Handbook"


@requirement("read.protocol.unknown-method")
@advisory("upstream code")
def test_an_unknown_method_has_its_own_error_code(analyst):
    assert error_code(analyst.request("tables/rename")) == -32601


@requirement("read.protocol.tools-only")
def test_there_are_no_resources_and_no_prompts(analyst):
    capabilities = initialize(ungreeted(analyst), "2025-06-18")["capabilities"]

    assert {"resources", "prompts"} & set(capabilities) == set()
    assert error_code(analyst.request("resources/list")) == -32601
    assert error_code(analyst.request("prompts/list")) == -32601


@requirement("read.protocol.tool-listing")
def test_each_tool_is_listed_once_with_a_valid_object_schema(worlds):
    from jsonschema import Draft202012Validator as Validator

    # One template is granted both by its name and by the star.
    caller = worlds.shared("library").credential(tables=["*"], templates=["title_of", "*"])

    tools = caller.listed_tools()

    assert len(tools) == len({tool["name"] for tool in tools}) > 0
    for tool in tools:
        faults = Validator(Validator.META_SCHEMA).iter_errors(tool["inputSchema"])
        assert [fault.message for fault in faults] == []
        assert tool["inputSchema"]["type"] == "object"


@requirement("read.protocol.tool-listing")
@advisory("upstream code")
def test_the_tool_list_is_one_page_of_described_and_closed_tools(analyst):
    result = analyst.result("tools/list")

    assert result.get("nextCursor") is None
    for tool in result["tools"]:
        assert tool["description"] != ""
        assert tool["inputSchema"]["additionalProperties"] is False


@requirement("read.protocol.tool-annotations")
def test_built_in_and_template_tools_are_described_as_read_only(worlds):
    tools = worlds.shared("template-binding").caller("clerk").tools()

    assert {"context.query", "by_name"} <= set(tools)
    for tool in tools.values():
        assert tool["description"] != ""
        assert tool["annotations"]["readOnlyHint"] is True


@requirement("read.protocol.result-content")
def test_a_success_carries_its_payload_where_a_client_looks(analyst):
    call = {"name": "context.query", "arguments": {"sql": FIRST_TITLE}}

    result = analyst.result("tools/call", call)

    texts = [item["text"] for item in result["content"] if item["type"] == "text"]
    kinds = ("text", "resource", "resource_link")
    assert [item["type"] for item in result["content"] if item["type"] not in kinds] == []
    assert result.get("isError", False) is False
    assert (result.get("structuredContent") or json.loads(texts[0]))["rows"] == [["Handbook"]]


@requirement("read.protocol.text-equals-structured")
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("context.query", {"sql": "SELECT *, 'a \"b\" \\ é\n', NULL FROM documents", "limit": 2}),
        ("context.describe", {}),
        ("context.describe", {"table": "documents"}),
        ("context.files", {}),
    ],
)
def test_the_text_is_the_json_of_the_structured_content(analyst, tool, arguments):
    result = analyst.call(tool, **arguments).result

    assert json.loads(result["content"][0]["text"]) == exactly(result["structuredContent"])


@requirement("read.protocol.unknown-tool")
@pytest.mark.parametrize(
    "name", ["context.write", "query", "CONTEXT.QUERY", "context.query2", "corpus.query"]
)
def test_an_unknown_tool_is_refused_and_the_server_lives(analyst, name):
    refusal = analyst.call_refusal(name, sql=FIRST_TITLE)

    assert "Handbook" not in refusal.text
    assert analyst.query(FIRST_TITLE).cell == "Handbook"


@requirement("read.protocol.unknown-tool")
@advisory("upstream code")
def test_an_unknown_tool_is_an_invalid_parameter(analyst):
    assert analyst.call_refusal("context.write").code == -32602


@requirement("read.protocol.argument-shapes")
@pytest.mark.parametrize(
    "fault",
    [
        {"limt": 1},
        {"sql": None},
        {"sql": [FIRST_TITLE]},
        {"limit": "1"},
        {"limit": True},
        {"limit": -1},
        {"limit": 1.5},
        {"max_response_bytes": -1},
        {"internals": "yes"},
        {"parameters": []},
    ],
    ids=json.dumps,
)
def test_a_malformed_argument_is_an_invalid_parameter(analyst, fault):
    sound = {"sql": FIRST_TITLE, "limit": 1}

    assert analyst.call("context.query", **sound).cell == "Handbook"
    assert analyst.call_refusal("context.query", **{**sound, **fault}).code == -32602


@requirement("read.protocol.argument-shapes")
@pytest.mark.parametrize(
    "params",
    [
        {"name": "context.query", "arguments": {}},
        {"name": "context.describe", "arguments": ["documents"]},
        {"name": "context.files", "arguments": {"table": "documents"}},
        {"arguments": {"sql": FIRST_TITLE}},
    ],
)
def test_a_malformed_call_is_an_invalid_parameter(analyst, params):
    assert error_code(analyst.request("tools/call", params)) == -32602


@requirement("read.protocol.null-is-absent")
def test_null_arguments_count_as_omitted(analyst):
    nulls = dict.fromkeys(["limit", "parameters", "max_duration_ms", "internals"])
    listing = analyst.result("tools/call", {"name": "context.describe", "arguments": {}})

    assert analyst.query(FIRST_TITLE, **nulls).cell == "Handbook"
    assert analyst.query(FIRST_TITLE, **nulls) == analyst.query(FIRST_TITLE)
    assert analyst.result("tools/call", {"name": "context.describe", "arguments": None}) == listing
    assert analyst.result("tools/call", {"name": "context.describe"}) == listing


@requirement("read.protocol.typed-refusal")
@pytest.mark.parametrize(
    ("sql", "identifier", "code", "http"),
    [
        ("SELECT id FROM payroll", "EnforceUnknownRelation", "unknown_relation", 404),
        ("SELECT 1; SELECT 2", "StatementNotReadOnly", "statement_not_read_only", 400),
    ],
)
def test_a_refusal_is_a_structured_error(analyst, sql, identifier, code, http):
    result = analyst.refusal(sql).result

    error = result["structuredContent"]["error"]
    assert (error["identifier"], error["code"], error["http"]) == (identifier, code, http)
    assert error["message"].startswith(f"{identifier}: ")
    assert json.loads(result["content"][0]["text"]) == result["structuredContent"]


@requirement("read.protocol.typed-refusal")
@pytest.mark.parametrize("letter", ["x", "雪", "\\"])
def test_a_refusal_that_echoes_a_long_name_stays_within_512_bytes(analyst, letter):
    payload = analyst.refusal(f'SELECT 1 FROM "{letter * 2000}"').result["structuredContent"]

    assert len(json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode()) <= 512


@requirement("read.protocol.engine-error")
@pytest.mark.parametrize(
    ("sql", "culprit"),
    [
        ("SELECT headline FROM documents", "headline"),
        ("SELECT CAST(title AS INTEGER) FROM documents WHERE id = 1", "Handbook"),
    ],
)
def test_an_engine_error_is_a_flagged_result_with_its_reason(analyst, sql, culprit):
    refusal = analyst.refusal(sql)

    assert refusal.result.get("isError") is True
    assert culprit in refusal.message
    assert analyst.query(FIRST_TITLE).cell == "Handbook"


@requirement("read.protocol.argument-shapes", "read.protocol.null-is-absent")
def test_each_tool_refuses_a_malformed_argument_and_passes_over_a_null_one(worlds):
    visitor = worlds.shared("library").caller("visitor")

    for tool, arguments in built_in_calls(visitor):
        visitor.call(tool, **arguments, max_response_bytes=None, internals=None)
        for fault in ({"limt": 1}, {"limit": -1}, {"max_duration_ms": "9"}, {"internals": 0}):
            assert visitor.call_refusal(tool, **arguments, **fault).code == -32602, (tool, fault)
