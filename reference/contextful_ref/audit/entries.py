"""The chain's header and entries, and the digests that link them."""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from contextful_ref.base.errors import Refusal

_LARGEST_EXACT_INTEGER = 2**53


class Header(Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal[1]
    digest: Literal["sha256"]
    segment_entries: Annotated[int, Meta(ge=1, le=_LARGEST_EXACT_INTEGER)]

    @property
    def origin(self) -> "Link":
        """What the first entry follows."""
        # spec: disclosure.record.chain-header
        return Link(0, digest(canonical(msgspec.structs.asdict(self))))

    def segment_of(self, seq: int) -> int:
        return max(seq - 1, 0) // self.segment_entries + 1


# spec: disclosure.record.segment
NEW_HEADER = Header(format=1, digest="sha256", segment_entries=4096)


class Link(NamedTuple):
    """A place in the chain: the entry that the next one follows."""

    seq: int
    entry_hash: str


class Entry(Struct, frozen=True, forbid_unknown_fields=True):
    seq: int
    format: Literal[1]
    prev_hash: str
    entry_hash: str
    attributes: dict[str, Any]

    @property
    def link(self) -> Link:
        return Link(self.seq, self.entry_hash)


_ENTRY = msgspec.json.Decoder(Entry)


def broken(seq: int, cause: str) -> Refusal:
    # spec: disclosure.attest.broken-chain
    return Refusal("AuditChainBroken", f"entry {seq} {cause}")


def canonical(document: Mapping[str, object]) -> bytes:
    """The RFC 8785 form of a document whose numbers are all exact integers."""
    return msgspec.json.encode(_ordered(document))


def _ordered(value: object) -> object:
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, list | tuple):
        return [_ordered(item) for item in value]
    if value is None or (isinstance(value, int) and abs(value) <= _LARGEST_EXACT_INTEGER):
        return value
    if isinstance(value, Mapping):
        # The RFC orders names by UTF-16 code unit, which differs from code points past U+FFFF.
        names = sorted(value, key=None if "".join(value).isascii() else _code_units)
        return {_ordered(name): _ordered(value[name]) for name in names}
    raise ValueError(f"an audit entry cannot hold {value!r}")


def _code_units(name: str) -> bytes:
    return name.encode("utf-16-be", errors="replace")


def digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def seal(previous: Link, attributes: bytes) -> tuple[Link, bytes]:
    """The entry after `previous` that holds these canonical attributes, and its line."""
    # spec: disclosure.record.entry-format
    seq = previous.seq + 1
    previous_hash = msgspec.json.encode(previous.entry_hash)
    members = b'"attributes":%b,"format":1,"prev_hash":%b,"seq":%d' % (
        attributes,
        previous_hash,
        seq,
    )
    # spec: disclosure.record.entry-format
    entry_hash = digest(b"{%b}" % members)
    return Link(seq, entry_hash), b'{%b,"entry_hash":"%b"}\n' % (members, entry_hash.encode())


def read_entry(line: bytes, seq: int) -> Entry:
    """Decode the line that should be entry `seq`, and check it against its own digest."""
    try:
        entry = _ENTRY.decode(line)
        resealed, _ = seal(Link(entry.seq - 1, entry.prev_hash), canonical(entry.attributes))
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise broken(seq, "does not have the form of an entry") from None
    if entry.seq != seq:
        raise broken(seq, "is missing from its place")
    # spec: disclosure.attest.broken-chain
    if resealed != entry.link:
        raise broken(seq, "does not match its digest")
    return entry
