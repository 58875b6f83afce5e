"""read.query: the operator's raw read."""

import pytest

from contextful_suite import advisory, duckdb_dialect, requirement

TITLES = "SELECT title FROM notes ORDER BY title"
ALL_TITLES = [["Agenda"], ["Memo"], ["Minutes"]]


@pytest.fixture
def project(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"title": title, "team": "sales"} for [title] in ALL_TITLES])
    return cli


def ceiling(rows):
    return {"policy": {"limits": {"max_rows": rows}}}


@requirement("read.query.operator-verb")
def test_query_prints_the_projection_on_one_line_without_a_credential(project):
    sql = "SELECT title, 'two\nlines' AS note FROM notes WHERE title = 'Memo'"

    output = project.succeed("query", "--json", "--project", project.name, sql)

    assert len(output.lines) == 1
    assert output.json["columns"] == ["title", "note"]
    assert output.json["rows"] == [["Memo", "two\nlines"]]
    assert output.json["truncated"] is False


@requirement("read.query.operator-verb")
@duckdb_dialect
def test_the_operator_may_read_a_loose_file(project):
    file = project.write("loose.csv", "city,land\nŁódź,Polska\n")

    assert project.query(f"SELECT city FROM read_csv('{file}')").rows == [["Łódź"]]


@requirement("read.query.one-statement")
def test_no_statement_or_several_are_refused_and_none_runs(cli):
    written = cli.directory / "written.csv"

    assert cli.succeed("query", "--json", "SELECT 'a; b'").json["rows"] == [["a; b"]]
    for sql in (" /* none */ ", f"COPY (SELECT 1) TO '{written}'; SELECT 2"):
        refusal = cli.refusal("query", "--json", sql)

        assert "QueryNotOneStatement" in refusal.identifiers
        assert refusal.stdout == ""
    assert not written.exists()


@requirement("read.query.one-statement")
@advisory("upstream code")
def test_a_trailing_semicolon_is_no_second_statement(cli):
    assert cli.succeed("query", "--json", "SELECT 'a';").json["rows"] == [["a"]]


@requirement("read.query.project-relations#1,2")
def test_stored_and_declared_tables_answer_to_bare_names_at_their_latest_state(cli):
    cli.declare({"desk/notes": {"primary_key": ["id"]}, "quiet": {}})
    cli.land("desk/notes", [{"id": 1, "title": "Draft"}])
    cli.land("desk/notes", [{"id": 1, "title": "Final"}])
    cli.land("undeclared", [{"title": "Stray"}])

    answer = cli.query(
        'SELECT n.title, u.title FROM "desk/notes" n, undeclared u '
        "WHERE NOT EXISTS (SELECT 1 FROM quiet)"
    )

    assert answer.rows == [["Final", "Stray"]]


@requirement("read.query.discovered-project")
def test_the_nearest_manifest_upward_selects_the_project(project):
    project.write("reports/2024/keep", "")
    project.write("nested/contextful.toml", '[project]\nname = "other"\n')

    below = project.succeed("query", "--json", TITLES, directory="reports/2024")
    nested = project.refusal("query", "--json", TITLES, directory="nested")

    assert below.json["rows"] == ALL_TITLES
    assert nested.stdout == ""


@requirement("read.query.discovered-project#2")
def test_without_a_manifest_or_a_store_the_statement_runs_over_no_tables(cli):
    no_manifest = cli.succeed("query", "--json", "SELECT 'ran'")
    cli.declare({"notes": {}})
    no_store = cli.succeed("query", "--json", "SELECT 'ran'")
    declared = cli.refusal("query", "--json", "SELECT * FROM notes")

    assert no_manifest.json["rows"] == [["ran"]]
    assert no_store.json["rows"] == [["ran"]]
    assert declared.stdout == ""


@requirement("read.query.project-store")
def test_a_named_project_without_a_store_is_refused(project):
    refusal = project.refusal("query", "--json", "--project", "misspelt", "SELECT 'ran'")

    assert "QueryProjectAbsent" in refusal.identifiers
    assert project.query("SELECT 'ran'").cell == "ran"


@requirement("read.query.project-store")
@advisory("upstream code")
def test_query_does_not_create_an_absent_store(cli):
    cli.declare({"notes": {}})

    cli.refusal("query", "--json", "--project", cli.name, "SELECT 'ran'")

    assert not cli.store.exists()


@requirement("read.query.declaration-default")
def test_a_named_manifest_replaces_the_default_one(project):
    project.declare({"notes": ceiling(1)})
    other = (project.directory / "contextful.toml").rename(project.directory / "other.toml")

    no_manifest = project.query(TITLES)
    project.declare({"notes": ceiling(2)})
    default = project.query(TITLES)
    named = project.query(TITLES, declaration=other)

    assert no_manifest.rows == ALL_TITLES
    assert default.rows == ALL_TITLES[:2]
    assert named.rows == ALL_TITLES[:1]


@requirement("read.query.declaration-default#2")
def test_a_named_manifest_with_no_project_is_refused(cli):
    other = cli.write("other.toml", '[[pipeline.tables]]\nname = "notes"\n')

    refusal = cli.refusal("query", "--json", "--declaration", other, "SELECT 'ran'")

    assert "StoreProjectUndiscovered" in refusal.identifiers


@requirement("read.query.limit-truncates#1,2")
def test_a_limit_truncates_only_when_a_further_row_exists(cli):
    sql = "SELECT n FROM (VALUES ('a'), ('b'), ('c')) AS v (n) ORDER BY n"

    cut = cli.succeed("query", "--json", "--limit", "2", sql).json
    full = cli.succeed("query", "--json", "--limit", "3", sql).json

    assert (cut["rows"], cut["truncated"]) == ([["a"], ["b"]], True)
    assert (full["rows"], full["truncated"]) == ([["a"], ["b"], ["c"]], False)
    unlimited = cli.succeed("query", "--json", "SELECT 1 FROM generate_series(1, 5000)").json
    assert (len(unlimited["rows"]), unlimited["truncated"]) == (5000, False)


@requirement("read.query.raw-row-ceiling")
def test_the_least_ceiling_of_the_tables_named_applies_unless_the_limit_is_lower(project):
    project.declare({"notes": ceiling(3), "tight": ceiling(2), "unnamed": ceiling(1)})
    both = "SELECT title FROM notes WHERE NOT EXISTS (SELECT 1 FROM tight) ORDER BY title"

    assert project.query(both).rows == ALL_TITLES[:2]
    assert project.query(both, limit=3).rows == ALL_TITLES[:2]
    assert project.query(both, limit=1).rows == ALL_TITLES[:1]


@requirement("read.query.raw-row-ceiling")
@advisory("upstream code")
def test_the_faces_ceiling_does_not_apply_to_the_operator(cli):
    output = cli.succeed("query", "--json", "SELECT 1 FROM generate_series(1, 10001)")

    assert len(output.json["rows"]) == 10001


@requirement("read.query.json-only")
def test_the_json_flag_is_mandatory(cli):
    refusal = cli.refusal("query", "SELECT 'ran' || 'away'")
    admitted = cli.succeed("query", "--json", "SELECT 'ran' || 'away'")

    assert "ranaway" not in refusal.stdout
    assert admitted.json["rows"] == [["ranaway"]]


@requirement("read.query.json-only")
@advisory("inferred")
def test_a_missing_json_flag_exits_2(cli):
    assert cli.refusal("query", "SELECT 1").status == 2


@requirement("read.query.engine-fault")
@pytest.mark.parametrize(
    "sql",
    [
        pytest.param("SELECT no_such_column", id="before any row"),
        pytest.param(
            "SELECT CAST(CASE WHEN n < 9000 THEN '1' ELSE 'one' END AS INTEGER) "
            "FROM generate_series(1, 9000) AS series (n)",
            id="after many rows",
        ),
    ],
)
def test_an_engine_error_goes_to_stderr_and_leaves_stdout_empty(cli, sql):
    refusal = cli.refusal("query", "--json", sql)

    assert refusal.stdout == ""
    assert refusal.stderr.strip() != ""
