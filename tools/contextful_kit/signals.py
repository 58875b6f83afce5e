"""How a verb that starts a target ends when it is told to."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interrupted_by_termination() -> Iterator[None]:
    """Clean up after a cancelled CI job or a closed terminal as after Ctrl-C."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Under nohup, a hang-up is ignored and has to stay so.
    defaulted = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in defaulted:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in defaulted:
            signal.signal(number, signal.SIG_DFL)
