"""Groups failing clauses by what the evidence says they have in common."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from contextful_suite.harness.outcomes import Kind, Outcome
from contextful_suite.harness.transcript import last_line

from contextful_kit.run.verdicts import Judgement

Cause = tuple[str, ...]
Group = list[tuple[Judgement, Outcome]]

# A world's folder, an address, an instant or a count is not part of a cause. A status is.
_INCIDENTAL = re.compile(r"(?<![\w/])/[^\s`'\"]+|0x[0-9a-f]+|(?<!status )(?<!signal )\b\d[\w:.-]*")
_QUOTED = re.compile(r"`[^`]*`")
# `rows[0][0]` is wrong for any number of reasons, so only a path that ends in a name counts.
_ANY_DATA = ("cell", "rows", "records")
_NAMED_DIFFERENCE = re.compile(
    r"""(?:\.|\[["'])(\w+)(?:["']\])?(: expected [^\[{]*, received [^\[{]*)$"""
)


def cause_of(outcome: Outcome) -> Cause:
    evidence = outcome.evidence
    if outcome.kind is Kind.BLOCKED:
        return ("set-up", _general(evidence.cause))
    if outcome.kind is Kind.TARGET_BROKE:
        return ("crash", _general(evidence.cause), _general(last_line(evidence.stderr)))
    if evidence.received.startswith("a refusal: ") and evidence.expected == "an answer":
        return ("refusal", _general(_QUOTED.sub("", evidence.received)))
    if evidence.expected == "exit status 0" and evidence.stderr:
        return ("refusal", _general(_QUOTED.sub("", last_line(evidence.stderr))))
    if evidence.expected.startswith(("a member `", "a column `")):
        return ("absence", evidence.expected)
    if (named := _NAMED_DIFFERENCE.search(evidence.difference)) and named[1] not in _ANY_DATA:
        return ("difference", *named.groups())
    return ("check", outcome.test)


def _general(text: str) -> str:
    return _INCIDENTAL.sub("_", text)


def grouped(failing: Iterable[tuple[Judgement, list[Outcome]]]) -> Iterator[Group]:
    """Each clause once, under the cause that it shares with most others; the largest first."""
    groups: dict[Cause, dict[str, tuple[Judgement, Outcome]]] = defaultdict(dict)
    for judgement, failures in failing:
        # A wrong answer must not hide behind a blocked check, or behind an advisory one.
        for outcome in failures:
            if _weight(outcome) == _weight(failures[0]):
                groups[cause_of(outcome)].setdefault(judgement.requirement.id, (judgement, outcome))
    while any(groups.values()):
        largest = groups.pop(max(groups, key=lambda cause: len(groups[cause])))
        # A check is mainly about the first clause that it names, so such a clause leads.
        yield sorted(largest.values(), key=lambda m: m[0].requirement.id != m[1].requirements[0])
        for group in groups.values():
            for name in largest:
                group.pop(name, None)


def _weight(outcome: Outcome) -> tuple[bool, bool]:
    return bool(outcome.advisory), outcome.kind is Kind.BLOCKED
