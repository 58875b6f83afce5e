"""Opens DuckDB instances, and keeps the one that a process's writers share."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import duckdb

from contextful_ref.base.disk import sync
from contextful_ref.base.errors import ContextfulError
from contextful_ref.base.quoting import literal

Cursor = duckdb.DuckDBPyConnection

THREADS_VARIABLE = "CONTEXTFUL_ENGINE_THREADS"

# Left on, these would let a statement fetch an extension or read a Python variable as a table.
_CONFIGURATION: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
# A lookup by key decodes one whole row group, so this quarter of the engine's default makes it more
# than twice as cheap. Smaller groups slow scans.
_ROW_GROUP_ROWS = 32_768
# Giving up early on a dictionary for mostly distinct values saves a quarter of the write.
_ROWS_PER_DICTIONARY_VALUE = 8


def open_instance() -> duckdb.DuckDBPyConnection:
    """An empty in-memory instance that works in UTC, and that nobody else in the process has."""
    instance = duckdb.connect(config=_CONFIGURATION | _thread_settings())
    return instance.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")


def _thread_settings() -> dict[str, int]:
    if not (chosen := os.environ.get(THREADS_VARIABLE)):
        return {}
    if not (chosen.isdecimal() and len(chosen) <= 3 and int(chosen)):
        raise ContextfulError(f"{THREADS_VARIABLE} must be a whole number from 1 to 999")
    # With no thread for its I/O, a recursive CTE over files would wait for ever.
    return {"threads": int(chosen), "async_threads": max(int(chosen) - 1, 1)}


def flush_allocator() -> None:
    """Give what the engine has freed back to the kernel, as only an instance's closing does."""
    with suppress(duckdb.Error, MemoryError):
        duckdb.connect(config={"threads": 1, "async_threads": 0}).close()


@cache
def _shared_instance() -> duckdb.DuckDBPyConnection:
    """Starting the engine costs more than a small landing, so each process starts it once."""
    instance = open_instance()
    spill = tempfile.mkdtemp(prefix=f"contextful-{os.getpid()}-")  # for rows that outgrow memory
    atexit.register(shutil.rmtree, spill, ignore_errors=True)
    # Input files change between landings, and parts are read only once.
    return instance.execute(
        f"SET GLOBAL enable_external_file_cache = false; SET temp_directory = {literal(spill)}"
    )


def cursor() -> Cursor:
    """A connection whose temporary tables are its own, and end with it."""
    return _shared_instance().cursor()


@contextmanager
def workspace() -> Iterator[Cursor]:
    """A cursor whose errors are fit for the user."""
    try:
        with cursor() as engine:
            yield engine
    except duckdb.Error as error:
        raise ContextfulError(f"the SQL engine: {first_line(error)}") from None


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def one_row(engine: Cursor, sql: str) -> tuple[Any, ...]:
    return engine.execute(sql).fetchall()[0]


def write_part(engine: Cursor, select: str, path: Path, most_rows: int = _ROW_GROUP_ROWS) -> int:
    """Write the rows durably, and count them. Few `most_rows` spare it large dictionaries."""
    target = literal(str(path.absolute()))
    values = min(most_rows, _ROW_GROUP_ROWS) // _ROWS_PER_DICTIONARY_VALUE
    # spec: read.register.engine
    options = f"FORMAT parquet, DICTIONARY_SIZE_LIMIT {values}, ROW_GROUP_SIZE {_ROW_GROUP_ROWS}"
    (rows,) = one_row(engine, f"COPY ({select}) TO {target} ({options})")
    sync(path)
    sync(path.parent)
    return int(rows)
