"""The evidence gate: a conclusion is shown only to a caller who can read all that it cites."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from contextful_ref.base.errors import Refusal
from contextful_ref.base.quoting import identifier, literal
from contextful_ref.manifest.blocks import Table
from contextful_ref.memory.claims import Citation, citations_in, evidence_cell
from contextful_ref.memory.tables import Record, Statements, among, is_memory
from contextful_ref.policy.masks import hmac_sql
from contextful_ref.read.relation import Relation
from contextful_ref.store.rows import row_key

# spec: read.recall.evidence-gate-bound
MAX_CITATIONS = 4096
# spec: read.recall.evidence-references
MAX_SERVED_CITATIONS = 256

UNRESOLVED = "MemoryEvidenceUnresolved"
OVERFLOW = "MemoryEvidenceOverflow"
# A table that a clock or a pin cannot be applied to has no row that the caller reads.
_UNREADABLE = (
    "GrantTenantUnbindable",
    "ReadNoBuildWithinHorizon",
    "StoreAsOfUnretained",
    "StoreAvailableTimeUndeclared",
    "StoreValidTimeUndeclared",
)
_CLAIMS_AT_A_TIME = 256


def cited_key(table: Table) -> tuple[str, ...]:
    """The columns that stay the same from one version of a row to the next."""
    return row_key(table)[:-1] if table.is_vintage else row_key(table)


def key_digest_sql(table: Table, pepper: bytes) -> str:
    key = ", ".join(f"CAST({identifier(name)} AS VARCHAR)" for name in cited_key(table))
    # spec: read.recall.evidence-key-secret
    return hmac_sql(
        pepper, "evidence", f"encode(json_array({literal(table.name)}, {key})::VARCHAR)"
    )


def served(evidence: str) -> tuple[str, int]:
    """The evidence cell of a claim that passed the gate, and how many citations it leaves out."""
    citations = citations_in(evidence)
    omitted = max(0, len(citations) - MAX_SERVED_CITATIONS)
    # spec: read.recall.evidence-references
    first = sorted(citations, key=lambda each: each.row)[:MAX_SERVED_CITATIONS]
    return evidence_cell(first) if omitted else evidence, omitted


class Gate:
    """Belongs to one call, so it remembers nothing that a later call could be wrong about."""

    def __init__(self, statements: Statements) -> None:
        self._session, self._statements = statements.session, statements
        self._relations: dict[str, Relation | None] = {}
        self._rows: dict[tuple[str, str, int], bool] = {}
        self._keys: dict[tuple[str, str | None], bool] = {}
        self._suppressed = {UNRESOLVED: 0, OVERFLOW: 0}
        self._withheld = 0

    def passing(self, rows: list[Record]) -> Iterator[Record]:
        """The rows whose `evidence` resolves, each marked `_stale` or not. Only those that the
        caller of this function gets to are counted."""
        for start in range(0, len(rows), _CLAIMS_AT_A_TIME):
            batch = rows[start : start + _CLAIMS_AT_A_TIME]
            cited = [citations_in(row["evidence"]) for row in batch]
            self._look_up([c for each in cited if len(each) <= MAX_CITATIONS for c in each])
            for row, citations in zip(batch, cited, strict=True):
                if fault := self._fault(citations):
                    # spec: read.recall.suppression-count
                    self._suppressed[fault] += 1
                else:
                    yield row | {"_stale": not all(self._rows[each.row] for each in citations)}

    def block(self, delivered: Iterable[Record]) -> dict[str, Any]:
        # spec: read.recall.evidence-stale
        stale = sum(row["_stale"] for row in delivered)
        counts = {"suppressed": self._suppressed, "stale": stale, "withheld": self._withheld}
        return {"contextful.recall": counts}

    def _fault(self, citations: list[Citation]) -> str | None:
        if len(citations) > MAX_CITATIONS:
            return OVERFLOW
        closed = {name for name in {c.table for c in citations} if not self._session.holds(name)}
        # spec: disclosure.attest.lineage-elision
        self._withheld += sum(each.table in closed for each in citations)
        # spec: read.recall.evidence-key, read.recall.stale-revision
        resolved = (self._rows[c.row] or self._keys.get((c.table, c.key_digest)) for c in citations)
        # spec: read.recall.evidence-unresolved, read.recall.keyed-gate
        return None if citations and all(resolved) else UNRESOLVED

    def _look_up(self, citations: list[Citation]) -> None:
        runs: dict[tuple[str, str], set[int]] = defaultdict(set)
        for each in citations:
            if each.row not in self._rows:
                self._rows[each.row] = False
                runs[each.table, each.run].add(each.seq)
        # spec: read.recall.keyed-evidence-batch
        for (name, run), sequences in runs.items():
            chosen = f"_run_id = {literal(run)} AND _row_seq IN ({','.join(map(str, sequences))})"
            for sequence in self._select(name, "_row_seq", chosen):
                self._rows[name, run, int(sequence)] = True

        keys: dict[str, set[str]] = defaultdict(set)
        for each in citations:
            key = (each.table, each.key_digest)
            if each.key_digest and not self._rows[each.row] and key not in self._keys:
                self._keys[key] = False
                keys[each.table].add(each.key_digest)
        for name, digests in keys.items():
            table = self._session.manifest.table(name)
            if table.primary_key and self._relation(name):
                digest = key_digest_sql(table, self._session.pepper())
                # The statement spells the pepper, so it is not for `internals` to show.
                shown_as = f"-- keys of {identifier(name)}, by digest"
                found = self._select(name, digest, among(digest, digests), shown_as)
                self._keys.update(((name, each), True) for each in found)

    def _select(self, name: str, cell: str, condition: str, shown_as: str = "") -> list[Any]:
        if (relation := self._relation(name)) is None:
            return []
        sql = f"SELECT {cell} AS cell FROM {identifier(name)} WHERE {condition}"
        # spec: read.recall.revocation-next-recall
        return [row["cell"] for row in self._statements.records(sql, [relation], shown_as)]

    def _relation(self, name: str) -> Relation | None:
        if name not in self._relations:
            self._relations[name] = self._source(name)
        return self._relations[name]

    def _source(self, name: str) -> Relation | None:
        session = self._session
        # spec: read.recall.evidence-unresolved
        if not session.holds(name) or is_memory(session.manifest, name):
            return None
        try:
            # spec: disclosure.record.memory-read-tables
            relation = session.relation(session.stored(name))
        except Refusal as refusal:
            if refusal.identifier not in _UNREADABLE:
                raise
            return None
        # The claim may have been drawn from the very cell that this caller cannot see.
        # spec: read.recall.evidence-unresolved
        if relation.restriction.altered:
            return None
        return relation
