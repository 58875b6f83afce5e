"""Which lines of a source file to show for a test, a tag or a mutant.

Indentation decides, since both trees are kept formatted, and parsing them would slow every run.
Lines count from 1, and a span includes both its ends.
"""

import re
from functools import cache
from pathlib import Path

from contextful_kit import paths
from contextful_kit.trace.markers import CHECKS

_TAG_CONTEXT = 2
_LONGEST_TAGGED = 14
# Read from left to right, so that a quote inside a comment or another string opens nothing.
_COMMENT_OR_STRING = re.compile(r"""#[^\n]*|("{3}|'{3}|"|')(?:\\.|[^\\])*?\1""", re.DOTALL)


@cache
def short_name(file: Path) -> str:
    """Name a check file as pytest does, and any other from its package. No local path shows."""
    root = CHECKS if file.is_relative_to(CHECKS) else paths.REFERENCE.parent
    return file.relative_to(root).as_posix()


def span_of_test(lines: list[str], test: str, marker_line: int) -> tuple[int, int]:
    """Return the function that a marker claims, from its first decorator."""
    definition = f"def {test.rpartition('::')[2]}("
    below = range(marker_line, len(lines) + 1)
    header = next((number for number in below if definition in lines[number - 1]), marker_line)
    first = marker_line
    while first > 1 and lines[first - 2].strip():
        first -= 1
    return first, _end_of_block(lines, header)


def span_of_tag(lines: list[str], tag_line: int) -> tuple[int, int]:
    """Return the statement under a tag, after a little of what leads up to it."""
    statement = tag_line
    while statement < len(lines) and lines[statement - 1].lstrip().startswith(("#", "@")):
        statement += 1
    first = tag_line
    while first > max(1, tag_line - _TAG_CONTEXT) and lines[first - 2].strip():
        first -= 1
    return first, min(_end_of_block(lines, statement), statement + _LONGEST_TAGGED)


def changed_lines(before: list[str], after: list[str]) -> tuple[list[str], list[str]]:
    """Return what one replacement removed and what it added."""
    start = _shared(before, after)
    end = _shared(before[start:][::-1], after[start:][::-1])
    return before[start : len(before) - end], after[start : len(after) - end]


def _shared(left: list[str], right: list[str]) -> int:
    pairs = enumerate(zip(left, right, strict=False))
    return next(
        (index for index, (one, other) in pairs if one != other), min(len(left), len(right))
    )


def _end_of_block(lines: list[str], header: int) -> int:
    depth, last = _indent(lines[header - 1]), header
    quoted = _lines_within_strings("\n".join(lines))
    for number, line in enumerate(lines[header - 1 :], header):
        continues = _indent(line) == depth and line.lstrip().startswith((")", "]", "}"))
        is_deeper = line.strip() and _indent(line) > depth
        if number == header or number in quoted or continues or is_deeper:
            last = number
        elif line.strip():
            break
    return last


@cache
def _lines_within_strings(source: str) -> frozenset[int]:
    """Return the lines that begin inside a string, whose indentation means nothing."""
    within: set[int] = set()
    for found in _COMMENT_OR_STRING.finditer(source):
        if breaks := found[0].count("\n"):
            second = source.count("\n", 0, found.start()) + 2
            within.update(range(second, second + breaks))
    return frozenset(within)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
