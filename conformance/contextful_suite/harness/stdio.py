"""JSON-RPC over a child's standard streams, one message to a line."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from contextful_suite.harness.answers import Json, parse_json
from contextful_suite.harness.errors import TargetBroke
from contextful_suite.harness.output import Output
from contextful_suite.harness.process import Host, Launch
from contextful_suite.harness.transcript import Exchange

INTERNAL_ERROR = -32603
MOST_UNASKED_MESSAGES = 1000


class StdioConnection:
    """One server process. `request` is the framed way in; the rest is for checks of framing."""

    def __init__(self, host: Host, launch: Launch) -> None:
        self.child = host.start(launch)
        self._transcript = host.transcript
        self._ids = itertools.count(1)
        self._exchange = Exchange("", str(self.child.launch), self.child.stderr)
        self.broken = False

    @property
    def alive(self) -> bool:
        return not self.broken and self.child.status is None

    def request(self, method: str, params: Any = None) -> Json:
        """Send one request and return its whole response."""
        request_id = next(self._ids)
        message = {"jsonrpc": "2.0", "id": request_id, "method": method}
        self.send(message if params is None else {**message, "params": params})
        response = self.receive()
        # A null id is JSON-RPC's way to refuse a request that could not be read.
        if response["id"] != request_id and not (response["id"] is None and "error" in response):
            with self._discarding_on_failure():
                raise TargetBroke(f"the target answered request {request_id} under another id")
        return response

    def notify(self, method: str) -> None:
        self.send({"jsonrpc": "2.0", "method": method})

    def send(self, message: Any) -> None:
        """Send bytes as they are, text as one line, and anything else as one line of JSON."""
        if not isinstance(message, bytes):
            line = message if isinstance(message, str) else json.dumps(message, ensure_ascii=False)
            # A lone surrogate has no UTF-8 form; this turns it into its JSON escape.
            message = line.encode(errors="backslashreplace") + b"\n"
        sent = message.decode(errors="backslashreplace")
        self._exchange = Exchange(sent, self._exchange.process, self.child.stderr)
        self._transcript.exchanges.append(self._exchange)
        self.child.write(message)

    def receive(self) -> Json:
        """Return the next response, passing over messages that the server sends unasked."""
        deadline = self.child.deadline()
        with self._discarding_on_failure():
            for _ in range(MOST_UNASKED_MESSAGES):
                line = self._read_line(deadline)
                message = _parse_message(line) if line.strip() else None
                if message and "method" not in message:
                    return _verify_response(message)
            raise TargetBroke("the target flooded stdout with lines that answer nothing")

    def read_line(self) -> bytes:
        """Return the next line of stdout unverified, with its line ending."""
        with self._discarding_on_failure():
            return self._read_line(self.child.deadline())

    def finish(self) -> Output:
        """End the input and wait for the exit. The output holds what was not yet read."""
        self.child.close_input()
        return Output.of(self.child, self._exchange)

    def close(self) -> None:
        self.child.stop()

    def _read_line(self, deadline: float) -> bytes:
        line = self.child.read_line(deadline)
        self._exchange.received = line.decode(errors="backslashreplace")
        return line

    @contextmanager
    def _discarding_on_failure(self) -> Iterator[None]:
        # Once the stream is out of step, a later answer could be taken for another request's.
        try:
            yield
        except BaseException:
            self.broken = True
            self.child.kill()
            raise


def _parse_message(line: bytes) -> Json:
    try:
        message = parse_json(line)
    except ValueError:
        raise TargetBroke("the target wrote junk on stdout: a line that is not JSON") from None
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
        raise TargetBroke("the target wrote junk on stdout: JSON that is not JSON-RPC 2.0")
    return message


def _verify_response(message: Json) -> Json:
    if "id" not in message or ("result" in message) == ("error" in message):
        raise TargetBroke("the target's response needs an `id`, and `result` or else `error`")
    if "error" in message:
        if not isinstance(message["error"], dict):
            raise TargetBroke("the target's JSON-RPC `error` is not an object")
        if message["error"].get("code") == INTERNAL_ERROR:
            raise TargetBroke(f"the target reported an internal error ({INTERNAL_ERROR})")
    return message
