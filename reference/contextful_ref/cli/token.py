"""`token`: make keys and the issuance policy, and mint, verify and introspect credentials."""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

from contextful_ref.authority import issuance, issuance_policy, keys, verification
from contextful_ref.authority.credential import MEMBERS, Subject
from contextful_ref.authority.grant import ACTIONS, CEILINGS, LARGEST_CEILING, Grant, Tenant
from contextful_ref.cli.admission import add_admission_options, verify_token
from contextful_ref.clock import SECOND, format_instant, parse_instant

# spec: authority.issue.default-read
DEFAULT_ACTION = "read"


def configure(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(required=True, metavar="VERB")

    keygen = _add_verb(verbs, "keygen", _keygen, "write an issuer's key and print its pin")
    keygen.add_argument("--out", type=Path, default=keys.DEFAULT_SEED, help="default: %(default)s")
    keygen.add_argument("--algorithm", choices=("Ed25519", "ES256"), default="Ed25519")
    keygen.add_argument("--now", metavar="INSTANT", help="has no effect: keys here carry no date")

    policy = verbs.add_parser("policy", help="manage the issuance policy")
    policy_verbs = policy.add_subparsers(required=True, metavar="VERB")
    init = _add_verb(policy_verbs, "init", _init_policy, "write the issuance policy")
    init.add_argument("--audience", required=True, help="the default audience of a credential")
    init.add_argument(
        "--max-lifetime-secs",
        type=_positive,
        default=issuance_policy.DEFAULT_LIFETIME_SECONDS,
        metavar="SECONDS",
        help="the longest life of a credential (default: %(default)s)",
    )

    _add_mint_options(_add_verb(verbs, "mint", _mint, "sign a credential and print it"))

    verify = _add_verb(verbs, "verify", _verify, "admit a credential and print what it holds")
    verify.add_argument("--token", required=True)
    verify.add_argument("--at", metavar="INSTANT", help="judge expiry at this instant, not now")
    add_admission_options(verify)

    introspect = _add_verb(verbs, "introspect", _introspect, "print a credential, unverified")
    introspect.add_argument("--token", required=True)


def _add_verb(
    verbs: "argparse._SubParsersAction[argparse.ArgumentParser]",
    name: str,
    run: Callable[[argparse.Namespace], None],
    summary: str,
) -> argparse.ArgumentParser:
    parser = verbs.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    parser.set_defaults(run=run)
    return parser


def _add_mint_options(mint: argparse.ArgumentParser) -> None:
    mint.add_argument(
        "--issuer-key", type=Path, metavar="FILE", help=f"default: {keys.DEFAULT_SEED}"
    )
    mint.add_argument("--ttl", type=_positive, metavar="SECONDS", help="default: the policy's")
    mint.add_argument("--audience", help="default: the policy's")
    mint.add_argument("--now", metavar="INSTANT", help="issue at this instant, not now")

    subject = mint.add_argument_group("subject", "who is calling; admission needs one member")
    for member in MEMBERS:
        # Spaces only: a tab or a line break is a control character, and is refused.
        subject.add_argument(_flag(member), type=lambda text: text.strip(" "), metavar="VALUE")
    subject.add_argument("--incognito", action="store_true")

    grant = mint.add_argument_group("grant", "--action, --table and --template may be repeated")
    grant.add_argument(
        "--action", action="append", help=f"{', '.join(ACTIONS)} (default: {DEFAULT_ACTION})"
    )
    grant.add_argument("--table", action="append", default=[], help="a name, `prefix*` or `*`")
    grant.add_argument("--template", action="append", default=[], help="a template's id, or `*`")
    grant.add_argument("--tenant", type=_tenant, metavar="TABLE=VALUE")
    for ceiling in CEILINGS:
        grant.add_argument(_flag(ceiling), type=_positive, metavar="N")


def _keygen(options: argparse.Namespace) -> None:
    print(keys.generate_key(options.out, options.algorithm))


def _init_policy(options: argparse.Namespace) -> None:
    policy = issuance_policy.IssuancePolicy(options.audience, options.max_lifetime_secs)
    issuance_policy.create_policy(policy)
    print(
        f"{issuance_policy.POLICY_FILE}: audience {policy.default_audience},"
        f" lifetime at most {policy.max_lifetime_secs} s"
    )


def _mint(options: argparse.Namespace) -> None:
    members = {member: getattr(options, member) for member in MEMBERS}
    subject = Subject(**members, incognito=options.incognito)
    grant = Grant(
        actions=tuple(options.action or [DEFAULT_ACTION]),
        tables=tuple(options.table),
        templates=tuple(options.template),
        tenant=options.tenant,
        **{ceiling: getattr(options, ceiling) for ceiling in CEILINGS},
    )
    token = issuance.mint(
        keys.load_key(options.issuer_key),
        issuance_policy.load_policy(),
        subject,
        [grant],
        now=time.time_ns() if options.now is None else parse_instant(options.now),
        lifetime_seconds=options.ttl,
        audience=options.audience,
    )
    print(token)


def _verify(options: argparse.Namespace) -> None:
    # spec: authority.verify.verb
    at = None if options.at is None else parse_instant(options.at)
    verified = verify_token(options.token, options, at)
    authority = verified.authority
    report = {
        "subject": authority["sub"],
        "attestations": verified.credential.subject.attestations(),
        "grants": authority["grants"],
        "iss": authority["iss"],
        "aud": authority.get("aud"),
        "iat": format_instant(authority["iat"] * SECOND),
        "exp": format_instant(verified.credential.expires_at),
        "cnf": authority.get("cnf"),
        "rev_ids": verified.revocation_ids,
        "epoch": authority["rev"]["epoch"],
        "profile": authority["profile"],
        "key_version": verified.pin,
        "format": "biscuit",
    }
    print(json.dumps(report, indent=2))


def _introspect(options: argparse.Namespace) -> None:
    print(json.dumps(verification.introspect(options.token), indent=2))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _tenant(text: str) -> Tenant:
    table, equals, value = text.partition("=")
    if not (table and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not TABLE=VALUE")
    return Tenant(table, value)


def _positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text) <= LARGEST_CEILING):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 2^63 - 1")
    return int(text)
