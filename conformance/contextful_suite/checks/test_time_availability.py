"""store.available-time: when a value became public, and which release a read sees."""

from contextlib import suppress

import pytest

from contextful_suite import (
    advisory,
    echo_of,
    exactly,
    needs,
    requirement,
    same_instant,
    shared_caller,
    unordered,
)
from contextful_suite.checks.payloads import listed_path
from contextful_suite.checks.table_reads import (
    answers,
    beside,
    each_read,
    each_read_or_citation,
    records_by_tool,
    refusals,
)
from contextful_suite.harness.errors import Blocked

reader = shared_caller("vintages", "reader")

AVAILABLE = {"available_time": {"column": "published_at"}}
VINTAGE = {**AVAILABLE, "primary_key": ["id"], "content_hash_column": "hash"}
ESTIMATED = {
    "valid_time": {"from": "since"},
    "columns": {"since": "timestamp"},
    "available_time": {
        "column": "published_at",
        "live_since": "2024-01-01T00:00:00Z",
        "lag": {"class_column": "kind", "classes": {"slow": "30d"}},
    },
}
SURVEY = {"kind": "slow", "since": "2024-04-01T00:00:00Z", "published_at": "2024-05-01T00:00:00Z"}
FLAGS = ("_available_reconstructed", "_available_imputed")
GDP_FIRST_RUN = "2025-01-01T10:05:00Z"
unfolded_and_folded = pytest.mark.parametrize(
    "commit", [{"as_of": "2025-01-01T10:15:00Z"}, {}], ids=["unfolded", "folded"]
)


def news(reader, bound):
    return reader.query("SELECT id FROM news", available_as_of=bound).column("id")


def releases(reader, **arguments):
    return reader.query("SELECT label FROM gdp", **arguments).column("label")


def published_at(reader, table, name, instant):
    """Whether a row's availability is that instant, however the target writes timestamps."""
    sql = f"SELECT published_at FROM {table} WHERE id = '{name}'"
    return reader.query(sql).cell == same_instant(instant)


def flags(reader, column):
    return dict(reader.query(f"SELECT id, {column} FROM surveys").rows)


@requirement("store.available-time.declaration#1,2")
def test_a_date_lands_as_the_midnight_that_ends_it_in_the_declared_zone(reader):
    assert published_at(reader, "filings", "winter", "2024-01-16T05:00:00Z")
    assert published_at(reader, "filings", "clocks change", "2024-03-11T04:00:00Z")
    assert published_at(reader, "prices", "before both", "2024-01-11T00:00:00Z")


@requirement("store.available-time.declaration")
def test_an_instant_lands_as_a_timestamp_without_being_typed(reader):
    # Text has no year to extract.
    is_dated = "extract(year FROM published_at) = 2024"
    sql = f"SELECT published_at FROM filings WHERE id = 'exact' AND {is_dated}"

    assert reader.query(sql).rows == [[same_instant("2024-07-15T07:30:00Z")]]


@requirement("store.available-time.lag-fill#1,2")
def test_a_missing_availability_is_the_end_or_start_plus_the_lag_of_the_class(reader):
    assert published_at(reader, "surveys", "from end", "2024-02-03T00:00:00Z")
    assert published_at(reader, "surveys", "from start", "2024-05-01T00:00:00Z")
    assert published_at(reader, "surveys", "first live", "2024-03-01T00:00:00Z")
    assert published_at(reader, "surveys", "no column", "2024-02-03T00:00:00Z")
    assert flags(reader, "_available_imputed") == exactly(
        {
            "from end": True,
            "from start": True,
            "before live": None,
            "first live": None,
            "no column": True,
        }
    )


@requirement("store.available-time.lag-fill")
def test_an_imputed_instant_bounds_its_row_like_a_stated_one(reader):
    def known(bound):
        return reader.query("SELECT id FROM surveys", available_as_of=bound).column("id")

    assert known("2024-02-02T23:59:59.999999Z") == []
    assert known("2024-02-03T00:00:00Z") == unordered(["from end", "no column"])


@requirement("store.available-time.live-since")
def test_rows_available_strictly_before_live_recording_are_flagged(reader):
    assert flags(reader, "_available_reconstructed") == exactly(
        {
            "from end": True,
            "from start": None,
            "before live": True,
            "first live": None,
            "no column": True,
        }
    )


@requirement("store.available-time.live-since#2")
def test_a_producer_cannot_set_the_imputed_or_the_reconstructed_flag(cli):
    cli.declare({"surveys": ESTIMATED})
    cli.land("surveys", [SURVEY])

    # Refusing the row and overwriting its flag both meet the clause.
    for flag in FLAGS:
        cli.run(*cli.landing("surveys", [{**SURVEY, flag: True}]))
    stored = cli.query("SELECT DISTINCT _available_reconstructed, _available_imputed FROM surveys")

    assert stored.rows == [[None, None]]


@requirement("store.available-time.live-since#2")
def test_no_reader_sees_a_flag_that_a_producer_set(worlds):
    world = worlds.own(tables={"surveys": ESTIMATED})
    world.land("surveys", [SURVEY])

    for flag in FLAGS:
        with suppress(Blocked):
            world.land("surveys", [{**SURVEY, flag: True}])
    stored = world.credential(tables=["*"]).query("SELECT * FROM surveys").records

    assert {row.get(flag) for row in stored for flag in FLAGS} == {None}


@requirement("store.reserve.no-placeholder")
@needs("time")
def test_a_table_with_neither_a_lag_nor_a_live_instant_has_neither_flag(reader):
    for table in ("news", "filings"):
        assert set(FLAGS) & set(reader.query(f"SELECT * FROM {table}").columns) == set(), table


@requirement("store.available-time.available-as-of")
def test_rows_public_by_the_bound_are_kept_although_they_landed_after_it(reader):
    assert news(reader, "2024-03-31T23:59:59Z") == []
    assert news(reader, "2024-05-31T23:59:59.999999Z") == unordered(["april", "may"])
    assert news(reader, "2024-05-31T23:59:59.999999999Z") == unordered(["april", "may"])
    assert news(reader, "2024-06-01T02:00:00+02:00") == unordered(["april", "may", "on the dot"])


@requirement("store.available-time.available-as-of")
@advisory("inferred")
def test_a_date_leaves_out_what_appeared_at_its_closing_midnight(reader):
    assert news(reader, "2024-05-31") == unordered(["april", "may"])
    assert news(reader, "2024-06-01") == unordered(["april", "may", "on the dot", "just after"])


@requirement("store.available-time.available-as-of")
def test_commit_time_valid_time_and_availability_bounds_combine(reader):
    first_quarter = {"valid_as_of": "2024-02-01T00:00:00Z"}
    june = {"available_as_of": "2024-06-15T00:00:00Z"}

    assert releases(reader, **first_quarter, available_as_of="2024-12-01T00:00:00Z") == unordered(
        ["q1 final", "uk only"]
    )
    assert releases(reader, **first_quarter, **june, as_of=GDP_FIRST_RUN) == unordered(
        ["q1 mistyped", "uk only"]
    )
    assert releases(reader, **june, valid_as_of="2023-12-01T00:00:00Z") == []


@requirement("store.available-time.bound-echo#1,2")
def test_the_availability_bound_is_echoed_and_the_vintage_is_not(reader):
    sql = "SELECT label FROM gdp"

    instant = reader.query(sql, available_as_of="2024-06-01T02:00:00+02:00", vintage="first")
    date = reader.query(sql, available_as_of="2024-05-31", as_of=GDP_FIRST_RUN)

    echo = {"available_as_of": "2024-06-01T00:00:00.000000000Z"}
    assert instant["contextful.bounds"] == echo_of({**echo, "inclusive": True})
    assert date["contextful.bounds"] == echo_of(
        {**echo, "as_of": "2025-01-01T10:05:00.000000000Z", "inclusive": False}
    )
    assert "contextful.bounds" not in reader.query(sql, vintage="first")


@requirement("store.available-time.bound-echo#1,2")
@each_read_or_citation
def test_every_tool_echoes_an_availability_date_and_no_vintage(reader, reads):
    # Two spellings of one midnight, which a cache must not confuse.
    for bound, inclusive in (("2024-06-01T02:00:00+02:00", True), ("2024-05-31", False)):
        echo = {"available_as_of": "2024-06-01T00:00:00.000000000Z", "inclusive": inclusive}
        for tool, answer in answers(reader, reads("gdp"), available_as_of=bound, vintage="first"):
            assert answer["contextful.bounds"] == echo_of(echo), tool


@requirement("store.available-time.undeclared")
def test_a_table_without_availability_is_refused_by_name_wherever_it_is_read(reader):
    assert news(reader, "2024-04-15") == ["april"]
    for sql in ("SELECT id FROM plain", *beside("news", "plain")):
        refusal = reader.refusal(sql, available_as_of="2024-04-15")
        assert refusal.identifier == "StoreAvailableTimeUndeclared", sql
        assert "plain" in refusal.text


@requirement("store.available-time.undeclared")
@each_read_or_citation
def test_every_tool_names_the_table_without_availability_even_before_its_first_row(reader, reads):
    answers(reader, reads("plain"), as_of="2020-01-01")

    for bounds in ({}, {"as_of": "2020-01-01"}):
        for tool, refusal in refusals(
            reader, reads("plain"), available_as_of="2024-04-15", **bounds
        ):
            assert refusal.identifier == "StoreAvailableTimeUndeclared", tool
            assert "plain" in refusal.text, tool


@requirement("store.available-time.undeclared#2")
def test_no_row_is_read_from_a_batch_in_which_one_has_no_lag_for_its_class(worlds):
    world = worlds.own(tables={"surveys": ESTIMATED})
    world.land("surveys", [{**SURVEY, "id": "kept"}])

    for kind in ("Slow", "slower", None):
        undated = {**SURVEY, "id": "undated", "kind": kind, "published_at": None}
        with suppress(Blocked):
            world.land("surveys", [{**SURVEY, "id": "beside"}, undated])

    assert world.credential(tables=["*"]).query("SELECT id FROM surveys").rows == [["kept"]]


@requirement("store.available-time.undeclared#2")
def test_one_row_of_unknown_availability_fails_the_whole_landing(cli):
    dated = {"id": "dated", "published_at": "2024-05-01T00:00:00Z"}
    cli.declare({"bulletins": AVAILABLE})
    cli.land("bulletins", [{**dated, "id": "kept"}])

    for rows in ([dated, {"id": "null", "published_at": None}], [{"id": "absent"}]):
        refusal = cli.refusal(*cli.landing("bulletins", rows, run="tuesday"))
        assert "StoreAvailableTimeNull" in refusal.identifiers
        assert "bulletins" in refusal.stderr
        assert "tuesday" in refusal.stderr

    assert cli.query("SELECT id FROM bulletins").column("id") == ["kept"]


@requirement("store.available-time.vintage-rows#1,2")
@unfolded_and_folded
def test_a_read_sees_the_last_admitted_release_of_each_figure(reader, commit):
    for bound, expected in (
        ("2024-04-30T11:59:59Z", []),
        ("2024-04-30T12:00:00Z", ["q1 advance"]),
        ("2024-05-30T11:59:59.999999Z", ["q1 advance"]),
        ("2024-05-30T12:00:00Z", ["q1 second", "uk only"]),
        ("2024-07-01T00:00:00Z", ["q1 final", "uk only"]),
        ("2024-08-01T00:00:00Z", ["q1 final", "q2 advance", "uk only"]),
    ):
        assert releases(reader, available_as_of=bound, **commit) == unordered(expected), bound
    for vintage in ({}, {"vintage": "latest"}):
        latest = releases(reader, **vintage, **commit)
        assert latest == unordered(["q1 final", "q2 advance", "uk only"])


@requirement("store.available-time.vintage-rows#2")
@unfolded_and_folded
def test_the_first_vintage_is_the_earliest_admitted_release(reader, commit):
    first = {"vintage": "first", **commit}

    assert releases(reader, **first) == unordered(["q1 advance", "q2 advance", "uk only"])
    assert releases(reader, **first, available_as_of="2024-07-01") == unordered(
        ["q1 advance", "uk only"]
    )
    assert releases(reader, **first, available_as_of="2024-04-01") == []


@requirement("store.available-time.vintage-dedup-key#1,2")
@unfolded_and_folded
def test_only_a_row_with_the_same_key_period_and_release_supersedes(reader, commit):
    seen = {
        label
        for day in ("2024-05-01", "2024-06-01", "2024-08-01")
        for label in releases(reader, available_as_of=day, **commit)
    }

    assert seen == {"q1 advance", "q1 second", "q1 final", "q2 advance", "uk only"}


@requirement("store.available-time.vintage-hash")
def test_a_row_that_repeats_the_latest_release_is_dropped(reader):
    sql = "SELECT id, label FROM polled"
    changed = {"reverted": "changed back", "case": "changed", "suffix": "changed"}
    repeated = ("stored", "backdated", "batch", "folded", "blank", "early")
    originals = dict.fromkeys((*repeated, *changed), "original")

    assert dict(reader.query(sql).rows) == originals | changed
    assert dict(reader.query(sql, vintage="first").rows) == originals


@requirement("store.available-time.vintage-validation")
def test_a_vintage_table_needs_a_hash_and_cannot_expire_rows(cli):
    rows = [{"id": "a", "hash": "x", "published_at": "2024-05-01T00:00:00Z"}]
    expiring = {"retain_rows": {"column": "_ingested_at", "age": "30d"}}

    for block, identifier in (
        ({**AVAILABLE, "primary_key": ["id"]}, "StoreVintageHashUndeclared"),
        ({**VINTAGE, **expiring}, "StoreVintageRetainRows"),
    ):
        cli.declare({"figures": block})
        assert identifier in cli.refusal(*cli.landing("figures", rows)).identifiers

    # Without a key a table has no vintages, and neither rule applies.
    cli.declare({"figures": VINTAGE, "bulletins": {**AVAILABLE, **expiring}})
    cli.land("figures", rows)


@requirement("store.available-time.adjustment-factors")
def test_prices_are_scaled_by_the_later_factors_known_at_the_bound(reader):
    def prices(**bound):
        rows = reader.query("SELECT id, open, close, fee FROM prices", **bound).rows
        return {name: figures for name, *figures in rows}

    landed = {"before both": [80, 96, 8], "on the first": [40, 48, 8], "other ticker": [80, 96, 8]}

    assert prices() == landed
    assert prices(as_of="2025-06-01", valid_as_of="2025-06-01") == landed
    assert prices(available_as_of="2024-02-09T23:59:59Z") == landed
    assert prices(available_as_of="2024-02-10T00:00:00Z") == {**landed, "before both": [40, 48, 8]}
    assert prices(available_as_of="2024-03-10T00:00:00Z") == {
        **landed,
        "before both": [10, 12, 8],
        "on the first": [10, 12, 8],
    }


@requirement("store.available-time.adjustment-factors")
@each_read
def test_every_tool_scales_prices_under_the_bound_and_only_then(reader, reads):
    for bound, closes in (({"available_as_of": "2024-04-01"}, [12, 12, 96]), ({}, [48, 96, 96])):
        for tool, rows in records_by_tool(reader, reads("prices"), **bound).items():
            assert sorted(row["close"] for row in rows) == closes, (tool, bound)


@requirement("store.available-time.adjustment-factors")
def test_a_filter_a_sum_a_join_and_a_preview_see_the_scaled_price(reader):
    bound = {"available_as_of": "2024-04-01"}
    joined = "SELECT max(p.close) FROM splits s JOIN prices p USING (ticker)"

    cheap = reader.query("SELECT id FROM prices WHERE close < 20", **bound)
    preview = reader.call("context.file", path=listed_path(reader, "prices"), **bound)

    assert cheap.column("id") == unordered(["before both", "on the first"])
    assert reader.query("SELECT sum(close) FROM prices", **bound).cell == 120
    assert reader.query(joined, **bound).cell == 12
    assert preview.column("close") == unordered([12, 12, 96])
