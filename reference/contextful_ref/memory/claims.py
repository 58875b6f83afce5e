"""A claim as a writer states it, and the citations that it rests on."""

import hashlib
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from contextful_ref.base.errors import Refusal

CURATED, DERIVED, RESEARCHED = TIERS = ("curated", "derived", "researched")
# From the most trusted down.
TAINTS = ("operator", "ingested:first-party", "ingested:third-party")
THIRD_PARTY = TAINTS[-1]


class Citation(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    table: str
    run: str
    seq: Annotated[int, Meta(ge=0, le=2**63 - 1)]
    key_digest: str | None = None

    @property
    def row(self) -> tuple[str, str, int]:
        return self.table, self.run, self.seq


class StatedClaim(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    subject: str
    predicate: str
    object: str
    scope: str | None = None
    confidence: float
    evidence: tuple[Citation, ...]

    @property
    def fault(self) -> str | None:
        # spec: read.revise.claim-fields
        if not all(text.strip() for text in (self.subject, self.predicate, self.object)):
            return "a claim's subject, predicate and object must not be blank"
        # spec: read.revise.claim-fields
        return None if 0 <= self.confidence <= 1 else "a confidence lies between 0 and 1"

    def id(self, dedup_key: str | None = None) -> str:
        parts = [self.subject, self.predicate, self.object, self.scope or ""]
        # spec: read.revise.dedup-key
        encoded = [each.encode() for each in (parts if dedup_key is None else [dedup_key, *parts])]
        framed = b"".join(len(each).to_bytes(8) + each for each in encoded)
        prefix = b"" if dedup_key is None else b"dedup_key"
        return "c-" + hashlib.sha256(prefix + framed).hexdigest()[:24]


def malformed(problem: object) -> Refusal:
    return Refusal("MemoryClaimMalformed", str(problem)[:300])


def standing(tier: str | None) -> int:
    """0 for the highest tier; a name that is none of the three comes last."""
    return TIERS.index(tier) if tier in TIERS else len(TIERS)


def citations_in(evidence: str | None) -> list[Citation]:
    """The citations in a stored cell; none if it is malformed."""
    try:
        return msgspec.json.decode(evidence or "", type=list[Citation])
    except msgspec.DecodeError:
        return []


def evidence_cell(citations: list[Citation] | tuple[Citation, ...]) -> str:
    return msgspec.json.encode(citations).decode()
