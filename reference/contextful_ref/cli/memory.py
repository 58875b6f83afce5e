"""`memory`: write, synthesize, read and settle claims, under the credential in CONTEXTFUL_TOKEN."""

import argparse
import json
import sys
from functools import partial
from typing import Any

import msgspec

from contextful_ref.audit.chain import AuditChain
from contextful_ref.base.clock import parse_instant
from contextful_ref.cli.admission import add_admission_options, admit, stated_pins
from contextful_ref.cli.options import (
    Run,
    Verbs,
    add_store_options,
    add_verb,
    count,
    flag,
    open_project,
    verb_group,
)
from contextful_ref.cli.serving import add_call_options, call
from contextful_ref.memory.claim_writes import write_directly
from contextful_ref.memory.claims import StatedClaim, malformed
from contextful_ref.memory.curation import rename_relation, upsert_entity
from contextful_ref.memory.entities import Entity
from contextful_ref.memory.settlement import (
    LABEL_COLUMNS,
    calibration_report,
    observe,
    predict,
    registration_row,
)
from contextful_ref.memory.writer import Writer
from contextful_ref.read.reader import Reader

Options = argparse.Namespace

_CLOCKS = ("observed_at", "as_of_ingest")
# For each tool: the arguments that its verb requires, and those that it allows.
_TOOLS = {
    # spec: read.recall.cli-verb
    "recall": (("table", "subject"), (*_CLOCKS, "limit")),
    # spec: read.resolve-entity.card-cli-verb
    "explain": (("table", "reference"), ("claims",)),
    # spec: read.traverse.cli-verb
    "traverse": (("table", "seed"), (*_CLOCKS, "available_as_of", "hops", "rel_types")),
}


def configure(parser: argparse.ArgumentParser) -> None:
    verbs = verb_group(parser)
    write = _add_verb(verbs, "write", "store one claim, given as JSON", _write, "--into", "--claim")
    write.add_argument("--observed-at", metavar="INSTANT", help="when it became true")
    write.add_argument("--dedup-key", metavar="KEY", help="a retry with this key stores nothing")
    sources = ("--source", "--into", "--endpoint", "--model")
    _add_verb(verbs, "synthesize", "have a model draw claims from new rows", _synthesize, *sources)
    for tool in _TOOLS:
        _configure_tool(verbs.add_parser(tool, help=f"call memory.{tool}"), tool)

    entity = verb_group(verbs.add_parser("entity", help="add to entities"))
    fields = ("--table", "--id", "--kind", "--name")
    upsert = _add_verb(entity, "upsert", "store an entity", _upsert, *fields)
    upsert.add_argument("--alias", action="append", default=[])

    relations = verb_group(verbs.add_parser("relations", help="change edges"))
    rename = _add_verb(relations, "rename", "retype stored edges", _rename)
    rename.add_argument("old", metavar="FROM")
    rename.add_argument("new", metavar="TO")

    _add_verb(verbs, "predict", "register a prediction", _predict, "--into", "--registration")
    _add_verb(
        verbs, "observe", "record how a prediction turned out", _observe, "--into", "--observation"
    )
    report = _add_verb(
        verbs, "calibration", "score confidence against outcomes", _calibration, "--table"
    )
    report.add_argument("--json", action="store_true")


def _add_verb(
    verbs: Verbs, name: str, summary: str, run: Run, *required: str
) -> argparse.ArgumentParser:
    parser = add_verb(verbs, name, summary, run)
    for option in required:
        parser.add_argument(option, required=True)
    add_store_options(parser)
    add_admission_options(parser)
    return parser


def _configure_tool(parser: argparse.ArgumentParser, tool: str) -> None:
    required, optional = _TOOLS[tool]
    special: dict[str, dict[str, Any]] = {
        "limit": {"type": count},
        "hops": {"type": count},
        "rel_types": {"action": "extend", "type": lambda text: text.split(",")},
    }
    for name in (*required, *optional):
        parser.add_argument(flag(name), required=name in required, **special.get(name, {}))
    parser.add_argument("--internals", action="store_true")
    add_store_options(parser)
    add_call_options(parser)
    names = (*required, *optional, "internals")
    parser.set_defaults(
        run=lambda options: call(options, f"memory.{tool}", {n: getattr(options, n) for n in names})
    )


def open_writer(options: Options) -> Writer:

    # spec: read.settle.verb-attribution
    credential = admit(options)
    project = open_project(options)
    audit, pins = AuditChain(project.directory), stated_pins(options)
    return Writer(Reader(project, audit, pins=pins, serves_callers=False), credential)


def _write(options: Options) -> None:

    try:
        claim = msgspec.json.decode(options.claim, type=StatedClaim)
    except (ValueError, RecursionError) as error:
        raise malformed(error) from None
    at = None if options.observed_at is None else parse_instant(options.observed_at)
    claim_id, tier, retired = write_directly(
        open_writer(options), options.into, claim, at, options.dedup_key
    )
    if claim_id is None:
        print(f"{options.into}: the claim restates a stored one; nothing landed")
    else:
        print(f"{options.into}: landed {claim_id} ({tier}), retired {retired}")


def _synthesize(options: Options) -> None:
    # spec: read.synthesize.cadence
    synthesize(open_writer(options), options.source, options.into, options.endpoint, options.model)


def synthesize(writer: Writer, source: str, target: str, url: str, model: str) -> None:
    # These load an HTTP client, which no other verb of `memory` needs.
    from contextful_ref.inference.endpoint import Endpoint
    from contextful_ref.memory.synthesis import Pass

    chat = partial(Endpoint(writer.project, url).chat, model)
    report = Pass(writer, source, target, chat, model).run()
    if not report.runs:
        print(f"{target}: no new runs in {source}", flush=True)
        return
    kinds = ["landed", "retired", "restated", "dead-lettered"]
    # spec: read.synthesize.row-cap
    kinds += ["truncated"] if report.counts["truncated"] else []
    counts = ", ".join(f"{report.counts[kind]} {kind}" for kind in kinds)
    print(f"{target}: read {','.join(report.runs)} from {source}; {counts}", flush=True)
    for reason, number in report.reasons.items():
        print(f"{reason}: {number} dead-lettered", file=sys.stderr)


def _upsert(options: Options) -> None:

    stated = Entity(options.id, options.kind, options.name, tuple(options.alias))
    entity, is_new = upsert_entity(open_writer(options), options.table, stated)
    print(f"{options.table}: {'added' if is_new else 'updated'} {entity.entity_id}")


def _rename(options: Options) -> None:

    for table, number in rename_relation(open_writer(options), options.old, options.new).items():
        print(f"{table}: {number} edges renamed from {options.old} to {options.new}")


def _predict(options: Options) -> None:

    row = registration_row(options.registration)
    predict(open_writer(options), options.into, row)
    print(f"prediction_id: {row['prediction_id']}")


def _observe(options: Options) -> None:

    labels = observe(open_writer(options), options.into, options.observation)
    rows = [[label[name] for name in LABEL_COLUMNS] for label in labels]
    print(json.dumps({"columns": LABEL_COLUMNS, "rows": rows, "truncated": False}))


def _calibration(options: Options) -> None:

    report = calibration_report(open_writer(options), options.table)
    if options.json:
        print(json.dumps(report))
        return
    print(f"{report['joined']} settled predictions joined to claims of {options.table}")
    for group in report["groups"]:
        scores = f"Brier {group['brier']:.4f}, calibration error {group['ece']:.4f}"
        label = "calibrated" if group["calibrated"] else "uncalibrated"
        print(
            f"{group['shape']} {group['predicate']}: {group['samples']} samples, {scores}, {label}"
        )
