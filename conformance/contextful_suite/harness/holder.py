"""A holder key, and the proofs of possession that it signs."""

import base64
import hashlib
import json
import secrets
import time
from typing import Any

from contextful_suite.harness.answers import Json


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _compact(members: Json) -> bytes:
    present = {name: value for name, value in members.items() if value is not None}
    return json.dumps(present, sort_keys=True, separators=(",", ":")).encode()


class Holder:
    """A new Ed25519 key: `world.credential(tables=[...], holder=Holder())`."""

    def __init__(self) -> None:
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        self._key = Ed25519PrivateKey.generate()
        public = _encode(self._key.public_key().public_bytes_raw())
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
        protected = {"typ": "dpop+jwt", "alg": "EdDSA", "jwk": self.jwk, **(header or {})}
        payload = {
            "htm": method,
            "htu": target,
            "bd": _encode(hashlib.sha256(body).digest()),
            "iat": int(time.time()) - age_seconds,
            "jti": secrets.token_hex(16),
            **claims,
        }
        signed = f"{_encode(_compact(protected))}.{_encode(_compact(payload))}"
        return f"{signed}.{_encode(self._key.sign(signed.encode()))}"
