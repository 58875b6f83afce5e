"""`contextful-kit show`: everything that the kit knows about one requirement."""

import argparse
import textwrap
from collections.abc import Iterator

from contextful_kit import ledger, spec
from contextful_kit.problems import place, printable
from contextful_kit.spec import Requirement, Spec
from contextful_kit.trace.links import gather

_WIDTH = 100
_LABEL_WIDTH = 12


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a requirement ID, or a glob over them")
    parser.set_defaults(run=show)


def show(arguments: argparse.Namespace) -> int:
    whole = spec.load()
    chosen = whole.select([arguments.id])
    links, kills = gather(), ledger.KILLS.load()
    pages = []
    for requirement in chosen:
        lines = [requirement.id, _wrapped("", requirement.statement, indent=2), ""]
        lines += [_wrapped(label, text) for label, text in _facts(requirement, whole) if text]
        places = [("spec", place(requirement.file, requirement.line))]
        places += links.describe(requirement.id)
        if requirement.id in kills:
            places.append(("killed", kills[requirement.id]))
        lines += [f"  {label}".ljust(_LABEL_WIDTH) + text for label, text in places]
        pages.append("\n".join(lines))
    print(printable("\n\n".join(pages)))
    return 0


def _facts(requirement: Requirement, whole: Spec) -> Iterator[tuple[str, str]]:
    title = whole.sources.get(requirement.source)
    force = "binding" if requirement.binding else "advisory"
    yield "reason", requirement.reason
    yield "advisory", requirement.advisory_note
    yield "profile", requirement.profile
    yield "with", ", ".join(requirement.needs)
    yield "source", f"{requirement.source}{f' ({title})' if title else ''}; {force}"
    yield "observed", ", ".join(filter(None, [requirement.observed, requirement.observed_reason]))
    yield "errors", ", ".join(requirement.errors)
    yield "see", ", ".join(requirement.pointers)
    yield from (("scenario", scenario.text) for scenario in requirement.scenarios)
    yield "digest", requirement.digest


def _wrapped(label: str, text: str, indent: int = _LABEL_WIDTH) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=f"  {label}".ljust(indent),
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
