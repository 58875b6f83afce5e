"""The one eviction scheme, for caches that need more than `functools.lru_cache` offers."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Lru(Generic[K, V]):
    """Values whose sizes add up to `budget` at most. Any thread may use it.

    A value's size is 1 unless stated, so a budget can be a count as well as bytes or rows.
    """

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._lock = threading.Lock()
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._used = 0

    def get(self, key: K) -> V | None:
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def peek(self, key: K) -> V | None:
        """Like `get`, but it does not count as a use."""
        with self._lock:
            return self._entries[key][0] if key in self._entries else None

    def get_or_make(self, key: K, make: Callable[[], V]) -> V:
        """No lock is held while `make` runs, so two threads may each make the value."""
        if (value := self.get(key)) is None:
            self.put(key, value := make())
        return value

    def put(self, key: K, value: V, size: int = 1) -> list[V]:
        """Keep `value` if it can fit at all, and return the values that found no room."""
        if size > self.budget:
            return [value]
        with self._lock:
            self._remove(key)
            self._entries[key] = value, size
            self._used += size
            evicted = []
            while self._used > self.budget:
                _, (oldest, freed) = self._entries.popitem(last=False)
                self._used -= freed
                evicted.append(oldest)
            return evicted

    def discard(self, key: K) -> None:
        with self._lock:
            self._remove(key)

    def oldest_first(self) -> list[K]:
        with self._lock:
            return list(self._entries)

    def _remove(self, key: K) -> None:
        _, size = self._entries.pop(key, (None, 0))
        self._used -= size
