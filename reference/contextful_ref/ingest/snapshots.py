"""Publishes a snapshot, for folds and builds alike. The caller holds the table's fold lock."""

import shutil
from collections.abc import Callable
from pathlib import Path

from contextful_ref.base import disk, layout
from contextful_ref.base.errors import Refusal
from contextful_ref.ingest.collect import sweep_snapshots
from contextful_ref.store.records import Pointer, Snapshot, encode_record
from contextful_ref.store.state import Store, TableState


def next_id(state: TableState, now: int) -> str:
    last = int(state.snapshot.snapshot_id.removeprefix("snapshot-")) if state.snapshot else -1
    # spec: store.lay-out.snapshot-id
    return f"snapshot-{max(now, last + 1):020}"


def publish(
    store: Store, table: str, snapshot_id: str, write: Callable[[Path], Snapshot]
) -> Snapshot:
    """Have `write` fill a staging directory, then make it the table's current snapshot."""
    directory = store.root / layout.table_directory(table)
    # spec: store.lay-out.staging
    staging = directory / layout.SNAPSHOTS / f"{snapshot_id}.staging"
    sweep_snapshots(store, table)
    try:
        disk.make_directories(staging)
        snapshot = write(staging)
        disk.write_file(staging / layout.MANIFEST, encode_record(snapshot))
        # spec: store.fold.partial-snapshot
        staging.rename(store.root / snapshot.directory)
    except FileNotFoundError as error:
        lost = Path(error.filename or "")
        if lost.is_relative_to(staging):
            message = f"the staged snapshot of `{table}` has lost `{lost.relative_to(staging)}`"
            raise Refusal("StorePartialSnapshot", message) from None
        raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    disk.sync(staging.parent)
    # Only the holder of the fold lock moves the pointer, so it is still where the pass found it.
    with disk.publishing(directory / layout.GENERATION):
        # spec: store.fold.pointer-commit
        disk.write_file(directory / layout.POINTER, encode_record(Pointer(snapshot_id)))
    return snapshot
