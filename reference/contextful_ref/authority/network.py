"""Admission of one HTTP request, by its `Authorization` and `DPoP` headers."""

import time
from collections.abc import Sequence
from functools import lru_cache, partial

from biscuit_auth import PublicKey

from contextful_ref.authority.credential import Credential
from contextful_ref.authority.possession import NonceCache, check_proof
from contextful_ref.authority.revocation import Revocations
from contextful_ref.authority.verification import Verified, verify
from contextful_ref.base.errors import Refusal

LONGEST_BEARER_SECONDS = 3600
REMEMBERED_TOKENS = 1024


class NetworkAdmission:
    """Safe across threads. Only what a token's text alone decides is remembered."""

    def __init__(
        self,
        pins: Sequence[PublicKey],
        audience: str | None,
        revocations: Revocations,
        nonces: NonceCache,
    ) -> None:
        self._verify = lru_cache(REMEMBERED_TOKENS)(
            partial(verify, pins=pins, audience=audience, revocations=revocations)
        )
        self._revocations = revocations
        self._nonces = nonces

    def check_available(self) -> None:
        """Raise `Unavailable` while the denylist cannot be read."""
        self._revocations.denied()

    def admit(
        self, authorization: str | None, proof: str | None, method: str, target: str, body: bytes
    ) -> Credential:
        """Return the caller's credential. Catch `Unavailable` (503) before `Refusal` (401)."""
        self.check_available()
        verified = self._verify(_token_in(authorization))
        verified.credential.check_expiry()
        now = int(time.time())
        nonce = None
        # spec: authority.verify.possession-binding
        if verified.holder is not None:
            nonce = check_proof(proof, verified.holder, method, target, body, now)
        verified.check_standing()
        # spec: authority.verify.network-bearer
        _check_bearer_lifetime(verified)
        # Last of all, so that a refused caller cannot fill the cache.
        if nonce is not None:
            self._nonces.spend(nonce, now)
        return verified.credential


def _token_in(authorization: str | None) -> str:
    scheme, _, token = (authorization or "").strip().partition(" ")
    # spec: read.register.credential-missing
    if scheme.lower() not in ("bearer", "dpop") or not token:
        raise Refusal("HttpCredentialMissing", "send `Authorization: Bearer` and a credential")
    return token.strip()


def _check_bearer_lifetime(verified: Verified) -> None:
    # Only the issuer's block counts: a thief could append an earlier expiry, or a key of its own.
    minted = verified.authority
    # spec: authority.verify.bearer-lifetime
    if "cnf" not in minted and minted["exp"] - minted["iat"] > LONGEST_BEARER_SECONDS:
        raise Refusal(
            "BearerLifetimeExceeded",
            f"a bearer may be minted for {LONGEST_BEARER_SECONDS} s at most; use --ttl or --holder",
        )
