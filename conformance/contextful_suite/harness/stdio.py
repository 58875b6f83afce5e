"""JSON-RPC over a child's standard streams, one message to a line."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from contextful_suite.harness.answers import Json
from contextful_suite.harness.canaries import TakeOff, Watch, as_it_came, unwatched
from contextful_suite.harness.errors import Leak, TargetBroke
from contextful_suite.harness.jsonrpc import (
    encode,
    parse_message,
    request_message,
    verify_id,
    verify_response,
)
from contextful_suite.harness.output import Output
from contextful_suite.harness.process import Host, Launch
from contextful_suite.harness.transcript import Exchange

MOST_UNASKED_MESSAGES = 1000


class StdioConnection:
    """One server process. `request` is the framed way in; the rest is for checks of framing."""

    def __init__(
        self,
        host: Host,
        launch: Launch,
        watch: Watch = unwatched,
        take_off: TakeOff = as_it_came,
    ) -> None:
        self.child = host.start(launch)
        self._watch, self._inspect = watch, watch("")
        self._take_off = take_off
        self._transcript = host.transcript
        self.check_message = host.claim.check_message
        self._ids = itertools.count(1)
        self._exchange = Exchange("", str(self.child.launch), self.child.stderr)
        self.broken = False

    @property
    def alive(self) -> bool:
        return not self.broken and self.child.status is None

    def request(self, method: str, params: Any = None) -> Json:
        """Send one request and return its whole response."""
        request_id = next(self._ids)
        self.send(request_message(method, params, request_id))
        with self._discarding_on_failure():
            return verify_id(self.receive(), request_id)

    def notify(self, method: str) -> None:
        self.send({"jsonrpc": "2.0", "method": method})

    def send(self, message: Any) -> None:
        """Send bytes as they are, text as one line, and anything else as one line of JSON."""
        self.check_message(message)
        if not isinstance(message, bytes):
            message = encode(message) + b"\n"
        sent = message.decode(errors="backslashreplace")
        self._exchange = Exchange(sent, self._exchange.process, self.child.stderr)
        self._transcript.exchanges.append(self._exchange)
        self._inspect = self._watch(sent)
        self.child.write(message)

    def receive(self) -> Json:
        """Return the next response, passing over messages that the server sends unasked."""
        deadline = self.child.deadline()
        with self._discarding_on_failure():
            for _ in range(MOST_UNASKED_MESSAGES):
                line = self._read_line(deadline)
                message = parse_message(line, "on stdout") if line.strip() else None
                if message and "method" not in message:
                    return verify_response(message)
            raise TargetBroke("the target flooded stdout with lines that answer nothing")

    def read_line(self) -> bytes:
        """Return the next line of stdout unverified, with its line ending."""
        with self._discarding_on_failure():
            return self._read_line(self.child.deadline())

    def finish(self) -> Output:
        """End the input and wait for the exit. The output holds what was not yet read."""
        self.child.close_input()
        output = Output.of(self.child, self._exchange)
        self._inspect(output.stdout)
        return replace(output, stdout=self._take_off(output.stdout.encode()).decode())

    def close(self) -> None:
        self.child.stop()

    def _read_line(self, deadline: float) -> bytes:
        line = self.child.read_line(deadline)
        self._exchange.received = line.decode(errors="backslashreplace")
        self._inspect(self._exchange.received)
        return self._take_off(line)

    @contextmanager
    def _discarding_on_failure(self) -> Iterator[None]:
        # Once the stream is out of step, a later answer could be taken for another request's.
        try:
            yield
        except Leak:
            raise
        except BaseException:
            self.broken = True
            self.child.kill()
            raise
