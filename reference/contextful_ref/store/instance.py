"""Opens DuckDB instances, for writers and readers alike.

Starting one costs more than a small verb's own work. A process that runs verbs as forks of itself
can pay once, with `prepare_spare`; each fork then takes its own copy of that instance.
"""

from typing import Any

import duckdb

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
    try:
        spare = _spares.pop()
    except IndexError:
        return _connect({})
    _taken.append(spare)
    return spare.execute("RESET threads; RESET async_threads")


def prepare_spare() -> None:
    """Open the instance that the next `open_instance` takes, with no thread for a fork to lose."""
    _spares.append(_connect({"threads": 1, "async_threads": 0}))


def _connect(settings: dict[str, Any]) -> duckdb.DuckDBPyConnection:
    instance = duckdb.connect(config=_CONFIGURATION | settings)
    return instance.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
