"""Proofs that a caller has the key to which its credential is bound. Each works only once."""

import base64
import hashlib
import heapq
import threading
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from contextful_ref.authority.revocation import Unavailable
from contextful_ref.base.disk import locked, write_file
from contextful_ref.base.errors import ContextfulError, Refusal

if TYPE_CHECKING:
    from nacl.signing import VerifyKey


# spec: authority.verify.replay-window
REPLAY_WINDOW_SECONDS = 300
# spec: authority.verify.clock-skew
CLOCK_SKEW_SECONDS = 30
LONGEST_PROOF_CHARACTERS = 16 * 1024
NONCE_FILE = Path(".contextful/proof-nonces")
DEFAULT_CAPACITY = 100_000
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
    # NaCl is slow to load, and most credentials are not bound to a key.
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
    from nacl.signing import VerifyKey  # slow to load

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


class NonceCache:
    def __init__(self, capacity: int = DEFAULT_CAPACITY) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self._digests: set[str] = set()
        self._by_lapse: list[tuple[int, str]] = []

    def spend(self, nonce: Nonce, now: int) -> None:
        with self._lock:
            # A second's grace, since another thread may have read the clock before this one.
            while self._by_lapse and self._by_lapse[0][0] < now - 1:
                self._digests.remove(heapq.heappop(self._by_lapse)[1])
            # spec: authority.verify.replayed-nonce
            if nonce.digest in self._digests:
                raise _replayed()
            # spec: authority.verify.nonce-cache
            if len(self._digests) >= self._capacity:
                raise Unavailable("NonceCacheFull", "too many recent proofs; try again shortly")
            self._digests.add(nonce.digest)
            heapq.heappush(self._by_lapse, (nonce.lapses, nonce.digest))


def spend_on_disk(directory: Path, nonce: Nonce, now: int) -> None:
    """Spend a local proof. Each verb is a process of its own, so the memory is a file."""

    path = directory / NONCE_FILE
    with locked(path.with_name(f".{path.name}.lock")):
        try:
            lines = path.read_text(encoding="utf-8-sig").splitlines() if path.exists() else []
            spent = {digest: int(lapses) for digest, lapses in map(str.split, lines)}
        except ValueError:
            raise ContextfulError(f"{path} is damaged; delete it in five minutes") from None
        if nonce.digest in spent:
            raise _replayed()
        spent[nonce.digest] = nonce.lapses
        live = (f"{digest} {lapses}\n" for digest, lapses in spent.items() if lapses >= now - 1)
        write_file(path, "".join(live).encode())


def _replayed() -> Refusal:
    return Refusal("PossessionProofReplayed", "the proof's `jti` has been used before")
