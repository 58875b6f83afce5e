"""How a tool's result or failure is written inside a JSON-RPC answer."""

import re
from typing import Any

import msgspec

from contextful_ref.base.errors import ContextfulError, Refusal

# spec: authority.refuse.payload
MAX_REFUSAL_BYTES = 512
_MAX_FAULT_CHARACTERS = 4096

_CODES = {"EnforceUnknownRelation": "unknown_relation", "EnforceScopeDenied": "scope_denied"}
_STATUSES = {
    # spec: disclosure.record.unpersisted-wire
    "AuditEntryUnpersisted": 503,
    "EnforceScopeDenied": 403,
    "EnforceUnknownRelation": 404,
    "HttpCredentialMissing": 401,
}
# Upstream sends these families as bare text, and clients may look for them there.
_UNTYPED = ("Authority", "Erasure", "Grant", "Store")


def success(payload: bytes) -> dict[str, Any]:
    return {
        # spec: read.protocol.text-equals-structured
        "content": [{"type": "text", "text": payload.decode()}],
        # spec: read.protocol.result-content
        "structuredContent": msgspec.Raw(payload),
    }


def failure(error: ContextfulError) -> dict[str, Any]:
    # spec: read.protocol.typed-refusal
    if isinstance(error, Refusal) and not error.identifier.startswith(_UNTYPED):
        result = success(refusal_payload(error))
    else:
        # spec: read.protocol.engine-error
        result = {"content": [{"type": "text", "text": str(error)[:_MAX_FAULT_CHARACTERS]}]}
    # spec: read.respond.in-band-error, read.protocol.real-client
    return result | {"isError": True}


def refusal_payload(refusal: Refusal, status: int = 400) -> bytes:
    name = refusal.identifier
    error = {
        "code": _CODES.get(name) or re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower(),
        "http": _STATUSES.get(name, status),
        "identifier": name,
    }
    message = str(refusal)[:MAX_REFUSAL_BYTES]
    while True:
        payload = msgspec.json.encode({"error": {**error, "message": message}})
        excess = len(payload) - MAX_REFUSAL_BYTES
        if excess <= 0:
            return payload
        # One character takes six bytes at most, so this never cuts more than it must.
        message = message[: -max(1, excess // 6)]
