"""Bugs of the kind that other servers have, and whether the default run names each one."""

import multiprocessing
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from contextful_suite.harness.outcomes import Kind, Outcome
from contextful_suite.harness.yaml_files import read_record

from contextful_kit import paths
from contextful_kit.mutants import written
from contextful_kit.mutants.campaign import Campaign
from contextful_kit.mutants.model import Mutant
from contextful_kit.mutants.scratch import variant
from contextful_kit.problems import KitError, Problem
from contextful_kit.spec import Spec

FOLDER = written.FOLDER / "planted"


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    requirement: str
    name: str
    kind: Literal["slip", "second-path"]
    proof: str
    edits: list[written.Edit]
    also: list[str] = []
    advisory: str = ""


@dataclass(frozen=True)
class Bug:
    mutant: Mutant
    kind: str
    requirements: tuple[str, ...]
    """The binding clauses that its author says it breaks."""
    advisory: str = ""
    """Why no binding check may fail it, if that is so. It then counts as a miss."""


class Catch(NamedTuple):
    test: str
    is_named: bool
    """Whether it fails under one of the bug's own clauses."""


def load(
    spec: Spec, pattern: str = "*", package: Path = paths.REFERENCE
) -> tuple[list[Bug], list[Problem]]:
    bugs, problems = [], []
    for file in sorted(FOLDER.glob(f"{pattern}.yaml")):
        try:
            entries = read_record(file, list[_Entry])
        except ValueError as error:
            problems.append(Problem(file, 1, str(error)))
            continue
        for entry in entries:
            names = (entry.requirement, *entry.also)
            try:
                if unknown := [name for name in names if name not in spec]:
                    raise KitError(f"unknown requirement {unknown[0]}{spec.hint(unknown[0])}")
                mutant = written.edited(entry.name, entry.edits, package)
                bugs.append(Bug(mutant, entry.kind, names, entry.advisory))
            except KitError as error:
                problems.append(Problem(file, 1, str(error)))
    return bugs, problems


def catches(
    campaign: Campaign, spec: Spec, bugs: Sequence[Bug], jobs: int
) -> Iterator[Catch | None]:
    """For each bug, the first binding check that gets a wrong answer. A crash is no catch."""
    global _campaign, _spec
    _campaign, _spec = campaign, spec
    with multiprocessing.get_context("fork").Pool(jobs) as pool:
        yield from pool.imap(_try, bugs)


_campaign: Campaign  # in a worker
_spec: Spec


def _binding_tests(names: Sequence[str]) -> list[str]:
    suite = _campaign.suite
    tests = (test for name in names if _spec[name].binding for test in suite.tests_of(name))
    return [test for test in dict.fromkeys(tests) if not suite.is_advisory(test)]


def _is_catch(outcome: Outcome) -> bool:
    return outcome.kind is Kind.WRONG_ANSWER and not outcome.advisory


def _try(bug: Bug) -> Catch | None:
    """Its own clauses' checks come first, and then the rest of their profiles'."""
    if bug.advisory:
        return None
    own = _binding_tests(bug.requirements)
    profiles = {_spec[name].profile for name in bug.requirements}
    related = set(_binding_tests([each.id for each in _spec if each.profile in profiles]))
    related -= set(own)
    others = [test for test in _campaign.suite.quick_tests() if test in related]
    others += sorted(filter(_campaign.suite.is_slow, related))
    with variant(_campaign.package, bug.mutant) as folder:
        outcomes = _campaign.suite.run(own, folder, until=_is_catch)
        if not any(map(_is_catch, outcomes.values())):
            outcomes = _campaign.suite.run(others, folder, until=_is_catch)
    test = next((test for test, outcome in outcomes.items() if _is_catch(outcome)), None)
    if test is None or _campaign.trial(None, [test])[test].kind is not Kind.PASSED:
        return None
    return Catch(test, test in own)
