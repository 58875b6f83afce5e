"""A baseline: the failures that a project expects, each with its reason."""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import yaml
from contextful_suite.harness.yaml_files import read_record

from contextful_kit.output import save
from contextful_kit.problems import KitError
from contextful_kit.run.execute import ATTACHED_CHECKS
from contextful_kit.run.verdicts import Judgement, Ruling
from contextful_kit.trace import markers

FORMER_NAMES = Path(__file__).with_name("former_names.yaml")
_OVER_A_TRANSPORT = re.compile(r"\w+\[(?P<transport>stdio|http)(?:-(?P<case>.*))?\]")


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    requirement: str
    test: str
    reason: Annotated[str, msgspec.Meta(pattern=r"\S")]


class Baseline(msgspec.Struct, forbid_unknown_fields=True):
    format_version: Literal[1] = 1
    expected_failures: list[Entry] = []
    known_requirements: list[str] | None = None
    """Those of the kit that wrote the file, so that a later kit can tell which are new."""


class FormerNames(msgspec.Struct, forbid_unknown_fields=True):
    renamed: dict[str, str]
    replaced: dict[str, list[str]]


def read_baseline(file: Path) -> Baseline:
    try:
        return read_record(file, Baseline)
    except ValueError as error:
        raise KitError(str(error)) from None


def present_checks(entry: Entry) -> list[str]:
    """What an entry stands for in this kit: several checks if its own was split, none if gone.

    A name that no kit has had comes back as it is, so that the gate can object to it.
    """
    file, _, name = entry.test.partition("::")
    successors = _successors(name)
    if successors is None:
        return [_locate(entry.requirement, name, file) or entry.test]
    located = (_locate(entry.requirement, each, file) for each in successors)
    return [each for each in located if each]


def _successors(name: str) -> list[str] | None:
    former = _former_names()
    function, bracket, case = name.partition("[")
    if name in former.replaced:
        return former.replaced[name]
    # `--transport both` puts a transport before each case's own ID.
    if parts := _OVER_A_TRANSPORT.fullmatch(name):
        plain = f"{function}[{parts['case']}]" if parts["case"] else function
        if plain in former.replaced:
            return [_over(parts["transport"], each) for each in former.replaced[plain]]
    return [former.renamed[function] + bracket + case] if function in former.renamed else None


def _over(transport: str, name: str) -> str:
    function, _, case = name.partition("[")
    return f"{function}[{transport}-{case}" if case else f"{function}[{transport}]"


def _locate(requirement: str, name: str, former_file: str) -> str | None:
    """The full name of this requirement's check, which may have moved to another file."""
    files = _files_of_checks().get((requirement, name.partition("[")[0]), set())
    if former_file in files:
        return f"{former_file}::{name}"
    return f"{min(files)}::{name}" if len(files) == 1 else None


@cache
def _former_names() -> FormerNames:
    return read_record(FORMER_NAMES, FormerNames)


@cache
def _files_of_checks() -> dict[tuple[str, str], set[str]]:
    files = defaultdict(set)
    for folder in (markers.CHECKS, ATTACHED_CHECKS):
        for marker in markers.scan(folder)[0]:
            files[marker.requirement, marker.test].add(marker.file.name)
    return files


def by_check(baseline: Baseline) -> dict[tuple[str, str], Entry]:
    """An entry for each requirement and check that is expected to fail, by its present name."""
    return {
        (entry.requirement, test): msgspec.structs.replace(entry, test=test)
        for entry in baseline.expected_failures
        for test in present_checks(entry)
    }


def write_baseline(file: Path, ruling: Ruling, earlier: Baseline) -> None:
    """Reasons that people wrote stay, as do the entries of checks that this run left out."""
    reasons = {check: entry.reason for check, entry in by_check(earlier).items()}
    known = {each.requirement.id: each for each in ruling.judgements}
    entries = [
        each
        for entry in earlier.expected_failures
        if entry.requirement in known
        for each in _left_out(entry, known[entry.requirement])
    ]
    for name, judgement in known.items():
        for outcome in ruling.counted_failures(judgement):
            evidence = outcome.evidence
            seen = evidence.cause or f"expected {evidence.expected}, received {evidence.received}"
            reason = reasons.get((name, outcome.test), " ".join(seen.split())[:200])
            entries.append(Entry(name, outcome.test, reason))
    entries = sorted(dict.fromkeys(entries), key=lambda each: (each.requirement, each.test))
    text = yaml.safe_dump(msgspec.to_builtins(Baseline(1, entries, list(known))), sort_keys=False)
    save(file, text.encode())


def _left_out(entry: Entry, judgement: Judgement) -> list[Entry]:
    """What remains of an entry once the checks that ran have spoken for themselves."""
    checks = present_checks(entry)
    left = [each for each in checks if not judgement.has_run(each)]
    if len(checks) > 1 and left == checks:
        return [entry]  # Which of them fail is not yet known.
    return [msgspec.structs.replace(entry, test=each) for each in left]
