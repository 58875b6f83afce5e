"""Threads for the routes that wait, on the engine or on the disk."""

import asyncio
import threading
from queue import SimpleQueue

from contextful_ref.face.http.exchange import Response, Work

_Job = tuple[Work, asyncio.Future[Response]]


class Workers:
    """A thread for every job in progress, so that none queues; the slots bound their number.

    Only the event loop touches `_idle`, so a hand-over takes none of an executor's locks.
    """

    def __init__(self) -> None:
        self._idle: list[SimpleQueue[_Job]] = []

    def start(self, work: Work) -> asyncio.Future[Response]:
        """Run `work`, which must not raise."""
        done: asyncio.Future[Response] = asyncio.get_running_loop().create_future()
        inbox = self._idle.pop() if self._idle else self._hire()
        inbox.put((work, done))
        return done

    def _hire(self) -> SimpleQueue[_Job]:
        inbox: SimpleQueue[_Job] = SimpleQueue()
        threading.Thread(target=self._work, args=(inbox,), daemon=True).start()
        return inbox

    def _work(self, inbox: SimpleQueue[_Job]) -> None:
        while True:
            work, done = inbox.get()
            done.get_loop().call_soon_threadsafe(self._finish, inbox, done, work())
            del work, done  # an idle thread must not keep a large answer alive

    def _finish(
        self, inbox: SimpleQueue[_Job], done: asyncio.Future[Response], response: Response
    ) -> None:
        self._idle.append(inbox)
        if not done.cancelled():
            done.set_result(response)
