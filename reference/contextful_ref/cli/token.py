"""`token`: make keys and the issuance policy, and mint, narrow, check and revoke credentials."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from contextful_ref.authority import attenuation, issuance, keys, revocation, verification
from contextful_ref.base.clock import SECOND, format_instant, parse_instant
from contextful_ref.base.errors import ContextfulError
from contextful_ref.cli import mint
from contextful_ref.cli.admission import add_admission_options, add_ledger_option, verify_token
from contextful_ref.cli.grant_options import add_grant_options, flagged_grant, positive
from contextful_ref.cli.options import (
    add_verb,
    verb_group,
)


def configure(parser: argparse.ArgumentParser) -> None:
    verbs = verb_group(parser)
    keygen = add_verb(verbs, "keygen", "write an issuer's key and print its pin", _keygen)
    keygen.add_argument("--out", type=Path, help=f"default: {keys.DEFAULT_SEED}")
    keygen.add_argument(
        "--holder", action="store_true", help="write a holder's key and print its thumbprint"
    )
    keygen.add_argument("--algorithm", choices=("Ed25519", "ES256"), default="Ed25519")
    keygen.add_argument("--now", metavar="INSTANT", help="has no effect: keys here carry no date")

    policy = verb_group(verbs.add_parser("policy", help="manage the issuance policy"))
    init = add_verb(policy, "init", "write the issuance policy", _init_policy)
    init.add_argument("--audience", required=True, help="the default audience of a credential")
    init.add_argument(
        "--max-lifetime-secs",
        type=positive,
        default=issuance.DEFAULT_LIFETIME_SECONDS,
        metavar="SECONDS",
        help="the longest life of a credential (default: %(default)s)",
    )

    mint.configure(add_verb(verbs, "mint", "sign a credential and print it", mint.run))

    attenuate = add_verb(verbs, "attenuate", "print a weaker child of a credential", _attenuate)
    attenuate.add_argument("--token", required=True)
    attenuate.add_argument("--expires", metavar="INSTANT", help="default: the parent's expiry")
    attenuate.add_argument("--incognito", action="store_true", help="keep to trusted zones")
    add_grant_options(attenuate, "whatever is left out is inherited")

    revoke = add_verb(verbs, "revoke", "withdraw all credentials minted so far in a scope", _revoke)
    revoke.add_argument("--audience", help="default: the policy's")
    revoke.add_argument("--tenant", metavar="VALUE", help="only those scoped to this tenant")
    revoke.add_argument(
        "--principal-class", metavar="CLASS", help=" or ".join(revocation.PRINCIPAL_CLASSES)
    )
    add_ledger_option(revoke)

    verify = add_verb(verbs, "verify", "admit a credential and print what it holds", _verify)
    verify.add_argument("--token", required=True)
    verify.add_argument("--at", metavar="INSTANT", help="judge expiry at this instant, not now")
    add_admission_options(verify)

    introspect = add_verb(verbs, "introspect", "print a credential, unverified", _introspect)
    introspect.add_argument("--token", required=True)


def _keygen(options: argparse.Namespace) -> None:
    if not options.holder:
        print(keys.generate_key(options.out or keys.DEFAULT_SEED, options.algorithm))
    elif options.out is None or options.algorithm != "Ed25519":
        raise ContextfulError("--holder needs --out, and makes Ed25519 keys only")
    else:
        print(keys.generate_holder_key(options.out))


def _init_policy(options: argparse.Namespace) -> None:
    policy = issuance.IssuancePolicy(options.audience, options.max_lifetime_secs)
    issuance.create_policy(policy)
    print(
        f"{issuance.POLICY_FILE}: audience {policy.default_audience},"
        f" lifetime at most {policy.max_lifetime_secs} s"
    )


def _attenuate(options: argparse.Namespace) -> None:
    expires = None if options.expires is None else parse_instant(options.expires) // SECOND
    print(attenuation.attenuate(options.token, flagged_grant(options), expires, options.incognito))


def _revoke(options: argparse.Namespace) -> None:
    # Without the policy this is not the project's root, and no server would read the ledger.
    policy = issuance.load_policy()
    audience = policy.default_audience if options.audience is None else options.audience
    issuance.check_audience(audience)
    scope = revocation.Scope(audience, options.tenant, options.principal_class)
    print(f"epoch {revocation.raise_epoch(options.keyset, scope)}")


def _verify(options: argparse.Namespace) -> None:
    # spec: authority.verify.verb
    at = None if options.at is None else parse_instant(options.at)
    # An operator who is not the holder may still look, so a proof is checked only if offered.
    verified = verify_token(options.token, options, at, needs_proof=bool(options.holder_key))
    subject = asdict(verified.credential.subject)
    authority = verified.authority
    report = {
        "subject": {name: value for name, value in subject.items() if value is not None},
        "attestations": verified.credential.subject.attestations(),
        "grants": [grant.to_json() for grant in verified.credential.grants],
        "iss": authority["iss"],
        "aud": authority.get("aud"),
        "iat": format_instant(authority["iat"] * SECOND),
        "exp": format_instant(verified.credential.expires_at),
        "cnf": verified.holder and {"jkt": verified.holder},
        "rev_ids": verified.revocation_ids,
        "epoch": authority["rev"]["epoch"],
        "profile": authority["profile"],
        "key_version": verified.pin,
        "format": "biscuit",
    }
    print(json.dumps(report, indent=2))


def _introspect(options: argparse.Namespace) -> None:
    print(json.dumps(verification.introspect(options.token), indent=2))
