"""`context erase`: remove rows for good."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import msgspec

from contextful_ref.audit.signing import Signer
from contextful_ref.authority.credential import Credential
from contextful_ref.authority.keys import load_key, parse_pins, pin_of
from contextful_ref.base.errors import Refusal
from contextful_ref.cli.admission import add_admission_options, admit, presented_token, stated_pins
from contextful_ref.cli.options import (
    open_project,
    warn,
)
from contextful_ref.erasure import selectors
from contextful_ref.erasure.selectors import unsupported
from contextful_ref.manifest.project import Project
from contextful_ref.store.state import Store


def add_options(parser: argparse.ArgumentParser) -> None:
    # Each is a list, so that a repeated selector is refused instead of replacing the first.
    for flag, metavar, summary in (
        ("--subject", "VALUE", "the rows whose `subject_id` column holds this"),
        ("--key-set", "FILE", "the rows with the keys in this JSON file"),
        ("--tenant", "VALUE", "every row of a tenant; run without a credential"),
        ("--tables", "A,B", "the tables of --subject, or of a key set's pairs"),
    ):
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=summary)
    parser.add_argument("--recover", action="store_true", help="finish an interrupted erasure")
    parser.add_argument(
        "--issuer-key",
        type=Path,
        metavar="FILE",
        help="the seed that signs the frontier (default: .contextful/issuer.seed)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON line")
    add_admission_options(parser)


def run(options: argparse.Namespace) -> None:

    from contextful_ref.erasure.erase import erase, recover  # loads the SQL engine

    project, tables = open_project(options), _checked_tables(options)
    if options.recover:
        recovered = recover(project, stated_pins(options))
        transaction_id = recovered.transaction_id if recovered else None
        print(json.dumps({"transaction_id": transaction_id, "physical_collection": "complete"}))
        return
    credential = _admit_eraser(options)
    key = load_key(options.issuer_key)
    signer = Signer(key, parse_pins(stated_pins(options) or pin_of(key)))
    select = _selector(project, options, tables, bytes(key.to_bytes()))
    frontier, emptied = erase(project, select, credential, signer)
    output = {
        "transaction_id": frontier.transaction_id,
        # spec: disclosure.erase.subject-pseudonym
        "subject_hash": frontier.subject_hash,
        "affected_counts": frontier.affected_counts,
        "emptied_builds": emptied,
        "physical_collection": "complete",
    }
    if options.tenant:
        # spec: disclosure.erase.tenant-rewrite
        output["receipt"] = msgspec.to_builtins(frontier)
    print(json.dumps(output, indent=None if options.json else 2))
    for model in emptied:
        warn(f"builds of `{model}` were emptied; build it again")


def _checked_tables(options: argparse.Namespace) -> list[str]:

    values = [*options.subject, *options.key_set, *options.tenant]
    tables = [name.strip() for listed in options.tables for name in listed.split(",")]
    if len(values) + options.recover != 1:
        raise unsupported("give one of --subject, --key-set, --tenant and --recover, once")
    for value in (*values, *tables):
        if not value.strip() or value.encode(errors="replace").decode() != value:
            raise unsupported("a selector is blank, or is not UTF-8 text")
    if options.subject and not tables:
        raise unsupported("--subject needs --tables")
    if tables and (options.tenant or options.recover):
        raise unsupported("--tenant and --recover take no --tables")
    return list(dict.fromkeys(tables))


def _admit_eraser(options: argparse.Namespace) -> Credential | None:
    if options.tenant:
        # spec: disclosure.erase.owner-only
        if presented_token() is not None:
            raise Refusal("PurgeRequiresOwner", "no credential covers this; unset CONTEXTFUL_TOKEN")
        return None
    if presented_token() is None:
        raise Refusal("ErasureUngranted", "set CONTEXTFUL_TOKEN to a token with `--action forget`")
    return admit(options)


def _selector(
    project: Project, options: argparse.Namespace, tables: list[str], secret: bytes
) -> Callable[[Store], selectors.Selection]:

    manifest = project.manifest
    if options.subject:
        return lambda store: selectors.by_subject(manifest, options.subject[0], tables, secret)
    if options.tenant:
        return lambda store: selectors.by_tenant(manifest, options.tenant[0], secret)
    return lambda store: selectors.by_key_set(manifest, store, Path(options.key_set[0]), tables)
