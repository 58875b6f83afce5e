"""`pipeline`: check the declaration set, or run its synthesis and fold jobs as they fall due."""

import argparse
import sys
import time
from pathlib import Path
from urllib.parse import quote

from contextful_ref.base import disk
from contextful_ref.base.clock import format_instant, parse_instant
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.quoting import lowercase
from contextful_ref.cli.admission import add_admission_options
from contextful_ref.cli.options import (
    add_clock_option,
    add_store_options,
    clock,
    open_project,
    verb_group,
    warn,
)
from contextful_ref.manifest.blocks import Job
from contextful_ref.manifest.project import MANIFEST_NAME, Project, nearest_manifest
from contextful_ref.manifest.rules import tables_never_folded
from contextful_ref.memory.schedule import is_due
from contextful_ref.store.state import Store

_PAUSE_SECONDS = 1
_PAUSE_AFTER_FAILURE_SECONDS = 30


def configure(parser: argparse.ArgumentParser) -> None:
    verbs = verb_group(parser)
    # Upstream loads jobs in two steps. Here they are read from the manifest, so both only check it.
    validate = verbs.add_parser(
        "validate", aliases=["import", "apply"], help="check the manifest and the pipeline files"
    )
    add_store_options(validate)
    validate.set_defaults(run=run_validate)
    serve = verbs.add_parser("serve", help="run synthesis and fold jobs as they fall due")
    add_store_options(serve)
    serve.add_argument("--cycle", action="store_true", help="run the due jobs once, and exit")
    add_clock_option(serve)
    add_admission_options(serve)
    serve.set_defaults(run=run_serve)


def run_validate(options: argparse.Namespace) -> None:
    project = _project_to_validate(options)
    if project.manifest.templates:
        from contextful_ref.read.templates import check_templates  # loads the SQL engine

        # spec: read.guard.template-relation-shape
        check_templates(project)
    if project.manifest.models:
        _validate_models(project)
    for name in tables_never_folded(project.manifest):
        # spec: store.declare.fold-job
        warn(f"keyed table `{name}` has no scheduled fold job")
    for pipeline in project.manifest.pipelines:
        tables = len(pipeline.tables)
        print(f"{pipeline.id}: valid ({tables} tables, content hash {pipeline.content_hash})")


def _validate_models(project: Project) -> None:
    # These load the SQL engine, which a manifest without SQL does not need.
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
                warn(f"`{model.id}` reads `{name}`, which is not declared")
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


def run_serve(options: argparse.Namespace) -> int:
    project = open_project(options)
    # spec: read.synthesize.cadence
    jobs = [job for job in project.manifest.jobs if job.enabled and job.schedule]
    for job in jobs:
        is_due(job.schedule or "", None, 0)  # refuses a malformed schedule before any job runs
        if job.kind not in ("synthesize", "fold"):
            warn(f"`{job.name}` is a {job.kind} job, which is not run")
    while True:
        failures = sum(not _run_if_due(project, job, options) for job in jobs)
        if options.cycle:
            return int(failures > 0)
        time.sleep(_PAUSE_AFTER_FAILURE_SECONDS if failures else _PAUSE_SECONDS)


def _run_if_due(project: Project, job: Job, options: argparse.Namespace) -> bool:
    """Return False if the job failed, in which case it stays due."""
    now = clock(options)()
    record = project.memory_directory / f"job-{quote(job.name, safe='')}"
    try:
        last_run = parse_instant(record.read_text(encoding="utf-8")) if record.exists() else None
        if is_due(job.schedule or "", last_run, now):
            _fire(project, job, options, now)
            disk.make_directories(record.parent)
            disk.write_file(record, format_instant(now).encode())
    except (ContextfulError, OSError) as error:
        print(f"{job.name}: {error}", file=sys.stderr)
        return False
    return True


def _fire(project: Project, job: Job, options: argparse.Namespace, now: int) -> None:
    if job.kind == "synthesize":
        from contextful_ref.cli.memory import open_writer, synthesize  # loads the SQL engine

        if not (job.source and job.target and job.endpoint and job.model):
            raise ContextfulError("a synthesize job needs source, target, endpoint and model")
        synthesize(open_writer(options), job.source, job.target, job.endpoint, job.model)
    elif job.kind == "fold":
        from contextful_ref.ingest.fold import run_pass  # loads the SQL engine

        store = Store(project.store_root)
        for name in store.table_names():
            if job.target in (None, name):
                run_pass(store, project.manifest.table(name), now)
