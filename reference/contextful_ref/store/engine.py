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

from contextful_ref.base.disk import sync
from contextful_ref.base.errors import ContextfulError
from contextful_ref.base.quoting import literal
from contextful_ref.store.instance import open_instance

Engine = duckdb.DuckDBPyConnection

# A lookup by key decodes one whole row group, so this quarter of the engine's default makes it more
# than twice as cheap. Smaller groups slow scans.
_ROW_GROUP_ROWS = 32_768
# Giving up early on a dictionary for mostly distinct values saves a quarter of the write.
_ROWS_PER_DICTIONARY_VALUE = 8


@cache
def _instance(process: int) -> tuple[Engine, str]:
    """Starting the engine costs more than a small landing, so each process starts it once."""
    instance = open_instance()
    spill = tempfile.mkdtemp(prefix=f"contextful-{process}-")  # for rows that outgrow memory
    atexit.register(shutil.rmtree, spill, ignore_errors=True)
    # Input files change between landings, and parts are read only once.
    instance.execute(
        f"SET GLOBAL enable_external_file_cache = false; SET temp_directory = {literal(spill)}"
    )
    return instance, spill


def cursor() -> Engine:
    """A connection whose temporary tables are its own, and end with it."""
    return _instance(os.getpid())[0].cursor()


def close() -> None:
    """End the instance and its threads, as a process must before it forks."""
    instance, spill = _instance(os.getpid())
    _instance.cache_clear()
    instance.close()
    shutil.rmtree(spill, ignore_errors=True)


@contextmanager
def workspace() -> Iterator[Engine]:
    """A cursor whose errors are fit for the user."""
    try:
        with cursor() as engine:
            yield engine
    except duckdb.Error as error:
        raise ContextfulError(f"the SQL engine: {first_line(error)}") from None


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def one_row(engine: Engine, sql: str) -> tuple[Any, ...]:
    return engine.execute(sql).fetchall()[0]


def write_part(engine: Engine, select: str, path: Path, most_rows: int = _ROW_GROUP_ROWS) -> int:
    """Write the rows durably, and count them. Few `most_rows` spare it large dictionaries."""
    target = literal(str(path.absolute()))
    values = min(most_rows, _ROW_GROUP_ROWS) // _ROWS_PER_DICTIONARY_VALUE
    # spec: read.register.engine
    options = f"FORMAT parquet, DICTIONARY_SIZE_LIMIT {values}, ROW_GROUP_SIZE {_ROW_GROUP_ROWS}"
    (rows,) = one_row(engine, f"COPY ({select}) TO {target} ({options})")
    sync(path)
    sync(path.parent)
    return int(rows)
