"""The one response shape, and the blocks beside it."""

import pytest

from contextful_suite import (
    advisory,
    exactly,
    requirement,
    same_instant,
    shared_caller,
    shared_world,
    unordered,
)
from contextful_suite.checks.payloads import built_in_calls, leaves, listed_path, schema_violations

library = shared_world("library")
visitor = shared_caller("library", "visitor")
reader = shared_caller("ceilings", "reader")

PROJECTION = {"columns", "rows", "truncated"}


def members_outside_blocks(answer):
    return {member for member in answer.payload if not member.startswith("contextful.")}


@requirement("read.respond.one-projection")
def test_rows_are_arrays_in_the_order_of_the_columns(visitor):
    answer = visitor.query("SELECT title, id FROM books WHERE id IN (3, 4) ORDER BY id DESC")

    assert answer.columns == ["title", "id"]
    assert answer.rows == [["Volume 4", 4], ["Volume 3", 3]]
    assert isinstance(answer["truncated"], bool)


@requirement("read.respond.one-projection")
def test_every_tool_that_returns_rows_uses_the_projection(visitor):
    answers = [
        visitor.query("SELECT title FROM books"),
        visitor.call("context.execute_query", id="borrowers"),
        visitor.call("borrowers"),
        visitor.call("context.files"),
        visitor.call("context.file", path=listed_path(visitor, "desk/loans", "monday")),
    ]

    for answer in answers:
        assert members_outside_blocks(answer) >= PROJECTION
        assert [name for name in answer.columns if not isinstance(name, str)] == []


@requirement("read.respond.one-projection")
def test_the_command_line_and_the_tool_give_one_object(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"id": 1, "text": "Ærø", "share": 0.5}, {"id": 2}])
    sql = "SELECT id, text, share, _ingested_at FROM notes ORDER BY id"

    printed = cli.query(sql)
    served = cli.mcp(cli.mint()).query(sql)

    assert served.column("text") == ["Ærø", None]
    assert {member: printed[member] for member in PROJECTION} == exactly(
        {member: served[member] for member in PROJECTION}
    )


@requirement("read.respond.one-projection")
@advisory("upstream code")
def test_a_projection_and_its_blocks_follow_the_published_schema(visitor):
    answer = visitor.query("SELECT title FROM books", limit=2, internals=True)

    assert schema_violations(answer.payload, "projection") == []


@requirement("read.respond.repeated-column-names")
def test_columns_of_one_name_keep_the_name_and_both_values(visitor):
    answer = visitor.query(
        "SELECT a.id, b.id FROM books a JOIN books b ON b.id = a.id + 1 WHERE a.id < 3 ORDER BY 1"
    )

    assert answer.columns == ["id", "id"]
    assert answer.rows == [[1, 2], [2, 3]]


@requirement("read.respond.repeated-column-names")
def test_repeated_names_survive_beside_cells_that_need_conversion(visitor):
    answer = visitor.query("SELECT 1 AS v, INTERVAL '2' MONTH AS v, 'x' AS \"V\", 4 AS v")

    assert answer.columns == ["v", "v", "V", "v"]
    assert [answer.rows[0][position] for position in (0, 2, 3)] == [1, "x", 4]


@requirement("read.respond.type-is-the-cell")
def test_nothing_outside_the_rows_depends_on_a_column_s_type(visitor):
    number = visitor.query("SELECT id AS value FROM books WHERE id = 3")
    text = visitor.query("SELECT title AS value FROM books WHERE id = 3")

    assert number.columns == ["value"]
    assert number.cell != text.cell
    for member in members_outside_blocks(number) - {"rows"}:
        assert number[member] == text[member]
    # With no row there is no cell to tell the type, and still nothing else does.
    empty = [
        visitor.query(f"SELECT {name} AS value FROM books WHERE id < 0") for name in ("id", "title")
    ]
    for member in members_outside_blocks(empty[0]):
        assert empty[0][member] == empty[1][member]


@requirement("read.respond.one-response-shape")
def test_a_large_result_arrives_whole_in_one_response(reader):
    answer = reader.query("SELECT a.n * 1000 + b.n FROM numbers a, numbers b WHERE a.n <= 90")

    expected = [1000 * a + b for a in range(1, 91) for b in range(1, 102)]
    assert len(answer.rows) == len(expected)
    assert sorted(int(cell) for (cell,) in answer.rows) == expected


@requirement("read.respond.one-response-shape")
def test_a_cut_result_offers_no_continuation(reader):
    whole = reader.query("SELECT n FROM numbers")
    cut = reader.query("SELECT n FROM numbers", limit=2)

    assert members_outside_blocks(cut) == members_outside_blocks(whole)
    assert "nextCursor" not in cut.result


@requirement("read.respond.zero-rows-is-success")
def test_a_read_that_matches_nothing_succeeds(library, visitor):
    assert visitor.query("SELECT title FROM books WHERE id = 99").rows == []
    assert visitor.call("title_of", id=99).rows == []
    assert visitor.call("context.execute_query", id="title_of", arguments={"id": 99}).rows == []
    assert library.credential(tables=["orders"]).call("context.files").rows == []


@requirement("read.respond.zero-rows-is-success")
def test_fewer_rows_than_asked_for_is_a_success(visitor):
    assert visitor.query("SELECT id FROM books WHERE id = 3", limit=50).rows == [[3]]


@requirement("read.respond.zero-rows-is-success")
@advisory("upstream code")
def test_an_empty_result_still_names_its_columns(visitor):
    assert visitor.query("SELECT title, id FROM books WHERE id = 99").columns == ["title", "id"]


@requirement("read.respond.in-band-error")
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("context.query", {"sql": "DELETE FROM books"}),
        ("context.query", {"sql": "SELECT debtor FROM fines"}),
        ("context.query", {"sql": "SELECT no_such_column FROM books"}),
        ("context.query", {}),
        ("context.describe", {"table": "fines"}),
        ("context.file", {"path": "../outside"}),
        ("context.execute_query", {"id": "debtors"}),
        ("title_of", {"id": "four"}),
        ("context.files", {"max_response_bytes": 1}),
    ],
    ids=[
        "write",
        "ungranted",
        "engine",
        "arguments",
        "describe",
        "preview",
        "template",
        "binding",
        "budget",
    ],
)
def test_a_refusal_is_flagged_inside_the_exchange_and_serving_goes_on(visitor, tool, arguments):
    response = visitor.request("tools/call", {"name": tool, "arguments": arguments})

    assert "error" in response or response["result"].get("isError") is True
    assert visitor.query("SELECT id FROM books WHERE id = 3").rows == [[3]]


@requirement("read.respond.paths-stay-inside")
def test_ordinary_results_hold_no_store_path(library, visitor):
    path = listed_path(visitor, "desk/loans", "monday")
    answers = [
        visitor.query('SELECT * FROM "desk/loans"'),
        visitor.query("SELECT * FROM archive"),
        visitor.call("borrowers"),
        visitor.call("context.execute_query", id="borrowers"),
        visitor.describe(),
        visitor.describe("archive"),
        visitor.describe("desk/loans"),
    ]

    for answer in answers:
        assert path not in answer.text
        assert ".parquet" not in answer.text
        assert str(library.directory) not in answer.text
    preview = visitor.call("context.file", path=path)
    assert ".parquet" not in str(preview.rows)
    assert ".parquet" not in visitor.query("SELECT * FROM books", limit=1).text


@requirement("read.respond.paths-stay-inside#2")
def test_a_row_s_origin_is_told_by_columns(visitor):
    answer = visitor.query("SELECT * FROM \"desk/loans\" WHERE borrower = 'Noor'")

    assert answer.column("_run_id") == ["monday"]
    assert answer.column("_ingested_at") == [same_instant("2024-01-01T01:00:00Z")]


@requirement("read.respond.internals-opt-in#2")
def test_internals_are_absent_unless_asked_for(visitor):
    for tool, arguments in built_in_calls(visitor):
        visitor.call(tool, **arguments, internals=True)

        assert "contextful.internals" not in visitor.call(tool, **arguments), tool
        assert "contextful.internals" not in visitor.call(tool, **arguments, internals=False), tool
    assert "contextful.internals" not in visitor.call("borrowers")


@requirement("read.respond.internals-opt-in")
def test_internals_give_the_statement_the_limit_and_the_row_count(visitor):
    answer = visitor.query("SELECT id AS telltale FROM books", limit=113, internals=True)

    reported = [str(leaf) for leaf in leaves(answer["contextful.internals"])]
    assert any("telltale" in text for text in reported)
    assert "113" in reported
    assert "7" in reported


@requirement("read.respond.internals-opt-in", "read.respond.query-internals-parameters")
@pytest.mark.parametrize(
    ("least", "cut"), [(999, {}), (0, {"limit": 2}), (0, {"max_response_bytes": 3000})]
)
def test_an_empty_or_a_cut_answer_has_its_internals(reader, least, cut):
    parameters = {"1": {"type": "integer", "value": least}}
    sql = "SELECT repeat('x', 900) AS telltale FROM numbers WHERE n > $1"

    answer = reader.query(sql, parameters=parameters, internals=True, **cut)

    internals = answer["contextful.internals"]
    assert "telltale" in str(internals)
    assert str(len(answer.rows)) in map(str, leaves(internals))
    assert internals.get("parameters") == parameters


@requirement("read.respond.internals-opt-in")
def test_each_built_in_read_gives_internals_on_request(visitor):
    for tool, arguments in built_in_calls(visitor):
        assert "contextful.internals" in visitor.call(tool, **arguments, internals=True), tool

    template = visitor.call("context.execute_query", id="borrowers", limit=113, internals=True)

    reported = [str(leaf) for leaf in leaves(template["contextful.internals"])]
    assert any("borrower" in text for text in reported)
    assert {"113", "3"} <= set(reported)


@requirement("read.respond.internals-opt-in")
@advisory("upstream code")
def test_internals_have_upstream_s_members_and_count_delivered_rows(visitor):
    sql = "SELECT id FROM books"

    internals = visitor.query(sql, limit=2, internals=True)["contextful.internals"]

    assert (internals["sql"], internals["limit"], internals["row_count"]) == (sql, 2, 2)
    assert isinstance(internals["engine"], str)
    assert internals["elapsed_ms"] >= 0
    assert visitor.query("SELECT 1", internals=True)["contextful.internals"]["limit"] == 10000


@requirement("read.respond.query-internals-parameters")
def test_a_query_s_internals_repeat_its_typed_parameters(visitor):
    parameters = {
        "least": {"type": "integer", "value": 6},
        "shelf": {"type": "string", "value": "east"},
        "Empty": {"type": "string", "value": ""},
        "zero": {"type": "float", "value": 0},
        "no": {"type": "boolean", "value": False},
        "since": {"type": "timestamp", "value": "2001-03-01T10:30:00Z"},
    }

    answer = visitor.query(
        "SELECT id FROM books WHERE id >= $least AND shelf = $shelf AND shelf <> $Empty "
        "AND id > $zero AND NOT $no AND _ingested_at > $since",
        parameters=parameters,
        internals=True,
    )

    assert answer.rows == unordered([[6], [7]])
    assert answer["contextful.internals"].get("parameters") == exactly(parameters)


@requirement("read.respond.operator-metadata#1,2")
def test_the_operator_sees_files_columns_and_a_count_of_live_rows(cli):
    cli.declare({"notes": {"primary_key": ["id"]}})
    cli.land("notes", [{"id": 1, "text": "draft"}, {"id": 2, "text": "draft"}])
    cli.land("notes", [{"id": 1, "text": "final"}])

    files = cli.succeed("context", "files", "notes", "--project", cli.name).lines
    answer = cli.query("SELECT *, CAST(count(*) OVER () AS INTEGER) AS live FROM notes")

    assert len(files) == 2
    assert [path for path in files if not (cli.store / path).is_file()] == []
    assert {"id", "text"} <= set(answer.columns)
    assert answer.column("live") == [2, 2]
