"""`contextful-kit trace`: from each requirement to its tests and to the lines that meet it."""

import argparse
from pathlib import Path

from contextful_kit import ledger, paths, spec
from contextful_kit.mutants import planted, written
from contextful_kit.problems import KitError, counted, printable, report
from contextful_kit.spec import Requirement
from contextful_kit.trace import lock
from contextful_kit.trace.links import Links, broken_claims, gaps, gather


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--only", action="append", metavar="GLOB", help="requirement IDs, or globs over them"
    )
    parser.add_argument(
        "--source",
        action="append",
        type=Path,
        metavar="PATH",
        help="read tags from your own source, in any language, in place of the reference's",
    )
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument(
        "--check", action="store_true", help="print what is wrong, and exit with 1 if anything is"
    )
    modes.add_argument(
        "--coverage",
        action="store_true",
        help="run the tests, and report each tag whose statement its own tests never execute",
    )
    modes.add_argument(
        "--accept",
        nargs="*",
        metavar="GLOB",
        help="record new clauses in the lock file, and the rewordings of those named",
    )
    parser.set_defaults(run=trace)


def trace(arguments: argparse.Namespace) -> int:
    if arguments.accept is not None:
        if arguments.only or arguments.source:
            raise KitError("--accept takes its own globs, and neither --only nor --source")
        return _accept(arguments.accept)
    links = gather([path.resolve() for path in arguments.source or [paths.REFERENCE]])
    if arguments.check:
        return _check(links, arguments.only, of_reference=not arguments.source)

    chosen = spec.load().select(arguments.only)
    if arguments.coverage:
        if arguments.source:
            raise KitError("--coverage measures the reference, so it takes no --source")
        from contextful_kit.trace.coverage import unreached

        return report(unreached(chosen, links), "every tag is reached by its own tests")
    for requirement in chosen:
        lines = [f"  {label}  {text}" for label, text in links.describe(requirement.id)]
        print(printable("\n".join([requirement.id + _remark(requirement, links), *lines])))
    print(f"\n{_totals(chosen, links)}")
    return 0


def _check(links: Links, globs: list[str] | None, *, of_reference: bool) -> int:
    whole = spec.read()
    chosen = whole.select(globs)
    problems = [*whole.problems, *broken_claims(whole, links)]
    if of_reference:
        problems += [gap for requirement in chosen for gap in gaps(requirement, links)]
        problems += lock.problems(whole, chosen, links, ledger.DIGESTS)
        problems += written.load(whole)[1] + planted.load(whole)[1]
    return report(problems, f"{_totals(chosen, links)}; no problems")


def _accept(globs: list[str]) -> int:
    if paths.INSTALLED:
        raise KitError("--accept rewrites the spec's lock file, so it needs a checkout")
    whole = spec.load()
    reviewed = {requirement.id for requirement in whole.select(globs)} if globs else set()
    left = lock.accept(whole, reviewed, gather(), ledger.DIGESTS)
    for identifier in left:
        print(f"{identifier} was reworded: look at its tests and tags, then accept it by name")
    print(f"{counted(len(whole) - len(left), 'requirement')} locked")
    return 1 if left else 0


def _remark(requirement: Requirement, links: Links) -> str:
    if not requirement.observable:
        return f"  ({requirement.observed})"
    return "" if links.tests[requirement.id] else "  (untested)"


def _totals(chosen: list[Requirement], links: Links) -> str:
    observable = sum(each.observable for each in chosen)
    tested = sum(bool(links.tests[each.id]) for each in chosen)
    tagged = sum(bool(links.tags[each.id]) for each in chosen)
    return (
        f"{counted(len(chosen), 'requirement')}: "
        f"{observable} observable, {tested} tested, {tagged} tagged"
    )
