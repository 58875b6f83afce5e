"""Hunts for many requirements at once, in worker processes."""

import multiprocessing
import signal
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from contextful_suite.harness.outcomes import Kind, Outcome

from contextful_kit.mutants.hunt import Finding, candidates, hunt
from contextful_kit.mutants.model import Mutant
from contextful_kit.mutants.scratch import variant
from contextful_kit.mutants.suite import Suite
from contextful_kit.trace.tags import Tag


@dataclass(frozen=True)
class Campaign:
    suite: Suite
    package: Path
    tags: Mapping[str, Sequence[Tag]]
    written: Mapping[str, Sequence[Mutant]]
    remembered: Mapping[str, str]

    def findings(self, requirements: Sequence[str], jobs: int) -> Iterator[Finding]:
        tests = list(dict.fromkeys(t for name in requirements for t in self.suite.tests_of(name)))
        # A mutant meets a test alone, so a test that leans on earlier ones would fail on any
        # mutant. Running the tests backwards here exposes that, and still shares their worlds.
        tests.reverse()
        size = -(-len(tests) // jobs) or 1
        batches = [tests[start : start + size] for start in range(0, len(tests), size)]

        # Forked workers inherit the collected suite, which could not be pickled.
        with multiprocessing.get_context("fork").Pool(jobs, _enlist, [self]) as pool:
            unmutated = {
                test: outcome
                for outcomes in pool.map(_run_unmutated, batches, chunksize=1)
                for test, outcome in outcomes.items()
            }
            tasks = [
                (name, {test: unmutated[test] for test in self.suite.tests_of(name)})
                for name in requirements
            ]
            yield from pool.imap(_hunt, tasks)

    def trial(self, mutant: Mutant | None, tests: Sequence[str]) -> dict[str, Outcome]:
        with variant(self.package, mutant) as folder:
            return self.suite.run(
                tests, folder, until=lambda each: bool(mutant) and each.kind is Kind.WRONG_ANSWER
            )

    def mutants_of(self, name: str) -> Iterator[Mutant]:
        written, tags = self.written.get(name, ()), self.tags.get(name, ())
        return candidates(written, tags, self.package, self.remembered.get(name))


_campaign: Campaign  # in a worker


def _enlist(campaign: Campaign) -> None:
    global _campaign
    _campaign = campaign
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the pool


def _run_unmutated(tests: list[str]) -> dict[str, Outcome]:
    return _campaign.trial(None, tests)


def _hunt(task: tuple[str, dict[str, Outcome]]) -> Finding:
    name, unmutated = task
    return hunt(name, unmutated, _campaign.mutants_of(name), _campaign.trial)
