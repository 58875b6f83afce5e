"""The stdio transport: one message per line, under the credential that the server started with.

The thread that reads a request also answers it, so quick calls cost no hand-over and come back
in order. When a call runs long, another thread takes over the reading.
"""

import os
import select
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from contextful_ref.face import messages
from contextful_ref.read.interruption import Interruption

Answerer = Callable[[messages.Message, Interruption], bytes]

MAX_CONCURRENT_CALLS = 16
_PATIENCE_SECONDS = 0.1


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
        self._state = threading.Lock()
        self._busy = threading.Event()
        self._running: dict[Interruption, messages.RequestId] = {}
        self._holding_up_input: Interruption | None = None
        self._ended = threading.Event()

    def run(self) -> None:
        self._start_reader()
        try:
            while not self._ended.is_set():
                self._relieve_a_busy_reader()
            # spec: read.protocol.end-of-input
            while self._running and not self._client_is_gone():
                time.sleep(0.002)
        finally:
            self._cancel(lambda request_id: True)
            while self._running:
                time.sleep(0.002)

    def _start_reader(self) -> None:
        threading.Thread(target=self._read, daemon=True).start()

    def _relieve_a_busy_reader(self) -> None:
        self._busy.wait()
        self._busy.clear()
        call = self._holding_up_input
        self._ended.wait(_PATIENCE_SECONDS)
        with self._state:
            if call is None or call is not self._holding_up_input:
                return
            if len(self._running) < MAX_CONCURRENT_CALLS:
                self._holding_up_input = None
                self._start_reader()
            elif self._client_is_gone():
                self._ended.set()
            else:
                self._busy.set()

    def _read(self) -> None:
        while line := self._source.readline(messages.MAX_MESSAGE_BYTES + 1):
            try:
                message = self._decode(line)
            except messages.ProtocolError as error:
                self._write(error.answer)
                continue
            if message is None:
                continue
            # spec: read.protocol.notification-unanswered
            if message.id is None:
                self._cancel(message.cancels)
            elif not self._run(message, message.id):
                return
        self._ended.set()
        self._busy.set()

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

    def _run(self, request: messages.Message, request_id: messages.RequestId) -> bool:
        """Answer a request, and tell whether this thread is still the one that reads."""
        stop = Interruption()
        with self._state:
            self._running[stop] = request_id
            self._holding_up_input = stop
        self._busy.set()
        answer = self._answer(request, stop)
        if not stop.cancelled:
            self._write(answer)
        with self._state:
            del self._running[stop]
            if self._holding_up_input is not stop:
                return False
            self._holding_up_input = None
            return True

    def _cancel(self, chosen: Callable[[messages.RequestId], bool]) -> None:
        with self._state:
            for stop, request_id in self._running.items():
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
