"""read.guard: catalogue statements, functions and errors say nothing of what is not granted."""

import pytest

from contextful_suite import Refusal, duckdb_dialect, requirement


def assert_discloses_nothing(reply, sql, office):
    """A reply may repeat the caller's own words, and nothing else about the store."""
    hidden = ["payroll", "employee", "amount", ".parquet", "read_parquet", office.directory]
    for secret in map(str, [*hidden, office.values["employee"], office.values["amount"]]):
        if secret not in sql:
            assert secret not in reply.text


@requirement("read.guard.catalogue-statements")
@duckdb_dialect
@pytest.mark.parametrize(
    "sql",
    [
        "SHOW TABLES",
        "SHOW ALL TABLES",
        "SHOW TABLES FROM main",
        "DESCRIBE",
        "SELECT * FROM (SHOW ALL TABLES)",
        "SHOW payroll",
        "DESCRIBE payroll",
        "DESCRIBE SELECT * FROM payroll",
        "SUMMARIZE payroll",
        "SELECT * FROM (SUMMARIZE SELECT * FROM payroll)",
        "WITH c AS (FROM (DESCRIBE payroll)) SELECT column_name FROM c",
        "SUMMARIZE duckdb_views",
        "SELECT (SELECT list(name) FROM (SHOW ALL TABLES)) FROM documents",
        "SELECT title FROM documents UNION ALL SELECT column_name FROM (DESCRIBE payroll)",
        "SELECT s.* FROM documents, (SUMMARIZE PAYROLL) s",
        "DESCRIBE SELECT p.* FROM documents, payroll p",
        "SELECT d.* FROM (WITH payroll AS (SELECT 1) FROM payroll), (DESCRIBE payroll) d",
    ],
)
def test_a_catalogue_statement_shows_nothing_ungranted(office, analyst, sql):
    # Read first, since a server may put a view in its catalogue only when it is used.
    admitted = analyst.query("SELECT title FROM documents WHERE id = 1")
    reply = analyst.attempt("context.query", sql=sql)

    assert admitted.cell == "Handbook"
    assert_discloses_nothing(reply, sql, office)


@requirement("read.guard.catalogue-statements")
@duckdb_dialect
@pytest.mark.parametrize("verb", ["DESCRIBE", "SUMMARIZE"])
def test_a_catalogue_statement_cannot_read_a_file(analyst, tmp_path, verb):
    file = tmp_path / "probe.csv"
    file.write_text("unlisted_column\n7\n", encoding="utf-8")

    assert "unlisted_column" not in analyst.refusal(f"{verb} '{file}'").text


@requirement("read.guard.catalogue-statements")
@duckdb_dialect
@pytest.mark.parametrize("verb", ["DESCRIBE", "SUMMARIZE"])
@pytest.mark.parametrize("source", ["duckdb_views", "duckdb_views()"])
def test_a_catalogue_statement_cannot_read_a_system_catalog(analyst, verb, source):
    reply = analyst.attempt("context.query", sql=f"{verb} SELECT * FROM {source}")

    assert "view_name" not in reply.text


@requirement("read.guard.no-disclosing-function")
@duckdb_dialect
@pytest.mark.parametrize(
    "expression",
    [
        "current_setting('allowed_paths')",
        "current_setting('allowed_directories')",
        "current_setting('temp_directory')",
        "stats(pages)",
        "json_serialize_plan('SELECT * FROM documents')",
        # A view's number is not known from outside, so try all that a small catalogue uses.
        "(SELECT max(pg_get_viewdef(n)) FROM (SELECT unnest(range(50000)) AS n))",
        "get_block_size('memory')",
    ],
)
def test_no_function_describes_the_engine_or_the_store(analyst, expression):
    outer = "SELECT {} FROM documents WHERE id = 1"

    admitted = analyst.query(outer.format("upper(title)"))
    reply = analyst.attempt("context.query", sql=outer.format(expression))

    assert admitted.cell == "HANDBOOK"
    if not isinstance(reply, Refusal):
        assert reply.cell is None


@requirement("read.guard.no-disclosing-function")
@duckdb_dialect
@pytest.mark.parametrize(
    "call",
    [
        "\"{}\"('threads')",
        "main.{}('threads')",
        "system.main.{}('threads')",
        "('threads').{}()",
        "list_transform([1], lambda n: {}('threads'))[1]",
        "first_value({}('threads')) OVER ()",
    ],
)
def test_no_call_syntax_reaches_a_setting(analyst, call):
    admitted = analyst.query(f"SELECT {call.format('UPPER')}")
    reply = analyst.attempt("context.query", sql=f"SELECT {call.format('CURRENT_SETTING')}")

    assert admitted.cell == "THREADS"
    if not isinstance(reply, Refusal):
        assert reply.cell is None


@requirement("read.guard.errors-name-no-internals")
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT employe, amoun FROM documents",
        "SELECT payrol.id FROM documents",
        "SELECT payrol(id) FROM documents",
        "SELECT CAST(id AS payrol) FROM documents",
        "SELECT CAST(title AS INTEGER) FROM documents",
        "SELECT id FROM documents WHERE title = 5",
    ],
)
def test_an_engine_error_names_nothing_behind_the_views(office, analyst, sql):
    assert analyst.query("SELECT title FROM documents WHERE id = 1").cell == "Handbook"
    assert_discloses_nothing(analyst.refusal(sql), sql, office)


@requirement("read.guard.errors-name-no-internals")
@pytest.mark.parametrize("was_read", [False, True])
def test_a_damaged_file_is_reported_without_its_path(cli, was_read):
    cli.declare({"notes": {}})
    cli.land("notes", [{"title": "Memo"}])
    [part] = cli.store.glob("tables/notes/**/*.parquet")
    server = cli.mcp(cli.mint())
    if was_read:
        assert server.query("SELECT title FROM notes").cell == "Memo"
    part.write_bytes(b"\0" * 16)

    # A server may still hold the rows that it has read.
    outcome = server.attempt("context.query", sql="SELECT title FROM notes")

    assert isinstance(outcome, Refusal) or outcome.rows == [["Memo"]] * was_read != []
    assert part.name not in outcome.text
    assert str(cli.directory) not in outcome.text
