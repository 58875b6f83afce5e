"""Lands one file as one run."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from contextful_ref.base import disk, layout
from contextful_ref.base.clock import format_instant
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.quoting import identifier, literal
from contextful_ref.base.types import Column, ColumnType
from contextful_ref.frontier.exclusion import writing
from contextful_ref.ingest import availability
from contextful_ref.ingest.fold import is_due
from contextful_ref.ingest.intake.batch import Batch, Hints
from contextful_ref.ingest.intake.formats import read_batch
from contextful_ref.ingest.intake.requests import Requests, read_requests
from contextful_ref.ingest.intake.values import matches
from contextful_ref.manifest.blocks import Table
from contextful_ref.manifest.rules import name_collision
from contextful_ref.manifest.schema import (
    ENGINE_TYPES,
    Columns,
    check_writable,
    merge_schemas,
    types_by_name,
)
from contextful_ref.store import integrity
from contextful_ref.store.engine import workspace, write_part
from contextful_ref.store.identity import store_identity
from contextful_ref.store.records import Part, Run, Schema, encode_record
from contextful_ref.store.replay import earlier_run, rows_digest, run_digest
from contextful_ref.store.rows import Files, choose_files, latest_rows_sql
from contextful_ref.store.state import Store, TableState

_VALUE_PATTERNS = {
    # spec: store.reserve.modality
    "_modality": "text|image|audio|structured|mixed",
    # spec: store.reserve.optional
    "_prompt_hash": "sha256:[0-9a-f]{64}",
}


@dataclass(frozen=True, kw_only=True)
class Landing:
    rows: Path
    run_id: str
    node_id: str
    site_id: str
    clock: Callable[[], int]
    types: Mapping[str, ColumnType] = field(default_factory=dict)
    requests: Path | None = None  # rows for the table's ledger
    complete: bool = False  # with no rows, this still replaces a `replace` table
    authored_by: str | None = None
    authored_agent: str | None = None
    taint: str | None = None
    prepare: Callable[[Batch], Batch] = lambda batch: batch  # adds what no file may bring
    before_commit: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class Landed:
    run: Run
    replayed: bool
    warnings: tuple[str, ...] = ()
    is_fold_due: bool = False


def land(store: Store, table: Table, landing: Landing) -> Landed:
    layout.check_table_name(table.name)
    # spec: store.lay-out.run-id-shape
    if not layout.is_segment(landing.run_id, 128):
        raise ContextfulError(
            f"run id {landing.run_id!r} is not 1 to 128 letters, digits, `.`, `_` or `-`"
        )
    directory = store.root / layout.table_directory(table.name)
    with workspace() as engine, ExitStack() as stack:
        # A retry is typed as its first attempt was, however the schema has grown since.
        earlier = earlier_run(store, table.name, landing.run_id)
        stored = types_by_name((earlier or store.state(table.name)).columns)
        declared = {**table.column_types(), **landing.types, **availability.intake_types(table)}
        batch = landing.prepare(read_batch(engine, landing.rows, Hints(declared, stored)))
        batch = availability.with_availability(table, batch, landing.run_id)
        _check_values(table, batch)
        requests = None
        if landing.requests:
            staging = stack.enter_context(workspace())
            requests = read_requests(staging, landing.requests, landing.run_id)
        # Every refusal comes here, before any file is touched, and again under the lock in case
        # another writer came between.
        if earlier is None:
            _plan(store, table, landing, batch)
        store_identity(store.root)
        with writing(store.root), disk.locked(directory / layout.COMMIT_LOCK):
            # spec: store.lay-out.run-replay
            if earlier := earlier_run(store, table.name, landing.run_id):
                _check_replay(store, earlier, landing, batch, requests)
                return Landed(earlier, replayed=True)
            before = store.state(table.name)
            run = _commit(store, table, landing, batch, requests)
    unused = sorted(landing.types.keys() - types_by_name(run.columns)) if run.row_count else []
    warnings = (*batch.warnings, *(f"the file has no column `{name}` to type" for name in unused))
    after = TableState(before.columns, (*before.runs, run), before.snapshots)
    return Landed(run, False, warnings, is_due(table, after, run.instant))


def _check_values(table: Table, batch: Batch) -> None:
    fields = {field.column.name: field for field in batch.fields}
    for name, pattern in _VALUE_PATTERNS.items():
        if found := fields.get(name):
            text = f"CAST({found.conversion.value} AS VARCHAR)"
            if mismatch := batch.first_row(f"NOT {matches(text, pattern)}", text):
                raise ContextfulError(f"`{name}` must match {pattern}, but {mismatch}")
    if table.retain_rows and (name := table.retain_rows.column) != "_ingested_at":
        value = fields[name].conversion.value if name in fields else "NULL"
        # spec: store.declare.retain-rows
        if mismatch := batch.first_row(f"({value}) IS NULL", "NULL"):
            raise Refusal("StoreRetentionColumnInvalid", f"rows expire by `{name}`, but {mismatch}")


def _check_replay(
    store: Store, earlier: Run, landing: Landing, batch: Batch, requests: Requests | None
) -> None:
    rows = f"({batch.select})" if batch.row_count else None
    digest = rows_digest(batch.engine, rows, batch.columns)
    same = digest == run_digest(batch.engine, store, earlier)
    landed = f"run `{earlier.run_id}` of `{earlier.table}` has already landed"
    # spec: store.lay-out.run-conflict
    if not same or (rows is None and landing.complete != earlier.replace_frontier):
        raise Refusal("StoreRunConflict", f"{landed} with other rows")
    if earlier.ledger_digest != (requests.digest if requests else None):
        raise Refusal("StoreRunConflict", f"{landed} with other requests")


def _stamps(landing: Landing, committed_at: str, commit_seq: int) -> dict[str, str]:
    """The engine's columns that have one value for the whole run."""
    stamps = {
        # spec: store.reserve.injected
        "_ingested_at": committed_at,
        # spec: store.reserve.injected
        "_run_id": landing.run_id,
        # spec: store.reserve.commit-seq
        "_commit_seq": str(commit_seq),
        "_batch_seq": "0",
        # spec: store.reserve.injected
        "_site_id": landing.site_id,
        "_authored_by": landing.authored_by,
        # spec: store.reserve.authored-agent
        "_authored_agent": landing.authored_agent,
        # spec: store.reserve.taint
        "_taint": landing.taint,
    }
    # spec: store.reserve.no-placeholder
    return {name: value for name, value in stamps.items() if value is not None}


def _plan(store: Store, table: Table, landing: Landing, batch: Batch) -> tuple[Run, Columns]:
    """The run that the batch would become now, and the table's schema with it."""
    state = store.state(table.name)
    if state.is_model:
        raise name_collision(table.name)
    if not state.landed:
        _refuse_name_clash(store, table.name)
    committed_at = format_instant(landing.clock())
    # spec: store.reserve.commit-seq, store.reserve.commit-order
    commit_seq = state.commit_seq + 1
    stamped = ("_row_seq", *_stamps(landing, committed_at, commit_seq))
    columns = merge_schemas(batch.columns, tuple(Column(n, ENGINE_TYPES[n]) for n in stamped))
    # spec: store.reconcile.incompatible
    schema = merge_schemas(state.columns, columns)
    if batch.row_count:
        # spec: store.declare.key-unknown, store.reconcile.key-widening
        check_writable(table, schema)
    run = Run(
        table=table.name,
        run_id=landing.run_id,
        node_id=landing.node_id,
        committed_at=committed_at,
        commit_seq=commit_seq,
        row_count=batch.row_count,
        part_bytes=0,
        # spec: store.declare.empty-run
        parts=(Part(layout.part_name(0)),) if batch.row_count else (),
        columns=columns,
        # spec: store.declare.empty-replacement
        replace_frontier=landing.complete,
    )
    return run, schema


def _refuse_name_clash(store: Store, name: str) -> None:
    for other in store.table_names():
        if other != name and other.lower() == name.lower():
            raise ContextfulError(f"`{name}` and the table `{other}` are one name in SQL")


def _commit(
    store: Store, table: Table, landing: Landing, batch: Batch, requests: Requests | None
) -> Run:
    offered, state = batch, store.state(table.name)
    if table.is_vintage and batch.row_count:
        # A replacement stands alone, so nothing stored can make one of its rows a repeat.
        files = Files() if table.write_mode == "replace" else choose_files(table, state)
        stored = latest_rows_sql(store.root, table, state, files) if files.row_count else None
        known = table.content_hash_column in types_by_name(state.columns)
        batch = availability.without_repeats(table, batch, stored if known else None)
    run, schema = _plan(store, table, landing, batch)
    first = availability.first_landed_at(table, offered, state.columns, run)
    run = replace(run, first_landed_at=first)
    if batch is not offered:
        # The part lacks the dropped rows, so it cannot vouch for a retry.
        digest = rows_digest(batch.engine, f"({offered.select})", offered.columns)
        run = replace(run, batch_digest=digest)
    run_directory = store.root / run.directory
    directory = store.root / layout.table_directory(table.name)
    # Where the file system ignores case, a new run id can name a committed run's directory.
    if any(run_directory.parent.glob(f"*/{layout.MANIFEST}")):
        raise Refusal("StoreRunConflict", f"the directory of run `{run.run_id}` holds another run")
    try:
        disk.make_directories(run_directory)
        for path in run.paths:
            rows = _stamped_rows(run, landing, batch)
            write_part(batch.engine, rows, store.root / path, run.row_count)
            part = integrity.checksummed(run_directory, run.parts[0].name)
            run = replace(run, parts=(part,), part_bytes=(store.root / path).stat().st_size)
        if requests:
            name = f"run-{run.commit_seq}.parquet"
            run = replace(run, ledger=Part(name), ledger_digest=requests.digest)
            disk.make_directories(directory / layout.REQUESTS)
            requests.write(directory / layout.REQUESTS / name)
        landing.before_commit()
        with adding_table(store, table.name), disk.publishing(directory / layout.GENERATION):
            # spec: store.lay-out.run-manifest
            disk.write_file(run_directory / layout.MANIFEST, encode_record(run))
    finally:
        if not (run_directory / layout.MANIFEST).exists():
            shutil.rmtree(run_directory.parent, ignore_errors=True)
    # The run is committed and carries its own columns, so a full disk here must not fail it.
    with suppress(OSError):
        disk.write_file(directory / layout.SCHEMA, encode_record(Schema(schema)))
    return run


@contextmanager
def adding_table(store: Store, name: str) -> Iterator[None]:
    """Around a table's first commit, which also changes the store's list of tables."""
    if store.state(name).landed:
        yield
        return
    with disk.locked(store.root / layout.COMMIT_LOCK):
        _refuse_name_clash(store, name)
        with disk.publishing(store.root / "tables" / layout.GENERATION):
            yield


def _stamped_rows(run: Run, landing: Landing, batch: Batch) -> str:
    stamps = _stamps(landing, run.committed_at, run.commit_seq)
    values = (
        f"CAST({literal(stamps[column.name])} AS {column.type.sql}) AS {column.name}"
        if column.name in stamps
        else identifier(column.name)
        for column in run.columns
    )
    return f"SELECT {', '.join(values)} FROM ({batch.select})"
