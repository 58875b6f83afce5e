"""`context subscribe`: print a line for each committed run."""

import argparse
import json
import time

from contextful_ref.base.errors import ContextfulError
from contextful_ref.cli.options import open_project
from contextful_ref.store.notifications import notification, runs_after
from contextful_ref.store.state import Store

_POLL_SECONDS = 0.05


def add_options(parser: argparse.ArgumentParser) -> None:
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
        if after[table] not in (None, at):
            raise ContextfulError(f"--after gives `{table}` two positions")
        after[table] = at
    for table in after.keys() - project.manifest.tables.keys():
        store.landed_state(table)
    while True:
        states = {name: store.state(name) for name in after}
        # Every position is checked before the first line is printed.
        pending = [run for name in after for run in runs_after(name, states[name], after[name])]
        for committed in pending:
            print(json.dumps(notification(committed, states[committed.table])), flush=True)
            after[committed.table] = committed.position
        # spec: read.subscribe.operator-verb
        if not options.follow:
            return
        time.sleep(_POLL_SECONDS)
