"""The machinery that outlives a call. It makes sessions, and any thread may use it."""

import os
import threading
from typing import TYPE_CHECKING

from contextful_ref.audit.chain import AuditChain
from contextful_ref.audit.files import AuditFiles
from contextful_ref.audit.queries import QueryTexts
from contextful_ref.authority.credential import Credential
from contextful_ref.frontier.publication import settle_if_needed
from contextful_ref.frontier.verification import Frontier, verified_frontier
from contextful_ref.manifest.project import Project
from contextful_ref.policy.zones import session_zone
from contextful_ref.read.bounds import Bounds
from contextful_ref.read.cache import ResultCache
from contextful_ref.read.ceilings import Declared
from contextful_ref.read.engine import ConfinedEngine, Engine, EngineLimits, UnconfinedEngine
from contextful_ref.read.hot import HotTables
from contextful_ref.read.interruption import Interruption
from contextful_ref.read.memo import Memo
from contextful_ref.read.parses import ParseCache
from contextful_ref.read.pool import Pool
from contextful_ref.read.relation import Relations
from contextful_ref.read.row_cache import RowCache
from contextful_ref.read.session import Session
from contextful_ref.read.syntax import Outline
from contextful_ref.read.templates import check_templates
from contextful_ref.store import erasure_files

if TYPE_CHECKING:
    from contextful_ref.read.sidecars import Sidecars


class Reader:
    def __init__(
        self,
        project: Project,
        audit: AuditChain,
        hot_bytes: int = 0,
        cache_bytes: int = 0,
        pins: str | None = None,
        engine_bytes: int | None = None,
        serves_callers: bool = True,
    ) -> None:
        self.project = project
        self.audit = audit
        self._hot_bytes, self._cache_bytes, self._pins = hot_bytes, cache_bytes, pins
        self._limits = EngineLimits(project.directory / ".contextful", engine_bytes)
        self._serves_callers = serves_callers
        self._hot: HotTables | None = None
        self._moving = threading.Lock()
        self._has_read = False
        # No file has this content, so the first call verifies whatever is there.
        self.frontier = Frontier(str(project.store_root / erasure_files.FRONTIER), os.urandom(16))
        settle_if_needed(project.store_root)
        engine = self._start_afresh()
        # spec: read.guard.startup-time-check
        self.templates = check_templates(project, engine)
        self.relations.check_policies()
        self.parse = ParseCache(self._parse).get

    def session(
        self, credential: Credential, bounds: Bounds, requested: Declared, stop: Interruption
    ) -> Session:
        zone = session_zone(credential.subject.zone, credential.subject.incognito)
        shared = self.memo, self.relations, self.pool
        return Session(self.project.manifest, credential, zone, bounds, requested, stop, *shared)

    def current_frontier(self) -> Frontier:
        """The store's erasure frontier, verified, with nothing cached from an earlier one."""
        if (frontier := self.frontier).has_moved():
            with self._moving:
                if (frontier := self.frontier).has_moved():
                    frontier = verified_frontier(self.project.store_root, self._pins)
                    if self._has_read and frontier.content != self.frontier.content:
                        self._start_afresh()
                    self.frontier, self._has_read = frontier, True
        return frontier

    def _start_afresh(self) -> Engine:
        """Replace all that can hold a row. The engine goes too, for its caches of files."""
        root = self.project.store_root
        engine = (
            ConfinedEngine(root, self._limits) if self._serves_callers else UnconfinedEngine(root)
        )
        if self._hot is not None:
            self._hot.close()
        self._hot = HotTables(engine, self._hot_bytes) if self._hot_bytes else None
        # A call takes these in the opposite order, so old rows cannot enter a new cache.
        self.pool = Pool(engine)
        self.relations = Relations(self.project, self._hot)
        self.memo = Memo()
        self._sidecars: Sidecars | None = None
        self.row_cache = RowCache(self._hot_bytes)
        self.results = ResultCache(self._cache_bytes)
        self.query_texts = QueryTexts(AuditFiles(self.project.directory))
        return engine

    @property
    def sidecars(self) -> "Sidecars":
        if (sidecars := self._sidecars) is None:
            from contextful_ref.read.sidecars import Sidecars

            sidecars = self._sidecars = Sidecars(self.project.store_root, self.pool)
        return sidecars

    def _parse(self, text: str) -> Outline:
        with self.pool.connection("parser") as connection:
            return connection.parse(text)
