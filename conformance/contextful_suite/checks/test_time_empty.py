"""Pins and bounds on builds, runs and tables that hold no rows."""

from contextful_suite import echo_of, requirement, same_instant, shared_caller, shared_world
from contextful_suite.checks.table_reads import (
    answers,
    described_columns,
    each_read,
    each_read_or_citation,
    row_counts,
)

builds = shared_world("builds")
clocks = shared_world("clocks")
reader = shared_caller("builds", "reader")

JUNE = "2024-06-01T00:00:00Z"
RESOLVED = "contextful.resolved"


def choices(builds):
    """Arguments, the build of `emptied` that they choose, and how many rows it has."""
    first, filled, last = builds.builds["emptied"]
    return [
        ({}, last, 0),
        ({"pin": {"emptied": first}}, first, 0),
        ({"pin": {"emptied": filled}, "as_of": JUNE}, filled, 1),
        ({"pin": {"emptied": filled}, "as_of": "2024-01-01T22:30:00Z"}, first, 0),
        ({"pin": {"emptied": last}, "as_of": "2024-01-01"}, filled, 1),
        ({"pin": {"emptied": last}, "as_of": "2024-01-02T00:00:00Z"}, last, 0),
        ({"as_of": "2024-01-01"}, filled, 1),
    ]


@requirement("read.resolve-pin.resolved-echo#1,2")
@each_read_or_citation
def test_every_tool_names_a_build_without_rows(builds, reader, reads):
    cases = [("emptied", arguments, build) for arguments, build, _ in choices(builds)]

    for model, arguments, build in (*cases, ("hollow", {}, builds.builds["hollow"][0])):
        for tool, answer in answers(reader, reads(model), **arguments):
            assert answer[RESOLVED][model]["build_id"] == build, (tool, arguments)
            assert "watermark" in answer[RESOLVED][model], tool


@requirement("read.resolve-pin.pin-parameter#2", "read.resolve-pin.earlier-bound-wins")
@each_read
def test_no_other_build_stands_in_for_one_without_rows(builds, reader, reads):
    calls = reads("emptied")

    for arguments, _, count in choices(builds):
        assert row_counts(reader, calls, **arguments) == dict.fromkeys(calls, count), arguments


@requirement("read.resolve-pin.pinned-schema")
def test_a_pinned_build_without_rows_has_its_columns(builds, reader):
    for model in ("emptied", "hollow"):
        pin = {model: builds.builds[model][0]}

        assert reader.query(f"SELECT site, cents FROM {model}", pin=pin).rows == []
        assert described_columns(reader, model, pin=pin) >= {"site", "cents"}, model


@requirement("read.resolve-pin.unknown-build#1,2")
def test_a_build_without_rows_is_named_as_the_oldest_that_can_be_pinned(builds, reader):
    for model in ("emptied", "hollow"):
        refusal = reader.refusal(f"SELECT 1 FROM {model}", pin={model: builds.builds["totals"][0]})

        assert refusal.identifier == "PinnedBuildUnavailable", model
        assert builds.builds[model][0] in refusal.text, model


@requirement("read.horizon.build-resolution#1,2")
def test_a_horizon_resolves_to_a_build_without_rows_or_refuses_it_like_any_other(builds):
    first, _, last = builds.builds["emptied"]

    for day, build in (("2022-12-31", first), ("2023-03-01", last)):
        caller = builds.credential(tables=["*"], horizon=f"{day}T00:00:00Z")
        answer = caller.query("SELECT site FROM emptied")

        assert (answer.rows, answer[RESOLVED]["emptied"]["build_id"]) == ([], build), day
        assert caller.refusal("SELECT 1 FROM hollow").identifier == "ReadNoBuildWithinHorizon"


@requirement("run.model.watermark#1,2", "run.model.build-horizon")
def test_a_build_without_rows_has_the_watermark_of_what_it_read(reader):
    resolved = reader.query("SELECT 1 FROM hollow, emptied")[RESOLVED]
    hollow, emptied = (resolved[model]["watermark"] for model in ("hollow", "emptied"))

    assert hollow["at"] == same_instant("2024-01-01T03:30:00Z")
    assert list(hollow["inputs"]) == list(emptied["inputs"]) == ["sales"]
    assert (hollow["horizon"], emptied["horizon"]) == (None, same_instant("2023-01-01T00:00:00Z"))


@requirement("read.register.bound-arguments", "read.register.available-bound-argument")
@each_read
def test_a_table_that_declares_its_clocks_takes_and_echoes_each_before_any_row(clocks, reads):
    caller = clocks.caller("reader")

    for table in ("awaited", "vacant"):
        for clock in ("as_of", "valid_as_of", "available_as_of"):
            echo = echo_of({clock: "2024-06-01T00:00:00.000000000Z", "inclusive": True})
            for tool, answer in answers(caller, reads(table), **{clock: JUNE}):
                assert answer["contextful.bounds"] == echo, (table, tool)


@requirement("read.horizon.engine-stamps", "read.horizon.inherited-bound#2")
def test_a_horizon_hides_the_stamps_of_a_table_without_rows_or_refuses_it_if_undated(clocks):
    historian = clocks.credential(tables=["*"], horizon=JUNE)

    for table in ("awaited", "vacant"):
        selected = set(historian.query(f"SELECT * FROM {table}").columns)
        for columns in (selected, described_columns(historian, table)):
            assert columns & {"_ingested_at", "_commit_seq"} == set(), table
    for table in ("unlanded", "idle"):
        refusal = historian.refusal(f"SELECT 1 FROM {table}")
        assert refusal.identifier == "StoreAvailableTimeUndeclared", table


@requirement("store.bound-time.as-of", "store.bound-time.instant-comparison#2")
@each_read
def test_as_of_passes_over_empty_runs_and_a_date_stops_short_of_a_fold_at_midnight(clocks, reads):
    caller, calls = clocks.caller("reader"), reads("overnight")

    for bound, count in (("01T22:00:00Z", 0), ("01T23:30:00Z", 1), ("01", 1), ("02T00:00:00Z", 2)):
        counts = row_counts(caller, calls, as_of=f"2024-05-{bound}")
        assert counts == dict.fromkeys(calls, count), bound
