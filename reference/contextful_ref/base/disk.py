"""Durable writes, locks, and the generation files that tell readers when to look again.

A writer changes a generation file *before* its commit and holds the file's lock throughout. A
reader that finds the generation it knows has therefore missed nothing, and one that finds another
rescans under a shared lock. The kernel frees a killed writer's locks, so nothing needs repair.
"""

import fcntl
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from contextful_ref.base.errors import Refusal

# spec: store.reserve.commit-wait
LOCK_WAIT_SECONDS = 30.0
_GENERATION_BYTES = 32


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def checksum(path: Path) -> int:
    crc = 0
    with path.open("rb", buffering=0) as file:
        while piece := file.read(2**20):
            crc = zlib.crc32(piece, crc)
    return crc


def make_directories(path: Path) -> None:
    if not path.is_dir():
        make_directories(path.parent)
        path.mkdir(exist_ok=True)
        sync(path.parent)


def write_file(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Give `path` its whole content in one durable step. It never has a wider mode than `mode`."""
    draft = path.with_name(f".{os.urandom(8).hex()}.draft")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


@contextmanager
def locked(path: Path, wait: float = LOCK_WAIT_SECONDS) -> Iterator[int]:
    """Hold `path` against other threads and processes."""
    try:
        descriptor = os.open(path, os.O_RDWR)
    except FileNotFoundError:
        make_directories(path.parent)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        acquire(descriptor, fcntl.LOCK_EX, path, wait)
        yield descriptor
    finally:
        os.close(descriptor)


def acquire(descriptor: int, mode: int, path: Path, wait: float = LOCK_WAIT_SECONDS) -> None:
    deadline = time.monotonic() + wait
    pause = 0.0001  # an audit entry holds its lock for about this long
    while True:
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise Refusal(
                    "StoreCommitLockTimeout", f"another writer held {path} for {wait:g} s"
                ) from None
            time.sleep(pause)
            pause = min(2 * pause, 0.002)


@contextmanager
def publishing(generation: Path) -> Iterator[None]:
    """Wrap the short step that changes what readers see."""
    with locked(generation) as descriptor:
        os.pwrite(descriptor, os.urandom(_GENERATION_BYTES // 2).hex().encode(), 0)
        yield


def read_generation(path: str) -> bytes:
    """The current generation; empty if there is none."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return b""
    try:
        return os.read(descriptor, _GENERATION_BYTES)
    finally:
        os.close(descriptor)


@contextmanager
def locked_for_reading(path: str) -> Iterator[bytes]:
    """Keep writers from publishing, and give the generation that holds meanwhile."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        descriptor = None
    if descriptor is None:
        yield b""
        return
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield os.read(descriptor, _GENERATION_BYTES)
    finally:
        os.close(descriptor)
