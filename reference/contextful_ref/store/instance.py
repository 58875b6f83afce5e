"""Opens DuckDB instances, for writers and readers alike."""

import os
from contextlib import suppress
from typing import Any

import duckdb

from contextful_ref.base.errors import ContextfulError

THREADS_VARIABLE = "CONTEXTFUL_ENGINE_THREADS"

# Left on, these would let a statement fetch an extension or read a Python variable as a table.
_CONFIGURATION: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_NO_THREADS: dict[str, Any] = {"threads": 1, "async_threads": 0}


def open_instance() -> duckdb.DuckDBPyConnection:
    """An empty in-memory instance that works in UTC, and that nobody else in the process has."""
    if (threads := _chosen_threads()) is None:
        return _connect({})
    # With no thread for its I/O, a recursive CTE over files would wait for ever.
    return _connect({"threads": threads, "async_threads": max(threads - 1, 1)})


def _chosen_threads() -> int | None:
    if not (chosen := os.environ.get(THREADS_VARIABLE)):
        return None
    if not (chosen.isdecimal() and len(chosen) <= 3 and int(chosen)):
        raise ContextfulError(f"{THREADS_VARIABLE} must be a whole number from 1 to 999")
    return int(chosen)


def flush_allocator() -> None:
    """Give what the engine has freed back to the kernel, as only an instance's closing does."""
    with suppress(duckdb.Error, MemoryError):
        duckdb.connect(config=_NO_THREADS).close()


def _connect(settings: dict[str, Any]) -> duckdb.DuckDBPyConnection:
    instance = duckdb.connect(config=_CONFIGURATION | settings)
    return instance.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
