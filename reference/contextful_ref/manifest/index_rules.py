"""What a table's indexes demand of its declaration and of its columns."""

from collections.abc import Mapping

from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.types import NULL, UTF8, ColumnType
from contextful_ref.manifest.blocks import Index, Table


def check_declared(table: Table) -> None:
    for index in table.indexes:
        # spec: store.index.declaration
        _check_keys(index)
    # spec: store.index.path-collision
    if len({index.directory.lower() for index in table.indexes}) < len(table.indexes):
        raise Refusal("StoreIndexPathCollision", f"two indexes of `{table.name}` share a directory")
    if table.indexes:
        id_column(table)


def _check_keys(index: Index) -> None:
    graph = (index.model, index.dim, index.metric, index.m, index.ef_construction, index.storage)
    if index.kind == "fulltext" and any(value is not None for value in graph):
        raise ContextfulError("a full-text index takes only `column`, `id_column` and `tokenizer`")
    if index.kind == "vector" and (not index.model or not index.dim or index.tokenizer):
        raise ContextfulError("a vector index needs `model` and `dim`, and takes no `tokenizer`")
    if index.breadth < index.links:
        raise ContextfulError("`ef_construction` is at least `m`")


def id_column(table: Table) -> str:
    key = table.primary_key[0] if len(table.primary_key) == 1 else None
    # Under valid time a key has a row for each period, so it identifies none of them.
    # spec: store.index.id-column
    default = None if table.valid_time else key
    named = {index.id_column or default for index in table.indexes}
    # spec: store.index.id-column-unresolved
    if len(named) > 1 or None in named or (table.valid_time and key in named):
        raise Refusal(
            "StoreIndexIdColumnUnresolved",
            f"the indexes of `{table.name}` need one `id_column` that tells its rows apart",
        )
    return str(named.pop())


def check_types(table: Table, types: Mapping[str, ColumnType]) -> None:
    """Refuse the columns whose types are known not to serve."""
    for index in table.indexes:
        indexed, ids = types.get(index.column, NULL), types.get(id_column(table), NULL)
        is_vector = indexed.is_vector and indexed.size == index.dim
        fits = indexed == NULL or (is_vector if index.kind == "vector" else indexed == UTF8)
        # spec: store.index.column-type
        if not fits or ids.kind not in ("null", "utf8", "int32", "int64"):
            name, found = (id_column(table), ids) if fits else (index.column, indexed)
            raise Refusal(
                "StoreIndexColumnType",
                f"`{name}` of `{table.name}` is {found.described}, which its index cannot use",
            )
