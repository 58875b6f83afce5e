"""Find the suite's `@requirement(...)` markers by reading its source, without importing it."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeGuard

from contextful_kit import paths
from contextful_kit.problems import Problem, read_text

CHECKS = paths.SUITE / "checks"
_CLAIM = re.compile(r"([^#]*)(?:#(\d+(?:,\d+)*))?")


@dataclass(frozen=True)
class Marker:
    """One test's claim on one requirement. `test` is the function, as `Class::name` in a class."""

    requirement: str
    test: str
    file: Path
    line: int
    marks: frozenset[str] = frozenset()
    """The names of the test's decorators, such as `slow` and `advisory`."""
    sentences: tuple[int, ...] = (1,)
    """Which of the statement's sentences it checks, written `ID#2` or `ID#1,3`."""

    @property
    def check(self) -> str:
        return f"{self.file.name}::{self.test}"


def scan(folder: Path = CHECKS) -> tuple[list[Marker], list[Problem]]:
    markers: list[Marker] = []
    problems: list[Problem] = []
    for file in sorted(folder.rglob("test_*.py")):
        found, faults = _scan_text(file, read_text(file))
        markers += found
        problems += faults
    return markers, problems


@cache
def _scan_text(file: Path, text: str) -> tuple[list[Marker], list[Problem]]:
    """A run scans once to choose its checks, and again for its page."""
    markers: list[Marker] = []
    problems: list[Problem] = []
    try:
        module = ast.parse(text)
    except SyntaxError as error:
        problems.append(Problem(file, error.lineno or 1, f"not valid Python: {error.msg}"))
        return markers, problems
    for test, function, decorators in _tests(module.body, "", []):
        # A marker may also sit on one case, inside a `parametrize` decorator.
        calls = [node for each in decorators for node in ast.walk(each) if _is_marker(node)]
        if not calls:
            problems.append(Problem(file, function.lineno, f"{test} names no requirement"))
        named = (each.func if isinstance(each, ast.Call) else each for each in decorators)
        marks = frozenset(each.id for each in named if isinstance(each, ast.Name))
        for argument in (argument for call in calls for argument in call.args):
            line = argument.lineno
            if not (isinstance(argument, ast.Constant) and isinstance(argument.value, str)):
                problems.append(Problem(file, line, "the ID must be a literal"))
            elif claim := _CLAIM.fullmatch(argument.value):
                sentences = tuple(map(int, (claim[2] or "1").split(",")))
                markers.append(Marker(claim[1], test, file, line, marks, sentences))
            else:
                problems.append(Problem(file, line, "name sentences as in ID#2 or ID#1,3"))
    return markers, problems


def _tests(
    body: list[ast.stmt], prefix: str, inherited: list[ast.expr]
) -> Iterator[tuple[str, ast.stmt, list[ast.expr]]]:
    for node in body:
        if isinstance(node, ast.ClassDef) and node.name.startswith("Test"):
            yield from _tests(node.body, f"{prefix}{node.name}::", inherited + node.decorator_list)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith(
            "test"
        ):
            yield prefix + node.name, node, inherited + node.decorator_list


def _is_marker(node: ast.AST) -> TypeGuard[ast.Call]:
    match node:
        case ast.Call(func=ast.Name(id="requirement") | ast.Attribute(attr="requirement")):
            return True
    return False
