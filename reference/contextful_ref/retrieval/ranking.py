"""The order of candidates: timeframe first, then cosine and BM25, blended by reciprocal rank."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from contextful_ref.base.arrays import Marks, Positions, Scores
from contextful_ref.sidecars.fulltext import bm25_gain, bm25_weight

Calibration = Callable[[Scores], Scores]
"""From the BM25 scores of the matching candidates to their lexical values, between 0 and 1."""

# spec: read.rank.fusion
VECTOR_WEIGHT = 0.6
LEXICAL_WEIGHT = 0.4
# spec: read.rank.reciprocal-rank
_RANK_OFFSET = 60


@dataclass
class Candidates:
    """Parallel arrays with an element, or a row, for each candidate."""

    arm: Positions
    place: Positions
    """Its position in its arm's row set."""
    frequencies: Scores
    """How often it holds each content token."""
    tokens_matched: Positions
    length: Scores
    has_text: Marks
    cosine: Scores
    """NaN where there is no vector to compare."""
    is_latest_copy: Marks
    in_window: Marks
    instant: Scores
    """Of publication, or failing that of ingestion."""
    identifier_rank: Positions

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        names = vars(parts[0])
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def __len__(self) -> int:
        return len(self.arm)

    def take(self, chosen: Positions) -> Self:
        return type(self)(*[array.take(chosen, axis=0) for array in vars(self).values()])

    def keep(self, marks: Marks) -> Self:
        return self if marks.all() else self.take(marks.nonzero()[0])


def reciprocal_rank(scores: Scores) -> Scores:
    # Equal scores share the better rank.
    # spec: read.rank.flat-window-full-credit
    ranks = 1 + np.searchsorted(np.sort(-scores), -scores)
    return (_RANK_OFFSET + 1) / (_RANK_OFFSET + ranks)


def clears_floor(candidates: Candidates, floor: int) -> Marks:
    # spec: read.retrieve.relevance-floor
    return (candidates.cosine > 0) | ~candidates.has_text | (candidates.tokens_matched >= floor)


def bm25(candidates: Candidates) -> Scores:
    """Statistics come from the candidates alone, all of which the caller may see."""
    # spec: read.rank.visible-statistics, read.rank.widened-window-statistics
    gain = bm25_gain((candidates.frequencies > 0).sum(axis=0), len(candidates))
    relative = candidates.length / max(candidates.length.sum() / len(candidates), 1e-9)
    weights = bm25_weight(candidates.frequencies, relative[:, None], gain)
    # Rounded, so that the order in which tokens are summed splits no tie.
    return np.asarray(weights.sum(axis=1).round(10))


def order(candidates: Candidates, calibration: Calibration, weights: Scores) -> Positions:
    if not len(candidates):
        return np.arange(0)
    # spec: read.rank.lexical-leg-matches-only
    matching = candidates.tokens_matched > 0
    lexical = np.zeros(len(candidates))
    lexical[matching] = calibration(bm25(candidates)[matching])
    # spec: read.rank.fusion
    closeness = np.minimum(np.fmax(candidates.cosine, 0), 1)
    merit = VECTOR_WEIGHT * closeness + LEXICAL_WEIGHT * lexical
    merit *= weights
    # spec: read.rank.lexical-leg-matches-only
    if not matching.any() and np.isnan(candidates.cosine).all():
        merit = candidates.instant
    # spec: read.rank.question-window-is-a-tier
    return np.lexsort((candidates.identifier_rank, candidates.arm, -merit, ~candidates.in_window))


def none() -> Candidates:
    """The candidates of a call that has no arm."""
    places, scores, marks = np.arange(0), np.zeros(0), np.zeros(0, np.bool_)
    counts = np.zeros((0, 0))
    return Candidates(
        places, places, counts, places, scores, marks, scores, marks, marks, scores, places
    )
