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
        head = _encode(
            _compact({"typ": "dpop+jwt", "alg": "EdDSA", "jwk": self.jwk, **(header or {})})
        )
        payload = {
            "htm": method,
            "htu": target,
            "bd": _encode(hashlib.sha256(body).digest()),
            "iat": int(time.time()) - age_seconds,
            "jti": os.urandom(16).hex(),
            **claims,
        }
        signed = f"{head}.{_encode(_compact(payload))}"
        return f"{signed}.{_encode(self._key.sign(signed.encode()).signature)}"
