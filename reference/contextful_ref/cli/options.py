"""The flags that select a project and set its clock, shared by the verbs that open a store."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

from contextful_ref.base.clock import parse_instant
from contextful_ref.base.errors import ContextfulError
from contextful_ref.manifest.project import Project, discover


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
