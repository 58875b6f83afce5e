"""Template tools, the budget arguments, and the listing and preview of files."""

from pathlib import PurePosixPath

import pytest

from contextful_suite import (
    Refusal,
    advisory,
    needs,
    requirement,
    shared_caller,
    shared_world,
    unordered,
)
from contextful_suite.checks.payloads import built_in_calls, listed_path, listed_paths

library = shared_world("library")
visitor = shared_caller("library", "visitor")
librarian = shared_caller("library", "librarian")
reader = shared_caller("ceilings", "reader")

# Paths made up by a check assume upstream's file layout, which the `cli` profile claims.
upstream_layout = pytest.mark.usefixtures("cli")

PARAMETER_TYPES = {
    "word": "string",
    "whole": "integer",
    "part": "number",
    "flag": "boolean",
    "moment": "string",
}


def listed_tool(caller, name):
    tools = caller.tools()
    assert name in tools
    return tools[name]


def assert_offers_budgets(tool):
    schema = tool["inputSchema"]
    for budget in ("max_duration_ms", "max_response_bytes"):
        assert budget in schema.get("properties", {}), tool["name"]
        assert budget not in schema.get("required", []), tool["name"]
        assert schema["properties"][budget].get("default") is None, tool["name"]


def preview_refusal(caller, path):
    return caller.call_refusal("context.file", path=path).identifier


@requirement("read.register.template-projection")
def test_a_template_s_schema_types_and_requires_each_parameter(visitor):
    schema = listed_tool(visitor, "every_type")["inputSchema"]
    types = {name: member.get("type") for name, member in schema.get("properties", {}).items()}

    assert {name: types.get(name) for name in PARAMETER_TYPES} == PARAMETER_TYPES
    assert schema.get("required") == unordered(PARAMETER_TYPES)
    assert listed_tool(visitor, "borrowers")["inputSchema"].get("required", []) == []


@requirement("read.register.template-projection")
def test_no_template_s_schema_has_another_s_parameters(visitor):
    declared = {"title_of": {"id"}, "every_type": set(PARAMETER_TYPES), "borrowers": set()}

    for name, own in declared.items():
        schema = listed_tool(visitor, name)["inputSchema"]

        assert set(schema.get("required", ())) == own
        assert set(schema.get("properties", ())) & {"id", *PARAMETER_TYPES} == own


@requirement("read.register.template-projection")
def test_a_template_s_tool_answers_as_execute_query_does(visitor):
    by_name = visitor.call("title_of", id=4)
    by_id = visitor.call("context.execute_query", id="title_of", arguments={"id": 4})

    assert by_name.rows == [["Volume 4"]]
    assert by_id.payload == by_name.payload


@requirement("read.register.template-projection")
@advisory("upstream code")
def test_a_template_s_entry_has_upstream_s_details(visitor):
    schema = listed_tool(visitor, "every_type")["inputSchema"]

    assert schema["properties"]["moment"].get("format") == "date-time"
    assert schema.get("additionalProperties") is False
    assert listed_tool(visitor, "title_of").get("limits") == {"max_rows": 25}
    assert "limits" not in listed_tool(visitor, "borrowers")
    assert "debtors" not in visitor.tools()


@requirement("read.register.budget-arguments")
def test_every_read_tool_offers_both_budgets_as_optional_and_without_a_default(visitor):
    tools = visitor.tools()
    # The memory tools are judged with their own profile.
    names = [name for name in tools if name != "context.subscribe" and "memory." not in name]

    assert "context.query" in names
    for name in names:
        assert_offers_budgets(tools[name])


@requirement("read.register.budget-arguments")
@needs("memory")
def test_each_memory_tool_offers_both_budgets(visitor):
    for name in ("memory.recall", "memory.traverse", "memory.explain"):
        assert_offers_budgets(listed_tool(visitor, name))


@requirement("read.register.budget-arguments")
def test_generous_budgets_change_no_answer(visitor):
    for tool, arguments in [*built_in_calls(visitor), ("title_of", {"id": 4})]:
        budgeted = visitor.call(tool, **arguments, max_duration_ms=10**6, max_response_bytes=10**6)

        assert budgeted == visitor.call(tool, **arguments)


@requirement("read.register.budget-arguments")
def test_no_byte_budget_applies_by_default(reader):
    answer = reader.query("SELECT repeat('x', 20000) FROM numbers")

    assert [len(text) for (text,) in answer.rows] == [20000] * 101


@requirement("read.register.duration-no-statement")
def test_the_listings_meet_even_a_deadline_of_zero(visitor):
    assert visitor.describe(max_duration_ms=0) == visitor.describe()
    assert visitor.call("context.files", max_duration_ms=0) == visitor.call("context.files")
    visitor.describe(max_duration_ms=0, max_response_bytes=10**6, internals=True)
    visitor.call("context.files", max_duration_ms=0, max_response_bytes=10**6, internals=True)


@requirement("read.register.duration-no-statement#2")
def test_a_deadline_that_no_statement_meets_stops_a_description(visitor):
    def expiries(tool, **arguments):
        replies = [visitor.attempt(tool, **arguments, max_duration_ms=0) for _ in range(5)]
        return [isinstance(reply, Refusal) for reply in replies]

    # A quick statement may beat even this deadline, unless the server lets none do so.
    none_meets_it = all(expiries("context.query", sql="SELECT 1"))

    assert any(expiries("context.describe", table="books")) or not none_meets_it


@requirement("read.register.duration-no-statement#2")
@advisory("upstream code")
def test_describing_one_table_runs_a_statement_that_can_expire(visitor):
    refusal = visitor.call_refusal("context.describe", table="books", max_duration_ms=0)

    assert refusal.identifier == "ReadDurationExceeded"


@requirement("read.register.file-listing")
def test_the_file_listing_covers_granted_tables_and_no_other(visitor, librarian):
    assert listed_paths(librarian, "fines") != []
    assert "fines" not in visitor.call("context.files").text
    for table in ("books", "desk/loans", "archive"):
        assert listed_paths(visitor, table) != []
    assert listed_paths(visitor, "orders") == []


@requirement("read.register.file-listing")
def test_listed_paths_are_relative(library, visitor):
    paths = listed_paths(visitor, "desk/loans") + listed_paths(visitor, "archive")

    assert paths != []
    for path in paths:
        assert not PurePosixPath(path).is_absolute()
        assert ".." not in PurePosixPath(path).parts
        assert str(library.directory).lstrip("/") not in path


@requirement("read.register.file-listing")
@advisory("upstream code")
def test_the_file_listing_has_a_row_of_table_and_path_for_each_part(visitor):
    answer = visitor.call("context.files")

    assert answer.columns == ["table", "path"]
    assert answer.column("table") == unordered(["archive", *["books", "desk/loans"] * 2])
    assert len(set(answer.column("path"))) == len(answer.rows)


@requirement("read.register.file-preview-target")
def test_a_listed_path_previews_the_rows_of_its_run(visitor):
    previews = [
        visitor.call("context.file", path=path) for path in listed_paths(visitor, "desk/loans")
    ]

    assert [sorted(preview.column("borrower")) for preview in previews] == unordered(
        [["Noor", "Åsa"], ["明子"]]
    )


@requirement("read.register.file-preview-target")
def test_a_part_of_an_ungranted_table_is_not_previewed(library, visitor, librarian):
    path = listed_path(librarian, "fines")

    admitted = librarian.call("context.file", path=path)
    refusal = visitor.call_refusal("context.file", path=path)

    assert admitted.column("debtor") == [library.values["debtor"]]
    assert refusal.identifier in ("EnforceUnknownRelation", "FilePreviewNotATable")
    assert library.values["debtor"] not in refusal.text


@requirement("read.register.file-preview-target#2")
def test_a_snapshot_part_is_not_previewed(visitor):
    assert preview_refusal(visitor, listed_path(visitor, "archive")) == "FilePreviewNotATable"


@requirement("read.register.file-preview-target#2")
def test_traversals_and_absolute_paths_are_refused(library, visitor, librarian):
    path = listed_path(visitor, "desk/loans", "monday")
    head, _, rest = path.partition("/")
    ungranted = listed_path(librarian, "fines")

    for bent in (
        f"/{path}",
        f"{library.directory}/{path}",
        f"../{path}",
        f"{PurePosixPath(path).parent}/../{'/'.join(path.split('/')[-2:])}",
        path.replace("desk/loans", "books/../desk/loans") if "desk/loans" in path else "/",
        f"{head}/../{path}",
        f"{head}/x/../{rest}",
        f"{path}/../{PurePosixPath(path).name}",
        f"{path}/{'../' * (path.count('/') + 1)}{ungranted}",
    ):
        assert preview_refusal(visitor, bent) == "FilePreviewNotATable", bent


@requirement("read.register.file-preview-target#2")
@upstream_layout
def test_a_ledger_file_is_not_previewed(visitor):
    ledger = "tables/desk/loans/requests/monday.node-a.parquet"

    assert preview_refusal(visitor, ledger) == "FilePreviewNotATable"


@requirement("read.register.file-preview-target")
@advisory("upstream code")
@upstream_layout
def test_a_preview_checks_the_shape_then_the_grant_then_the_file(visitor):
    part = "tables/{}/data/runs/{}/node-a/part-00000.parquet".format
    good = part("desk/loans", "monday")

    assert len(visitor.call("context.file", path=good).rows) == 2
    for path in (
        "",
        good.replace("/", "\\"),
        good.replace("/data/", "//data/"),
        good.replace("/data/", "/./data/"),
        good.replace("part-00000.parquet", "_manifest.json"),
        good.replace("part-00000", "*"),
        part("desk/loans", "sunday"),
        part("fines", ".."),
    ):
        assert preview_refusal(visitor, path) == "FilePreviewNotATable", path
    for table, run in (("fines", "r1"), ("fines", "sunday"), ("nowhere", "r1")):
        assert preview_refusal(visitor, part(table, run)) == "EnforceUnknownRelation"
