"""In-memory copies of the tables that are read again and again, under a byte budget.

A copy stands for one exact SQL text over immutable files, so it can be unused but never stale.
It is loaded in the background: until it is ready, or if it does not fit, reads go to Parquet.
"""

import atexit
import itertools
import queue
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from contextful_ref.base.errors import ContextfulError
from contextful_ref.read.engine import Engine
from contextful_ref.store.rows import Files

_READS_BEFORE_COPYING = 3
_MAX_TRACKED = 1024
# A caller gets a copy of its own rows only if they are few; else all share that of the table.
_LARGEST_SHARE = 1 / 8
_SMALLEST_SHARED_TABLE = 100_000
# A copy is reckoned at this multiple of its Parquet size, plus the engine's blocks for any table.
_EXPANSION = 4
_OVERHEAD_BYTES = 2 * 2**20

Verify = Callable[[], object]
"""Refuses files that are damaged."""


@dataclass(frozen=True)
class Copy:
    """The memory is freed with the last reference, so a statement holds one while it runs."""

    sql: str
    size: int


@dataclass
class _Candidate:
    reads: int = 0
    copy: Copy | None = None


class HotTables:
    def __init__(self, engine: Engine, budget: int) -> None:
        self._connection = engine.connect()
        self._budget = budget
        self._lock = threading.Lock()
        self._candidates: OrderedDict[tuple[str, str], _Candidate] = OrderedDict()
        self._numbers = itertools.count()
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()
        atexit.register(self._stop)

    def copy_of(self, table: str, sql: str, files: Files, verify: Verify) -> Copy | None:
        """Count one read of `sql`, which gives every row, and return its copy if there is one."""
        return self._count_read(table, sql, lambda: self._load(sql, files, verify, 1))

    def share_of(self, table: str, sql: str, files: Files, verify: Verify) -> Copy | None:
        """The same for `sql` that gives one caller's rows."""

        def load() -> Copy | None:
            ((rows,),) = self._connection.fetch(f"SELECT count(*) FROM ({sql})").rows
            share = int(rows) / files.row_count
            return self._load(sql, files, verify, share) if share <= _LARGEST_SHARE else None

        is_large = files.row_count >= _SMALLEST_SHARED_TABLE
        return self._count_read(table, sql, load) if is_large else None

    def _count_read(self, table: str, sql: str, load: Callable[[], Copy | None]) -> Copy | None:
        with self._lock:
            candidate = self._candidates.setdefault((table, sql), _Candidate())
            self._candidates.move_to_end((table, sql))
            if len(self._candidates) > _MAX_TRACKED:
                self._candidates.popitem(last=False)
            candidate.reads += 1
            if candidate.reads == _READS_BEFORE_COPYING:
                self._jobs.put(lambda: setattr(candidate, "copy", load()))
            return candidate.copy

    def forget(self, table: str) -> None:
        """Drop the copies of a table whose files have changed."""
        with self._lock:
            for key in [key for key in self._candidates if key[0] == table]:
                del self._candidates[key]

    def close(self) -> None:
        """Drop every copy, and make no more."""
        atexit.unregister(self._stop)
        self._stop()
        with self._lock:
            self._candidates.clear()

    def _load(self, sql: str, files: Files, verify: Verify, share: float) -> Copy | None:
        size = int(_EXPANSION * files.part_bytes * share) + _OVERHEAD_BYTES
        if not files.row_count or size > self._budget:
            return None
        verify()
        self._make_room(size)
        database = f"hot_{next(self._numbers)}"
        copy = Copy(f"SELECT * FROM {database}.main.copied", size)
        detach = f"DETACH DATABASE IF EXISTS {database}"
        weakref.finalize(copy, self._jobs.put, lambda: self._connection.execute(detach))
        self._connection.execute(
            f"ATTACH ':memory:' AS {database} (COMPRESS);"
            f"CREATE TABLE {database}.main.copied AS {sql}; CHECKPOINT {database}"
        )
        return copy

    def _make_room(self, size: int) -> None:
        with self._lock:
            for key, candidate in reversed(list(self._candidates.items())):
                size += candidate.copy.size if candidate.copy else 0
                if candidate.copy and size > self._budget:
                    del self._candidates[key]

    def _work(self) -> None:
        while job := self._jobs.get():
            # A read of the files themselves reports whatever is wrong with them.
            with suppress(ContextfulError):
                job()
            del job

    def _stop(self) -> None:
        # The interpreter must not shut down around a thread that is inside the engine.
        self._jobs.put(None)
        while self._worker.is_alive():
            self._connection.interrupt()
            self._worker.join(0.005)
