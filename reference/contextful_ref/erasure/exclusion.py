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

from contextful_ref.erasure import files
from contextful_ref.store import disk

_writing_to: ContextVar[Path | None] = ContextVar("writing_to", default=None)


@contextmanager
def writing(root: Path) -> Iterator[None]:
    """Wrap anything that reads rows of the store in order to write to it. It may be nested."""
    if _writing_to.get() == root:
        yield
        return
    with ExitStack() as held:
        with _holding(root / files.DIRECTORY, fcntl.LOCK_SH):
            held.enter_context(_holding(root, fcntl.LOCK_SH))
        settle_if_needed(root)
        held.callback(_writing_to.reset, _writing_to.set(root))
        yield


@contextmanager
def erasing(root: Path) -> Iterator[None]:
    disk.make_directories(root / files.DIRECTORY)
    with _holding(root / files.DIRECTORY, fcntl.LOCK_EX), _holding(root, fcntl.LOCK_EX):
        settle_if_needed(root)
        yield


def settle_if_needed(root: Path) -> None:
    """Wait for an erasure that is being published, or deal with one whose process died."""
    if files.is_unsettled(root):
        from contextful_ref.erasure.publication import settle

        with disk.locked(root / files.PUBLICATION_LOCK):
            settle(root)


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
