"""What the checks of the listener share."""

import base64
import time
from contextlib import closing

from contextful_suite import query_message, request_message
from contextful_suite.harness.client import GREETING
from contextful_suite.harness.errors import WrongAnswer

FIRST_TITLE = "SELECT title FROM documents WHERE id = 1"
ENDLESS = (
    "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT 1 - i FROM n)"
    " SELECT sum(i) FROM n, documents"
)
BUILD_NAMES = {
    "backends": {"duckdb", "fts", "hnsw"},
    "connectors": {"m365", "s3", "wasm"},
    "faces": {"http", "eval", "otlp"},
}
REQUEST_IDS = (0, -7, 2**53 - 1, "12", "", "zażółć")
NOTIFICATION = {"jsonrpc": "2.0", "method": "notifications/initialized"}
MEBIBYTE = 1024 * 1024
CHUNKED = {"content-length": None, "transfer-encoding": "chunked"}
UPGRADE = {
    "connection": "Upgrade",
    "upgrade": "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": base64.b64encode(b"sixteen bytes!!!").decode(),
}
_POLL_SECONDS = 0.02


def started_under(variables, world, caller):
    """The caller's tools, on a server of the run's transport that has these variables."""
    if caller.transport == "stdio":
        return caller.connect(variables=variables)
    return world.listen(variables=variables).client(caller)


def eventually(seconds, expected, attempt):
    """Return the first true result of `attempt`, for a change that a server does not announce."""
    deadline = time.monotonic() + seconds
    while not (outcome := attempt()):
        if time.monotonic() > deadline:
            raise WrongAnswer(expected, f"no such answer within {seconds:g} s")
        time.sleep(_POLL_SECONDS)
    return outcome


def reply_with(status, listener, request):
    """Send raw bytes, and return the reply if it has this status.

    A server that answers without reading may have its answer overtaken by a TCP reset, so a
    connection that merely closes counts as no reply.
    """
    with closing(listener.socket()) as wire:
        wire.send(request)
        reply = wire.receive_or_close()
    return reply if reply and reply.status == status else None


def in_chunks(body, size):
    """Without the empty chunk that ends a body."""
    chunks = (body[start : start + size] for start in range(0, len(body), size))
    return b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks)


def reply_to(listener, request):
    with closing(listener.socket()) as wire:
        wire.send(request)
        return wire.receive()


def health_request(listener):
    return listener.rendered("GET", "/health")


def stream_request(listener, who, run="unseen", headers=None):
    return listener.rendered("GET", f"/runs/{run}/stream", who, {**UPGRADE, **(headers or {})})


def assorted_requests(listener, caller):
    """One for each route, and for each way in which a request ends before it reaches a tool."""
    return [
        health_request(listener),
        listener.rendered("GET", "/health?ready=hydrated"),
        listener.rendered("GET", "/nowhere", caller),
        listener.rendered("GET", listener.path, caller),
        listener.rendered("POST", "/memory/claims", caller, body=b"{}"),
        stream_request(listener, caller),
        stream_request(listener, None),
        listener.framed(None, query_message(FIRST_TITLE)),
        listener.framed("not-a-credential", query_message(FIRST_TITLE)),
        listener.framed(caller, query_message(FIRST_TITLE), {"origin": "null"}),
        listener.framed(caller, b"{not json"),
        listener.framed(caller, NOTIFICATION),
        listener.framed(caller, request_message("ping")),
        listener.framed(caller, request_message("initialize", GREETING)),
        listener.framed(caller, request_message("no/such/method")),
    ]


def quick_request(listener, caller):
    return listener.framed(caller, query_message(FIRST_TITLE))


def fill(listener, caller, slots, surplus, seconds, milliseconds):
    """Run statements in every slot until `surplus` gets a 503. Return their sockets and it.

    Nothing says when a statement has begun, and the surplus request may win its slot. So any
    statement that has been answered is replaced.
    """
    running = []

    def attempt():
        for wire in [wire for wire in running if wire.answered()]:
            running.remove(wire)
            wire.close()
        while len(running) < slots:
            running.append(listener.begin(caller, ENDLESS, max_duration_ms=int(milliseconds)))
        shed = reply_with(503, listener, surplus)
        return not any(wire.answered(_POLL_SECONDS) for wire in running) and shed

    return running, eventually(seconds, f"503 while {slots} statements run", attempt)


def names_in(document):
    """The names of backends, connectors and faces at any depth, since no shape is binding."""
    if isinstance(document, dict):
        document = list(document.values())
    if isinstance(document, list):
        return {name for item in document for name in names_in(item)}
    return {name for names in BUILD_NAMES.values() for name in names if name == document}
