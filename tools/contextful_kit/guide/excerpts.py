"""Parts of the Markdown files, made fit to stand in another document."""

import re
from collections.abc import Iterator
from pathlib import Path

from contextful_kit.problems import KitError, read_text

_HEADING = re.compile(r"(#+) (.*)")
_LINK = re.compile(r"\[([^\[\]]+)\]\((?!https?:)[^()\s]*(?:\.md|#)[^()\s]*\)")
_POINTER = re.compile(r"\{\{([a-z0-9.-]+)\}\}")


def standalone(text: str) -> str:
    """Drop the links to other files, and turn each pointer into the ID that `show` takes."""
    return _POINTER.sub(r"`\1`", _LINK.sub(r"\1", text))


def title(file: Path) -> str:
    return next(headings[0] for headings, _ in _lines(file) if headings)


def section(file: Path, path: list[str]) -> str:
    """Return the text under the heading at the end of `path`, up to the next heading."""
    lines = [line for headings, line in _lines(file) if headings[-len(path) :] == path]
    if not lines:
        raise KitError(f"{file} has no section {' > '.join(path)}")
    return _joined(lines)


def introduction(file: Path, operation: str) -> str:
    """Return what an operation's section says beside its clauses and scenarios."""
    lines, in_clause = [], False
    for headings, line in _lines(file):
        in_clause = line.startswith("- `") or (in_clause and line.startswith(" "))
        if headings[1:2] == [operation] and "Scenarios" not in headings and not in_clause:
            lines.append(line)
    return _joined(lines)


def _lines(file: Path) -> Iterator[tuple[list[str], str]]:
    """Yield each line that is no heading, with the headings above it."""
    above: dict[int, str] = {}
    in_fence = False
    for line in read_text(file).splitlines():
        in_fence ^= line.startswith("```")
        if not in_fence and (heading := _HEADING.fullmatch(line)):
            depth = len(heading[1])
            above = {level: title for level, title in above.items() if level < depth}
            above[depth] = heading[2]
        else:
            yield list(above.values()), line


def _joined(lines: list[str]) -> str:
    return standalone(re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip())
