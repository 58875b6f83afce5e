"""Reading a memory table through the caller's session."""

from collections.abc import Iterable, Sequence
from typing import Any

from contextful_ref.base.errors import Refusal
from contextful_ref.base.quoting import identifier, literal
from contextful_ref.base.types import parse_type
from contextful_ref.manifest.blocks import Manifest
from contextful_ref.manifest.memory import COLUMN_TYPES, DEAD_LETTER_SUFFIX
from contextful_ref.read.ceilings import Ceilings
from contextful_ref.read.relation import Relation
from contextful_ref.read.session import Session, asking_for

Record = dict[str, Any]


def tables_of_shape(manifest: Manifest, shape: str) -> list[str]:
    """In the order of their declaration."""
    return [name for name, table in manifest.memory.items() if table.shape == shape]


def is_memory(manifest: Manifest, name: str) -> bool:
    return name.removesuffix(DEAD_LETTER_SUFFIX) in manifest.memory or name in manifest.memory


def shaped(session: Session, name: str, shape: str, refusal: str) -> Relation:
    """The caller's relation for a table that must have `shape`. The grant is checked first."""
    with asking_for([name]):
        if session.holds(name) and session.manifest.shape_of(name) != shape:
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


class Statements:
    """Runs the server's own statements for one read, and keeps their texts for `internals`."""

    def __init__(self, session: Session, limits: Ceilings) -> None:
        self.session, self.limits = session, limits
        self.texts: list[str] = []

    def records(self, sql: str, relations: Sequence[Relation], shown_as: str = "") -> list[Record]:
        """Every row, whatever the row ceiling."""
        self.texts.append(shown_as or sql)
        stamped = [each.with_stamps() for each in relations]
        columns, rows = self.session.fetch(sql, stamped, self.limits._replace(rows=None))
        return [dict(zip(columns, row, strict=True)) for row in rows]


def among(column: str, values: Iterable[str]) -> str:
    return f"{column} IN ({', '.join(map(literal, values)) or 'NULL'})"
