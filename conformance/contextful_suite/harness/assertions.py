"""Explains a failed `assert` from its source and the values that it names.

Nothing is evaluated a second time, since that could call the target again.
"""

import ast
import inspect
import linecache
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any

from contextful_suite.harness.differences import Difference, first_difference
from contextful_suite.harness.values import describe, holds_only_flags

Comparison = tuple[str, object, object]
"""The operator and both sides, as pytest saw them."""

_SHORT = 60


@dataclass(frozen=True)
class Explanation:
    """Its texts are whole, and not yet redacted."""

    cause: str = ""
    expected: str = ""
    received: str = ""
    difference: tuple[str, str, str] | None = None
    """The path, and what was expected and received there."""
    values: tuple[str, ...] = ()


def statement_at(file: str, line: int) -> ast.stmt | None:
    """The innermost statement that holds a line."""
    with suppress(SyntaxError):
        holding = [
            node
            for node in ast.walk(ast.parse("".join(linecache.getlines(file))))
            if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)
        ]
        return holding[-1] if holding else None
    return None


def explain(error: AssertionError, comparison: Comparison | None) -> Explanation:
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    statement = statement_at(frame.f_code.co_filename, line)
    if not isinstance(statement, ast.Assert):
        return Explanation(cause=str(error))
    test = statement.test
    case = dict(_named_values(statement.msg, frame)) if statement.msg else {}
    named = dict(_named_values(test, frame))
    # In a module that pytest has not rewritten, the comparison is that of an earlier failure.
    if comparison and isinstance(test, ast.Compare) and "@pytest_ar" in frame.f_globals:
        explanation = _compared(test, *comparison)
        sides = {ast.unparse(side) for side in (test.left, *test.comparators)}
        # Where the two sides tell the story, only short values add to it.
        is_mute = holds_only_flags(comparison[1])
        named = {
            name: text
            for name, text in named.items()
            if name not in sides and (is_mute or len(text) <= _SHORT)
        }
    else:
        explanation, is_mute = Explanation(cause=_unmet(test)), True
    values = [f"{name} = {text}" for name, text in (case | named).items()]
    return replace(explanation, values=(*values, *(_meanings(test, frame) if is_mute else ())))


def _unmet(test: ast.expr) -> str:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return f"this holds, and must not: {ast.unparse(test.operand)}"
    return f"this does not hold: {ast.unparse(test)}"


def _compared(test: ast.Compare, operator: str, left: object, right: object) -> Explanation:
    # Checks write `received == expected`, and `expected in received`.
    if operator in ("in", "not in"):
        place = "among" if operator == "in" else "absent from"
        return Explanation("", f"{describe(left)} to be {place} what was received", describe(right))
    if operator not in ("==", "is"):
        wanted = "anything but" if operator in ("!=", "is not") else operator
        return Explanation("", f"{wanted} {describe(right)}", describe(left))
    # In a chain, pytest does not say which pair it gives.
    subject = test.left if len(test.ops) == 1 else None
    found = first_difference(right, left)
    expected = describe(right)
    if holds_only_flags(right):
        expected = f"{ast.unparse(test.left)} to be {expected}"
    difference = (_path(subject, found), found.expected, found.received)
    return Explanation("", expected, describe(left), difference)


def _path(subject: ast.expr | None, found: Difference) -> str:
    """Start from the check's own words: `answer.rows[2][0]`, or one item of a tuple."""
    while isinstance(subject, ast.Tuple | ast.List) and found.steps:
        index, items = found.steps[0], subject.elts
        has_star = any(isinstance(item, ast.Starred) for item in items)
        if has_star or not isinstance(index, int) or index >= len(items):
            break
        subject, found = items[index], replace(found, steps=found.steps[1:])
    return found.path(_briefly(subject) if subject else "$")


def _briefly(subject: ast.expr) -> str:
    if len(whole := ast.unparse(subject)) <= _SHORT:
        return whole
    match subject:
        case ast.Attribute(value=owner, attr=name):
            return f"{_briefly(owner)}.{name}"
        case ast.Subscript(value=owner, slice=index):
            return f"{_briefly(owner)}[{ast.unparse(index)}]"
        case ast.Call(func=function):
            return f"{_briefly(function)}(...)"
    return "$"


def _named_values(node: ast.AST, frame: FrameType) -> Iterator[tuple[str, str]]:
    """Each name, attribute or item in an expression that holds data."""
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        with suppress(LookupError):
            value = _look_up(node, frame)
            if not (callable(value) or inspect.ismodule(value)):
                if " at 0x" not in (text := describe(value)):
                    yield ast.unparse(node), text
                return
    own = {
        name.id
        for loop in getattr(node, "generators", ())
        for name in ast.walk(loop.target)
        if isinstance(name, ast.Name)
    }
    for child in ast.iter_child_nodes(node):
        for source, text in _named_values(child, frame):
            # A comprehension's variable is gone, and the frame may have another of its name.
            if own.isdisjoint(source.replace("[", " ").replace("]", " ").replace(".", " ").split()):
                yield source, text


def _look_up(node: ast.expr, frame: FrameType) -> Any:
    """Read a value without running any code, not even a property's."""
    match node:
        case ast.Constant(value=constant):
            return constant
        case ast.Name(id=name):
            return {**frame.f_globals, **frame.f_locals}[name]
        case ast.Attribute(value=owner, attr=name):
            held = _look_up(owner, frame)
            is_record = isinstance(held, tuple) and hasattr(held, "_asdict")
            return (held._asdict() if is_record else getattr(held, "__dict__", {}))[name]
        case ast.Subscript(value=owner, slice=index):
            held = _look_up(owner, frame)
            if type(held) in (dict, list, tuple):
                with suppress(TypeError):
                    return held[_look_up(index, frame)]
    raise LookupError


def _meanings(test: ast.expr, frame: FrameType) -> Iterator[str]:
    """What the suite's own helpers in a condition say of themselves."""
    helpers = {}
    for call in ast.walk(test):
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name):
            with suppress(LookupError):
                helpers[call.func.id] = _look_up(call.func, frame)
    for name, helper in helpers.items():
        if inspect.isfunction(helper) and helper.__doc__:
            yield f"{name}: {helper.__doc__.strip().splitlines()[0]}"
