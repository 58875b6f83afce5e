"""The rows that one erasure takes, gathered by citation in a temporary table."""

import json
from collections.abc import Iterable
from functools import partial

from contextful_ref.base.quoting import identifier, literal, lowercase
from contextful_ref.base.types import Column
from contextful_ref.erasure.selectors import Match, unsupported
from contextful_ref.frontier.verification import Index
from contextful_ref.manifest.blocks import Table
from contextful_ref.manifest.project import Project
from contextful_ref.policy.pepper import load_pepper
from contextful_ref.store.engine import Cursor, one_row
from contextful_ref.store.rows import Files, choose_files, latest_rows_sql
from contextful_ref.store.state import Store

_CITATION = "_run_id, _row_seq"


class ErasureSet:
    def __init__(self, engine: Cursor, store: Store, project: Project) -> None:
        self.engine = engine
        self.store = store
        self.manifest = project.manifest
        self.pepper = partial(load_pepper, project.directory)
        engine.execute(
            "CREATE TEMP TABLE erased "
            "(owner VARCHAR, _run_id VARCHAR, _row_seq BIGINT, _commit_seq BIGINT)"
        )

    def includes(self, table: str) -> str:
        """The condition that a row of `table` is to be erased."""
        listed = f"SELECT {_CITATION} FROM erased WHERE owner = {literal(table)}"
        return f"(({_CITATION}) IN ({listed}))"

    def every_version(self, table: str) -> str:
        """The rows of every kept run and snapshot, superseded and expired ones among them."""
        state = self.store.state(table)
        each = (Files(runs=state.runs), *map(Files, state.snapshots))
        selects = (latest_rows_sql(self.store.root, Table(table), state, files) for files in each)
        return f"({' UNION ALL '.join(f'({select})' for select in selects)})"

    def current(self, name: str) -> str:
        table, state = self.manifest.table(name), self.store.state(name)
        return f"({latest_rows_sql(self.store.root, table, state, choose_files(table, state))})"

    def text_of(self, table: str, column: str) -> str:
        """A column as text, in which form keys are compared."""
        found = self._column(table, column)
        return _as_text(identifier(found.name), found)

    def add_match(self, match: Match) -> None:
        if not self.store.state(match.table).has_rows:
            return
        columns = [self._column(match.table, name) for name in match.columns]
        keys = literal(json.dumps(match.keys, ensure_ascii=False))
        wanted = ", ".join(_as_stored(f"key[{n}]", each) for n, each in enumerate(columns, 1))
        stored = ", ".join(self.text_of(match.table, name) for name in match.columns)
        listed = f"SELECT unnest(from_json({keys}, '[[\"VARCHAR\"]]')) AS key"
        self.add(match.table, f"({stored}) IN (SELECT {wanted} FROM ({listed}))")

    def add(self, name: str, condition: str) -> int:
        """Add the rows that meet `condition`, and count those that are new to the set."""
        table, chosen = self.manifest.table(name), "_matches"
        if table.primary_key:
            # The versions that an erased row superseded go with it, or one would take its place.
            chosen = f"bool_or(_matches) OVER ({_newest_first(table)})"
        (added,) = one_row(
            self.engine,
            f"""
            INSERT INTO erased
            SELECT DISTINCT {literal(name)}, {_CITATION}, _commit_seq FROM (
                SELECT {_CITATION}, _commit_seq, {chosen} AS _chosen
                FROM (SELECT *, {condition} AS _matches FROM {self.every_version(name)})
            ) WHERE _chosen AND NOT {self.includes(name)}
            """,
        )
        return int(added)

    def counts(self) -> dict[str, int]:
        return dict(self.engine.execute("SELECT owner, count(*) FROM erased GROUP BY 1").fetchall())

    def first_commits(self) -> dict[str, int]:
        """For each table, the earliest commit that brought an erased row."""
        earliest = "SELECT owner, min(_commit_seq) FROM erased GROUP BY 1"
        return dict(self.engine.execute(earliest).fetchall())

    def ranges(self) -> Iterable[tuple[str, str, int, int]]:
        # Consecutive numbers stand at one distance from their ranks.
        return self.engine.execute("""
            SELECT owner, _run_id, min(_row_seq), max(_row_seq) FROM (
                SELECT *, _row_seq - dense_rank() OVER (
                    PARTITION BY owner, _run_id ORDER BY _row_seq
                ) AS stretch FROM erased
            ) GROUP BY owner, _run_id, stretch
        """).fetchall()

    def _column(self, table: str, name: str) -> Column:
        for column in self.store.state(table).columns:
            if lowercase(column.name) == lowercase(name):
                if column.type.is_nested or column.type.is_vector:
                    raise unsupported(f"`{name}` of `{table}` is nested, so it holds no one key")
                return column
        # Matching nothing would report a mistyped declaration as a finished erasure.
        raise unsupported(f"`{table}` has no column `{name}`")


def extended_index(index: Index, ranges: Iterable[tuple[str, str, int, int]]) -> Index:
    merged = {table: {run: [*each] for run, each in runs.items()} for table, runs in index.items()}
    for table, run, first, last in ranges:
        merged.setdefault(table, {}).setdefault(run, []).append((first, last))
    return {
        table: {run: sorted(each) for run, each in runs.items()} for table, runs in merged.items()
    }


def _newest_first(table: Table) -> str:
    period = [table.valid_time.from_] if table.valid_time else []
    release = [table.available_time.column] if table.available_time else []
    ranking = (*release, table.order_by, "_ingested_at", "_run_id", "_row_seq")
    key = ", ".join(map(identifier, (*table.primary_key, *period)))
    order = ", ".join(f"{identifier(name)} DESC NULLS LAST" for name in ranking)
    return f"PARTITION BY {key} ORDER BY {order}"


def _as_text(value: str, column: Column) -> str:
    return f"({value} ->> '$')" if column.type.kind == "json" else f"CAST({value} AS VARCHAR)"


def _as_stored(key: str, column: Column) -> str:
    """A key as the column would spell it. A cast to an exact number would round, so gets none."""
    if column.type.kind in ("timestamp", "float64"):
        return _as_text(f"TRY_CAST({key} AS {column.type.sql})", column)
    if column.type.kind == "decimal":
        number = f"TRY_CAST({key} AS {column.type.sql})"
        exact = f"CAST({number} AS DOUBLE) = TRY_CAST({key} AS DOUBLE)"
        return f"CASE WHEN {exact} THEN {_as_text(number, column)} END"
    return key
