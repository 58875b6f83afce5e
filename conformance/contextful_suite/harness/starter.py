"""Runs a verb through a provisioner's `starter` socket, which spares it a process of its own."""

import os
import select
import signal
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

ACCEPTED = b"+"
_SOON_MILLISECONDS = 100


@dataclass(frozen=True)
class Starter:
    address: str
    command: tuple[str, ...]
    """The words for which it stands."""

    def start(
        self, command: Sequence[str], directory: Path, variables: Mapping[str, str], seconds: float
    ) -> "Started | None":
        """None if the command is another one, or the starter declines it."""
        arguments = command[len(self.command) :]
        assignments = (f"{name}={value}" for name, value in variables.items())
        fields = [str(directory), str(len(arguments)), *arguments, *assignments]
        request = os.fsencode("\0".join(fields))
        if tuple(command[: len(self.command)]) != self.command or request.count(0) >= len(fields):
            return None
        started = Started()
        try:
            if started.is_accepted(self.address, request, seconds):
                return started
        except OSError:
            pass
        started.close()
        return None


class Started:
    """As much of a `Popen` as `Child` uses."""

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        pipes = [os.pipe() for _ in range(3)]
        self.stdin = os.fdopen(pipes[0][1], "wb")
        self.stdout, self.stderr = (os.fdopen(ours, "rb", 0) for ours, _ in pipes[1:])
        self._theirs = (pipes[0][0], pipes[1][1], pipes[2][1])

    def is_accepted(self, address: str, request: bytes, seconds: float) -> bool:
        try:
            self._socket.settimeout(seconds)
            self._socket.connect(address)
            socket.send_fds(self._socket, [len(request).to_bytes(4)], self._theirs)
        finally:
            for descriptor in self._theirs:
                os.close(descriptor)
        self._socket.sendall(request)
        answer = self._socket.recv(1)
        self._socket.settimeout(None)
        return answer == ACCEPTED

    def ends_soon(self) -> bool:
        """Whether the status has come and both outputs are closed, after a short wait for that."""
        # With no event asked for, a poll still tells of a hang-up.
        for stream, event in ((self._socket, select.POLLIN), (self.stdout, 0), (self.stderr, 0)):
            poller = select.poll()
            poller.register(stream, event)
            if not poller.poll(_SOON_MILLISECONDS):
                return False
        return True

    def send_signal(self, number: int) -> None:
        with suppress(OSError):
            self._socket.send(bytes([number]))

    def wait(self) -> int:
        """The exit status. A starter that goes without giving one has taken the verb with it."""
        with self._socket, suppress(OSError, ValueError):
            return int(self._socket.recv(16))
        return -signal.SIGKILL

    def close(self) -> None:
        for each in (self._socket, self.stdin, self.stdout, self.stderr):
            each.close()
