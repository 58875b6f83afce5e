"""The one place where a table becomes the relation that a reader sees.

SQL, templates, descriptions and previews all read through `Relations.compose`.
"""

from dataclasses import dataclass

from contextful_ref.manifest.blocks import Table
from contextful_ref.manifest.project import Project
from contextful_ref.read.hot import Copy, HotTables
from contextful_ref.store.rows import Files, choose_files, rows_sql
from contextful_ref.store.state import Store, TableState


@dataclass(frozen=True)
class Stored:
    """A table's rows at one frontier, before any restriction."""

    table: Table
    state: TableState
    files: Files
    sql: str


@dataclass(frozen=True)
class Relation:
    name: str
    stored: Stored
    sql: str
    copy: Copy | None


class Relations:
    def __init__(self, project: Project, hot: HotTables | None = None) -> None:
        self._project = project
        self._store = Store(project.store_root)
        self._hot = hot
        self._latest: dict[str, Stored] = {}

    def names(self) -> list[str]:
        return sorted({*self._project.manifest.tables, *self._store.table_names()})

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
        return Stored(table, state, files, rows_sql(self._project.store_root, table, state, files))

    def compose(self, stored: Stored) -> Relation:
        name = stored.table.name
        copy = None
        # Rows that expire by the clock change while their files do not.
        if self._hot is not None and stored.table.retain_rows is None:
            copy = self._hot.copy_of(name, stored.sql, stored.files)
        # spec: read.respond.paths-stay-inside
        return Relation(name, stored, copy.sql if copy else stored.sql, copy)
