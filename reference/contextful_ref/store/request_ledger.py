"""A table's request ledger: the outbound requests that its runs made.

A ledger file counts only while a manifest names it, so it commits in the same step as its run. A
fold merges the files so far into one that its snapshot names.
"""

from pathlib import Path

from contextful_ref.base import layout
from contextful_ref.base.quoting import identifier
from contextful_ref.base.types import Column, parse_type
from contextful_ref.store.rows import scan_sql
from contextful_ref.store.state import TableState

SUFFIX = layout.LEDGER_SUFFIX

COLUMNS = tuple(
    Column(name, parse_type(spelling))
    for name, spelling in {
        "run_id": "utf8",
        "batch_seq": "int32",
        "request_id": "utf8",
        "vendor_request_id": "utf8",
        "connector": "utf8",
        "method": "utf8",
        "url_host": "utf8",
        "status_code": "int32",
        "started_at": "timestamp",
        "duration_ms": "int64",
    }.items()
)


def ledger_paths(state: TableState) -> list[str]:
    """The files that hold the ledger now, relative to the store root."""
    return [path for commit in (*state.snapshots[:1], *state.unfolded) for path in commit.ledgers]


def ledger_sql(root: Path, state: TableState) -> str:
    """The ledger's rows, in exactly `COLUMNS`. The text changes whenever the rows do."""
    if paths := ledger_paths(state):
        return f"SELECT * FROM {scan_sql(root, paths)}"
    nulls = (f"CAST(NULL AS {column.type.sql}) AS {identifier(column.name)}" for column in COLUMNS)
    return f"SELECT {', '.join(nulls)} WHERE false"
