"""store.bound-time: reading at an earlier commit, and at a moment of valid time."""

from datetime import UTC, datetime, timedelta

import pytest

from contextful_suite import (
    Answer,
    advisory,
    echo_of,
    needs,
    requirement,
    same_instant,
    shared_caller,
    shared_world,
    unordered,
)
from contextful_suite.checks.payloads import instants_in, listed_path
from contextful_suite.checks.table_reads import (
    answers,
    beside,
    citations,
    described_count,
    each_read,
    each_read_or_citation,
    refusals,
    row_counts,
)
from contextful_suite.harness.errors import Blocked

reader = shared_caller("clocks", "reader")
vintages = shared_world("vintages")

BOUNDS = "contextful.bounds"
EVENTS = "SELECT id FROM events"
ALL_RATES = ["january", "corrected", "summer", "july"]
RATES_UNCORRECTED = "2024-05-01T10:05:00Z"
RATES_UNFOLDED = "2024-05-01T10:15:00Z"


def ids(reader, table, **bounds):
    return reader.query(f"SELECT id FROM {table}", **bounds).column("id")


def labels(reader, table, **bounds):
    return reader.query(f"SELECT label FROM {table}", **bounds).column("label")


@requirement("store.bound-time.two-clocks")
def test_commit_time_and_valid_time_are_bounded_separately_or_together(reader):
    march = "2023-03-01T00:00:00Z"

    assert labels(reader, "rates", valid_as_of=march) == ["corrected"]
    assert labels(reader, "rates", valid_as_of=march, as_of=RATES_UNCORRECTED) == ["mistaken"]
    assert labels(reader, "rates", as_of=RATES_UNCORRECTED) == unordered(
        ["january", "mistaken", "summer", "july"]
    )
    assert labels(reader, "rates", as_of=march) == []


@requirement("store.bound-time.valid-time-declaration#1,2")
def test_valid_time_is_not_inferred_from_the_names_of_columns(reader):
    refusal = reader.refusal(EVENTS, valid_as_of="2024-01-15T00:00:00Z")

    assert refusal.identifier == "StoreValidTimeUndeclared"
    # The row has a `valid_to` in 2021, which the declaration does not name.
    assert "clerk" in labels(reader, "titles", valid_as_of="2199-01-01T00:00:00Z")


@requirement("store.bound-time.valid-time-type")
def test_each_valid_time_column_must_be_there_and_be_a_timestamp(cli):
    instant = "2024-01-01T00:00:00Z"
    rows = [{"since": instant, "until": instant, "text": instant}]
    types = {"since": "timestamp", "until": "timestamp"}

    for columns in (
        {"from": "text"},
        {"from": "absent"},
        {"from": "since", "to": "text"},
        {"from": "since", "to": "absent"},
    ):
        cli.declare({"rates": {"valid_time": columns}})
        refusal = cli.refusal(*cli.landing("rates", rows, types=types))
        assert "StoreValidTimeNotTimestamp" in refusal.identifiers, columns

    cli.declare({"rates": {"valid_time": {"from": "since", "to": "until"}}})
    cli.land("rates", rows, types=types)


@requirement("store.bound-time.instant-comparison#1,2")
def test_an_instant_includes_itself_in_any_offset(reader):
    for spelling in (
        "2024-05-01T23:00:00Z",
        "2024-05-02T04:30:00+05:30",
        "2024-05-01T15:00:00-08:00",
    ):
        assert ids(reader, "events", as_of=spelling) == ["evening"], spelling
    assert ids(reader, "events", as_of="2024-05-02T04:29:59.999999+05:30") == []
    assert labels(reader, "rates", valid_as_of="2023-01-31T19:00:00-05:00") == ["corrected"]
    assert labels(reader, "rates", valid_as_of="2023-02-01T00:59:59+01:00") == ["january"]
    assert ids(reader, "events", as_of="2024-05-01T22:59:59.999999999Z") == []
    assert labels(reader, "rates", valid_as_of="2023-01-31T23:59:59.999999999Z") == ["january"]


@requirement("store.bound-time.instant-comparison#2")
def test_a_date_includes_all_of_its_day_and_nothing_of_the_next(reader):
    assert ids(reader, "events", as_of="2024-04-30") == []
    assert ids(reader, "events", as_of="2024-05-01") == unordered(["evening", "last"])
    assert ids(reader, "events", as_of="2024-05-02") == unordered(["evening", "last", "midnight"])
    assert labels(reader, "rates", valid_as_of="2022-12-31") == []


@requirement("store.bound-time.instant-comparison#1,2")
@each_read
def test_every_tool_reads_an_offset_and_a_date_alike(reader, reads):
    for table, bound, count in (
        ("events", {"as_of": "2024-05-01T15:00:00-08:00"}, 1),
        ("events", {"as_of": "2024-05-02T04:29:59+05:30"}, 0),
        ("events", {"as_of": "2024-05-01"}, 2),
        ("rates", {"valid_as_of": "2022-12-31T19:00:00-05:00"}, 1),
        ("rates", {"valid_as_of": "2022-12-31"}, 0),
    ):
        calls = reads(table)
        assert row_counts(reader, calls, **bound) == dict.fromkeys(calls, count), bound


@requirement("store.bound-time.as-of")
def test_as_of_reaches_each_version_across_two_folds(reader):
    for time, state in (
        ("10:00:00", "opened"),
        ("10:09:59", "opened"),
        ("10:10:00", "funded"),
        ("10:20:00", "funded"),
        ("10:30:00", "frozen"),
        ("10:39:59", "frozen"),
        ("10:45:00", "frozen"),
        ("10:50:00", "closed"),
    ):
        answer = reader.query("SELECT id, state FROM accounts", as_of=f"2024-05-01T{time}Z")
        assert answer.rows == unordered([["a", state], ["b", "idle"]]), time


@requirement("store.bound-time.as-of")
def test_a_run_that_the_snapshot_absorbed_is_not_read_again(reader):
    assert ids(reader, "ahead", as_of="2199-01-01T00:15:00Z") == ["folded"]


@requirement("store.bound-time.as-of#2")
def test_a_bound_before_the_first_commit_gives_no_rows(reader):
    assert ids(reader, "accounts", as_of="2024-05-01T09:59:59Z") == []
    assert ids(reader, "events", as_of="2024-05-01T09:59:59Z") == []


@requirement("store.bound-time.unbounded-latest")
def test_an_unbounded_read_includes_commits_dated_in_the_future(reader):
    assert ids(reader, "ahead") == unordered(["folded", "landed"])
    assert ids(reader, "ahead", as_of="2198-01-01") == []


@requirement("store.bound-time.unbounded-latest")
@each_read
def test_every_tool_reads_commits_dated_in_the_future(reader, reads):
    calls = reads("ahead")

    assert row_counts(reader, calls) == dict.fromkeys(calls, 2)


@pytest.fixture
def collection(reader):
    """A server that still answers for each early instant, and rightly, has collected nothing."""
    sql = "SELECT id FROM collected"
    history = {"09:59:59": [], "10:05:00": ["first"], "10:29:59": ["first", "second"]}
    replies = [reader.attempt("context.query", sql=sql, as_of=f"2024-05-01T{t}Z") for t in history]
    kept = [sorted(reply.column("id")) for reply in replies if isinstance(reply, Answer)]
    if kept == list(history.values()):
        raise Blocked("the target's folds collect no history", optional=True)


@requirement("store.bound-time.as-of-unretained")
@pytest.mark.usefixtures("collection")
def test_collected_history_is_refused_with_the_earliest_instant_that_remains(reader):
    for gone in ("2024-05-01T10:29:59Z", "2024-05-01T12:05:00+02:00", "2024-04-30", "2020-01-01"):
        refusal = reader.refusal("SELECT id FROM collected", as_of=gone)
        assert refusal.identifier == "StoreAsOfUnretained", gone
        assert same_instant("2024-05-01T10:30:00Z") in instants_in(refusal.text)

    for kept in ("2024-05-01T10:30:00Z", "2024-05-01T05:30:00-05:00", "2024-05-01"):
        assert ids(reader, "collected", as_of=kept) == unordered(["first", "second"]), kept


@requirement("store.bound-time.as-of-unretained")
@pytest.mark.usefixtures("collection")
@each_read_or_citation
def test_every_tool_refuses_collected_history(reader, reads):
    answers(reader, reads("collected"), as_of="2024-05-01T10:30:00Z")

    for tool, refusal in refusals(reader, reads("collected"), as_of="2024-05-01T10:29:59.999999Z"):
        assert refusal.identifier == "StoreAsOfUnretained", tool
        assert same_instant("2024-05-01T10:30:00Z") in instants_in(refusal.text), tool


@requirement("store.bound-time.as-of-unretained")
@pytest.mark.usefixtures("collection")
def test_collected_history_is_refused_beside_a_table_that_has_its_own(reader):
    for sql in beside("accounts", "collected"):
        reader.query(sql, as_of="2024-05-01T10:30:00Z")
        refusal = reader.refusal(sql, as_of="2024-05-01T10:25:00Z")
        assert refusal.identifier == "StoreAsOfUnretained", sql


@requirement("store.fold.supersedes#1,2")
def test_a_superseded_snapshot_answers_for_the_time_before_its_successor(reader):
    # The parent's runs have been collected, so nothing else holds this state.
    for between in ("2024-05-10", "2024-05-20T09:59:59Z"):
        assert ids(reader, "collected", as_of=between) == unordered(["first", "second"])
    assert ids(reader, "collected") == unordered(["first", "second", "third"])


@requirement("store.bound-time.row-age-cutoff")
@pytest.mark.parametrize("bounds", [{}, {"as_of": "2024-05-01T10:00:00Z"}], ids=["now", "then"])
def test_an_expired_row_is_hidden_even_at_a_bound_when_it_was_young(reader, bounds):
    preview = reader.call("context.file", path=listed_path(reader, "expiring"), **bounds)
    description = reader.call("context.describe", table="expiring", **bounds)

    assert ids(reader, "expiring", **bounds) == ["fresh"]
    assert preview.column("id") == ["fresh"]
    assert described_count(description) == 1
    for seq, is_kept in enumerate((False, True)):
        cited = reader.call("context.reference", table="expiring", run="r1", seq=seq, **bounds)
        assert cited.column("available") == [is_kept]


@requirement("store.bound-time.row-age-cutoff")
@each_read
def test_no_tool_finds_an_expired_row(reader, reads):
    calls = reads("expiring")

    for bounds in ({}, {"as_of": "2024-05-01T10:00:00Z"}):
        assert row_counts(reader, calls, **bounds) == dict.fromkeys(calls, 1), bounds


@requirement("store.bound-time.row-age-cutoff")
def test_a_row_expires_at_its_age_by_its_own_column_or_by_its_commit(worlds):
    def expiring(column):
        return {"columns": {"seen": "timestamp"}, "retain_rows": {"column": column, "age": "30d"}}

    cutoff = datetime.now(UTC) - timedelta(days=30)
    rows = [
        {"id": name, "seen": f"{cutoff + timedelta(minutes=minutes):%Y-%m-%dT%H:%M:%SZ}"}
        for name, minutes in (("older", -20), ("younger", 20))
    ]
    world = worlds.own(tables={"seen": expiring("seen"), "landed": expiring("_ingested_at")})
    world.land("seen", rows)
    for row in rows:
        world.land("landed", [row], at=row["seen"])
    caller = world.credential(tables=["*"])

    assert ids(caller, "seen") == ["younger"]
    assert ids(caller, "landed") == ["younger"]


@requirement("store.bound-time.valid-as-of")
def test_an_interval_includes_its_start_and_not_its_end(reader):
    for moment, expected in (
        ("2022-12-31T23:59:59.999999Z", []),
        ("2023-01-01T00:00:00Z", ["january"]),
        ("2023-01-31T23:59:59.999999Z", ["january"]),
        ("2023-02-01T00:00:00Z", ["corrected"]),
        ("2199-01-01T00:00:00Z", ["corrected"]),
    ):
        assert labels(reader, "rates", valid_as_of=moment) == expected, moment
        assert labels(reader, "rates", valid_as_of=moment, as_of=RATES_UNFOLDED) == expected, moment
    assert "momentary" not in labels(reader, "leases", valid_as_of="2023-01-15T00:00:00Z")


@requirement("store.bound-time.valid-as-of")
@advisory("upstream code")
def test_a_date_keeps_an_interval_that_ends_at_its_closing_midnight(reader):
    assert labels(reader, "rates", valid_as_of="2023-01-31") == ["january"]
    assert labels(reader, "rates", valid_as_of="2023-02-01") == ["corrected"]


@requirement("store.bound-time.covering-versions")
def test_overlapping_and_unending_intervals_of_a_key_are_all_returned(reader):
    july = "2023-07-15T00:00:00Z"

    assert labels(reader, "rates", valid_as_of=july) == unordered(["corrected", "summer", "july"])
    assert labels(reader, "titles", valid_as_of=july) == unordered(["clerk", "manager"])
    assert labels(reader, "titles", valid_as_of="2021-06-01T00:00:00Z") == ["clerk"]


@requirement("store.bound-time.interval-rows#1,2")
def test_a_repeated_start_corrects_an_interval_and_a_new_one_adds_to_the_key(reader):
    assert labels(reader, "titles") == unordered(["clerk", "manager"])
    assert labels(reader, "rates", as_of=RATES_UNFOLDED) == unordered(ALL_RATES)


@requirement("store.bound-time.interval-rows")
def test_a_correction_that_ends_an_interval_does_not_uncover_the_row_it_corrects(reader):
    assert "closed" in labels(reader, "leases", valid_as_of="2023-01-20T00:00:00Z")
    assert labels(reader, "leases", valid_as_of="2023-03-01T00:00:00Z") == []


@requirement("store.fold.valid-time-line")
def test_a_fold_keeps_each_interval_of_a_key_once(worlds):
    rates = {
        "primary_key": ["id"],
        "valid_time": {"from": "since"},
        "columns": {"since": "timestamp"},
    }
    january, february = ({"id": "a", "since": f"2023-0{month}-01T00:00:00Z"} for month in (1, 2))
    world = worlds.own(stamped=["rates.label"], tables={"rates": rates})
    world.land("rates", [january | {"label": "first"}, february | {"label": "mistaken"}])
    world.land("rates", [february | {"label": "corrected"}])

    world.fold("rates")

    assert labels(world.credential(tables=["*"]), "rates") == unordered(["first", "corrected"])


@requirement("store.bound-time.valid-time-undeclared")
def test_a_table_without_valid_time_is_refused_by_name_wherever_it_is_read(reader):
    bound = {"valid_as_of": "2023-01-15T00:00:00Z"}

    assert labels(reader, "rates", **bound) == ["january"]
    for sql in ("SELECT id FROM accounts", *beside("rates", "accounts")):
        refusal = reader.refusal(sql, **bound)
        assert refusal.identifier == "StoreValidTimeUndeclared", sql
        assert "accounts" in refusal.text


@requirement("store.bound-time.valid-time-undeclared")
@each_read_or_citation
def test_every_tool_names_the_table_without_valid_time_even_before_its_first_row(reader, reads):
    answers(reader, reads("events"), as_of="2020-01-01")

    for bounds in ({}, {"as_of": "2020-01-01"}):
        for tool, refusal in refusals(reader, reads("events"), valid_as_of="2024-01-15", **bounds):
            assert refusal.identifier == "StoreValidTimeUndeclared", tool
            assert "events" in refusal.text, tool


@requirement("store.bound-time.beneath-enforcement")
@pytest.mark.parametrize("clock", ["as_of", "valid_as_of", "available_as_of"])
def test_no_bound_opens_a_table_outside_the_grants(vintages, clock):
    bound = {clock: "2025-01-01T11:00:00Z"}
    outsider = vintages.credential(tables=["surveys"])
    calls = {
        "context.query": {"sql": "SELECT label FROM gdp"},
        "context.describe": {"table": "gdp"},
        **citations("gdp"),
    }
    answers(vintages.caller("reader"), calls, **bound)

    assert ids(outsider, "surveys", **bound) != []
    for tool, refusal in refusals(outsider, calls, **bound):
        assert refusal.identifier == "EnforceUnknownRelation", tool


@requirement("store.bound-time.beneath-enforcement")
@needs("policy")
def test_no_bound_lifts_a_restriction_that_was_declared_after_the_rows_landed(vintages):
    sql = "SELECT id, phone FROM guarded"
    everyone = vintages.caller("reader")
    tenant = vintages.credential(tables=["guarded"], tenant={"table": "guarded", "value": "north"})
    elsewhere = vintages.credential(tables=["guarded"], subject={"zone": "on-prem:lab"})

    for clock in ("as_of", "valid_as_of", "available_as_of"):
        bound = {clock: "2025-01-01T11:00:00Z"}
        answer = everyone.query(sql, **bound)
        ungranted = tenant.refusal("SELECT label FROM gdp", **bound)

        assert answer.column("id") == unordered(["own", "foreign"]), clock
        assert vintages.values["secret"] not in answer.text
        assert tenant.query(sql, **bound).column("id") == ["own"]
        assert elsewhere.query(sql, **bound).rows == []
        assert ungranted.identifier == "EnforceUnknownRelation"
        # Nor does a restriction lift the bound.
        for caller in (everyone, tenant):
            assert caller.query(sql, **{clock: "2023-12-31T23:59:59Z"}).rows == [], clock


@requirement("store.bound-time.echo#1,2")
def test_bounds_are_echoed_in_utc_and_are_inclusive_unless_one_is_a_date(reader):
    instant = ("2024-05-01T12:30:00.25+02:00", "2024-05-01T10:30:00.250000000Z")
    date = ("2024-12-31", "2025-01-01T00:00:00.000000000Z")
    finest = ("2024-05-01T10:30:00.123456789Z",) * 2
    epoch = ("1970-01-01T00:00:00Z", "1970-01-01T00:00:00.000000000Z")
    earlier = ("1969-12-31T23:59:59.75Z", "1969-12-31T23:59:59.750000000Z")

    for bounds, inclusive in (
        ({"as_of": finest, "valid_as_of": earlier}, True),
        ({"as_of": epoch, "valid_as_of": epoch}, True),
        ({"as_of": instant}, True),
        ({"valid_as_of": date}, False),
        ({"as_of": instant, "valid_as_of": instant}, True),
        ({"as_of": instant, "valid_as_of": date}, False),
        ({"as_of": date, "valid_as_of": instant}, False),
    ):
        given = {name: written for name, (written, _) in bounds.items()}
        echoed = {name: shown for name, (_, shown) in bounds.items()}
        answer = reader.query("SELECT label FROM rates", **given)
        assert answer[BOUNDS] == echo_of({**echoed, "inclusive": inclusive})


@requirement("store.bound-time.echo#1,2")
@each_read_or_citation
def test_every_tool_echoes_an_offset_and_a_date_in_the_same_form(reader, reads):
    # No row was valid then, and an empty answer has the block too.
    given = {"as_of": "2024-05-01T12:30:00.123456+02:00", "valid_as_of": "2020-02-28"}
    echoed = {
        "as_of": "2024-05-01T10:30:00.123456000Z",
        "valid_as_of": "2020-02-29T00:00:00.000000000Z",
        "inclusive": False,
    }

    for tool, answer in answers(reader, reads("rates"), **given):
        assert answer[BOUNDS] == echo_of(echoed), tool


@requirement("store.bound-time.echo#3")
@each_read_or_citation
def test_an_unbounded_answer_has_no_bounds(reader, reads):
    answers(reader, reads("events"), as_of="2025-01-01")

    for tool, answer in answers(reader, reads("events")):
        assert BOUNDS not in answer, tool
