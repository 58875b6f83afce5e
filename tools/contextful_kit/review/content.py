"""All that the page shows, as one value that its scripts read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from contextful_suite.guarantees import table

from contextful_kit import __version__, ledger, paths, spec
from contextful_kit.mutants import written
from contextful_kit.mutants.model import Mutant
from contextful_kit.problems import read_text
from contextful_kit.review import prose
from contextful_kit.review.excerpts import changed_lines, short_name, span_of_tag, span_of_test
from contextful_kit.review.runs import columns
from contextful_kit.run.saved import Report
from contextful_kit.spec import Requirement
from contextful_kit.trace.links import gather


def content(reports: list[Report]) -> dict[str, Any]:
    whole = spec.load()
    runs = columns(reports, whole)
    sources = _Sources(whole)
    clauses = [_wording(clause) | sources.evidence(clause.id) for clause in whole]
    files = dict.fromkeys(operation.file for operation in whole.operations.values())
    return {
        "kit_version": __version__,
        "profiles": spec.PROFILES,
        "sources": whole.sources,
        "kinds_of_source": prose.kinds_of_source(),
        "documents": [prose.document(file, whole) for file in files],
        "operations": {name: each.file.name for name, each in whole.operations.items()},
        "clauses": clauses,
        "table": _guarantees(),
        "files": {short_name(file): "\n".join(lines) for file, lines in sources.quoted.items()},
        "columns": msgspec.to_builtins(runs),
    }


def _guarantees() -> dict[str, dict[str, str]]:
    whole = table.load()
    axes: dict[str, Mapping[str, table.Entry]] = {
        "guarantees": whole.guarantees,
        "paths": whole.paths,
        "states": whole.states,
    }
    reasons = ((one, other, whole.why_not(one, other)) for one, other in whole.every_pair())
    return {
        **{axis: {name: each.about for name, each in of.items()} for axis, of in axes.items()},
        "cannot": {",".join(sorted((a.name, b.name))): why for a, b, why in reasons if why},
    }


def _wording(clause: Requirement) -> dict[str, Any]:
    """Members under `html` are markup made from the spec. Every other member is plain text."""
    texts = {
        "statement": clause.statement,
        "reason": clause.reason,
        "advisory": clause.advisory_note,
        "observed": clause.observed_reason,
    }
    return {
        "id": clause.id,
        "operation": clause.operation,
        "profile": clause.profile,
        "needs": clause.needs,
        "source": clause.source,
        "binding": clause.binding,
        "observed": clause.observed,
        "digest": clause.digest,
        "words": " ".join([*texts.values(), *(each.text for each in clause.scenarios)]),
        "html": {
            **{name: prose.inline(text, clause.file) for name, text in texts.items() if text},
            "scenarios": [prose.inline(each.text, clause.file) for each in clause.scenarios],
        },
    }


class _Sources:
    """The tests, tags and mutants of each clause. `quoted` gathers the files that they are in."""

    def __init__(self, whole: spec.Spec) -> None:
        self.links = gather()
        self.kills = ledger.KILLS.load()
        self.mutants, _ = written.load(whole)  # `trace --check` reports those that do not apply
        self.quoted: dict[Path, list[str]] = {}

    def lines(self, file: Path) -> list[str]:
        if file not in self.quoted:
            self.quoted[file] = read_text(file).split("\n")
        return self.quoted[file]

    def evidence(self, identifier: str) -> dict[str, Any]:
        markers = {(each.file, each.test): each for each in self.links.tests[identifier]}
        return {
            "tests": [
                {
                    "name": f"{short_name(marker.file)}::{marker.test}",
                    "file": short_name(marker.file),
                    "line": marker.line,
                    "span": span_of_test(self.lines(marker.file), marker.test, marker.line),
                }
                for marker in markers.values()
            ],
            "tags": [
                {
                    "file": short_name(tag.file),
                    "line": tag.line,
                    "span": span_of_tag(self.lines(tag.file), tag.line),
                }
                for tag in self.links.tags[identifier]
            ],
            "mutants": [self.mutant(each) for each in self.mutants.get(identifier, [])],
            "killed": self.kills.get(identifier),
        }

    def mutant(self, mutant: Mutant) -> dict[str, Any]:
        file = paths.REFERENCE / mutant.file
        removed, added = changed_lines(self.lines(file), mutant.source.split("\n"))
        return {
            "name": mutant.name,
            "label": mutant.label,
            "file": short_name(file),
            "line": mutant.line,
            "removed": removed,
            "added": added,
        }
