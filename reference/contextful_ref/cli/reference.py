"""`context reference`: the verdict on one citation, as the tool gives it."""

import argparse

from contextful_ref.cli.calling import add_call_options, call
from contextful_ref.cli.serving import count


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table")
    parser.add_argument("run_id", metavar="run", help="the row's _run_id")
    parser.add_argument("seq", type=count, help="the row's _row_seq")
    add_call_options(parser)


def run(options: argparse.Namespace) -> int:
    # spec: read.reference.operator-verb
    citation = {"table": options.table, "run": options.run_id, "seq": options.seq}
    return call(options, "context.reference", citation)
