"""The tracked measures of a ranking, and the gate that compares two sets of them."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean

from contextful_ref.evaluation.collection import Grades

Measures = dict[str, float]

DEPTH = 100
_TOP = 10


def measure(found: Sequence[str], grades: Grades) -> Measures:
    def recall(depth: int) -> float:
        return len(grades.keys() & found[:depth]) / len(grades)

    ideal = _gain(sorted(grades.values(), reverse=True)[:_TOP])
    return {
        # spec: read.rank.tracked-measures
        f"nDCG@{_TOP}": _gain(grades.get(name, 0) for name in found[:_TOP]) / ideal,
        "R-precision": recall(len(grades)),
        f"recall@{_TOP}": recall(_TOP),
        f"recall@{DEPTH}": recall(DEPTH),
    }


def mean(by_query: Sequence[Measures]) -> Measures:
    # Rounded, so that the last bit of a sum is never taken for a loss.
    return {name: round(fmean(each[name] for each in by_query), 12) for name in by_query[0]}


def losses(baseline: Measures, challenger: Measures) -> list[str]:
    # spec: read.rank.calibration-gate, read.rank.reranker-admission
    return [name for name in baseline if challenger[name] < baseline[name]]


def _gain(grades: Iterable[int]) -> float:
    return sum(grade / math.log2(rank + 1) for rank, grade in enumerate(grades, 1))
