"""Several shifts at once, each in a process of its own."""

import gc
import multiprocessing
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, cast

from contextful_kit.run.shift import Fault, Foreman, News, Shift

# A session keeps all that it collects, and at the default of 700 would scan it over and over.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
_NEXT_FILE = "next file"


def work_in_processes(shift: Shift, foremen: list[Foreman]) -> None:
    """Start a worker for each foreman."""
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    workers: dict[Connection, tuple[BaseProcess, Foreman]] = {}
    gc.freeze()
    try:
        for foreman in foremen:
            ours, theirs = context.Pipe()
            worker = context.Process(target=_work, args=(shift, theirs, [*workers, ours]))
            worker.start()
            workers[ours] = worker, foreman
            theirs.close()
        while workers:
            for link in cast(list[Connection], wait(list(workers))):
                worker, foreman = workers[link]
                if not _serve(link, foreman):
                    worker.join()
                    del workers[link]
                    if status := worker.exitcode:
                        foreman.hear(Fault(f"a worker of the kit's ended with status {status}"))
    finally:
        for link, (worker, _) in workers.items():
            worker.terminate()
            link.close()
        for worker, _ in workers.values():
            worker.join()


def _serve(link: Connection, foreman: Foreman) -> bool:
    """Pass on one message, and tell whether the worker is still there."""
    try:
        if (news := link.recv()) == _NEXT_FILE:
            link.send(foreman.next_file())
        else:
            foreman.hear(news)
    except (EOFError, ConnectionError):
        return False
    return True


class _DistantForeman:
    def __init__(self, link: Connection) -> None:
        self._link = link

    def next_file(self) -> Path | None:
        with suppress(EOFError, ConnectionError):
            self._link.send(_NEXT_FILE)
            return cast(Path | None, self._link.recv())
        return None

    def hear(self, news: News) -> None:
        with suppress(ConnectionError):
            self._link.send(news)


def _work(shift: Shift, link: Connection, foremans_ends: list[Connection]) -> None:
    for inherited in foremans_ends:
        inherited.close()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    # The terminal's signals reach the foreman too, whose one SIGTERM lets the tidying finish.
    for name in {"SIGINT", "SIGHUP"} & signal.Signals.__members__.keys():
        signal.signal(signal.Signals[name], lambda *_: None)
    signal.signal(signal.SIGTERM, _interrupt_once)
    try:
        shift.work(_DistantForeman(link))
    except KeyboardInterrupt:
        sys.exit(130)


def _interrupt_once(number: int, _: object) -> None:
    signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt
