"""Names that resemble something forbidden or built in, and must work all the same."""

import pytest

from contextful_suite import advisory, requirement, unordered
from contextful_suite.checks.indexed import computed_world
from contextful_suite.checks.payloads import listed_paths

TABLES = ["Sales", "tables", "range"]
RUNS = ["v1..2", "requests", "snapshots"]
TEMPLATES = {
    "shadowed": "WITH ghost AS (SELECT word FROM tables) SELECT word FROM ghost",
    "self_named": "WITH tables AS (SELECT word FROM tables) SELECT word FROM tables",
    "cased": 'SELECT t.word FROM "Sales", tables t',
    "tableless": "SELECT 'tables' AS word",
}
BOUND = {
    "named_like_arguments": ("SELECT $id, $arguments, $sql, $id FROM tables", "id arguments sql"),
    "repeated": ("SELECT $1, $2, $3, $1 FROM tables", "c b a"),
}


def lookalikes_world():
    plain = [{"id": name, "sql": sql} for name, sql in TEMPLATES.items()]
    bound = [
        {"id": name, "sql": sql, "parameters": [f"{each}:string" for each in names.split()]}
        for name, (sql, names) in BOUND.items()
    ]
    places = [{"place": place} for place in ("east", None)]
    return {
        "tables": {"notes": {}, "split": {"partition_by": ["place"]}} | {n: {} for n in TABLES},
        "declarations": {"query_templates": plain + bound},
        "steps": [
            *({"land": {"table": name, "rows": [{"word": name}]}} for name in TABLES),
            *({"land": {"table": "notes", "run": run, "rows": [{"word": run}]}} for run in RUNS),
            {"land": {"table": "split", "rows": places}},
            {"fold": {"table": "split"}},
        ],
    }


lookalikes = computed_world("lookalikes", lookalikes_world)


@pytest.fixture
def holder(lookalikes):
    return lookalikes.credential(tables=[*TABLES, "notes", "split"], templates=["*"])


@requirement("read.guard.honest-select", "read.register.bare-name")
def test_a_table_named_like_a_catalog_or_a_function_or_in_capitals_is_read(holder):
    for name in TABLES:
        assert holder.query(f'SELECT word FROM "{name}"').rows == [[name]]
        holder.describe(name)


def assert_name_is_free(holder, name):
    for sql in (
        'WITH "{0}" AS (SELECT word FROM tables) SELECT word FROM "{0}"',
        'SELECT "{0}".word FROM tables AS "{0}"',
        'SELECT "{0}" FROM (SELECT word FROM tables) AS t ("{0}")',
    ):
        assert holder.query(sql.format(name)).rows == [["tables"]], sql


@requirement("read.guard.honest-select", "read.guard.relation-allowlist")
@pytest.mark.parametrize("name", ["read_csv", "notes.csv", "a/b", "notes__requests", "notes"])
def test_a_cte_an_alias_or_a_column_may_take_any_name(holder, name):
    assert_name_is_free(holder, name)


@requirement("read.guard.honest-select")
@advisory("inferred")
@pytest.mark.parametrize("name", ["pg_notes", "duckdb_notes", "information_schema"])
def test_a_cte_an_alias_or_a_column_may_begin_like_a_catalog_view(holder, name):
    assert_name_is_free(holder, name)


@requirement("authority.grant.template-tables")
@pytest.mark.parametrize("template", TEMPLATES)
def test_a_template_s_tables_are_those_that_its_body_reads(lookalikes, template):
    stranger = lookalikes.credential(tables=["notes"], templates=["*"])

    assert stranger.call(template).rows == [["tables"]]


@requirement("read.guard.template-binding#2", "read.register.template-projection")
@pytest.mark.parametrize("template", BOUND)
def test_a_parameter_may_repeat_or_be_named_like_a_tool_s_argument(holder, template):
    names = BOUND[template][1].split()
    arguments = {name: name for name in names}

    assert holder.tools()[template]["inputSchema"]["required"] == unordered(names)
    for answer in (
        holder.call(template, **arguments),
        holder.call("context.execute_query", id=template, arguments=arguments),
    ):
        assert answer.rows == [[*names, names[0]]]


@requirement("read.register.file-preview-target", "read.register.file-listing")
def test_a_run_named_like_a_traversal_a_ledger_or_a_snapshot_is_previewed(holder):
    paths = listed_paths(holder, "notes")

    words = [holder.call("context.file", path=path).column("word") for path in paths]

    assert words == unordered([[run] for run in RUNS])


@requirement("read.register.file-preview-target#2", "read.register.file-listing")
def test_the_parts_of_a_partitioned_snapshot_are_listed_and_not_previewed(holder):
    paths = listed_paths(holder, "split")

    refusals = {holder.call_refusal("context.file", path=path).identifier for path in paths}

    assert refusals == {"FilePreviewNotATable"}
