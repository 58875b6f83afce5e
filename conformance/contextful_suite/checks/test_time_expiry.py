"""store.bound-time.row-age-cutoff, in each state of a table and as the clock moves."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from contextful_suite import EitherCase, duckdb_dialect, requirement, slow
from contextful_suite.checks.table_reads import places, row_counts, statements

STALE, FRESH = "2024-01-01T00:00:00Z", "2199-01-01T00:00:00Z"
EXPIRING = {"columns": {"seen": "timestamp"}, "retain_rows": {"column": "seen", "age": "30d"}}
TIMED = {"valid_time": {"from": "since"}, "columns": {"seen": "timestamp", "since": "timestamp"}}
TABLES = {
    "keyed": EXPIRING | TIMED | {"primary_key": ["id"]},
    "dated": EXPIRING | TIMED | {"available_time": {"column": "published"}},
}


def aging():
    """Each table is folded while its stale row is still young, so the snapshot holds it."""
    rows = [
        {"id": name, "number": number, "seen": seen, "since": STALE, "published": STALE}
        for number, name, seen in ((1, "stale", STALE), (2, "fresh", FRESH))
    ]
    return {
        "stamped": ["*.id"],
        "tables": TABLES,
        "steps": [
            *({"land": {"table": table, "rows": rows}} for table in TABLES),
            *({"fold": {"table": table}} for table in TABLES),
        ],
    }


@pytest.fixture
def world(worlds):
    return worlds.shared("aging", aging)


@requirement("store.bound-time.row-age-cutoff")
def test_a_row_that_expired_after_its_fold_is_hidden_at_every_place_and_under_every_bound(world):
    reader, then = world.credential(tables=["*"]), "2024-01-02T00:00:00Z"
    historian = world.credential(tables=["*"], horizon=then)

    for place, sql in places("keyed", "id", "dated").items():
        assert EitherCase(reader, "keyed").query(sql).rows == [["fresh"]], place
    for table, clock in (
        ("keyed", "as_of"),
        ("keyed", "valid_as_of"),
        ("dated", "available_as_of"),
    ):
        assert reader.query(f"SELECT id FROM {table}", **{clock: then}).rows == [["fresh"]], clock
    assert historian.query("SELECT id FROM dated").rows == [["fresh"]]


@requirement("store.bound-time.row-age-cutoff")
@duckdb_dialect
def test_an_as_of_join_matches_no_expired_row(world):
    sql = """
        SELECT r.id FROM (SELECT n, since FROM keyed, (VALUES (1), (2)) AS wanted (n)) d
        ASOF JOIN dated r ON d.n = r.number AND d.since >= r.published"""

    assert world.credential(tables=["*"]).query(sql).rows == [["fresh"]]


@requirement("store.bound-time.row-age-cutoff")
@slow
def test_a_row_expires_between_two_reads_of_an_unchanged_table(worlds):
    template = {"id": "all_seen", "sql": "SELECT id FROM seen"}
    world = worlds.own(tables={"seen": EXPIRING}, declarations={"query_templates": [template]})
    reader, calls = world.credential(tables=["*"], templates=["*"]), statements("seen")
    reader.query("SELECT 1")
    expires = datetime.now(UTC) + timedelta(seconds=1)
    seen = f"{expires - timedelta(days=30):%Y-%m-%dT%H:%M:%S.%fZ}"
    world.land("seen", [{"id": "brief", "seen": seen}, {"id": "fresh", "seen": FRESH}])

    while datetime.now(UTC) < expires:
        row_counts(reader, calls)
        time.sleep(0.1)
    # A server may tell the time in whole seconds.
    time.sleep(1)

    assert row_counts(reader, calls) == dict.fromkeys(calls, 1)
