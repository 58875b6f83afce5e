"""The text of bounded reads, kept beside the chain because an erasure may have to remove it.

A statement can spell a value, and the chain can never be edited. So an entry holds a digest of the
text's line in `queries.jsonl`. The line has a random salt: once it is gone, the digest cannot
confirm a guess.
"""

import os
from collections.abc import Collection, Sequence
from functools import lru_cache

import msgspec
from msgspec import Struct

from contextful_ref.audit.entries import digest
from contextful_ref.audit.files import AuditFiles, whole_lines
from contextful_ref.base import disk
from contextful_ref.base.errors import Refusal

_TEXTS_REMEMBERED = 256


class Query(Struct, frozen=True):
    salt: str
    tables: tuple[str, ...]
    text: str


class QueryTexts:
    """Stores each text once. An erasure makes what it remembers untrue, so it lasts until one."""

    def __init__(self, files: AuditFiles) -> None:
        self._files = files
        self._store_once = lru_cache(_TEXTS_REMEMBERED)(self._store)

    def store(self, text: str, tables: Sequence[str]) -> str:
        """Put the text on stable storage, and give the digest by which an entry names it."""
        try:
            return self._store_once(text, tuple(tables))
        except (OSError, Refusal) as error:
            cause = error.identifier if isinstance(error, Refusal) else error.strerror
            raise Refusal(
                "AuditEntryUnpersisted", f"the query's text could not be stored ({cause})"
            ) from None

    def _store(self, text: str, tables: tuple[str, ...]) -> str:
        line = msgspec.json.encode(Query(os.urandom(16).hex(), tables, text))
        with disk.locked(self._files.lock), self._files.queries.open("a+b") as file:
            size = file.tell()
            # A killed writer may have left half a line.
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                file.write(b"\n")
            file.write(line + b"\n")
            file.flush()
            os.fsync(file.fileno())
            if size == 0:
                disk.sync(self._files.directory)
        return digest(line)


def stored_queries(files: AuditFiles) -> dict[str, Query]:
    queries = {}
    for line in _lines(files):
        try:
            queries[digest(line)] = msgspec.json.decode(line, type=Query)
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue  # half a line, whose read was never answered
    return queries


def keep_only(files: AuditFiles, digests: Collection[str]) -> None:
    if files.queries.exists():
        wanted = set(digests)
        with disk.locked(files.lock):
            kept = (line + b"\n" for line in _lines(files) if digest(line) in wanted)
            disk.write_file(files.queries, b"".join(kept))
            for draft in files.directory.glob(".*.draft"):
                draft.unlink()


def _lines(files: AuditFiles) -> list[bytes]:
    return whole_lines(files.queries.read_bytes()) if files.queries.exists() else []
