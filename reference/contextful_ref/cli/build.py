"""`build`: build a model, hold one of its builds, or report on it."""

import argparse
import json
import os
from typing import Any

from msgspec.structs import asdict

from contextful_ref.base import disk, layout
from contextful_ref.base.clock import format_instant, parse_duration
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.cli.options import add_clock_option, add_store_options, clock, open_project
from contextful_ref.frontier.exclusion import writing
from contextful_ref.manifest.blocks import Model
from contextful_ref.manifest.project import Project
from contextful_ref.read.bounds import parse_bound
from contextful_ref.store import journal
from contextful_ref.store.state import Store

Report = dict[str, Any]

_USAGE = """%(prog)s MODEL [--site-id ID | --site-id-env VARIABLE] [--available-as-of T]
       %(prog)s hold --for DURATION MODEL BUILD [--by NAME]
       %(prog)s status MODEL"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = _USAGE
    # Flags may stand between the words, and argparse fills each positional only once.
    parser.add_argument("first", metavar="MODEL")
    parser.set_defaults(extra_words=[])
    site = parser.add_mutually_exclusive_group()
    site.add_argument("--site-id", help="default: the manifest's")
    site.add_argument("--site-id-env", metavar="VARIABLE", help="a variable that holds it")
    parser.add_argument("--available-as-of", metavar="T", help="read only what was public by T")
    parser.add_argument("--for", dest="duration", metavar="DURATION", help="how long to hold")
    parser.add_argument("--by", metavar="NAME", help="who holds it (default: $USER)")
    parser.add_argument("--json", action="store_true", help="print one JSON line")
    add_clock_option(parser)
    add_store_options(parser)
    parser.set_defaults(run=lambda options: _run(parser, options))


def _run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    project, now = open_project(options), clock(options)()
    match [options.first, *options.extra_words]:
        case ["hold", model, build_id] if options.duration:
            report = _hold(project, _model(project, model), build_id, options, now)
        case ["status", model]:
            report = _status(project, _model(project, model), now)
        case [model]:
            report = _build(project, _model(project, model), options, now)
            if not options.json:
                print(f"{model}: built {report['build_id']} · {report['rows']} rows")
                return
        case _:
            parser.error("give a model, `hold --for DURATION MODEL BUILD`, or `status MODEL`")
    print(json.dumps(report, indent=None if options.json else 2))


def _model(project: Project, name: str) -> Model:
    models = project.manifest.models
    # spec: run.model.unknown-model
    if name not in models:
        declared = ", ".join(f"`{each}`" for each in models) or "none"
        raise Refusal("ModelUndeclared", f"there is no model `{name}`; declared: {declared}")
    return models[name]


def _build(project: Project, model: Model, options: argparse.Namespace, now: int) -> Report:
    from contextful_ref.models.build import build  # loads the SQL engine

    settings = options if options.site_id or options.site_id_env else project.manifest
    site = settings.site_id or os.environ.get(settings.site_id_env or "")
    if not site:
        raise ContextfulError("a build needs --site-id, or `site_id` in the manifest")
    bound = parse_bound("--available-as-of", options.available_as_of)
    snapshot = build(project, model, site, now, bound)
    return {
        "model": model.id,
        "build_id": snapshot.snapshot_id,
        "rows": snapshot.row_count,
        "watermark": snapshot.build and snapshot.build.watermark,
        "published": model.publish,
    }


def _hold(
    project: Project, model: Model, build_id: str, options: argparse.Namespace, now: int
) -> Report:
    principal = options.by or os.environ.get("USER") or os.environ.get("LOGNAME")
    if not principal:
        raise ContextfulError("say who holds the build with --by")
    expiry = min(now + parse_duration(options.duration), 2**63 - 1)
    hold = journal.Hold(principal, format_instant(now), format_instant(expiry))
    root = project.store_root
    with writing(root), disk.locked(root / layout.table_directory(model.id) / layout.FOLD_LOCK):
        builds = Store(root).state(model.id).published_builds
        # spec: run.model.hold-unknown-build
        if all(each.snapshot_id != build_id for each in builds):
            raise Refusal("ModelBuildUnknown", f"`{model.id}` keeps no build `{build_id}`")
        # spec: run.model.hold-verb
        receipt = "Renewed" if build_id in journal.live_holds(root, model.id, now) else "Held"
        journal.record_hold(root, model.id, build_id, hold)
    return {"receipt": receipt, "model": model.id, "build_id": build_id, **asdict(hold)}


def _status(project: Project, model: Model, now: int) -> Report:
    from contextful_ref.models.watermarks import stale_inputs  # loads the SQL engine

    store = Store(project.store_root)
    served = store.state(model.id).snapshot
    stale = stale_inputs(store, model, served.build, now) if served and served.build else []
    attempt = journal.last_attempt(store.root, model.id)
    if served and attempt and attempt.build_id == served.snapshot_id:
        attempt = journal.Attempt(attempt.build_id, "published")
    return {
        "model": model.id,
        "last_build_id": attempt and attempt.build_id,
        # spec: run.model.status-verb
        "last_build_status": attempt and attempt.status,
        "published_build_id": served and served.snapshot_id,
        "freshness": asdict(model.freshness),
        "stale": bool(stale),
        "stale_inputs": stale,
    }
