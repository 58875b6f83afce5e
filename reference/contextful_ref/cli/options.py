"""What the verbs share: their parsers, and the flags that select a project and set its clock."""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from contextful_ref.base.clock import parse_instant
from contextful_ref.base.errors import ContextfulError
from contextful_ref.manifest.project import Project, discover

Verbs: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Run = Callable[[argparse.Namespace], int | None]


def verb_group(parser: argparse.ArgumentParser) -> Verbs:
    return parser.add_subparsers(required=True, metavar="VERB")


def add_verb(verbs: Verbs, name: str, summary: str, run: Run) -> argparse.ArgumentParser:
    parser = verbs.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    parser.set_defaults(run=run)
    return parser


def add_store_verb(verbs: Verbs, name: str, summary: str, run: Run) -> argparse.ArgumentParser:
    parser = add_verb(verbs, name, summary, run)
    add_store_options(parser)
    return parser


def add_store_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--project",
        metavar="NAME",
        help="a project in this directory (default: the one that the nearest manifest names)",
    )
    parser.add_argument(
        "--declaration", metavar="PATH", type=Path, help="the manifest (default: contextful.toml)"
    )


def open_project(options: argparse.Namespace) -> Project:
    return discover(options.project, options.declaration)


def add_clock_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--now", metavar="INSTANT", help="the clock, in RFC 3339")


def clock(options: argparse.Namespace) -> Callable[[], int]:
    if options.now is None:
        return time.time_ns
    now = parse_instant(options.now)
    if not -(2**63) <= now < 2**63:
        raise ContextfulError("--now lies outside the years 1677 to 2262")
    return lambda: now


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"`{text}` is not a whole number of 0 or more")
    return int(text)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)
