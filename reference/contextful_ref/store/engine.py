"""The SQL engine as writers use it, apart from the one that answers callers."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import duckdb

from contextful_ref.errors import ContextfulError
from contextful_ref.quoting import literal
from contextful_ref.store.disk import sync

Engine = duckdb.DuckDBPyConnection


@cache
def _instance(process: int) -> Engine:
    """Starting the engine costs more than a small landing, so each process starts it once."""
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        # Input files change between landings, and parts are read only once.
        "enable_external_file_cache": False,
        # Rows that outgrow memory spill here.
        "temp_directory": tempfile.mkdtemp(prefix=f"contextful-{process}-"),
    }
    instance = duckdb.connect(config=settings)
    atexit.register(shutil.rmtree, settings["temp_directory"], ignore_errors=True)
    instance.execute("SET GLOBAL TimeZone = 'UTC'")
    return instance


@contextmanager
def workspace() -> Iterator[Engine]:
    """A connection whose temporary tables are its own, and end with it."""
    try:
        with _instance(os.getpid()).cursor() as engine:
            engine.execute("SET enable_progress_bar = false")
            yield engine
    except duckdb.Error as error:
        raise ContextfulError(f"the SQL engine: {first_line(error)}") from None


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def one_row(engine: Engine, sql: str) -> tuple[Any, ...]:
    return engine.execute(sql).fetchall()[0]


def write_part(engine: Engine, select: str, path: Path) -> int:
    """Write the rows durably, and count them."""
    target = literal(str(path.absolute()))
    # Giving up early on a dictionary for mostly distinct values saves a quarter of the write.
    options = "FORMAT parquet, DICTIONARY_SIZE_LIMIT 4096"
    (rows,) = one_row(engine, f"COPY ({select}) TO {target} ({options})")
    sync(path)
    sync(path.parent)
    return int(rows)
