"""Checksums of parts. The engine would read a flipped bit as another value, and say nothing."""

import sys
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from contextful_ref.base.disk import checksum
from contextful_ref.base.errors import Refusal
from contextful_ref.store.records import Commit, Part

_PARTS_REMEMBERED = 2**16


def checksummed(directory: Path, name: str) -> Part:
    """The manifest's entry for a part that has just been written."""
    return Part(name, checksum(directory / name))


def verify(root: Path, commits: Iterable[Commit]) -> None:
    """Refuse commits with a part that is not as it was written. A process reads each part once."""
    for commit in commits:
        for part, path in zip(commit.parts, commit.paths, strict=True):
            try:
                if part.crc32 is not None:
                    _verify_once(root, path, part.crc32)
            except (OSError, ValueError) as error:
                # Only the operator learns of paths.
                print(f"{path}: {getattr(error, 'strerror', error)}", file=sys.stderr)
                raise unavailable() from None


def unavailable() -> Refusal:
    return Refusal("ReadPartUnavailable", "a stored part is missing or damaged")


@lru_cache(_PARTS_REMEMBERED)
def _verify_once(root: Path, path: str, expected: int) -> None:
    if checksum(root / path) != expected:
        raise ValueError("it does not match its checksum")
