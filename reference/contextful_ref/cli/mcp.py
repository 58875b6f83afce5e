"""`mcp`: serve the read tools to the process that started this one."""

import argparse
from dataclasses import replace
from functools import partial

from contextful_ref.authority.ownership import check_claim
from contextful_ref.cli.admission import add_admission_options, admit_presented
from contextful_ref.cli.options import add_store_options, open_project
from contextful_ref.cli.serving import add_serving_options, open_reader
from contextful_ref.face import rpc, stdio
from contextful_ref.policy.zones import session_zone


def configure(parser: argparse.ArgumentParser) -> None:
    add_store_options(parser)
    add_admission_options(parser)
    add_serving_options(parser)
    parser.add_argument("--incognito", action="store_true", help="keep to trusted zones")
    parser.add_argument(
        "--owner", action="store_true", help="start only under this store's owner credential"
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    # spec: read.register.stdio-one-credential
    verified = admit_presented(options)
    credential = verified.credential
    if options.incognito:
        session_zone(credential.subject.zone, incognito=True)
        credential = replace(credential, subject=replace(credential.subject, incognito=True))
    project = open_project(options)
    if options.owner:
        check_claim(verified.authority.get("owner"), project)
    reader = open_reader(project, options)

    stdio.serve(partial(rpc.answer, reader, credential))
