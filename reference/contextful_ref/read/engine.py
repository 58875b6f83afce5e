"""The SQL engine as readers use it: a DuckDB instance, and the connections that run statements."""

import glob
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import duckdb
import msgspec
from duckdb.sqltypes import DuckDBPyType

from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.layout import SPILL
from contextful_ref.base.quoting import identifier, literal, lowercase
from contextful_ref.read import cells, footprint, syntax
from contextful_ref.store import engine as writers
from contextful_ref.store import integrity
from contextful_ref.store.engine import open_instance


class Fetched(NamedTuple):
    columns: list[str]
    rows: list[cells.Row]


class EngineLimits(NamedTuple):
    """What sorts and joins may hold in memory, and the folder in which they put the rest."""

    spills: Path
    memory_bytes: int | None = None


class Engine(Protocol):
    def connect(self) -> "Connection": ...


class ConfinedEngine:
    """An instance of its own, which reaches only the store."""

    def __init__(self, store_root: Path, limits: EngineLimits) -> None:
        self._hidden_paths = _spellings(store_root)
        self._database = open_instance()
        self._spill = _set_limits(self._database, limits)
        directories = (literal(path + os.sep) for path in self._hidden_paths)
        self._database.execute(
            "SET GLOBAL errors_as_json = true; SET GLOBAL parquet_metadata_cache = true;"
            # This only backs up the guard: the store itself stays readable in full.
            f"SET allowed_directories = [{', '.join(directories)}];"
            "SET enable_external_access = false; SET lock_configuration = true"
        )

    def connect(self) -> "Connection":
        return Connection(self._database.cursor(), self._hidden_paths, self._spill)


class UnconfinedEngine:
    """The instance that the process's writers share. No caller's SQL may run in it."""

    def __init__(self, store_root: Path | None = None, limits: EngineLimits | None = None) -> None:
        self._hidden_paths = _spellings(store_root) if store_root else set()
        self._spill = _set_limits(writers.cursor(), limits) if limits else ""

    def connect(self) -> "Connection":
        cursor = writers.cursor().execute("SET SESSION errors_as_json = true")
        return Connection(cursor, self._hidden_paths, self._spill)


def _set_limits(database: duckdb.DuckDBPyConnection, limits: EngineLimits) -> str:
    # The engine makes this folder when it needs it. Its default is in the working directory.
    spill = str(limits.spills / f"{SPILL}{os.urandom(8).hex()}")
    limit = f"SET memory_limit = '{limits.memory_bytes} bytes'" if limits.memory_bytes else ""
    database.execute(f"SET temp_directory = {literal(spill)}; {limit}")
    return spill


def _spellings(path: Path) -> set[str]:
    """The engine checks, and quotes, a path both as a pattern and as the file that it matched."""
    return {str(path), glob.escape(str(path))}


class Connection:
    """Runs one statement at a time. Its views are temporary, so no other connection sees them."""

    def __init__(
        self, cursor: duckdb.DuckDBPyConnection, hidden_paths: set[str], spill: str
    ) -> None:
        self._cursor = cursor
        self._spill = spill
        self._hidden_paths = hidden_paths
        self._views: dict[str, str] = {}
        self._parser_prepared = False
        self.interrupt = cursor.interrupt
        self.close = cursor.close

    def parse(self, text: str) -> syntax.Outline:
        syntax.check_size(text)
        if "\0" in text:
            return syntax.Outline(text, error="it holds a NUL character")
        with self._plain_errors():
            if not self._parser_prepared:
                self._cursor.execute(
                    "PREPARE parse AS "
                    "SELECT json_serialize_sql($1::VARCHAR, skip_null := true, skip_empty := true)"
                )
                self._parser_prepared = True
            # spec: read.guard.engine-own-parse
            serialized = self._cursor.execute(f"EXECUTE parse({literal(text)})").fetchall()[0][0]
        return syntax.outline(text, serialized)

    def unparse(self, statement: syntax.Node) -> str:
        tree = msgspec.json.encode({"error": False, "statements": [{"node": statement}]})
        return str(
            self.fetch("SELECT json_deserialize_sql($tree)", {"tree": tree.decode()}).rows[0][0]
        )

    def count_statements(self, text: str) -> int:
        with self._plain_errors():
            return len(self._cursor.extract_statements(text))

    def register(self, name: str, sql: str, hides_nothing: bool = False) -> None:
        """Make `name` mean `sql`. A view is reused only while its text is the same."""
        key = lowercase(name)
        # spec: read.register.connection-views, read.cache.change-misses, read.cache.session-pool
        if self._views.get(key) != sql:
            # A secure view keeps the caller's expressions, and so their errors, off hidden rows.
            # It also keeps statistics from the planner, so it is spared where nothing is hidden.
            # spec: read.guard.errors-quote-no-hidden-value
            kind = "VIEW" if hides_nothing else "SECURE VIEW"
            # Each statement binds the view afresh, so binding it here too would be wasted.
            view = f"{kind} {identifier(name)} WITH (DEFER_BINDING)"
            self.execute(f"CREATE OR REPLACE TEMP {view} AS {sql}")
            self._views[key] = sql

    def execute(self, sql: str) -> None:
        with self._plain_errors():
            self._cursor.execute(sql)

    def fetch(
        self, sql: str, bindings: Mapping[str, object] | None = None, most: int | None = None
    ) -> Fetched:
        """Run a statement and return up to `most` rows, as JSON cells."""
        with self._plain_errors():
            columns, types, rows = self._fetch(sql, bindings, most)
            try:
                return Fetched(columns, cells.encode_rows(types, rows))
            except cells.Inexact:
                casts = (f"#{n}::{cells.exact_type(each)}" for n, each in enumerate(types, 1))
                exact = f"SELECT {', '.join(casts)} FROM {syntax.as_subquery(sql)}"
                _, _, rows = self._fetch(exact, bindings, most)
                return Fetched(columns, cells.encode_rows(types, rows))

    def arrays(self, sql: str) -> list[Any]:
        """Run a statement of the server's own, and return a numpy array for each column."""
        with self._plain_errors():
            return list(self._cursor.execute(sql).fetchnumpy().values())

    def _fetch(
        self, sql: str, bindings: Mapping[str, object] | None, most: int | None
    ) -> tuple[list[str], list[DuckDBPyType], list[cells.Row]]:
        result = self._cursor.execute(sql, bindings or None)
        columns = result.description
        # spec: read.respond.one-response-shape
        rows: list[cells.Row] = [*(result.fetchmany(most) if most else result.fetchall())]
        result.abort()
        # spec: read.respond.repeated-column-names
        return [column[0] for column in columns], [column[1] for column in columns], rows

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.OutOfMemoryException, MemoryError):
            raise footprint.exhausted() from None
        except duckdb.Error as error:
            raise self._rewritten(error) from None

    def _rewritten(self, error: duckdb.Error) -> ContextfulError:
        kind, _, message = str(error).partition(": ")
        try:
            message = msgspec.json.decode(message)["exception_message"]
        except (msgspec.DecodeError, TypeError, KeyError):
            kind, message = "Error", str(error)
        if isinstance(error, duckdb.CatalogException):
            # The further lines suggest names from the catalog, or how to load an extension.
            message = message.partition("\n")[0]
            if message.endswith(" extension."):
                return Refusal("ExtensionAutoloadRefused", message)
        if self._spill and self._spill in message:
            return ContextfulError("the statement outgrew memory, and the disk has no room for it")
        # spec: read.guard.errors-name-no-internals
        if any(path in message for path in self._hidden_paths):
            return integrity.unavailable()
        return ContextfulError(f"the SQL engine: {kind}: {message}")
