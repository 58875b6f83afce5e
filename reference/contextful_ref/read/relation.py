"""The one place where a table becomes the relation that a reader sees.

SQL, templates, descriptions and previews all read through `Relations.compose`.
"""

from dataclasses import dataclass
from functools import cache, lru_cache, partial

from msgspec.structs import replace

from contextful_ref.manifest.blocks import Table
from contextful_ref.manifest.policy_blocks import Policy
from contextful_ref.manifest.project import Project
from contextful_ref.policy import checks
from contextful_ref.policy.pepper import load_pepper
from contextful_ref.policy.restriction import Restriction, Viewer, restrict, restrict_empty
from contextful_ref.read.hot import Copy, HotTables
from contextful_ref.store import ledger
from contextful_ref.store.rows import Files, choose_files, rows_sql
from contextful_ref.store.schema import Columns
from contextful_ref.store.state import Store, TableState

_RESTRICTIONS_KEPT = 1024


@dataclass(frozen=True, eq=False)
class Stored:
    """A table's rows at one frontier, before any restriction. It hashes by identity."""

    table: Table
    state: TableState
    columns: Columns
    files: Files
    sql: str


@dataclass(frozen=True)
class Relation:
    stored: Stored
    restriction: Restriction
    copy: Copy | None
    """Held so that the copy outlives the statement that reads it."""

    @property
    def name(self) -> str:
        return self.stored.table.name

    @property
    def sql(self) -> str:
        # spec: authority.compose.registered-relation, authority.compose.before-the-cut
        return self.restriction.over(self._rows)

    @property
    def dropped_count_sql(self) -> str:
        return self.restriction.dropped_count_over(self._rows)

    @property
    def _rows(self) -> str:
        # spec: read.respond.paths-stay-inside
        return self.copy.sql if self.copy else self.stored.sql


class Relations:
    def __init__(self, project: Project, hot: HotTables | None = None) -> None:
        self._project = project
        self._store = Store(project.store_root)
        self._hot = hot
        self._latest: dict[str, Stored] = {}
        self.pepper = cache(partial(load_pepper, project.directory))
        self._restriction = lru_cache(_RESTRICTIONS_KEPT)(self._restrict)

    def names(self) -> list[str]:
        return sorted({*self._project.manifest.tables, *self._store.table_names()})

    def count_at_most(self) -> int:
        return len(self._project.manifest.tables) + len(self._store.table_names())

    def exists(self, name: str) -> bool:
        # spec: read.register.quiet-table
        return name in self._project.manifest.tables or self._store.state(name).landed

    def stored(self, name: str) -> Stored:
        state = self._store.state(name)
        known = self._latest.get(name)
        # spec: read.cache.change-misses
        if known is None or known.state is not state:
            table = self._project.manifest.table(name)
            known = self._latest[name] = self.narrowed(table, state, choose_files(table, state))
            if self._hot is not None:
                self._hot.forget(name)
        return known

    def narrowed(self, table: Table, state: TableState, files: Files) -> Stored:
        # spec: read.respond.operator-metadata
        sql = rows_sql(self._project.store_root, table, state, files)
        return Stored(table, state, state.columns, files, sql)

    def ledger(self, owner: Stored) -> Stored:
        """A table's request ledger, which follows that table's ceilings and zone."""
        policy = owner.table.policy
        table = Table(
            owner.table.name + ledger.SUFFIX,
            policy=Policy(limits=policy.limits, zone=replace(policy.zone, column=None)),
        )
        # spec: read.register.ledger-relation
        sql = ledger.ledger_sql(self._project.store_root, owner.state)
        return Stored(table, owner.state, ledger.COLUMNS, Files(), sql)

    def restriction(self, stored: Stored, viewer: Viewer | None) -> Restriction:
        """What `viewer` may not see; the operator, who is None, sees everything."""
        return Restriction(stored.columns) if viewer is None else self._restriction(stored, viewer)

    def compose(self, stored: Stored, viewer: Viewer | None) -> Relation:
        # spec: authority.compose.complete-mediation
        restriction = self.restriction(stored, viewer)
        copy = None
        # Rows that expire by the clock change while their files do not.
        if self._hot is not None and stored.table.retain_rows is None:
            copy = self._hot.copy_of(stored.table.name, stored.sql, stored.files)
        return Relation(stored, restriction, copy)

    def check_policies(self) -> None:
        """Refuse now what a later read of any declared table would refuse."""
        for table in self._project.manifest.tables.values():
            if table.policy.columns and (state := self._store.state(table.name)).has_rows:
                checks.check_landed(table, state.columns)

    def _restrict(self, stored: Stored, viewer: Viewer) -> Restriction:
        if not stored.state.has_rows and stored.columns is stored.state.columns:
            return restrict_empty(stored.table, stored.columns, viewer)
        checks.check_landed(stored.table, stored.columns)
        principals = self._project.manifest.principals
        return restrict(stored.table, stored.columns, viewer, principals, self.pepper)
