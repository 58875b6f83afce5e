"""How a new claim stands against the claims on its line. Plain rules over plain values."""

from dataclasses import dataclass, field, replace

from contextful_ref.base.clock import DAY
from contextful_ref.base.errors import Refusal
from contextful_ref.memory.claims import CURATED, RESEARCHED, standing

# spec: read.revise.weaker-contradiction
CONTRADICTION_LIFE = 30 * DAY
RESEARCHED_LIFE = 90 * DAY


@dataclass(frozen=True)
class Claim:
    claim_id: str
    object: str | None
    scope: str | None
    tier: str | None
    valid_from: int
    valid_to: int | None = None
    superseded_by: str | None = None

    def is_live(self, at: int) -> bool:
        return self.valid_from <= at and (self.valid_to is None or at < self.valid_to)


@dataclass(frozen=True)
class Revision:
    landed: Claim | None = None
    retired: list[Claim] = field(default_factory=list)
    collided: list[Claim] = field(default_factory=list)


def revise(new: Claim, line: list[Claim], *, direct: bool) -> Revision:
    at = new.valid_from
    later = (each for each in line if each.valid_from > at and each.superseded_by is None)
    # spec: read.revise.observed-order
    if direct and any(each.object != new.object for each in later):
        raise Refusal("MemoryObservationOutOfOrder", "a later claim on this line says otherwise")
    live = [each for each in line if each.is_live(at) and each.superseded_by is None]
    rivals = [each for each in live if each.object != new.object]
    same = min((each for each in live if each not in rivals), key=_rank, default=None)
    # spec: read.revise.promotion
    promotes = same is not None and new.tier == CURATED and same.tier != CURATED
    # Naming one side of a collision settles it, but not for a model or a weaker writer.
    # spec: read.revise.restatement
    if same is not None and not promotes and (not direct or _rank(new) > _rank(same)):
        return Revision()
    if same is not None:
        new = replace(same, tier=CURATED, valid_to=None) if promotes else same
    # spec: read.revise.researched-expiry, read.revise.retention-default
    elif new.tier == RESEARCHED:
        new = replace(new, valid_to=at + RESEARCHED_LIFE)

    # spec: read.revise.weaker-contradiction
    if same is None and any(_rank(each) < _rank(new) for each in rivals):
        return Revision(replace(new, valid_to=at + CONTRADICTION_LIFE))
    together = [each for each in rivals if each.valid_from == new.valid_from]
    # spec: read.revise.unscoped-collision
    if direct and new.scope is None and together and same is None:
        return Revision(new, _retired(new, [r for r in rivals if r not in together], at), together)
    retired = _retired(new, rivals, at)
    # spec: read.revise.restatement
    if same is not None and not promotes and not retired:
        return Revision()
    return Revision(new, retired)


def _retired(new: Claim, rivals: list[Claim], at: int) -> list[Claim]:
    def yields(prior: Claim) -> bool:
        both_open = prior.valid_to is None and new.valid_to is None
        # spec: read.revise.supersede
        return _rank(new) <= _rank(prior) and (both_open or prior.valid_from == new.valid_from)

    # spec: read.revise.supersede
    return [
        replace(each, valid_to=at, superseded_by=new.claim_id) for each in rivals if yields(each)
    ]


def _rank(claim: Claim) -> int:
    return standing(claim.tier)
