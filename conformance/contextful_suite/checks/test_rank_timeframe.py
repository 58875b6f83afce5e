"""read.rank: the timeframe that `since` opens."""

from datetime import UTC, datetime, timedelta

from contextful_suite import (
    advisory,
    exactly,
    needs,
    requirement,
    shared_caller,
    shared_world,
    unordered,
)
from contextful_suite.checks.ranked_reads import TOOL, by_id, found, ids, retrieve
from contextful_suite.checks.ranked_states import seeker_of

backtester = shared_caller("vintages", "backtester")
ranked = shared_world("ranked")
seeker = shared_caller("ranked", "seeker")
any_seeker = seeker_of("timeframe", "dated offsets instants")

ANCHOR = "2024-06-01T00:00:00Z"


def inside(caller, table="dated", **arguments):
    flags = by_id(retrieve(caller, table, "kite", **arguments), "_in_window")
    return {name for name, flag in flags.items() if flag is True}


@requirement("read.retrieve.since#1,3")
def test_since_is_inclusive_and_a_date_means_its_midnight(any_seeker):
    later = {"a day ahead", "further ahead"}

    for since in ("2024-05-01", "2024-05-01T00:00:00Z", "2024-05-01T02:00:00+02:00"):
        assert inside(any_seeker, since=since) == {"midnight", *later}
    assert inside(any_seeker, since="2024-05-01T00:00:00.000001Z") == later
    assert (
        by_id(retrieve(any_seeker, "dated", "kite", since="2024-05-01"), "_in_window")["eve"]
        is False
    )


@requirement("read.retrieve.since#1,3,4", "read.rank.window-anchor-tolerance")
def test_since_is_inclusive_on_a_timestamp_column_and_in_a_browse(any_seeker):
    def flags(query, **arguments):
        return by_id(retrieve(any_seeker, "instants", query, **arguments), "_in_window")

    for query in ("kite", ""):
        opened = flags(query, since="2024-05-01")

        outside = dict.fromkeys(("before", "undated", "far future"), False)
        assert opened == exactly({"at": True, **outside})
        assert flags(query) == exactly(dict.fromkeys(opened, True))


@requirement("read.retrieve.since#2")
def test_the_anchor_is_as_of_or_else_now(any_seeker):
    assert inside(any_seeker, since="2024-05-01", as_of="2024-05-15T00:00:00Z") == {"midnight"}
    assert inside(any_seeker, since="2024-06-01") == {"a day ahead", "further ahead"}


@requirement(
    "read.retrieve.since#1,2,3",
    "read.rank.window-anchor-tolerance",
    "read.rank.question-window-is-a-tier",
)
def test_the_timeframe_holds_for_each_spelling_and_extreme_of_its_ends(any_seeker):
    past = {"eve", "midnight", "a day ahead"}

    for since, as_of, timely in (
        ("1970-01-01", ANCHOR, past),
        ("1969-12-31T00:00:00Z", ANCHOR, past),
        ("2024-04-30", "2024-05-31T19:00:00-05:00", past),
        ("2024-04-30T18:59:59-05:00", "2024-06-01T05:00:00+05:00", past),
        ("2024-04-30T23:59:59.5Z", "2024-05-31T23:59:59.999999Z", {"midnight"}),
        ("2024-06-02", "2024-06-02T00:00:00Z", {"a day ahead", "further ahead"}),
        ("2024-05-02", "2024-05-15T00:00:00Z", set()),
        # As a bound, a date stands for the midnight that ends it.
        ("2024-06-01", "2024-06-01", {"a day ahead", "further ahead"}),
        ("2024-05-01", "2024-05-30", {"midnight"}),
    ):
        answer = retrieve(any_seeker, "dated", "kite", since=since, as_of=as_of)

        assert set(ids(answer)[: len(timely)]) == timely, (since, as_of)
        assert answer.column("_in_window") == exactly([n < len(timely) for n in range(7)]), since


@requirement("read.retrieve.since#2", "read.rank.window-anchor-tolerance")
@needs("time")
def test_no_other_bound_moves_the_anchor(ranked, seeker):
    early, late = "2024-05-15T00:00:00Z", "2024-07-01T00:00:00Z"

    for bound in ("valid_as_of", "available_as_of"):
        for bounds, is_inside in (
            ({bound: early}, True),
            ({bound: early, "as_of": late}, True),
            ({bound: late, "as_of": early}, False),
        ):
            answer = retrieve(seeker, "", "kite", tables=["bounded"], since="2024-05-01", **bounds)

            assert answer.column("_in_window") == exactly([is_inside]), bounds
    bounded = ranked.credential(tables=["bounded"], horizon=early)
    assert inside(bounded, "bounded", since="2024-05-01") == {"bounded"}


@requirement("read.retrieve.since#4")
def test_without_since_every_row_is_in_window(any_seeker):
    assert len(inside(any_seeker)) == 7
    assert len(inside(any_seeker, as_of=ANCHOR)) == 7


@requirement("read.rank.question-window-is-a-tier#1,2")
def test_rows_inside_the_timeframe_lead_and_none_is_removed(any_seeker):
    timeless = found(any_seeker, "dated", "kite")

    tiered = found(any_seeker, "dated", "kite", since="2024-05-01", as_of=ANCHOR)

    assert (timeless[0], timeless[-1]) == ("eve", "midnight")
    assert tiered[:3] == ["a day ahead", "midnight", "eve"]
    assert tiered == unordered(timeless)
    assert (
        found(any_seeker, "dated", "kite", since="2024-05-01", as_of=ANCHOR, limit=2) == tiered[:2]
    )


@requirement("read.rank.question-window-is-a-tier#1,2")
def test_the_tiers_span_all_arms_of_a_search_or_a_browse_up_to_now(any_seeker):
    timely = ["midnight", "a day ahead", "further ahead", "middle", "latest"]

    for query, vector in (("kite", {}), ("", {}), ("kite", {"query_embedding": [1, 0]})):
        asked = {"tables": ["dated", "offsets"], "since": "2024-05-01", **vector}
        tiered = found(any_seeker, "", query, **asked)

        assert tiered[:5] == unordered(timely)
        assert len(tiered) == 10
        assert found(any_seeker, "", query, **asked, limit=5) == unordered(timely)


@requirement("read.rank.window-anchor-tolerance#1,2")
def test_null_unparsed_and_far_ahead_dates_are_outside_and_told_apart(any_seeker):
    answer = retrieve(any_seeker, "dated", "kite", since="2024-05-01", as_of=ANCHOR)

    flags, bases = by_id(answer, "_in_window"), by_id(answer, "_date_basis")
    outside = ("undated", "garbled", "further ahead")
    assert flags["a day ahead"] is True
    assert [flags[name] for name in outside] == exactly([False] * 3)
    assert len({bases[name] for name in outside}) == 3


@requirement("read.rank.window-anchor-tolerance#1,2", "read.retrieve.since#2")
def test_without_as_of_a_date_may_lie_a_day_ahead_of_now(worlds):
    def ahead(minutes):
        return f"{datetime.now(UTC) + timedelta(days=1, minutes=minutes):%Y-%m-%dT%H:%M:%SZ}"

    dates = {"near": ahead(-10), "far": ahead(30), "undated": None, "blank": ""}
    rows = [{"id": name, "body": "kite", "published_at": date} for name, date in dates.items()]
    world = worlds.own(steps=[{"land": {"table": "news", "rows": rows}}])

    answer = retrieve(world.credential(tables=["*"]), "news", "kite", since="2024-05-01")

    assert by_id(answer, "_in_window") == exactly({name: name == "near" for name in dates})
    assert len({by_id(answer, "_date_basis")[name] for name in ("far", "undated", "blank")}) == 3


@requirement("read.rank.window-anchor-tolerance")
@advisory("upstream code")
def test_the_date_basis_is_null_uncastable_or_the_name_of_the_column(seeker):
    bases = by_id(retrieve(seeker, "dated", "kite", since="2024-05-01"), "_date_basis")

    assert (bases["undated"], bases["garbled"]) == ("null", "uncastable")
    assert bases["far future"] == "published_at"


@requirement("read.rank.ordering-casts-first")
def test_dates_stored_as_text_are_compared_as_instants(any_seeker):
    assert inside(any_seeker, "offsets", since="2024-05-01") == {"middle", "latest"}
    assert inside(any_seeker, "offsets", since="2024-05-01T00:30:00Z") == {"latest"}


@requirement("read.rank.ordering-casts-first", "read.rank.window-anchor-tolerance")
def test_a_text_date_keeps_its_fraction_and_its_sign_and_must_be_in_the_calendar(seeker):
    rising = ["early", "epoch", "whole", "fraction", "eastern"]
    openings = ("1960-01-01", "1970-01-01", "2024-05-01")
    openings += ("2024-05-01T00:00:00.5Z", "2024-05-01T00:00:00.6Z")

    for place, since in enumerate(openings):
        assert inside(seeker, "spelt", since=since) == set(rising[place:]), since


@requirement("read.rank.ordering-casts-first")
@advisory("upstream code")
def test_a_browse_orders_text_dates_as_instants(seeker):
    assert found(seeker, "offsets") == ["latest", "middle", "earliest"]


@requirement("read.horizon.exceeds-horizon")
def test_a_timeframe_that_opens_after_the_horizon_is_refused_by_name(backtester):
    admitted = found(backtester, "", tables=["news"], since="2024-05-31T23:59:59Z")

    assert admitted == unordered(["april", "may", "on the dot"])
    for since in ("2024-06-01T00:00:00.000001Z", "2024-06-02"):
        refusal = backtester.call_refusal(TOOL, query="", tables=["news"], since=since)
        assert refusal.identifier == "ReadBoundExceedsHorizon"
        assert "since" in refusal.text


@requirement("read.horizon.exceeds-horizon")
@advisory("upstream code")
def test_a_timeframe_may_open_on_the_horizon(backtester):
    for since in ("2024-06-01T00:00:00Z", "2024-06-01"):
        assert found(backtester, "", tables=["news"], since=since)[0] == "on the dot"
