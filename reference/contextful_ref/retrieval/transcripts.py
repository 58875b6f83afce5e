"""The shown cells of an often-searched survey, as the caller's relation gave them.

Picking ten scattered rows out of a column store costs more than all the rest of a ranked read.
A transcript lives no longer than its survey, so it can be absent but never stale or another's.
"""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from contextful_ref.retrieval.survey import Survey

Rows = dict[str, list[Any]]
"""Each row's cells, by its key."""

BUDGET_BYTES = 256 * 2**20
# By then the single reads have cost about what one read of everything does.
_READS_BEFORE_COPYING = 16


class _Transcript(NamedTuple):
    columns: list[str]
    rows: Rows
    size: int


_lock = threading.Lock()
_reads: WeakKeyDictionary[Survey, int] = WeakKeyDictionary()
_kept: WeakKeyDictionary[Survey, _Transcript] = WeakKeyDictionary()


def transcript(
    survey: Survey, columns: list[str], weigh: Callable[[], int], read: Callable[[], Rows]
) -> Rows | None:
    """Count one read of `survey`, and return all its rows if they are worth keeping, and fit."""
    with _lock:
        if survey in _kept:
            return _kept[survey].rows if _kept[survey].columns == columns else None
        reads = _reads[survey] = _reads.get(survey, 0) + 1
    if reads != _READS_BEFORE_COPYING or (size := weigh()) > BUDGET_BYTES:
        return None
    rows = read()
    with _lock:
        _kept[survey] = _Transcript(columns, rows, size)
        while sum(each.size for each in _kept.values()) > BUDGET_BYTES:
            oldest = next(iter(_kept))
            del _kept[oldest], _reads[oldest]
    return rows
