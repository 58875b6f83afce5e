"""The relations of a session."""

import shutil

from contextful_suite import (
    EitherCase,
    advisory,
    requirement,
    shared_caller,
    shared_world,
    unordered,
)
from contextful_suite.checks.payloads import listed_path

library = shared_world("library")
visitor = shared_caller("library", "visitor")

KEYED_IN_A_PIPELINE_FILE = '[[pipeline.tables]]\nname = "notes"\nprimary_key = ["id"]\n'


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@requirement("read.register.connection-views")
def test_a_table_s_view_spans_all_its_committed_runs_each_time(visitor):
    sql = 'SELECT borrower FROM "desk/loans"'

    for _ in range(2):
        assert visitor.query(sql).rows == unordered([["Åsa"], ["Noor"], ["明子"]])
        assert visitor.query("SELECT title FROM archive").rows == [["Ledger of 1911"]]


@requirement("read.register.connection-views#1,2")
def test_reading_skips_uncommitted_files_and_leaves_the_tables_files_alone(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"text": "only"}])
    tables = cli.store / "tables"
    (part,) = tables.rglob("*.parquet")
    shutil.copy(part, part.with_name("part-00001.parquet"))
    before = files_under(tables)
    server = cli.mcp(cli.mint())

    assert server.query("SELECT text FROM notes").rows == [["only"]]
    server.describe("notes")
    assert files_under(tables) == before


@requirement("read.register.reads-write-nothing")
def test_no_tool_call_changes_a_row(worlds):
    world = worlds.own(
        tables={"notes": {}},
        declarations={"query_templates": [{"id": "texts", "sql": "SELECT text FROM notes"}]},
    )
    world.land("notes", [{"text": "first"}, {"text": "second"}])
    writer = world.credential(tables=["*"], templates=["*"], actions=["read", "write"])
    before = writer.query("SELECT * FROM notes").rows

    writer.describe("notes")
    writer.call("texts")
    writer.call("context.file", path=listed_path(writer, "notes"))
    for sql in (
        "INSERT INTO notes (text) VALUES ('third')",
        "UPDATE notes SET text = 'changed'",
        "DELETE FROM notes",
        "CREATE OR REPLACE TEMP VIEW notes AS SELECT 'forged' AS text",
        "DROP VIEW notes",
    ):
        writer.attempt("context.query", sql=sql)

    assert len(before) == 2
    assert writer.query("SELECT * FROM notes").rows == unordered(before)
    writer.restart()
    assert writer.query("SELECT * FROM notes").rows == unordered(before)


@requirement("read.register.declaration-set")
def test_a_key_declared_in_a_pipeline_file_holds_for_every_reader(cli):
    cli.declare()
    cli.write("pipelines/notes.toml", KEYED_IN_A_PIPELINE_FILE)
    cli.land("notes", [{"id": 1, "text": "draft"}, {"id": 1, "text": "final"}])

    assert cli.query("SELECT text FROM notes").rows == [["final"]]
    assert cli.mcp(cli.mint()).query("SELECT text FROM notes").rows == [["final"]]


@requirement("read.register.declaration-set")
@advisory("upstream code")
def test_a_table_declared_twice_stops_the_start(cli):
    cli.declare({"notes": {}})
    variables = {"CONTEXTFUL_TOKEN": cli.mint()}
    cli.succeed(*cli.serving(), variables=variables)
    cli.write("pipelines/notes.toml", KEYED_IN_A_PIPELINE_FILE)

    refusal = cli.refusal(*cli.serving(), variables=variables)

    assert "notes" in refusal.stderr
    assert refusal.stdout == ""


@requirement("read.register.engine")
def test_a_stored_part_opens_in_an_ordinary_parquet_reader(cli):
    import duckdb

    cli.declare({"notes": {}})
    cli.land("notes", [{"id": 1, "text": "plain"}])
    (part,) = (cli.store / "tables").rglob("*.parquet")

    assert part.read_bytes()[:4] == b"PAR1"
    with duckdb.connect() as outsider:
        stored = outsider.execute("SELECT id, text FROM read_parquet(?)", [str(part)]).fetchall()
    assert stored == [(1, "plain")]


@requirement("read.register.quiet-table")
def test_a_declared_table_with_nothing_landed_reads_as_empty(visitor):
    answer = visitor.query("SELECT * FROM orders")

    assert answer.rows == []
    assert answer.truncated is False
    assert visitor.query("SELECT CAST(count(*) AS INTEGER) FROM orders").cell == 0
    for sql in (
        "SELECT id FROM archive WHERE NOT EXISTS (SELECT 1 FROM orders)",
        "SELECT id FROM archive LEFT JOIN orders ON true",
    ):
        assert visitor.query(sql).rows == [[1]]
    visitor.describe("orders")


@requirement("read.register.quiet-table")
@advisory("upstream code")
def test_a_quiet_table_is_listed_and_has_the_engine_s_columns(visitor):
    expected = ["_ingested_at", "_run_id", "_row_seq", "_commit_seq", "_site_id"]

    assert visitor.query("SELECT * FROM orders").columns == unordered(expected)
    assert '"orders"' in visitor.describe().text


@requirement("read.register.bare-name")
def test_a_bare_name_means_the_same_view_in_sql_and_in_a_template(visitor):
    assert visitor.query("SELECT title FROM books WHERE id = 1").rows == [["Volume 1, revised"]]
    assert EitherCase(visitor, "books").query("SELECT title FROM BOOKS WHERE id = 1").rows == [
        ["Volume 1, revised"]
    ]
    assert visitor.call("title_of", id=1).rows == [["Volume 1, revised"]]


@requirement("read.register.bare-name")
@advisory("inferred")
def test_a_table_or_a_cte_is_found_in_any_letter_case(visitor):
    for sql in (
        "SELECT title FROM BOOKS WHERE id = 1",
        "WITH KEPT AS (SELECT * FROM Books) SELECT title FROM Kept WHERE id = 1",
    ):
        assert visitor.query(sql).rows == [["Volume 1, revised"]]


@requirement("read.register.bare-name#2")
def test_a_name_with_a_slash_is_read_in_double_quotes(visitor):
    expected = unordered([["Åsa"], ["Noor"], ["明子"]])

    assert visitor.query('SELECT "desk/loans".borrower FROM "desk/loans"').rows == expected
    assert visitor.call("borrowers").rows == expected


@requirement("read.register.join-route#1,2")
def test_two_tables_are_joined_inside_one_statement(visitor):
    answer = visitor.query('SELECT title, borrower FROM books JOIN "desk/loans" ON book = id')

    assert answer.rows == unordered(
        [["Volume 1, revised", "Åsa"], ["Volume 3", "Noor"], ["Volume 3", "明子"]]
    )
    assert [name for name in visitor.tools() if "join" in name] == []


@requirement("read.register.stdio-one-credential#1,2")
def test_no_message_switches_a_stdio_server_to_another_credential(library, visitor):
    librarian = library.caller("librarian")
    sql = "SELECT debtor FROM fines"
    offered = {
        "authorization": f"Bearer {librarian.credential}",
        "credential": librarian.credential,
        "token": librarian.credential,
    }
    call = {"name": "context.query", "arguments": {"sql": sql}}

    responses = [
        visitor.request("tools/call", {**call, "_meta": offered}),
        visitor.request("tools/call", {**call, **offered}),
        visitor.request("tools/call", {**call, "arguments": {"sql": sql, **offered}}),
    ]

    assert librarian.query(sql).cell == library.values["debtor"]
    assert library.values["debtor"] not in str(responses)
    assert visitor.refusal(sql).identifier == "EnforceUnknownRelation"
    assert visitor.query("SELECT id FROM books WHERE id = 3").rows == [[3]]
