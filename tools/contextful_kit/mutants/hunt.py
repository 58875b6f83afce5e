"""For one requirement, try mutants until its own tests catch one giving a wrong answer."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from contextful_suite.harness.outcomes import Kind, Outcome

from contextful_kit.mutants.derive import derive
from contextful_kit.mutants.edits import interleave
from contextful_kit.mutants.model import Mutant
from contextful_kit.problems import read_text
from contextful_kit.trace.tags import Tag

Trial = Callable[[Mutant, Sequence[str]], Mapping[str, Outcome]]


@dataclass
class Finding:
    """`notes` say why tests or mutants were of no use; with no `killed`, they are the answer."""

    requirement: str
    killed: Mutant | None = None
    killer: str = ""
    tried: int = 0
    notes: list[str] = field(default_factory=list)


def candidates(
    written: Sequence[Mutant], tags: Sequence[Tag], package: Path, remembered: str | None
) -> Iterator[Mutant]:
    """Yield the mutant that was killed last time, then the written ones, then the derived."""
    derived = (
        derive(tag.file.relative_to(package).as_posix(), read_text(tag.file), tag.line)
        for tag in tags
        if tag.file.suffix == ".py"
    )
    mutants = chain(written, interleave(*derived))
    passed_over = []
    if remembered:
        for mutant in mutants:
            if mutant.label == remembered:
                yield mutant
                break
            passed_over.append(mutant)
    yield from chain(passed_over, mutants)


def hunt(
    requirement: str, unmutated: Mapping[str, Outcome], mutants: Iterable[Mutant], trial: Trial
) -> Finding:
    """`unmutated` says how each of the requirement's tests ended on the reference as it is."""
    finding = Finding(requirement)
    tests = [test for test, outcome in unmutated.items() if outcome.kind is Kind.PASSED]
    finding.notes += [
        f"{test} does not pass on the unmutated reference: {summary(outcome)}"
        for test, outcome in unmutated.items()
        if test not in tests
    ]
    if not tests:
        finding.notes.append("no passing test, so no mutant was tried")
        return finding

    for mutant in mutants:
        finding.tried += 1
        outcomes = trial(mutant, tests)
        for test, outcome in outcomes.items():
            if outcome.kind is Kind.WRONG_ANSWER:
                finding.killed = mutant
                finding.killer = f"{test} (advisory)" if outcome.advisory else test
                return finding
        others = [outcome for outcome in outcomes.values() if outcome.kind is not Kind.PASSED]
        why = f"proves nothing: {summary(others[0])}" if others else "survived"
        finding.notes.append(f"{mutant}: {why}")
    if not finding.tried:
        finding.notes.append("no mutant to try: tag the reference, move the tag, or write one")
    return finding


def summary(outcome: Outcome) -> str:
    evidence = outcome.evidence
    cause = evidence.cause or f"expected {evidence.expected}, received {evidence.received}"
    detail = evidence.check if outcome.kind is Kind.WRONG_ANSWER else cause
    return f"{outcome.kind} ({' '.join((detail or cause).split())[:160]})"
