"""A raw client for servers on stdio. An SDK would add more time than the fastest answers take."""

import json
import os
import re
import select
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from benchmarks import BenchmarkError
from benchmarks.programs import Command

PATIENCE_SECONDS = 120
HANDSHAKE: dict[str, Any] = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "contextful-benchmark", "version": "1"},
}


class Pipe:
    """A running program, spoken to in lines."""

    def __init__(self, command: Command, process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
        assert process.stdin
        assert process.stdout
        self._command, self._log = command, log
        self._input, self._output = process.stdin, process.stdout.fileno()
        self._unread = bytearray()
        self._status = Path(f"/proc/{process.pid}/status")

    def peak_megabytes(self) -> int | None:
        """The most memory that it has held, where the system tells."""
        found = self._status.exists() and re.search(r"VmHWM:\s*(\d+)", self._status.read_text())
        return int(found[1]) // 1000 if found else None

    def write(self, line: bytes) -> None:
        try:
            self._input.write(line)
        except BrokenPipeError:
            raise self._failure("closed its input") from None

    def read(self) -> bytes:
        while (end := self._unread.find(b"\n")) < 0:
            if not select.select([self._output], [], [], PATIENCE_SECONDS)[0]:
                raise self._failure(f"said nothing for {PATIENCE_SECONDS} s")
            chunk = os.read(self._output, 2**16)
            if not chunk:
                raise self._failure("ended without answering")
            self._unread += chunk
        line = bytes(self._unread[:end])
        del self._unread[: end + 1]
        return line

    def _failure(self, what: str) -> BenchmarkError:
        self._log.seek(0)
        stderr = self._log.read().decode(errors="replace")[-2000:]
        return BenchmarkError(f"`{self._command}` {what}:\n{stderr}")


@contextmanager
def launch(command: Command) -> Iterator[Pipe]:
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command.words,
            cwd=command.folder,
            env=command.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
        ) as process,
    ):
        try:
            yield Pipe(command, process, log)
        finally:
            process.kill()


class StdioClient:
    """An MCP session, with its handshake done."""

    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self._last_id = 0
        self._request("initialize", HANDSHAKE)
        pipe.write(encode_message({"method": "notifications/initialized"}))

    def call(self, tool: str, arguments: Mapping[str, Any]) -> tuple[float, dict[str, Any]]:
        """Return the seconds until the answer's last byte, and the tool's result."""
        return self._request("tools/call", {"name": tool, "arguments": arguments})

    def _request(self, method: str, params: Mapping[str, Any]) -> tuple[float, dict[str, Any]]:
        self._last_id += 1
        request = encode_message({"id": self._last_id, "method": method, "params": params})
        started = time.perf_counter()
        self._pipe.write(request)
        while True:
            line = self._pipe.read()
            seconds = time.perf_counter() - started
            message = json.loads(line)
            if message.get("id") == self._last_id:
                break
        if "error" in message or message["result"].get("isError"):
            raise BenchmarkError(f"{request.decode()}was refused: {line.decode()[:2000]}")
        return seconds, message["result"]


def encode_message(message: Mapping[str, Any]) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
