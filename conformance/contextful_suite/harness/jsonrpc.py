"""JSON-RPC messages as both transports write and verify them."""

import json
from typing import Any

from contextful_suite.harness.answers import Json, parse_json
from contextful_suite.harness.errors import TargetBroke

INTERNAL_ERROR = -32603


def request_message(method: str, params: Any = None, request_id: int = 1) -> Json:
    message = {"jsonrpc": "2.0", "id": request_id, "method": method}
    return message if params is None else {**message, "params": params}


def tool_message(tool: str, /, **arguments: Any) -> Json:
    return request_message("tools/call", {"name": tool, "arguments": arguments})


def query_message(sql: str, **arguments: Any) -> Json:
    return tool_message("context.query", sql=sql, **arguments)


def encode(message: Any) -> bytes:
    """Bytes as they are, text as UTF-8, and anything else as JSON."""
    if isinstance(message, bytes):
        return message
    text = message if isinstance(message, str) else json.dumps(message, ensure_ascii=False)
    # A lone surrogate has no UTF-8 form; this turns it into its JSON escape.
    return text.encode(errors="backslashreplace")


def parse_message(data: bytes, place: str) -> Json:
    try:
        message = parse_json(data)
    except ValueError:
        raise TargetBroke(f"the target wrote junk {place}: text that is not JSON") from None
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
        raise TargetBroke(f"the target wrote junk {place}: JSON that is not JSON-RPC 2.0")
    return message


def verify_response(message: Json) -> Json:
    if "id" not in message or ("result" in message) == ("error" in message):
        raise TargetBroke("the target's response needs an `id`, and `result` or else `error`")
    if "error" in message:
        if not isinstance(message["error"], dict):
            raise TargetBroke("the target's JSON-RPC `error` is not an object")
        if message["error"].get("code") == INTERNAL_ERROR:
            raise TargetBroke(f"the target reported an internal error ({INTERNAL_ERROR})")
    return message


def verify_id(response: Json, request_id: int) -> Json:
    # A null id is JSON-RPC's way to refuse a request that could not be read.
    if response["id"] != request_id and not (response["id"] is None and "error" in response):
        raise TargetBroke(f"the target answered request {request_id} under another id")
    return response
