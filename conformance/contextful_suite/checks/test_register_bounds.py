"""read.register: which tools take, apply and echo each bound."""

import pytest

from contextful_suite import advisory, echo_of, requirement, shared_caller, unordered
from contextful_suite.checks.payloads import listed_path, listed_paths
from contextful_suite.checks.table_reads import described_count
from contextful_suite.harness.shapes import words

reader = shared_caller("clocks", "visitor")
vintage_reader = shared_caller("vintages", "reader")

BOUNDS = "contextful.bounds"


def reads_of(caller, table, run):
    """A call of each tool that reads a table. The world has a template `all_<table>`."""
    reads = {
        "context.query": {"sql": f"SELECT * FROM {table}"},
        "context.execute_query": {"id": f"all_{table}"},
        f"all_{table}": {},
        "context.describe": {"table": table},
        "context.file": {"path": run_path(caller, table, run)},
        "context.reference": {"table": table, "run": run, "seq": 0},
    }
    if caller.servers.stage.host.claim.has("retrieval"):
        reads["corpus.retrieve"] = {"query": "", "tables": [table]}
    return reads


def run_path(caller, table, run):
    """A run's part, listed at a time when no fold had absorbed it."""
    unfolded = {"rates": "2024-05-01T10:05:00Z", "news": "2025-01-01T10:30:00Z"}
    if table not in unfolded:
        return listed_path(caller, table, run)
    [path] = listed_paths(caller, table, as_of=unfolded[table])
    return path


def rows_seen(tool, answer):
    """How many rows a tool found; for a citation, whether it found the cited one."""
    if tool == "context.describe":
        return described_count(answer)
    if tool == "context.reference":
        return sum(answer.column("available"))
    return len(answer.rows)


def entries(tool, listing):
    return sorted(words(listing.payload)) if tool == "context.describe" else listing.rows


def echo(clock, instant):
    return echo_of({clock: instant, "inclusive": True})


@requirement("read.register.bound-arguments")
def test_each_reading_tool_applies_and_echoes_as_of(reader):
    before, after = "2024-05-01T22:00:00Z", "2024-05-01T23:00:00Z"

    for tool, arguments in reads_of(reader, "events", "r1").items():
        answer = reader.call(tool, **arguments, as_of=after)
        assert rows_seen(tool, answer) == 1, tool
        assert answer[BOUNDS] == echo("as_of", after), tool
        if tool != "context.file":
            assert rows_seen(tool, reader.call(tool, **arguments, as_of=before)) == 0, tool


@requirement("read.register.bound-arguments")
def test_each_reading_tool_applies_and_echoes_valid_as_of(reader):
    for tool, arguments in reads_of(reader, "rates", "r1").items():
        for moment, count in (("2022-01-15T00:00:00Z", 0), ("2023-01-15T00:00:00Z", 1)):
            answer = reader.call(tool, **arguments, valid_as_of=moment)
            assert rows_seen(tool, answer) == count, tool
            assert answer[BOUNDS] == echo("valid_as_of", moment), tool


@requirement("read.register.bound-arguments#2")
def test_each_reading_tool_refuses_valid_as_of_on_a_table_without_valid_time(reader):
    for tool, arguments in reads_of(reader, "events", "r1").items():
        refusal = reader.call_refusal(tool, **arguments, valid_as_of="2024-01-15")
        assert refusal.identifier == "StoreValidTimeUndeclared", tool


@requirement("read.register.available-bound-argument")
def test_each_reading_tool_applies_and_echoes_available_as_of(vintage_reader):
    for tool, arguments in reads_of(vintage_reader, "news", "r1").items():
        for moment, found in (("2024-01-01T00:00:00Z", [0]), ("2024-05-01T00:00:00Z", [1, 2])):
            answer = vintage_reader.call(tool, **arguments, available_as_of=moment)
            assert rows_seen(tool, answer) in found, tool
            assert answer[BOUNDS] == echo("available_as_of", moment), tool


@requirement("read.register.available-bound-argument#2")
def test_each_reading_tool_refuses_available_as_of_on_a_table_without_it(vintage_reader):
    for tool, arguments in reads_of(vintage_reader, "plain", "r1").items():
        refusal = vintage_reader.call_refusal(tool, **arguments, available_as_of="2024-05-01")
        assert refusal.identifier == "StoreAvailableTimeUndeclared", tool


@requirement("read.register.bound-arguments#2", "read.register.available-bound-argument#2")
def test_one_table_without_the_clock_refuses_a_statement_wherever_it_stands(vintage_reader):
    refusals = {
        "valid_as_of": "StoreValidTimeUndeclared",
        "available_as_of": "StoreAvailableTimeUndeclared",
    }
    for sql in (
        "SELECT count(*) FROM {}, gdp",
        "SELECT count(*) FROM surveys, {}",
        "SELECT count(*) FROM gdp WHERE EXISTS (SELECT 1 FROM {})",
    ):
        for clock, identifier in refusals.items():
            vintage_reader.query(sql.format("splits"), **{clock: "2024-05-01"})
            refusal = vintage_reader.refusal(sql.format("plain"), **{clock: "2024-05-01"})

            assert refusal.identifier == identifier


@requirement("read.register.available-bound-argument#1,2")
def test_available_as_of_admits_a_row_to_each_read_from_its_very_instant(worlds):
    world = worlds.own(
        tables={"wires": {"available_time": {"column": "sent_at"}}, "plain": {}},
        declarations={"query_templates": [{"id": "all_wires", "sql": "SELECT id FROM wires"}]},
    )
    world.land("wires", [{"id": "a", "sent_at": "2023-05-01T00:00:00Z"}])
    caller = world.credential(tables=["*"], templates=["*"])

    for tool, arguments in reads_of(caller, "wires", "r1").items():
        for moment, count in (("2023-04-30T23:59:59Z", 0), ("2023-05-01T00:00:00Z", 1)):
            answer = caller.call(tool, **arguments, available_as_of=moment)
            assert rows_seen(tool, answer) == count, tool
            assert answer[BOUNDS] == echo("available_as_of", moment), tool
    refusal = caller.refusal("SELECT * FROM plain", available_as_of="2023-05-01")
    assert refusal.identifier == "StoreAvailableTimeUndeclared"


@requirement("read.register.available-bound-listing")
def test_a_table_with_nothing_yet_available_is_listed_with_its_files(worlds):
    world = worlds.own(tables={"wires": {"available_time": {"column": "sent_at"}}, "plain": {}})
    world.land("wires", [{"id": "a", "sent_at": "2023-05-01T00:00:00Z"}])
    caller = world.credential(tables=["*"])

    for tool in ("context.describe", "context.files"):
        bounded = caller.call(tool, available_as_of="2000-01-01")

        assert BOUNDS not in bounded
        assert entries(tool, bounded) == unordered(entries(tool, caller.call(tool)))


@requirement("read.register.bound-listing")
def test_the_file_listing_shows_the_files_of_its_as_of(reader):
    evening = listed_paths(reader, "events", as_of="2024-05-01T23:30:00Z")

    assert evening == [listed_path(reader, "events", "r1")]
    assert listed_paths(reader, "events", as_of="2024-04-30") == []


@requirement("read.register.bound-listing#1,2")
@pytest.mark.parametrize("tool", ["context.describe", "context.files"])
def test_a_listing_echoes_as_of_and_ignores_valid_as_of(reader, tool):
    as_of = "2024-06-01T00:00:00Z"

    both = reader.call(tool, as_of=as_of, valid_as_of="2000-01-01")
    valid_only = reader.call(tool, valid_as_of="2000-01-01")

    assert both[BOUNDS] == echo("as_of", as_of)
    assert BOUNDS not in valid_only
    assert entries(tool, valid_only) == unordered(entries(tool, reader.call(tool)))


@requirement("read.register.available-bound-listing")
@pytest.mark.parametrize("tool", ["context.describe", "context.files"])
def test_a_listing_ignores_available_as_of(vintage_reader, tool):
    bounded = vintage_reader.call(tool, available_as_of="2000-01-01")

    assert BOUNDS not in bounded
    assert entries(tool, bounded) == unordered(entries(tool, vintage_reader.call(tool)))


@requirement("read.register.file-preview-target", "read.register.bound-arguments")
@advisory("upstream code")
def test_a_part_committed_after_as_of_is_not_previewed(reader):
    path = listed_path(reader, "events", "r3")

    admitted = reader.call("context.file", path=path, as_of="2024-05-02T00:00:00Z")
    refusal = reader.call_refusal("context.file", path=path, as_of="2024-05-01")

    assert admitted.column("id") == ["midnight"]
    assert refusal.identifier == "FilePreviewNotATable"


@requirement("read.register.bound-arguments")
def test_a_preview_shows_no_row_committed_after_as_of(reader):
    path = listed_path(reader, "events", "r3")

    outcome = reader.attempt("context.file", path=path, as_of="2024-05-01")

    assert "midnight" in reader.call("context.file", path=path).text
    assert "midnight" not in outcome.text
    for covering in ("2024-05-02T00:00:00Z", "2024-05-01T19:00:00-05:00", "2024-05-02"):
        assert reader.call("context.file", path=path, as_of=covering).column("id") == ["midnight"]
