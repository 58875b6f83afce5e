"""Decides whose fault an exception is, and gathers the evidence."""

import re
import traceback
from functools import partial
from pathlib import Path

import pytest

from contextful_suite.harness.errors import Blocked, LeftOut, TargetBroke, WrongAnswer
from contextful_suite.harness.outcomes import Evidence, Kind
from contextful_suite.harness.transcript import Transcript

Comparison = tuple[str, object, object]

_HARNESS = Path(__file__).parent
# What a check runs into when it takes apart an answer of the wrong shape.
_MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, StopIteration)
_BAD_CALL = re.compile(r"[\w.<>]+\(\) (missing|takes|got) ")
_EXPECTATIONS = {"==": "", "is": "", "in": "to be among ", "not in": "to be absent from "}


def innermost(error: BaseException) -> BaseException:
    """Hypothesis and task groups wrap what a check raised."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def classify(error: BaseException, *, target_was_asked: bool) -> Kind:
    if isinstance(error, LeftOut):
        return Kind.NOT_CLAIMED
    if isinstance(error, Blocked):
        return Kind.BLOCKED
    if isinstance(error, TargetBroke):
        return Kind.TARGET_BROKE
    if isinstance(error, WrongAnswer):
        return Kind.WRONG_ANSWER
    frames = traceback.extract_tb(error.__traceback__)
    if frames and Path(frames[-1].filename).parent == _HARNESS:
        return Kind.KIT_FAULT
    if isinstance(error, AssertionError | pytest.fail.Exception):
        return Kind.WRONG_ANSWER
    if not target_was_asked or _misuses_the_harness(error):
        return Kind.KIT_FAULT
    # The official client runs under a timeout of the check's, and has exceptions of its own.
    if isinstance(error, TimeoutError) or type(error).__module__.startswith("mcp"):
        return Kind.TARGET_BROKE
    if isinstance(error, (*_MISSHAPEN, FileNotFoundError)):
        return Kind.WRONG_ANSWER
    return Kind.KIT_FAULT


def _misuses_the_harness(error: BaseException) -> bool:
    """A misspelt attribute or a wrong signature, which no answer of the target's could cause."""
    if isinstance(error, AttributeError):
        return type(error.obj).__module__.startswith(__package__)
    return isinstance(error, TypeError) and bool(_BAD_CALL.match(str(error)))


def last_exchanges(transcript: Transcript) -> Evidence:
    """What a passing check leaves for a reviewer, to set beside another target's failure."""
    last = transcript.exchanges
    shown = partial(transcript.present, limit=600)
    return Evidence(exchanges=[(shown(each.sent), shown(each.received)) for each in last])


def gather_evidence(
    error: BaseException,
    kind: Kind,
    transcript: Transcript,
    check_file: Path | None = None,
    comparison: Comparison | None = None,
) -> Evidence:
    present = transcript.present
    if kind is Kind.KIT_FAULT:
        return Evidence(cause=present("".join(traceback.format_exception(error, limit=-4)), 4000))
    if kind is Kind.NOT_CLAIMED:
        return Evidence(cause=present(str(error)))
    cause = expected = received = ""
    if isinstance(error, WrongAnswer):
        expected, received = error.expected, error.received
    elif isinstance(error, Blocked | TargetBroke):
        cause = str(error)
    elif isinstance(error, AssertionError) and comparison:
        expected, received = _explain(*comparison)
    elif isinstance(error, AssertionError | pytest.fail.Exception):
        cause = str(error)
    else:
        cause = f"the answer was not of the shape that the check reads: {error!r}"
    # A check may run many verbs, but only the last one can be why its set-up failed.
    exchanges = list(transcript.exchanges)[-1 if kind is Kind.BLOCKED else -3 :]
    return Evidence(
        cause=present("\n".join([cause, *getattr(error, "__notes__", [])])),
        check=present(_failing_line(error, check_file)),
        expected=present(expected),
        received=present(received),
        exchanges=[(present(each.sent), present(each.received)) for each in exchanges],
        process=present(exchanges[-1].process) if exchanges else "",
        stderr=present(exchanges[-1].read_stderr(), 2400) if exchanges else "",
    )


def _explain(operator: str, left: object, right: object) -> tuple[str, str]:
    # Checks write `received == expected`, and `expected in received`.
    if operator in ("in", "not in"):
        return f"{left!r} {_EXPECTATIONS[operator]}what was received", repr(right)
    return f"{_EXPECTATIONS.get(operator, operator + ' ')}{right!r}", repr(left)


def _failing_line(error: BaseException, check_file: Path | None) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [
        f"{Path(frame.filename).name}:{frame.lineno}: {frame.line}"
        for frame in frames
        if Path(frame.filename) == check_file
    ]
    return lines[-1] if lines else ""
