"""A folder of spec files as one whole: unique IDs, live pointers, known sources, word limits."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from contextful_kit import paths
from contextful_kit.problems import KitError, Problem, place, read_text, suggestion
from contextful_kit.spec._document import Document, parse
from contextful_kit.spec._model import (
    ADVISORY_SOURCES,
    BINDING_SOURCES,
    CITING_SOURCES,
    FURTHER_NEEDS,
    OBSERVABLE,
    PROFILES,
    UNOBSERVABLE,
    Operation,
    Requirement,
    Spec,
    SpecError,
)

MAX_STATEMENT_WORDS = 40
MAX_REASON_WORDS = 30

Item = TypeVar("Item", Requirement, Operation)


def load(folder: Path = paths.SPEC) -> Spec:
    """Return the spec, or raise `SpecError` if any clause is unreadable or ambiguous.

    Problems that cannot change a verdict, such as a dangling pointer or a long statement,
    do not stop a run. They are in `Spec.problems`, and they fail `lint` and `trace --check`.
    """
    spec, sound = _assemble(folder, ())
    if not sound:
        raise SpecError(spec.problems)
    return spec


def read(folder: Path = paths.SPEC, drafts: Sequence[Path] = ()) -> Spec:
    """Return whatever can be read, with every problem. A draft stands in for its namesake."""
    return _assemble(folder, drafts)[0]


def _assemble(folder: Path, drafts: Sequence[Path]) -> tuple[Spec, bool]:
    replaced = {draft.name for draft in drafts}
    files = sorted(file for file in folder.glob("[0-9][0-9]*-*.md") if file.name not in replaced)
    files += drafts  # last, so that a duplicate is reported in the draft
    if not files:
        raise KitError(f"{folder} holds no spec files named like 20-read.md")
    documents = [parse(file) for file in files]
    faults = [fault for document in documents for fault in document.faults]
    spec = Spec(
        requirements=_by_id([clause for each in documents for clause in each.clauses], faults),
        operations=_by_id([section for each in documents for section in each.operations], faults),
        sources=_sources(folder / "sources.toml"),
        problems=(),
    )

    blemishes = []
    for document in documents:
        blemishes += [*document.blemishes, *_dangling(document, spec)]
        for identifier, scenario in document.scenarios:
            if clause := spec.requirements.get(identifier):
                scenarios = (*clause.scenarios, scenario)
                spec.requirements[identifier] = replace(clause, scenarios=scenarios)
    for operation in spec.operations.values():
        if not operation.lede:
            blemishes.append(Problem(operation.file, operation.line, "the section has no lede"))
    for clause in spec:
        blemishes += [Problem(clause.file, clause.line, text) for text in _wording(clause, spec)]
        # Upstream's own folder has no list of sources, and none of our classifying lines.
        if spec.sources:
            faults += [Problem(clause.file, clause.line, text) for text in _classes(clause, spec)]
    return replace(spec, problems=tuple(sorted(faults + blemishes))), not faults


def _by_id(items: Sequence[Item], faults: list[Problem]) -> dict[str, Item]:
    found: dict[str, Item] = {}
    for item in items:
        first = found.setdefault(item.id, item)
        if first is not item:
            message = f"duplicate ID {item.id}, first at {place(first.file, first.line)}"
            faults.append(Problem(item.file, item.line, message))
    return found


def _sources(file: Path) -> dict[str, str]:
    if not file.exists():
        return {}
    try:
        tables = tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise KitError(f"{file} is not TOML: {error}") from error
    return {
        f"{kind} {slug}": title
        for kind in CITING_SOURCES
        for slug, title in tables.get(kind, {}).items()
    }


def _dangling(document: Document, spec: Spec) -> Iterator[Problem]:
    for target, line in document.pointers:
        if target not in spec and target not in spec.operations:
            yield Problem(document.file, line, f"dangling pointer {target}{spec.hint(target)}")
    for target, scenario in document.scenarios:
        if target not in spec:
            message = f"scenario of unknown clause {target}{spec.hint(target)}"
            yield Problem(document.file, scenario.line, message)


def _wording(clause: Requirement, spec: Spec) -> Iterator[str]:
    if (words := len(clause.statement.split())) > MAX_STATEMENT_WORDS:
        yield f"the statement has {words} words; the limit is {MAX_STATEMENT_WORDS}"
    if (words := len(clause.reason.removeprefix("because").split())) > MAX_REASON_WORDS:
        yield f"the reason has {words} words; the limit is {MAX_REASON_WORDS}"
    if spec.sources and not clause.reason:
        yield "the clause has no `*because ...*` line"


def _classes(clause: Requirement, spec: Spec) -> Iterator[str]:
    if not clause.profile:
        yield "the clause has no `Profile: ... . Source: ... . Observed: ... .` line"
        return
    if clause.profile not in PROFILES:
        yield f"unknown profile {clause.profile!r}; the profiles are {', '.join(PROFILES)}"
    for need in clause.needs:
        if need not in FURTHER_NEEDS:
            yield f"unknown need {need!r}; a clause may need {', '.join(FURTHER_NEEDS)}"
    sources = [*spec.sources, *BINDING_SOURCES, *ADVISORY_SOURCES]
    if clause.source not in sources:
        hint = suggestion(clause.source, sources) or "; see sources.toml and README.md"
        yield f"unknown source {clause.source!r}{hint}"
    if clause.observed not in OBSERVABLE + UNOBSERVABLE:
        yield f"Observed is {clause.observed!r}, not one of {', '.join(OBSERVABLE + UNOBSERVABLE)}"
    if not clause.observable and not clause.observed_reason:
        yield f"`Observed: {clause.observed}` needs `, because ...`"
