"""Reads the verdicts of an earlier run."""

from pathlib import Path
from typing import Literal

import msgspec

from contextful_kit.problems import KitError, read_text

_FAILURES = ("wrong-answer", "target-broke", "blocked")


class _Test(msgspec.Struct):
    outcome: str
    advisory: str | None


class SavedRequirement(msgspec.Struct):
    id: str
    verdict: str
    binding: bool
    tests: list[_Test]
    binding_result: str | msgspec.UnsetType | None = msgspec.UNSET
    advisory_result: str | msgspec.UnsetType | None = msgspec.UNSET

    def __post_init__(self) -> None:
        """A report may have only the verdict, and the tests from which both results follow."""
        if self.binding_result is msgspec.UNSET:
            passed = any(each.outcome == "passed" and not each.advisory for each in self.tests)
            result = "pass" if self.verdict == "advisory" and passed else self.verdict
            self.binding_result = result if self.binding else None
            others = {each.outcome for each in self.tests if each.advisory or not self.binding}
            result = "fail" if others.intersection(_FAILURES) else "pass"
            self.advisory_result = result if others.intersection(("passed", *_FAILURES)) else None


class SavedReport(msgspec.Struct):
    format_version: Literal[1]
    strict: bool
    requirements: list[SavedRequirement]


def read_report(place: Path) -> SavedReport:
    file = place / "report.json" if place.is_dir() else place
    try:
        return msgspec.json.decode(read_text(file), type=SavedReport)
    except (msgspec.DecodeError, RecursionError) as error:
        raise KitError(f"{file} is not a report that this kit can read: {error}") from None
