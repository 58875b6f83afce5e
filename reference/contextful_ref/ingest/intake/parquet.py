"""Parquet, whose columns keep their types wherever the store has the same one."""

from pathlib import Path
from typing import Any

from contextful_ref.base.errors import ContextfulError
from contextful_ref.base.types import (
    BINARY,
    BOOLEAN,
    DATE,
    FLOAT64,
    INT32,
    INT64,
    JSON,
    NULL,
    TIMESTAMP,
    UTF8,
    Column,
    ColumnType,
)
from contextful_ref.ingest.intake.batch import Batch, Field, Hints, stage, staged_names
from contextful_ref.ingest.intake.values import Conversion, from_json, from_text
from contextful_ref.store.engine import Cursor
from contextful_ref.store.rows import path_sql

_SCALARS = {
    **dict.fromkeys(("TINYINT", "SMALLINT", "INTEGER", "UTINYINT", "USMALLINT"), INT32),
    **dict.fromkeys(("BIGINT", "UINTEGER", "HUGEINT"), INT64),
    **dict.fromkeys(("FLOAT", "DOUBLE"), FLOAT64),
    **dict.fromkeys(("VARCHAR", "UUID", "TIME", "TIME WITH TIME ZONE", "INTERVAL"), UTF8),
    '"NULL"': NULL,
    "UBIGINT": ColumnType("decimal", 20),
    "BOOLEAN": BOOLEAN,
    "JSON": JSON,
    "DATE": DATE,
    "BLOB": BINARY,
}


def read_parquet(engine: Cursor, path: Path, hints: Hints) -> Batch:
    scan = f"read_parquet({path_sql(path)}, hive_partitioning = false)"
    found = {name: kind for name, kind, *_ in engine.execute(f"FROM {scan} LIMIT 0").description}
    sources = staged_names(found)
    aliases = ", ".join(f"c{place}" for place in range(len(found)))
    staged = stage(engine, f"FROM {scan} AS part({aliases})")
    fields = []
    for name, source in sources.items():
        own = column_type(found[name], name)
        wanted = hints.declared.get(name) or _carried_over(hints.stored.get(name, NULL), own)
        fields.append(Field(Column(name, wanted), source, _convert(source, own, wanted)))
    return Batch(engine, fields, staged, lambda position: f"row {position + 1} of {path}")


def _carried_over(stored: ColumnType, own: ColumnType) -> ColumnType:
    """Parquet has no fixed widths as the engine reads it, and writers differ on integer widths."""
    narrower = (own, stored) == (INT32, INT64)
    fixed = stored.is_vector or stored.kind in ("binary", "variant")
    return stored if narrower or fixed else own


def _convert(source: str, own: ColumnType, wanted: ColumnType) -> Conversion:
    if wanted == own:
        return Conversion(source)
    if own.is_nested:
        return from_json(f"to_json({source})", wanted)
    text = f"to_base64({source})" if own == BINARY else f"CAST({source} AS VARCHAR)"
    return from_text(text, wanted)


def column_type(found: Any, path: str) -> ColumnType:
    if str(found) in _SCALARS:
        return _SCALARS[str(found)]
    if found.id.startswith("timestamp"):
        return TIMESTAMP
    if found.id in ("decimal", "list", "map", "struct"):
        parts = dict(found.children)
        if found.id == "decimal":
            return ColumnType("decimal", parts["precision"], parts["scale"])
        if found.id == "list":
            return ColumnType("list", item=column_type(parts["child"], f"{path}[]"))
        if found.id == "struct":
            fields = (
                Column(key, column_type(part, f"{path}.{key}")) for key, part in parts.items()
            )
            return ColumnType("struct", fields=tuple(fields))
        if str(parts["key"]) == "VARCHAR":
            return ColumnType("map", item=column_type(parts["value"], f"{path}[]"))
    raise ContextfulError(f"column `{path}` is {found}, for which the store has no type")
