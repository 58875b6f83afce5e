"""read.horizon: the columns that a horizon hides stay hidden, whatever befalls their table."""

from contextlib import suppress

import pytest

from contextful_suite import EitherCase, duckdb_dialect, needs, requirement
from contextful_suite.checks.payloads import listed_paths
from contextful_suite.checks.table_reads import (
    described_columns,
    each_read,
    places,
    records_by_tool,
    row_counts,
)
from contextful_suite.harness.errors import Blocked

BEFORE, HORIZON, AFTER = (f"2023-0{month}-01T00:00:00Z" for month in (1, 2, 3))
DATED = {"available_time": {"column": "published"}, "subject_id": "who", "erasure_key": "id"}
ONCE, TWICE = ["fold"], ["fold", "land", "fold"]
# Each table, with its further keys and what follows the landing of its late columns.
TABLES = {
    "unfolded": ({}, ["land"]),
    "refolded": ({}, TWICE),
    "relanded": ({"partition_by": ["who"]}, [*TWICE, "land"]),
    "versioned": ({"primary_key": ["id"], "content_hash_column": "hash"}, TWICE),
    "replaced": ({"write_mode": "replace"}, ["land", "fold", "land"]),
    "scrubbed": ({}, [*ONCE, "erase", "land"]),
    "collected": ({}, [*TWICE, "collect"]),
}
LATE = {"rumour", "Verdict"}
STAMPS = {"_ingested_at", "_commit_seq"}


def evolving():
    def steps(table, events):
        def land(number, published, **cells):
            row = {"id": f"row {number}", "hash": f"h{number}", "who": "bo", "published": published}
            return {"land": {"table": table, "rows": [row | cells]}}

        # `tone` dates from the horizon itself, by the one row that an erasure takes.
        yield land(0, BEFORE)
        yield land(1, HORIZON, tone="dry", who="ada")
        yield land(2, AFTER, tone="wry", **dict.fromkeys(sorted(LATE), "${late}"))
        for number, event in enumerate(events, start=3):
            if event == "land":
                yield land(number, BEFORE, rumour="${late}")
            elif event == "erase":
                yield {"erase": {"subject": "ada", "tables": [table]}}
            else:
                yield {event: {"table": table}}

    return {
        "seeded": {"late": "text"},
        "stamped": ["*.id"],
        "tables": {name: DATED | keys for name, (keys, _) in TABLES.items()},
        "declarations": {
            "query_templates": [{"id": f"all_{t}", "sql": f"SELECT * FROM {t}"} for t in TABLES]
        },
        "steps": [step for name, (_, events) in TABLES.items() for step in steps(name, events)],
    }


@pytest.fixture
def world(worlds):
    return worlds.shared("late-columns", evolving)


@pytest.fixture
def historian(world):
    # The server has shown every column to another caller first.
    assert set(world.credential(tables=["*"]).query("SELECT * FROM refolded").columns) > LATE
    return world.credential(tables=["*"], templates=["*"], horizon=HORIZON)


def shown(historian, table, **bounds):
    """The columns of the table in a statement, and in its description."""
    selected = historian.query(f"SELECT * FROM {table}", **bounds).columns
    return set(selected), described_columns(historian, table, **bounds)


@requirement("read.horizon.late-columns#1,2")
def test_a_column_keeps_its_date_through_folds_replacement_erasure_and_collection(historian):
    for table in TABLES:
        for columns in shown(historian, table):
            assert columns & {"tone", *LATE} == {"tone"}, table
        historian.refusal(f"SELECT verdict FROM {table}")


@requirement("read.horizon.engine-stamps")
def test_the_stamps_are_hidden_in_every_kind_and_state_of_table(historian):
    for table in TABLES:
        for columns in shown(historian, table):
            assert columns & {"_run_id", "_row_seq", *STAMPS} == {"_run_id", "_row_seq"}, table


@requirement("read.horizon.late-columns", "read.horizon.engine-stamps")
def test_no_other_bound_and_no_place_in_a_statement_shows_a_hidden_column(historian):
    hidden = LATE | STAMPS

    for bounds in ({"as_of": "2030-01-01"}, {"vintage": "first"}, {"available_as_of": BEFORE}):
        for columns in shown(historian, "versioned", **bounds):
            assert columns & {"tone", *hidden} == {"tone"}, bounds
    for place, sql in places("relanded", "*", "unfolded").items():
        assert set(EitherCase(historian, "relanded").query(sql).columns) & hidden == set(), place
    for path in listed_paths(historian, "unfolded"):
        preview = historian.attempt("context.file", path=path)
        assert set(getattr(preview, "columns", ())) & hidden == set(), path


@requirement("read.horizon.late-columns", "read.horizon.engine-stamps")
@each_read
def test_no_tool_returns_a_hidden_column_of_a_folded_table(historian, reads):
    for tool, rows in records_by_tool(historian, reads("refolded")).items():
        assert [set(row) & (LATE | STAMPS) for row in rows] == [set()] * 3, tool


@requirement("read.horizon.late-columns", "read.horizon.engine-stamps")
@duckdb_dialect
def test_neither_side_of_an_as_of_join_has_a_hidden_column(historian):
    for table in ("unfolded", "versioned"):
        join = f"FROM {table} d ASOF JOIN {table} r ON d.id = r.id AND d.published >= r.published"
        for side in "dr":
            columns = set(historian.query(f"SELECT {side}.* {join}").columns)
            assert columns & {"tone", *LATE, *STAMPS} == {"tone"}, (table, side)


@requirement("read.horizon.engine-stamps#2")
def test_a_description_counts_the_bounded_rows_of_every_kind_and_state_of_table(historian):
    for table in TABLES:
        count = len(historian.query(f"SELECT id FROM {table}").rows)
        described = row_counts(historian, {"context.describe": {"table": table}})
        assert described == {"context.describe": count}, table


@requirement("read.horizon.late-columns")
@needs("retrieval")
def test_neither_an_index_nor_a_hint_names_a_late_column(worlds):
    table = {
        "available_time": {"column": "published"},
        "column_hints": {"rumour": "hearsay"},
        "indexes": [{"kind": "fulltext", "column": "rumour", "id_column": "id"}],
    }
    world = worlds.own(tables={"notes": table})
    # A server may want an indexed column in the first batch.
    with suppress(Blocked):
        world.land("notes", [{"id": "a", "published": BEFORE}])
    world.land("notes", [{"id": "b", "published": AFTER, "rumour": "soon"}])

    assert "rumour" in described_columns(world.credential(tables=["*"]), "notes")
    assert "rumour" not in world.credential(tables=["*"], horizon=HORIZON).describe("notes").text
