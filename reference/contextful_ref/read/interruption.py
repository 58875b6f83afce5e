"""Stopping one statement, at its deadline or because its caller has gone."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.read.ceilings import Ceiling

_REPEAT_SECONDS = 0.005
_LONGEST_WAIT = threading.TIMEOUT_MAX / 2


class Cancelled(ContextfulError):
    def __init__(self) -> None:
        super().__init__("the call was cancelled")


class Interruption:
    """Belongs to one call; any thread may `cancel` it."""

    def __init__(self) -> None:
        self.cancelled = False
        self._lock = threading.Lock()
        self._interrupt: Callable[[], None] | None = None

    def cancel(self) -> None:
        self.cancelled = True
        threading.Thread(target=self._interrupt_until_done, daemon=True).start()

    def _interrupt_until_done(self) -> None:
        # The engine forgets an interrupt that arrives just before a statement begins.
        while True:
            with self._lock:
                if self._interrupt is None:
                    return
                self._interrupt()
            time.sleep(_REPEAT_SECONDS)

    @contextmanager
    def watching(
        self, interrupt: Callable[[], None], deadline: Ceiling | None, started: float
    ) -> Iterator[None]:
        """Run the body so that `interrupt` ends it on cancellation or at the deadline."""
        timer = None
        self._interrupt = interrupt
        try:
            self._check(deadline, started)
            if deadline is not None:
                left = deadline.value / 1000 - (time.monotonic() - started)
                timer = threading.Timer(min(left, _LONGEST_WAIT), self._interrupt_until_done)
                timer.daemon = True
                timer.start()
            yield
        except ContextfulError:
            self._check(deadline, started)
            raise
        finally:
            with self._lock:
                # spec: read.respond.deadline-is-per-statement
                self._interrupt = None
            if timer is not None:
                timer.cancel()
        self._check(deadline, started)

    def _check(self, deadline: Ceiling | None, started: float) -> None:
        elapsed = (time.monotonic() - started) * 1000
        # spec: read.respond.duration-ceiling
        if deadline is not None and elapsed >= deadline.value:
            raise Refusal(
                "ReadDurationExceeded",
                f"stopped after {elapsed:.0f} ms; the ceiling of the {deadline.source} "
                f"is {deadline.value} ms",
            ) from None
        if self.cancelled:
            raise Cancelled from None
