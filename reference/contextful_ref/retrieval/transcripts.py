"""The shown cells of an often-searched survey, as the caller's relation gave them.

Picking ten scattered rows out of a column store costs more than all the rest of a ranked read.
A transcript lives no longer than its survey, so it can be absent but never stale or another's.
"""

import pickle
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from contextful_ref.base.arrays import Positions
from contextful_ref.retrieval.survey import Survey

Rows = dict[int, list[Any]]
"""Each row's cells, by its place in the survey."""

# By then the single reads have cost about what one read of everything does.
_READS_BEFORE_COPYING = 16
# Beside a packed row's text: its object and its frame, and the framing of each cell.
_ROW_BYTES = 64
_CELL_BYTES = 4


class Transcript(NamedTuple):
    columns: list[str]
    packed: list[bytes]
    """A row packed as one object takes a third of the memory that its cells would."""
    size: int

    def rows(self, places: Positions) -> Rows:
        return {place: pickle.loads(self.packed[place]) for place in places.tolist()}


_lock = threading.Lock()
_reads: WeakKeyDictionary[Survey, int] = WeakKeyDictionary()
_kept: WeakKeyDictionary[Survey, Transcript] = WeakKeyDictionary()


def transcript(
    survey: Survey,
    columns: list[str],
    budget: int,
    text_bytes: Callable[[], int],
    read: Callable[[], Iterable[Rows]],
) -> Transcript | None:
    """Count one read of `survey`, and return all its rows if they are worth keeping, and fit."""
    with _lock:
        if (known := _kept.get(survey)) is not None:
            return known if known.columns == columns else None
        reads = _reads[survey] = _reads.get(survey, 0) + 1
    if reads != _READS_BEFORE_COPYING:
        return None
    size = text_bytes() + len(survey) * (_ROW_BYTES + len(columns) * _CELL_BYTES)
    if size > budget:
        return None
    made = Transcript(columns, [b""] * len(survey), size)
    for rows in read():
        for place, row in rows.items():
            made.packed[place] = pickle.dumps(row)
    with _lock:
        _kept[survey] = made
        while sum(each.size for each in _kept.values()) > budget:
            oldest = next(iter(_kept))
            del _kept[oldest], _reads[oldest]
    return made
