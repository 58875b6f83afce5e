"""Decides whose fault an exception is, and gathers the evidence."""

import ast
import re
import traceback
from functools import partial
from pathlib import Path

import pytest

from contextful_suite.harness.assertions import Comparison, Explanation, explain, statement_at
from contextful_suite.harness.differences import first_difference
from contextful_suite.harness.errors import Blocked, LeftOut, TargetBroke, WrongAnswer
from contextful_suite.harness.outcomes import Evidence, Kind
from contextful_suite.harness.payloads import method_of, without_second_copy
from contextful_suite.harness.transcript import Exchange, Transcript

_HARNESS = Path(__file__).parent
# What a check runs into when it takes apart an answer of the wrong shape.
_MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, StopIteration)
_BAD_CALL = re.compile(r"[\w.<>]+\(\) (missing|takes|got) ")
_HANDSHAKE = ("initialize", "notifications/initialized")
_SHOWN_OF_A_VALUE = 400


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


def last_exchanges(transcript: Transcript, all_kept: bool) -> Evidence:
    """What a passing check leaves for a reviewer, to set beside another target's failure."""
    last = list(transcript.exchanges)[0 if all_kept else -1 :]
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
    told = _explain(error, comparison)
    exchanges = _telling(list(transcript.exchanges), kind)
    return Evidence(
        cause=present("\n".join([told.cause, *getattr(error, "__notes__", [])])),
        check=present(_failing_line(error, check_file), 400),
        expected=present(told.expected),
        received=present(without_second_copy(told.received)),
        difference=_difference(told, transcript),
        values="\n".join(present(each, _SHOWN_OF_A_VALUE) for each in told.values),
        exchanges=[
            (present(each.sent), present(without_second_copy(each.received))) for each in exchanges
        ],
        process=present(exchanges[-1].process) if exchanges else "",
        stderr=present(exchanges[-1].read_stderr(), 2400) if exchanges else "",
    )


def _explain(error: BaseException, comparison: Comparison | None) -> Explanation:
    if isinstance(error, WrongAnswer):
        found = error.compared and first_difference(*error.compared)
        difference = (found.path(), found.expected, found.received) if found else None
        return Explanation("", error.expected, error.received, difference)
    if isinstance(error, AssertionError):
        return explain(error, comparison)
    if isinstance(error, Blocked | TargetBroke | pytest.fail.Exception):
        return Explanation(str(error))
    return Explanation(f"the answer was not of the shape that the check reads: {error!r}")


def _difference(told: Explanation, transcript: Transcript) -> str:
    if told.difference is None:
        return ""
    path, expected, received = (transcript.present(p, _SHOWN_OF_A_VALUE) for p in told.difference)
    return f"{path}: expected {expected}, received {received}"


def _telling(exchanges: list[Exchange], kind: Kind) -> list[Exchange]:
    # A check may run many verbs, but only the last one can be why its set-up failed.
    if kind is Kind.BLOCKED:
        return exchanges[-1:]
    latest = exchanges[-3:]
    if latest and method_of(latest[-1].sent) == "tools/call":
        return [each for each in latest if method_of(each.sent) not in _HANDSHAKE]
    return latest


def _failing_line(error: BaseException, check_file: Path | None) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    if not (own := [frame for frame in frames if Path(frame.filename) == check_file]):
        return ""
    frame, source = own[-1], own[-1].line
    statement = statement_at(frame.filename, frame.lineno or 0)
    if isinstance(statement, ast.Assert) and statement.end_lineno != statement.lineno:
        source = ast.unparse(statement)
    return f"{Path(frame.filename).name}:{frame.lineno}: {source}"
