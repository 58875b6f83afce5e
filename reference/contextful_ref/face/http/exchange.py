"""A request and its response as the routes see them: whole, and free of any socket."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from contextful_ref.read.interruption import Interruption

Headers = tuple[tuple[bytes, bytes], ...]


class Request(NamedTuple):
    method: str
    target: str  # the path and query as they were sent, which is what a proof signs
    headers: dict[bytes, bytes]
    body: bytes
    segments: tuple[str, ...]  # what the route's `{placeholders}` matched
    websocket: bool
    stop: Interruption

    def header(self, name: bytes) -> str | None:
        value = self.headers.get(name)
        return None if value is None else value.decode("latin-1")


class Response(NamedTuple):
    """With status 101, `body` is the one message that the WebSocket carries."""

    status: int
    body: bytes = b""
    headers: Headers = ()


Work = Callable[[], Response]
"""What waits, on the engine or on the disk, and so must keep off the event loop."""


class Rejected(Exception):
    """Ends a request early, with this response."""

    def __init__(self, response: Response) -> None:
        self.response = response


def problem(status: int, message: str, *headers: tuple[bytes, bytes]) -> Response:
    body = msgspec.json.encode({"error": {"http": status, "message": message}})
    return Response(status, body, headers)


def unavailable(message: str, *headers: tuple[bytes, bytes]) -> Response:
    return problem(503, message, (b"retry-after", b"1"), *headers)
