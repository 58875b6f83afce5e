"""Finds where the chain ends, at start-up or after another process wrote. The lock is held."""

import os
from typing import NamedTuple

from contextful_ref.audit.entries import Header, Link, broken, read_entry
from contextful_ref.audit.files import AuditFiles, Tip, following, whole_lines
from contextful_ref.base import disk
from contextful_ref.base.errors import Refusal

_TAIL_BYTES = 8192


class End(NamedTuple):
    header: Header
    link: Link
    offset: int  # where the next entry starts, in the segment that it belongs to


def find_end(files: AuditFiles, tip: Tip) -> End:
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
