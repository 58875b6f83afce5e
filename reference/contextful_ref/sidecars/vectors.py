"""The vector sidecar: unit vectors for exact distances, and an HNSW graph over them."""

from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from contextful_ref.base.arrays import Positions, Vectors, best, unit
from contextful_ref.manifest.blocks import Index

# spec: read.retrieve.filtered-exact-threshold
EXACT_BELOW = 4096

_VECTORS = "vectors.npy"
_GRAPH = "graph.hnsw"
_LEAST_BREADTH = 64
# Threads make the graph vary from build to build, so only large ones use them.
_THREADED_FROM = 20_000
# A walk that admits every node costs about as much as this many exact distances.
_WALK_COST = 1000
# Few enough that a part stays in the processor's cache between its copy and its product.
_ROWS_AT_A_TIME = 256


def build(folder: Path, index: Index, count: int, batches: Iterable[Vectors]) -> None:
    stored = np.float16 if index.storage == "f16" else np.float32
    matrix = np.lib.format.open_memmap(folder / _VECTORS, "w+", stored, (count, index.dim or 0))
    graph = _empty_graph(index) if count else None
    if graph is not None:
        graph.init_index(count, M=index.links, ef_construction=index.breadth, random_seed=0)
    done = 0
    for batch in map(unit, batches):
        matrix[done : done + len(batch)] = batch
        if graph is not None:
            threads = -1 if count >= _THREADED_FROM else 1
            graph.add_items(batch, np.arange(done, done + len(batch)), num_threads=threads)
        done += len(batch)
    matrix.flush()
    if graph is not None:
        graph.save_index(str(folder / _GRAPH))


def _empty_graph(index: Index) -> Any:
    if find_spec("hnswlib") is None:
        return None
    import hnswlib

    return hnswlib.Index("ip", index.dim)


class VectorIndex:
    """With no graph, because `hnswlib` is or was absent, every search is exact."""

    def __init__(self, folder: Path, index: Index) -> None:
        self.index = index
        self._matrix = np.asarray(np.load(folder / _VECTORS, mmap_mode="r"))
        self._graph = _empty_graph(index) if (folder / _GRAPH).exists() else None
        if self._graph is not None:
            self._graph.load_index(str(folder / _GRAPH))
            # At a fixed breadth, one walk in ten among 500,000 vectors ended in the wrong cluster.
            self._graph.set_ef(max(_LEAST_BREADTH, isqrt(len(self)) // 4))

    def __len__(self) -> int:
        return len(self._matrix)

    def cosines(self, entries: Positions, query: Vectors) -> Vectors:
        starts = range(0, max(1, len(entries)), _ROWS_AT_A_TIME)
        parts = (self._matrix.take(entries[at : at + _ROWS_AT_A_TIME], axis=0) for at in starts)
        return np.concatenate([part @ query for part in parts])

    def nearest(self, query: Vectors, size: int) -> Positions:
        found = self._walk(query, min(size, len(self)), None)
        return self._exact(query, size, np.arange(len(self))) if found is None else found

    def nearest_among(
        self, query: Vectors, size: int, entries: Positions, admitted: NDArray[np.bool_]
    ) -> Positions:
        """The nearest of `entries`, which `admitted` marks among all."""
        if len(entries) == len(self) >= EXACT_BELOW:
            return self.nearest(query, size)
        found = None
        # A walk lengthens as the admitted share falls, so in a large graph it pays only later.
        walk_is_shorter = len(entries) ** 2 >= _WALK_COST * len(self)
        # spec: read.retrieve.filtered-exact-threshold
        if len(entries) >= EXACT_BELOW and walk_is_shorter:
            # The walk goes on through the nodes that it may not return.
            # spec: read.retrieve.filtered-traversal
            found = self._walk(query, min(size, len(entries)), admitted.data.__getitem__)
        return self._exact(query, size, entries) if found is None else found

    def _walk(self, query: Vectors, size: int, admits: Any) -> Positions | None:
        if self._graph is not None:
            # The library raises when the walk reaches fewer nodes than were asked for.
            with suppress(RuntimeError):
                found, _ = self._graph.knn_query(query, size, num_threads=1, filter=admits)
                return np.asarray(found[0], np.int64)
        return None

    def _exact(self, query: Vectors, size: int, entries: Positions) -> Positions:
        return entries[best(self.cosines(entries, query), size)]
