"""`mcp`: serve the read tools to the process that started this one."""

import argparse
from functools import partial

from contextful_ref.cli.admission import add_admission_options, admit
from contextful_ref.cli.options import add_store_options, open_project
from contextful_ref.cli.serving import add_serving_options, open_reader


def configure(parser: argparse.ArgumentParser) -> None:
    add_store_options(parser)
    add_admission_options(parser)
    add_serving_options(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    # spec: read.register.stdio-one-credential
    credential = admit(options)
    reader = open_reader(open_project(options), options)

    from contextful_ref.face import rpc, stdio

    stdio.serve(partial(rpc.answer, reader, credential))
