"""Keeps an erasure apart from landings, folds and builds, which do not hinder one another here.

Writers share a lock on the store's directory, and an erasure takes it alone. They reach it through
a second lock that a waiting erasure closes, so a stream of writers cannot keep it out for ever.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path

from contextful_ref.base import disk
from contextful_ref.frontier.publication import settle_if_needed
from contextful_ref.store import erasure_files

_writing_to: ContextVar[Path | None] = ContextVar("writing_to", default=None)


@contextmanager
def writing(root: Path) -> Iterator[None]:
    """Wrap anything that reads rows of the store in order to write to it. It may be nested."""
    if _writing_to.get() == root:
        yield
        return
    with ExitStack() as held:
        with _holding(root / erasure_files.DIRECTORY, fcntl.LOCK_SH):
            held.enter_context(_holding(root, fcntl.LOCK_SH))
        settle_if_needed(root)
        held.callback(_writing_to.reset, _writing_to.set(root))
        yield


@contextmanager
def erasing(root: Path) -> Iterator[None]:
    disk.make_directories(root / erasure_files.DIRECTORY)
    with _holding(root / erasure_files.DIRECTORY, fcntl.LOCK_EX), _holding(root, fcntl.LOCK_EX):
        settle_if_needed(root)
        yield


@contextmanager
def _holding(directory: Path, mode: int) -> Iterator[None]:
    if not directory.is_dir():
        yield
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        disk.acquire(descriptor, mode, directory)
        yield
    finally:
        os.close(descriptor)
