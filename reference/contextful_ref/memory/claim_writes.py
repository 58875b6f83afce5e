"""Stores claims in one claims table, revising their lines. Direct writes and synthesis share it."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from contextful_ref.base.clock import format_instant, parse_instant, whole_microseconds
from contextful_ref.base.errors import Refusal
from contextful_ref.manifest.memory import CLAIMS, DEAD_LETTER_SUFFIX
from contextful_ref.memory import citing, claims
from contextful_ref.memory.claims import Citation, StatedClaim, citations_in, evidence_cell
from contextful_ref.memory.revision import Claim, Revision, revise
from contextful_ref.memory.secrets import redacted, refuse_secrets
from contextful_ref.memory.tables import Record, among
from contextful_ref.memory.writer import Writer, now

Line = tuple[str, str, str | None]


class Written(NamedTuple):
    claim_id: str | None
    tier: str | None
    retired: int


def dead_letter(
    stage: str,
    reason: str,
    detail: str,
    response: str,
    evidence: list[Citation],
    template: str = "",
) -> Record:
    return {
        "stage": stage,
        "reason": reason,
        "detail": redacted(detail),
        "response": redacted(response),
        "template_hash": template,
        # By these an erasure finds the letter.
        "evidence": evidence_cell(evidence),
    }


def check_storable(stated: StatedClaim) -> None:
    cited = " ".join(f"{each.table} {each.run}" for each in stated.evidence)
    refuse_secrets(
        subject=stated.subject,
        predicate=stated.predicate,
        object=stated.object,
        scope=stated.scope,
        evidence=cited,
    )


class PendingClaims:
    """Used while the writer has the table locked; nothing is stored before `commit`."""

    def __init__(self, writer: Writer, table: str, stated: list[StatedClaim]) -> None:
        self._writer, self._table = writer, table
        self.sources = citing.sources(writer, (each for claim in stated for each in claim.evidence))
        self.letters: list[Record] = []
        self._changed: dict[str, Record] = {}
        self._lines: dict[Line, dict[str, Record]] = defaultdict(dict)
        for row in writer.stored(table, among("subject", {each.subject for each in stated})):
            # spec: read.revise.validity-line
            self._lines[row["subject"], row["predicate"], row["scope"]][row["claim_id"]] = row

    def add(
        self,
        stated: StatedClaim,
        at: int,
        *,
        direct: bool,
        dedup_key: str | None = None,
        gleaned: bool = False,
    ) -> Revision:
        line = self._lines[stated.subject, stated.predicate, stated.scope]
        claim_id = stated.id(dedup_key)
        if claim_id in line:
            # spec: read.revise.dedup-key
            if dedup_key is not None:
                return Revision()
            # A fact that returns is a new interval, and must not overwrite its history.
            claim_id = stated.id(format_instant(at))
        new = Claim(claim_id, stated.object, stated.scope, self._tier(stated, direct), at)
        revision = revise(new, [*map(_as_claim, line.values())], direct=direct)
        if revision.landed is None:
            return revision

        evidence = citing.stamped(stated.evidence, self.sources)
        credential = self._writer.credential
        row = {
            "claim_id": revision.landed.claim_id,
            "subject": stated.subject,
            "predicate": stated.predicate,
            "object": stated.object,
            "scope": stated.scope,
            "confidence": stated.confidence,
            "evidence": evidence_cell(evidence),
            # spec: read.synthesize.attribution
            "grant_id": credential.revocation_id,
            "agent": credential.subject.agent,
            # spec: read.synthesize.gleaned-marker
            **({"_pass": "glean"} if gleaned else {}),
        }
        retired = [(each, line[each.claim_id]) for each in revision.retired]
        for claim, cells in [(revision.landed, row), *retired]:
            line[claim.claim_id] = self._changed[claim.claim_id] = cells | _standing_cells(claim)
        for rival in revision.collided:
            both = f"{rival.claim_id} and {revision.landed.claim_id} start together and disagree"
            cited = evidence + citations_in(line[rival.claim_id]["evidence"])
            self.letters.append(dead_letter("resolve", "unscoped-collision", both, "", cited))
        return revision

    def commit(self, taint: str | None = None) -> None:
        self._writer.commit(self._table + DEAD_LETTER_SUFFIX, self.letters, taint)
        # spec: read.synthesize.consolidated-commit
        self._writer.commit(self._table, list(self._changed.values()), taint)

    def _tier(self, stated: StatedClaim, direct: bool) -> str:
        manifest = self._writer.manifest
        # spec: read.revise.mixed-grounding
        if any(manifest.table(each.table).snapshot for each in stated.evidence):
            return claims.RESEARCHED
        # A row that the writer cannot read may be a third party's, and the tier must not tell.
        cited = (self.sources.get(each.row) for each in stated.evidence)
        taints = {source.taint if source else claims.THIRD_PARTY for source in cited}
        # spec: read.revise.third-party-write
        if claims.THIRD_PARTY in taints:
            return claims.DERIVED
        # spec: read.revise.agent-write
        if self._writer.credential.subject.agent is not None:
            return claims.DERIVED
        # spec: read.revise.tier, read.revise.principal-write
        return claims.CURATED if direct else claims.DERIVED


def write_directly(
    writer: Writer, table: str, stated: StatedClaim, at: int | None, dedup_key: str | None
) -> Written:
    shape = writer.manifest.shape_of(table)
    if shape is None:
        raise Refusal("MemoryClaimWriteRefused", f"`{table[:128]}` is no declared memory table")
    # spec: read.revise.direct-write
    if shape != CLAIMS:
        raise Refusal("MemoryDirectWriteShapeRefused", f"`{table}` has the shape {shape}")
    if fault := stated.fault:
        raise claims.malformed(fault)
    writer.require("write", table)
    check_storable(stated)
    with writer.locked(table):
        pending = PendingClaims(writer, table, [stated])
        # spec: read.revise.observed-at
        start = now() if at is None else whole_microseconds(at)
        revision = pending.add(stated, start, direct=True, dedup_key=dedup_key)
        if revision.landed is None:
            return Written(None, None, 0)
        # spec: read.revise.citation-live
        if replaced := [row for row, source in pending.sources.items() if not source.is_live]:
            source_table, run, seq = replaced[0]
            raise Refusal("MemoryCitationNotLive", f"{source_table}#{run}:{seq} has been replaced")
        pending.commit()
    return Written(revision.landed.claim_id, revision.landed.tier, len(revision.retired))


def _as_claim(row: Record) -> Claim:
    start, end = (row[name] and parse_instant(row[name]) for name in ("valid_from", "valid_to"))
    claim = Claim(row["claim_id"], row["object"], row["scope"], row["tier"], start or 0, end)
    return replace(claim, superseded_by=row["superseded_by"])


def _standing_cells(claim: Claim) -> Record:
    return {
        "tier": claim.tier,
        "valid_from": format_instant(claim.valid_from),
        "valid_to": None if claim.valid_to is None else format_instant(claim.valid_to),
        "superseded_by": claim.superseded_by,
    }
