"""A holder key, and the proofs of possession that it signs."""

import base64
import hashlib
import os
import time
from typing import Any

import msgspec
from nacl.signing import SigningKey

from contextful_suite.harness.answers import Json

_ENCODER = msgspec.json.Encoder(order="sorted")
_GROUP_ORDER = 2**252 + 27742317777372353535851937790883648493


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _compact(members: Json) -> bytes:
    present = {name: value for name, value in members.items() if value is not None}
    return _ENCODER.encode(present)


class Holder:
    """A new Ed25519 key: `world.credential(tables=[...], holder=Holder())`."""

    def __init__(self) -> None:
        self._key = SigningKey.generate()
        public = _encode(bytes(self._key.verify_key))
        self.jwk = {"kty": "OKP", "crv": "Ed25519", "x": public}
        self.thumbprint = _encode(hashlib.sha256(_compact(self.jwk)).digest())  # RFC 7638
        self._plain_head = self._head({})

    def proof(
        self,
        body: bytes = b"",
        *,
        method: str = "POST",
        target: str = "/mcp",
        age_seconds: int = 0,
        header: Json | None = None,
        **claims: Any,
    ) -> str:
        """Sign one request. `header` and `claims` replace members; None removes one."""
        head = self._head(header) if header else self._plain_head
        payload = {
            "htm": method,
            "htu": target,
            "bd": _encode(hashlib.sha256(body).digest()),
            "iat": int(time.time()) - age_seconds,
            "jti": os.urandom(16).hex(),
            **claims,
        }
        signed = f"{head}.{_encode(_compact(payload))}"
        return f"{signed}.{_encode(self._sign(signed.encode()))}"

    def _sign(self, message: bytes) -> bytes:
        return self._key.sign(message).signature

    def _head(self, replaced: Json) -> str:
        return _encode(_compact({"typ": "dpop+jwt", "alg": "EdDSA", "jwk": self.jwk, **replaced}))


class HastyHolder(Holder):
    """Signs several times as fast, by using one point R in all its signatures.

    Each verifies under RFC 8032. Any two give the key away, so it must guard nothing real.
    """

    def __init__(self) -> None:
        super().__init__()
        blind = SigningKey.generate()
        self._points = bytes(blind.verify_key) + bytes(self._key.verify_key)
        self._blind, self._secret = (
            int.from_bytes(bytes(key.to_curve25519_private_key()), "little")
            for key in (blind, self._key)
        )

    def _sign(self, message: bytes) -> bytes:
        challenge = int.from_bytes(hashlib.sha512(self._points + message).digest(), "little")
        response = (self._blind + challenge * self._secret) % _GROUP_ORDER
        return self._points[:32] + response.to_bytes(32, "little")
