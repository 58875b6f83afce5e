"""Removes history that has outlived `retain_runs`. The caller holds the table's fold lock."""

import shutil
from itertools import takewhile

from msgspec.structs import replace

from contextful_ref.base import disk, layout
from contextful_ref.base.clock import parse_duration
from contextful_ref.manifest.blocks import Table
from contextful_ref.store.engine import workspace
from contextful_ref.store.journal import live_holds
from contextful_ref.store.records import Run, encode_record
from contextful_ref.store.replay import receipt_path, run_digest
from contextful_ref.store.state import Store, subdirectories


def collect(store: Store, table: Table, now: int) -> tuple[int, int]:
    """Collect what is due, and count the runs and the snapshots that went."""
    state = store.state(table.name)
    # spec: store.fold.non-blocking
    cutoff = now - parse_duration(table.retain_runs)
    # A snapshot folds its runs and supersedes its parent at the same instant, so everything
    # beneath the newest snapshot that is old enough goes together.
    # spec: store.fold.retention
    aged = list(takewhile(lambda snapshot: snapshot.instant <= cutoff, reversed(state.snapshots)))
    if not aged:
        return 0, 0
    *superseded, oldest_kept = aged
    # spec: run.publish.hold
    held = live_holds(store.root, table.name, now) if state.is_model else {}
    superseded = [snapshot for snapshot in superseded if snapshot.snapshot_id not in held]
    runs = [run for run in state.runs if run.commit_seq <= oldest_kept.commit_seq]
    if runs:
        _write_receipts(store, runs)
    directory = store.root / layout.table_directory(table.name)
    with disk.locked(directory / layout.COMMIT_LOCK):
        # Manifests go before parts, and the chain is cut at its newest collected link first, so
        # a pass killed at any point leaves nothing that a read could find half of.
        if collected := [*reversed(superseded), *runs]:
            with disk.publishing(directory / layout.GENERATION):
                for commit in collected:
                    (store.root / commit.directory / layout.MANIFEST).unlink()
                    disk.sync(store.root / commit.directory)
        _sweep_runs(store, table.name)
        _sweep_ledgers(store, table.name)
    sweep_snapshots(store, table.name)
    return len(runs), len(superseded)


def _write_receipts(store: Store, runs: list[Run]) -> None:
    with workspace() as engine:
        for run in runs:
            path = store.root / receipt_path(run.table, run.run_id)
            receipt = replace(run, batch_digest=run_digest(engine, store, run))
            disk.make_directories(path.parent)
            # spec: store.lay-out.run-folded-replay
            disk.write_file(path, encode_record(receipt))


def _sweep_runs(store: Store, table: str) -> None:
    """Delete the directories of runs that were collected or never committed."""
    kept = {run.run_id.lower() for run in store.state(table).runs}
    _sweep(store, f"{layout.table_directory(table)}/{layout.RUNS}", kept)


def _sweep_ledgers(store: Store, table: str) -> None:
    """Delete the ledger files that no kept run or snapshot names."""
    state = store.state(table)
    kept = {commit.ledger.name for commit in (*state.runs, *state.snapshots) if commit.ledger}
    for path in (store.root / layout.table_directory(table) / layout.REQUESTS).glob("*.parquet"):
        # A directory here belongs to a table whose name continues with `/requests/`.
        if path.name not in kept and path.is_file():
            path.unlink()


def sweep_uncommitted(store: Store, table: str) -> None:
    """Delete all that no commit names. The caller has shut out every writer."""
    _sweep_runs(store, table)
    _sweep_ledgers(store, table)
    sweep_snapshots(store, table)
    # Another node's killed attempt at a run shares the run's directory.
    for run in store.state(table).runs:
        _sweep(store, run.directory.rpartition("/")[0], {run.node_id.lower()})


def sweep_snapshots(store: Store, table: str) -> None:
    """Delete the snapshots that the pointer does not reach, such as those of a killed pass."""
    kept = {snapshot.snapshot_id for snapshot in store.state(table).snapshots}
    _sweep(store, f"{layout.table_directory(table)}/{layout.SNAPSHOTS}", kept)


def _sweep(store: Store, directory: str, kept: set[str]) -> None:
    for name in subdirectories(store.root / directory):
        if name.lower() not in kept:
            shutil.rmtree(store.root / directory / name)
