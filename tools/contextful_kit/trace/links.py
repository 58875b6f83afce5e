"""Tests and tags gathered by requirement, and what can be wrong with them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from contextful_kit import paths
from contextful_kit.problems import Problem, place, read_text
from contextful_kit.spec import Requirement, Spec
from contextful_kit.trace import markers, tags
from contextful_kit.trace.markers import Marker
from contextful_kit.trace.tags import Tag


@dataclass(frozen=True)
class Links:
    """Both maps answer an empty list for a requirement that nothing names."""

    tests: defaultdict[str, list[Marker]]
    tags: defaultdict[str, list[Tag]]
    problems: list[Problem]

    def claims(self, identifier: str) -> list[Marker | Tag]:
        return [*self.tests[identifier], *self.tags[identifier]]

    def describe(self, identifier: str) -> Iterator[tuple[str, str]]:
        """Yield a labelled line for each test and each tag of a requirement."""
        for marker in self.tests[identifier]:
            yield "test", f"{place(marker.file, marker.line)}  {marker.test}"
        for tag in self.tags[identifier]:
            yield "code", place(tag.file, tag.line)


def gather(sources: Sequence[Path] = (paths.REFERENCE,), checks: Path = markers.CHECKS) -> Links:
    found_markers, marker_problems = markers.scan(checks)
    found_tags, tag_problems = tags.scan(sources)
    links = Links(defaultdict(list), defaultdict(list), marker_problems + tag_problems)
    for marker in found_markers:
        links.tests[marker.requirement].append(marker)
    for tag in found_tags:
        links.tags[tag.requirement].append(tag)
    return links


def broken_claims(spec: Spec, links: Links) -> Iterator[Problem]:
    """Yield tags and markers that name no requirement, or a wording that has since changed."""
    yield from links.problems
    for identifier in {*links.tests, *links.tags}:
        if identifier not in spec:
            message = f"unknown requirement {identifier}{spec.hint(identifier)}"
            yield from (Problem(each.file, each.line, message) for each in links.claims(identifier))
            continue
        digest = spec[identifier].digest
        for tag in links.tags[identifier]:
            if tag.digest not in ("", digest):
                message = f"stale tag: {identifier} was reworded, and is now @{digest}"
                yield Problem(tag.file, tag.line, message)


def gaps(requirement: Requirement, links: Links) -> Iterator[Problem]:
    """Yield what a requirement lacks."""
    if requirement.observable and not links.tests[requirement.id]:
        yield Problem(requirement.file, requirement.line, f"{requirement.id} has no test")
    for marker in links.tests[requirement.id][:1]:
        if not requirement.observable:
            message = f"{requirement.id} has a test, yet is classed {requirement.observed}"
            yield Problem(requirement.file, requirement.line, message)
        elif not links.tags[requirement.id]:
            message = f"{requirement.id} has a test, but no tag in the reference"
            yield Problem(marker.file, marker.line, message)
    if tests := links.tests[requirement.id]:
        yield from _unchecked_sentences(requirement, tests)
        yield from _unprovoked_errors(requirement, tests)


def _unchecked_sentences(requirement: Requirement, tests: list[Marker]) -> Iterator[Problem]:
    """One check, and one killed mutant, would otherwise vouch for a whole paragraph."""
    sentences = dict(enumerate(requirement.sentences, 1))
    for marker in tests:
        if beyond := set(marker.sentences) - set(sentences):
            message = f"{requirement.id} has no sentence {min(beyond)}"
            yield Problem(marker.file, marker.line, message)
    deciding = [each for each in tests if not (requirement.binding and "advisory" in each.marks)]
    checked = {number for marker in deciding for number in marker.sentences}
    for number in sorted(set(sentences) - checked):
        message = f"no test names {requirement.id}#{number}: {sentences[number]}"
        yield Problem(requirement.file, requirement.line, message)


def _unprovoked_errors(requirement: Requirement, tests: list[Marker]) -> Iterator[Problem]:
    for error in requirement.errors:
        if not any(f'"{error}"' in read_text(marker.file) for marker in tests):
            message = f"no test of {requirement.id} provokes {error}"
            yield Problem(requirement.file, requirement.line, message)
