"""Mutants that nobody chose: a seeded sample of mutmut's, from the reference's tagged code."""

import ast
import multiprocessing
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from contextful_suite.harness.outcomes import Kind

from contextful_kit.mutants.campaign import Campaign
from contextful_kit.mutants.derive import line_below
from contextful_kit.mutants.model import Mutant
from contextful_kit.mutants.reach import Reach
from contextful_kit.problems import KitError, read_text

# A line that every call passes is reached by the whole suite, which would take minutes a mutant.
MOST_FURTHER_TESTS = 30

_T = TypeVar("_T")


@dataclass(frozen=True)
class Drawn:
    mutant: Mutant
    requirements: tuple[str, ...]
    """Those tagged on the mutated statement."""


def draw(campaign: Campaign, size: int, seed: int) -> list[Drawn]:
    files = sorted({tag.file for tags in campaign.tags.values() for tag in tags})
    faults = [fault for file in files if file.suffix == ".py" for fault in _faults(campaign, file)]
    drawn = []
    for file, line, names, module, old, new in choose(faults, size, seed):
        before, after = (" ".join(module.code_for_node(each).split()) for each in (old, new))
        source = module.deep_replace(old, new).code
        name = f"`{after or type(new).__name__}` for `{before or type(old).__name__}`"
        drawn.append(Drawn(Mutant(name, file, line, source), names))
    return drawn


def choose(population: Sequence[_T], size: int, seed: int) -> list[_T]:
    if size > len(population):
        raise KitError(f"there are only {len(population)} to draw from")
    return random.Random(seed).sample(population, size)


def _faults(
    campaign: Campaign, file: Path
) -> Iterator[tuple[str, int, tuple[str, ...], Any, Any, Any]]:
    try:
        import libcst
        from mutmut.mutation.mutators import mutation_operators
    except ImportError:
        raise KitError("--sample needs mutmut, which the extra `dev` installs") from None

    source, name = read_text(file), file.relative_to(campaign.package).as_posix()
    ends: dict[int, int] = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.stmt | ast.expr | ast.keyword):
            ends[node.lineno] = max(ends.get(node.lineno, 0), node.end_lineno or 0)
    spans = [
        (first := line_below(source, tag.line), ends.get(first, first), tag.requirement)
        for tags in campaign.tags.values()
        for tag in tags
        if tag.file == file
    ]
    wrapper = libcst.MetadataWrapper(libcst.parse_module(source))
    for old, place in wrapper.resolve(libcst.metadata.PositionProvider).items():
        line = place.start.line
        if names := tuple(each for first, last, each in spans if first <= line <= last):
            for kind, _, operator in mutation_operators:
                for new in operator(old) if isinstance(old, kind) else ():
                    yield name, line, names, wrapper.module, old, new


def verdicts(campaign: Campaign, drawn: Sequence[Drawn], jobs: int) -> Iterator[str | None]:
    """For each mutant, the first test that got a wrong answer from it. A crash is no catch."""
    global _campaign
    _campaign, suite = campaign, campaign.suite
    reach = Reach(suite, campaign.package)
    reached = reach.of_suite(suite.quick_tests(), jobs)
    tasks = [(each.mutant, _tests(campaign, each, reach, reached)) for each in drawn]
    with multiprocessing.get_context("fork").Pool(jobs) as pool:
        yield from pool.imap(_try, tasks)


def _tests(
    campaign: Campaign, drawn: Drawn, reach: Reach, reached: Mapping[str, bytes]
) -> list[str]:
    """The tagged requirements' tests, then others that reach the line, their neighbours first."""
    suite = campaign.suite
    own = [test for name in drawn.requirements for test in suite.tests_of(name, quick=True)]
    own = [test for test in own if test in reached or suite.is_slow(test)]
    files = {test.partition("::")[0] for test in own}
    number = reach.statement_at(drawn.mutant.file, drawn.mutant.line)
    others = [t for t, each in reached.items() if t not in own and (number is None or each[number])]
    random.Random(0).shuffle(others)
    others.sort(key=lambda test: test.partition("::")[0] not in files)
    return list(dict.fromkeys([*own, *sorted(others[:MOST_FURTHER_TESTS])]))


_campaign: Campaign  # in a worker


def _try(task: tuple[Mutant, list[str]]) -> str | None:
    mutant, tests = task
    outcomes = _campaign.trial(mutant, tests)
    return next((test for test, each in outcomes.items() if each.kind is Kind.WRONG_ANSWER), None)
