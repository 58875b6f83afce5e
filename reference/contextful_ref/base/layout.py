"""Where a table's files live, and which names may become paths."""

import hashlib
import re
from urllib.parse import quote

from contextful_ref.base.errors import ContextfulError, Refusal

MANIFEST = "_manifest.json"
POINTER = "_pointer.json"
SCHEMA = "schema.json"
SPILL = "spill-"
GENERATION = ".generation"
COMMIT_LOCK = ".commit-lock"
FOLD_LOCK = ".fold-lock"
# spec: store.lay-out.table-directory
RUNS = "data/runs"
# spec: store.lay-out.table-directory
SNAPSHOTS = "data/snapshots"
COLLECTED = "data/collected"
REQUESTS = "requests"
LEDGER_SUFFIX = "__requests"

MAX_TABLE_NAME_BYTES = 255
_MAX_DIRECTORY_NAME = 200

_TABLE_SEGMENT = re.compile(r"[^./\\\x00-\x1f\x7f\ud800-\udfff][^/\\\x00-\x1f\x7f\ud800-\udfff]*")
_OWN_ENTRIES = (POINTER, SCHEMA, RUNS, SNAPSHOTS, COLLECTED)


def table_directory(table: str) -> str:
    # spec: store.lay-out.table-directory
    return f"tables/{table}"


def part_name(number: int) -> str:
    # spec: store.lay-out.part-name
    return f"part-{number:05}.parquet"


def partition_directory(column: str, value: str | None) -> str:
    escaped = "__HIVE_DEFAULT_PARTITION__" if value is None else quote(value, safe="")
    name = f"{quote(column, safe='')}={escaped}"
    if len(name) <= _MAX_DIRECTORY_NAME:
        return name
    return f"{name[:_MAX_DIRECTORY_NAME]}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def is_segment(text: str, longest: int) -> bool:
    """Whether a project, run or node may use `text` as a directory name."""
    fits = re.fullmatch(r"[A-Za-z0-9._-]+", text) is not None and len(text) <= longest
    return fits and text not in (".", "..")


def is_table_name(name: str) -> bool:
    """Whether `name` has a directory of its own: under `tables/`, and in no other table's data."""
    segments = name.split("/")
    if len(segments) > 1 and any(f"/{entry}/" in f"{name.lower()}/" for entry in _OWN_ENTRIES):
        return False
    valid = all(map(_TABLE_SEGMENT.fullmatch, segments))
    return valid and len(name.encode()) <= MAX_TABLE_NAME_BYTES


def check_table_name(name: str) -> None:
    # spec: store.reserve.table-name, store.reserve.table-namespaces
    if name.lower().split("/")[0] in ("_runs", "_items", "_visibility"):
        raise Refusal("StoreReservedTableName", f"`{name}` is in one of the engine's namespaces")
    # spec: store.reserve.ledger-suffix
    if name.lower().endswith(LEDGER_SUFFIX):
        raise Refusal("StoreReservedTableName", f"`{name}` ends as a request ledger's name does")
    if not is_table_name(name):
        raise ContextfulError(
            f"{name!r} cannot name a table: use at most {MAX_TABLE_NAME_BYTES} bytes, in segments "
            "joined by `/` that are not empty, start with no dot, hold no backslash or control "
            f"character, and are none of {', '.join(_OWN_ENTRIES)}"
        )
