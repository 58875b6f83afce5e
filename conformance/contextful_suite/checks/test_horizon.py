"""read.horizon: a credential that lives in a simulated present."""

import json

from contextful_suite import (
    advisory,
    duckdb_dialect,
    echo_of,
    needs,
    requirement,
    shared_caller,
    shared_world,
    unordered,
)
from contextful_suite.checks.payloads import listed_paths
from contextful_suite.checks.table_reads import (
    answers,
    beside,
    described_columns,
    described_count,
    each_read,
    each_read_or_citation,
    records_by_tool,
    refusals,
    row_counts,
    statements,
)
from contextful_suite.harness.shapes import words

vintages = shared_world("vintages")
reader = shared_caller("vintages", "reader")
backtester = shared_caller("vintages", "backtester")

HORIZON = "2024-06-01T00:00:00Z"
JUST_AFTER = "2024-06-01T00:00:00.000001Z"
AT_THE_HORIZON = (HORIZON, "2024-06-01T05:30:00+05:30", "2024-05-31T19:00:00.000-05:00")
ECHO = {"available_as_of": "2024-06-01T00:00:00.000000000Z", "inclusive": True}
NEWS = "SELECT id FROM news"
KNOWN = ["april", "may", "on the dot"]
STAMPS = {"_ingested_at", "_commit_seq"}


def news(caller, **bounds):
    return caller.query(NEWS, **bounds).column("id")


def preview_of_eventful(caller, **bounds):
    [path] = listed_paths(caller, "eventful")
    return caller.call("context.file", path=path, **bounds)


@requirement("authority.grant.horizon#1,2")
def test_a_horizon_is_the_default_and_the_latest_availability_bound(backtester, reader):
    refusal = backtester.refusal(NEWS, available_as_of=JUST_AFTER)

    assert news(backtester) == unordered(KNOWN)
    assert news(backtester, available_as_of=HORIZON) == unordered(KNOWN)
    assert news(backtester, available_as_of="2024-04-15") == ["april"]
    assert refusal.identifier == "ReadBoundExceedsHorizon"
    assert "just after" in news(reader, available_as_of=JUST_AFTER)


@requirement("authority.grant.horizon#1,2")
@each_read_or_citation
def test_every_tool_permits_the_horizon_itself_in_any_spelling(backtester, reads):
    for spelling in (*AT_THE_HORIZON, "2024-05-30", "2024-05-31"):
        answers(backtester, reads("news"), available_as_of=spelling)
    for tool, refusal in refusals(backtester, reads("news"), available_as_of=JUST_AFTER):
        assert refusal.identifier == "ReadBoundExceedsHorizon", tool


@requirement("authority.grant.horizon#1,2", "read.horizon.exceeds-horizon")
@needs("retrieval")
def test_since_is_capped_at_the_horizon_itself_in_any_spelling(backtester):
    search = {"query": "", "tables": ["news"]}

    # The cap is the horizon, and not the call's own bound. A date in `since` is its first instant.
    for bound in ({}, {"available_as_of": "2024-05-15"}, {"as_of": "2026-01-01"}):
        for since in (*AT_THE_HORIZON, "2024-06-01"):
            backtester.call("corpus.retrieve", **search, **bound, since=since)
        for since in (JUST_AFTER, "2024-05-31T23:00:00-02:00", "2024-06-02"):
            refusal = backtester.call_refusal("corpus.retrieve", **search, **bound, since=since)
            assert refusal.identifier == "ReadBoundExceedsHorizon", (since, bound)
            assert "since" in refusal.text


@requirement("authority.grant.horizon#1,2", "read.horizon.exceeds-horizon")
def test_a_horizon_keeps_its_time_of_day_and_its_fraction(vintages):
    caller = vintages.credential(tables=["news"], horizon=JUST_AFTER)

    for bound in ({}, {"available_as_of": JUST_AFTER}):
        assert news(caller, **bound) == unordered([*KNOWN, "just after"])
    for later in ("2024-06-01T00:00:00.000002Z", "2024-06-01T12:00:00Z"):
        assert caller.refusal(NEWS, available_as_of=later).identifier == "ReadBoundExceedsHorizon"


@requirement("authority.grant.horizon#1,2", "read.horizon.engine-stamps")
def test_a_horizon_at_the_epoch_is_a_horizon(vintages):
    caller = vintages.credential(tables=["polled"], horizon="1970-01-01T00:00:00Z")
    sql = "SELECT * FROM polled"

    answer = caller.query(sql)

    assert answer.column("id") == ["early"]
    assert STAMPS & set(answer.columns) == set()
    assert caller.refusal(sql, available_as_of=HORIZON).identifier == "ReadBoundExceedsHorizon"


@requirement("authority.grant.horizon#3", "read.horizon.exceeds-horizon#2")
def test_commit_time_and_valid_time_may_lie_beyond_the_horizon(backtester):
    answer = backtester.query("SELECT label FROM gdp", as_of="2026-01-01", valid_as_of="2026-01-01")

    assert answer.column("label") == unordered(["q1 second", "uk only"])


@requirement("authority.grant.horizon#3", "read.horizon.exceeds-horizon#2")
@each_read
def test_every_tool_takes_commit_time_and_valid_time_beyond_the_horizon(backtester, reads):
    calls = reads("gdp")

    for later in ("2026-01-01", "2026-01-01T00:00:00+02:00"):
        for clocks in (["as_of"], ["valid_as_of"], ["as_of", "valid_as_of"]):
            counts = row_counts(backtester, calls, **dict.fromkeys(clocks, later))
            assert counts == dict.fromkeys(calls, 2), (clocks, later)


@requirement("read.horizon.credential-horizon")
def test_the_earliest_horizon_of_several_grants_binds_them_all(vintages):
    early = {"tables": ["gdp"], "horizon": "2024-05-15T00:00:00Z"}
    late = {"tables": ["news"], "horizon": HORIZON}

    for grants in ([early, late], [late, early]):
        assert news(vintages.credential(grants=grants)) == unordered(["april", "may"])


@requirement("read.horizon.credential-horizon")
def test_a_child_is_held_to_the_earlier_horizon_that_it_adds(vintages, backtester):
    child = vintages.attenuate(backtester, horizon="2024-05-15T00:00:00Z")

    assert news(child) == unordered(["april", "may"])
    assert child.refusal(NEWS, available_as_of=HORIZON).identifier == "ReadBoundExceedsHorizon"


@requirement("read.horizon.inherited-bound")
def test_a_call_without_a_bound_reads_at_the_horizon_and_says_so(backtester):
    for answer, expected in (
        (backtester.query(NEWS), KNOWN),
        (backtester.call("all_news"), KNOWN),
        (backtester.call("context.execute_query", id="all_news"), KNOWN),
        (preview_of_eventful(backtester), ["a"]),
    ):
        assert answer.column("id") == unordered(expected)
        assert answer["contextful.bounds"] == echo_of(ECHO)


@requirement("read.horizon.inherited-bound")
@each_read_or_citation
def test_every_tool_echoes_the_horizon(backtester, reads):
    for tool, answer in answers(backtester, reads("news")):
        assert answer["contextful.bounds"] == echo_of(ECHO), tool


@requirement("read.horizon.inherited-bound")
def test_a_horizon_scales_prices_as_the_bound_that_it_stands_for(backtester):
    closes = backtester.query("SELECT close FROM prices").column("close")

    assert closes == unordered([12, 12, 96])


@requirement("read.horizon.inherited-bound")
@duckdb_dialect
def test_an_as_of_join_stops_at_the_horizon(backtester, reader):
    sql = """
        SELECT g.label
        FROM (SELECT 'us' AS series, TIMESTAMPTZ '2024-07-15T00:00:00Z' AS decided_at) d
        ASOF JOIN gdp g ON d.series = g.series AND d.decided_at >= g.published_at"""

    assert backtester.query(sql).cell == "q1 second"
    assert reader.query(sql).cell == "q1 final"


@requirement("read.horizon.inherited-bound#2")
def test_a_table_without_availability_is_listed_but_cannot_be_read(backtester):
    refusal = backtester.refusal("SELECT id FROM plain")

    assert refusal.identifier == "StoreAvailableTimeUndeclared"
    assert "plain" in words(backtester.describe().payload)
    assert listed_paths(backtester, "quiet") != []


@requirement("read.horizon.inherited-bound#2")
@each_read_or_citation
def test_no_tool_reads_a_table_without_availability(backtester, reader, reads):
    answers(reader, reads("plain"))

    for tool, refusal in refusals(backtester, reads("plain")):
        assert refusal.identifier == "StoreAvailableTimeUndeclared", tool


@requirement("read.horizon.inherited-bound#2")
def test_a_table_without_availability_is_not_read_beside_another_or_previewed(backtester, reader):
    [path] = listed_paths(reader, "plain")
    reader.call("context.file", path=path)

    backtester.call_refusal("context.file", path=path)
    assert unordered(KNOWN) == backtester.query(
        f"WITH plain AS ({NEWS}) SELECT id FROM plain"
    ).column("id")
    for sql in beside("news", "plain"):
        assert backtester.refusal(sql).identifier == "StoreAvailableTimeUndeclared", sql


@requirement("read.horizon.inherited-bound#1,2")
@needs("policy")
def test_a_request_ledger_shows_nothing_from_beyond_the_horizon(worlds):
    world = worlds.own(
        seeded={"request": "text"}, tables={"news": {"available_time": {"column": "published"}}}
    )
    later, request = "2026-06-01T00:00:00Z", world.values["request"]
    world.land(
        "news",
        [{"published": HORIZON}, {"published": later}],
        at=later,
        requests=[{"request_id": request, "started_at": later}],
    )
    present, past = (world.credential(tables=["*"], **h) for h in ({}, {"horizon": HORIZON}))

    assert len(past.query("SELECT published FROM news").rows) == 1
    for sql in (
        "SELECT * FROM news__requests",
        "SELECT calls.* FROM news, news__requests AS calls",
        "WITH calls AS (SELECT * FROM news__requests) SELECT * FROM calls",
    ):
        assert request in present.query(sql).text
        for bound in ({}, {"available_as_of": None}, {"available_as_of": HORIZON}):
            assert request not in past.attempt("context.query", sql=sql, **bound).text, (sql, bound)


@requirement("read.horizon.null-bound")
def test_a_null_bound_inherits_the_horizon(backtester):
    for tool, arguments in (("context.query", {"sql": NEWS}), ("all_news", {})):
        answer = backtester.call(tool, **arguments, available_as_of=None)
        assert answer.column("id") == unordered(KNOWN)
        assert answer["contextful.bounds"] == echo_of(ECHO)
    assert preview_of_eventful(backtester, available_as_of=None).column("id") == ["a"]


@requirement("read.horizon.null-bound")
@each_read_or_citation
def test_a_null_bound_inherits_the_horizon_on_every_tool(backtester, reads):
    for tool, answer in answers(backtester, reads("news"), available_as_of=None):
        assert answer["contextful.bounds"] == echo_of(ECHO), tool


@requirement("read.horizon.exceeds-horizon")
def test_a_later_availability_bound_is_refused_by_name_on_each_tool(backtester):
    [path] = listed_paths(backtester, "eventful")

    for tool, arguments in {
        "context.query": {"sql": NEWS},
        "context.execute_query": {"id": "all_news"},
        "all_news": {},
        "context.describe": {"table": "news"},
        "context.file": {"path": path},
        "context.reference": {"table": "news", "run": "r1", "seq": 0},
    }.items():
        backtester.call(tool, **arguments, available_as_of="2024-06-01T01:00:00+02:00")
        for later in (JUST_AFTER, "2024-05-31T23:00:00-02:00", "2024-06-02"):
            refusal = backtester.call_refusal(tool, **arguments, available_as_of=later)
            assert refusal.identifier == "ReadBoundExceedsHorizon", (tool, later)
            assert "available_as_of" in refusal.text


@requirement("read.horizon.exceeds-horizon")
@needs("retrieval")
def test_a_search_refuses_a_later_availability_bound_by_name(backtester):
    search = {"query": "", "tables": ["news"]}
    backtester.call("corpus.retrieve", **search, available_as_of="2024-05-31T23:59:59Z")

    refusal = backtester.call_refusal("corpus.retrieve", **search, available_as_of=JUST_AFTER)

    assert refusal.identifier == "ReadBoundExceedsHorizon"
    assert "available_as_of" in refusal.text


@requirement("read.horizon.exceeds-horizon")
@advisory("upstream code")
def test_a_date_is_compared_with_the_horizon_by_its_end(backtester):
    refusal = backtester.refusal(NEWS, available_as_of="2024-06-01")

    assert refusal.identifier == "ReadBoundExceedsHorizon"
    assert news(backtester, available_as_of="2024-05-31") == unordered(["april", "may"])
    assert news(backtester, available_as_of=HORIZON) == unordered(KNOWN)


@requirement("read.horizon.engine-stamps")
def test_the_stamps_of_landing_are_neither_returned_nor_described(backtester, reader):
    for columns in (
        set(backtester.query("SELECT * FROM eventful").columns),
        set(preview_of_eventful(backtester).columns),
        described_columns(backtester, "eventful"),
    ):
        assert columns & STAMPS == set()
        assert columns >= {"_run_id", "_row_seq"}
    assert set(reader.query("SELECT * FROM eventful", available_as_of=HORIZON).columns) >= STAMPS


@requirement("read.horizon.engine-stamps")
@each_read
def test_no_tool_returns_the_stamps_of_landing_under_a_horizon_with_an_explicit_bound(
    backtester, reads
):
    for bound in ({}, {"available_as_of": "2024-05-15T00:00:00Z"}):
        for tool, [row] in records_by_tool(backtester, reads("eventful"), **bound).items():
            assert STAMPS & set(row) == set(), (tool, bound)


@requirement("read.horizon.engine-stamps")
@needs("retrieval")
def test_a_hit_carries_no_stamp_beside_its_row(backtester):
    for query in ("", "calm"):
        hits = backtester.call("corpus.retrieve", query=query, tables=["news"]).records

        assert {hit.get(stamp) for hit in hits for stamp in STAMPS} == {None}, query


@requirement("read.horizon.engine-stamps")
def test_the_stamps_of_landing_cannot_be_selected_filtered_or_sorted_on(backtester):
    for sql in (
        "SELECT {} FROM eventful",
        "SELECT id FROM eventful WHERE {} IS NOT NULL",
        "SELECT id FROM eventful ORDER BY {}",
        "SELECT e.{} FROM quiet JOIN eventful e USING (id)",
        "SELECT (SELECT max({}) FROM eventful)",
    ):
        assert len(backtester.query(sql.format("_row_seq")).rows) == 1
        for stamp in sorted(STAMPS):
            backtester.refusal(sql.format(stamp))
            backtester.refusal(sql.format(stamp.upper()))


@requirement("read.horizon.engine-stamps#2")
def test_a_description_is_that_of_a_table_in_which_nothing_happened_later(vintages, backtester):
    quiet, eventful = backtester.describe("quiet"), backtester.describe("eventful")

    assert described_count(eventful) == 1
    for member in ("bytes", "estimated_tokens", "lexicon", "example_queries"):
        assert eventful.payload.get(member) == quiet.payload.get(member), member
    assert vintages.values["secret"] not in eventful.text


@requirement("read.horizon.late-columns")
def test_a_column_that_first_landed_after_the_horizon_does_not_exist(backtester, reader):
    backtester.refusal("SELECT rumour FROM news")
    backtester.refusal("SELECT id FROM news WHERE rumour IS NULL")

    assert "rumour" not in backtester.query("SELECT * FROM news").columns
    assert "rumour" not in json.dumps(backtester.describe("news").payload).lower()
    assert "rumour" in reader.query("SELECT * FROM news", available_as_of=HORIZON).columns


@requirement("read.horizon.late-columns")
def test_a_late_column_exists_in_no_template_join_or_spelling(backtester):
    for tool, rows in records_by_tool(backtester, statements("retrofitted")).items():
        assert len(rows) == 2, tool
        assert [row for row in rows if "addendum" in row] == [], tool
    assert "rumour" not in backtester.query("SELECT * FROM quiet, news").columns
    backtester.refusal("SELECT RUMOUR FROM news")


@requirement("read.horizon.late-columns")
def test_a_column_that_landed_a_second_after_the_horizon_does_not_exist(vintages):
    earlier = vintages.credential(tables=["news"], horizon="2024-05-31T23:59:59Z")

    assert {"text", "tone"} & set(earlier.query("SELECT * FROM news").columns) == {"text"}
    assert {"text", "tone"} & described_columns(earlier, "news") == {"text"}


@requirement("read.horizon.late-columns#2")
def test_a_column_dates_from_the_earliest_availability_in_its_first_batch(backtester):
    assert backtester.query("SELECT tone FROM news WHERE tone IS NOT NULL").cell == "dry"
    assert "tone" in described_columns(backtester, "news")


@requirement("read.horizon.late-columns#1,2")
def test_a_column_landed_before_availability_was_declared_dates_from_its_commit(backtester):
    answer = backtester.query("SELECT * FROM retrofitted")

    assert answer.column("id") == unordered(["a", "b"])
    assert "addendum" not in answer.columns
