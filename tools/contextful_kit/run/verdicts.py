"""From the outcomes of checks to a verdict for each requirement, each profile and the run."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum

from contextful_suite.harness.outcomes import OPTIONAL_SET_UP, Kind, Outcome

from contextful_kit.run.execute import Results
from contextful_kit.spec import PROFILES, Requirement

CONFORMS, FAILS, NO_VERDICT = 0, 1, 2
_TARGET_FAILURES = (Kind.WRONG_ANSWER, Kind.TARGET_BROKE, Kind.BLOCKED)


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    BLOCKED = "blocked"
    ADVISORY = "advisory"
    NOT_RUN = "not-run"
    UNTESTED = "untested"
    NOT_CLAIMED = "not-claimed"
    INSPECTION = "inspection"
    ATTESTED = "attested"
    NOT_APPLICABLE = "not-applicable"


@dataclass(frozen=True)
class Judgement:
    requirement: Requirement
    verdict: Verdict
    outcomes: list[Outcome]

    @property
    def failures(self) -> list[Outcome]:
        """The checks that the target failed, binding ones first."""
        failed = [outcome for outcome in self.outcomes if outcome.kind in _TARGET_FAILURES]
        return sorted(failed, key=lambda each: (bool(each.advisory), each.kind is Kind.BLOCKED))

    def has_run(self, test: str) -> bool:
        ran = (Kind.PASSED, *_TARGET_FAILURES)
        return any(each.test == test and each.kind in ran for each in self.outcomes)

    @property
    def leaves_a_gap(self) -> bool:
        """Whether something that this run could have judged went unjudged."""
        if self.verdict is Verdict.ADVISORY:
            return _completeness(self.requirement, self.outcomes) is not Verdict.PASS
        return self.verdict in (Verdict.NOT_RUN, Verdict.UNTESTED)


def _verdict(requirement: Requirement, outcomes: list[Outcome], results: Results) -> Verdict:
    if requirement.id in results.attestations:
        return Verdict.ATTESTED
    if not requirement.observable:
        return Verdict(requirement.observed)
    if results.profiles is not None and requirement.profile not in results.profiles:
        return Verdict.NOT_CLAIMED
    if not outcomes:
        return Verdict.NOT_RUN if requirement.id in results.tested else Verdict.UNTESTED
    binding = {each.kind for each in outcomes if requirement.binding and not each.advisory}
    if binding & {Kind.WRONG_ANSWER, Kind.TARGET_BROKE}:
        return Verdict.FAIL
    if Kind.BLOCKED in binding:
        return Verdict.BLOCKED
    if any(outcome.kind in _TARGET_FAILURES for outcome in outcomes):
        return Verdict.ADVISORY
    return _completeness(requirement, outcomes)


def _completeness(requirement: Requirement, outcomes: list[Outcome]) -> Verdict:
    """The verdict, failures aside. Checks of advisory details cannot pass a binding clause."""
    deciding = {
        outcome.kind
        for outcome in outcomes
        if not requirement.binding or outcome.advisory in (None, OPTIONAL_SET_UP)
    }
    if not deciding:
        return Verdict.UNTESTED
    if deciding & {Kind.NOT_RUN, Kind.KIT_FAULT}:
        return Verdict.NOT_RUN
    return Verdict.NOT_CLAIMED if deciding == {Kind.NOT_CLAIMED} else Verdict.PASS


class Ruling:
    """All that a run concludes. `strict` makes advisory failures count."""

    def __init__(
        self, spec: Iterable[Requirement], chosen: Collection[str], results: Results, strict: bool
    ) -> None:
        self.results = results
        self.strict = strict
        outcomes: dict[str, list[Outcome]] = defaultdict(list)
        for outcome in results.outcomes:
            # A check may also name a requirement that was not chosen, whose others did not run.
            for name in filter(chosen.__contains__, outcome.requirements):
                outcomes[name].append(outcome)
        self.judgements = [
            Judgement(each, _verdict(each, outcomes[each.id], results), outcomes[each.id])
            for each in spec
        ]

    def fails(self, judgement: Judgement) -> bool:
        return judgement.verdict in (Verdict.FAIL, Verdict.BLOCKED) or (
            self.strict and judgement.verdict is Verdict.ADVISORY
        )

    def counted_failures(self, judgement: Judgement) -> list[Outcome]:
        """The failed checks that fail the run."""
        failures = judgement.failures if self.fails(judgement) else []
        return [each for each in failures if self.strict or not each.advisory]

    @property
    def kit_faults(self) -> list[str]:
        faulty = [each for each in self.results.outcomes if each.kind is Kind.KIT_FAULT]
        return self.results.faults + [f"{each.test}\n{each.evidence.cause}" for each in faulty]

    @property
    def exit_code(self) -> int:
        ran = any(each.kind in (Kind.PASSED, *_TARGET_FAILURES) for each in self.results.outcomes)
        if self.kit_faults or not ran:
            return NO_VERDICT
        return (
            FAILS if self.results.diagnosis or any(map(self.fails, self.judgements)) else CONFORMS
        )

    def profiles(self) -> dict[str, tuple[str, Counter[Verdict]]]:
        """Each profile's standing and its count of each verdict."""
        standings = {}
        for profile in PROFILES:
            if within := [each for each in self.judgements if each.requirement.profile == profile]:
                counts = Counter(judgement.verdict for judgement in within)
                standings[profile] = (self._standing(profile, within), counts)
        return standings

    def _standing(self, profile: str, judgements: list[Judgement]) -> str:
        if self.results.profiles is not None and profile not in self.results.profiles:
            return "not claimed"
        if any(map(self.fails, judgements)):
            return "does not conform"
        if not any(each.verdict in (Verdict.PASS, Verdict.ADVISORY) for each in judgements):
            return "not run"
        troubled = self.kit_faults or self.results.diagnosis
        return (
            "partial" if troubled or any(each.leaves_a_gap for each in judgements) else "conforms"
        )
