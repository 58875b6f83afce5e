"""What the parser yields."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from contextful_kit.problems import KitError, Problem, suggestion

PROFILES = ("sql", "policy", "http", "time", "retrieval", "memory", "cli")
# What a clause may need beside its own profile. `http` is a transport too. A target may have no
# DuckDB dialect, give the kit no process to signal, or offer no views of ownership and nearness.
FURTHER_NEEDS = (*PROFILES, "stdio", "duckdb", "process", "views")

# Only what upstream has stated can fail another implementation.
CITING_SOURCES = ("decision", "guide")
BINDING_SOURCES = ("earlier revision",)
ADVISORY_SOURCES = (
    "upstream code",
    "variant revision",
    "unimplemented revision",
    "inferred",
    "this project",
)

OBSERVABLE = ("wire", "cli")
UNOBSERVABLE = ("inspection", "not-applicable")

_ERROR_IDENTIFIER = re.compile(r"`((?:[A-Z][a-z0-9]+){2,})`")
# A full stop inside a code span, as in `a. b`, ends no sentence.
_SENTENCE = re.compile(r"(?=\S)(?:`[^`]*`|.)+?(?:\.(?= )|$)")
_POINTER = re.compile(r"\{\{(?!type:)(.*?)\}\}")


def pointers_in(text: str) -> tuple[str, ...]:
    """Return the clause IDs that `text` points to. `{{type:...}}` names code, not a clause."""
    return tuple(dict.fromkeys(_POINTER.findall(text)))


class SpecError(KitError):
    """Some clause could not be read, so any count of requirements would be wrong."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(problems)
        super().__init__("\n".join(["the spec is malformed:", *map(str, self.problems)]))


@dataclass(frozen=True)
class Scenario:
    text: str
    line: int


@dataclass(frozen=True)
class Operation:
    id: str
    lede: str
    file: Path
    line: int


@dataclass(frozen=True)
class Requirement:
    """One clause. Text that its file leaves out, as upstream's files do, is empty."""

    id: str
    statement: str
    file: Path
    line: int
    reason: str = ""
    profile: str = ""
    needs: tuple[str, ...] = ()
    """What else a target must have for the clause to concern it."""
    source: str = ""
    observed: str = ""
    observed_reason: str = ""
    advisory_note: str = ""
    scenarios: tuple[Scenario, ...] = ()

    @property
    def operation(self) -> str:
        """The ID less its subject, such as `read.guard`."""
        return self.id.rpartition(".")[0]

    @property
    def binding(self) -> bool:
        return self.source not in ADVISORY_SOURCES

    @property
    def observable(self) -> bool:
        return self.observed not in UNOBSERVABLE

    @property
    def sentences(self) -> list[str]:
        return _SENTENCE.findall(self.statement)

    @property
    def errors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(_ERROR_IDENTIFIER.findall(self.statement)))

    @property
    def pointers(self) -> tuple[str, ...]:
        return pointers_in(f"{self.statement} {self.reason} {self.advisory_note}")

    @property
    def digest(self) -> str:
        """The revision that upstream's test tags carry after `@`."""
        return hashlib.sha256(self.statement.encode()).hexdigest()[:8]


@dataclass(frozen=True)
class Spec:
    """Requirements by ID, in file order. `sources` maps each citable source to its title."""

    requirements: dict[str, Requirement]
    operations: dict[str, Operation]
    sources: dict[str, str]
    problems: tuple[Problem, ...]

    def __iter__(self) -> Iterator[Requirement]:
        return iter(self.requirements.values())

    def __len__(self) -> int:
        return len(self.requirements)

    def __contains__(self, identifier: object) -> bool:
        return identifier in self.requirements

    def __getitem__(self, identifier: str) -> Requirement:
        return self.requirements[identifier]

    @property
    def digest(self) -> str:
        """Changes with any clause's statement, or with whom it binds."""
        facts = [(r.id, r.statement, r.profile, r.needs, r.source, r.observed) for r in self]
        return hashlib.sha256(repr(sorted(facts)).encode()).hexdigest()[:16]

    def select(
        self, globs: Sequence[str] | None, profiles: Sequence[str] = ()
    ) -> list[Requirement]:
        """Return what any glob matches, or everything. A glob that matches nothing is an error."""
        if profiles:
            return [each for each in self.select(globs) if each.profile in profiles]
        if not globs:
            return list(self)
        chosen: set[str] = set()
        for glob in globs:
            matched = {name for name in self.requirements if fnmatchcase(name, glob)}
            if not matched:
                raise KitError(f"no requirement matches {glob!r}{self.hint(glob)}")
            chosen |= matched
        return [requirement for requirement in self if requirement.id in chosen]

    def hint(self, unknown: str) -> str:
        """Return a sentence ending that names what `unknown` probably meant."""
        if unknown in self.operations:
            return f"; did you mean '{unknown}.*'?"
        same_subject = [name for name in self.requirements if name.endswith(f".{unknown}")]
        if same_subject:
            return f"; did you mean {' or '.join(same_subject)}?"
        return suggestion(unknown, self.requirements)
