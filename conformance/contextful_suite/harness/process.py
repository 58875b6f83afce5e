"""Child processes that can neither stall the run, nor fill its memory, nor outlive it."""

import itertools
import os
import queue
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from contextful_suite.harness.claim import Claim
from contextful_suite.harness.errors import TargetBroke
from contextful_suite.harness.journal import JOURNAL
from contextful_suite.harness.transcript import Transcript

DEADLINE_SECONDS = 10.0
GRACE_SECONDS = 1.0
OUTPUT_CAP_BYTES = 32 * 1024 * 1024
KEPT_STDERR_BYTES = 256 * 1024


@dataclass(frozen=True)
class Launch:
    """How to start a process. `variables` are added to the kit's own environment."""

    command: tuple[str, ...]
    directory: Path
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    temporary_folder: str | None = None

    def adding(self, variables: Mapping[str, str] | None) -> "Launch":
        return replace(self, variables={**self.variables, **(variables or {})})

    def environment(self) -> dict[str, str]:
        # The user's own credential or issuer must not reach a world.
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith("CONTEXTFUL_")
        }
        if self.temporary_folder:
            inherited["TMPDIR"] = self.temporary_folder
        return {**inherited, **self.variables}

    def begin(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            self.command,
            cwd=self.directory,
            env=self.environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )

    def __str__(self) -> str:
        assignments = [f"{name}={shlex.quote(value)}" for name, value in self.variables.items()]
        words = " ".join([*assignments, shlex.join(self.command)])
        return f"cd {shlex.quote(str(self.directory))} && {words}"


class Child:
    """A running process. Threads serve its pipes, so that every wait here has a deadline."""

    def __init__(self, launch: Launch, seconds: float, note: Callable[..., None]) -> None:
        self.launch = launch
        self._note = note
        self.seconds = seconds
        self.status: int | None = None
        self._stdout = bytearray()
        self._stderr = bytearray()
        self._open_pipes = 2
        self._changed = threading.Condition()
        self._input: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        try:
            self._process = launch.begin()
        except (OSError, ValueError) as error:
            raise TargetBroke(f"the target could not be started: {error}") from None
        # Most verbs are given no input, and so need no thread to feed it.
        self._unfed = [cast(IO[bytes], self._process.stdin)]
        _in_background(self._drain, self._process.stdout, self._stdout)
        _in_background(self._drain, self._process.stderr, self._stderr)
        _in_background(self._reap)

    def write(self, data: bytes) -> None:
        self._note("write", data)
        if data:
            self._input.put(data)
            with suppress(IndexError):
                _in_background(self._feed, self._unfed.pop())

    def close_input(self) -> None:
        self._input.put(None)
        with suppress(IndexError):
            self._feed(self._unfed.pop())

    def deadline(self) -> float:
        """When an exchange that starts now must be over."""
        return time.monotonic() + self.seconds

    def read_line(self, deadline: float) -> bytes:
        """Return the next line of stdout, or fail at the deadline."""
        with self._changed:
            self._await(lambda: b"\n" in self._stdout or self._ended(), deadline, "answer")
            length = self._stdout.find(b"\n") + 1
            if not length:
                raise TargetBroke(f"the target {describe_exit(self.status)} before answering")
            line = bytes(self._stdout[:length])
            del self._stdout[:length]
            self._note("read", line)
            return line

    def await_output(self, pattern: re.Pattern[bytes], event: str) -> bytes:
        """Wait for `pattern` on either stream, and return its first group."""

        def search() -> re.Match[bytes] | None:
            return pattern.search(bytes(self._stderr)) or pattern.search(bytes(self._stdout))

        with self._changed:
            self._await(lambda: bool(search()) or self._ended(), self.deadline(), event)
            if found := search():
                self._note("announce", found[1])
                return found[1]
            raise TargetBroke(f"the target {describe_exit(self.status)} before printing {event}")

    def wait(self) -> bytes:
        """Wait for the exit, and return the stdout that has not been read."""
        with self._changed:
            self._await(self._ended, self.deadline(), "exit")
            self._note("wait", bytes(self._stdout), status=self.status)
            return bytes(self._stdout)

    def stderr(self) -> str:
        with self._changed:
            return self._stderr.decode(errors="replace")

    def signal(self, number: int) -> None:
        self._note("signal", str(int(number)))
        self._process.send_signal(number)

    def stop(self) -> None:
        """Close the input, allow a moment for a clean exit, then kill."""
        self.close_input()
        with self._changed:
            self._changed.wait_for(lambda: self.status is not None, GRACE_SECONDS)
        self.kill()

    def kill(self) -> None:
        with self._changed:
            if self.status is None:
                self._kill_group()
                self._changed.wait_for(self._ended, GRACE_SECONDS)

    def _ended(self) -> bool:
        return self.status is not None and not self._open_pipes

    def _flooded(self) -> bool:
        return len(self._stdout) > OUTPUT_CAP_BYTES

    def _await(self, ready: Callable[[], bool], deadline: float, event: str) -> None:
        in_time = self._changed.wait_for(
            lambda: self._flooded() or ready(), deadline - time.monotonic()
        )
        if self._flooded():
            self.kill()
            raise TargetBroke(f"the target flooded stdout with over {OUTPUT_CAP_BYTES >> 20} MiB")
        if not in_time:
            self.kill()
            raise TargetBroke(f"the target hung: no {event} within {self.seconds:g} s")

    def _feed(self, pipe: IO[bytes]) -> None:
        # A closed pipe is reported by the reading side, which knows the exit status.
        with suppress(OSError), pipe:
            while (data := self._input.get()) is not None:
                pipe.write(data)
                pipe.flush()

    def _drain(self, pipe: IO[bytes], buffer: bytearray) -> None:
        with pipe:
            while not self._flooded() and (chunk := os.read(pipe.fileno(), 1 << 16)):
                with self._changed:
                    buffer += chunk
                    del self._stderr[:-KEPT_STDERR_BYTES]
                    self._changed.notify_all()
            # Left to meet the closed pipe, it would exit with a status that reads as a refusal.
            if self._flooded():
                self._kill_group()
        with self._changed:
            self._open_pipes -= 1
            self._changed.notify_all()

    def _reap(self) -> None:
        status = self._process.wait()
        self._kill_group()  # Whatever it left behind would hold the pipes open.
        self.close_input()
        with self._changed:
            self.status = status
            self._changed.notify_all()

    def _kill_group(self) -> None:
        with suppress(OSError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)


def _in_background(work: Callable[..., object], *arguments: Any) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def describe_exit(status: int | None) -> str:
    if status is not None and status < 0:
        return f"was ended by signal {-status}"
    return f"exited with status {status}"


class Host:
    """Starts every child of one run, under that run's deadline and variables."""

    def __init__(self, patience: float = 1, variables: Mapping[str, str] | None = None) -> None:
        self.seconds = DEADLINE_SECONDS * patience
        self.transcript = Transcript()
        self.claim = Claim()
        self.temporary_folder: str | None = None
        self._numbers = itertools.count(1)
        self._variables = variables or {}
        self._children: list[Child] = []
        # Ctrl-C interrupts the main thread only. There, it could fall between a child's start
        # and its entry in the list, and leave the child running.
        self._launcher = ThreadPoolExecutor(max_workers=1)

    def complete(self, launch: Launch) -> Launch:
        """Put the target's own variables beneath those of `launch`."""
        variables = {**self._variables, **launch.variables}
        return replace(launch, variables=variables, temporary_folder=self.temporary_folder)

    def start(self, launch: Launch) -> Child:
        return self._launcher.submit(self._start, launch, None).result()

    def start_verb(self, launch: Launch, stdin: bytes) -> Child:
        """Start a process that is given all its input at once, and is then only waited for."""
        return self._launcher.submit(self._start, launch, stdin).result()

    def _start(self, launch: Launch, stdin: bytes | None) -> Child:
        launch, note = self.complete(launch), partial(JOURNAL.note, next(self._numbers))
        variables = dict(launch.variables)
        note("start", path=str(launch.directory), command=launch.command, variables=variables)
        child = Child(launch, self.seconds, note)
        self._children = [other for other in self._children if other.status is None] + [child]
        if stdin is not None:
            child.write(stdin)
            child.close_input()
        return child

    def close(self) -> None:
        self._launcher.shutdown()
        for child in reversed(self._children):
            child.kill()
