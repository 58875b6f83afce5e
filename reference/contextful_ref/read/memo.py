"""What was worked out from a relation, kept for as long as that relation stays the same."""

from collections.abc import Callable, Hashable, Sized
from typing import Any, TypeVar

from contextful_ref.base.lru import Lru
from contextful_ref.read.relation import Relation

MAX_ROWS = 4_000_000
MAX_ENTRIES = 256

T = TypeVar("T")


class Memo:
    def __init__(self) -> None:
        self._values: Lru[Hashable, Any] = Lru(MAX_ROWS)

    def get(self, purpose: Hashable, relations: list[Relation], make: Callable[[], T]) -> T:
        """The value that `make` gives, which must depend on `purpose` and `relations` alone."""
        # Rows that expire by the clock change while their relation does not.
        if any(each.stored.table.retain_rows for each in relations):
            return make()
        key = (purpose, *((r.stored, r.timeline, r.restriction, r.hidden) for r in relations))
        value: T | None = self._values.get(key)
        if value is None:
            value = make()
            rows = len(value) if isinstance(value, Sized) else 0
            # Small values are bounded by their number, and the newest is kept however large.
            self._values.put(key, value, min(max(rows, MAX_ROWS // MAX_ENTRIES), MAX_ROWS))
        return value
