"""One TCP connection to a listener, for what an HTTP client will not do."""

import http.client
import io
import itertools
import select
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from contextful_suite.harness.canaries import TakeOff, Watch
from contextful_suite.harness.errors import TargetBroke
from contextful_suite.harness.journal import JOURNAL
from contextful_suite.harness.reply import Reply
from contextful_suite.harness.transcript import Exchange
from contextful_suite.harness.web import authority, capped, describe, within

_numbers = itertools.count(1)


def noting_connection(address: tuple[str, int]) -> Callable[..., None]:
    """Journal a new connection, and return what journals the rest of it."""
    note = partial(JOURNAL.note_socket, next(_numbers))
    note("connect", authority(address))
    return note


class _Stream(io.BufferedReader):
    """Lent to each `HTTPResponse`, which would close it with the next one's bytes inside."""

    def close(self) -> None:
        pass

    def makefile(self, _mode: str) -> "_Stream":
        return self


class Wire:
    def __init__(
        self,
        address: tuple[str, int],
        seconds: float,
        exchange: Exchange,
        watch: Watch,
        take_off: TakeOff,
    ) -> None:
        self._watch = watch
        self._take_off = take_off
        self._unanswered = ""
        self._inspect = watch("")
        self._seconds = seconds
        self._exchange = exchange
        self._note = noting_connection(address)
        try:
            self.socket = socket.create_connection(address, seconds)
        except OSError as error:
            raise TargetBroke(f"the target accepted no connection: {error}") from None
        self._input = self.socket.makefile("rb", buffering=0)
        self._stream: Any = _Stream(self._input)

    def send(self, data: bytes) -> None:
        text = data.decode(errors="backslashreplace")
        self._exchange.sent += text
        self._unanswered += text
        self._inspect = self._watch(self._unanswered)
        self._note("send", data)
        # A server may answer and close before it has read everything; `receive` finds out.
        with suppress(OSError):
            self.socket.sendall(data)

    def answered(self, seconds: float = 0) -> bool:
        """Whether the server has written or closed, or does so within `seconds`."""
        return bool(select.select([self.socket], [], [], seconds)[0])

    def receive(self) -> Reply:
        """Return the next response."""
        reply = self.receive_or_close()
        if reply is None:
            raise TargetBroke("the target closed the connection before answering")
        return reply

    def receive_or_close(self) -> Reply | None:
        """Return the next response, or None if the server closes the connection instead."""
        reply = within(self._seconds, self._read_response)
        self._note("receive", f"{reply.status} {reply.text}" if reply else "closed")
        self._hear("closed" if reply is None else describe(reply))
        self._unanswered = ""
        return reply and replace(reply, body=self._take_off(reply.body))

    def read(self, count: int) -> bytes:
        """Return `count` bytes unverified, or fewer if the server closes first."""
        data: bytes = within(self._seconds, lambda: self._stream.read(count))
        self._hear(data.decode(errors="backslashreplace"))
        return data

    def close(self) -> None:
        """Hang up."""
        if self.socket.fileno() >= 0:
            self._note("hang_up")
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self._input.close()
        self.socket.close()

    def _hear(self, text: str) -> None:
        self._exchange.received += text
        self._inspect(text)

    def _read_response(self) -> Reply | None:
        import httpx

        response = http.client.HTTPResponse(self._stream)
        try:
            response.begin()
            body = capped(iter(lambda: response.read(1 << 16), b""))
        except ConnectionError:
            return None
        except http.client.HTTPException as error:
            raise TargetBroke(f"the target wrote junk in place of HTTP: {error!r}") from None
        if response.length:
            raise TargetBroke("the target closed the connection in the middle of a body")
        return Reply(response.status, httpx.Headers(response.getheaders(), "latin-1"), body)
