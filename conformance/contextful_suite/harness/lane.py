"""One request, posted again and again on one connection, without an HTTP client's cost."""

import socket
import time
from collections.abc import Mapping

import httptools

from contextful_suite.harness.errors import TargetBroke
from contextful_suite.harness.web import authority


class Lane:
    """The connection is kept where the server allows it, and otherwise opened again."""

    def __init__(
        self,
        address: tuple[str, int],
        path: str,
        headers: Mapping[str, str],
        body: bytes,
        seconds: float,
    ) -> None:
        self._address = address
        fields = {"Host": authority(address), "Content-Length": len(body), **headers}
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self._head = f"POST {path} HTTP/1.1\r\n{lines}".encode()
        self._body = body
        self._seconds = seconds
        self._socket: socket.socket | None = None
        self._status: int | None = None

    def post(self, further_header: str) -> None:
        try:
            if self._socket is None:
                self._socket = socket.create_connection(self._address, self._seconds)
                self._parser = httptools.HttpResponseParser(self)
            self._socket.sendall(
                b"%s%s\r\n\r\n%s" % (self._head, further_header.encode(), self._body)
            )
        except OSError as error:
            raise TargetBroke(f"the target took no request: {error!r}") from None

    def status(self) -> int:
        """Wait for the answer to the last request."""
        assert self._socket is not None
        self._status, self._is_complete, self._is_kept = None, False, False
        deadline = time.monotonic() + self._seconds
        try:
            while not self._is_complete and (piece := self._socket.recv(1 << 16)):
                self._parser.feed_data(piece)
                if time.monotonic() > deadline:
                    raise TimeoutError
        except (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            raise TargetBroke(f"the target gave no HTTP response: {error!r}") from None
        # A body that has no stated length ends with its connection.
        if self._status is None:
            raise TargetBroke("the target closed the connection before answering")
        if not self._is_kept:
            self.close()
        return self._status

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
        self._socket = None

    def on_message_complete(self) -> None:
        self._is_complete = self._parser.get_status_code() >= 200
        self._is_kept = self._is_complete and self._parser.should_keep_alive()

    def on_headers_complete(self) -> None:
        self._status = self._parser.get_status_code()
