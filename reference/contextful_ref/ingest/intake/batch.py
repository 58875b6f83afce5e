"""A file's rows, staged in the engine, and the checks that every format shares."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from contextful_ref.base.errors import ContextfulError
from contextful_ref.base.quoting import identifier
from contextful_ref.base.types import Column, ColumnType, incompatible
from contextful_ref.ingest.intake.values import Conversion
from contextful_ref.manifest.schema import ENGINE_OWNED, Columns, check_column_names
from contextful_ref.store.engine import Cursor, one_row

MAX_COLUMNS = 4096
MAX_LINE_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Hints:
    """What is known of the columns before any value is read."""

    declared: Mapping[str, ColumnType]
    stored: Mapping[str, ColumnType]


@dataclass(frozen=True)
class Field:
    """A producer's column: `source` in the table `staged`, and its way to the column's type."""

    column: Column
    source: str
    conversion: Conversion


def staged_names(names: Iterable[str]) -> dict[str, str]:
    """Staged columns are named by position, so that none can hide the table's `rowid`."""
    names = list(names)
    if len(names) > MAX_COLUMNS:
        raise ContextfulError(f"the file has more than {MAX_COLUMNS} columns")
    check_column_names(names)
    # spec: store.reserve.injected
    return {name: f"c{place}" for place, name in enumerate(names) if name not in ENGINE_OWNED}


def stage(engine: Cursor, select: str) -> int:
    """Make the table `staged`, and count its rows."""
    return int(one_row(engine, f"CREATE TEMP TABLE staged AS {select}")[0])


@dataclass(frozen=True)
class Batch:
    engine: Cursor
    fields: list[Field]
    staged_count: int
    locate: Callable[[int], str]  # names a row's place in the file, given its position from 0
    warnings: list[str] = dataclasses.field(default_factory=list)
    kept: str = "true"  # which staged rows belong to the batch

    @property
    def columns(self) -> Columns:
        return tuple(field.column for field in self.fields)

    @property
    def names(self) -> set[str]:
        return {field.column.name for field in self.fields}

    def renamed(self, names: Mapping[str, str]) -> "Batch":
        fields = [
            Field(Column(names[name], each.column.type), each.source, each.conversion)
            if (name := each.column.name) in names
            else each
            for each in self.fields
        ]
        return dataclasses.replace(self, fields=fields)

    def without(self, positions: list[int]) -> "Batch":
        """The batch less some rows; the others keep their positions."""
        if not positions:
            return self
        self.engine.execute(
            "CREATE OR REPLACE TEMP TABLE dropped AS SELECT unnest(string_split($1, ','))::BIGINT",
            [",".join(map(str, positions))],
        )
        return dataclasses.replace(self, kept="rowid NOT IN (FROM dropped)")

    @cached_property
    def row_count(self) -> int:
        if self.kept == "true":
            return self.staged_count
        return int(one_row(self.engine, f"SELECT count(*) FROM staged WHERE {self.kept}")[0])

    @property
    def select(self) -> str:
        """The typed rows. A table keeps its rows in file order, which `rowid` numbers."""
        values = [
            f"CAST({field.conversion.value} AS {field.column.type.sql}) "
            f"AS {identifier(field.column.name)}"
            for field in self.fields
        ]
        # spec: store.reserve.row-seq
        values.append("rowid AS _row_seq")
        return f"SELECT {', '.join(values)} FROM staged WHERE {self.kept}"

    def first_row(self, condition: str, source: str) -> str | None:
        """The place and value of the first row that meets `condition`, if any does."""
        found = self.engine.execute(
            f"SELECT rowid, left(CAST({source} AS VARCHAR), 80) FROM staged "
            f"WHERE {condition} LIMIT 1"  # the engine keeps a table's order
        ).fetchall()
        if not found:
            return None
        position, value = found[0]
        return f"{self.locate(position)} has " + ("no value" if value is None else repr(value))

    def check_values(self) -> None:
        for field in self.fields:
            fits = field.conversion.fits
            # spec: store.reconcile.incompatible, store.reconcile.typed-landing
            if fits != "true" and (mismatch := self.first_row(f"NOT {fits}", field.source)):
                name, described = field.column.name, field.column.type.described
                raise incompatible(f"column `{name}` is {described}, but {mismatch}")
