"""`token mint`: the flags, and the project's say in what is signed."""

import argparse
import re
import time
from dataclasses import replace
from pathlib import Path

from contextful_ref.authority import issuance, keys, ownership, revocation
from contextful_ref.authority.credential import Subject
from contextful_ref.authority.grant import Grant
from contextful_ref.base.clock import parse_instant
from contextful_ref.base.declarations import convert
from contextful_ref.base.errors import Refusal
from contextful_ref.base.layout import is_table_name, table_directory
from contextful_ref.base.quoting import lowercase
from contextful_ref.cli import grant_options
from contextful_ref.cli.admission import add_ledger_option
from contextful_ref.cli.options import (
    add_store_options,
    flag,
    open_project,
)
from contextful_ref.manifest.blocks import ProjectBlock
from contextful_ref.manifest.load import load_manifest, read_document
from contextful_ref.manifest.project import MANIFEST_NAME
from contextful_ref.policy.predicates import SUBJECT_MEMBERS
from contextful_ref.policy.zones import LOCAL

# spec: authority.issue.default-read
DEFAULT_ACTION = "read"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--issuer-key", type=Path, metavar="FILE", help=f"default: {keys.DEFAULT_SEED}"
    )
    parser.add_argument(
        "--ttl", type=grant_options.positive, metavar="SECONDS", help="default: the policy's"
    )
    parser.add_argument("--audience", help="default: the policy's")
    parser.add_argument("--now", metavar="INSTANT", help="issue at this instant, not now")
    parser.add_argument(
        "--holder", type=_thumbprint, metavar="THUMBPRINT", help="bind to this holder's key"
    )
    parser.add_argument("--owner", action="store_true", help="claim ownership of the store")
    add_store_options(parser)
    add_ledger_option(parser)

    subject = parser.add_argument_group("subject", "who is calling; admission needs one member")
    for member in SUBJECT_MEMBERS:
        # Spaces only: a tab or a line break is a control character, and is refused.
        subject.add_argument(flag(member), type=lambda text: text.strip(" "), metavar="VALUE")
    subject.add_argument("--incognito", action="store_true", help="keep to trusted zones")

    grant_options.add_grant_options(parser, f"the default action is {DEFAULT_ACTION}")
    parser.add_argument(
        "--grant", action="append", default=[], metavar="JSON", help="a whole grant; repeatable"
    )


def run(options: argparse.Namespace) -> None:
    members = {member: getattr(options, member) for member in SUBJECT_MEMBERS}
    subject = Subject(**members, incognito=options.incognito)
    grants = _grants(options)
    manifest = options.declaration or Path(MANIFEST_NAME)
    if options.declaration or manifest.exists():
        subject = _with_zone_defaults(subject, manifest)
        for grant in grants:
            _check_scoped_table_exists(grant, manifest)
    token = issuance.mint(
        keys.load_key(options.issuer_key),
        issuance.load_policy(),
        subject,
        grants,
        now=time.time_ns() if options.now is None else parse_instant(options.now),
        lifetime_seconds=options.ttl,
        audience=options.audience,
        epoch=revocation.current_epoch(options.keyset),
        holder=options.holder,
        owned_store=ownership.claimable(open_project(options)) if options.owner else None,
    )
    print(token)


def _grants(options: argparse.Namespace) -> list[Grant]:
    grants = [grant_options.written_grant(text) for text in options.grant]
    flagged = grant_options.flagged_grant(options)
    if flagged != Grant() or not grants:
        grants.insert(0, flagged)
    return [replace(grant, actions=grant.actions or (DEFAULT_ACTION,)) for grant in grants]


def _with_zone_defaults(subject: Subject, manifest: Path) -> Subject:
    # Only `[project]` is read, so that a fault in some table does not stop all minting.
    block = read_document(manifest).get("project", {})
    team = convert(block, ProjectBlock, f"{manifest}, project").zone
    default = team.default and team.default.strip()
    # spec: authority.place.default-widened
    if not team.users_may_widen and subject.zone not in (None, default, LOCAL):
        raise Refusal(
            "EnforceZoneDefaultWidened",
            f"{manifest} allows only its default zone and {LOCAL}, not {subject.zone!r}",
        )
    # spec: authority.place.team-default
    return replace(
        subject, zone=subject.zone or default, incognito=subject.incognito or team.incognito_default
    )


def _check_scoped_table_exists(grant: Grant, manifest: Path) -> None:
    """A wildcard or a template reaches a misspelt name too, so ask the project about it."""
    if grant.tenant is None or grant.tenant.table in grant.tables:
        return
    table = grant.tenant.table
    if lowercase(table) in map(lowercase, load_manifest(manifest).tables):
        return
    stores = Path(".contextful/context").glob("*")
    if not (
        is_table_name(table) and any((store / table_directory(table)).is_dir() for store in stores)
    ):
        raise Refusal(
            "GrantTenantUnbindable", f"the tenant scope names {table!r}, and there is no such table"
        )


def _thumbprint(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{43}", text):
        raise argparse.ArgumentTypeError("is not a thumbprint as `token keygen --holder` prints it")
    return text
