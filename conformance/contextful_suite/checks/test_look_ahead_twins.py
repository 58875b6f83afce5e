"""Look-ahead twins: what happened after a caller's horizon makes no difference to any outcome.

Two things are let differ, because the contract discloses them: the paths in the file listing, which
applies no availability bound, and the names that a store gives to its builds and snapshots.
"""

from dataclasses import replace

import pytest

from contextful_suite import (
    Probe,
    Refusal,
    advisory,
    duckdb_dialect,
    requirement,
    shared_twins,
    unordered,
)
from contextful_suite.harness.shapes import listed_files

twins = shared_twins("look-ahead")
built_twins = shared_twins("look-ahead-builds")

TABLES = ["figures", "folded", "events", "prices", "pages"]
EARLIER = "2020-04-01T00:00:00Z"
AFTER_EVERYTHING = "2030-01-01T00:00:00Z"
STORE_NAMES = ("build_id", "snapshot_id", "digest", "_run_id")


def query(sql, *, refused=False, **arguments):
    return Probe("context.query", {"sql": sql, **arguments}, refused)


def first_part(table):
    def choose(caller):
        paths = listed_files(caller.call("context.files"), table)
        # By its rows, since nothing says that a path sorts as its run does.
        runs = {path: caller.call("context.file", path=path).column("_run_id") for path in paths}
        return min(paths, key=lambda path: (not runs[path], runs[path][:1]))

    return choose


def reading_probes(table):
    """Every call that takes the bounds and reads a table. A further tool joins here."""
    probes = [
        query(f"SELECT * FROM {table}"),
        query(f"SELECT count(*), max(word), max(number), sum(id) FROM {table}"),
        query(f"SELECT id FROM {table} ORDER BY id DESC", limit=2),
        query(f"SELECT id FROM {table} WHERE word = '5' OR number < 0"),
        Probe("context.execute_query", {"id": f"all_{table}"}),
        Probe(f"all_{table}", {}),
        Probe("context.describe", {"table": table}),
    ]
    if table in ("figures", "events", "prices"):  # The others list a snapshot, with no preview.
        probes.append(Probe("context.file", {"path": first_part(table)}))
    return probes


def bounded(probes, **bounds):
    return [replace(probe, arguments={**probe.arguments, **bounds}) for probe in probes]


def words(twins, caller, table):
    sql = f"SELECT DISTINCT word FROM {table}"
    return [set(world.caller(caller).query(sql).column("word")) for world in twins.worlds]


@requirement("read.horizon.inherited-bound")
@pytest.mark.parametrize("table", TABLES)
def test_no_read_without_a_bound_tells_the_futures_apart(twins, table):
    past, _ = words(twins, "backtest", table)
    first, second = words(twins, "present", table)

    twins.agree("backtest", reading_probes(table))

    assert past
    assert second - first == {twins.worlds[1].values["hidden_text"]}


# The second requirement leaves this out for a target that does not claim the retrieval profile.
@requirement("read.horizon.inherited-bound", "read.horizon.local-rank")
@pytest.mark.parametrize("table", TABLES)
def test_no_ranked_read_tells_the_futures_apart(twins, table):
    future = twins.worlds[1].values["hidden_text"]
    questions = [
        {"query": ""},
        {"query": "", "limit": 1},
        {"query": future},
        {"query": "", "filter": {"word": ["5", future]}},
        {"query": "", "filter": {"late": future}},
    ]
    probes = [Probe("corpus.retrieve", {"prefix": table, **question}) for question in questions]

    twins.agree("backtest", probes + bounded(probes, available_as_of=EARLIER))

    assert probes[0].ask(twins.worlds[1].caller("backtest")).rows
    assert probes[2].ask(twins.worlds[1].caller("present")).rows


@requirement("read.horizon.null-bound")
@pytest.mark.parametrize("table", ["figures", "prices"])
def test_no_read_with_a_null_bound_tells_the_futures_apart(twins, table):
    twins.agree("backtest", bounded(reading_probes(table), available_as_of=None))


@requirement("read.horizon.inherited-bound")
@pytest.mark.parametrize("table", ["figures", "folded"])
@pytest.mark.parametrize(
    "bounds",
    [{"as_of": AFTER_EVERYTHING}, {"valid_as_of": AFTER_EVERYTHING}, {"vintage": "first"}],
    ids=lambda bounds: next(iter(bounds)),
)
def test_no_other_clock_lifts_the_horizon(twins, table, bounds):
    twins.agree("backtest", bounded(reading_probes(table)[:2], **bounds))


@requirement("store.available-time.available-as-of")
@pytest.mark.parametrize("table", TABLES)
def test_an_earlier_bound_shows_nothing_later_than_the_horizon(twins, table):
    twins.agree("backtest", bounded(reading_probes(table), available_as_of=EARLIER))


@requirement("read.horizon.exceeds-horizon")
def test_a_later_bound_is_refused_alike_by_every_tool(twins):
    probes = bounded(reading_probes("figures"), available_as_of=AFTER_EVERYTHING)
    refused = [replace(probe, refused=True) for probe in probes]
    backtest = twins.worlds[1].caller("backtest")

    twins.agree("backtest", refused)

    assert {probe.ask(backtest).identifier for probe in refused} == {"ReadBoundExceedsHorizon"}


@requirement("read.horizon.inherited-bound")
def test_the_listings_name_the_same_tables_whatever_the_future_holds(twins):
    def with_a_past(files):
        return [table for table in TABLES if listed_files(files, table)]

    twins.agree(
        "backtest", [Probe("context.describe", {}), Probe("context.files", {}, view=with_a_past)]
    )


@requirement("read.lineage.call")
@advisory("this project")
def test_lineage_does_not_tell_what_was_landed_or_built_later(twins, built_twins):
    for pair in (twins, built_twins):
        pair.agree("backtest", [Probe("context.lineage", {})])


@requirement("read.horizon.inherited-bound")
@pytest.mark.parametrize("table", ["figures", "folded", "events"])
def test_a_citation_does_not_tell_whether_a_later_row_exists(twins, table):
    # Only the second twin restates row 1 of the first run, and only it has a second run.
    cited = [("r1", 1), ("r1", 3), ("r2", 0), ("r2", 1)]
    probes = [Probe("context.reference", {"table": table, "run": r, "seq": n}) for r, n in cited]

    twins.agree("backtest", probes)


@requirement("read.subscribe.horizon-refusal")
def test_a_position_does_not_tell_whether_a_later_run_exists(twins):
    polls = [{"tables": ["figures"], "after": {"figures": at}} for at in (None, "r2/node-a")]

    twins.agree("backtest", [Probe("context.subscribe", poll, refused=True) for poll in polls])


@requirement("read.horizon.engine-stamps")
def test_nothing_tells_on_which_day_the_past_was_landed(twins):
    sql = "SELECT min(_ingested_at) FROM events"
    first, second = (world.caller("present").query(sql).cell for world in twins.worlds)

    twins.agree(
        "backtest",
        [
            query("SELECT * FROM events"),
            query(sql, refused=True),
            query("SELECT id FROM events WHERE _ingested_at > '2024-01-02'", refused=True),
            query("SELECT max(_commit_seq) FROM events", refused=True),
        ],
    )

    assert first != second


@requirement("read.horizon.late-columns")
@pytest.mark.parametrize("table", ["figures", "folded", "events"])
def test_a_late_column_is_as_absent_as_where_it_never_came(twins, table):
    twins.worlds[1].caller("present").query(f"SELECT late FROM {table}")

    twins.agree(
        "backtest",
        [
            Probe("context.describe", {"table": table}),
            query(f"SELECT late FROM {table}", refused=True),
            query(f"SELECT id FROM {table} WHERE late IS NULL", refused=True),
            # An engine that suggests the nearest name must not know of this one.
            query(f"SELECT lat FROM {table}", refused=True),
        ],
    )


@requirement("read.horizon.late-columns")
@advisory("this project")
def test_a_table_first_landed_later_looks_like_one_never_landed(twins):
    twins.agree(
        "backtest", [query("SELECT * FROM quiet"), Probe("context.describe", {"table": "quiet"})]
    )


@requirement("read.horizon.inherited-bound", "read.as-of-join.horizon-caps-row")
@duckdb_dialect
@pytest.mark.parametrize("table", ["events", "figures", "folded", "prices"])
def test_a_driving_row_past_the_horizon_joins_nothing_later(twins, table):
    joined = f"decisions d ASOF LEFT JOIN {table} f ON d.id = f.id AND d.decided >= f.published"
    probes = [query(f"SELECT d.id, f.word FROM {joined}"), query(f"SELECT * FROM {joined}")]

    twins.agree("backtest", probes + bounded(probes, available_as_of=EARLIER))

    matched = probes[0].ask(twins.worlds[1].caller("backtest")).rows
    # Of a vintage table, the join need not be offered a release that has been superseded.
    earlier = "1" if table == "events" or ["1", "1"] in matched else None
    assert matched == unordered([["1", earlier], ["1", "3"], ["2", "2"], ["3", None]])


@requirement("read.horizon.inherited-bound", "read.guard.errors-quote-no-hidden-value")
@duckdb_dialect
@pytest.mark.parametrize("table", TABLES)
def test_no_error_comes_from_the_future_or_quotes_it(twins, table):
    # Both casts fail on what the second twin holds after the horizon, and on nothing else.
    fallible = ["CAST(word AS INTEGER)", "CAST(number AS UTINYINT)"]
    places = ["SELECT {0} AS value FROM {1}", "SELECT id FROM {1} WHERE {0} >= 0"]
    quoting = f"SELECT error('saw ' || string_agg(word, ',' ORDER BY word)) FROM {table}"

    twins.agree(
        "backtest",
        [
            *(query(place.format(cast, table)) for place in places for cast in fallible),
            query(quoting, refused=True),
        ],
    )


@requirement("read.horizon.build-resolution")
@pytest.mark.parametrize("bounds", [{}, {"as_of": AFTER_EVERYTHING}], ids=["unbounded", "as-of"])
def test_later_builds_change_no_read_of_a_model(built_twins, bounds):
    probes = [
        *bounded(reading_probes("summary"), **bounds),
        query("SELECT late FROM summary", refused=True),
    ]

    built_twins.agree("backtest", [replace(probe, discloses=STORE_NAMES) for probe in probes])

    assert words(built_twins, "backtest", "summary") == [{"1"}, {"1"}]
    assert (
        built_twins.worlds[1].values["hidden_text"] in words(built_twins, "present", "summary")[1]
    )


@requirement("read.horizon.build-resolution")
def test_a_null_bound_is_refused_or_reaches_no_later_build(built_twins):
    probes = bounded(reading_probes("summary"), available_as_of=None)
    backtest = built_twins.worlds[0].caller("backtest")

    for probe in probes:
        refused = isinstance(backtest.attempt(probe.tool, **probe.arguments), Refusal)
        built_twins.agree("backtest", [replace(probe, refused=refused, discloses=STORE_NAMES)])


@requirement("read.horizon.build-resolution")
def test_a_pin_does_not_reach_a_later_build(built_twins):
    world = built_twins.worlds[1]

    for build in world.builds["summary"][1:]:
        call = {"sql": "SELECT * FROM summary", "pin": {"summary": build}}
        present = world.caller("present").call("context.query", **call)
        backtest = world.caller("backtest").attempt("context.query", **call)

        assert world.values["hidden_text"] in present.text
        assert world.values["hidden_text"] not in backtest.text
