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

_spares: list[duckdb.DuckDBPyConnection] = []
# Kept until the fork exits, because freeing an inherited instance copies its every page first.
_taken: list[duckdb.DuckDBPyConnection] = []


def open_instance() -> duckdb.DuckDBPyConnection:
    """An empty in-memory instance that works in UTC, and that nobody else in the process has."""
    threads = _chosen_threads()
    try:
        spare = _spares.pop()
    except IndexError:
        return _connect(threads)
    _taken.append(spare)
    if threads == _threads(1):
        return spare
    steps = (
        f"SET {name} = {threads[name]}" if threads else f"RESET {name}" for name in _threads(1)
    )
    return spare.execute(";".join(steps))


def _chosen_threads() -> dict[str, int]:
    if not (chosen := os.environ.get(THREADS_VARIABLE)):
        return {}
    if not (chosen.isdecimal() and len(chosen) <= 3 and int(chosen)):
        raise ContextfulError(f"{THREADS_VARIABLE} must be a whole number from 1 to 999")
    return _threads(int(chosen))


def _threads(count: int) -> dict[str, int]:
    """With a count of one, the calling thread does all the work, and the engine starts no other."""
    return {"threads": count, "async_threads": count - 1}


def prepare_spare() -> None:
    """Open the instance that the next `open_instance` takes, with no thread for a fork to lose."""
    _spares.append(_connect(_threads(1)))


def flush_allocator() -> None:
    """Give what the engine has freed back to the kernel, as only an instance's closing does."""
    with suppress(duckdb.Error, MemoryError):
        duckdb.connect(config={**_threads(1)}).close()


def _connect(settings: dict[str, Any]) -> duckdb.DuckDBPyConnection:
    instance = duckdb.connect(config=_CONFIGURATION | settings)
    return instance.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
