"""One connection's limits, which an ASGI application is too far from the socket to keep.

Uvicorn alone would buffer a head of any size, and wait for ever on a client that stops half-way
through sending or reading.
"""

import asyncio
from http import HTTPStatus

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from contextful_ref.face.http.exchange import problem
from contextful_ref.face.messages import MAX_MESSAGE_BYTES

MAX_HEAD_BYTES = 64 * 1024
CLIENT_TIMEOUT_SECONDS = 30.0
# The rest of a refused body is thrown away as it comes, because closing on a client that is still
# sending can cost it the answer. Past this much the connection is closed all the same.
_MAX_DISCARDED_BYTES = 16 * MAX_MESSAGE_BYTES


class Connection(HttpToolsProtocol):
    _received = 0  # bytes of the request that is arriving
    _in_head = True
    _incomplete = False
    _sending_timer: asyncio.TimerHandle | None = None
    _reading_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._unanswered: list[RequestResponseCycle] = []
        self._await_request()

    def data_received(self, data: bytes) -> None:
        room = MAX_HEAD_BYTES - self._received
        if self._in_head and len(data) > room:
            if room > 0:
                self.data_received(data[:room])
            if self._in_head and self._received >= MAX_HEAD_BYTES:
                self._refuse(431, f"a request's head has {MAX_HEAD_BYTES} bytes at most")
            elif self.transport.get_protocol() is self and not self.transport.is_closing():
                self.data_received(data[room:])
            return
        self._received += len(data)
        self._incomplete = True
        super().data_received(data)
        if self._received > _MAX_DISCARDED_BYTES:
            self.transport.close()
        elif self._incomplete and self._sending_timer is None:
            self._await_request()

    def on_message_begin(self) -> None:
        self._incomplete = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._in_head = False
        super().on_headers_complete()
        self._unanswered = [
            cycle
            for cycle in (*self._unanswered, self.cycle)
            if cycle and not cycle.response_complete
        ]

    def on_message_complete(self) -> None:
        self._received, self._in_head, self._incomplete = 0, True, False
        _cancel(self._sending_timer)
        self._sending_timer = None
        super().on_message_complete()

    def pause_writing(self) -> None:
        self._reading_timer = self.loop.call_later(CLIENT_TIMEOUT_SECONDS, self.transport.abort)
        super().pause_writing()

    def resume_writing(self) -> None:
        _cancel(self._reading_timer)
        super().resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        _cancel(self._sending_timer)
        _cancel(self._reading_timer)
        # Of pipelined requests, uvicorn tells only the last, though it is the first that runs.
        for cycle in self._unanswered:
            cycle.disconnected = True
            cycle.message_event.set()
        super().connection_lost(exc)

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "the request is not well-formed HTTP")

    def _await_request(self) -> None:
        self._sending_timer = self.loop.call_later(CLIENT_TIMEOUT_SECONDS, self._give_up)

    def _give_up(self) -> None:
        if any(not (cycle.more_body or cycle.response_complete) for cycle in self._unanswered):
            self._await_request()  # an earlier request is still being answered
        elif self._received:
            self._refuse(408, f"a request must arrive within {CLIENT_TIMEOUT_SECONDS:.0f} seconds")
        else:
            self.transport.close()

    def _refuse(self, status: int, message: str) -> None:
        answered = not self._in_head and self.cycle is not None and self.cycle.response_started
        if not answered and not self.transport.is_closing():
            body = problem(status, message).body
            head = (
                f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nconnection: close\r\n"
                f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
            )
            self.transport.write(head.encode() + body)
        for cycle in self._unanswered:
            cycle.disconnected = True
        self.transport.close()


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer is not None:
        timer.cancel()
