"""Faults in files that people edit, collected so that one run reports them all."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path


class KitError(Exception):
    """The kit cannot do what was asked. The command prints the message and exits with 2."""


@dataclass(frozen=True, order=True)
class Problem:
    file: Path
    line: int
    message: str

    def __str__(self) -> str:
        return printable(f"{place(self.file, self.line)}: {self.message}")


def place(file: Path, line: int) -> str:
    """Return `file:line`, as short as it can be while an editor can still open it."""
    here = Path.cwd()
    return f"{file.relative_to(here) if file.is_relative_to(here) else file}:{line}"


def printable(text: str) -> str:
    """Escape control characters, so that quoted input cannot drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence ending that names the nearest known word, if one is near."""
    nearest = get_close_matches(word.lower(), list(known), n=1)
    return f"; did you mean {nearest[0]}?" if nearest else ""


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise KitError(f"{file} is not UTF-8 text: {error}") from error
    except OSError as error:
        raise KitError(f"cannot read {file}: {error.strerror}") from error


def report(problems: Iterable[Problem], all_well: str) -> int:
    """Print the problems in file order, and return the command's exit code."""
    ordered = sorted(set(problems))
    for problem in ordered:
        print(problem)
    print(counted(len(ordered), "problem") if ordered else all_well)
    return 1 if ordered else 0


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
