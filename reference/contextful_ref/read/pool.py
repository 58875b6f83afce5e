"""Idle connections, kept apart by the authority that used them."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from contextful_ref.base.lru import Lru
from contextful_ref.read.engine import Connection, Engine

# spec: read.cache.pool-entries
MAX_ENTRIES = 16
# spec: read.cache.pool-connections
MAX_IDLE_CONNECTIONS = 4


class Pool:
    """A connection's views outlive its statement, so it only ever serves one key.

    The store's state needs no place in the key: each statement restates the views that it
    touches, and `Connection.register` replaces those whose text has changed.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        self._idle: Lru[Hashable, list[Connection]] = Lru(MAX_ENTRIES)

    @contextmanager
    def connection(self, key: Hashable) -> Iterator[Connection]:
        with self._lock:
            # spec: read.cache.session-pool
            idle = self._idle.peek(key)
            connection = idle.pop() if idle else self._engine.connect()
        try:
            yield connection
        finally:
            for surplus in self._keep(key, connection):
                surplus.close()

    def _keep(self, key: Hashable, connection: Connection) -> list[Connection]:
        """Put a connection back, and return those for which there is no room."""
        with self._lock:
            idle = self._idle.get(key) or []
            if len(idle) >= MAX_IDLE_CONNECTIONS:
                return [connection]
            evicted = self._idle.put(key, [*idle, connection])
            return [each for connections in evicted for each in connections]
