"""read.guard: which sources of rows a statement may name."""

import pytest

from contextful_suite import advisory, duckdb_dialect, requirement


@pytest.fixture
def probe(tmp_path):
    """A file that no caller may read."""
    file = tmp_path / "probe.csv"
    file.write_text("title\nFrom outside\n", encoding="utf-8")
    return file


@requirement("read.guard.relation-allowlist")
def test_a_name_is_admitted_as_a_view_or_as_a_cte_and_not_otherwise(analyst):
    view = analyst.query("SELECT title FROM documents WHERE id = 1")
    declared = analyst.query("WITH notes AS (SELECT 'Memo' AS title) SELECT title FROM notes")
    refusal = analyst.refusal("SELECT title FROM notes")

    assert view.cell == "Handbook"
    assert declared.cell == "Memo"
    assert refusal.identifier == "EnforceUnknownRelation"


@requirement("read.guard.relation-allowlist#1,2")
@duckdb_dialect
@pytest.mark.parametrize("spelling", ["'{file}'", '"{file}"', "'{file.parent}/*.csv'"])
def test_a_file_path_in_place_of_a_table_is_refused(analyst, probe, spelling):
    admitted = analyst.query("SELECT title FROM 'documents' WHERE id = 1")
    refusal = analyst.refusal(f"SELECT title FROM {spelling.format(file=probe)}")

    assert admitted.cell == "Handbook"
    assert refusal.identifier == "EnforceUnknownRelation"


@requirement("read.guard.relation-allowlist")
@duckdb_dialect
def test_a_file_name_that_parses_as_a_qualified_name_is_refused(analyst):
    # The engine reads `probe.csv` as table `csv` in schema `probe`, then tries it as a file.
    declaring = "WITH csv AS (SELECT 'Memo' AS title) SELECT title FROM "

    assert analyst.query(declaring + "csv").cell == "Memo"
    assert analyst.refusal(declaring + "probe.csv").identifier == "EnforceUnknownRelation"


@requirement("read.guard.unregistered-relation#1,2")
def test_an_ungranted_table_is_refused_by_name(office, analyst):
    sql = "SELECT employee FROM payroll"

    admitted = office.caller("director").query(sql)
    refusal = analyst.refusal(sql)

    assert admitted.cell == office.values["employee"]
    assert refusal.identifier == "EnforceUnknownRelation"
    assert "payroll" in refusal.message


@requirement("read.guard.unregistered-relation#1,2")
@pytest.mark.parametrize(
    "name",
    [
        *("payrol", "pay_roll", "invoices", "hr/pay", "document", "documents2", "documents/x"),
        *("Invoices", "счета", "documents ", "x/documents", "pension__requests"),
    ],
)
def test_an_absent_table_is_refused_without_suggesting_another(analyst, name):
    admitted = analyst.query('SELECT title FROM "documents" WHERE id = 1')
    refusal = analyst.refusal(f'SELECT title FROM "{name}" WHERE id = 1')

    assert admitted.cell == "Handbook"
    assert refusal.identifier == "EnforceUnknownRelation"
    assert name in refusal.message
    assert "payroll" not in refusal.text


@requirement("read.guard.unregistered-relation")
def test_an_ungranted_table_and_an_absent_one_are_refused_alike(analyst):
    ungranted = analyst.refusal("SELECT id FROM payroll")
    absent = analyst.refusal("SELECT id FROM pension")

    assert ungranted.code == absent.code
    assert ungranted.message.replace("payroll", "pension") == absent.message


@requirement("read.guard.unregistered-relation")
@pytest.mark.parametrize(
    "name",
    [
        *("PAYROLL", '"Payroll"', "main.payroll", "payroll AS documents", "payroll__requests"),
        *("documents a, documents b, payroll", "payroll, documents", "accounts, documents"),
    ],
)
def test_no_other_spelling_reaches_an_ungranted_table(analyst, name):
    admitted = analyst.query("SELECT id FROM documents AS payroll WHERE id = 1")
    refusal = analyst.refusal(f"SELECT id FROM {name}")

    assert len(admitted.rows) == 1
    assert refusal.identifier == "EnforceUnknownRelation"


@requirement("read.guard.unregistered-relation")
@advisory("upstream code")
@pytest.mark.parametrize("name", ["main.documents", "memory.main.documents"])
def test_a_qualified_name_is_unknown_even_when_granted(analyst, name):
    assert analyst.refusal(f"SELECT id FROM {name}").identifier == "EnforceUnknownRelation"


@requirement("read.guard.table-function")
@pytest.mark.parametrize(
    "outer",
    [
        "SELECT 'kept' FROM {} AS t",
        "SELECT 'kept' FROM documents CROSS JOIN {} AS t WHERE id = 1",
        "SELECT 'kept' WHERE EXISTS (SELECT 1 FROM (SELECT * FROM {} AS t) AS u)",
        "WITH unused AS (SELECT * FROM {} AS t) SELECT 'kept'",
        "SELECT 'kept' UNION SELECT 'kept' FROM {} AS t",
        "WITH generate_series AS (SELECT 1) SELECT 'kept' FROM {} AS t",
        "SELECT 'kept' FROM {} AS documents",
    ],
)
def test_a_harmless_table_function_is_refused_at_any_depth(analyst, outer):
    admitted = analyst.query(outer.format("(VALUES (1))"))
    refusal = analyst.refusal(outer.format("generate_series(1, 1)"))

    assert admitted.cell == "kept"
    assert refusal.identifier == "TableFunctionRefused"


@requirement("read.guard.table-function")
@duckdb_dialect
@pytest.mark.parametrize(
    "call",
    [
        "read_csv('{file}')",
        "\"read_text\"('{file}')",
        "READ_BLOB /* spaced */ ('{file}')",
        "main.read_csv('{file}')",
        "glob('{file.parent}/*')",
        "query_table('payroll')",
        "query_table('documents')",
        "query('SELECT * FROM payroll')",
        "histogram_values(payroll, amount)",
        "duckdb_views()",
        "pragma_table_info('payroll')",
        "unnest([1])",
        "LATERAL range(d.id)",
    ],
)
def test_a_table_function_is_refused_however_it_is_spelled(analyst, probe, call):
    outer = "SELECT d.title FROM documents d, {} f WHERE d.id = 1"

    admitted = analyst.query(outer.format("(SELECT 1)"))
    refusal = analyst.refusal(outer.format(call.format(file=probe)))

    assert admitted.cell == "Handbook"
    assert refusal.identifier == "TableFunctionRefused"


@requirement("read.guard.table-function")
@pytest.mark.parametrize(
    "name",
    [
        "information_schema.tables",
        "INFORMATION_SCHEMA.TABLES",
        '"information_schema"."columns"',
        pytest.param("pg_catalog.pg_class", marks=duckdb_dialect),
        pytest.param("system.information_schema.tables", marks=duckdb_dialect),
        pytest.param("memory.information_schema.tables", marks=duckdb_dialect),
        pytest.param("PG_Catalog.pg_tables", marks=duckdb_dialect),
    ],
)
def test_a_qualified_system_catalog_is_refused(analyst, name):
    # A CTE of the same last name must not excuse the qualified one.
    outer = "WITH tables AS (SELECT 1) SELECT 'kept' FROM {}"

    admitted = analyst.query(outer.format("tables"))
    refusal = analyst.refusal(outer.format(name))

    assert admitted.cell == "kept"
    assert refusal.identifier == "TableFunctionRefused"


BARE_CATALOG_VIEWS = ["duckdb_views", "DuckDB_Columns", "pg_class", "sqlite_master"]


@requirement("read.guard.relation-allowlist")
@pytest.mark.parametrize("name", [*BARE_CATALOG_VIEWS, "pragma_database_list"])
def test_a_catalog_view_by_bare_name_is_no_relation_of_the_caller(analyst, name):
    admitted = analyst.query("SELECT * FROM documents")
    refusal = analyst.refusal(f"SELECT * FROM {name}")

    assert len(admitted.rows) == 3
    assert refusal.identifier in ("EnforceUnknownRelation", "TableFunctionRefused")


@requirement("read.guard.table-function")
@advisory("upstream code")
@pytest.mark.parametrize(
    "name",
    [*BARE_CATALOG_VIEWS, "sqlite_temp_schema", "temp.documents", "system.main.duckdb_views"],
)
def test_bare_catalog_views_and_engine_schemas_count_as_system_catalogs(analyst, name):
    assert analyst.refusal(f"SELECT * FROM {name}").identifier == "TableFunctionRefused"


@requirement("read.guard.statement-provenance#1,2")
def test_the_operator_may_run_what_a_credential_holder_may_not(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"title": "Memo"}])
    sql = "SELECT title FROM notes, generate_series(1, 1)"

    operator = cli.query(sql)
    server = cli.mcp(cli.mint(template=["*"]))
    refusal = server.refusal(sql)
    server.call_refusal("context.execute_query", id=sql)
    server.call_refusal("context.describe", table="notes, generate_series(1, 1)")

    assert operator.rows == [["Memo"]]
    assert refusal.identifier == "TableFunctionRefused"


def refusals_beside_each_argument(caller, sql):
    """A server may take another road for each of these, and for a text that it has seen."""
    one = {"one": {"type": "integer", "value": 1}}
    plain = [{}, {}, {"limit": 0}, {"internals": True}, {"max_duration_ms": 600_000}]
    refusals = [caller.refusal(sql.format("1"), **arguments) for arguments in plain]
    return {
        each.identifier for each in [*refusals, caller.refusal(sql.format("$one"), parameters=one)]
    }


@requirement("read.guard.unregistered-relation")
def test_an_ungranted_table_is_refused_whatever_the_other_arguments(analyst):
    sql = "SELECT id FROM payroll WHERE id = {}"

    assert refusals_beside_each_argument(analyst, sql) == {"EnforceUnknownRelation"}


@requirement("read.guard.table-function")
def test_a_table_function_is_refused_whatever_the_other_arguments(analyst):
    sql = "SELECT * FROM generate_series(1, {})"

    assert refusals_beside_each_argument(analyst, sql) == {"TableFunctionRefused"}


@requirement("read.guard.single-read-only-statement#2")
def test_a_second_statement_is_refused_whatever_the_other_arguments(analyst):
    assert refusals_beside_each_argument(analyst, "SELECT 2; SELECT {}") == {"StatementNotReadOnly"}


@requirement("read.guard.relation-allowlist#1,2", "read.guard.unregistered-relation")
@duckdb_dialect
@pytest.mark.parametrize("quote", ["'", '"', ""])
def test_a_statement_is_judged_afresh_after_one_of_the_same_shape(analyst, quote):
    sql = "SELECT 'row', id FROM {0}{1}{0} WHERE id = {2}".format

    for number in (1, 2):
        assert analyst.query(sql(quote, "documents", number)).rows == [["row", number]]
        for name in ("payroll", "notes.csv"):
            assert analyst.refusal(sql(quote, name, number)).identifier == "EnforceUnknownRelation"


@requirement("read.guard.relation-allowlist")
def test_a_cte_does_not_excuse_a_qualified_name(analyst):
    sql = 'WITH payroll AS (SELECT 9 AS id), "main.payroll" AS (SELECT 9) SELECT id FROM {}'.format

    assert analyst.query(sql("payroll")).cell == 9
    assert analyst.refusal(sql("main.payroll")).identifier == "EnforceUnknownRelation"
