"""Builds a table's sidecars over the parts of a snapshot that is being staged."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from contextful_ref.base import disk
from contextful_ref.base.arrays import Vectors
from contextful_ref.base.errors import Refusal
from contextful_ref.base.quoting import identifier, literal
from contextful_ref.manifest.blocks import Index, Table
from contextful_ref.manifest.index_rules import id_column
from contextful_ref.manifest.schema import Columns, types_by_name
from contextful_ref.sidecars import files, fulltext, vectors
from contextful_ref.store.engine import Cursor, one_row, write_part

_ROWS_AT_A_TIME = 16_384


def build_sidecars(
    engine: Cursor, table: Table, columns: Columns, rows: str, staging: Path
) -> None:
    types = types_by_name(columns)
    for name in (id_column(table), *(index.column for index in table.indexes)):
        # spec: store.index.column-absent
        if name not in types:
            raise Refusal(
                "StoreIndexColumnAbsent", f"`{table.name}` has no column `{name}` to index"
            )
    key = identifier(id_column(table))
    # spec: store.index.id-unique
    if one_row(engine, f"SELECT count({key}) > count(DISTINCT {key}) FROM {rows}")[0]:
        raise Refusal("StoreIndexIdNotUnique", f"two rows of `{table.name}` share a value of {key}")
    for index in table.indexes:
        folder = staging / index.directory
        disk.make_directories(folder)
        count = _stage_entries(engine, table, index, rows, "embedding_model" in types, folder)
        if index.kind == "vector":
            vectors.build(folder, index, count, _vector_batches(engine, count))
        else:
            fulltext.build(folder, index, _texts(engine))
        files.seal(table, index, folder)
    # spec: store.fold.partial-snapshot
    if not all(
        files.read_manifest(table, each, staging / each.directory) for each in table.indexes
    ):
        raise Refusal(
            "StorePartialSnapshot", f"the staged snapshot of `{table.name}` lacks an index"
        )


def _stage_entries(
    engine: Cursor, table: Table, index: Index, rows: str, names_models: bool, folder: Path
) -> int:
    """Number the rows that the index holds, and write what it knows of them."""
    key, value = identifier(id_column(table)), identifier(index.column)
    held = [f"{key} IS NOT NULL"]
    if index.kind == "vector":
        value = f"CAST({value} AS FLOAT[])"
        held.append(f"list_count({value}) = {index.dim}")
        # Not a dot product, which fails on the elements that the engine keeps under a null vector.
        # spec: store.index.vector-by-fold
        held.append(f"(list_max({value}) > 0 OR list_min({value}) < 0)")
        # spec: store.index.vector-by-fold
        if names_models:
            held.append(
                f"coalesce(CAST(embedding_model AS VARCHAR) = {literal(index.model or '')}, true)"
            )
    released = identifier(table.available_time.column) if table.available_time else "NULL"
    # spec: store.index.filter-copies
    copied = f"CAST({key} AS VARCHAR) AS id, epoch_us({released}::TIMESTAMPTZ) AS available"
    engine.execute(f"""
        CREATE OR REPLACE TEMP TABLE entries AS SELECT {copied}, {value} AS value FROM {rows}
        WHERE {" AND ".join(held)} ORDER BY 2, 1
    """)
    return write_part(
        engine, "SELECT rowid AS entry, id, available FROM entries", folder / files.IDS
    )


def _vector_batches(engine: Cursor, count: int) -> Iterator[Vectors]:
    for start in range(0, count, _ROWS_AT_A_TIME):
        batch = f"rowid >= {start} AND rowid < {start + _ROWS_AT_A_TIME}"
        found = engine.execute(f"SELECT value FROM entries WHERE {batch}").fetchnumpy()["value"]
        yield np.stack(list(found)).astype(np.float32)


def _texts(engine: Cursor) -> Iterator[str]:
    result = engine.execute("SELECT coalesce(value, '') FROM entries")
    while rows := result.fetchmany(_ROWS_AT_A_TIME):
        yield from (text for (text,) in rows)
