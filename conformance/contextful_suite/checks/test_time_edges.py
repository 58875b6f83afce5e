"""Bounds on unusual tables and calls: empty, built, collected or dated ahead."""

from contextlib import suppress

from contextful_suite import (
    Answer,
    EitherCase,
    duckdb_dialect,
    echo_of,
    requirement,
    same_instant,
    shared_caller,
    shared_world,
    unordered,
)
from contextful_suite.checks.erasing import AVAILABLE, verdict
from contextful_suite.checks.payloads import instants_in, listed_paths
from contextful_suite.harness.errors import Blocked

clocks = shared_world("clocks")
vintages = shared_world("vintages")
builds = shared_world("builds")
reader = shared_caller("clocks", "reader")

BOUNDS = "contextful.bounds"
JUNE = "2024-06-01T00:00:00Z"
ECHOED = "2024-06-01T00:00:00.000000000Z"
FORECASTS = "SELECT id FROM forecasts"
NEWS = "SELECT id FROM news"


def assert_undeclared(clocks, builds, clock, identifier):
    for reader, table in (
        (clocks.caller("reader"), "unlanded"),
        (clocks.caller("reader"), "idle"),
        (builds.caller("reader"), "hollow"),
        (builds.caller("reader"), "dated"),
    ):
        caller = EitherCase(reader, table)
        for tool, arguments in {
            "context.query": {"sql": f"SELECT count(*) FROM {table.upper()}"},
            "context.describe": {"table": table},
        }.items():
            caller.call(tool, **arguments)
            refusal = caller.call_refusal(tool, **arguments, **{clock: JUNE})

            assert refusal.identifier == identifier, (table, tool)
            assert table in refusal.text.lower(), (table, tool)


@requirement("store.bound-time.valid-time-undeclared")
def test_valid_as_of_refuses_an_empty_table_or_a_model_without_valid_time(clocks, builds):
    assert_undeclared(clocks, builds, "valid_as_of", "StoreValidTimeUndeclared")


@requirement("store.available-time.undeclared")
def test_available_as_of_refuses_an_empty_table_or_a_model_without_availability(clocks, builds):
    assert_undeclared(clocks, builds, "available_as_of", "StoreAvailableTimeUndeclared")


@requirement("store.available-time.undeclared", "store.bound-time.valid-time-undeclared")
def test_one_declared_clock_does_not_excuse_the_other(vintages, reader):
    both = {"valid_as_of": JUNE, "available_as_of": JUNE}

    undated = reader.refusal("SELECT id FROM rates", **both)
    timeless = vintages.caller("reader").refusal(NEWS, **both)

    assert undated.identifier == "StoreAvailableTimeUndeclared"
    assert timeless.identifier == "StoreValidTimeUndeclared"


@requirement("store.available-time.undeclared", "store.bound-time.valid-time-undeclared")
@duckdb_dialect
def test_the_driving_side_of_an_as_of_join_needs_each_clock_that_is_bounded(reader):
    sql = "SELECT 1 FROM events e ASOF JOIN forecasts f ON e.valid_to >= f.published"
    reader.query(sql)

    assert reader.refusal(sql, valid_as_of=JUNE).identifier == "StoreValidTimeUndeclared"
    assert reader.refusal(sql, available_as_of=JUNE).identifier == "StoreAvailableTimeUndeclared"


@requirement("read.register.bound-arguments#2", "read.register.available-bound-argument#2")
def test_a_table_that_is_only_spelt_in_a_statement_is_untouched(reader):
    for sql in (
        f"WITH events AS ({FORECASTS}) SELECT id FROM events",
        f"{FORECASTS} AS events WHERE id <> 'events'",
    ):
        assert reader.query(sql, valid_as_of=JUNE, available_as_of=JUNE).rows == [["landed"]], sql


@requirement("store.bound-time.unbounded-latest")
def test_no_bound_but_as_of_hides_a_commit_dated_in_the_future(clocks, reader):
    historian = clocks.credential(tables=["forecasts"], horizon=JUNE)
    [path] = listed_paths(reader, "forecasts")

    for bound in ({"valid_as_of": JUNE}, {"available_as_of": JUNE}, {"vintage": "first"}):
        assert reader.query(FORECASTS, **bound).rows == [["landed"]], bound
    assert historian.query(FORECASTS).rows == [["landed"]]
    assert reader.call("context.file", path=path).column("id") == ["landed"]
    assert verdict(reader, "forecasts", 0) == AVAILABLE


@requirement("store.bound-time.as-of-unretained")
def test_history_is_refused_when_only_its_runs_have_been_collected(reader):
    sql = "SELECT id FROM pruned"

    reply = reader.attempt("context.query", sql=sql, as_of="2024-05-01T10:05:00Z")

    assert reader.query(sql, as_of="2024-05-01T10:10:00Z").rows == [["first"]]
    # A server that has kept the run answers from it.
    if isinstance(reply, Answer):
        assert reply.rows == [["first"]]
    else:
        assert reply.identifier == "StoreAsOfUnretained"
        assert same_instant("2024-05-01T10:10:00Z") in instants_in(reply.text)


@requirement("read.subscribe.position-unavailable", "read.subscribe.resume")
def test_a_position_among_collected_runs_skips_none_in_silence(reader):
    for position, later in (("r1/node-a", ["r2", "r3"]), ("r2/node-a", ["r3"]), ("r3/node-a", [])):
        after = {"collected": position}
        reply = reader.attempt("context.subscribe", tables=["collected"], after=after)

        if isinstance(reply, Answer) or not later:
            assert [each["run_id"] for each in reply["messages"]] == later, position
        else:
            assert reply.identifier == "SubscriptionPositionUnavailable", position


@requirement("store.bound-time.echo#1,2", "store.available-time.bound-echo")
def test_bounds_are_echoed_without_a_table_beside_a_pin_and_when_rows_are_cut(reader, builds):
    pin, insider = {"totals": builds.builds["totals"][0]}, builds.caller("insider")
    every = dict.fromkeys(("as_of", "valid_as_of", "available_as_of"), JUNE)

    for clock in every:
        echo = reader.query("SELECT 1", **every | {clock: "2024-05-31"})[BOUNDS]
        assert echo == echo_of(dict.fromkeys(every, ECHOED) | {"inclusive": False}), clock
    for answer in (
        reader.query("SELECT id FROM events", as_of=JUNE, limit=1),
        insider.query("SELECT site FROM totals", as_of=JUNE, pin=pin),
    ):
        assert answer[BOUNDS] == echo_of({"as_of": ECHOED, "inclusive": True})
    assert BOUNDS not in insider.query("SELECT site FROM totals", pin=pin)


@requirement("read.horizon.inherited-bound")
def test_a_horizon_in_any_offset_is_echoed_beside_other_bounds_and_for_a_model(vintages, builds):
    offset = "2024-05-31T19:00:00-05:00"
    historian = vintages.credential(tables=["news"], horizon=offset)
    inherited = {"available_as_of": ECHOED, "inclusive": True}

    answer = historian.query(NEWS, as_of="2026-01-01T00:00:00Z")
    built = builds.credential(tables=["dated"], horizon=offset).query("SELECT site FROM dated")

    assert answer.column("id") == unordered(["april", "may", "on the dot"])
    assert answer[BOUNDS] == echo_of(inherited | {"as_of": "2026-01-01T00:00:00.000000000Z"})
    assert built[BOUNDS] == echo_of(inherited)


@requirement("authority.grant.horizon#1,2", "read.horizon.exceeds-horizon")
def test_a_horizon_binds_a_template_over_an_ungranted_table_and_caps_a_model(vintages, builds):
    templated = vintages.credential(tables=["quiet"], templates=["all_news"], horizon=JUNE)
    modelled = builds.credential(tables=["dated"], horizon=JUNE)
    later = {"available_as_of": "2024-06-01T00:00:00.000001Z"}

    for tool, arguments in (("all_news", {}), ("context.execute_query", {"id": "all_news"})):
        reply = templated.attempt(tool, **arguments)
        if isinstance(reply, Answer):
            assert reply.column("id") == unordered(["april", "may", "on the dot"]), tool
            refusal = templated.call_refusal(tool, **arguments, **later)
            assert refusal.identifier == "ReadBoundExceedsHorizon", tool
    for sql in ("SELECT site FROM dated", "SELECT 1"):
        assert modelled.refusal(sql, **later).identifier == "ReadBoundExceedsHorizon", sql


@requirement("store.bound-time.valid-as-of")
def test_an_interval_with_no_start_or_that_ends_before_it_starts_covers_no_bound(worlds):
    timed = {
        "valid_time": {"from": "since", "to": "until"},
        "columns": {"since": "timestamp", "until": "timestamp"},
    }
    early, late = "2024-01-01T00:00:00Z", "2025-01-01T00:00:00Z"
    world = worlds.own(tables={"spans": timed})
    world.land("spans", [{"id": "plain", "since": early, "until": late}])
    # A server may refuse to land such rows.
    for since, until in ((None, None), (None, late), (late, early)):
        with suppress(Blocked):
            world.land("spans", [{"id": "odd", "since": since, "until": until}])
    caller = world.credential(tables=["*"])

    for bound, ids in ((JUNE, ["plain"]), (late, []), ("2023-01-01", [])):
        assert caller.query("SELECT id FROM spans", valid_as_of=bound).column("id") == ids, bound
