"""The SQL engine as writers use it: one private instance for each landing or fold."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from contextful_ref.errors import ContextfulError
from contextful_ref.quoting import literal
from contextful_ref.store.disk import sync

Engine = duckdb.DuckDBPyConnection


@contextmanager
def workspace() -> Iterator[Engine]:
    """An engine that spills to the system's temporary directory when rows outgrow memory."""
    with tempfile.TemporaryDirectory(prefix="contextful-") as spill:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": spill,
        }
        try:
            with duckdb.connect(config=settings) as engine:
                engine.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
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
    (rows,) = one_row(engine, f"COPY ({select}) TO {target} (FORMAT parquet)")
    sync(path)
    sync(path.parent)
    return int(rows)
