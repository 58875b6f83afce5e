"""The ways of ranking that are measured. Each is a call of the one retrieval path."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from contextful_ref.base.arrays import Scores
from contextful_ref.retrieval.ranking import Calibration, reciprocal_rank


@dataclass(frozen=True)
class Leg:
    arguments: dict[str, Any] = field(default_factory=dict)
    calibration: Calibration = reciprocal_rank


def min_max(scores: Scores) -> Scores:
    spread = np.ptp(scores) if len(scores) else 0
    return (scores - scores.min()) / spread if spread else np.ones(len(scores))


CALIBRATIONS: dict[str, Calibration] = {"reciprocal-rank": reciprocal_rank, "min-max": min_max}

# spec: read.rank.tracked-measures
LEGS = {
    # An empty vector has no cosine with any row.
    "lexical": Leg({"query_embedding": []}),
    # No row reaches this floor, so only a positive cosine admits one.
    "vector": Leg({"min_score": 2**31}, np.zeros_like),
    "hybrid": Leg(),
}


def calibrated(name: str) -> dict[str, Leg]:
    """The challengers of the legs on which a calibration bears."""
    return {
        leg: replace(LEGS[leg], calibration=CALIBRATIONS[name]) for leg in ("lexical", "hybrid")
    }


def reranked(name: str) -> dict[str, Leg]:
    return {"hybrid": Leg({"rerank_with": name})}
