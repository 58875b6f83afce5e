"""A raw keep-alive client for servers on HTTP. A library would cost as much as a fast answer."""

import json
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import BenchmarkError
from benchmarks.answers import Answer
from benchmarks.programs import Command
from benchmarks.stdio import HANDSHAKE, PATIENCE_SECONDS, encode_message

LOOPBACK = "127.0.0.1"

# What each server prints once it has bound its port.
_LISTENING = re.compile(rb"(?:listening|running) on http://127\.0\.0\.1:(\d+)\D")


class Running(NamedTuple):
    port: int
    pid: int
    log: Path


@dataclass(frozen=True)
class HttpServer:
    name: str
    command: Command
    tool: str
    headers: Mapping[str, str] = field(default_factory=dict)

    @contextmanager
    def listening(self) -> Iterator[int]:
        with self.running() as running:
            yield running.port

    @contextmanager
    def running(self) -> Iterator[Running]:
        """Run the server until it says which port it has bound."""
        with (
            tempfile.NamedTemporaryFile() as log,
            subprocess.Popen(
                self.command.words,
                cwd=self.command.folder,
                env=self.command.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            ) as process,
        ):
            try:
                deadline = time.monotonic() + PATIENCE_SECONDS
                while not (found := _LISTENING.search(said := Path(log.name).read_bytes())):
                    if process.poll() is not None or time.monotonic() > deadline:
                        tail = said.decode(errors="replace")[-2000:]
                        raise BenchmarkError(f"`{self.command}` did not listen:\n{tail}")
                    time.sleep(0.02)
                yield Running(int(found[1]), process.pid, Path(log.name))
            finally:
                process.terminate()

    @contextmanager
    def client(self, port: int) -> Iterator["HttpClient"]:
        with socket.create_connection((LOOPBACK, port), PATIENCE_SECONDS) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client = HttpClient(self, connection)
            try:
                yield client
            finally:
                client.close()


class HttpClient:
    """An MCP session on one connection, with its handshake done."""

    def __init__(self, server: HttpServer, connection: socket.socket) -> None:
        self._server = server
        self._connection = connection
        self._stream = connection.makefile("rb")
        self._last_id = 0
        self._headers = {
            "Host": f"{LOOPBACK}:{connection.getpeername()[1]}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            **server.headers,
        }
        _, headers, _ = self._post({"id": 0, "method": "initialize", "params": HANDSHAKE})
        self._headers["MCP-Protocol-Version"] = HANDSHAKE["protocolVersion"]
        if session := headers.get(b"mcp-session-id"):
            self._headers["Mcp-Session-Id"] = session.decode()
        self._post({"method": "notifications/initialized"})

    def close(self) -> None:
        self._stream.close()

    def send(self, sql: str) -> tuple[float, bytes]:
        """Return the seconds until the answer's last byte, and its body, still undecoded."""
        self._last_id += 1
        call = {"name": self._server.tool, "arguments": {"sql": sql}}
        seconds, _, body = self._post({"id": self._last_id, "method": "tools/call", "params": call})
        return seconds, body

    def ask(self, sql: str) -> tuple[float, Answer]:
        seconds, body = self.send(sql)
        return seconds, decode_answer(body)

    def _post(self, message: Mapping[str, Any]) -> tuple[float, dict[bytes, bytes], bytes]:
        content = encode_message(message)
        head = "".join(f"{name}: {value}\r\n" for name, value in self._headers.items())
        request = f"POST /mcp HTTP/1.1\r\n{head}Content-Length: {len(content)}\r\n\r\n".encode()
        started = time.perf_counter()
        self._connection.sendall(request + content)
        status = self._stream.readline()
        headers = {}
        while line := self._stream.readline().strip():
            name, _, value = line.partition(b":")
            headers[name.lower()] = value.strip()
        body = self._stream.read(int(headers.get(b"content-length", 0)))
        seconds = time.perf_counter() - started
        if not status.startswith(b"HTTP/1.1 20") or b"transfer-encoding" in headers:
            raise BenchmarkError(
                f"{self._server.name} sent no success of a stated length: {status!r} {body[:500]!r}"
            )
        return seconds, headers, body


def decode_answer(body: bytes) -> Answer:
    message = json.loads(body)
    if "error" in message or message["result"].get("isError"):
        raise BenchmarkError(f"a statement was refused: {body.decode()[:2000]}")
    return Answer.from_json(json.loads(message["result"]["content"][0]["text"]))


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])
