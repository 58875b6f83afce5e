"""Each kind of table through one history of landings and folds, read after every step.

The history runs once, under one warm caller. Each check judges its own clause on the record.
"""

import math
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

import pytest

from contextful_suite import Answer, Refusal, requirement, unordered
from contextful_suite.model.relation import relation
from contextful_suite.model.store import UNRESTRICTED

RANKED = {"primary_key": ["region", "id"], "order_by": "version", "partition_by": ["region"]}
TABLES = {
    "appended": {"partition_by": ["region"]},
    "latest": {"primary_key": ["id"]},
    "ranked": RANKED,
    "swapped": {"write_mode": "replace"},
    "renewed": RANKED | {"write_mode": "replace"},
}
REPLACING = ("swapped", "renewed")
ADDING = ("appended", "latest", "ranked")

# What happens, to which run, and at which minute. As text r9 is greater than r10.
HISTORY = [
    ("read", "", 0),
    ("empty", "e1", 1),
    ("land", "r9", 10),
    ("land", "r10", 10),
    ("empty", "e2", 11),
    ("fold", "", 12),
    ("empty", "e3", 13),
    ("backdate", "r8", 5),
    ("fold", "", 14),
    ("land", "r3", 30),
    ("land", "r4", 20),
    ("read", "", 0),
    ("read", "", 0),
    ("fold", "", 31),
    ("collect", "", 0),
    ("land", "r1", None),
]


class Moment(NamedTuple):
    """One table after one step."""

    step: str
    kind: str
    run: str
    expected: list[dict]
    landed: list[dict]
    answer: Answer
    description: Answer
    paths: set[str]
    previews: list[Answer | Refusal]
    """Of the paths that the step added."""


def batch(run, drawn):
    """Keys that every run repeats, one of its own, exact duplicates, and a column of its own."""
    number = int(run[1:])
    rows = [
        {"region": "north", "id": "shared", "version": number % 3 - 1},
        {"region": "North", "id": "shared", "version": -number},
        {"region": "a/b=c", "id": "tied", "version": 0, f"only_{run}": drawn()},
        {"id": "tied", "version": 0, "region": "a/b=c"},
        {"region": "", "id": run, "version": 10},
        {"region": "", "id": run, "version": 9},
    ]
    rows = [row | {"note": drawn()} for row in rows]
    return [*rows, rows[0]]


def take_step(world, table, kind, run, minute):
    at = f"2024-01-01T01:{minute:02}:00Z" if minute else None
    if kind == "fold":
        world.fold(table, at=at)
    elif kind == "collect":
        world.collect(table)
    elif kind == "empty":
        world.land(table, [], run=run, at=at)
    # The contract does not say whether a run dated before a snapshot replaces it.
    elif kind == "land" or (kind == "backdate" and table in ADDING):
        world.land(table, batch(run, world.canaries.draw), run=run, at=at, site=f"site-{run}")


def record(world):
    caller = world.credential(tables=["*"])
    moments = {table: [] for table in TABLES}
    for number, (kind, run, minute) in enumerate(HISTORY, 1):
        for table in TABLES:
            take_step(world, table, kind, run, minute)
        listing = [[str(cell) for cell in row] for row in caller.call("context.files").rows]
        for table, earlier in moments.items():
            paths = {max(row, key=len) for row in listing if table in " ".join(row)}
            added = paths - earlier[-1].paths if earlier and table == "appended" else ()
            earlier.append(
                Moment(
                    f"`{table}` after step {number} of {[each[0] for each in HISTORY]}",
                    kind,
                    run,
                    relation(world.store, UNRESTRICTED, table, {}),
                    list(world.store.rows[table]),
                    caller.query(f"SELECT * FROM {table}"),
                    caller.describe(table),
                    paths,
                    [caller.attempt("context.file", path=path) for path in sorted(added)],
                )
            )
    return moments


@pytest.fixture(scope="module")
def recorded():
    return {}


@pytest.fixture
def history(worlds, recorded):
    if not recorded:
        recorded.update(record(worlds.own(tables=TABLES)))
    return recorded


def moments(history, tables=TABLES):
    return [moment for table in tables for moment in history[table]]


def changes(history, *kinds):
    """A table before and after each step of these kinds."""
    return [pair for table in TABLES for pair in pairwise(history[table]) if pair[1].kind in kinds]


def own(names):
    return {name for name in names if not name.startswith("_")}


def landed_columns(moment):
    return own(name for row in moment.landed for name in row)


def with_sources(history):
    """Each row read, with the row that was landed. Exact duplicates have two."""
    return [
        (moment.step, row, [each for each in moment.landed if each["note"] == row.get("note")])
        for moment in moments(history)
        for row in moment.answer.records
    ]


def assert_modelled(chosen):
    for moment in chosen:
        notes = [row.get("note") for row in moment.answer.records]

        assert notes == unordered(row["note"] for row in moment.expected), moment.step


@requirement("store.declare.unkeyed-union")
def test_an_unkeyed_table_has_every_row_after_each_step(history):
    assert_modelled(history["appended"])


@requirement("store.declare.order-by-default")
def test_the_row_with_the_latest_commit_instant_wins_after_each_step(history):
    assert_modelled(history["latest"])


@requirement("store.declare.dedup-view")
def test_a_keyed_table_has_the_greatest_row_of_each_key_after_each_step(history):
    assert_modelled(moments(history, ["latest", "ranked", "renewed"]))


@requirement("store.declare.replace-frontier")
def test_a_replace_table_has_its_newest_run_after_each_step(history):
    assert_modelled(moments(history, REPLACING))


@requirement("store.fold.includes-runs#1,2")
def test_each_run_counts_once_beside_any_snapshot(history):
    first_fold = [kind for kind, *_ in HISTORY].index("fold")

    assert_modelled(moment for table in ADDING for moment in history[table][first_fold:])


@requirement("read.cache.change-misses")
def test_a_warm_caller_reads_each_landing_at_once(history):
    for before, after in changes(history, "land", "backdate"):
        if after.expected != before.expected:
            assert after.answer.records != unordered(before.answer.records), after.step


@requirement("store.declare.empty-run#1,2")
def test_an_empty_run_changes_no_row_and_adds_no_file_in_any_state(history):
    for moment in moments(history):
        if not moment.landed:
            assert (moment.answer.rows, moment.paths) == ([], set()), moment.step
    for before, after in changes(history, "empty"):
        assert after.answer.records == unordered(before.answer.records), after.step
        assert len(after.paths) <= len(before.paths), after.step


@requirement("read.register.quiet-table")
def test_each_kind_of_table_is_empty_before_its_first_run(history):
    for first, *_ in history.values():
        assert (first.answer.rows, first.answer.truncated) == ([], False), first.step


@requirement("store.fold.pass")
def test_no_fold_or_collection_changes_a_cell(history):
    for before, after in changes(history, "fold", "collect"):
        assert before.answer.rows != []
        assert after.answer.records == unordered(before.answer.records), after.step


@requirement("store.reconcile.union-by-name")
def test_each_row_keeps_its_own_cells_and_is_null_elsewhere(history):
    for step, row, sources in with_sources(history):
        names = own(row) - {"version"}

        assert {n: row[n] for n in names} == {n: sources[0].get(n) for n in names}, step


@requirement("store.reconcile.additive", "store.reconcile.fold-never-narrows")
def test_a_column_outlasts_the_rows_that_brought_it(history):
    for moment in moments(history):
        if moment.expected:
            assert landed_columns(moment) - set(moment.answer.columns) == set(), moment.step


@requirement("store.reconcile.no-invented-column")
def test_no_step_invents_a_column(history):
    for moment in moments(history):
        if moment.expected:
            assert own(moment.answer.columns) - landed_columns(moment) == set(), moment.step


@requirement("store.reserve.no-placeholder")
def test_no_step_adds_an_engine_column_of_nulls(history):
    for moment in moments(history):
        for name in set(moment.answer.columns) - own(moment.answer.columns):
            assert set(map(repr, moment.answer.column(name))) != {"None"}, (name, moment.step)


@requirement("store.reserve.injected")
def test_each_row_keeps_its_run_site_and_instant(history):
    for step, row, (source, *_) in with_sources(history):
        instants = [datetime.fromisoformat(each["_ingested_at"]) for each in (row, source)]

        assert row["_run_id"] == source["_run_id"], step
        assert row["_site_id"] == f"site-{source['_run_id']}", step
        assert instants[0] == instants[1], step


@requirement("store.reserve.row-seq#1,2")
def test_each_row_keeps_its_position(history):
    for step, row, sources in with_sources(history):
        assert int(row["_row_seq"]) in [each["_row_seq"] for each in sources], step


@requirement("store.reserve.commit-seq#1,2")
def test_runs_are_numbered_on_through_empty_runs_folds_and_a_collection(history):
    for table in TABLES:
        runs = [run for kind, run, _ in HISTORY if run and (kind != "backdate" or table in ADDING)]
        for moment in history[table]:
            for row in moment.answer.records:
                assert int(row["_commit_seq"]) == runs.index(row["_run_id"]) + 1, moment.step


@requirement("read.register.describe-payload")
def test_a_description_counts_what_a_query_reads_after_each_step(history):
    for moment in moments(history):
        assert int(moment.description["row_count"]) == len(moment.answer.rows), moment.step


@requirement("read.register.size-estimate")
def test_a_described_size_follows_the_rows_and_not_the_files(history):
    for before, after in changes(history, "fold", "collect", "empty", "read"):
        assert after.description["bytes"] == before.description["bytes"], after.step
    for moment in moments(history):
        size = moment.description["bytes"]

        assert size >= sum(len(row["note"]) for row in moment.expected), moment.step
        assert moment.description["estimated_tokens"] == math.ceil(size / 4), moment.step


@requirement("read.register.file-listing")
def test_the_file_listing_has_the_files_of_each_state(history):
    for moment in moments(history):
        assert bool(moment.paths) == bool(moment.expected), moment.step
    for before, after in pairwise(history["appended"][:-1]):
        if after.kind in ("land", "backdate"):
            assert after.paths > before.paths, after.step


@requirement("read.register.file-preview-target#1,2")
def test_a_run_is_previewed_beside_a_snapshot_and_no_part_of_the_snapshot_is(history):
    # The last landing comes so late that it may fold the table.
    for moment in history["appended"][:-1]:
        if moment.kind == "fold":
            for preview in moment.previews:
                assert getattr(preview, "identifier", None) == "FilePreviewNotATable", moment.step
        elif moment.kind in ("land", "backdate"):
            for preview in moment.previews:
                assert isinstance(preview, Answer), moment.step
            notes = [note for preview in moment.previews for note in preview.column("note")]
            landed = [row["note"] for row in moment.landed if row["_run_id"] == moment.run]
            assert notes == unordered(landed), moment.step
