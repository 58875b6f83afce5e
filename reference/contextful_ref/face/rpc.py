"""MCP's methods: one JSON-RPC message in, at most one out. No socket or stream is touched here."""

import sys
import traceback
from typing import Any, NamedTuple

import msgspec

from contextful_ref import __version__
from contextful_ref.authority.credential import Credential
from contextful_ref.errors import ContextfulError, InvalidArguments
from contextful_ref.face import results
from contextful_ref.read.interruption import Interruption
from contextful_ref.read.session import Reader
from contextful_ref.tools import catalog

MAX_MESSAGE_BYTES = 2**20

# spec: read.protocol.parse-error
PARSE_ERROR = -32700
# spec: read.protocol.invalid-request
INVALID_REQUEST = -32600
# spec: read.protocol.unknown-method
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603

_HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_UNSTATED_VERSION = "2025-06-18"

RequestId = str | int


class ProtocolError(Exception):
    def __init__(self, code: int, message: str, request_id: RequestId | None = None) -> None:
        self.answer = _encode(request_id, error={"code": code, "message": message})


class Message(NamedTuple):
    """A request, or a notification if `id` is None."""

    id: RequestId | None
    method: str
    params: Any


def decode(raw: bytes) -> Message:
    try:
        # spec: read.protocol.utf-8
        message = msgspec.json.decode(raw)
    except (ValueError, RecursionError) as error:
        raise ProtocolError(PARSE_ERROR, f"the message is not JSON: {error}") from None
    if not isinstance(message, dict):
        raise ProtocolError(INVALID_REQUEST, "a message is one JSON object")
    request_id, method = message.get("id"), message.get("method")
    if "id" in message and type(request_id) not in (str, int):
        raise ProtocolError(INVALID_REQUEST, "`id` must be a string or an integer")
    if request_id is not None and not isinstance(method, str):
        raise ProtocolError(INVALID_REQUEST, "a request needs a `method`", request_id)
    params = message.get("params")
    return Message(request_id, str(method), {} if params is None else params)


def answer(reader: Reader, credential: Credential, request: Message, stop: Interruption) -> bytes:
    try:
        # spec: read.protocol.request-id
        return _encode(request.id, result=_result(reader, credential, request, stop))
    except ProtocolError as error:
        return error.answer
    except ContextfulError as error:
        return ProtocolError(INVALID_PARAMS, str(error)[:1024], request.id).answer
    except Exception:
        traceback.print_exc(file=sys.stderr)
        return ProtocolError(INTERNAL_ERROR, "the server failed; see its log", request.id).answer


def _result(reader: Reader, credential: Credential, request: Message, stop: Interruption) -> Any:
    if not isinstance(request.params, dict):
        raise InvalidArguments("`params` must be an object")
    # spec: read.protocol.handshake-optional
    if request.method == "tools/call":
        return _call(reader, credential, request.params, stop)
    if request.method == "tools/list":
        credential.recheck()
        return {"tools": catalog.list_tools(reader, credential)}
    if request.method == "initialize":
        return _initialize(request.params)
    # spec: read.protocol.ping
    if request.method == "ping":
        return {}
    raise ProtocolError(METHOD_NOT_FOUND, f"no method `{request.method[:128]}`", request.id)


def _initialize(params: dict[str, Any]) -> dict[str, Any]:
    version = params.get("protocolVersion", _UNSTATED_VERSION)
    # spec: read.protocol.version-negotiation
    if version not in _HANDSHAKE_VERSIONS:
        version = _HANDSHAKE_VERSIONS[-1]
    return {
        # spec: read.protocol.handshake
        "protocolVersion": version,
        # spec: read.protocol.tools-only
        "capabilities": {"tools": {}},
        # spec: read.protocol.real-client
        "serverInfo": {"name": "contextful", "version": __version__},
    }


def _call(
    reader: Reader, credential: Credential, params: dict[str, Any], stop: Interruption
) -> dict[str, Any]:
    name, given = params.get("name"), params.get("arguments")
    if not isinstance(name, str) or not isinstance(given, dict | None):
        raise InvalidArguments("a call needs a tool's `name`, and an object as `arguments`")
    try:
        return results.success(catalog.call_tool(reader, credential, name, given or {}, stop))
    except InvalidArguments:
        raise
    except ContextfulError as error:
        return results.failure(error)


def _encode(request_id: RequestId | None, **outcome: Any) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, **outcome})
