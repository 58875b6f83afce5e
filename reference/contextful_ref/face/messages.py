"""JSON-RPC's messages and errors, to and from bytes."""

from typing import Any, NamedTuple

import msgspec

# spec: read.register.request-body
MAX_MESSAGE_BYTES = 1_048_576

# spec: read.protocol.parse-error
PARSE_ERROR = -32700
# spec: read.protocol.invalid-request
INVALID_REQUEST = -32600
# spec: read.protocol.unknown-method
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
UNSUPPORTED_VERSION = -32022

RequestId = str | int


class ProtocolError(Exception):
    def __init__(
        self, code: int, message: str, request_id: RequestId | None = None, **data: Any
    ) -> None:
        self.code = code
        error = {"code": code, "message": message}
        self.answer = encode(request_id, error=error | {"data": data} if data else error)


class Message(NamedTuple):
    """A request, or a notification if `id` is None."""

    id: RequestId | None
    method: str
    params: Any

    def param(self, name: str) -> Any:
        return self.params.get(name) if type(self.params) is dict else None

    def cancels(self, request_id: RequestId) -> bool:
        # spec: read.protocol.cancellation
        return self.method == "notifications/cancelled" and self.param("requestId") == request_id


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


def encode(request_id: RequestId | None, **outcome: Any) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, **outcome})
