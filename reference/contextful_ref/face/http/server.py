"""The listening process: its socket, its signals and its drain."""

import asyncio
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

import uvicorn

from contextful_ref.base.errors import ContextfulError
from contextful_ref.face.http.app import Application
from contextful_ref.face.http.connection import Connection

# spec: read.register.drain-unfinished
DRAIN_SECONDS = 20
# Longer than clients and proxies keep an idle connection, so that it is they who close it.
_IDLE_SECONDS = 75
_POLL_SECONDS = 0.005


def serve(application: Application, host: str, port: int) -> None:
    """Serve until a signal has come and the accepted requests are answered."""
    config = uvicorn.Config(
        application,
        interface="asgi3",
        http=Connection,
        ws=_websocket,  # type: ignore[arg-type]
        ws_max_size=1024,
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
    )
    listener = _bind(host, port)
    authority = f"[{host}]" if ":" in host else host
    url = f"http://{authority}:{listener.getsockname()[1]}/mcp"
    _Server(config, application, url).run([listener])


def _bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise ContextfulError(f"cannot listen on port {port} of `{host}`: {error}") from None
    # A head and its body are two writes, and the second must not wait for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _websocket(**arguments: Any) -> asyncio.Protocol:
    """Few servers ever see a WebSocket, so the library is loaded by the first."""
    from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

    return WebSocketsSansIOProtocol(**arguments)


class _Server(uvicorn.Server):
    """Uvicorn's own shutdown stops listening; a drain goes on listening, to answer 503."""

    def __init__(self, config: uvicorn.Config, application: Application, url: str) -> None:
        super().__init__(config)
        self._application = application
        self._url = url
        self._deadline = 0.0
        self._wake: Callable[[], object] = lambda: None

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if not self._application.draining:
            self._deadline = time.monotonic() + DRAIN_SECONDS
        elif sig == signal.SIGINT:
            self._deadline = 0.0  # a second Ctrl-C will not wait
        self._application.draining = True
        self._wake()

    async def main_loop(self) -> None:
        loop, signalled = asyncio.get_running_loop(), asyncio.Event()
        self._wake = lambda: loop.call_soon_threadsafe(signalled.set)
        housekeeping = loop.create_task(super().main_loop())
        print(f"listening on {self._url}", file=sys.stderr, flush=True)
        if not self._application.draining:
            await signalled.wait()
        self._wake = lambda: None
        # spec: read.register.stop-drain
        await self._wait_for(lambda: self._application.in_flight)
        housekeeping.cancel()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.close()
        # A connection lasts until the end of its answer has left the process.
        await self._wait_for(lambda: len(self.server_state.connections))

    async def _wait_for(self, unfinished: Callable[[], int]) -> None:
        while count := unfinished():
            if time.monotonic() >= self._deadline:
                print(f"dropped {count} unfinished request(s)", file=sys.stderr, flush=True)
                # An orderly exit would wait on the statements that are being given up.
                # spec: read.register.drain-unfinished
                os._exit(1)
            await asyncio.sleep(_POLL_SECONDS)
