"""Path mutants: for each guarantee and path, a server that forgets it on that path alone."""

import multiprocessing
import os
from collections.abc import Iterator, Sequence

from contextful_suite.guarantees import table
from contextful_suite.harness.outcomes import Outcome

from contextful_kit import paths
from contextful_kit.mutants.campaign import Campaign
from contextful_kit.mutants.scratch import variant
from contextful_kit.trace import markers

TARGET = paths.FIXTURES / "targets" / "altered" / "forgetful.yaml"
CHECKS = markers.CHECKS / "test_guarantees.py"


def _case_of(test: str) -> list[str]:
    return test.removesuffix("]").partition("[")[2].split(",")


def tests(campaign: Campaign, requirements: Sequence[str]) -> list[str]:
    """Of each guarantee and path, the case in the usual state."""
    usual = table.load().usual_state.name
    chosen = {test for name in requirements for test in campaign.suite.tests_of(name)}
    return [t for t in campaign.suite.quick_tests() if t in chosen and _case_of(t)[2] == usual]


def outcomes(campaign: Campaign, chosen: list[str], jobs: int) -> Iterator[Outcome]:
    global _campaign
    _campaign = campaign
    size = -(-len(chosen) // jobs)
    batches = [chosen[start : start + size] for start in range(0, len(chosen), size)]
    with multiprocessing.get_context("fork").Pool(jobs) as pool:
        for batch in pool.imap(_try, batches):
            yield from batch


_campaign: Campaign  # in a worker


def _try(batch: list[str]) -> list[Outcome]:
    """The servers stay up, and read before each request which fault they have now."""
    waiting = iter(batch)
    with variant(_campaign.package) as folder:
        fault = folder / "fault"
        os.environ["FORGET"] = str(fault)

        def plant_next(_: str = "") -> None:
            if test := next(waiting, None):
                fault.write_text(" ".join(_case_of(test)[:2]))

        plant_next()
        return list(_campaign.suite.run(batch, folder, after=plant_next).values())
