"""`contextful-kit list`: the requirements, or the checklist of those that no test can judge."""

import argparse

from contextful_kit import spec


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("globs", metavar="GLOB", nargs="*", help="requirement IDs, or globs over them")
    add("--profile", choices=spec.PROFILES, action="append", default=[], help="repeatable")
    add("--checklist", action="store_true", help="the inspection clauses, for a target file")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    chosen = spec.load().select(arguments.globs, arguments.profile)
    if arguments.checklist:
        print("attestations:  # Give your evidence for each clause that you meet.")
        for each in (each for each in chosen if each.observed == "inspection"):
            print(f'  # {each.statement}\n  {each.id}: ""')
        return 0
    width = max((len(each.id) for each in chosen), default=0)
    for each in chosen:
        force = "binding" if each.binding else "advisory"
        print(f"{each.id:<{width}}  {each.profile:<9}  {force:<8}  {each.observed}")
    return 0
