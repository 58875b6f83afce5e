"""The flags and variables by which a verb admits its caller's credential."""

import argparse
import os
import time
from pathlib import Path

from biscuit_auth import PublicKey

from contextful_ref.authority import keys, possession
from contextful_ref.authority.credential import Credential
from contextful_ref.authority.network import NetworkAdmission
from contextful_ref.authority.revocation import Revocations
from contextful_ref.authority.verification import Verified, verify
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.manifest.project import nearest_manifest


def add_admission_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--public-key",
        metavar="PINS",
        help="trusted issuers' pins, comma-separated (default: $CONTEXTFUL_ISSUER_PUBKEY)",
    )
    parser.add_argument(
        "--audience",
        type=_audience,
        help="the audience that a credential must name (default: $CONTEXTFUL_AUDIENCE, else any)",
    )
    parser.add_argument(
        "--denylist", type=Path, metavar="FILE", help="withdrawn identifiers, one to a line"
    )
    add_ledger_option(parser)
    parser.add_argument(
        "--holder-key",
        type=Path,
        metavar="FILE",
        help="the key to which $CONTEXTFUL_TOKEN is bound"
        " (default: a proof in $CONTEXTFUL_DPOP, else the file in $CONTEXTFUL_HOLDER_KEY)",
    )
    # A local proof names the verb that it is for, such as `context land`.
    parser.set_defaults(proof_target=parser.prog.partition(" ")[2])


def add_ledger_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--keyset",
        type=Path,
        metavar="FILE",
        help="the ledger of epochs (default: .contextful/keyset.toml, if there is one)",
    )


def presented_token() -> str | None:
    """The caller's token, if any. It never comes from a flag, which other users could read."""
    return _variable("CONTEXTFUL_TOKEN")


def admit(options: argparse.Namespace) -> Credential:
    return admit_presented(options).credential


def admit_presented(options: argparse.Namespace) -> Verified:
    token = presented_token()
    # spec: surface.package.stdio-credential
    if token is None:
        raise Refusal("StdioCredentialMissing", "set CONTEXTFUL_TOKEN to a token from `token mint`")
    # spec: authority.issue.one-credential, authority.verify.local-peer-fallback
    return verify_token(token, options)


def verify_token(
    token: str, options: argparse.Namespace, at: int | None = None, *, needs_proof: bool = True
) -> Verified:

    directory = _project_directory(options)
    revocations = Revocations(directory, options.denylist, options.keyset)
    verified = verify(token, _pins(options), _expected_audience(options), revocations)
    verified.credential.check_expiry(at)
    if needs_proof and verified.holder is not None:
        # spec: authority.verify.local-holder-proof
        _check_local_proof(verified.holder, options, directory)
    verified.check_standing()
    return verified


def network_admission(options: argparse.Namespace, project_directory: Path) -> NetworkAdmission:

    try:
        pins = _pins(options)
    except Refusal as refusal:
        raise Refusal("IssuerKeyUnusable", refusal.detail) from None
    capacity = _variable("CONTEXTFUL_NONCE_CAPACITY") or str(possession.DEFAULT_CAPACITY)
    if not (capacity.isdecimal() and len(capacity) < 10 and int(capacity) > 0):
        raise ContextfulError("CONTEXTFUL_NONCE_CAPACITY must be a number from 1 to 999999999")
    revocations = Revocations(project_directory, options.denylist, options.keyset)
    # A mistyped path should stop the start, not surface as a 503 for every caller.
    revocations.denied()
    revocations.epochs()
    nonces = possession.NonceCache(int(capacity))
    return NetworkAdmission(pins, _expected_audience(options), revocations, nonces)


def _check_local_proof(holder: str, options: argparse.Namespace, directory: Path) -> None:

    proof = _variable("CONTEXTFUL_DPOP")
    key_file = options.holder_key or (None if proof else _variable("CONTEXTFUL_HOLDER_KEY"))
    if key_file is None:
        now = int(time.time())
        nonce = possession.check_proof(proof, holder, "CLI", options.proof_target, b"", now)
        possession.spend_on_disk(directory, nonce, now)
    # With the private key in hand, signing a proof only to check it would show nothing more.
    elif keys.holder_thumbprint(Path(key_file)) != holder:
        raise possession.invalid_proof(f"cannot be made: {key_file} is not the holder's key")


def _project_directory(options: argparse.Namespace) -> Path:

    nearest = None if getattr(options, "project", None) else nearest_manifest()
    return nearest.parent if nearest else Path.cwd()


def stated_pins(options: argparse.Namespace) -> str | None:
    pins: str | None = options.public_key
    # spec: authority.verify.pin-source
    if pins is None:
        pins = environment_pins()
    return pins


def environment_pins() -> str | None:
    return _variable("CONTEXTFUL_ISSUER_PUBKEY")


def _pins(options: argparse.Namespace) -> list[PublicKey]:
    return keys.parse_pins(stated_pins(options))


def _expected_audience(options: argparse.Namespace) -> str | None:
    return options.audience or _variable("CONTEXTFUL_AUDIENCE")


def _audience(text: str) -> str:
    # `--audience "$UNSET"` must not switch the check off.
    if not text.strip():
        raise argparse.ArgumentTypeError("must not be blank")
    return text


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None
