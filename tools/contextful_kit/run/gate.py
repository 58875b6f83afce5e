"""Whether a run lets a release through: its verdicts, less a baseline, over required profiles."""

from collections.abc import Collection, Iterator

from contextful_suite.harness.outcomes import Kind, Outcome

from contextful_kit.problems import counted
from contextful_kit.run.baseline import Baseline, Entry
from contextful_kit.run.verdicts import CONFORMS, FAILS, NO_VERDICT, Judgement, Ruling, Verdict

_MOST_NAMES = 8


class Gate:
    def __init__(self, ruling: Ruling, baseline: Baseline, required: Collection[str] = ()) -> None:
        self.ruling = ruling
        self._entries = {(each.requirement, each.test): each for each in baseline.expected_failures}
        self._known = baseline.known_requirements
        self._required = required
        self._by_id = {each.requirement.id: each for each in ruling.judgements}

    def excuse(self, judgement: Judgement, outcome: Outcome) -> Entry | None:
        return self._entries.get((judgement.requirement.id, outcome.test))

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
        for name, test in self._entries:
            judgement = self._by_id.get(name)
            kinds = {each.test: each.kind for each in judgement.outcomes} if judgement else {}
            is_written = (name, test.partition("[")[0]) in self.ruling.results.written
            if not is_written or (kinds and test not in kinds):
                yield f"The baseline names no check of this kit: {name}, {test}"
            elif kinds.get(test) is Kind.PASSED:
                yield f"Now passing, so remove it from the baseline: {name}, {test}"

    def _missing_profiles(self) -> Iterator[str]:
        for profile in self._required:
            unjudged = [
                name
                for name, each in self._by_id.items()
                if each.requirement.profile == profile
                if each.leaves_a_gap or each.verdict is Verdict.NOT_CLAIMED
            ]
            if unjudged:
                yield (
                    f"The required profile {profile} has {counted(len(unjudged), 'requirement')} "
                    f"not claimed or not run, such as {', '.join(unjudged[:_MOST_NAMES])}"
                )
