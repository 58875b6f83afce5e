"""`audit`: the operator checks, signs and queries the audit chain."""

import argparse
import json
from functools import partial
from pathlib import Path

from contextful_ref.audit.chain import AuditChain
from contextful_ref.audit.files import AuditFiles
from contextful_ref.audit.signing import Signer, signing_pin
from contextful_ref.audit.verify import VerifiedChain, verify_chain
from contextful_ref.authority.keys import load_key, parse_pins, pin_of
from contextful_ref.base.errors import Refusal
from contextful_ref.cli.admission import presented_token, stated_pins
from contextful_ref.cli.options import (
    add_store_verb,
    count,
    open_project,
    verb_group,
    warn,
)
from contextful_ref.manifest.project import Project


def configure(parser: argparse.ArgumentParser) -> None:
    verb = partial(add_store_verb, verb_group(parser))
    verify = verb("verify", "recompute the whole chain, and print where it ends", run_verify)
    anchor = verb(
        "anchor", "sign the chain; from then on every server needs --issuer-key", run_anchor
    )
    anchor.add_argument(
        "--issuer-key", required=True, type=Path, metavar="FILE", help="the seed that signs"
    )
    for checker in (verify, anchor):
        checker.add_argument(
            "--public-key",
            metavar="PINS",
            help="trusted signers' pins, comma-separated (default: $CONTEXTFUL_ISSUER_PUBKEY)",
        )

    query = verb("query", "run one statement over audit_reads and audit_erasures", run_query)
    query.add_argument("--sql", required=True, metavar="TEXT", help="one statement")
    query.add_argument("--limit", type=count, metavar="N", help="print at most N rows")


def _as_owner(options: argparse.Namespace) -> Project:
    # spec: disclosure.attest.owner-only
    if presented_token() is not None:
        raise Refusal(
            "AuditRequiresOwner", "no credential covers the audit; unset CONTEXTFUL_TOKEN"
        )
    return open_project(options)


def run_verify(options: argparse.Namespace) -> None:
    chain = verify_chain(AuditFiles(_as_owner(options).directory))
    if chain.tip.signature is None and options.public_key is not None:
        warn("the chain is not signed, so no pin vouches for it")
    # spec: disclosure.attest.verify-verb
    _print_end(chain, stated_pins(options))


def run_anchor(options: argparse.Namespace) -> None:

    project = _as_owner(options)
    key = load_key(options.issuer_key)
    pins = stated_pins(options) or pin_of(key)
    signer = Signer(key, parse_pins(pins))
    files = AuditFiles(project.directory)
    # A signature vouches for every entry, so a broken chain gets none.
    if not files.is_unstarted():
        verify_chain(files)
    AuditChain(project.directory, signer, anchor=True)
    _print_end(verify_chain(files), pins)


def _print_end(chain: VerifiedChain, pins: str | None) -> None:
    signed_by = None
    if chain.tip.signature is not None:
        signed_by = signing_pin(chain.tip, parse_pins(pins))
    end = {
        # spec: disclosure.attest.verify-verb
        "seq": chain.end.seq,
        "entry_hash": chain.end.entry_hash,
        "signed_by": signed_by,
        "signed_through": chain.tip.seq if signed_by else None,
    }
    print(json.dumps(end))


def run_query(options: argparse.Namespace) -> None:
    from contextful_ref.cli.audit_query import query_chain  # loads the SQL engine

    files = AuditFiles(_as_owner(options).directory)
    print(query_chain(files, options.sql, options.limit).decode())
