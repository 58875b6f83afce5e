"""What the arms of claims tables add to a ranked read: decay, tiers, and the gate's counts."""

import numpy as np

from contextful_ref.base.arrays import Positions
from contextful_ref.memory.tables import Record
from contextful_ref.retrieval import ranking
from contextful_ref.retrieval.arm import Arm
from contextful_ref.retrieval.ranking import Calibration, Candidates


def in_order(arms: list[Arm], candidates: Candidates, calibration: Calibration) -> Positions:
    weights, standings = np.ones(len(candidates)), np.full(len(candidates), -1)
    for number, arm in enumerate(arms):
        if arm.claims is not None:
            own = candidates.arm == number
            keys = arm.keys(candidates.place[own])
            weights[own], standings[own] = arm.claims.weights(keys), arm.claims.standings(keys)
    order = ranking.order(candidates, calibration, weights)
    if not any(arm.claims for arm in arms):
        return order
    # Claims change places among themselves, and leave other rows where they are.
    slots = np.flatnonzero(standings[order] >= 0)
    claims = order[slots]
    # spec: read.recall.tier-order
    order[slots] = claims[np.lexsort((standings[claims], ~candidates.in_window[claims]))]
    return order


def claim_at(arm: Arm, place: int) -> Record | None:
    return None if arm.claims is None else arm.claims.by_key[int(arm.keys(np.array([place]))[0])]
