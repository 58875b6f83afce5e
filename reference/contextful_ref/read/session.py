"""What one credential may read during one call."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from contextful_ref.authority.credential import Credential
from contextful_ref.authority.grant import Grant
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.quoting import lowercase
from contextful_ref.manifest.blocks import Manifest
from contextful_ref.manifest.memory import EDGES, VIEW_SUFFIXES
from contextful_ref.policy import zones
from contextful_ref.read import ceilings, footprint, guard
from contextful_ref.read.as_of_join import View, join_on_availability
from contextful_ref.read.bounds import Bounds, check_horizon, pinnable, pinned_build
from contextful_ref.read.ceilings import FACE_MAX_ROWS, Ceilings, Declared
from contextful_ref.read.engine import Connection, Fetched
from contextful_ref.read.interruption import Interruption
from contextful_ref.read.memo import Memo
from contextful_ref.read.pool import Pool
from contextful_ref.read.relation import Relation, Relations, Stored, restriction_block
from contextful_ref.read.restriction import Restriction, Viewer
from contextful_ref.read.syntax import Outline
from contextful_ref.read.templates import CheckedTemplate
from contextful_ref.store import request_ledger
from contextful_ref.store.records import Snapshot
from contextful_ref.store.state import NOT_LANDED, TableState

# spec: authority.compose.relations-per-session
MAX_RELATIONS = 1024

T = TypeVar("T")


@contextmanager
def asking_for(tables: Iterable[str]) -> Iterator[None]:
    """A refusal from within takes `tables` with it, whether or not they were ever opened."""
    try:
        try:
            yield
        except MemoryError:
            raise footprint.exhausted() from None
    except ContextfulError as error:
        error.tables = error.tables.union(tables)
        raise


@dataclass(frozen=True, eq=False)
class Session:
    """The only way from a tool to a table's rows.

    It remembers what it has opened, since a tool that forgot to report a table would hide a
    disclosure. A session made by `at` or `running` shares that memory.
    """

    manifest: Manifest
    credential: Credential
    zone: str
    bounds: Bounds
    _requested: Declared
    _stop: Interruption
    _memo: Memo
    _relations: Relations
    _pool: Pool
    _template: CheckedTemplate | None = None
    started: float = field(default_factory=time.monotonic)
    _opened: set[str] = field(default_factory=set)
    _snapshots: dict[str, Snapshot] = field(default_factory=dict)

    def at(self, bounds: Bounds) -> "Session":
        return replace(self, bounds=bounds)

    def running(self, template: CheckedTemplate) -> "Session":
        """A session in which the template's grants reach the template's tables."""
        return replace(self, _template=template)

    @property
    def opened(self) -> frozenset[str]:
        return frozenset(self._opened)

    @property
    def snapshot_ids(self) -> dict[str, str]:
        return {name: snapshot.snapshot_id for name, snapshot in self._snapshots.items()}

    def admit(self, asserted_zone: str | None) -> None:
        if self.bounds.available_as_of is not None:
            check_horizon("available_as_of", self.bounds.available_as_of.last, self.bounds.horizon)
        # spec: authority.verify.effect-boundary
        self.credential.recheck()
        if asserted_zone is not None:
            zones.check_assertion(asserted_zone, self.zone)
        for name, build_id in self.bounds.pins:
            # spec: read.resolve-pin.unregistered-pin
            state = self._relations.state(name) if self.holds(name) else NOT_LANDED
            table = self.manifest.table(name)
            pinned_build(name, build_id, pinnable(table, state, self.bounds.horizon))
        may_be_over = self._relations.count_at_most() > MAX_RELATIONS
        if may_be_over and len(self.table_names()) > MAX_RELATIONS:
            raise ContextfulError(
                f"the credential covers more than {MAX_RELATIONS} tables; narrow its grants"
            )

    def table_names(self) -> list[str]:
        return [name for name in self._relations.names() if self._grants(name)]

    def holds(self, name: str) -> bool:
        # The grant comes first, so that nothing about an ungranted table is ever looked at.
        return bool(self._grants(name)) and self._relations.exists(name)

    def resolve(self, written: str) -> str | None:
        """The session's relation that a bare name in SQL means, ignoring case as SQL does."""
        suffix = request_ledger.SUFFIX if lowercase(written).endswith(request_ledger.SUFFIX) else ""
        table = written[: len(written) - len(suffix)]
        if self.holds(table):
            return table + suffix
        alike = (
            name + suffix for name in self.table_names() if lowercase(name) == lowercase(table)
        )
        return next(alike, None)

    def edges_behind(self, written: str) -> str | None:
        """The session's edges table of which `written` names a view, if it names one."""
        for suffix in VIEW_SUFFIXES:
            if lowercase(written).endswith(suffix) and self.resolve(written) is None:
                table = self.resolve(written[: -len(suffix)])
                if table and self.manifest.shape_of(table) == EDGES:
                    return table
        return None

    def state(self, name: str) -> TableState:
        # spec: read.subscribe.ungranted-table
        if not self.holds(name):
            raise guard.unknown_relation(name)
        return self._relations.state(name)

    def stored(self, name: str) -> Stored:
        """A table of the session, or its ledger, named exactly."""
        table = name.removesuffix(request_ledger.SUFFIX)
        if not self.holds(table):
            raise guard.unknown_relation(name)
        stored = self._relations.stored(table, self.bounds)
        if table == name:
            if stored.files.snapshot is not None:
                self._snapshots[name] = stored.files.snapshot
            return stored
        # spec: read.register.scoped-ledger, read.register.no-tenant-ledger
        if cause := self.closed_to_owner_reads(stored):
            raise Refusal("LedgerNotTenantScoped", f"`{name}` is closed by {cause}")
        return self._relations.ledger(stored)

    def closed_to_owner_reads(self, stored: Stored) -> str | None:
        """What keeps this caller from a table's metadata, which no row filter could narrow."""
        if any(grant.tenant for grant in self.credential.grants):
            return "the credential's tenant scope"
        return "the table's row policy" if stored.table.policy.rows else None

    def viewer(self, name: str) -> Viewer:
        scopes = [grant.tenant_of(name) for grant in self._grants(name)]
        # spec: authority.grant.tenant-scope
        tenants = None if None in scopes else tuple(sorted({str(scope) for scope in scopes}))
        return Viewer(self.credential.subject, self.zone, tenants)

    def restriction(self, stored: Stored) -> Restriction:
        return self._relations.restriction(stored, self.viewer(stored.table.name))

    def relation(self, stored: Stored, every_vintage: bool = False) -> Relation:
        self._opened.add(stored.table.name)
        # spec: read.register.bare-name, read.register.reserved-relation
        return self._relations.compose(
            stored, self.viewer(stored.table.name), self.bounds, every_vintage
        )

    def join_as_of(
        self, statement: Outline, relations: Sequence[Relation], max_ages: Mapping[str, int]
    ) -> tuple[str, list[View]]:
        with self._pool.connection("parser") as connection:
            return join_on_availability(
                statement,
                relations,
                lambda relation: self.relation(relation.stored, every_vintage=True),
                max_ages,
                connection,
            )

    def cached(self, purpose: Hashable, relations: list[Relation], make: Callable[[], T]) -> T:
        return self._memo.get(purpose, relations, make)

    def pepper(self) -> bytes:
        return self._relations.pepper()

    def ceilings(self, touched: Sequence[Stored], face: bool = True) -> Ceilings:
        grants = [grant for stored in touched for grant in self._grants(stored.table.name)]
        declared = self._template.declared if self._template else None
        if declared is not None:
            grants += self.credential.template_grants(declared.id)
        return ceilings.least(
            {
                # A statement that touches no table must not slip every ceiling.
                "grant": grants or self.credential.grants,
                "table": [stored.table.policy.limits for stored in touched],
                "request": [self._requested],
                "template": [Declared(declared.max_rows)] if declared else [],
                "face": [Declared(FACE_MAX_ROWS)] if face else [],
            }
        )

    def fetch(
        self,
        sql: str,
        relations: Sequence[Relation | View],
        limits: Ceilings,
        bindings: Mapping[str, object] | None = None,
    ) -> Fetched:
        """Run `sql` over `relations`, returning one row more than the row ceiling at most."""
        with self.connection(relations, limits) as connection:
            return connection.fetch(sql, bindings, limits.rows.value + 1 if limits.rows else None)

    @contextmanager
    def connection(
        self, relations: Sequence[Relation | View], limits: Ceilings
    ) -> Iterator[Connection]:
        """A connection on which `relations` are registered, under the call's deadline."""
        if len({lowercase(relation.name) for relation in relations}) < len(relations):
            raise ContextfulError("two of the tables have names that differ by case alone")
        # A template may read tables that its caller cannot, so its views are kept apart.
        key = (self.credential, self._template is not None)
        with (
            self._pool.connection(key) as connection,
            self._stop.watching(connection.interrupt, limits.duration_ms, self.started),
        ):
            for relation in relations:
                is_whole_copy = isinstance(relation, Relation) and relation.is_whole_copy
                # spec: read.cache.pool-behind-enforcement
                connection.register(relation.name, relation.sql, hides_nothing=is_whole_copy)
            yield connection

    def check_deadline(self, limits: Ceilings) -> None:
        """Refuse the call if work outside the engine has used up its time."""
        with self._stop.watching(lambda: None, limits.duration_ms, self.started):
            pass

    def withheld(self, relations: Sequence[Relation], limits: Ceilings) -> dict[str, Any]:
        """The restriction block for a read of `relations`, if the zone withheld anything."""
        incognito = self.credential.subject.incognito
        return restriction_block(
            relations, self.zone, incognito, lambda sql: self.fetch(sql, [], limits)
        )

    def bounds_blocks(self) -> dict[str, Any]:
        """Which bounds and which builds the call read at."""
        resolved = {
            # spec: read.resolve-pin.resolved-echo, read.resolve-pin.absent-watermark
            name: {"build_id": snapshot.snapshot_id, "watermark": snapshot.build.watermark}
            for name, snapshot in self._snapshots.items()
            if snapshot.build and snapshot.build.published
        }
        return self.bounds.echo() | ({"contextful.resolved": resolved} if resolved else {})

    def _grants(self, name: str) -> tuple[Grant, ...]:
        """The grants under which a table or its ledger is read."""
        table = name.removesuffix(request_ledger.SUFFIX)
        # spec: authority.filter-rows.default-deny, authority.refuse.ungranted-table
        covering = self.credential.covering("read", table)
        # spec: authority.grant.template-tables
        if not covering and self._template is not None and table in self._template.tables:
            return self.credential.template_grants(self._template.declared.id)
        return covering
