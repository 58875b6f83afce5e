"""A pytest plugin by which a pytest-xdist worker tidies up when it is told to end."""

import signal

import pytest

_ENDINGS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def pytest_sessionstart(session: pytest.Session) -> None:
    if hasattr(session.config, "workerinput"):
        for number in _ENDINGS:
            # Under nohup, a hang-up is ignored and has to stay so.
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, _interrupt)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    if hasattr(session.config, "workerinput"):
        _let_the_tidying_finish()


def _interrupt(*_: object) -> None:
    # Ctrl-C reaches a worker twice: from the terminal, and passed on by the kit.
    _let_the_tidying_finish()
    raise KeyboardInterrupt


def _let_the_tidying_finish() -> None:
    for number in _ENDINGS:
        signal.signal(number, lambda *_: None)
