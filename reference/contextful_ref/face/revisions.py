"""MCP's revisions, and which of them a request speaks.

The older ones agree on a version in `initialize`. The stateless one has no handshake: every
request names its version in `params._meta`. The server remembers nothing under either.
"""

from typing import Any

from contextful_ref.face.messages import (
    INVALID_PARAMS,
    UNSUPPORTED_VERSION,
    Message,
    ProtocolError,
)

HANDSHAKE = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS = "2026-07-28"
SUPPORTED = (*HANDSHAKE, STATELESS)
_UNSTATED = "2025-06-18"

_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"


def negotiate(params: dict[str, Any]) -> Any:
    version = params.get("protocolVersion", _UNSTATED)
    # spec: read.protocol.version-negotiation
    if version not in HANDSHAKE:
        version = HANDSHAKE[-1]
    return version


def stated_version(request: Message) -> Any:
    meta = request.param("_meta")
    return meta.get(_VERSION_KEY) if type(meta) is dict else None


def is_stateless(request: Message) -> bool:
    """Whether the request is of the stateless revision. An unknown revision is refused."""
    version = stated_version(request)
    if version is None or version in HANDSHAKE:
        return False
    if not isinstance(version, str):
        raise ProtocolError(INVALID_PARAMS, f"`{_VERSION_KEY}` must be a string", request.id)
    check_supported(version, request)
    if type(request.params["_meta"].get(_CAPABILITIES_KEY)) is not dict:
        raise ProtocolError(INVALID_PARAMS, f"`_meta` needs `{_CAPABILITIES_KEY}`", request.id)
    return True


def check_supported(version: str, request: Message) -> None:
    if version not in SUPPORTED:
        raise ProtocolError(
            UNSUPPORTED_VERSION,
            "this server does not speak that protocol version",
            request.id,
            supported=SUPPORTED,
            requested=version[:128],
        )
