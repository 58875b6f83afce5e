"""How far stated confidence can be trusted, from predictions that have been settled."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

# spec: read.settle.calibration-report
BINS = 10
HELD_OUT_EVERY = 5

Fit = Callable[[float], float]


class Sample(NamedTuple):
    confidence: float
    verdict: bool


def brier(samples: Sequence[Sample], fit: Fit = float) -> float:
    return fmean((fit(confidence) - verdict) ** 2 for confidence, verdict in samples)


def calibration_error(samples: Sequence[Sample]) -> float:
    gaps: dict[int, float] = defaultdict(float)
    for confidence, verdict in samples:
        gaps[min(int(BINS * confidence), BINS - 1)] += confidence - verdict
    return sum(map(abs, gaps.values())) / len(samples)


def isotonic(samples: Sequence[Sample]) -> Fit:
    """The rising step function nearest to the verdicts, by pooling adjacent violators."""
    pooled: dict[float, list[bool]] = defaultdict(list)
    for confidence, verdict in sorted(samples):
        pooled[confidence].append(verdict)
    steps: list[tuple[float, int, int]] = []  # the lowest confidence, hits and samples of each
    for start, verdicts in pooled.items():
        hits, count = sum(verdicts), len(verdicts)
        # The shares of hits are compared by cross-multiplying, which keeps them exact.
        while steps and steps[-1][1] * count > hits * steps[-1][2]:
            start, earlier_hits, earlier_count = steps.pop()
            hits, count = hits + earlier_hits, count + earlier_count
        steps.append((start, hits, count))
    starts = [start for start, _, _ in steps]
    levels = [hits / count for _, hits, count in steps]
    return lambda confidence: levels[max(0, bisect_right(starts, confidence) - 1)]


def assess(samples: Sequence[Sample]) -> tuple[dict[str, Any], Fit | None]:
    """A group's report, and its fit if that does better than raw confidence on held-out samples."""
    held_out = samples[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY]
    fit = isotonic([each for place, each in enumerate(samples, 1) if place % HELD_OUT_EVERY])
    raw, fitted = (brier(held_out), brier(held_out, fit)) if held_out else (None, None)
    # spec: read.synthesize.confidence-calibration
    improves = raw is not None and fitted is not None and fitted < raw
    report = {
        "samples": len(samples),
        "brier": brier(samples),
        "ece": calibration_error(samples),
        "held_out": len(held_out),
        "held_out_raw_brier": raw,
        "held_out_brier": fitted,
        "calibrated": improves,
    }
    return report, fit if improves else None


def by_predicate(rows: Sequence[dict[str, Any]]) -> dict[str, list[Sample]]:
    groups: dict[str, list[Sample]] = defaultdict(list)
    for row in rows:
        groups[row["predicate"]].append(Sample(row["confidence"], row["verdict"]))
    return dict(sorted(groups.items()))
