"""The members of `report.json` that a reviewer sees, set against the spec of this kit."""

import json
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from contextful_kit.problems import KitError, read_text
from contextful_kit.run.baseline import Entry
from contextful_kit.run.report import FORMAT_VERSION
from contextful_kit.spec import Requirement, Spec

# What stands in for a verdict when a report was made against another version of the spec.
ABSENT, REWORDED = "absent", "reworded"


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


class Case(Evidence):
    name: str
    outcome: str
    advisory: str | None = None


class Result(Struct, omit_defaults=True):
    id: str
    verdict: str
    statement: str = ""
    binding_result: str | None = None
    tests: list[Case] = []
    attestation: str | None = None
    rerun: str = ""
    former_verdict: str = ""
    """The report's own verdict on `statement`, where that is no longer the clause's wording."""
    why: str = ""
    """Why the run did not judge a clause that a run can judge."""


class Standing(Struct):
    standing: str


class Run(Struct):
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
    expected_failures: list[Entry] = []
    objections: list[str] = []
    diagnosis: Evidence | None = None
    kit_faults: list[str] = []


class Column(Struct):
    """One run beside the others. `results` has every clause of the spec, and nothing else."""

    label: str
    run: Run
    results: dict[str, Result]
    unknown: list[Result]


def read_report(place: Path) -> dict[str, Any]:
    """Read a report, given its file or the folder that its run left."""
    file = place / "report.json" if place.is_dir() else place
    try:
        report: dict[str, Any] = json.loads(read_text(file))
    except (ValueError, RecursionError) as error:
        raise KitError(f"{file} is not JSON: {error}") from None
    _run(report, str(file))
    return report


def columns(reports: list[dict[str, Any]], spec: Spec) -> list[Column]:
    runs = [_run(report, f"report {number}") for number, report in enumerate(reports, 1)]
    uses = Counter(run.target for run in runs)
    return [
        _column(run.target if uses[run.target] == 1 else f"{run.target} ({number})", run, spec)
        for number, run in enumerate(runs, 1)
    ]


def _run(report: object, name: str) -> Run:
    if isinstance(report, dict) and report.get("format_version") not in (None, FORMAT_VERSION):
        raise KitError(
            f"{name} has format {report['format_version']!r}; this kit reads {FORMAT_VERSION}"
        )
    try:
        run = msgspec.convert(report, Run)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise KitError(f"{name} is not a report of `contextful-kit run`: {error}") from None
    for identifier, count in Counter(each.id for each in run.requirements).most_common(1):
        if count > 1:
            raise KitError(f"{name} gives {identifier} more than one verdict")
    return run


def _column(label: str, run: Run, spec: Spec) -> Column:
    reported = {result.id: result for result in run.requirements}
    results = {}
    for clause in spec:
        result = reported.pop(clause.id, None)
        if result is None:
            result = Result(clause.id, ABSENT)
        elif result.statement == clause.statement:
            result = structs.replace(result, statement="", why=_why_unjudged(result, clause, run))
        else:
            # A pass under other words is no pass under these.
            result = structs.replace(result, verdict=REWORDED, former_verdict=result.verdict)
        results[clause.id] = result
    return Column(label, structs.replace(run, requirements=[]), results, list(reported.values()))


def _why_unjudged(result: Result, clause: Requirement, run: Run) -> str:
    if result.verdict not in ("not-run", "not-claimed"):
        return ""
    if any(case.outcome == "kit-fault" for case in result.tests):
        return "a check met a fault in the kit"
    if causes := [case.cause for case in result.tests if case.outcome == result.verdict]:
        return "; ".join(dict.fromkeys(causes))
    if result.verdict == "not-claimed":
        return f"the target does not claim the profile {clause.profile}"
    if run.only and not any(fnmatchcase(clause.id, glob) for glob in run.only):
        return "left out by --only"
    if run.diagnosis:
        return "the run stopped, since the target could not be judged"
    return "none of its checks was among those that ran"
