"""Proofs that a caller has the key to which its credential is bound."""

import base64
import hashlib
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from contextful_ref.base.errors import Refusal

if TYPE_CHECKING:
    from nacl.signing import VerifyKey

# spec: authority.verify.replay-window
REPLAY_WINDOW_SECONDS = 300
# spec: authority.verify.clock-skew
CLOCK_SKEW_SECONDS = 30
LONGEST_PROOF_CHARACTERS = 16 * 1024
_REMEMBERED_KEYS = 256
_OBJECTS = msgspec.json.Decoder(dict[str, Any])


class Nonce(NamedTuple):
    digest: str  # of the proof's `jti`, so that a long one takes no more room than a short one
    lapses: int  # the last Unix second in which its proof is acceptable


def thumbprint(public_key: bytes) -> str:
    """The RFC 7638 thumbprint of an Ed25519 key."""
    return _digest(f'{{"crv":"Ed25519","kty":"OKP","x":"{_encode(public_key)}"}}'.encode())


def check_proof(
    proof: str | None, holder: str, method: str, target: str, body: bytes, now: int
) -> Nonce:
    """Return the nonce of a proof that `holder` made for this request, near the second `now`."""
    if not proof:
        raise invalid_proof("is missing, and the credential is bound to a holder's key")
    signer, claims = _open(proof.strip())
    if signer != holder:
        raise invalid_proof("is signed by a key other than the holder's")
    for claim, expected in {"htm": method, "htu": target, "bd": _digest(body)}.items():
        # spec: authority.verify.possession-invalid
        if claims.get(claim) != expected:
            raise invalid_proof(f"is for another request: its `{claim}` differs")
    issued, nonce = claims.get("iat"), claims.get("jti")
    if type(issued) is not int or not isinstance(nonce, str) or not nonce:
        raise invalid_proof("needs `iat` in whole seconds, and a `jti`")
    if issued < now - REPLAY_WINDOW_SECONDS:
        raise invalid_proof(f"is over {REPLAY_WINDOW_SECONDS} s old")
    if issued > now + CLOCK_SKEW_SECONDS:
        raise invalid_proof(f"is dated over {CLOCK_SKEW_SECONDS} s ahead")
    return Nonce(_digest(nonce.encode()), issued + REPLAY_WINDOW_SECONDS)


def invalid_proof(fault: str) -> Refusal:
    return Refusal("PossessionProofInvalid", f"the proof {fault}")


def _open(proof: str) -> tuple[str, dict[str, Any]]:
    """Check a compact JWS against the key in its own header. Return the thumbprint and claims."""
    from nacl.exceptions import BadSignatureError

    if len(proof) > LONGEST_PROOF_CHARACTERS:
        raise invalid_proof(f"is longer than {LONGEST_PROOF_CHARACTERS} characters")
    try:
        head, payload, signature = proof.split(".")
        key, signer = _key_in(head)
        key.verify(f"{head}.{payload}".encode(), _decode(signature))
        return signer, _OBJECTS.decode(_decode(payload))
    except BadSignatureError:
        raise invalid_proof("has a signature that does not hold") from None
    except (ValueError, TypeError, KeyError, RecursionError):
        raise invalid_proof("is not a compact `dpop+jwt` JWS with an Ed25519 `jwk`") from None


@lru_cache(_REMEMBERED_KEYS)
def _key_in(head: str) -> tuple["VerifyKey", str]:
    from nacl.signing import VerifyKey

    header = _OBJECTS.decode(_decode(head))
    jwk = header["jwk"]
    kind = (header["typ"], header["alg"], jwk["kty"], jwk["crv"])
    if kind != ("dpop+jwt", "EdDSA", "OKP", "Ed25519") or "crit" in header:
        raise ValueError
    key = _decode(jwk["x"])
    return VerifyKey(key), thumbprint(key)


def _digest(content: bytes) -> str:
    return _encode(hashlib.sha256(content).digest())


def _encode(content: bytes) -> str:
    return base64.urlsafe_b64encode(content).rstrip(b"=").decode()


def _decode(text: str) -> bytes:
    return base64.b64decode(text + "=" * (-len(text) % 4), "-_", validate=True)
