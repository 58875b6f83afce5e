"""`pipeline serve`: run the manifest's scheduled synthesis and fold jobs as they fall due."""

import argparse
import sys
import time
from urllib.parse import quote

from contextful_ref.base import disk
from contextful_ref.base.clock import format_instant, parse_instant
from contextful_ref.base.errors import ContextfulError
from contextful_ref.cli.admission import add_admission_options
from contextful_ref.cli.options import add_clock_option, clock, open_project
from contextful_ref.manifest.blocks import Job
from contextful_ref.manifest.project import Project
from contextful_ref.memory.schedule import is_due
from contextful_ref.store.state import Store

_PAUSE_SECONDS = 1
_PAUSE_AFTER_FAILURE_SECONDS = 30


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cycle", action="store_true", help="run the due jobs once, and exit")
    add_clock_option(parser)
    add_admission_options(parser)


def run(options: argparse.Namespace) -> int:
    project = open_project(options)
    # spec: read.synthesize.cadence
    jobs = [job for job in project.manifest.jobs if job.enabled and job.schedule]
    for job in jobs:
        is_due(job.schedule or "", None, 0)
        if job.kind not in ("synthesize", "fold"):
            print(f"warning: `{job.name}` is a {job.kind} job, which is not run", file=sys.stderr)
    while True:
        failures = sum(not _run_if_due(project, job, options) for job in jobs)
        if options.cycle:
            return int(failures > 0)
        time.sleep(_PAUSE_AFTER_FAILURE_SECONDS if failures else _PAUSE_SECONDS)


def _run_if_due(project: Project, job: Job, options: argparse.Namespace) -> bool:
    """A job that fails stays due."""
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
        from contextful_ref.cli.memory import open_writer, synthesize

        if not (job.source and job.target and job.endpoint and job.model):
            raise ContextfulError("a synthesize job needs source, target, endpoint and model")
        synthesize(open_writer(options), job.source, job.target, job.endpoint, job.model)
    elif job.kind == "fold":
        from contextful_ref.ingest.fold import run_pass

        store = Store(project.store_root)
        for name in store.table_names():
            if job.target in (None, name):
                run_pass(store, project.manifest.table(name), now)
