"""`context subscribe`: print a line for each committed run."""

import argparse
import json
import time

from contextful_ref.cli.options import open_project
from contextful_ref.errors import ContextfulError
from contextful_ref.store.notifications import notification, position, runs_after
from contextful_ref.store.state import Store

_POLL_SECONDS = 0.05


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="+", metavar="TABLE")
    parser.add_argument(
        "--after", action="append", default=[], metavar="TABLE=RUN/NODE", help="resume from here"
    )
    parser.add_argument("--follow", action="store_true", help="keep waiting for new runs")


def run(options: argparse.Namespace) -> None:
    project = open_project(options)
    store = Store(project.store_root)
    after: dict[str, str | None] = dict.fromkeys(options.tables)
    for flag in options.after:
        table, _, at = flag.rpartition("=")
        if table not in after:
            raise ContextfulError(f"--after takes a watched TABLE=RUN/NODE, not `{flag}`")
        after[table] = at
    for table in after.keys() - project.manifest.tables.keys():
        store.landed_state(table)
    while True:
        pending = [
            run for name, at in after.items() for run in runs_after(name, store.state(name), at)
        ]
        for committed in pending:
            print(json.dumps(notification(committed)), flush=True)
            after[committed.table] = position(committed)
        # spec: read.subscribe.operator-verb
        if not options.follow:
            return
        time.sleep(_POLL_SECONDS)
