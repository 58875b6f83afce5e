"""Reading a memory table through the caller's session."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from contextful_ref.base.errors import Refusal
from contextful_ref.base.quoting import identifier, literal
from contextful_ref.base.types import parse_type
from contextful_ref.manifest.blocks import Manifest
from contextful_ref.manifest.memory import COLUMN_TYPES, DEAD_LETTER_SUFFIX
from contextful_ref.read.ceilings import Ceilings
from contextful_ref.read.relation import Relation
from contextful_ref.read.session import Session

Record = dict[str, Any]


def shape_of(manifest: Manifest, name: str) -> str | None:
    return manifest.memory[name].shape if name in manifest.memory else None


def tables_of_shape(manifest: Manifest, shape: str) -> list[str]:
    """In the order of their declaration."""
    return [name for name, table in manifest.memory.items() if table.shape == shape]


def is_memory(manifest: Manifest, name: str) -> bool:
    return name.removesuffix(DEAD_LETTER_SUFFIX) in manifest.memory or name in manifest.memory


def shaped(session: Session, name: str, shape: str, refusal: str) -> Relation:
    """The caller's relation for a table that must have `shape`. The grant is checked first."""
    session.named.add(name)
    if session.holds(name) and shape_of(session.reader.project.manifest, name) != shape:
        raise Refusal(refusal, f"`{name}` does not have the shape {shape}")
    return session.relation(session.stored(name))


def rows_of(relation: Relation, columns: Iterable[str]) -> str:
    """A subquery with these columns, of which any that has not landed yet is null."""
    present = {column.name for column in relation.restriction.columns} - relation.hidden
    cells = (
        identifier(name)
        if name in present or name in ("_ingested_at", "_commit_seq")
        else f"NULL::{parse_type(COLUMN_TYPES.get(name, 'utf8')).sql} AS {identifier(name)}"
        for name in columns
    )
    return f"(SELECT {', '.join(cells)} FROM {identifier(relation.name)})"


def records(
    session: Session, sql: str, relations: Sequence[Relation], limits: Ceilings
) -> list[Record]:
    """Every row of a statement of the server's own, whatever the row ceiling."""
    # The stamps order rows even where a horizon keeps them out of the answer.
    stamped = [replace(each, hidden=frozenset()) for each in relations]
    session.statements.append(sql)
    columns, rows = session.fetch(sql, stamped, limits._replace(rows=None))
    return [dict(zip(columns, row, strict=True)) for row in rows]


def among(column: str, values: Iterable[str]) -> str:
    return f"{column} IN ({', '.join(map(literal, values)) or 'NULL'})"
