"""Folds a table's runs into a snapshot that reads the same."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from contextful_ref.base import disk, layout
from contextful_ref.base.clock import SECOND, format_instant, parse_duration
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.quoting import identifier
from contextful_ref.frontier.exclusion import writing
from contextful_ref.ingest.collect import collect
from contextful_ref.ingest.snapshots import next_id, publish
from contextful_ref.manifest.blocks import Table
from contextful_ref.manifest.schema import check_writable, types_by_name
from contextful_ref.sidecars.files import are_missing
from contextful_ref.store import integrity
from contextful_ref.store.engine import Cursor, one_row, workspace, write_part
from contextful_ref.store.records import Part, Snapshot
from contextful_ref.store.request_ledger import ledger_paths, ledger_sql
from contextful_ref.store.rows import (
    choose_files,
    instant_sql,
    latest_rows_sql,
    retained_sql,
    row_key,
    scan_sql,
)
from contextful_ref.store.state import Store, TableState

# spec: store.fold.triggers
MAX_UNFOLDED_AGE = 6 * 3600 * SECOND
MANY_PARTITIONS = 1000
SMALL_PARTITION_BYTES = 16 * 2**20


@dataclass
class PassReport:
    snapshot: Snapshot | None = None
    cutoff: int | None = None
    expired_rows: int = 0
    lacked_indexes: bool = False
    collected_runs: int = 0
    collected_snapshots: int = 0
    collection_failure: str | None = None
    warning: str | None = None


def is_due(table: Table, state: TableState, now: int) -> bool:
    runs = state.unfolded
    if not runs:
        return False
    # spec: store.snapshot.capture
    if table.snapshot is not None:
        return True
    # spec: store.fold.triggers, store.fold.declared-trigger
    if len(runs) >= table.fold_max_unfolded_runs:
        return True
    most_bytes = table.fold_max_unfolded_bytes
    # spec: store.fold.declared-bytes
    if most_bytes is not None and sum(run.part_bytes for run in runs) >= most_bytes:
        return True
    since = state.snapshot.instant if state.snapshot else min(run.instant for run in runs)
    # spec: store.fold.triggers
    return now - since >= MAX_UNFOLDED_AGE


def run_pass(store: Store, table: Table, now: int, *, only_if_due: bool = False) -> PassReport:
    """Fold, then collect. Landings and reads go on meanwhile; other passes wait."""
    store.landed_state(table.name)
    report = PassReport()
    directory = store.root / layout.table_directory(table.name)
    with writing(store.root), disk.locked(directory / layout.FOLD_LOCK):
        state = store.state(table.name)
        due = is_due(table, state, now) or are_missing(store.root, table, state.snapshot)
        if due or not only_if_due:
            _fold(store, table, state, now, report)
        try:
            # spec: store.fold.retention
            report.collected_runs, report.collected_snapshots = collect(store, table, now)
        except (ContextfulError, OSError) as error:
            # spec: store.fold.collection-failed
            report.collection_failure = str(error)
    return report


def _fold(store: Store, table: Table, state: TableState, now: int, report: PassReport) -> None:
    # spec: store.index.declared-unbuilt
    report.lacked_indexes = are_missing(store.root, table, state.snapshot)
    if not state.unfolded and table.retain_rows is None and not report.lacked_indexes:
        return
    files = choose_files(table, state)
    integrity.verify(store.root, files.commits)
    # spec: store.fold.pass
    rows = f"({latest_rows_sql(store.root, table, state, files)})"
    if files.row_count:
        # spec: store.reconcile.key-widening
        check_writable(table, state.columns)
        _check_arrangement(table, state)
    with workspace() as engine:
        if table.retain_rows and files.row_count:
            retained = retained_sql(table.retain_rows, instant_sql(now))
            report.cutoff = now - parse_duration(table.retain_rows.age)
            # spec: store.fold.row-retention-report
            (report.expired_rows,) = one_row(
                engine, f"SELECT count(*) FROM {rows} WHERE ({retained}) IS NOT TRUE"
            )
            # spec: store.fold.row-retention
            rows = f"(FROM {rows} WHERE {retained})"
        if state.unfolded or report.expired_rows or report.lacked_indexes:
            written = rows if files.row_count else None
            report.snapshot = _publish(engine, store, table, state, written, now)
            report.warning = _partition_warning(store.root, table, report.snapshot)


def _check_arrangement(table: Table, state: TableState) -> None:
    for name in (*table.partition_by, *table.cluster_by):
        if name not in types_by_name(state.columns):
            raise Refusal(
                "StoreKeyUnknownColumn", f"`{table.name}` has no column `{name}` to arrange rows by"
            )


def _publish(
    engine: Cursor, store: Store, table: Table, state: TableState, rows: str | None, now: int
) -> Snapshot:
    # spec: store.lay-out.immutable-files
    snapshot_id = next_id(state, now)

    def write(staging: Path) -> Snapshot:
        most = choose_files(table, state).row_count
        parts = dict(_write_parts(engine, table, rows, most, staging)) if rows else {}
        if table.indexes and any(parts.values()):
            # Imported late, since it loads numpy.
            from contextful_ref.sidecars.build import build_sidecars

            build_sidecars(engine, table, state.columns, scan_sql(staging, parts), staging)
        return Snapshot(
            table=table.name,
            snapshot_id=snapshot_id,
            # spec: store.fold.supersedes
            parent=state.snapshot.snapshot_id if state.snapshot else None,
            created_at=format_instant(now),
            # spec: store.fold.includes-runs
            commit_seq=state.commit_seq,
            includes_runs=tuple(run.position for run in state.unfolded),
            last_run=state.last_run,
            primary_key=row_key(table),
            order_by=table.order_by,
            row_count=sum(parts.values()),
            part_bytes=sum((staging / name).stat().st_size for name in parts),
            parts=tuple(integrity.checksummed(staging, name) for name in parts),
            # spec: store.reconcile.fold-never-narrows
            columns=state.columns,
            first_landed_at=tuple(
                (name, format_instant(at)) for name, at in state.first_landed_at.items()
            ),
            ledger=_merge_ledger(engine, store, table, state, snapshot_id),
        )

    return publish(store, table.name, snapshot_id, write)


def _merge_ledger(
    engine: Cursor, store: Store, table: Table, state: TableState, snapshot_id: str
) -> Part | None:
    """The one file that holds every request so far, which outlives the runs that made them."""
    paths = ledger_paths(state)
    if len(paths) <= 1:
        return Part(Path(paths[0]).name) if paths else None
    merged = Part(f"{snapshot_id}.parquet")
    directory = store.root / layout.table_directory(table.name) / layout.REQUESTS
    write_part(engine, ledger_sql(store.root, state), directory / merged.name)
    return merged


def _write_parts(
    engine: Cursor, table: Table, rows: str, most_rows: int, staging: Path
) -> Iterator[tuple[str, int]]:
    """Write the rows, giving each part's name and its number of rows."""
    # Sorting by the key lets a point lookup skip all but one row group.
    order = [identifier(name) for name in table.cluster_by or table.primary_key]
    # spec: store.index.partitioning
    if not table.partition_by:
        select = f"FROM {rows}" + (f" ORDER BY {', '.join(order)}" if order else "")
        name = layout.part_name(0)
        yield name, write_part(engine, select, staging / name, most_rows)
        return
    # spec: store.index.tenant-verbatim
    values = ", ".join(f"CAST({identifier(name)} AS VARCHAR)" for name in table.partition_by)
    engine.execute(f"""
        CREATE TEMP TABLE arranged AS
        SELECT *, dense_rank() OVER (ORDER BY {values}) AS _partition FROM {rows}
        ORDER BY {", ".join(["_partition", *order])}
    """)
    partitions = engine.execute(f"SELECT DISTINCT _partition, {values} FROM arranged ORDER BY 1")
    # Values that share a directory, as `a` and `A` do on some file systems, get separate parts.
    used: Counter[str] = Counter()
    for number, *key in partitions.fetchall():
        place = "/".join(map(layout.partition_directory, table.partition_by, key))
        name = f"{place}/{layout.part_name(used[place.lower()])}"
        used[place.lower()] += 1
        disk.make_directories(staging / place)
        select = f"SELECT * EXCLUDE (_partition) FROM arranged WHERE _partition = {number}"
        yield name, write_part(engine, select, staging / name, most_rows)


def _partition_warning(root: Path, table: Table, snapshot: Snapshot) -> str | None:
    sizes = [(root / path).stat().st_size for path in snapshot.paths]
    if not table.partition_by or not sizes:
        return None
    # spec: store.index.partition-warnings
    if len(sizes) > MANY_PARTITIONS or median(sizes) < SMALL_PARTITION_BYTES:
        return (
            f"`{table.name}` has {len(sizes)} partitions with a median of {median(sizes):.0f} "
            f"bytes; reads are fastest with at most {MANY_PARTITIONS} of 16 MiB or more"
        )
    return None
