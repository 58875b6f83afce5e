"""read.guard: which templates a manifest may declare."""

import pytest

from contextful_suite import advisory, requirement

SOUND = {
    "id": "by_title",
    "sql": "SELECT title FROM notes WHERE title = $1",
    "parameters": ["wanted:string"],
}


class Declaring:
    """A project with one table, whose templates a check swaps from one start to the next."""

    def __init__(self, cli, allowed=("by_title",)):
        self.cli = cli
        self.declare(SOUND)
        cli.land("notes", [{"title": "Memo"}, {"title": "Minutes"}])
        self.token = cli.mint(template=list(allowed))

    def declare(self, *templates):
        self.cli.declare({"notes": {}}, query_templates=list(templates))

    def serve(self, *templates):
        self.declare(*templates)
        return self.cli.mcp(self.token)

    def refused_start(self, *templates):
        self.declare(*templates)
        return self.cli.refusal(*self.cli.serving(), variables={"CONTEXTFUL_TOKEN": self.token})

    def assert_reserved(self, *names):
        assert self.serve(SOUND).call("by_title", wanted="Memo").cell == "Memo"
        for name in names:
            assert self.refused_start({**SOUND, "parameters": [f"{name}:string"]}).stdout == ""


@pytest.fixture
def project(cli):
    return Declaring(cli)


@requirement("read.guard.template-declaration#1,2")
def test_a_template_declares_its_statement_parameters_and_row_ceiling(cli):
    typed = {
        "id": "typed",
        "sql": "SELECT title FROM notes WHERE title = $1 AND $2 < $3 AND $4 AND _ingested_at > $5",
        "parameters": ["a:string", "b:integer", "c:float", "d:boolean", "e:timestamp"],
    }
    capped = {"id": "capped", "sql": "SELECT title FROM notes ORDER BY title", "max_rows": 1}
    server = Declaring(cli, allowed=["typed", "capped"]).serve(typed, capped)

    answer = server.call("typed", a="Memo", b=1, c=1.5, d=True, e="2001-01-01T00:00:00Z")

    assert answer.rows == [["Memo"]]
    assert server.call("capped").rows == [["Memo"]]


@requirement("read.guard.template-declaration")
@advisory("upstream code")
def test_a_malformed_template_stops_the_start(project):
    several = project.refused_start({**SOUND, "sql": SOUND["sql"] + "; SELECT 2"})

    assert "TemplateMultiStatement" in several.identifiers
    for fault in ({"max_row": 5}, {"parameters": ["wanted:text"]}, {"parameters": ["wanted"]}):
        assert project.refused_start({**SOUND, **fault}).stdout == ""


@requirement("read.guard.template-reserved-parameter")
def test_a_parameter_may_not_take_a_shared_arguments_name(project):
    project.assert_reserved("as_of", "valid_as_of", "zone", "pin")


@requirement("read.guard.available-reserved-parameter")
def test_a_parameter_may_not_be_named_available_as_of(project):
    project.assert_reserved("available_as_of")


@requirement("read.guard.available-reserved-parameter")
@advisory("upstream code")
def test_a_parameter_may_be_named_vintage(project):
    server = project.serve({**SOUND, "parameters": ["vintage:string"]})

    answer = server.call("context.execute_query", id="by_title", arguments={"vintage": "Memo"})

    assert answer.cell == "Memo"


@requirement("read.guard.template-relation-shape")
def test_validation_refuses_a_foreign_relation_or_a_built_in_prefix(cli):
    def validate(run, name="contextual", source="notes"):
        sql = f"SELECT title FROM notes WHERE EXISTS (SELECT 1 FROM {source})"
        cli.declare({"notes": {}}, query_templates=[{"id": name, "sql": sql}])
        return run("pipeline", "validate", "--project", cli.name)

    cli.declare({"notes": {}})
    cli.land("notes", [{"title": "Memo"}])

    validate(cli.succeed)
    for source in ("generate_series(1, 2)", "information_schema.tables", "main.notes", "absent"):
        assert "TemplateNamesForeignRelation" in validate(cli.refusal, source=source).identifiers
    for name in ("context.notes", "corpus.notes", "memory.notes"):
        assert "TemplateNamesForeignRelation" in validate(cli.refusal, name=name).identifiers


@requirement("read.guard.template-relation-shape")
def test_a_server_does_not_start_with_a_foreign_relation_or_a_built_in_prefix(project):
    assert project.serve(SOUND).call("by_title", wanted="Memo").cell == "Memo"
    for fault in ({"sql": "SELECT $1 FROM generate_series(1, 2)"}, {"id": "context.notes"}):
        refusal = project.refused_start({**SOUND, **fault})

        assert "TemplateNamesForeignRelation" in refusal.identifiers


@requirement("read.guard.template-binding")
@advisory("upstream code")
def test_placeholders_that_differ_from_the_declaration_stop_the_start(project):
    for sql in ("SELECT $other FROM notes", "SELECT ?, ? FROM notes", "SELECT title FROM notes"):
        refusal = project.refused_start({**SOUND, "sql": sql})

        assert "TemplateArgumentRejected" in refusal.identifiers


@requirement("read.guard.startup-time-check")
def test_one_bad_template_stops_the_start_even_for_a_caller_who_may_not_use_it(project):
    unused = {"id": "unused", "sql": "SELECT title FROM notes"}

    server = project.serve(SOUND, unused)
    refusal = project.refused_start(SOUND, {**unused, "sql": "SELECT title FROM absent"})

    assert server.call("by_title", wanted="Memo").cell == "Memo"
    assert refusal.stdout == ""
