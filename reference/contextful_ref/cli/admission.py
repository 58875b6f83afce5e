"""The flags and variables by which a verb admits its caller's credential."""

import argparse
import os
from typing import TYPE_CHECKING

from contextful_ref.authority.credential import Credential
from contextful_ref.errors import Refusal

if TYPE_CHECKING:
    from contextful_ref.authority.verification import Verified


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


def presented_token() -> str | None:
    """The caller's token, if any. It never comes from a flag, which other users could read."""
    return _variable("CONTEXTFUL_TOKEN")


def admit(options: argparse.Namespace) -> Credential:
    token = presented_token()
    # spec: surface.package.stdio-credential
    if token is None:
        raise Refusal("StdioCredentialMissing", "set CONTEXTFUL_TOKEN to a token from `token mint`")
    # spec: authority.issue.one-credential, authority.verify.local-peer-fallback
    return verify_token(token, options).credential


def verify_token(token: str, options: argparse.Namespace, at: int | None = None) -> "Verified":
    from contextful_ref.authority.keys import parse_pins
    from contextful_ref.authority.verification import verify

    pins = options.public_key
    # spec: authority.verify.pin-source
    if pins is None:
        pins = _variable("CONTEXTFUL_ISSUER_PUBKEY")
    return verify(token, parse_pins(pins), options.audience or _variable("CONTEXTFUL_AUDIENCE"), at)


def _audience(text: str) -> str:
    # `--audience "$UNSET"` must not switch the check off.
    if not text.strip():
        raise argparse.ArgumentTypeError("must not be blank")
    return text


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None
