"""store.fold: when runs become a snapshot, and what must not change when they do."""

import re
import shutil
import time
from datetime import UTC, datetime, timedelta
from itertools import cycle

import pytest

from contextful_suite import (
    Answer,
    advisory,
    duckdb_dialect,
    query_message,
    requirement,
    slow,
    unordered,
)
from contextful_suite.checks.store_files import (
    contents,
    files,
    has_snapshot,
    ids,
    overwrite,
    run_folder,
    snapshot_folder,
)
from contextful_suite.checks.table_reads import described_count
from contextful_suite.harness.answers import read_reply

NOON = "2024-05-01T12:00:00Z"
LONG_AGO = "2001-01-01T00:00:00Z"
FAR_AHEAD = "2200-01-01T00:00:00Z"
EXPIRING = {"columns": {"seen_at": "timestamp"}, "retain_rows": {"column": "seen_at", "age": "30d"}}
ROW = [{"id": "a"}]
# Values that a directory's name could lose or confuse.
ODD_PLACES = [None, "", "NULL", "None", "__HIVE_DEFAULT_PARTITION__", "a", "A", "a ", "007", "7"]
ODD_PLACES += ["a/b", "a%2Fb", "a=b", "it's", "*", "雪"]
# Long enough to overlap a fold on most machines; the answer is the same where it does not.
LONG_STATEMENT = (
    "SELECT sum(a.n + b.n + c.n)::DOUBLE, count(*)::INTEGER FROM notes a, notes b, notes c"
)
ITS_ANSWER = [[3 * 20_100 * 200**2, 200**3]]
ENDLESS_STATEMENT = (
    "WITH RECURSIVE steps(i) AS (SELECT min(n) FROM notes UNION ALL SELECT i + 1 FROM steps) "
    "SELECT max(i) FROM steps"
)
ITS_SECONDS = 25


def two_runs(worlds):
    world = worlds.own(tables={"notes": {}})
    for start in (1, 101):
        world.land("notes", generate={"count": 100, "start": start, "row": {"n": "${n}"}})
    return world


def fold_what_is_due(cli, at):
    return cli.run("context", "compact", "--project", cli.name, "--now", at)


def has_unfolded_run(cli, table):
    """Whether `context files` lists a part of a run for the table."""
    return any("/data/runs/" in path for path in files(cli, table))


def line_of(output, table):
    [line] = [line for line in output.lines if line.startswith(f"{table}:")]
    return line


def holds_parts(folder):
    return bool(contents(folder, "*.parquet"))


@requirement("store.fold.pass")
@pytest.mark.parametrize(
    "block",
    [{}, {"primary_key": ["id"], "order_by": "version"}, {"write_mode": "replace"}],
    ids=["unkeyed", "keyed", "replace"],
)
def test_a_table_reads_the_same_after_each_fold(worlds, block):
    world = worlds.own(tables={"notes": block})
    caller = world.credential(tables=["notes"])
    world.land("notes", [{"id": "a", "version": 5}, {"id": "b", "version": 1}] * 2)

    # The second fold merges a run with a snapshot, where the first merged only runs.
    for version in (2, 3):
        world.land("notes", [{"id": "a", "version": version}, {"id": "b", "version": version}])
        before = caller.query("SELECT * FROM notes").records
        world.fold("notes")

        assert before
        assert caller.query("SELECT * FROM notes").records == unordered(before)


@requirement("store.fold.pass")
@pytest.mark.parametrize(
    "block",
    [
        {"partition_by": ["place"]},
        {"partition_by": ["open", "n"], "cluster_by": ["place"], "primary_key": ["id"]},
    ],
    ids=["unkeyed", "keyed"],
)
def test_a_fold_keeps_each_row_whatever_values_arrange_it(worlds, block):
    def rows(shift):
        return [
            {"id": at + shift, "place": place, "open": (True, False, None)[at % 3], "n": n}
            for at, (place, n) in enumerate(zip(ODD_PLACES, cycle((None, 0, -1, 2**53 + 1))))
        ]

    world = worlds.own(tables={"notes": block})
    caller = world.credential(tables=["notes"])

    # The second run moves most keys to another partition, and one of its rows lacks the columns.
    for run in (rows(0) * 2, [*rows(1), {"id": -1}]):
        world.land("notes", run)
        before = caller.query("SELECT * FROM notes").records
        world.fold("notes")

        assert {row["place"] for row in before} == set(ODD_PLACES)
        assert caller.query("SELECT * FROM notes").records == unordered(before)


@requirement("store.fold.valid-time-line")
def test_each_fold_keeps_one_row_for_each_start_whatever_its_end(worlds):
    valid = {"from": "since", "to": "until"}
    types = dict.fromkeys(valid.values(), "timestamp")
    world = worlds.own(
        tables={"rates": {"primary_key": ["id", "part"], "valid_time": valid, "columns": types}}
    )
    caller = world.credential(tables=["rates"])
    first = {"id": "a", "part": "x", "since": "2023-01-01T00:00:00Z", "until": None}
    others = [first | {"part": "y"}, first | {"since": "2023-01-01T00:00:01Z"}]
    closed = first | {"since": "2023-01-01T02:00:00+02:00", "until": FAR_AHEAD}

    for rows, expected in (([first, *others], "r1 r1 r1"), ([closed], "r1 r1 r2")):
        world.land("rates", rows)
        world.fold("rates")

        runs = caller.query("SELECT _run_id FROM rates").column("_run_id")
        assert runs == unordered(expected.split())


@requirement("store.fold.includes-runs#1,2")
def test_runs_outside_the_snapshot_read_on_top_of_it_whatever_their_dates(worlds):
    world = worlds.own(stamped=["notes.id"], tables={"notes": {}})
    world.land("notes", [{"id": "folded"}], at="2024-01-01T02:00:00Z")
    world.fold("notes", at="2024-01-01T03:00:00Z")
    world.land("notes", [{"id": "later"}], at="2024-01-01T04:00:00Z")
    world.land("notes", [{"id": "backdated"}], at="2024-01-01T01:00:00Z")

    caller = world.credential(tables=["notes"])
    before = caller.query("SELECT id FROM notes").column("id")
    counted = described_count(caller.describe("notes"))
    world.fold("notes", at="2024-01-01T05:00:00Z")

    assert (before, counted) == (unordered(["folded", "later", "backdated"]), 3)
    assert caller.query("SELECT id FROM notes").column("id") == unordered(before)


@requirement("store.fold.triggers#1,2")
def test_a_table_is_due_six_hours_after_its_oldest_run_and_then_its_snapshot(cli):
    cli.declare({"notes": {}})
    cli.land("notes", ROW, at="2024-05-01T00:00:00Z")
    unfolded = []

    for at in ("2024-05-01T05:59:59Z", "2024-05-01T06:00:01Z"):
        fold_what_is_due(cli, at)
        unfolded.append("a run" if has_unfolded_run(cli, "notes") else "none")
    cli.land("notes", ROW, at="2024-05-01T11:00:00Z")
    for at in ("2024-05-01T12:00:00Z", "2024-05-01T12:00:02Z"):
        fold_what_is_due(cli, at)
        unfolded.append("a run" if has_unfolded_run(cli, "notes") else "none")

    assert unfolded == ["a run", "none", "a run", "none"]


@requirement("store.fold.triggers#2")
def test_a_named_table_is_folded_before_it_is_due(cli):
    cli.declare({"notes": {}})
    cli.land("notes", ROW, at=NOON)

    cli.fold("notes", at=NOON)

    assert has_snapshot(cli, "notes")


@requirement("store.fold.triggers")
@slow
def test_a_table_is_due_at_its_fiftieth_run(cli):
    cli.declare({"notes": {}})
    for _ in range(49):
        cli.land("notes", ROW, at=NOON)
    fold_what_is_due(cli, NOON)
    after_49 = has_snapshot(cli, "notes")

    cli.land("notes", ROW, at=NOON)
    fold_what_is_due(cli, NOON)

    assert not after_49, "folded before its fiftieth run"
    assert has_snapshot(cli, "notes")


@requirement("store.fold.declared-trigger")
def test_a_table_is_due_at_its_declared_count_of_runs(cli):
    cli.declare({"notes": {}})
    cli.land("notes", ROW, at=NOON)
    cli.land("notes", ROW, at=NOON)
    folded = []

    for count in (3, 2):
        cli.declare({"notes": {"fold_max_unfolded_runs": count}})
        fold_what_is_due(cli, NOON)
        folded.append("folded" if has_snapshot(cli, "notes") else "not folded")

    assert folded == ["not folded", "folded"]


@requirement("store.fold.declared-bytes")
def test_a_table_is_due_when_its_unfolded_parts_reach_the_declared_size(cli):
    cli.declare({"notes": {}})
    cli.land("notes", ROW, at=NOON)
    cli.land("notes", ROW, at=NOON)
    size = sum((cli.store / path).stat().st_size for path in files(cli, "notes"))
    folded = []

    for limit in (size + 1, size - 1):
        cli.declare({"notes": {"fold_max_unfolded_bytes": limit}})
        fold_what_is_due(cli, NOON)
        folded.append("folded" if has_snapshot(cli, "notes") else "not folded")

    assert folded == ["not folded", "folded"]


@requirement("store.fold.land-trigger")
def test_the_landing_that_makes_a_table_due_folds_it(cli):
    cli.declare({"notes": {"fold_max_unfolded_runs": 2}})
    cli.land("notes", ROW, at=NOON)
    after_one = has_snapshot(cli, "notes")

    cli.land("notes", ROW, at=NOON)

    assert not after_one, "folded before it was due"
    assert has_snapshot(cli, "notes")
    assert not has_unfolded_run(cli, "notes")


@requirement("store.fold.land-trigger")
@advisory("inferred")
def test_a_landing_dated_over_six_hours_after_the_first_folds_the_table(cli):
    cli.declare({"notes": {}})
    cli.land("notes", ROW, at=NOON)

    cli.land("notes", ROW, at="2024-05-01T18:00:01Z")

    assert has_snapshot(cli, "notes")


@requirement("store.fold.result#1,2")
def test_a_table_that_fails_is_reported_and_does_not_stop_the_others(cli):
    cli.declare({"apples": {}, "broken": {}, "cherries": {}})
    for table in ("apples", "broken", "cherries"):
        cli.land(table, ROW, at=NOON)
    healthy = fold_what_is_due(cli, NOON)
    [part] = files(cli, "broken")
    overwrite(cli.store / part, "not Parquet")

    damaged = fold_what_is_due(cli, "2024-05-02T12:00:00Z")

    assert [healthy.status, damaged.status] == [0, 1]
    tables = [line.partition(":")[0] for line in damaged.lines]
    assert tables == unordered(["apples", "broken", "cherries"])
    assert has_snapshot(cli, "apples")
    assert has_snapshot(cli, "cherries")


@requirement("store.fold.result")
@advisory("upstream code")
def test_each_line_of_a_fold_s_output_says_what_became_of_its_table(cli):
    cli.declare({"notes": {"primary_key": ["id"]}})
    cli.land("notes", [{"id": "a"}, {"id": "a"}, {"id": "b"}], at=NOON)

    early = line_of(fold_what_is_due(cli, NOON), "notes")
    folded = line_of(cli.fold("notes", at=NOON), "notes")
    idle = line_of(cli.fold("notes", at=NOON), "notes")

    assert "notes: not due" in early
    assert "notes: folded snapshot-01714564800000000000 (1 runs, 2 rows)" in folded
    assert "notes: nothing-landed" in idle


@requirement("store.fold.collection-failed#1,2")
def test_a_run_that_cannot_be_deleted_fails_the_pass_but_not_its_snapshot(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"id": "a"}], run="r1", at=NOON)
    cli.fold("notes", at=NOON)
    cli.land("notes", [{"id": "b"}], run="r2", at=NOON)
    # Permissions stop anyone but the superuser, and a link stops some ways of deleting a tree.
    # A target that gets past both has had no failure, and must report none.
    run = run_folder(cli, "notes", "r1").parent
    run.symlink_to(run.rename(cli.directory / "moved"), target_is_directory=True)
    run.parent.chmod(0o555)

    output = cli.run("context", "compact", "notes", "--project", cli.name, "--now", FAR_AHEAD)
    left_behind = run.exists()
    if run.parent.exists():
        run.parent.chmod(0o755)

    assert output.status == (1 if left_behind else 0)
    assert ("fail" in line_of(output, "notes").lower()) == left_behind
    assert not has_unfolded_run(cli, "notes")
    assert ids(cli, "notes") == ["a", "b"]


@requirement("store.fold.retention#1,2")
@pytest.mark.parametrize(
    ("block", "just_before", "just_after"),
    [
        ({}, "2024-05-08T11:59:59Z", "2024-05-08T12:00:00Z"),
        ({"retain_runs": "2h"}, "2024-05-01T13:59:59Z", "2024-05-01T14:00:00Z"),
    ],
    ids=["default", "declared"],
)
def test_folded_runs_and_superseded_snapshots_last_for_retain_runs(
    cli, block, just_before, just_after
):
    # Keyed, because an append table's later snapshots may go on using an earlier one's parts.
    cli.declare({"notes": {"primary_key": ["id"], **block}})
    cli.land("notes", ROW, run="r1", at="2024-05-01T11:00:00Z")
    cli.fold("notes", at="2024-05-01T11:00:00Z")
    superseded = snapshot_folder(cli, "notes")
    cli.land("notes", ROW, run="r2", at="2024-05-01T11:30:00Z")
    cli.fold("notes", at=NOON)
    kept = []

    for at in (just_before, just_after):
        cli.fold("notes", at=at)
        folders = {"run": run_folder(cli, "notes", "r2"), "snapshot": superseded}
        kept.append([name for name, folder in folders.items() if holds_parts(folder)])

    assert kept == [["run", "snapshot"], []]
    assert ids(cli, "notes") == ["a"]


@requirement("store.fold.row-retention#1,2")
def test_a_fold_drops_expired_rows_without_uncovering_older_versions(cli):
    keyed = {"primary_key": ["id"], "order_by": "version"}
    cli.declare({"notes": {**keyed, **EXPIRING}})
    cli.land(
        "notes",
        [
            {"id": "expired", "version": 1, "seen_at": FAR_AHEAD},
            {"id": "expired", "version": 2, "seen_at": LONG_AGO},
            {"id": "fresh", "version": 1, "seen_at": FAR_AHEAD},
        ],
    )

    cli.fold("notes")
    # With the rule gone, a read shows all that the snapshot holds.
    cli.declare({"notes": keyed})

    assert ids(cli, "notes") == ["fresh"]


@requirement("store.fold.row-retention-report")
def test_a_fold_s_output_gives_the_cutoff_and_the_count_of_expired_rows(cli):
    now = datetime.now(UTC).replace(microsecond=0)
    cli.declare({"notes": EXPIRING})
    cli.land("notes", [{"seen_at": LONG_AGO}] * 137 + [{"seen_at": FAR_AHEAD}] * 2)

    line = line_of(cli.fold("notes", at=now.isoformat()), "notes")

    assert (now - timedelta(days=30)).date().isoformat() in line
    assert "137" in re.findall(r"\d+", line)


@requirement("store.fold.non-blocking#1,2")
@duckdb_dialect
def test_a_statement_in_flight_during_a_fold_sees_each_row_once(worlds):
    world = two_runs(worlds)
    server = world.credential(tables=["notes"]).connect()
    call = {"name": "context.query", "arguments": {"sql": LONG_STATEMENT}}

    server.send({"jsonrpc": "2.0", "id": "during", "method": "tools/call", "params": call})
    world.fold("notes")
    during = read_reply(server.receive())

    assert isinstance(during, Answer), during
    assert during.rows == ITS_ANSWER


@requirement("store.fold.non-blocking#1,2")
@duckdb_dialect
def test_a_request_in_flight_during_a_fold_sees_each_row_once(worlds):
    world = two_runs(worlds)
    wire = world.listener.begin(world.credential(tables=["notes"]), LONG_STATEMENT)

    world.fold("notes")

    assert wire.receive().answer.rows == ITS_ANSWER


@requirement("store.fold.non-blocking")
@duckdb_dialect
def test_a_fold_ends_while_a_statement_still_runs(worlds):
    world = two_runs(worlds)
    server = world.credential(tables=["notes"]).connect()
    server.query("SELECT count(*) FROM notes")
    began = time.monotonic()

    server.send(query_message(ENDLESS_STATEMENT, max_duration_ms=ITS_SECONDS * 1000))
    world.fold("notes")
    seconds = time.monotonic() - began
    server.child.kill()

    assert seconds < ITS_SECONDS


@requirement("store.fold.non-blocking#2")
def test_the_files_that_a_statement_began_with_outlive_the_fold(cli):
    cli.declare({"notes": {}})
    cli.land("notes", ROW)
    begun_with = files(cli, "notes")

    cli.fold("notes")

    assert len(begun_with) == 1
    assert (cli.store / begun_with[0]).is_file()


@requirement("store.fold.pointer-commit#1,2")
def test_a_pass_that_stopped_before_the_pointer_published_nothing(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"id": "a"}], at=NOON)
    cli.fold("notes", at=NOON)
    cli.land("notes", [{"id": "b"}], at=NOON)
    before = files(cli, "notes")
    earlier = shutil.copytree(cli.store, cli.directory / "earlier")
    cli.fold("notes", at="2024-05-01T13:00:00Z")
    # Leave what a crash would: the store as it was, and beside it the finished snapshot.
    snapshot = snapshot_folder(cli, "notes")
    snapshot.rename(earlier / snapshot.relative_to(cli.store))
    cli.store.rename(cli.directory / "later")
    earlier.rename(cli.store)

    after_crash = files(cli, "notes")
    cli.fold("notes", at="2024-05-01T14:00:00Z")

    assert after_crash == before
    assert not has_unfolded_run(cli, "notes")
    assert ids(cli, "notes") == ["a", "b"]
