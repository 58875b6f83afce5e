"""A baseline: the failures that a project expects, each with its reason."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
import yaml
from contextful_suite.harness.yaml_files import read_record

from contextful_kit.output import save
from contextful_kit.problems import KitError
from contextful_kit.run.execute import ATTACHED_CHECKS
from contextful_kit.run.verdicts import Ruling
from contextful_kit.trace import markers


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    requirement: str
    test: str
    reason: Annotated[str, msgspec.Meta(pattern=r"\S")]


class Baseline(msgspec.Struct, forbid_unknown_fields=True):
    format_version: Literal[1] = 1
    expected_failures: list[Entry] = []
    known_requirements: list[str] | None = None
    """Those of the kit that wrote the file, so that a later kit can tell which are new."""


def read_baseline(file: Path) -> Baseline:
    try:
        baseline = read_record(file, Baseline)
    except ValueError as error:
        raise KitError(str(error)) from None
    found = [
        each for folder in (markers.CHECKS, ATTACHED_CHECKS) for each in markers.scan(folder)[0]
    ]
    written = {(each.requirement, each.check) for each in found}
    baseline.expected_failures = [_followed(each, written) for each in baseline.expected_failures]
    return baseline


def _followed(entry: Entry, written: set[tuple[str, str]]) -> Entry:
    """An entry follows its check into another file."""
    check, bracket, case = entry.test.partition("[")
    function = f"::{check.partition('::')[2]}"
    homes = [
        test for name, test in written if name == entry.requirement and test.endswith(function)
    ]
    if len(homes) != 1:
        return entry
    return msgspec.structs.replace(entry, test=homes[0] + bracket + case)


def write_baseline(file: Path, ruling: Ruling, earlier: Baseline) -> None:
    """Reasons that people wrote stay, as do the entries of checks that this run left out."""
    reasons = {(each.requirement, each.test): each.reason for each in earlier.expected_failures}
    known = {each.requirement.id: each for each in ruling.judgements}
    entries = [
        each
        for each in earlier.expected_failures
        if each.requirement in known and not known[each.requirement].has_run(each.test)
    ]
    for name, judgement in known.items():
        for outcome in ruling.counted_failures(judgement):
            evidence = outcome.evidence
            seen = evidence.cause or f"expected {evidence.expected}, received {evidence.received}"
            reason = reasons.get((name, outcome.test), " ".join(seen.split())[:200])
            entries.append(Entry(name, outcome.test, reason))
    entries.sort(key=lambda each: (each.requirement, each.test))
    text = yaml.safe_dump(msgspec.to_builtins(Baseline(1, entries, list(known))), sort_keys=False)
    save(file, text.encode())
