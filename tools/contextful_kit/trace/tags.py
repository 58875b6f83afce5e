"""Find `spec:` comments in source of any language."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from contextful_kit.problems import KitError, Problem

# The comment must open its line: that rules out strings and prose without knowing the language.
_TAG = re.compile(
    r"\s*(?:#+|//[/!]?|--|;+|%+|/\*+|\(\*|\{-|<!--|\*|')\s*spec:\s*(.*?)\s*(?:\*/|\*\)|-\}|-->)?\s*",
    re.IGNORECASE,
)
_NAME = re.compile(r"([a-z0-9-]+(?:\.[a-z0-9-]+){2})(?:@([0-9a-f]{8}))?")
_NOT_SOURCE = {"__pycache__", "build", "dist", "node_modules", "target", "venv"}


@dataclass(frozen=True)
class Tag:
    """A claim that the code below meets a requirement, as worded at `digest` if it gives one."""

    requirement: str
    file: Path
    line: int
    digest: str = ""


def scan(roots: Iterable[Path]) -> tuple[list[Tag], list[Problem]]:
    tags: list[Tag] = []
    problems: list[Problem] = []
    for file in (file for root in roots for file in _files(root)):
        try:
            # Tags are ASCII, so the rest of the file may be in any encoding that extends it.
            text = file.read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            problems.append(Problem(file, 1, f"cannot read the file: {error.strerror}"))
            continue
        if "spec:" not in text.lower() or "\0" in text:
            continue
        for number, line in enumerate(text.split("\n"), 1):
            if comment := _TAG.fullmatch(line):
                for word in comment[1].replace(",", " ").split() or [""]:
                    if name := _NAME.fullmatch(word):
                        tags.append(Tag(name[1], file, number, name[2] or ""))
                    else:
                        message = f"malformed tag: {word!r} is not a requirement ID"
                        problems.append(Problem(file, number, message))
    return tags, problems


def _files(root: Path) -> Iterator[Path]:
    if root.is_file():
        yield root
        return
    if not root.is_dir():
        raise KitError(f"no such file or folder: {root}")
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(
            name for name in subfolders if name not in _NOT_SOURCE and not name.startswith(".")
        )
        yield from (file for name in sorted(names) if (file := Path(folder, name)).is_file())
