"""What a write does to the claims on its line: `read.revise` in spec/21-memory.md."""

from dataclasses import dataclass


@dataclass
class Belief:
    predicate: str
    object: str
    tier: str
    key: str
    has_end: bool = False
    successor: int | None = None


def revise(beliefs: list[Belief], new: Belief) -> bool:
    """Revise the list, and tell whether anything landed. No two writes start together."""
    line = [each for each in beliefs if each.predicate == new.predicate]
    if any((each.object, each.key) == (new.object, new.key) for each in line):
        return False
    live = [each for each in line if each.successor is None]
    same = next((each for each in live if each.object == new.object), None)
    if same is None:
        new.has_end = new.tier == "derived" and any(each.tier == "curated" for each in live)
        beliefs.append(new)
    elif (same.tier, new.tier) == ("derived", "curated"):
        new, same.tier, same.has_end = same, "curated", False
    else:
        return False
    for prior in live:
        if prior is not new and not prior.has_end and not new.has_end:
            prior.has_end, prior.successor = True, beliefs.index(new)
    return True
