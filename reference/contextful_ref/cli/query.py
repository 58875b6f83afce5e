"""`query`: the operator's raw read, with no credential, guard or policy."""

import argparse
from collections.abc import Callable
from functools import cached_property

from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.cli.admission import environment_pins
from contextful_ref.cli.options import add_store_options, count, open_project
from contextful_ref.frontier.verification import MAX_ATTEMPTS, overtaken, verified_frontier
from contextful_ref.manifest.blocks import Manifest
from contextful_ref.manifest.project import Project, nearest_manifest
from contextful_ref.read.operator import run_statement


class _BareStore(Project):
    """A store with no manifest beside it. Its tables read as undeclared ones."""

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest()


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sql", help="one statement")
    # spec: read.query.json-only
    parser.add_argument("--json", action="store_true", required=True, help="print one JSON line")
    parser.add_argument("--limit", type=count, metavar="N", help="print at most N rows")
    parser.add_argument("--incognito", action="store_true", help="read as zone local:device")
    add_store_options(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:

    project = _project(options)
    # Nothing is printed until the last row is in hand, so a failure leaves stdout empty.
    # spec: read.query.engine-fault
    projection = _under_one_frontier(
        project, lambda: run_statement(project, options.sql, options.limit, options.incognito)
    )
    # spec: read.query.operator-verb
    print(projection.decode())


def _under_one_frontier(project: Project | None, read: Callable[[], bytes]) -> bytes:
    if project is None:
        return read()
    for _ in range(MAX_ATTEMPTS):
        frontier = verified_frontier(project.store_root, environment_pins())
        try:
            projection = read()
        except ContextfulError:
            if not frontier.has_moved():
                raise
        else:
            if not frontier.has_moved():
                return projection
    raise overtaken()


def _project(options: argparse.Namespace) -> Project | None:
    # spec: read.query.discovered-project
    if options.project is None and options.declaration is None and nearest_manifest() is None:
        return None
    project = open_project(options)
    if not project.store_root.is_dir():
        # spec: read.query.project-store
        if options.project is not None:
            raise Refusal("QueryProjectAbsent", f"there is no store at {project.store_root}")
        return None
    # spec: read.query.declaration-default
    if options.declaration is None and not project.declaration.exists():
        return _BareStore(project.name, project.directory, project.declaration)
    return project
