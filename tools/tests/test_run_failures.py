"""Which failures share a block on the terminal, and in what order."""

import dataclasses
import re

import pytest
from contextful_kit import spec
from contextful_kit.run.baseline import Baseline
from contextful_kit.run.execute import Results
from contextful_kit.run.failures import failure_blocks
from contextful_kit.run.gate import Gate
from contextful_kit.run.verdicts import Ruling
from contextful_suite.harness.outcomes import Evidence, Kind, Outcome
from contextful_suite.harness.settings import Settings

CLAUSE = spec.load()["read.guard.table-function"]


def blocks(*failures):
    """Each failure is a clause's ID, a kind and evidence, and has a check of its own."""
    outcomes = [
        Outcome(f"test_a.py::test_{number}", [name], kind, None, evidence)
        for number, (name, kind, evidence) in enumerate(failures)
    ]
    names = list(dict.fromkeys(name for name, *_ in failures))
    clauses = [dataclasses.replace(CLAUSE, id=name) for name in names]
    ruling = Ruling(clauses, names, Results(outcomes, tested=set(names), profiles=["sql"]), False)
    return list(failure_blocks(Gate(ruling, Baseline()), Settings()))


def blocked(cause):
    return Kind.BLOCKED, Evidence(cause=cause)


def crashed(stderr):
    return Kind.TARGET_BROKE, Evidence(cause="the target exited with status 1", stderr=stderr)


def refused(message):
    return Kind.WRONG_ANSWER, Evidence(expected="an answer", received=f"a refusal: {message}")


def differs(path, expected="true", received="false"):
    difference = f"{path}: expected {expected}, received {received}"
    return Kind.WRONG_ANSWER, Evidence(difference=difference)


@pytest.mark.parametrize(
    ("one", "other", "count"),
    [
        (
            blocked("step `land` failed: /a/1-x is full"),
            blocked("step `land` failed: /a/y is full"),
            1,
        ),
        (blocked("the target has no step `land`"), blocked("the target has no step `fold`"), 2),
        (blocked("exit status 1"), blocked("exit status 2"), 2),
        (crashed("started\npanic at byte 17"), crashed("panic at byte 4"), 1),
        (crashed("out of memory"), crashed("no such file"), 2),
        (refused("Unknown: `notes`"), refused("Unknown: `tags`"), 1),
        (refused("Unknown: `notes`"), refused("Denied: `notes`"), 2),
        (differs("answer.truncated"), differs("reader.query(sql).truncated"), 1),
        (differs("cut['truncated']"), differs("answer.truncated"), 1),
        (differs("answer.truncated"), differs("answer.truncated", "false", "true"), 2),
        (differs("answer.rows[0][0]"), differs("answer.rows[0][0]"), 2),
        (differs("answer.cell", "1", "0"), differs("answer.cell", "1", "0"), 2),
    ],
)
def test_failures_share_a_block_only_if_they_share_a_cause(one, other, count):
    assert len(blocks(("a.b.one", *one), ("a.b.other", *other))) == count


def test_the_cause_of_most_failures_comes_first_and_lists_the_rest():
    first, second = blocks(
        ("a.b.alone", *refused("Denied")),
        ("a.b.both", *crashed("elsewhere")),
        *((f"a.b.{name}", *crashed("panic")) for name in ("one", "both", "two")),
    )

    assert first.startswith("FAIL a.b.both, and 2 other clauses with the same cause\n")
    assert re.search(r"stderr +panic\n +likewise +a.b.one, a.b.two\n", first)
    assert second.startswith("FAIL a.b.alone\n")


def test_a_wrong_answer_is_not_hidden_behind_a_blocked_check_of_its_clause():
    told = blocks(
        *((f"a.b.{name}", *blocked("no step")) for name in ("one", "two", "both")),
        ("a.b.both", *refused("Denied")),
    )

    assert told[1].startswith("FAIL a.b.both\n")
    assert "Denied" in told[1]


def test_a_payload_is_printed_once_in_a_run():
    rows = list(range(50))
    first, second = blocks(
        *(
            (name, Kind.WRONG_ANSWER, Evidence(exchanges=[("x", f'{{"id":{n},"rows":{rows}}}')]))
            for n, name in enumerate(("a.b.one", "a.b.two"))
        )
    )

    assert str(rows) in first
    assert "answer    the same as `answer` above under a.b.one\n" in second
