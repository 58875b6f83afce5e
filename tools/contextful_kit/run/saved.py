"""Reads a `report.json`, for every verb that takes one."""

import json
from collections import Counter
from pathlib import Path

import msgspec
from contextful_suite.harness.settings import Settings
from msgspec import UNSET, Struct, UnsetType

from contextful_kit.problems import KitError, read_text
from contextful_kit.run.shards import Shard

REPORT = "report.json"
FORMAT_VERSION = 1
_FAILURES = ("wrong-answer", "target-broke", "blocked")


class Exchange(Struct):
    sent: str
    answer: str


class Evidence(Struct, omit_defaults=True, kw_only=True):
    cause: str = ""
    check: str = ""
    expected: str = ""
    received: str = ""
    exchanges: list[Exchange] = []
    process: str = ""
    stderr: str = ""
    reproduction: str = ""
    difference: str = ""
    values: str = ""
    optional_set_up: str = ""


class Case(Evidence):
    name: str
    outcome: str
    advisory: str | None = None


class Result(Struct, omit_defaults=True):
    id: str
    verdict: str
    statement: str = ""
    binding: bool = True
    tests: list[Case] = []
    attestation: str | None = None
    rerun: str = ""
    binding_result: str | UnsetType | None = UNSET
    advisory_result: str | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        """A report may have only the verdict, and the tests from which both results follow."""
        if self.binding_result is UNSET:
            passed = any(each.outcome == "passed" and not each.advisory for each in self.tests)
            result = "pass" if self.verdict == "advisory" and passed else self.verdict
            self.binding_result = result if self.binding else None
            others = {each.outcome for each in self.tests if each.advisory or not self.binding}
            result = "fail" if others.intersection(_FAILURES) else "pass"
            self.advisory_result = result if others.intersection(("passed", *_FAILURES)) else None


class Standing(Struct):
    standing: str


class ExpectedFailure(Struct):
    requirement: str
    test: str
    reason: str


class Report(Struct):
    format_version: int
    kit_version: str
    target: str
    exit_code: int
    profiles: dict[str, Standing]
    requirements: list[Result]
    conclusion: str = ""
    seed: int | None = None
    only: list[str] = []
    quick: bool = False
    strict: bool = False
    transport: str | None = None
    spec: dict[str, str] = {}
    target_identity: str | None = None
    expected_failures: list[ExpectedFailure] = []
    objections: list[str] = []
    diagnosis: Evidence | None = None
    kit_faults: list[str] = []
    shard: Shard | None = None
    settings: Settings | None = None
    """Of a shard, for the merge."""


def read_report(place: Path) -> Report:
    """Read a report, given its file or the folder that its run left."""
    file = place / REPORT if place.is_dir() else place
    try:
        members = json.loads(read_text(file))
    except (ValueError, RecursionError) as error:
        raise KitError(f"{file} is not JSON: {error}") from None
    return parse_report(members, str(file))


def parse_report(members: object, name: str = "the report") -> Report:
    if isinstance(members, dict) and members.get("format_version") not in (None, FORMAT_VERSION):
        raise KitError(
            f"{name} has format {members['format_version']!r}; this kit reads {FORMAT_VERSION}"
        )
    try:
        report = msgspec.convert(members, Report)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise KitError(f"{name} is not a report of `contextful-kit run`: {error}") from None
    for identifier, count in Counter(each.id for each in report.requirements).most_common(1):
        if count > 1:
            raise KitError(f"{name} gives {identifier} more than one verdict")
    return report
