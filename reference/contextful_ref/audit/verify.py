"""Recomputes the whole chain, while servers go on appending to it."""

from typing import NamedTuple

from contextful_ref.audit.entries import Link, broken
from contextful_ref.audit.files import AuditFiles, Tip, following, whole_lines
from contextful_ref.base.disk import holding_still
from contextful_ref.base.errors import ContextfulError


class Verified(NamedTuple):
    end: Link
    tip: Tip  # behind `end` only if a writer died between an entry and the tip
    segments: list[int]


def verify_chain(files: AuditFiles) -> Verified:
    if files.is_unstarted():
        raise ContextfulError(f"{files.directory} holds no audit chain; a server starts one")
    # Only the last segment can still change, so the rest are read without holding up writers.
    with holding_still(str(files.lock)):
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
    return Verified(link, tip, numbers)
