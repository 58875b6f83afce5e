"""The ASGI application: what every request passes before its route, in the contract's order."""

import asyncio
import sys
import traceback
from collections.abc import Awaitable, Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar
from urllib.parse import unquote

from contextful_ref.base.errors import ContextfulError
from contextful_ref.face.http.exchange import (
    Rejected,
    Request,
    Response,
    Work,
    problem,
    unavailable,
)
from contextful_ref.face.http.routes import Route
from contextful_ref.face.messages import MAX_MESSAGE_BYTES
from contextful_ref.read.interruption import Interruption

Event = dict[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]
_Outcome = TypeVar("_Outcome")

# Most calls are over sooner, and stopping one would cost more than letting it end.
_WATCH_AFTER_SECONDS = 0.02
_PIECE_BYTES = 256 * 1024
_CLOSE = (b"connection", b"close")
_JSON_HEADERS = ((b"content-type", b"application/json"), (b"cache-control", b"no-store"))


class Application:
    def __init__(
        self, routes: Sequence[Route], max_in_flight: int, trusted_origins: Collection[str]
    ) -> None:
        self.in_flight = 0
        self.draining = False
        self._routes = routes
        self._max_in_flight = max_in_flight
        self._trusted_origins = {origin.encode() for origin in trusted_origins}
        # A thread for each slot, so that no request queues behind another.
        self._workers = ThreadPoolExecutor(max_in_flight)

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        reply = _reply_to_upgrade if scope["type"] == "websocket" else _reply
        # spec: read.register.draining-health
        if self.draining:
            return await reply(send, unavailable("the server is stopping", _CLOSE))
        # spec: read.register.past-ceiling
        if self.in_flight >= self._max_in_flight:
            return await reply(send, unavailable("every slot is taken"))
        self.in_flight += 1
        try:
            await reply(send, await self._respond(scope, receive))
        except Rejected as rejected:
            await reply(send, rejected.response)
        finally:
            # spec: read.register.connection-ceiling
            self.in_flight -= 1

    async def _respond(self, scope: Event, receive: Receive) -> Response:
        headers = _merged(scope["headers"])
        _check_size(int(headers.get(b"content-length", 0)))
        method, path = scope.get("method", "GET"), scope["raw_path"].decode("latin-1")
        route, segments = self._route(method, path)
        origin = None if route.checks_own_origin else headers.get(b"origin")
        # spec: read.register.origin-check
        if origin is not None and not route.public and origin not in self._trusted_origins:
            return problem(403, "this `Origin` is not trusted")
        websocket = scope["type"] == "websocket"
        body = b"" if route.public or websocket else await _read_body(receive)
        query = scope["query_string"].decode("latin-1")
        target = f"{path}?{query}" if query else path
        request = Request(method, target, headers, body, segments, websocket, Interruption())
        outcome = _guarded(partial(route.handle, request))
        if isinstance(outcome, Response):
            return outcome
        # spec: read.register.concurrent-statements
        return await self._on_a_worker(outcome, request, receive)

    def _route(self, method: str, path: str) -> tuple[Route, tuple[str, ...]]:
        allowed = []
        for route in self._routes:
            if found := route.pattern.fullmatch(path):
                if route.method == method:
                    return route, tuple(map(unquote, found.groups()))
                allowed.append(route.method)
        # spec: read.register.stateless-session
        if allowed:
            methods = ", ".join(allowed)
            raise Rejected(problem(405, f"this path takes {methods}", (b"allow", methods.encode())))
        raise Rejected(problem(404, "no such path"))

    async def _on_a_worker(self, work: Work, request: Request, receive: Receive) -> Response:
        loop = asyncio.get_running_loop()
        watcher = loop.create_task(_cancel_on_hang_up(receive, request.stop))
        try:
            # The slot is kept until the statement has really stopped, hang-up or not.
            return await loop.run_in_executor(self._workers, _guarded, work)
        finally:
            watcher.cancel()


def _guarded(step: Callable[[], _Outcome]) -> _Outcome | Response:
    try:
        return step()
    except Rejected as rejected:
        return rejected.response
    except (ContextfulError, OSError) as error:
        # The cause may name a file, which is the operator's business alone.
        print(error, file=sys.stderr)
        return unavailable("the store cannot be read; see the server's log")
    except Exception:
        traceback.print_exc(file=sys.stderr)
        return problem(500, "the server failed; see its log")


async def _cancel_on_hang_up(receive: Receive, stop: Interruption) -> None:
    await asyncio.sleep(_WATCH_AFTER_SECONDS)
    while not (await receive())["type"].endswith(".disconnect"):
        pass
    # spec: read.register.hang-up-frees-slot
    stop.cancel()


def _merged(lines: list[tuple[bytes, bytes]]) -> dict[bytes, bytes]:
    """A repeated header is one list, as HTTP defines it; two credentials then admit nobody."""
    headers: dict[bytes, bytes] = {}
    for name, value in lines:
        headers[name] = headers[name] + b", " + value if name in headers else value
    return headers


def _check_size(size: int) -> None:
    # spec: read.register.request-body
    if size > MAX_MESSAGE_BYTES:
        raise Rejected(problem(413, f"a body has {MAX_MESSAGE_BYTES} bytes at most"))


async def _read_body(receive: Receive) -> bytes:
    body = bytearray()
    while (event := await receive())["type"] == "http.request":
        body += event["body"]
        _check_size(len(body))
        if not event["more_body"]:
            return bytes(body)
    raise Rejected(problem(400, "the connection closed before the body was complete"))


def _head(response: Response) -> Event:
    length = (b"content-length", b"%d" % len(response.body))
    headers = (length, *(_JSON_HEADERS if response.body else ()), *response.headers)
    # spec: read.register.documented-statuses
    return {"status": response.status, "headers": headers}


async def _reply(send: Send, response: Response) -> None:
    await send({"type": "http.response.start", **_head(response)})
    body, sent = response.body, 0
    # `send` waits for a slow reader between pieces, so a large answer keeps its slot meanwhile.
    while len(body) - sent > _PIECE_BYTES:
        piece = body[sent : sent + _PIECE_BYTES]
        await send({"type": "http.response.body", "body": piece, "more_body": True})
        sent += _PIECE_BYTES
    await send({"type": "http.response.body", "body": body[sent:]})


async def _reply_to_upgrade(send: Send, response: Response) -> None:
    try:
        if response.status == 101:
            await send({"type": "websocket.accept"})
            await send({"type": "websocket.send", "text": response.body.decode()})
            await send({"type": "websocket.close", "code": 1000})
        else:
            await send({"type": "websocket.http.response.start", **_head(response)})
            await send({"type": "websocket.http.response.body", "body": response.body})
    except OSError:
        return  # ASGI's way of saying that the client has left
