"""What one credential may read during one call, and the shared machinery that it reads with."""

import time
from collections.abc import Mapping, Sequence
from functools import lru_cache

from contextful_ref.authority.credential import Credential, Grant
from contextful_ref.errors import ContextfulError
from contextful_ref.manifest.project import Project
from contextful_ref.quoting import fold
from contextful_ref.read import ceilings, guard
from contextful_ref.read.ceilings import FACE_MAX_ROWS, Ceilings, Declared
from contextful_ref.read.engine import Engine, Fetched
from contextful_ref.read.hot import HotTables
from contextful_ref.read.interruption import Interruption
from contextful_ref.read.pool import Pool
from contextful_ref.read.relation import Relation, Relations, Stored
from contextful_ref.read.syntax import Outline
from contextful_ref.read.templates import CheckedTemplate, check_templates

_PARSES_KEPT = 256
_LONGEST_KEPT_TEXT = 8192


class Reader:
    """Everything that outlives a call. It holds caches only, and any thread may use it."""

    def __init__(self, project: Project, hot_bytes: int) -> None:
        engine = Engine(confined_to=project.store_root)
        self.project = project
        # spec: read.guard.startup-time-check
        self.templates = check_templates(project, engine.connect())
        self.relations = Relations(project, HotTables(engine, hot_bytes))
        self.pool = Pool(engine)
        self._parse_once = lru_cache(_PARSES_KEPT)(self._parse)

    def parse(self, text: str) -> Outline:
        return self._parse_once(text) if len(text) <= _LONGEST_KEPT_TEXT else self._parse(text)

    def _parse(self, text: str) -> Outline:
        with self.pool.connection("parser") as connection:
            return connection.parse(text)


class Session:
    def __init__(
        self, reader: Reader, credential: Credential, requested: Declared, stop: Interruption
    ) -> None:
        self.reader = reader
        self.credential = credential
        self.started = time.monotonic()
        self._requested = requested
        self._stop = stop

    def table_names(self) -> list[str]:
        return [name for name in self.reader.relations.names() if self._is_granted(name)]

    def resolve(self, written: str) -> str | None:
        """The session's table that a bare name in SQL means, ignoring case as SQL does."""
        if self._holds(written):
            return written
        return next((name for name in self.table_names() if fold(name) == fold(written)), None)

    def stored(self, name: str) -> Stored:
        """A table of the session, named exactly."""
        if not self._holds(name):
            raise guard.unknown_relation(name)
        return self.reader.relations.stored(name)

    def relation(self, stored: Stored) -> Relation:
        # spec: read.register.bare-name
        return self.reader.relations.compose(stored)

    def ceilings(
        self, touched: Sequence[Stored], template: CheckedTemplate | None = None
    ) -> Ceilings:
        grants: list[Grant] = [
            grant
            for stored in touched
            for grant in self.credential.covering("read", stored.table.name)
        ]
        if template is not None:
            grants += self.credential.template_grants(template.declared.id)
        return ceilings.least(
            {
                # A statement that touches no table must not slip every ceiling.
                "grant": grants or self.credential.grants,
                "table": [stored.table.policy.limits for stored in touched],
                "request": [self._requested],
                "template": [Declared(template.declared.max_rows)] if template else [],
                "face": [Declared(FACE_MAX_ROWS)],
            }
        )

    def fetch(
        self,
        sql: str,
        relations: Sequence[Relation],
        limits: Ceilings,
        bindings: Mapping[str, object] | None = None,
        template: CheckedTemplate | None = None,
    ) -> Fetched:
        """Run `sql` over `relations`, returning one row more than the row ceiling at most."""
        if len({fold(relation.name) for relation in relations}) < len(relations):
            raise ContextfulError("two of the tables have names that differ by case alone")
        # A template may read tables that its caller cannot, so its views are kept apart.
        key = (self.credential, template is not None)
        with (
            self.reader.pool.connection(key) as connection,
            self._stop.watching(connection.interrupt, limits.duration_ms, self.started),
        ):
            for relation in relations:
                connection.register(relation.name, relation.sql)
            return connection.fetch(sql, bindings, limits.rows.value + 1 if limits.rows else None)

    def _holds(self, name: str) -> bool:
        # The grant comes first, so that nothing about an ungranted table is ever looked at.
        return self._is_granted(name) and self.reader.relations.exists(name)

    def _is_granted(self, name: str) -> bool:
        # spec: authority.filter-rows.default-deny, authority.refuse.ungranted-table
        return self.credential.allows("read", name)
