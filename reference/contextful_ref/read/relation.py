"""The one place where a table becomes the relation that a reader sees.

SQL, templates, descriptions, previews, retrieval and recall all read through `Relations.compose`.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from contextful_ref.base.lru import Lru
from contextful_ref.base.quoting import identifier, lowercase
from contextful_ref.manifest import policy_rules
from contextful_ref.manifest.blocks import Table
from contextful_ref.manifest.project import Project
from contextful_ref.manifest.schema import Columns
from contextful_ref.policy.declarations import Policy
from contextful_ref.policy.pepper import load_pepper
from contextful_ref.read import timeline
from contextful_ref.read.bounds import UNBOUNDED, Bounds, choose_snapshot
from contextful_ref.read.engine import Fetched
from contextful_ref.read.hot import Copy, HotTables
from contextful_ref.read.restriction import Restriction, Viewer, restrict, restrict_empty
from contextful_ref.read.timeline import UNTIMED, Timeline
from contextful_ref.store import integrity, request_ledger
from contextful_ref.store.records import Run
from contextful_ref.store.rows import Files, choose_files, rows_sql
from contextful_ref.store.state import Store, TableState

_RESTRICTIONS_KEPT = 1024
_EARLIER_STATES_KEPT = 256
# Past this, a first lookup would wait longer for the checksums than anyone would for its answer.
_MOST_VERIFIED_BYTES = 256 * 2**20


@dataclass(frozen=True, eq=False)
class Stored:
    """A table's rows at one frontier, before any restriction. It hashes by identity."""

    table: Table
    state: TableState
    columns: Columns
    files: Files
    sql: str
    root: Path
    restrictions: Lru[Viewer, Restriction] = dataclasses.field(
        default_factory=lambda: Lru(_RESTRICTIONS_KEPT)
    )
    """Those worked out so far, kept here so that they go when this does."""

    @cached_property
    def verified_sql(self) -> str:
        """`sql`, for a statement that is about to run."""
        if self.files.part_bytes <= _MOST_VERIFIED_BYTES:
            integrity.verify(self.root, self.files.commits)
        return self.sql

    @cached_property
    def sorted_sql(self) -> str:
        """`sql` in a fold's order, so that a lookup in a copy of it skips most of the copy."""
        order = self.table.primary_key
        if not (order and self.files.row_count and (self.files.runs or self.table.is_vintage)):
            return self.sql
        return f"FROM ({self.sql}) ORDER BY {', '.join(map(identifier, order))}"

    def of_runs(self, runs: tuple[Run, ...], every_version: bool = False) -> "Stored":
        """The rows that `runs` landed; with `every_version`, one key may have several."""
        table = replace(self.table, primary_key=()) if every_version else self.table
        return _stored(self.root, table, self.state, Files(runs=runs))


def _stored(
    root: Path, table: Table, state: TableState, files: Files, pinned: bool = False
) -> Stored:
    # spec: read.resolve-pin.pinned-schema
    if files.snapshot and (pinned or state.is_model):
        shown = dataclasses.replace(state, columns=files.snapshot.columns)
    else:
        shown = state
    # spec: read.respond.operator-metadata
    sql = rows_sql(root, table, shown, files)
    sql = timeline.with_releases(table, state, sql)
    return Stored(table, state, shown.columns, files, sql, root)


@dataclass(frozen=True)
class Relation:
    """Stored rows, then the clocks, then the restriction, then the columns that a horizon hides."""

    stored: Stored
    timeline: Timeline
    restriction: Restriction
    hidden: frozenset[str]
    copy: Copy | None
    """Held so that the copy outlives the statement that reads it."""

    @property
    def name(self) -> str:
        return self.stored.table.name

    @cached_property
    def columns(self) -> Columns:
        columns = self.timeline.retyped(self.restriction.columns, self.restriction.masked)
        return tuple(column for column in columns if lowercase(column.name) not in self.hidden)

    @cached_property
    def sql(self) -> str:
        # spec: authority.compose.registered-relation, authority.compose.before-the-cut
        rows = self.restriction.over(self.timed_sql)
        if self.hidden:
            return (
                f"SELECT {', '.join(identifier(each.name) for each in self.columns)} FROM ({rows})"
            )
        return rows

    def with_stamps(self) -> "Relation":
        """For the server's own statements, which order and locate rows by what a horizon hides."""
        return dataclasses.replace(self, hidden=frozenset()) if self.hidden else self

    @property
    def is_whole_copy(self) -> bool:
        """Whether it reads a copy that holds nothing but what the caller may see."""
        return self.copy is not None and self.sql == self.copy.sql

    @property
    def dropped_count_sql(self) -> str:
        return self.restriction.dropped_count_over(self.timed_sql)

    @property
    def timed_sql(self) -> str:
        # spec: read.respond.paths-stay-inside, read.respond.coverage-is-a-count
        rows = self.copy.sql if self.copy else self.stored.verified_sql
        # spec: store.bound-time.beneath-enforcement
        return self.timeline.over(rows)


class Relations:
    def __init__(self, project: Project, hot: HotTables | None = None) -> None:
        self._project = project
        self.store = Store(project.store_root)
        self._hot = hot
        self._latest: dict[str, Stored] = {}
        self.pepper = cache(partial(load_pepper, project.directory))
        self._earlier = lru_cache(_EARLIER_STATES_KEPT)(self._at_bounds)

    def names(self) -> list[str]:
        return sorted({*self._project.manifest.tables, *self.store.table_names()})

    def count_at_most(self) -> int:
        return len(self._project.manifest.tables) + len(self.store.table_names())

    def exists(self, name: str) -> bool:
        # spec: read.register.quiet-table
        return name in self._project.manifest.tables or self.store.state(name).landed

    def state(self, name: str) -> TableState:
        return self.store.state(name)

    def stored(self, name: str, bounds: Bounds = UNBOUNDED) -> Stored:
        latest = self._stored_now(name)
        if bounds.as_of or bounds.pins or (bounds.horizon is not None and latest.state.is_model):
            return self._earlier(latest, bounds)
        return latest

    def _at_bounds(self, latest: Stored, bounds: Bounds) -> Stored:
        table, state = latest.table, latest.state
        files = choose_files(table, state, bounds.as_of.last if bounds.as_of else None)
        snapshot = choose_snapshot(table, state, bounds, files.snapshot)
        if snapshot is not files.snapshot or (snapshot and table.name in dict(bounds.pins)):
            return _stored(self.store.root, table, state, Files(snapshot), pinned=True)
        return _stored(self.store.root, table, state, files)

    def _stored_now(self, name: str) -> Stored:
        state = self.store.state(name)
        known = self._latest.get(name)
        # spec: read.cache.change-misses
        if known is None or known.state is not state:
            table = self._project.manifest.table(name)
            known = self._latest[name] = _stored(
                self.store.root, table, state, choose_files(table, state)
            )
            if self._hot is not None:
                self._hot.forget(name)
        return known

    def ledger(self, owner: Stored) -> Stored:
        """A table's request ledger, which follows that table's ceilings and zone."""
        policy = owner.table.policy
        table = Table(
            owner.table.name + request_ledger.SUFFIX,
            policy=Policy(limits=policy.limits, zone=replace(policy.zone, column=None)),
        )
        # spec: read.register.ledger-relation
        sql = request_ledger.ledger_sql(self._project.store_root, owner.state)
        return Stored(table, owner.state, request_ledger.COLUMNS, Files(), sql, self.store.root)

    def restriction(self, stored: Stored, viewer: Viewer | None) -> Restriction:
        """What `viewer` may not see; the operator, who is None, sees everything."""
        if viewer is None:
            return Restriction(stored.columns)
        return stored.restrictions.get_or_make(viewer, lambda: self._restrict(stored, viewer))

    def compose(
        self,
        stored: Stored,
        viewer: Viewer | None,
        bounds: Bounds = UNBOUNDED,
        every_vintage: bool = False,
    ) -> Relation:
        clocks = self._timeline(stored, bounds, every_vintage)
        hidden = timeline.beyond_horizon(stored.state, stored.columns, bounds.horizon)
        # spec: authority.compose.complete-mediation
        restriction = self.restriction(stored, viewer)
        return Relation(stored, clocks, restriction, hidden, self._copy(stored))

    def _copy(self, stored: Stored) -> Copy | None:
        # Rows that expire by the clock change while their files do not.
        if self._hot is None or stored.table.retain_rows is not None:
            return None
        return self._hot.copy_of(
            stored.table.name, stored.sorted_sql, stored.files, lambda: stored.verified_sql
        )

    def _timeline(self, stored: Stored, bounds: Bounds, every_vintage: bool) -> Timeline:
        table = stored.table
        # A model meets a horizon by its choice of build, not by a column.
        if bounds.horizon is not None and stored.files.snapshot and stored.state.is_model:
            bounds = dataclasses.replace(bounds, available_as_of=None)
        timeline.check_declared(table, bounds)
        if not (stored.state.has_rows and (table.valid_time or table.available_time)):
            return UNTIMED
        factors = self._factors(table, bounds)
        return timeline.timeline(table, stored.columns, bounds, factors, every_vintage)

    def _factors(self, table: Table, bounds: Bounds) -> str | None:
        adjustment = table.available_time and table.available_time.adjustment
        # spec: store.available-time.adjustment-factors
        if not (adjustment and bounds.available_as_of):
            return None
        known = Bounds(as_of=bounds.as_of, available_as_of=bounds.available_as_of)
        factors = self.stored(adjustment.table, known)
        if not factors.state.has_rows:
            return None
        timeline.check_declared(factors.table, known)
        clocks = timeline.timeline(factors.table, factors.columns, known, None, False)
        return timeline.factor_sql(table, factors.table, clocks.over(factors.verified_sql))

    def check_policies(self) -> None:
        """Refuse now what a later read of any declared table would refuse."""
        for table in self._project.manifest.tables.values():
            if table.policy.columns and (state := self.store.state(table.name)).has_rows:
                policy_rules.check_landed(table, state.columns)

    def _restrict(self, stored: Stored, viewer: Viewer) -> Restriction:
        if not stored.state.has_rows and stored.columns is stored.state.columns:
            return restrict_empty(stored.table, stored.columns, viewer)
        policy_rules.check_landed(stored.table, stored.columns)
        principals = self._project.manifest.principals
        return restrict(stored.table, stored.columns, viewer, principals, self.pepper)


def restriction_block(
    relations: Sequence[Relation], zone: str, incognito: bool, fetch: Callable[[str], Fetched]
) -> dict[str, Any]:
    """What the zone, and only the zone, kept out of a read."""
    entries = []
    for relation in sorted(relations, key=lambda each: each.name):
        restriction = relation.restriction
        nulled = [
            name for name in restriction.zone_nulled if lowercase(name) not in relation.hidden
        ]
        dropped = 0
        if restriction.zone_conditions:
            # spec: read.respond.whole-relation-count
            dropped = int(fetch(relation.dropped_count_sql).rows[0][0])
        # spec: read.respond.restriction-block
        if restriction.excluded or dropped or nulled:
            entries.append(
                {
                    "table": relation.name,
                    "excluded": restriction.excluded,
                    "rows_dropped": dropped,
                    "columns_masked": () if restriction.excluded else nulled,
                }
            )
    block = {"zone": zone, "incognito": incognito, "tables": entries}
    return {"contextful.restriction": block} if entries else {}
