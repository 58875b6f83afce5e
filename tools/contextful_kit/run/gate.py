"""Whether a run lets a release through: its verdicts, less a baseline, over required profiles."""

from collections import Counter
from collections.abc import Collection, Iterator
from enum import StrEnum

from contextful_suite.harness.outcomes import Kind, Outcome

from contextful_kit.problems import counted
from contextful_kit.run.baseline import Baseline, Entry, by_check, present_checks
from contextful_kit.run.verdicts import CONFORMS, FAILS, NO_VERDICT, Judgement, Ruling, Verdict
from contextful_kit.spec import PROFILES

_MOST_NAMES = 8


class Standing(StrEnum):
    """What the terminal, the page, the badge and the gate all say of a profile."""

    CONFORMS = "conforms"
    CONFORMS_EXCEPT = "conforms except"
    PARTIAL = "partial"
    DOES_NOT_CONFORM = "does not conform"
    NOT_RUN = "not run"
    NOT_CLAIMED = "not claimed"

    @property
    def passes(self) -> bool:
        return self in (Standing.CONFORMS, Standing.CONFORMS_EXCEPT)


class Gate:
    def __init__(self, ruling: Ruling, baseline: Baseline, required: Collection[str] = ()) -> None:
        self.ruling = ruling
        self._entries = baseline.expected_failures
        self._excuses = by_check(baseline)
        self._known = baseline.known_requirements
        self._required = required
        self._by_id = {each.requirement.id: each for each in ruling.judgements}

    def excuse(self, judgement: Judgement, outcome: Outcome) -> Entry | None:
        return self._excuses.get((judgement.requirement.id, outcome.test))

    def unexpected(self, judgement: Judgement) -> list[Outcome]:
        failures = self.ruling.counted_failures(judgement)
        return [each for each in failures if not self.excuse(judgement, each)]

    @property
    def expected(self) -> list[Entry]:
        """The entries that this run bore out."""
        return [
            entry
            for judgement in self.ruling.judgements
            for outcome in self.ruling.counted_failures(judgement)
            if (entry := self.excuse(judgement, outcome))
        ]

    @property
    def objections(self) -> list[str]:
        """What closes the gate, beside failures."""
        return [*self._stale_entries(), *self._missing_profiles()]

    @property
    def exit_code(self) -> int:
        if self.ruling.exit_code == NO_VERDICT:
            return NO_VERDICT
        failed = self.ruling.results.diagnosis or any(map(self.unexpected, self.ruling.judgements))
        return FAILS if failed or self.objections else CONFORMS

    def remarks(self) -> list[str]:
        """What the baseline and the required profiles add to a run's summary."""
        if not (self._entries or self._known is not None or self._required):
            return []
        failing = [name for name, each in self._by_id.items() if self.unexpected(each)]
        new = [name for name in failing if self._known is not None and name not in self._known]
        regressions = [name for name in failing if name not in new]
        lines = [f"Regressions: {', '.join(regressions)}"] if regressions else []
        lines += [f"Failing, and new in this kit: {', '.join(new)}"] if new else []
        standing = "passes" if self.exit_code == CONFORMS else "fails"
        expected = counted(len(self.expected), "expected failure")
        return [*lines, *self.objections, f"The gate {standing}, with {expected}."]

    def _stale_entries(self) -> Iterator[str]:
        for entry in self._entries:
            name, checks = entry.requirement, present_checks(entry)
            judgement = self._by_id.get(name)
            kinds = {each.test: each.kind for each in judgement.outcomes} if judgement else {}
            if not all(self._exists(name, each, kinds) for each in checks):
                yield f"The baseline names no check of this kit: {name}, {entry.test}"
            elif {kinds.get(each) for each in checks} - {Kind.NOT_CLAIMED} == {Kind.PASSED}:
                yield f"Now passing, so remove it from the baseline: {name}, {entry.test}"

    def _exists(self, name: str, test: str, kinds: dict[str, Kind]) -> bool:
        check = test.partition("[")[0]
        # A check that was never collected is listed without its cases.
        has_case = not kinds or test in kinds or kinds.get(check) is Kind.NOT_RUN
        return has_case and (name, check) in self.ruling.results.written

    def _missing_profiles(self) -> Iterator[str]:
        standings = self.profiles()
        for profile in self._required:
            standing = standings[profile][0] if profile in standings else Standing.NOT_RUN
            if standing is Standing.NOT_CLAIMED:
                yield f"The required profile {profile} is not claimed"
            elif not (standing.passes or standing is Standing.DOES_NOT_CONFORM):
                gaps = [each.requirement for each in self.ruling.gaps]
                names = [each.id for each in gaps if each.profile == profile]
                yield (
                    f"The required profile {profile} has {counted(len(names), 'requirement')} "
                    f"not judged, such as {', '.join(names[:_MOST_NAMES])}"
                )

    def profiles(self) -> dict[str, tuple[Standing, Counter[Verdict]]]:
        """Each profile's standing and its count of each verdict."""
        standings = {}
        for profile in PROFILES:
            if within := [j for j in self.ruling.judgements if j.requirement.profile == profile]:
                counts = Counter(judgement.verdict for judgement in within)
                standings[profile] = (self._standing(profile, within), counts)
        return standings

    def conforming(self) -> list[str]:
        """The profiles that pass if required, with how many clauses a baseline excuses in each."""
        excused = Counter(
            self._by_id[name].requirement.profile for name in {e.requirement for e in self.expected}
        )
        return [
            f"{profile} except {excused[profile]}" if excused[profile] else profile
            for profile, (standing, _) in self.profiles().items()
            if standing.passes
        ]

    def _standing(self, profile: str, judgements: list[Judgement]) -> Standing:
        ruling = self.ruling
        if profile not in ruling.claimed:
            return Standing.NOT_CLAIMED
        if any(map(self.unexpected, judgements)):
            return Standing.DOES_NOT_CONFORM
        if not any(each.verdict is Verdict.PASS or each.failures for each in judgements):
            return Standing.NOT_RUN
        is_troubled = ruling.kit_faults or ruling.results.diagnosis
        if is_troubled or any(each.leaves_a_gap(ruling.claimed) for each in judgements):
            return Standing.PARTIAL
        return Standing.CONFORMS_EXCEPT if any(map(ruling.fails, judgements)) else Standing.CONFORMS
