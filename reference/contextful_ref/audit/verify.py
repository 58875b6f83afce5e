"""Checks the chain: all of it for the operator, and only its end for a writer."""

import os
from typing import NamedTuple

from contextful_ref.audit.entries import Header, Link, broken, read_entry
from contextful_ref.audit.files import AuditFiles, Tip, following, whole_lines
from contextful_ref.base import disk
from contextful_ref.base.errors import ContextfulError, Refusal

_TAIL_BYTES = 8192


class VerifiedChain(NamedTuple):
    end: Link
    tip: Tip  # behind `end` only if a writer died between an entry and the tip
    segments: list[int]


def verify_chain(files: AuditFiles) -> VerifiedChain:
    """Recompute the whole chain, while servers go on appending to it."""
    if files.is_unstarted():
        raise ContextfulError(f"{files.directory} holds no audit chain; a server starts one")
    # Only the last segment can still change, so the rest are read without holding up writers.
    with disk.locked_for_reading(str(files.lock)):
        header, tip, numbers = files.read_header(), files.read_tip(), files.segment_numbers()
        last = files.read_segment(numbers[-1]) if numbers else b""
    link = header.origin
    for number in numbers:
        content = last if number == numbers[-1] else files.read_segment(number)
        for entry in following(link, whole_lines(content)):
            link = entry.link
            if header.segment_of(link.seq) != number:
                raise broken(link.seq, "is in the wrong segment")
            if link.seq == tip.seq and link != tip.link:
                raise broken(link.seq, "does not agree with the chain's tip")
        if number != numbers[-1] and not content.endswith(b"\n"):
            raise broken(link.seq + 1, "is missing from its place")
    # Entries cut from the end leave a chain that is sound in itself.
    # spec: disclosure.attest.broken-chain
    if link.seq < tip.seq:
        raise broken(link.seq + 1, "is missing from the chain's end")
    if tip.seq == 0 and tip.link != header.origin:
        raise broken(1, "would not follow from the header")
    return VerifiedChain(link, tip, numbers)


class End(NamedTuple):
    header: Header
    link: Link
    offset: int  # where the next entry starts, in the segment that it belongs to


def find_end(files: AuditFiles, tip: Tip) -> End:
    """Where the chain ends, at start-up or after another process wrote. The lock is held."""
    header = files.read_header()
    return _end_at_tip(files, header, tip) or _end_past_tip(files, header, tip)


def _end_at_tip(files: AuditFiles, header: Header, tip: Tip) -> End | None:
    """The usual case, told from the last line alone: the tip names the last entry."""
    number = header.segment_of(tip.seq)
    try:
        with files.segment(number).open("rb", buffering=0) as segment:
            segment.seek(max(0, os.fstat(segment.fileno()).st_size - _TAIL_BYTES))
            tail, size = segment.read(_TAIL_BYTES), segment.tell()
        last = read_entry(tail[:-1].rpartition(b"\n")[2], tip.seq)
    except (FileNotFoundError, Refusal):
        return None
    if last.link != tip.link or not tail.endswith(b"\n"):
        return None
    if tip.seq % header.segment_entries:
        return End(header, tip.link, size)
    return None if files.segment(number + 1).exists() else End(header, tip.link, 0)


def _end_past_tip(files: AuditFiles, header: Header, tip: Tip) -> End:
    """Follow the entries of a writer that died before moving the tip, and drop its torn line."""
    number = header.segment_of(tip.seq)
    content = files.read_segment(number)
    lines = whole_lines(content)
    known = tip.seq - (number - 1) * header.segment_entries
    if len(lines) < known:
        raise Refusal("AuditChainBroken", "the chain stops short of its tip; run `audit verify`")
    link = read_entry(lines[known - 1], tip.seq).link if known else header.origin
    if link != tip.link:
        raise broken(max(tip.seq, 1), "does not agree with the chain's tip")
    while True:
        for entry in following(link, lines[known:]):
            link = entry.link
        if len(lines) > header.segment_entries:
            raise broken(number * header.segment_entries + 1, "is in the wrong segment")
        whole = content.rfind(b"\n") + 1
        if whole < len(content):
            os.truncate(files.segment(number), whole)
        if content:
            # Their writer may have died before its sync, and the tip is about to name them.
            disk.sync(files.segment(number))
        if len(lines) < header.segment_entries:
            return End(header, link, whole)
        number += 1
        content = files.read_segment(number)
        lines, known = whole_lines(content), 0
