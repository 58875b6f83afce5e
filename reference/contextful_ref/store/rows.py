"""What a table reads as: which files count, and the SELECT that turns them into rows."""

import glob
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from contextful_ref.base.clock import SECOND, format_instant, parse_duration
from contextful_ref.base.errors import Refusal
from contextful_ref.base.quoting import identifier, literal
from contextful_ref.base.types import JSON, NULL, UTF8, ColumnType
from contextful_ref.manifest.blocks import RetainRows, Table
from contextful_ref.manifest.schema import Columns, check_readable, types_by_name
from contextful_ref.store.records import Commit, Run, Snapshot
from contextful_ref.store.state import TableState

_KINDS_THAT_PARQUET_KEEPS = ("boolean", "int32", "int64", "float64", "utf8", "timestamp", "date")


@dataclass(frozen=True)
class Files:
    """A snapshot and the runs on top of it. A run has at most one part."""

    snapshot: Snapshot | None = None
    runs: tuple[Run, ...] = ()

    @property
    def commits(self) -> tuple[Commit, ...]:
        return (self.snapshot, *self.runs) if self.snapshot else self.runs

    @property
    def paths(self) -> list[str]:
        # spec: store.reconcile.explicit-file-list
        return sorted(path for commit in self.commits for path in commit.paths)

    @property
    def row_count(self) -> int:
        """Rows in the files, before any is superseded or expired."""
        return sum(commit.row_count for commit in self.commits)

    @property
    def part_bytes(self) -> int:
        return sum(commit.part_bytes for commit in self.commits)


def choose_files(table: Table, state: TableState, as_of: int | None = None) -> Files:
    # spec: store.bound-time.unbounded-latest
    files = Files(state.snapshot, state.unfolded) if as_of is None else _files_as_of(state, as_of)
    # spec: store.declare.replace-frontier
    if table.write_mode == "replace":
        return _from_newest_replacement(files)
    return files


def _files_as_of(state: TableState, as_of: int) -> Files:
    # spec: store.bound-time.as-of, store.fold.supersedes
    snapshot = next((kept for kept in state.snapshots if kept.instant <= as_of), None)
    successor = next((kept for kept in reversed(state.snapshots) if kept.instant > as_of), None)
    if snapshot and state.is_model and successor and successor.parent != snapshot.snapshot_id:
        raise Refusal(
            "StoreAsOfUnretained",
            f"the builds of `{snapshot.table}` before {successor.created_at} have been collected",
        )
    # spec: store.bound-time.as-of-unretained
    if snapshot is None and (oldest := state.history_start):
        raise Refusal(
            "StoreAsOfUnretained",
            f"the history of `{oldest.table}` before {oldest.created_at} has been collected",
        )
    # spec: store.bound-time.as-of
    return Files(snapshot, tuple(run for run in state.runs_after(snapshot) if run.instant <= as_of))


def _from_newest_replacement(files: Files) -> Files:
    runs = sorted(files.runs, key=lambda run: (run.instant, run.run_id))
    for position in reversed(range(len(runs))):
        # spec: store.declare.empty-replacement, store.declare.empty-run
        if runs[position].parts or runs[position].replace_frontier:
            return Files(None, tuple(runs[position:]))
    return files


def rows_sql(root: Path, table: Table, state: TableState, files: Files) -> str:
    """The table's rows, in exactly the schema's columns.

    Under `retain_rows` the text stays the same while its answer follows the engine's clock.
    """
    rows = latest_rows_sql(root, table, state, files)
    # spec: store.bound-time.row-age-cutoff
    if table.retain_rows and files.row_count:
        return f"SELECT * FROM ({rows}) WHERE {retained_sql(table.retain_rows, 'now()')}"
    return rows


def latest_rows_sql(root: Path, table: Table, state: TableState, files: Files) -> str:
    """The rows after union and dedup, before any expires."""
    # Files written under one schema are read by one scan, which spares the engine from opening
    # every file to learn its columns.
    groups: dict[Columns, list[str]] = {}
    for commit in files.commits:
        if commit.parts:
            groups.setdefault(commit.columns, []).extend(commit.paths)
    # spec: store.declare.empty-run
    if not groups:
        return f"SELECT {_projection((), state.columns)} WHERE false"
    check_readable(table, state.columns)
    # spec: store.declare.unkeyed-union
    union = " UNION ALL ".join(
        f"SELECT {_projection(stored, state.columns)} FROM {scan_sql(root, paths)}"
        for stored, paths in groups.items()
    )
    if not table.primary_key or _already_unique(table, files):
        return union
    key = ", ".join(map(identifier, row_key(table)))
    # spec: store.declare.dedup-view
    ranking = dict.fromkeys((table.order_by, "_ingested_at", "_run_id", "_row_seq"))
    # spec: store.declare.dedup-view
    order = ", ".join(f"{identifier(name)} DESC NULLS LAST" for name in ranking)
    window = f"row_number() OVER (PARTITION BY {key} ORDER BY {order})"
    return f"SELECT * FROM ({union}) QUALIFY {window} = 1"


def row_key(table: Table) -> tuple[str, ...]:
    """The columns on which one row supersedes another; a vintage table's end with availability."""
    if not table.primary_key:
        return ()
    # spec: store.bound-time.interval-rows, store.fold.valid-time-line
    period = (table.valid_time.from_,) if table.valid_time else ()
    # spec: store.available-time.vintage-dedup-key
    release = (table.available_time.column,) if table.available_time else ()
    return (*dict.fromkeys(table.primary_key + period), *release)


def _already_unique(table: Table, files: Files) -> bool:
    if files.snapshot is None or any(run.parts for run in files.runs):
        return False
    return files.snapshot.primary_key == row_key(table)


def retained_sql(retention: RetainRows, now: str) -> str:
    seconds = parse_duration(retention.age) // SECOND
    # spec: store.bound-time.row-age-cutoff
    return f"{identifier(retention.column)} >= {now} - to_seconds({seconds})"


def instant_sql(instant: int) -> str:
    return f"TIMESTAMPTZ {literal(format_instant(instant))}"


def path_sql(path: Path) -> str:
    """`path` for one of the engine's readers, which take every path as a pattern."""
    return literal(glob.escape(str(path.absolute())))


def scan_sql(root: Path, paths: Iterable[str]) -> str:
    listed = ", ".join(path_sql(root / path) for path in paths)
    return f"read_parquet([{listed}], hive_partitioning = false)"


def _projection(stored: Columns, schema: Columns) -> str:
    types = types_by_name(stored)
    # spec: store.reconcile.union-by-name, store.reconcile.no-invented-column
    cells = (_cell(identifier(c.name), types.get(c.name, NULL), c.type) for c in schema)
    return ", ".join(cells)


def _cell(name: str, stored: ColumnType, wanted: ColumnType) -> str:
    # The engine plans a view afresh for each statement, so each needless cast costs every read.
    if stored == wanted and wanted.kind in _KINDS_THAT_PARQUET_KEEPS:
        return name
    return f"CAST({_widened(name, stored, wanted)} AS {wanted.sql}) AS {name}"


def _widened(value: str, stored: ColumnType, wanted: ColumnType, depth: int = 0) -> str:
    """Do for `value` what a cast would not: add missing fields, and quote text that became JSON."""
    if stored == NULL:
        return "NULL"
    if (stored, wanted) == (UTF8, JSON):
        return f"to_json({value})"
    if stored == wanted or not wanted.is_nested:
        return value
    if wanted.kind == "struct":
        types = types_by_name(stored.fields)
        members = (
            f"{identifier(field.name)} := "
            + _widened(
                f"({value})[{literal(field.name)}]", types.get(field.name, NULL), field.type, depth
            )
            for field in wanted.fields
        )
        return f"CASE WHEN {value} IS NOT NULL THEN struct_pack({', '.join(members)}) END"
    item = f"_item{depth}"
    each = f"lambda {item}: {_widened(item, stored.element, wanted.element, depth + 1)}"
    if wanted.kind == "list":
        return f"list_transform({value}, {each})"
    return f"map(map_keys({value}), list_transform(map_values({value}), {each}))"
