"""The flags that select a project, shared by every verb that opens a store."""

import argparse
from pathlib import Path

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
