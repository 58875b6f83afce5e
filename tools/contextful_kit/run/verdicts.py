"""From the outcomes of checks to a verdict for each requirement, each profile and the run."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum

from contextful_suite.harness.outcomes import OPTIONAL_SET_UP, Kind, Outcome

from contextful_kit.run.results import Results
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
    def binding_result(self) -> Verdict | None:
        """What the binding checks alone say: `advisory` if each needed set-up that is optional."""
        if not self.requirement.binding:
            return None
        if self.verdict is not Verdict.ADVISORY:
            return self.verdict
        whole = _completeness(self.requirement, self.outcomes)
        passed = any(each.kind is Kind.PASSED and not each.advisory for each in self.outcomes)
        return whole if passed or whole is not Verdict.PASS else Verdict.ADVISORY

    @property
    def advisory_result(self) -> Verdict | None:
        """What the other checks say, if any ran."""
        kinds = {
            each.kind for each in self.outcomes if each.advisory or not self.requirement.binding
        }
        if kinds.intersection(_TARGET_FAILURES):
            return Verdict.FAIL
        return Verdict.PASS if Kind.PASSED in kinds else None

    def leaves_a_gap(self, claimed: Collection[str]) -> bool:
        """Whether a clause that concerns a target with this claim went unjudged, even in part."""
        requirement = self.requirement
        if not requirement.observable or requirement.profile not in claimed:
            return False
        whole = _completeness(requirement, self.outcomes)
        # Only the spec can say that a clause needs more than its profile. A check cannot.
        is_excused = whole is Verdict.NOT_CLAIMED and not set(requirement.needs) <= set(claimed)
        return whole is not Verdict.PASS and not is_excused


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

    @property
    def claimed(self) -> Collection[str]:
        return PROFILES if self.results.profiles is None else self.results.profiles

    @property
    def gaps(self) -> list[Judgement]:
        return [each for each in self.judgements if each.leaves_a_gap(self.claimed)]
