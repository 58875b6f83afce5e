"""store.available-time: what a landing makes of dates, lags and repeated releases."""

from contextlib import suppress

from contextful_suite import exactly, requirement, same_instant, shared_caller
from contextful_suite.harness.errors import Blocked

reader = shared_caller("releases", "reader")

STATED = {
    "leap day": "2024-02-29T18:30:00",
    "day before": "2024-02-28T18:30:00",
    "year end": "2023-12-31T18:30:00",
    "utc midnight": "2024-03-01T00:00:00",
    "local midnight": "2024-02-28T18:30:00",
}
IMPUTED = {
    "no lag": "2024-02-29T18:29:59",
    "long lag": "2025-02-04T00:00:00",
    "week": "2024-02-29T18:30:00.5",
}
LIVE_SINCE = "2024-02-29T18:30:00"
TABLES = ("eastern", "keyed")


def cells(reader, table, column):
    return dict(reader.query(f"SELECT label, {column} FROM {table}").rows)


def assert_published(reader, expected):
    for table in TABLES:
        stored = cells(reader, table, "published")
        for label, text in expected.items():
            assert stored[label] == same_instant(text), (table, label)


@requirement("store.available-time.declaration#1,2")
def test_a_date_ends_in_an_eastern_zone_in_each_batch_and_beside_a_lag(reader):
    assert_published(reader, STATED)


@requirement("store.available-time.declaration#2")
def test_a_date_ends_its_day_in_a_typed_column(worlds):
    typed = {"available_time": {"column": "published"}, "columns": {"published": "timestamp"}}
    world = worlds.own(tables={"typed": typed})

    # A server may hold that a date does not fit the type.
    with suppress(Blocked):
        world.land("typed", [{"published": "2024-02-29"}])
        stored = world.credential(tables=["*"]).query("SELECT published FROM typed").cell
        assert stored == same_instant("2024-03-01T00:00:00")


@requirement("store.available-time.lag-fill#1,2")
def test_each_class_has_its_own_lag_and_no_zone_shifts_it(reader):
    flags = dict.fromkeys(STATED) | dict.fromkeys(IMPUTED, True)

    assert_published(reader, IMPUTED)
    for table in TABLES:
        assert cells(reader, table, "_available_imputed") == exactly(flags), table
    assert cells(reader, "lagged", "published") == {"filled": same_instant("2024-03-01T00:00:00")}
    assert cells(reader, "lagged", "_available_imputed") == exactly({"filled": True})


@requirement("store.available-time.live-since")
def test_the_live_instant_is_compared_with_the_availability_as_it_landed(reader):
    flags = {label: at < LIVE_SINCE or None for label, at in (STATED | IMPUTED).items()}

    for table in TABLES:
        assert cells(reader, table, "_available_reconstructed") == exactly(flags), table


@requirement("store.available-time.vintage-hash")
def test_only_the_latest_release_of_the_whole_key_makes_a_row_a_repeat(reader):
    seen = {
        label
        for month in range(2, 7)
        for [label] in reader.query(
            "SELECT label FROM polled", available_as_of=f"2024-0{month}-15"
        ).rows
    }

    assert seen == {
        *("a earlier", "a first", "a again", "d first"),
        *(f"{key} {release}" for key in "bc" for release in ("first", "second", "third")),
    }
