"""Appends to the chain, from any number of threads and processes.

Processes take turns under a file lock. Threads queue their entries, and whichever gets the turn
writes all that are waiting with one sync. Files are opened by name for each turn, so an entry never
goes to a file that has been moved or deleted.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from contextful_ref.audit.entries import Link, canonical, seal
from contextful_ref.audit.files import AuditFiles, Tip
from contextful_ref.audit.signing import Signer, signing_pin
from contextful_ref.audit.verify import End, find_end
from contextful_ref.base import disk
from contextful_ref.base.errors import Refusal

_sync_data = getattr(os, "fdatasync", os.fsync)
_WITHOUT_KEY = {"contextful.unsigned_writer": True}


@dataclass(slots=True)
class _Pending:
    attributes: bytes
    prepare: Callable[[Link], None] | None = None
    link: Link | None = None  # set once the entry is durable
    cause: str | None = None  # or why it never will be


class AuditChain:
    def __init__(
        self, project_directory: Path, signer: Signer | None = None, *, anchor: bool = False
    ) -> None:
        """Open the chain and check its end. With `anchor`, `signer` may be its first signer."""
        self._files = AuditFiles(project_directory)
        self._signer = signer
        self._waiting: deque[_Pending] = deque()
        self._turn = threading.Lock()
        self._tip_seen = b""
        self._signed_meanwhile = False
        with disk.locked(self._files.lock):
            if self._files.is_unstarted():
                self._files.start()
            self._end = self._find_end(anchor=anchor)
            if anchor:
                disk.write_file(self._files.tip, self._tip().encode())

    def append(self, attributes: Mapping[str, object]) -> Link:
        """Add one entry, which is on stable storage when this returns."""
        return self._append(_Pending(canonical(attributes)))

    def append_prepared(
        self, attributes: Mapping[str, object], prepare: Callable[[Link], None]
    ) -> Link:
        """Like `append`, but `prepare` learns the entry's place first, while nobody can take it."""
        return self._append(_Pending(canonical(attributes), prepare))

    def _append(self, entry: _Pending) -> Link:
        self._waiting.append(entry)
        with self._turn:
            if entry.link is None and entry.cause is None:
                self._write_waiting()
        if entry.link is None:
            # spec: disclosure.record.unpersisted-entry
            raise Refusal(
                "AuditEntryUnpersisted", f"the audit entry could not be stored ({entry.cause})"
            )
        return entry.link

    def _write_waiting(self) -> None:
        batch = [self._waiting.popleft() for _ in range(len(self._waiting))]
        cause = "interrupted"
        try:
            with disk.locked(self._files.lock), _opened(self._files.tip, os.O_RDWR) as tip:
                # spec: disclosure.record.single-writer
                self._catch_up(tip)
                unwritten = batch
                while unwritten:
                    size = self._end.header.segment_entries
                    free = size - self._end.link.seq % size
                    self._write(unwritten[:free])
                    unwritten = unwritten[free:]
                if not self._signed_meanwhile:
                    self._tip_seen = self._tip().encode()
                    os.pwrite(tip, self._tip_seen, 0)
        except (OSError, Refusal) as error:
            # Callers learn the kind of fault; only the operator learns of paths.
            cause = error.identifier if isinstance(error, Refusal) else str(error.strerror)
            with suppress(OSError):
                print(f"audit: {error}", file=sys.stderr)
        finally:
            for entry in batch:
                entry.cause = cause

    def _catch_up(self, tip: int) -> None:
        """Find the end again, unless nobody has written since this process did."""
        end = self._end
        # A writer killed before it moved the tip shows in the segment's size alone.
        if os.pread(tip, 4096, 0) != self._tip_seen or _size(self._next_segment()) != end.offset:
            self._end = self._find_end() if self._signer else self._find_end_without_key(tip)

    def _find_end_without_key(self, descriptor: int) -> End:
        """An erasure signs the chain under running servers, and must not take them down.

        They go on past the signed tip, which they leave alone, and their entries say so.
        """
        tip, seen = self._files.read_tip(), os.pread(descriptor, 4096, 0)
        self._signed_meanwhile = tip.signature is not None
        if self._signed_meanwhile and seen == self._tip_seen:
            tip = Tip(*self._end.link)  # the entries up to here have been checked once
        end = find_end(self._files, tip)
        self._tip_seen = seen
        return end

    def _find_end(self, *, anchor: bool = False) -> End:
        tip = self._files.read_tip()
        if self._signer is None:
            # spec: disclosure.record.unanchored-over-signed
            if tip.signature is not None:
                raise Refusal("AuditLogAnchored", "the audit chain is signed; pass --issuer-key")
        elif tip.signature is not None:
            signing_pin(tip, self._signer.pins)
        elif not anchor:
            # spec: disclosure.record.signed-read
            raise Refusal(
                "AuditLogUnanchored",
                "the audit chain is not signed; drop --issuer-key, or run `audit anchor` first",
            )
        return find_end(self._files, tip)

    def _next_segment(self) -> Path:
        return self._files.segment(self._end.header.segment_of(self._end.link.seq + 1))

    def _tip(self) -> Tip:
        return self._signer.sign(self._end.link) if self._signer else Tip(*self._end.link)

    def _write(self, batch: list[_Pending]) -> None:
        """Write entries that all belong in one segment."""
        header, link, offset = self._end
        links, lines = [], []
        for entry in batch:
            attributes = entry.attributes
            if self._signed_meanwhile:
                attributes = canonical(msgspec.json.decode(attributes) | _WITHOUT_KEY)
            link, line = seal(link, attributes)
            if entry.prepare is not None:
                entry.prepare(link)
            links.append(link)
            lines.append(line)
        content = b"".join(lines)
        with _opened(self._next_segment(), os.O_WRONLY | os.O_APPEND | os.O_CREAT) as segment:
            if offset == 0:
                disk.sync(self._files.segments)
            try:
                written = 0
                while written < len(content):
                    written += os.write(segment, content[written:])
                _sync_data(segment)
            except OSError:
                # These reads will be refused, so no entry may say that they were served.
                with suppress(OSError):
                    os.ftruncate(segment, offset)
                raise
        full = link.seq % header.segment_entries == 0
        self._end = End(header, link, 0 if full else offset + len(content))
        for entry, link in zip(batch, links, strict=True):
            entry.link = link


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
