"""The stdio transport: one message per line, under the credential that the server started with.

The next line is read once a call is answered, so quick calls come back in order. A call that runs
long is left to its thread, so that it can be overtaken or cancelled.
"""

import os
import select
import sys
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import BinaryIO

from contextful_ref.face import messages
from contextful_ref.read.interruption import Interruption

Answerer = Callable[[messages.Message, Interruption], bytes]

MAX_CONCURRENT_CALLS = 16
_LONG_CALL_SECONDS = 0.1


def serve(answer: Answerer) -> None:
    """Serve standard input until it ends."""
    # Whatever else prints, such as the engine, goes to stderr instead of into the protocol.
    # spec: read.protocol.stdout-is-protocol
    output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    _Server(answer, os.fdopen(os.dup(sys.stdin.fileno()), "rb"), output).run()


class _Server:
    def __init__(self, answer: Answerer, source: BinaryIO, output: BinaryIO) -> None:
        self._answer = answer
        self._source = source
        self._output = output
        self._writing = threading.Lock()
        self._threads = ThreadPoolExecutor(MAX_CONCURRENT_CALLS)
        self._running: dict[Future[None], tuple[messages.RequestId, Interruption]] = {}

    def run(self) -> None:
        try:
            while line := self._source.readline(messages.MAX_MESSAGE_BYTES + 1):
                self._receive(line)
                if not self._wait_until_fewer_than(MAX_CONCURRENT_CALLS):
                    return
            # spec: read.protocol.end-of-input
            self._wait_until_fewer_than(1)
        finally:
            self._cancel(lambda request_id: True)
            self._threads.shutdown()

    def _receive(self, line: bytes) -> None:
        try:
            message = self._decode(line)
        except messages.ProtocolError as error:
            self._write(error.answer)
            return
        if message is None:
            return
        # spec: read.protocol.notification-unanswered
        if message.id is None:
            self._cancel(message.cancels)
        else:
            stop = Interruption()
            call = self._threads.submit(self._respond, message, stop)
            self._running[call] = message.id, stop
            wait([call], _LONG_CALL_SECONDS)

    def _wait_until_fewer_than(self, calls: int) -> bool:
        """Wait for running calls to end. False if the client leaves first."""
        while True:
            for call in [each for each in self._running if each.done()]:
                del self._running[call]
                call.result()  # raises if its answer could not be written
            if len(self._running) < calls:
                return True
            if self._client_is_gone():
                return False
            wait(self._running, _LONG_CALL_SECONDS, FIRST_COMPLETED)

    def _decode(self, line: bytes) -> messages.Message | None:
        if len(line) > messages.MAX_MESSAGE_BYTES and not line.endswith(b"\n"):
            while line and not line.endswith(b"\n"):
                line = self._source.readline(messages.MAX_MESSAGE_BYTES)
            limit = messages.MAX_MESSAGE_BYTES
            raise messages.ProtocolError(
                messages.INVALID_REQUEST, f"a message has {limit} bytes at most"
            )
        # spec: read.protocol.blank-lines
        if line.isspace():
            return None
        return messages.decode(line)

    def _respond(self, request: messages.Message, stop: Interruption) -> None:
        answer = self._answer(request, stop)
        if not stop.cancelled:
            self._write(answer)

    def _cancel(self, chosen: Callable[[messages.RequestId], bool]) -> None:
        for request_id, stop in self._running.values():
            if chosen(request_id):
                stop.cancel()

    def _write(self, answer: bytes) -> None:
        with self._writing, suppress(BrokenPipeError):
            # spec: read.protocol.line-framing
            self._output.write(answer + b"\n")
            self._output.flush()

    def _client_is_gone(self) -> bool:
        """Whether the other end of standard output has been closed."""
        if not hasattr(select, "poll"):
            return False
        poller = select.poll()
        poller.register(self._output, select.POLLERR)
        return bool(poller.poll(0))
