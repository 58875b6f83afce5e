"""What else a requirement's own mutant fails, which tells whether a report points at the cause."""

import multiprocessing
from collections.abc import Iterator, Mapping, Sequence

from contextful_suite.harness.outcomes import Outcome

from contextful_kit.mutants.campaign import Campaign
from contextful_kit.mutants.model import Mutant
from contextful_kit.mutants.reach import Reach
from contextful_kit.mutants.sample import choose
from contextful_kit.mutants.scratch import variant

MOST_COUNTED = 10


def draw(campaign: Campaign, size: int, seed: int) -> list[tuple[str, Mutant]]:
    """Requirements, each with the mutant that it last killed."""
    names = choose(sorted(campaign.remembered), size, seed)
    return [(name, next(campaign.mutants_of(name))) for name in names]


def others_failed(
    campaign: Campaign, drawn: Sequence[tuple[str, Mutant]], jobs: int
) -> Iterator[set[str]]:
    """For each mutant, the other requirements that fail, until there are over `MOST_COUNTED`."""
    global _campaign
    _campaign, reach = campaign, Reach(campaign.suite, campaign.package)
    reached = reach.of_suite(campaign.suite.quick_tests(), jobs)
    tasks = [
        (name, mutant, _exposed(reached, reach.statement_at(mutant.file, mutant.line)))
        for name, mutant in drawn
    ]
    with multiprocessing.get_context("fork").Pool(jobs) as pool:
        yield from pool.imap(_try, tasks)


def _exposed(reached: Mapping[str, bytes], statement: int | None) -> list[str]:
    """Tests that reach the statement, and those after one in its file, which share its worlds."""
    tests, touched = [], set()
    for test, statements in reached.items():
        file = test.partition("::")[0]
        if statement is None or statements[statement] or file in touched:
            touched.add(file)
            tests.append(test)
    return tests


_campaign: Campaign  # in a worker


def _try(task: tuple[str, Mutant, list[str]]) -> set[str]:
    name, mutant, tests = task
    failed: set[str] = set()

    def count(outcome: Outcome) -> bool:
        if outcome.kind.is_failure:
            failed.update(set(outcome.requirements) - {name})
        return len(failed) > MOST_COUNTED

    with variant(_campaign.package, mutant) as folder:
        # The run is a fork, which counts only to know when to stop.
        for outcome in _campaign.suite.run(tests, folder, until=count).values():
            count(outcome)
    return failed
