"""The members of `report.json` that a reviewer sees, set against the spec of this kit."""

from collections import Counter
from fnmatch import fnmatchcase

from msgspec import Struct, structs

from contextful_kit.run import saved
from contextful_kit.run.saved import Report
from contextful_kit.spec import Requirement, Spec

# What stands in for a verdict when a report was made against another version of the spec.
ABSENT, REWORDED = "absent", "reworded"


class Result(saved.Result):
    former_verdict: str = ""
    """The report's own verdict on `statement`, where that is no longer the clause's wording."""
    why: str = ""
    """Why the run did not judge a clause that a run can judge."""


class Column(Struct):
    """One run beside the others. `results` has every clause of the spec, and nothing else."""

    label: str
    run: Report
    results: dict[str, Result]
    unknown: list[Result]


def columns(runs: list[Report], spec: Spec) -> list[Column]:
    uses = Counter(run.target for run in runs)
    return [
        _column(run.target if uses[run.target] == 1 else f"{run.target} ({number})", run, spec)
        for number, run in enumerate(runs, 1)
    ]


def _column(label: str, run: Report, spec: Spec) -> Column:
    reported = {each.id: Result(**structs.asdict(each)) for each in run.requirements}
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


def _why_unjudged(result: Result, clause: Requirement, run: Report) -> str:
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
    return "its checks were left out, as by --profile or --fail-fast"
