"""From outcomes to verdicts, exit codes and the summary."""

import dataclasses

import pytest
from contextful_kit import spec
from contextful_kit.run.baseline import Baseline
from contextful_kit.run.gate import Gate
from contextful_kit.run.results import Results
from contextful_kit.run.terminal import render
from contextful_kit.run.verdicts import Ruling
from contextful_suite.harness.outcomes import OPTIONAL_SET_UP, Evidence, Kind, Outcome
from contextful_suite.harness.settings import Settings


@pytest.fixture(scope="module")
def clause():
    return spec.load()["read.guard.table-function"]


def summarize(ruling):
    return render(Gate(ruling, Baseline()), Settings())


def outcome(clause, kind, advisory=None):
    return Outcome("test_a.py::test_b", [clause.id], Kind(kind), advisory, Evidence(cause="why"))


def rule(clauses, outcomes, strict=False, **results):
    tested = {name for each in outcomes for name in each.requirements}
    results = Results(outcomes, **{"tested": tested, "profiles": ["sql"], **results})
    return Ruling(clauses, {each.id for each in clauses}, results, strict)


@pytest.mark.parametrize(
    ("endings", "verdict", "standing", "exit_code"),
    [
        ([("passed",)], "pass", "conforms", 0),
        ([("passed",), ("wrong-answer",)], "fail", "does not conform", 1),
        ([("blocked",), ("target-broke",)], "fail", "does not conform", 1),
        ([("passed",), ("blocked",)], "blocked", "does not conform", 1),
        ([("passed",), ("wrong-answer", "inferred")], "advisory", "conforms", 0),
        ([("blocked", OPTIONAL_SET_UP)], "advisory", "conforms", 0),
        ([("not-run",), ("wrong-answer", "inferred")], "advisory", "partial", 0),
        ([("passed", "inferred")], "untested", "not run", 0),
        ([("passed",), ("not-run",)], "not-run", "not run", 0),
        ([("passed",), ("not-claimed",)], "pass", "conforms", 0),
        ([("passed",), ("kit-fault",)], "not-run", "not run", 2),
        ([("not-claimed",)], "not-claimed", "not run", 2),
        ([], "untested", "not run", 2),
    ],
)
def test_outcomes_decide_the_verdict(clause, endings, verdict, standing, exit_code):
    ruling = rule([clause], [outcome(clause, *ending) for ending in endings])

    assert ruling.judgements[0].verdict == verdict
    assert Gate(ruling, Baseline()).profiles()["sql"][0] == standing
    assert ruling.exit_code == exit_code


def test_a_clause_from_an_advisory_source_fails_only_a_strict_run(clause):
    inferred = dataclasses.replace(clause, source="inferred")
    failed = [outcome(inferred, "wrong-answer")]

    assert rule([inferred], failed).judgements[0].verdict == "advisory"
    assert rule([inferred], failed).exit_code == 0
    assert rule([inferred], failed, strict=True).exit_code == 1


def test_what_a_run_cannot_judge_is_counted_apart(clause):
    others = [
        dataclasses.replace(clause, id="a.b.inspected", observed="inspection"),
        dataclasses.replace(clause, id="a.b.unclaimed", profile="memory"),
    ]

    ruling = rule([clause, *others], [outcome(clause, "passed")])

    assert [each.verdict for each in ruling.judgements] == ["pass", "inspection", "not-claimed"]
    assert summarize(ruling).endswith("Conforms: sql.")


def test_one_unrun_requirement_makes_its_profile_partial(clause):
    other = dataclasses.replace(clause, id="a.b.other")

    ruling = rule([clause, other], [outcome(clause, "passed")], tested={clause.id, other.id})

    assert [each.verdict for each in ruling.judgements] == ["pass", "not-run"]
    assert "conforms" not in summarize(ruling).lower()


def test_a_run_that_was_stopped_never_exits_with_success(clause):
    ruling = rule([clause], [outcome(clause, "target-broke", "inferred")], diagnosis=Evidence("x"))

    assert ruling.exit_code == 1


def test_one_failed_set_up_is_told_once(clause):
    clauses = [dataclasses.replace(clause, id=f"a.b.c{number}") for number in range(300)]

    summary = summarize(rule(clauses, [outcome(each, "blocked") for each in clauses]))

    assert summary.count("BLOCKED") == 1
    assert "300 blocked" in summary
