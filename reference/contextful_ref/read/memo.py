"""What was worked out from a relation, kept for as long as that relation stays the same."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sized
from typing import Any, TypeVar

from contextful_ref.read.relation import Relation

_MAX_ENTRIES = 256
_MAX_ROWS = 4_000_000

T = TypeVar("T")


class Memo:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: OrderedDict[Hashable, Any] = OrderedDict()

    def get(self, purpose: Hashable, relations: list[Relation], make: Callable[[], T]) -> T:
        """The value that `make` gives, which must depend on `purpose` and `relations` alone."""
        # Rows that expire by the clock change while their relation does not.
        if any(each.stored.table.retain_rows for each in relations):
            return make()
        key = (purpose, *((r.stored, r.timeline, r.restriction, r.hidden) for r in relations))
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                known: T = self._kept[key]
                return known
        made = make()
        with self._lock:
            self._kept[key] = made
            while len(self._kept) > 1 and self._is_over_budget():
                self._kept.popitem(last=False)
        return made

    def _is_over_budget(self) -> bool:
        rows = sum(len(each) for each in self._kept.values() if isinstance(each, Sized))
        return len(self._kept) > _MAX_ENTRIES or rows > _MAX_ROWS
