"""The files of an audit directory. Whoever writes to them holds `lock`."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from contextful_ref.audit.entries import NEW_HEADER, Entry, Header, Link, broken, read_entry
from contextful_ref.base import disk
from contextful_ref.base.errors import Refusal

T = TypeVar("T")

# The tip is overwritten in place, so it is padded to the unit that a disk writes whole.
_TIP_BYTES = 512
_SEGMENT_NAME = re.compile(r"\d{6,}\.jsonl", re.ASCII)


class Tip(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Written after its entry is durable, so a crash can leave it behind but never ahead."""

    seq: Annotated[int, Meta(ge=0)]
    entry_hash: str
    signature: str | None = None

    @property
    def link(self) -> Link:
        return Link(self.seq, self.entry_hash)

    def encode(self) -> bytes:
        return msgspec.json.encode(self).ljust(_TIP_BYTES - 1) + b"\n"


class AuditFiles:
    def __init__(self, project_directory: Path) -> None:
        self.directory = project_directory / ".contextful" / "audit"
        self.header = self.directory / "header.json"
        self.tip = self.directory / "chain.tip"
        self.lock = self.directory / ".lock"
        self.segments = self.directory / "segments"
        self.queries = self.directory / "queries.jsonl"

    def segment(self, number: int) -> Path:
        # spec: disclosure.record.segment
        return self.segments / f"{number:06}.jsonl"

    def segment_numbers(self) -> list[int]:
        try:
            names = [path.name for path in self.segments.iterdir()]
        except FileNotFoundError:
            return []
        return sorted(
            int(name.partition(".")[0]) for name in filter(_SEGMENT_NAME.fullmatch, names)
        )

    def is_unstarted(self) -> bool:
        return not self.tip.exists() and not self.segment_numbers()

    def start(self) -> None:
        """Begin an empty chain. A header that the operator put there first is kept."""
        disk.make_directories(self.segments)
        if not self.header.exists():
            disk.write_file(self.header, msgspec.json.encode(NEW_HEADER) + b"\n")
        disk.write_file(self.tip, Tip(*self.read_header().origin).encode())

    def read_header(self) -> Header:
        return _read(self.header, Header)

    def read_tip(self) -> Tip:
        return _read(self.tip, Tip)

    def read_segment(self, number: int) -> bytes:
        try:
            return self.segment(number).read_bytes()
        except FileNotFoundError:
            return b""

    def holds(self, link: Link) -> bool:
        """Whether the chain has this entry, which is durable if so."""
        header = self.read_header()
        number, place = header.segment_of(link.seq), (link.seq - 1) % header.segment_entries
        lines = whole_lines(self.read_segment(number))
        if place >= len(lines) or read_entry(lines[place], link.seq).link != link:
            return False
        disk.sync(self.segment(number))
        return True


def _read(path: Path, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=shape)
    except FileNotFoundError:
        raise Refusal("AuditChainBroken", f"{path.name} is missing") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise Refusal("AuditChainBroken", f"{path.name} is damaged: {error}") from None


def whole_lines(segment: bytes) -> list[bytes]:
    """Text after the last line feed is a write that never finished, and so was never answered."""
    return segment.split(b"\n")[:-1]


def following(previous: Link, lines: Iterable[bytes]) -> Iterator[Entry]:
    """Decode lines that must continue the chain from `previous`."""
    for line in lines:
        entry = read_entry(line, previous.seq + 1)
        if entry.prev_hash != previous.entry_hash:
            before = "the entry before it" if previous.seq else "the header"
            raise broken(entry.seq, f"does not follow from {before}")
        previous = entry.link
        yield entry
