"""The checks that turn a token's text into a `Credential`, in the contract's order.

`verify` makes those whose outcome never changes, so its result can be remembered. Whoever admits
a caller goes on to expiry, the proof of possession, and `Verified.check_standing`.
"""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from biscuit_auth import Biscuit, BiscuitValidationError, PublicKey

from contextful_ref.authority.blocks import read_blocks
from contextful_ref.authority.credential import Credential
from contextful_ref.authority.narrowing import Rights, issued_rights, rights_by_block
from contextful_ref.authority.profile import Document, describe
from contextful_ref.authority.revocation import Ancestry, Revocations
from contextful_ref.base.clock import SECOND
from contextful_ref.base.errors import Refusal
from contextful_ref.policy.zones import session_zone

LONGEST_TOKEN_CHARACTERS = 256 * 1024

_ED25519_SIGNATURE_BYTES = 64
_P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


@dataclass(frozen=True)
class Verified:
    credential: Credential
    authority: Document  # the issuer's block, as `introspect` shows it
    revocation_ids: Sequence[str]
    pin: str  # of the key that signed
    holder: str | None  # the thumbprint of the key to which it is bound

    def check_standing(self) -> None:
        self.credential.check_revocation()
        subject = self.credential.subject
        # spec: authority.identify.subject-missing
        if not subject.members():
            raise Refusal(
                "AuthoritySubjectMissing",
                "the credential names nobody; mint it with --on-behalf-of, --agent or the like",
            )
        if subject.incognito:
            session_zone(subject.zone, incognito=True)


def introspect(token: str) -> Document:
    """Say what a token declares, without asking whether any of it is true."""
    # spec: authority.profile.declared-scope
    return describe(read_blocks(_decode(token)))


def open_as_declared(token: str) -> tuple[Biscuit, PublicKey]:
    """Open a token under the key that it names itself, which shows only that it is undamaged."""
    try:
        pins = [PublicKey(introspect(token)["authority"]["iss"])]
    except ValueError:
        pins = []
    return _check_signatures(_decode(token), pins)


def verify(
    token: str,
    pins: Sequence[PublicKey],
    audience: str | None,
    revocations: Revocations | None = None,
) -> Verified:
    biscuit, pin = _check_signatures(_decode(token), pins)
    # Read the library's own serialization, so that the facts are those whose signatures it checked.
    declared = describe(read_blocks(bytes(biscuit.to_bytes())))
    authority = declared["authority"]
    issued = issued_rights(authority)
    # spec: authority.verify.audience-mismatch
    if audience is not None and authority.get("aud") != audience:
        raise Refusal(
            "AudienceMismatch", f"the credential is for {authority.get('aud')!r}, not {audience!r}"
        )
    generations = rights_by_block(issued, declared["blocks"])
    rights = generations[-1]
    ancestry = _ancestry(authority, generations, biscuit.revocation_ids)
    credential = Credential(
        token_id=authority["jti"],
        subject=rights.subject,
        grants=rights.grants,
        expires_at=rights.expires * SECOND,
        epoch=ancestry.epoch,
        revocation_id=biscuit.revocation_ids[-1],
        check_revocation=partial(revocations.check, ancestry) if revocations else lambda: None,
    )
    return Verified(credential, authority, biscuit.revocation_ids, str(pin), rights.holder)


def _ancestry(authority: Document, generations: list[Rights], blocks: list[str]) -> Ancestry:
    grants = [grant for rights in generations for grant in rights.grants]
    # spec: authority.revoke.revocation-id
    identifiers = [spelling for block in blocks for spelling in _spellings(block)]
    return Ancestry(
        identifiers=frozenset([authority["rev"]["id"].lower(), *identifiers]),
        audience=authority.get("aud"),
        tenants=frozenset(grant.tenant.value for grant in grants if grant.tenant),
        principal_class="delegated" if "on_behalf_of" in authority["sub"] else "unattributed",
        epoch=authority["rev"]["epoch"],
    )


def _spellings(revocation_id: str) -> Iterator[str]:
    """A block's identifier is its signature, and anyone can turn an ECDSA (r, s) into (r, -s)."""
    yield revocation_id
    signature = bytes.fromhex(revocation_id)
    if len(signature) != _ED25519_SIGNATURE_BYTES:
        # In DER: a sequence of the two integers, each after its tag and its one-byte length.
        r_end = 4 + signature[3]
        negated = _P256_ORDER - int.from_bytes(signature[r_end + 2 :])
        s = negated.to_bytes(negated.bit_length() // 8 + 1)
        members = signature[2:r_end] + bytes([0x02, len(s)]) + s
        yield (bytes([0x30, len(members)]) + members).hex()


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
