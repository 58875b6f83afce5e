"""The engine's own columns, and what a declaration demands of a table's schema."""

from collections.abc import Iterable, Mapping

from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.types import (
    BOOLEAN,
    FLOAT64,
    INT32,
    INT64,
    NULL,
    TIMESTAMP,
    UTF8,
    Column,
    ColumnType,
    merge_columns,
)
from contextful_ref.manifest.blocks import Table
from contextful_ref.manifest.index_rules import check_types as check_index_types

Columns = tuple[Column, ...]

ENGINE_TYPES = {
    "_ingested_at": TIMESTAMP,
    "_run_id": UTF8,
    "_row_seq": INT64,
    "_commit_seq": INT64,
    "_batch_seq": INT32,
    "_site_id": UTF8,
    "_authored_by": UTF8,
    "_authored_agent": UTF8,
    "_taint": UTF8,
    "_available_imputed": BOOLEAN,
    "_available_reconstructed": BOOLEAN,
}
# spec: store.reserve.injected, store.reserve.taint
ENGINE_OWNED = {*ENGINE_TYPES}
# spec: store.reserve.optional
PRODUCER_OWNED = ("_modality", "_lang", "_provenance", "_prompt_hash")
NEVER_LANDED = tuple(
    Column(name, ENGINE_TYPES[name])
    for name in ("_ingested_at", "_run_id", "_row_seq", "_commit_seq", "_site_id")
)


def types_by_name(columns: Iterable[Column]) -> dict[str, ColumnType]:
    return {column.name: column.type for column in columns}


def merge_schemas(old: Columns, new: Columns) -> Columns:
    """Producer columns in the order that they first came, then the engine's."""
    rank = {name: position for position, name in enumerate(ENGINE_TYPES)}
    return tuple(sorted(merge_columns(old, new), key=lambda column: rank.get(column.name, -1)))


def check_column_names(names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not name.strip() or "\0" in name:
            raise ContextfulError(f"{name!r} cannot name a column")
        # spec: store.reserve.column-name
        if name.startswith("_") and name not in ENGINE_OWNED and name not in PRODUCER_OWNED:
            raise Refusal(
                "StoreReservedColumnName",
                f"`{name}` starts with `_`; a producer may set only {', '.join(PRODUCER_OWNED)}",
            )
        if name.lower() in seen:
            raise ContextfulError(f"`{seen[name.lower()]}` and `{name}` are one column name in SQL")
        seen[name.lower()] = name


def check_column_roles(table: Table, types: Mapping[str, ColumnType]) -> None:
    """Refuse a key, ordering or partition column whose type is known not to serve."""
    check_index_types(table, types)
    arranging = (*table.primary_key, table.order_by, *table.cluster_by, *table.partition_by)
    for name in (*arranging, *_valid_time_columns(table)):
        kind = types.get(name, UTF8)
        found = f"`{name}` of `{table.name}` is {kind.described}"
        # spec: store.index.partition-type
        if name in table.partition_by and (kind.is_vector or kind.kind == "binary"):
            raise Refusal("StorePartitionColumnType", f"{found}, which cannot name a partition")
        # spec: store.declare.key-unknown
        if kind.is_nested:
            raise Refusal("StoreNestedKeyColumn", f"{found}, which cannot key or order rows")
        # spec: store.bound-time.valid-time-type
        if name in _valid_time_columns(table) and types.get(name, NULL) not in (TIMESTAMP, NULL):
            raise Refusal("StoreValidTimeNotTimestamp", f"{found}, but valid time is a timestamp")


def _valid_time_columns(table: Table) -> list[str]:
    valid = table.valid_time
    return [name for name in (valid.from_, valid.to) if name] if valid else []


def check_readable(table: Table, columns: Columns) -> None:
    types = types_by_name(columns)
    for name in table.primary_key:
        # spec: store.declare.key-unknown
        if name not in types:
            raise Refusal("StoreKeyUnknownColumn", f"`{table.name}` has no key column `{name}`")
    # spec: store.declare.key-unknown
    if table.order_by not in types:
        raise Refusal(
            "StoreOrderByUnknownColumn", f"`{table.name}` has no column `{table.order_by}`"
        )
    if table.retain_rows and types.get(table.retain_rows.column) != TIMESTAMP:
        raise Refusal(
            "StoreRetentionColumnInvalid",
            f"`{table.name}` has no timestamp column `{table.retain_rows.column}`",
        )
    check_column_roles(table, types)
    for name in _valid_time_columns(table):
        # spec: store.bound-time.valid-time-type
        if types.get(name) != TIMESTAMP:
            raise Refusal(
                "StoreValidTimeNotTimestamp", f"`{table.name}` has no timestamp column `{name}`"
            )
    instants = (
        table.available_time.column if table.available_time else None,
        table.snapshot.captured_at if table.snapshot else None,
    )
    for name in filter(None, instants):
        if types.get(name) != TIMESTAMP:
            raise ContextfulError(f"`{table.name}` has no timestamp column `{name}`")


def check_writable(table: Table, columns: Columns) -> None:
    check_readable(table, columns)
    for column in columns:
        # spec: store.reconcile.key-widening
        if column.name in table.primary_key and column.type == FLOAT64:
            raise Refusal(
                "StoreKeyWidened",
                f"key `{column.name}` of `{table.name}` is Float64, whose values may round",
            )
