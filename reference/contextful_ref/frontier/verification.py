"""Verifies the erasure frontier, and tells which rows it lists as erased."""

import os
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.frontier.publication import settle_if_needed
from contextful_ref.frontier.record import Record, digest, incomplete
from contextful_ref.store import erasure_files
from contextful_ref.store.identity import store_identity

Index = dict[str, dict[str, list[tuple[int, int]]]]
"""By table and run, the erased `_row_seq` values as sorted ranges that include both ends."""

# How often a read is redone because an erasure overtook it.
MAX_ATTEMPTS = 8


@dataclass(frozen=True)
class Frontier:
    """A frontier that has been verified. That of a store with no erasure has no content."""

    path: str
    content: bytes | None = None
    encoded_index: bytes = b"{}"

    def has_moved(self) -> bool:
        """An erasure replaces this file before any other, so one look at it is enough."""
        try:
            # spec: disclosure.erase.reader-frontier
            return _read(self.path) != self.content
        except OSError:
            return True

    @cached_property
    def index(self) -> Index:
        return msgspec.json.decode(self.encoded_index, type=Index)

    def lists(self, table: str, run: str, seq: int) -> bool:
        ranges = self.index.get(table, {}).get(run, [])
        place = bisect_right(ranges, seq, key=lambda each: each[0])
        return place > 0 and seq <= ranges[place - 1][1]


def overtaken() -> Refusal:
    return incomplete("erasures kept overtaking the read; try again")


def verified_frontier(root: Path, pins: str | None) -> Frontier:
    """The store's frontier, once no erasure is half published."""
    path = str(root / erasure_files.FRONTIER)
    while True:
        try:
            content = _read(path)
            if erasure_files.is_unsettled(root):
                settle_if_needed(root)
                continue
        except (ContextfulError, OSError) as error:
            # Callers learn the kind of fault; `--recover` tells the operator of paths.
            cause = getattr(error, "identifier", None) or getattr(error, "strerror", None)
            raise incomplete(
                f"an erasure is unfinished ({cause}); run `context erase --recover`"
            ) from None
        try:
            return _verify(root, Frontier(path, content), pins)
        except Refusal:
            # An erasure that began meanwhile explains files that disagree.
            if not Frontier(path, content).has_moved():
                raise


def _verify(root: Path, found: Frontier, pins: str | None) -> Frontier:
    index = b"{}"
    if found.content is not None:
        index = verified_index(root, found.content, pins)
    # spec: disclosure.erase.recovery
    if found.content != erasure_files.content_of(root / erasure_files.KEPT_FRONTIER):
        raise incomplete("the frontier is not the latest erasure's; run `context erase --recover`")
    return Frontier(found.path, found.content, index)


def verified_index(root: Path, content: bytes, pins: str | None) -> bytes:
    """The store's index of erased rows, if `content` is a genuine frontier that names it."""
    # Imported late, since they load the Biscuit library, and most stores have no erasure.
    from contextful_ref.audit.signing import pin_that_signed
    from contextful_ref.authority.keys import parse_pins

    index = erasure_files.content_of(root / erasure_files.INDEX) or b""
    try:
        record = msgspec.json.decode(content, type=Record)
        fact = record.fact
    except (msgspec.DecodeError, ValueError):
        raise incomplete("the erasure frontier is damaged; run `context erase --recover`") from None
    if pins is None:
        raise incomplete("rows have been erased here; set CONTEXTFUL_ISSUER_PUBKEY to verify that")
    # spec: disclosure.erase.signer-binding
    if pin_that_signed(record.signature, fact, parse_pins(pins)) is None:
        raise incomplete("no pinned key signed the erasure frontier")
    # spec: disclosure.erase.store-binding
    if record.store_id != store_identity(root):
        raise incomplete("the erasure frontier belongs to another store")
    if record.index_digest != digest(index):
        raise incomplete("the erasure index is not the one that the frontier names")
    return index


def _read(path: str) -> bytes | None:
    # Every call pays for this, and an exception costs more than a look.
    return erasure_files.content_of(Path(path)) if os.access(path, os.F_OK) else None
