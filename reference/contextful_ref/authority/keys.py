"""Issuers' and holders' keys, and the pins and thumbprints by which a verifier knows them."""

import os
import secrets
from pathlib import Path

from biscuit_auth import Algorithm, KeyPair, PrivateKey, PublicKey

from contextful_ref.authority.possession import invalid_proof, thumbprint
from contextful_ref.base.errors import ContextfulError, Refusal

DEFAULT_SEED = Path(".contextful/issuer.seed")

# The library's type stubs predate its second algorithm.
_ALGORITHMS = {"Ed25519": Algorithm.Ed25519, "ES256": Algorithm.Secp256r1}  # type: ignore[attr-defined]


def generate_key(seed_file: Path, algorithm: str) -> str:
    """Write a new private key that only its owner can read, and return its pin."""
    key = _random_key(algorithm)
    _write_key(seed_file, key)
    return pin_of(key)


def generate_holder_key(seed_file: Path) -> str:
    """Write a holder's private key, and return its thumbprint."""
    key = _random_key("Ed25519")
    # After `--holder`, a thumbprint that began with a hyphen would be taken for another flag.
    while _thumbprint_of(key).startswith("-"):
        key = _random_key("Ed25519")
    _write_key(seed_file, key)
    return _thumbprint_of(key)


def holder_thumbprint(seed_file: Path) -> str:
    try:
        return _thumbprint_of(load_key(seed_file))
    except Refusal as refusal:
        raise invalid_proof(f"cannot be made: {refusal.detail}") from None


def _thumbprint_of(key: PrivateKey) -> str:
    return thumbprint(bytes(KeyPair.from_private_key(key).public_key.to_bytes()))


def _random_key(algorithm: str) -> PrivateKey:
    return PrivateKey.from_bytes(secrets.token_bytes(32), _ALGORITHMS[algorithm])  # type: ignore[call-arg]


def _write_key(seed_file: Path, key: PrivateKey) -> None:
    seed_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        # spec: authority.issue.keygen, authority.issue.seed-kept
        descriptor = os.open(seed_file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise ContextfulError(f"{seed_file} exists already; a key is never overwritten") from None
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(f"{key}\n")


def load_key(seed_file: Path | None) -> PrivateKey:
    # spec: authority.issue.missing-key
    if seed_file is None and not DEFAULT_SEED.exists():
        raise Refusal(
            "IssuerKeyMissing", f"{DEFAULT_SEED} is absent; run `token keygen` or pass --issuer-key"
        )
    path = seed_file or DEFAULT_SEED
    try:
        return PrivateKey(path.read_text(encoding="utf-8-sig").strip())
    except (OSError, ValueError) as error:
        # The library's own message may quote the file, which is a secret.
        cause = error.strerror if isinstance(error, OSError) else "not a key from `token keygen`"
        # spec: authority.issue.unresolvable-key
        raise Refusal("IssuerKeyUnresolvable", f"{path}: {cause}") from None


def pin_of(key: PrivateKey) -> str:
    return str(KeyPair.from_private_key(key).public_key)


def algorithm_of(key: PrivateKey) -> str:
    return "Ed25519" if pin_of(key).startswith("ed25519/") else "ES256"


def parse_pins(pins: str | None) -> list[PublicKey]:
    """Read comma-separated pins. One bad pin refuses them all, so that a typo cannot hide."""
    entries = [entry.strip() for entry in (pins or "").split(",") if entry.strip()]
    # spec: authority.verify.key-set-unavailable
    if not entries:
        raise Refusal(
            "KeySetUnavailable",
            "no issuer is trusted; pass --public-key or set CONTEXTFUL_ISSUER_PUBKEY",
        )
    return [_parse_pin(entry, position) for position, entry in enumerate(entries, 1)]


def _parse_pin(pin: str, position: int) -> PublicKey:
    try:
        return PublicKey(pin.lower() if "/" in pin else f"ed25519/{pin.lower()}")
    except ValueError:
        # Not echoed: a private key is the likeliest thing to be pasted here by mistake.
        raise Refusal(
            "KeySetUnavailable", f"pin {position} is not a public key as `token keygen` prints it"
        ) from None
