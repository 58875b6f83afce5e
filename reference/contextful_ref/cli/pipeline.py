"""`pipeline validate`: check the declaration set without changing anything."""

import argparse
import sys
from pathlib import Path

from contextful_ref.base.errors import Refusal
from contextful_ref.cli import jobs
from contextful_ref.cli.options import add_store_options, open_project
from contextful_ref.manifest.project import MANIFEST_NAME, Project, nearest_manifest
from contextful_ref.manifest.rules import tables_never_folded


def configure(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(required=True, metavar="VERB")
    # Upstream loads jobs in two steps. Here they are read from the manifest, so both only check it.
    validate = verbs.add_parser(
        "validate", aliases=["import", "apply"], help="check the manifest and the pipeline files"
    )
    add_store_options(validate)
    validate.set_defaults(run=run_validate)
    serve = verbs.add_parser("serve", help="run synthesis and fold jobs as they fall due")
    add_store_options(serve)
    jobs.add_options(serve)
    serve.set_defaults(run=jobs.run)


def run_validate(options: argparse.Namespace) -> None:
    project = _project_to_validate(options)
    if project.manifest.templates:
        from contextful_ref.read.templates import check_templates

        # spec: read.guard.template-relation-shape
        check_templates(project)
    if project.manifest.models:
        _validate_models(project)
    for name in tables_never_folded(project.manifest):
        # spec: store.declare.fold-job
        print(f"warning: keyed table `{name}` has no scheduled fold job", file=sys.stderr)
    for pipeline in project.manifest.pipelines:
        tables = len(pipeline.tables)
        print(f"{pipeline.id}: valid ({tables} tables, content hash {pipeline.content_hash})")


def _validate_models(project: Project) -> None:
    from contextful_ref.base.quoting import lowercase
    from contextful_ref.models import graph
    from contextful_ref.read.engine import UnconfinedEngine
    from contextful_ref.read.relation import Relations

    manifest, relations = project.manifest, Relations(project)
    parse = UnconfinedEngine(project.store_root).connect().parse
    # spec: run.model.validate-statements
    graph.check_models(manifest, relations, parse, manifest.models.values())
    known = graph.known_names(manifest, relations)
    for model in manifest.models.values():
        for name in map(str, parse(model.sql).references):
            if lowercase(name) not in known:
                print(
                    f"warning: `{model.id}` reads `{name}`, which is not declared", file=sys.stderr
                )
        print(f"{model.id}: valid model ({len(model.test)} tests)")


def _project_to_validate(options: argparse.Namespace) -> Project:
    try:
        return open_project(options)
    except Refusal as refusal:
        if refusal.identifier != "StoreProjectUndiscovered":
            raise
    # A manifest that names no project can still be checked, against a store with nothing in it.
    declaration = options.declaration or nearest_manifest() or Path(MANIFEST_NAME)
    return Project("_unnamed", Path.cwd(), declaration)
