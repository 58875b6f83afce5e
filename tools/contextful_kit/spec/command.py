"""`contextful-kit lint`: report every problem in the spec."""

import argparse
from pathlib import Path

from contextful_kit import paths, spec
from contextful_kit.problems import counted, report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "drafts",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="report on these files alone, read as if they were in the spec's folder",
    )
    parser.add_argument(
        "--spec", type=Path, default=paths.SPEC, metavar="DIR", help="another folder of spec files"
    )
    parser.set_defaults(run=lint)


def lint(arguments: argparse.Namespace) -> int:
    drafts = [draft.resolve() for draft in arguments.drafts]
    whole = spec.read(arguments.spec.resolve(), drafts)
    problems = [problem for problem in whole.problems if not drafts or problem.file in drafts]
    clauses = [clause for clause in whole if not drafts or clause.file in drafts]
    return report(problems, f"{counted(len(clauses), 'requirement')}, no problems")
