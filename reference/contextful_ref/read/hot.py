"""In-memory copies of the tables that are read again and again, under a byte budget.

A copy stands for one exact SQL text over immutable files, so it can be unused but never stale.
It is loaded in the background: until it is ready, or if it does not fit, reads go to Parquet.
"""

import atexit
import itertools
import queue
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from contextful_ref.base.errors import ContextfulError
from contextful_ref.base.lru import Lru
from contextful_ref.read.engine import Engine
from contextful_ref.store.rows import Files

READS_BEFORE_COPYING = 3
_MAX_COUNTED = 1024
# A copy is reckoned at this multiple of its Parquet size, plus the engine's blocks for any table.
_EXPANSION = 4
_OVERHEAD_BYTES = 2 * 2**20

_Key = tuple[str, str]
"""A table's name, and the SQL that gives its rows."""


@dataclass(frozen=True)
class Copy:
    """The memory is freed with the last reference, so a statement holds one while it runs."""

    sql: str


@dataclass
class _Reservation:
    """Room is made before a copy is loaded, so that the budget holds meanwhile too."""

    copy: Copy | None = None


class HotTables:
    def __init__(self, engine: Engine, budget: int) -> None:
        self._connection = engine.connect()
        self._reads: Lru[_Key, Iterator[int]] = Lru(_MAX_COUNTED)
        self._copies: Lru[_Key, _Reservation] = Lru(budget)
        self._numbers = itertools.count()
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()
        atexit.register(self._stop)

    def copy_of(
        self, table: str, sql: str, files: Files, verify: Callable[[], object]
    ) -> Copy | None:
        """Count one read of `sql`, and return its copy if there is one.

        `verify` refuses files that are damaged, which are then not copied.
        """
        key = (table, sql)
        if reservation := self._copies.get(key):
            return reservation.copy
        reads = next(self._reads.get_or_make(key, lambda: itertools.count(1)))
        size = _EXPANSION * files.part_bytes + _OVERHEAD_BYTES
        if reads == READS_BEFORE_COPYING and files.row_count and size <= self._copies.budget:
            # Once evicted, a copy has to be earned again.
            self._reads.discard(key)
            self._copies.put(key, reserved := _Reservation(), size)
            self._jobs.put(lambda: self._load(reserved, sql, verify))
        return None

    def forget(self, table: str) -> None:
        """Drop the copies of a table whose files have changed."""
        for kept in (self._reads, self._copies):
            for key in kept.oldest_first():
                if key[0] == table:
                    kept.discard(key)

    def close(self) -> None:
        """Drop every copy, and make no more."""
        atexit.unregister(self._stop)
        self._stop()
        self._copies = Lru(0)

    def _load(self, reservation: _Reservation, sql: str, verify: Callable[[], object]) -> None:
        verify()
        database = f"hot_{next(self._numbers)}"
        copy = Copy(f"SELECT * FROM {database}.main.copied")
        detach = f"DETACH DATABASE IF EXISTS {database}"
        weakref.finalize(copy, self._jobs.put, lambda: self._connection.execute(detach))
        self._connection.execute(
            f"ATTACH ':memory:' AS {database} (COMPRESS);"
            f"CREATE TABLE {database}.main.copied AS {sql}; CHECKPOINT {database}"
        )
        reservation.copy = copy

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
