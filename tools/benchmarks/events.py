"""The invented table of a million events, and the statements that the timed groups ask of it."""

from collections.abc import Callable
from pathlib import Path

import duckdb

ROWS = 1_000_000
TENANTS = 50
WARM_ROUNDS = 10

_EVENTS = f"""
    SELECT i AS id,
           'tenant-' || i % {TENANTS} AS tenant,
           ['view', 'click', 'order', 'refund', 'review'][(hash(i) % 5)::INTEGER + 1] AS kind,
           (hash(i, 1) % 100000)::INTEGER AS cents,
           (hash(i, 2) % 1000) / 1000 AS score,
           'note ' || hash(i, 3) AS note
    FROM range($rows) AS numbers(i)
"""
_SELECT = "SELECT id, tenant, kind, cents, score, note FROM events"

# Takes a number that is new in every round, so that no cache of texts or results can answer.
Work = Callable[[int], str]


def write_events(folder: Path, rows: int = ROWS) -> Path:
    path = folder / "events.parquet"
    select = _EVENTS.replace("$rows", str(rows))
    duckdb.execute(f"COPY ({select}) TO ? (FORMAT parquet)", [str(path)])
    return path


def constant(number: int) -> str:
    return f"SELECT {number} AS n"


def point_lookup(number: int) -> str:
    return f"{_SELECT} WHERE id = {number}"


def page(span: int) -> Work:
    return lambda start: f"{_SELECT} WHERE id >= {start} AND id < {start + span} ORDER BY id"


def aggregate(number: int) -> str:
    return (
        "SELECT kind, count(*) AS events, sum(cents) AS cents FROM events"
        f" WHERE id <> {number} GROUP BY kind ORDER BY kind"
    )
