"""Keeps sidecars open between calls. One that is missing, damaged or too large is simply absent."""

import os
import threading
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from contextful_ref.base.arrays import Positions
from contextful_ref.base.errors import ContextfulError
from contextful_ref.base.lru import Lru
from contextful_ref.manifest.blocks import Index, Table
from contextful_ref.read.pool import Pool
from contextful_ref.sidecars import files
from contextful_ref.sidecars.fulltext import FullText
from contextful_ref.sidecars.vectors import VectorIndex
from contextful_ref.store.records import Snapshot
from contextful_ref.store.rows import path_sql

# spec: read.rank.lexical-index-cache
MAX_OPEN = 64
# A million vectors of 768 dimensions, held once in the graph and once beside it.
DEFAULT_CAP_BYTES = 8 * 2**30
CAP_VARIABLE = "CONTEXTFUL_SIDECAR_BYTES"


class Opened(NamedTuple):
    content: FullText | VectorIndex
    ids_sql: str
    available: Positions
    """Each entry's availability in microseconds, ascending."""

    def known_by(self, instant: int | None) -> int:
        if instant is None:
            return len(self.available)
        # spec: read.horizon.sidecar-serves-horizon
        return int(np.searchsorted(self.available, instant // 1000, side="right"))


class Sidecars:
    def __init__(self, root: Path, pool: Pool) -> None:
        self._root, self._pool = root, pool
        cap = os.environ.get(CAP_VARIABLE) or str(DEFAULT_CAP_BYTES)
        if not cap.isdecimal():
            raise ContextfulError(f"{CAP_VARIABLE} must be a number of bytes")
        self._cap = int(cap)
        self._loading = threading.Lock()
        # One that is absent is remembered as False, so that its files are checked only once.
        self._open: Lru[tuple[str, str, str], Opened | Literal[False]] = Lru(MAX_OPEN)

    def get(self, table: Table, snapshot: Snapshot, index: Index) -> Opened | None:
        key = (table.name, index.directory, snapshot.snapshot_id)
        # A peek is no use, so the first to be opened is the first to be closed.
        if self._open.peek(key) is None:
            with self._loading:
                if self._open.peek(key) is None:
                    # One earlier snapshot's is kept, for reads of the past; each may be large.
                    same_index = [each for each in self._open.oldest_first() if each[:2] == key[:2]]
                    for older in same_index[:-1]:
                        self._open.discard(older)
                    folder = self._root / snapshot.directory / index.directory
                    self._open.put(key, self._load(table, index, folder) or False)
        return self._open.peek(key) or None

    def _load(self, table: Table, index: Index, folder: Path) -> Opened | None:
        sidecar = files.read_manifest(table, index, folder)
        # spec: read.retrieve.sidecar-falls-back
        if sidecar is None or not files.is_intact(sidecar, folder):
            return None
        size = sum((folder / name).stat().st_size for name in sidecar.checksums)
        # spec: read.retrieve.sidecar-size-cap
        if index.kind == "vector" and size > self._cap:
            return None
        ids = f"read_parquet({path_sql(folder / files.IDS)}, hive_partitioning = false)"
        with self._pool.connection("sidecars") as connection:
            (available,) = connection.arrays(f"SELECT coalesce(available, 0) FROM {ids}")
        kind = VectorIndex if index.kind == "vector" else FullText
        return Opened(kind(folder, index), ids, available)
