"""One credential's writes to memory tables, read back through its own session."""

import hashlib
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import msgspec

from contextful_ref.authority.credential import Credential
from contextful_ref.base import disk
from contextful_ref.base.clock import MICROSECOND, format_instant, whole_microseconds
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.frontier.exclusion import writing
from contextful_ref.frontier.verification import overtaken
from contextful_ref.ingest.fold import run_pass
from contextful_ref.ingest.land import Landing, land
from contextful_ref.manifest.memory import SHAPES
from contextful_ref.memory.tables import Record, Statements, rows_of
from contextful_ref.read.bounds import Bounds
from contextful_ref.read.ceilings import Ceilings, Declared
from contextful_ref.read.interruption import Interruption
from contextful_ref.read.reader import Reader
from contextful_ref.read.relation import Relation
from contextful_ref.store.identity import node_identity, store_identity

# The engine's columns that each row keeps for itself, and their names in a file of rows.
_CARRIED = {"_pass": "(pass)", "_taint": "(taint)"}
_NO_LIMITS = Ceilings(None, None, None)


def now() -> int:
    return whole_microseconds(time.time_ns())


def _labelled(row: Record, taint: str | None) -> Record:
    """A stored row that is written again keeps its `_taint`, unless the whole run has one."""
    is_kept = taint is None and row.get("_taint") is not None
    return {name: cell for name, cell in row.items() if name != "_taint" or is_kept}


class Writer:
    def __init__(self, reader: Reader, credential: Credential) -> None:
        if credential.horizon is not None:
            raise ContextfulError("a credential with a horizon lives in the past, and cannot write")
        self.frontier = reader.current_frontier()
        self.project, self.manifest = reader.project, reader.project.manifest
        self.credential = credential
        self.session = reader.session(credential, Bounds(), Declared(), Interruption())
        self._relations = reader.relations
        self.session.admit(None)
        self.state_directory = self.project.memory_directory

    def require(self, action: str, table: str) -> None:
        # spec: read.synthesize.writer-view, read.settle.predict-verb
        if not self.credential.allows(action, table):
            identifier = "GrantWriteNotCovered" if action == "write" else "EnforceUnknownRelation"
            raise Refusal(identifier, f"the credential lacks `{action}` on `{table}`")

    def require_shape(self, table: str, shape: str) -> None:
        if self.manifest.shape_of(table) != shape:
            raise ContextfulError(f"`{table}` is not declared with the shape {shape}")

    def relation(self, table: str) -> Relation | None:
        session = self.session
        return session.relation(session.stored(table)) if session.holds(table) else None

    def records(self, sql: str, *relations: Relation) -> list[Record]:
        return Statements(self.session, _NO_LIMITS).records(sql, relations)

    def stored(self, table: str, condition: str, *, unrestricted: bool = False) -> list[Record]:
        """The rows of a memory table that the writer sees, with every column that a writer sets."""
        relations = self._relations
        whole = relations.compose(relations.stored(table), None) if unrestricted else None
        if (relation := whole or self.relation(table)) is None:
            return []
        own = (
            each.name for each in relation.columns if each.name in _CARRIED or each.name[0] != "_"
        )
        columns = dict.fromkeys((*SHAPES[self.manifest.memory[table].shape], *own))
        found = self.records(f"FROM {rows_of(relation, columns)} WHERE {condition}", relation)
        numeric = [c.name for c in relation.columns if c.type.kind == "int64" and c.name in columns]
        return [
            msgspec.to_builtins(row | {n: int(row[n]) for n in numeric if row[n] is not None})
            for row in found
        ]

    @contextmanager
    def locked(self, table: str) -> Iterator[None]:
        """Read, decide and commit with no other memory writer, and no erasure, in between."""
        store_identity(self.project.store_root)
        # spec: read.resolve-entity.upsert-serial, read.revise.concurrent-writes
        with disk.locked(self.state_path(table, suffix=".lock")), writing(self.project.store_root):
            if self.frontier.has_moved():
                raise overtaken()
            yield

    def state_path(self, *names: str, suffix: str) -> Path:
        digest = hashlib.sha256(msgspec.json.encode(names)).hexdigest()[:32]
        return self.state_directory / (digest + suffix)

    def commit(self, name: str, rows: Sequence[Record], taint: str | None = None) -> None:
        if not rows:
            return
        table, store = self.manifest.table(name), self._relations.store
        # Of two rows with one key the later stamp wins, whatever the clocks have done.
        latest = max((each.instant for each in store.state(name).runs), default=0)
        at = max(now(), latest + MICROSECOND)
        subject = self.credential.subject
        disk.make_directories(self.state_directory)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "rows.jsonl")
            whole = [self._whole(name, _labelled(row, taint), at) for row in rows]
            path.write_bytes(msgspec.json.Encoder().encode_lines(whole))
            landing = Landing(
                rows=path,
                run_id=f"memory-{at}-{uuid4().hex[:8]}",
                node_id=node_identity(store.root),
                site_id=self.manifest.site_id or "memory",
                clock=lambda: at,
                # spec: read.settle.verb-attribution, read.synthesize.attribution
                authored_by=subject.on_behalf_of,
                authored_agent=subject.agent,
                taint=taint,
                prepare=lambda batch: batch.renamed({new: old for old, new in _CARRIED.items()}),
                before_commit=self.credential.recheck,
            )
            landed = land(store, table, landing)
        # The rows are committed whatever becomes of the fold.
        with suppress(ContextfulError, OSError):
            if landed.is_fold_due:
                run_pass(store, table, at, only_if_due=True)

    def _whole(self, name: str, row: Record, at: int) -> Record:
        """The row with the availability and the hash that its table may demand."""
        table = self.manifest.table(name)
        row = {_CARRIED.get(key, key): cell for key, cell in row.items()}
        if table.available_time is not None:
            row = row | {table.available_time.column: format_instant(at)}
        hashed = table.content_hash_column
        if hashed is not None and hashed not in table.columns:
            row = row | {hashed: hashlib.sha256(msgspec.json.encode(row)).hexdigest()}
        return row
