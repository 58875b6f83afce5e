"""The arrays that indexes and ranking pass between them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.int64]
Vectors = NDArray[np.float32]
Scores = NDArray[np.float64]
Marks = NDArray[np.bool_]


def unit(vectors: NDArray[Any]) -> Vectors:
    """Scale each vector to length 1; a zero vector has no direction and becomes NaN."""
    wide = vectors.astype(np.float64)
    with np.errstate(all="ignore"):
        wide /= np.abs(wide).max(axis=-1, keepdims=True, initial=0)
        return np.asarray(wide / np.sqrt(np.vecdot(wide, wide))[..., None], np.float32)


def distinct(positions: Positions) -> Positions:
    """Each position once, ascending; on so few, `np.unique` takes several times as long."""
    positions = np.sort(positions)
    later, earlier = positions[1:], positions[:-1]
    return np.concatenate([positions[:1], later[later != earlier]])


def best(scores: NDArray[Any], size: int) -> Positions:
    """The positions of the `size` highest scores, best first, the earlier winning a tie."""
    if len(scores) <= size:
        return (-scores).argsort(kind="stable")
    (positions,) = (scores >= np.partition(scores, -size)[-size]).nonzero()
    return np.asarray(positions[(-scores[positions]).argsort(kind="stable")[:size]])
