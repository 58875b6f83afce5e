"""The result rows of often-searched tables, kept for each caller's relation under a byte budget.

Picking ten scattered rows out of a column store costs more than all the rest of a ranked read.
"""

import itertools
import pickle
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from contextful_ref.base.lru import Lru

Rows = dict[int, list[Any]]
"""Each row's cells, by its number."""

# By then the single reads have cost about what one read of everything does.
READS_BEFORE_COPYING = 16
_MAX_COUNTED = 1024
# Beside a packed row's text: its object and its frame, and the framing of each cell.
_ROW_BYTES = 64
_CELL_BYTES = 4


class Source(NamedTuple):
    """Rows that are numbered from 0, and how to measure and to read them all."""

    row_count: int
    column_count: int
    text_bytes: Callable[[], int]
    batches: Callable[[], Iterable[Rows]]


class RowCache:
    def __init__(self, budget: int) -> None:
        self._reads: Lru[Hashable, Iterator[int]] = Lru(_MAX_COUNTED)
        # A row packed as one object takes a third of the memory that its cells would.
        self._packed: Lru[Hashable, list[bytes]] = Lru(budget)

    def get(self, key: Hashable, source: Source, numbers: Iterable[int]) -> Rows | None:
        """Count one read, and return these rows if they are kept.

        Nothing is ever invalidated, so a `key` must stand for the same rows for ever.
        """
        packed = self._packed.get(key) or self._copy_if_due(key, source)
        return {number: pickle.loads(packed[number]) for number in numbers} if packed else None

    def _copy_if_due(self, key: Hashable, source: Source) -> list[bytes] | None:
        reads = next(self._reads.get_or_make(key, lambda: itertools.count(1)))
        if reads != READS_BEFORE_COPYING:
            return None
        overhead = source.row_count * (_ROW_BYTES + source.column_count * _CELL_BYTES)
        size = source.text_bytes() + overhead
        if size > self._packed.budget:
            return None
        packed = [b""] * source.row_count
        for rows in source.batches():
            for number, row in rows.items():
                packed[number] = pickle.dumps(row)
        self._packed.put(key, packed, size)
        # Once evicted, a copy has to be earned again.
        self._reads.discard(key)
        return packed
