"""Admission: the checks that turn a token's text into a `Credential`, in the contract's order."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

from biscuit_auth import Biscuit, BiscuitValidationError, PublicKey

from contextful_ref.authority.blocks import read_blocks
from contextful_ref.authority.credential import Credential, Subject
from contextful_ref.authority.grant import Grant
from contextful_ref.authority.profile import Document, describe
from contextful_ref.clock import SECOND
from contextful_ref.errors import Refusal

LONGEST_TOKEN_CHARACTERS = 256 * 1024


@dataclass(frozen=True)
class Verified:
    credential: Credential
    authority: Document  # the issuer's block, as `introspect` shows it
    revocation_ids: Sequence[str]
    pin: str  # of the key that signed


def introspect(token: str) -> Document:
    """Say what a token declares, without asking whether any of it is true."""
    # spec: authority.profile.declared-scope
    return describe(read_blocks(_decode(token)))


def verify(
    token: str, pins: Sequence[PublicKey], audience: str | None, at: int | None = None
) -> Verified:
    biscuit, pin = _check_signatures(_decode(token), pins)
    # Read the library's own serialization, so that the facts are those whose signatures it checked.
    declared = describe(read_blocks(bytes(biscuit.to_bytes())))
    _refuse_unenforced(declared)
    authority = declared["authority"]
    credential = Credential(
        token_id=authority["jti"],
        subject=Subject(**authority["sub"]),
        grants=tuple(Grant.from_json(grant) for grant in authority["grants"]),
        expires_at=authority["exp"] * SECOND,
        epoch=authority["rev"]["epoch"],
        revocation_id=biscuit.revocation_ids[-1],
    )
    # spec: authority.verify.audience-mismatch
    if audience is not None and authority.get("aud") != audience:
        raise Refusal(
            "AudienceMismatch", f"the credential is for {authority.get('aud')!r}, not {audience!r}"
        )
    credential.recheck(at)
    # spec: authority.identify.subject-missing
    if not credential.subject.members():
        raise Refusal(
            "AuthoritySubjectMissing",
            "the credential names nobody; mint it with --on-behalf-of, --agent or another member",
        )
    return Verified(credential, authority, biscuit.revocation_ids, str(pin))


def _decode(token: str) -> bytes:
    if len(token) > LONGEST_TOKEN_CHARACTERS:
        raise Refusal(
            "ProfileEvaluationBudget",
            f"the credential is longer than {LONGEST_TOKEN_CHARACTERS} characters",
        )
    unpadded = token.strip().rstrip("=")
    try:
        return base64.b64decode(unpadded + "=" * (-len(unpadded) % 4), "-_", validate=True)
    except ValueError:
        raise Refusal("SignatureInvalid", "the credential is not URL-safe base64") from None


def _check_signatures(token: bytes, pins: Sequence[PublicKey]) -> tuple[Biscuit, PublicKey]:
    for pin in pins:
        try:
            return Biscuit.from_bytes(token, pin), pin
        except BiscuitValidationError:
            continue
    # spec: authority.verify.bad-signature
    raise Refusal("SignatureInvalid", "the credential is damaged, or no pinned key signed it")


def _refuse_unenforced(declared: Document) -> None:
    if declared["blocks"]:
        raise Refusal(
            "ProfileRestrictionUnevaluated",
            "the credential is attenuated, and this server does not enforce attenuation",
        )
    if "cnf" in declared["authority"]:
        raise Refusal(
            "ProfileRestrictionUnevaluated",
            "the credential is bound to a holder's key, and this server checks no proofs",
        )
