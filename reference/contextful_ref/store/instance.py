"""Opens DuckDB instances, for writers and readers alike.

Starting one costs more than a small verb's own work. A process that runs verbs as forks of itself
can pay once, with `prepare_spare`; each fork then takes its own copy of that instance.
"""

import os
from contextlib import suppress
from typing import Any

import duckdb

from contextful_ref.errors import ContextfulError

THREADS_VARIABLE = "CONTEXTFUL_ENGINE_THREADS"

# Left on, these would let a statement fetch an extension or read a Python variable as a table.
_CONFIGURATION: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_NO_THREADS: dict[str, Any] = {"threads": 1, "async_threads": 0}

_spares: list[duckdb.DuckDBPyConnection] = []
# Kept until the fork exits, because freeing an inherited instance copies its every page first.
_taken: list[duckdb.DuckDBPyConnection] = []


def open_instance() -> duckdb.DuckDBPyConnection:
    """An empty in-memory instance that works in UTC, and that nobody else in the process has."""
    threads = _chosen_threads()
    try:
        _taken.append(instance := _spares.pop())
    except IndexError:
        if threads is None:
            return _connect({})
        instance = _connect(_NO_THREADS)
    return instance.execute(_settings_for(threads))


def _chosen_threads() -> int | None:
    if not (chosen := os.environ.get(THREADS_VARIABLE)):
        return None
    if not (chosen.isdecimal() and len(chosen) <= 3 and int(chosen)):
        raise ContextfulError(f"{THREADS_VARIABLE} must be a whole number from 1 to 999")
    return int(chosen)


def _settings_for(threads: int | None) -> str:
    if threads is None:
        return "RESET threads; RESET async_threads"
    # With no thread for its I/O, a recursive CTE over files would wait for ever. That thread is
    # seldom woken if Parquet is not prefetched.
    if threads == 1:
        return "SET async_threads = 1; SET GLOBAL disable_parquet_prefetching = true"
    return f"SET threads = {threads}; SET async_threads = {threads - 1}"


def prepare_spare() -> None:
    """Open the instance that the next `open_instance` takes, with no thread for a fork to lose."""
    _spares.append(_connect(_NO_THREADS))


def flush_allocator() -> None:
    """Give what the engine has freed back to the kernel, as only an instance's closing does."""
    with suppress(duckdb.Error, MemoryError):
        duckdb.connect(config=_NO_THREADS).close()


def _connect(settings: dict[str, Any]) -> duckdb.DuckDBPyConnection:
    instance = duckdb.connect(config=_CONFIGURATION | settings)
    return instance.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
