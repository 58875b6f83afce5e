"""The machinery that outlives a call. It holds only caches, and any thread may use it."""

from functools import lru_cache

from contextful_ref.audit.chain import AuditChain
from contextful_ref.manifest.project import Project
from contextful_ref.read.cache import ResultCache
from contextful_ref.read.engine import Engine
from contextful_ref.read.hot import HotTables
from contextful_ref.read.pool import Pool
from contextful_ref.read.relation import Relations
from contextful_ref.read.syntax import Outline
from contextful_ref.read.templates import check_templates

_PARSES_KEPT = 256
_LONGEST_KEPT_TEXT = 8192


class Reader:
    def __init__(
        self, project: Project, audit: AuditChain, hot_bytes: int = 0, cache_bytes: int = 0
    ) -> None:
        engine = Engine(confined_to=project.store_root)
        self.project = project
        self.audit = audit
        # spec: read.guard.startup-time-check
        self.templates = check_templates(project, engine.connect())
        self.relations = Relations(project, HotTables(engine, hot_bytes) if hot_bytes else None)
        self.relations.check_policies()
        self.pool = Pool(engine)
        self.results = ResultCache(cache_bytes)
        self._parse_once = lru_cache(_PARSES_KEPT)(self._parse)

    def parse(self, text: str) -> Outline:
        return self._parse_once(text) if len(text) <= _LONGEST_KEPT_TEXT else self._parse(text)

    def _parse(self, text: str) -> Outline:
        with self.pool.connection("parser") as connection:
            return connection.parse(text)
