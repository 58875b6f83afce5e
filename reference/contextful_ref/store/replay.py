"""Recognises a run that has landed before, even after its parts were collected."""

import hashlib

import msgspec

from contextful_ref.base import layout
from contextful_ref.base.quoting import identifier
from contextful_ref.manifest.schema import ENGINE_OWNED, Columns
from contextful_ref.store.engine import Cursor, one_row
from contextful_ref.store.records import Run, read_record
from contextful_ref.store.rows import scan_sql
from contextful_ref.store.state import Store


def receipt_path(table: str, run_id: str) -> str:
    return f"{layout.table_directory(table)}/{layout.COLLECTED}/{run_id}.json"


def earlier_run(store: Store, table: str, run_id: str) -> Run | None:
    kept = next((run for run in store.state(table).runs if run.run_id == run_id), None)
    # spec: store.lay-out.run-folded-replay
    return kept or read_record(store.root, receipt_path(table, run_id), Run)


def run_digest(engine: Cursor, store: Store, run: Run) -> str:
    """Hashing costs as much as landing does, so it waits for a retry or for collection."""
    rows = scan_sql(store.root, run.paths) if run.parts else None
    return run.batch_digest or rows_digest(engine, rows, run.columns)


def rows_digest(engine: Cursor, rows: str | None, columns: Columns) -> str:
    """A digest of the producer's types, values and row order, whatever the column order."""
    if rows is None:
        return "empty"
    own = sorted((c for c in columns if c.name not in ENGINE_OWNED), key=lambda c: c.name)
    row = ", ".join(["_row_seq", *(identifier(column.name) for column in own)])
    (values,) = one_row(engine, f"SELECT bit_xor(md5_number(json_array({row}))) FROM {rows}")
    return hashlib.sha256(msgspec.json.encode([own, str(values)])).hexdigest()
