"""A claims table as an arm of ranked retrieval: only live claims that pass the gate take part."""

from itertools import islice

import numpy as np

from contextful_ref.base.arrays import Positions, Scores
from contextful_ref.base.clock import parse_duration
from contextful_ref.base.quoting import identifier
from contextful_ref.manifest.blocks import MemoryTable
from contextful_ref.memory.claims import standing
from contextful_ref.memory.evidence import Gate
from contextful_ref.memory.tables import Record, Statements, rows_of
from contextful_ref.read.bounds import Bound
from contextful_ref.read.ceilings import Ceilings
from contextful_ref.read.relation import Relation
from contextful_ref.read.session import Session
from contextful_ref.read.timeline import moment_sql
from contextful_ref.retrieval.row_set import KEY, NEWEST_FIRST

STAMPS = ("_ingested_at", "_run_id", "_row_seq", "_commit_seq")
_GATED = ("claim_id", "tier", "valid_from", "valid_to", "evidence", "superseded_by")


class LiveClaims:
    """The newest claims that can be served, up to a window's worth, by the keys of their rows."""

    def __init__(self, declared: MemoryTable, anchor: int, gate: Gate) -> None:
        self._declared, self._anchor, self._gate = declared, anchor, gate
        self.by_key: dict[int, Record] = {}

    def choose(
        self, session: Session, claims: Relation, limits: Ceilings, condition: str, window: int
    ) -> str:
        """Gate the claims that meet `condition`, and return a condition that picks those kept."""
        columns = dict.fromkeys((*_GATED, *STAMPS, *(each.name for each in claims.columns)))
        anchor = moment_sql(Bound(self._anchor))
        # spec: read.recall.ranked-arm
        live = f"superseded_by IS NULL AND coalesce(valid_to > {anchor}, true)"
        gated = ", ".join(map(identifier, _GATED))
        cells = f"{KEY} AS key, epoch_us(valid_from) AS start, {gated}"
        sql = f"SELECT {cells} FROM {rows_of(claims, columns)} WHERE {live} AND {condition}"
        read, page = 0, window
        while len(self.by_key) < window:
            paged = f"{sql} ORDER BY {NEWEST_FIRST} LIMIT {page} OFFSET {read}"
            rows = Statements(session, limits).records(paged, [claims])
            # spec: read.recall.ranked-arm
            passing = islice(self._gate.passing(rows), window - len(self.by_key))
            self.by_key.update((int(row["key"]), row) for row in passing)
            if len(rows) < page:
                break
            read, page = read + page, page * 2
        return f"{KEY} IN ({', '.join(map(str, self.by_key)) or 'NULL'})"

    def standings(self, keys: Positions) -> Positions:
        return np.array([standing(self.by_key[key]["tier"]) for key in keys.tolist()], np.int64)

    def weights(self, keys: Positions) -> Scores:
        half_life = self._declared.decay_half_life
        if half_life is None:
            return np.ones(len(keys))
        starts = (self.by_key[key]["start"] for key in keys.tolist())
        ages = [
            0 if start is None else max(0, self._anchor - int(start) * 1000) for start in starts
        ]
        # spec: read.revise.decay
        return np.asarray(0.5 ** (np.array(ages, np.float64) / parse_duration(half_life)))
