"""`context`: land rows in a store, fold them, and list the files that a read would use."""

import argparse
import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from contextful_ref.authority.credential import Credential
from contextful_ref.base.clock import DAY, format_instant, parse_instant
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.types import ColumnType, parse_type
from contextful_ref.cli import erase, subscribe
from contextful_ref.cli.admission import add_admission_options, admit, presented_token
from contextful_ref.cli.options import (
    add_clock_option,
    add_store_verb,
    clock,
    count,
    open_project,
    verb_group,
    warn,
)
from contextful_ref.cli.serving import add_call_options, call
from contextful_ref.frontier.publication import settle_if_needed
from contextful_ref.manifest.blocks import Manifest, Table
from contextful_ref.manifest.rules import POSTURES, name_collision
from contextful_ref.store.identity import node_identity
from contextful_ref.store.rows import choose_files, rows_sql
from contextful_ref.store.state import Store, TableState

if TYPE_CHECKING:
    from contextful_ref.ingest.fold import PassReport


def configure(parser: argparse.ArgumentParser) -> None:
    verb = partial(add_store_verb, verb_group(parser))
    land = verb("land", "commit a file's rows as one run", run_land)
    land.add_argument("table")
    land.add_argument(
        "--rows",
        required=True,
        type=Path,
        metavar="FILE",
        help="JSON Lines, .csv, .tsv or .parquet",
    )
    land.add_argument("--run-id", required=True, help="names the run; a retry reuses it")
    land.add_argument("--site-id", required=True, help="stamped on each row as _site_id")
    land.add_argument(
        "--type", action="append", default=[], metavar="COLUMN=TYPE", help="types one column"
    )
    land.add_argument(
        "--complete", action="store_true", help="let an empty file clear a `replace` table"
    )
    land.add_argument(
        "--requests", type=Path, metavar="FILE", help="rows for the table's request ledger"
    )
    add_admission_options(land)

    compact = verb("compact", "fold one table, or every table that is due", run_compact)
    compact.add_argument("table", nargs="?")
    for writer in (land, compact):
        add_clock_option(writer)

    files = verb("files", "list the files that a read uses", run_files)
    scan = verb("scan", "show a table's files and the SQL that reads them", run_scan)
    for reader in (files, scan):
        reader.add_argument("table")
        reader.add_argument("--as-of", metavar="BOUND", help="an instant, or a whole UTC day")
    subscribe.add_options(verb("subscribe", "print a line for each committed run", subscribe.run))
    erase.add_options(verb("erase", "remove rows from every file, for good", erase.run))

    reference = verb("reference", "tell whether a cited row can be read", run_reference)
    reference.add_argument("table")
    reference.add_argument("run_id", metavar="run", help="the row's _run_id")
    reference.add_argument("seq", type=count, help="the row's _row_seq")
    add_call_options(reference)

    verb("rebuild-catalog", "reread every manifest and count what it holds", run_rebuild_catalog)


def run_land(options: argparse.Namespace) -> None:
    from contextful_ref.ingest.land import Landing, land  # loads the SQL engine

    project = open_project(options)
    if options.table in project.manifest.models:
        raise name_collision(options.table)
    table = project.manifest.table(options.table)
    credential = _admit_writer(options, project.manifest)
    store = Store(project.store_root)
    if not options.site_id.strip():
        raise ContextfulError("--site-id is blank")
    if options.complete and table.write_mode != "replace":
        raise ContextfulError(f'--complete needs write_mode = "replace" on `{table.name}`')
    for declared in project.manifest.tables:
        if declared != table.name and declared.lower() == table.name.lower():
            raise ContextfulError(f"`{table.name}` and the table `{declared}` are one name in SQL")
    landing = Landing(
        rows=options.rows,
        requests=options.requests,
        run_id=options.run_id,
        node_id=node_identity(store.root),
        site_id=options.site_id,
        clock=clock(options),
        types=_parse_types(options.type),
        complete=options.complete,
        authored_by=credential.subject.on_behalf_of if credential else None,
        authored_agent=credential.subject.agent if credential else None,
        # spec: authority.verify.effect-boundary
        before_commit=credential.recheck if credential else lambda: None,
    )
    if table.embed is not None:
        from contextful_ref.ingest.embedding import with_vectors  # loads NumPy

        landing = replace(landing, prepare=partial(with_vectors, project, table))
    landed = land(store, table, landing)
    run, outcome = landed.run, "replayed" if landed.replayed else "committed"
    counts = f"{len(run.parts)} parts, {run.row_count} rows"
    print(f"{table.name}: {outcome} {run.run_id} on {run.node_id} ({counts})", flush=True)
    for warning in landed.warnings:
        warn(warning)
    # spec: store.fold.land-trigger
    if landed.is_fold_due:
        _fold_if_due(store, table, run.instant)


def _admit_writer(options: argparse.Namespace, manifest: Manifest) -> Credential | None:
    if manifest.authoring_posture not in POSTURES:
        raise Refusal(
            "AuthoringPostureUndeclared",
            'put authoring_posture = "per_request" or "session" at the top of the manifest',
        )
    if presented_token() is None:
        # spec: authority.issue.authoring-posture
        if manifest.authoring_posture == "session":
            raise Refusal("AuthoringCredentialMissing", "a write here needs CONTEXTFUL_TOKEN")
        return None
    credential = admit(options)
    # spec: authority.grant.write-not-covered
    if not credential.allows("write", options.table):
        raise Refusal("GrantWriteNotCovered", f"the token may not write to `{options.table}`")
    return credential


def _parse_types(flags: list[str]) -> dict[str, ColumnType]:
    types: dict[str, ColumnType] = {}
    for flag in flags:
        name, _, spelling = flag.rpartition("=")
        if not name:
            raise ContextfulError(f"--type takes COLUMN=TYPE, not `{flag}`")
        if types.setdefault(name, parse_type(spelling)) != parse_type(spelling):
            raise ContextfulError(f"--type gives `{name}` two types")
    return types


def _fold_if_due(store: Store, table: Table, now: int) -> None:
    from contextful_ref.ingest.fold import run_pass  # loads the SQL engine

    # The run is committed whatever becomes of the fold, so the landing still succeeds.
    try:
        _report(table, run_pass(store, table, now, only_if_due=True), "not due")
    except (ContextfulError, OSError) as error:
        warn(f"`{table.name}` is due a fold, which failed: {error}")


def run_compact(options: argparse.Namespace) -> int:
    from contextful_ref.ingest.fold import run_pass  # loads the SQL engine

    project = open_project(options)
    manifest, store, now = project.manifest, Store(project.store_root), clock(options)
    named = options.table is not None
    if named:
        store.landed_state(options.table)
    failed = False
    for name in [options.table] if named else store.table_names():
        table = manifest.table(name)
        try:
            # spec: store.fold.triggers
            report = run_pass(store, table, now(), only_if_due=not named)
        except (ContextfulError, OSError) as error:
            print(f"{name}: failed: {error}")
            # spec: store.fold.result
            failed = True
        else:
            _report(table, report, "nothing-landed" if named else "not due")
            # spec: store.fold.collection-failed
            failed |= report.collection_failure is not None
    return int(failed)


def _report(table: Table, report: "PassReport", when_idle: str) -> None:
    line = f"{table.name}: {when_idle}"
    if snapshot := report.snapshot:
        counts = f"{len(snapshot.includes_runs)} runs, {snapshot.row_count} rows"
        done = "indexes-built" if report.lacked_indexes and not snapshot.includes_runs else "folded"
        line = f"{table.name}: {done} {snapshot.snapshot_id} ({counts})"
    # spec: store.fold.row-retention-report
    if report.cutoff is not None:
        line += f"; cutoff {format_instant(report.cutoff)}, {report.expired_rows} rows expired"
    if report.collected_runs or report.collected_snapshots:
        line += f"; collected {report.collected_runs} runs, {report.collected_snapshots} snapshots"
    if report.collection_failure:
        line += f"; collection failed: {report.collection_failure}"
    # spec: store.fold.result
    print(line)
    if report.warning:
        warn(report.warning)


def _open_table(options: argparse.Namespace) -> tuple[Path, Table, TableState]:
    project = open_project(options)
    root, table = project.store_root, project.manifest.table(options.table)
    settle_if_needed(root)
    return root, table, Store(root).landed_state(table.name)


def run_files(options: argparse.Namespace) -> None:
    _, table, state = _open_table(options)
    for path in choose_files(table, state, _last_instant(options.as_of)).paths:
        print(path)


def run_scan(options: argparse.Namespace) -> None:
    root, table, state = _open_table(options)
    as_of = _last_instant(options.as_of)
    files = choose_files(table, state, as_of)
    scan: dict[str, object] = {
        "files": files.paths,
        "relation": rows_sql(root, table, state, files),
    }
    if as_of is not None:
        # A day is echoed as the midnight that ends it, which the bound excludes.
        inclusive = not _is_day(options.as_of)
        echoed = format_instant(as_of if inclusive else as_of + 1, all_digits=True)
        scan["contextful.bounds"] = {"as_of": echoed, "inclusive": inclusive}
    print(json.dumps(scan, indent=2))


def _is_day(bound: str) -> bool:
    return len(bound) == len("YYYY-MM-DD")


def _last_instant(bound: str | None) -> int | None:
    if bound is None:
        return None
    return parse_instant(f"{bound}T00:00:00Z") + DAY - 1 if _is_day(bound) else parse_instant(bound)


def run_reference(options: argparse.Namespace) -> int:
    # spec: read.reference.operator-verb
    citation = {"table": options.table, "run": options.run_id, "seq": options.seq}
    return call(options, "context.reference", citation)


def run_rebuild_catalog(options: argparse.Namespace) -> None:
    store = Store(open_project(options).store_root)
    store.forget()
    states = [store.state(name) for name in store.table_names()]
    counts = {
        "tables": len(states),
        "snapshots": sum(len(state.snapshots) for state in states),
        "runs": sum(len(state.runs) for state in states),
    }
    print(json.dumps(counts, indent=2))
