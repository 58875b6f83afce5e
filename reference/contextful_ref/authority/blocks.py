"""Lists the facts in a Biscuit's blocks. Signatures are the library's job, not this module's.

The library offers two views of a block, and neither will do. Its printed source does not escape
strings, so a subject value could pose as another fact. Its queries need a verified token, find
only the facts asked for by name, and mix in whatever a rule derives. The Protocol Buffers
encoding has none of these faults, and the part of it that holds facts is small.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from contextful_ref.base.errors import Refusal

Term = str | int | bool

# Field numbers and the built-in symbol table, as the Biscuit specification fixes them.
_TOKEN_AUTHORITY, _TOKEN_LATER_BLOCKS = 2, 3
_SIGNED_CONTENT, _SIGNED_BY_THIRD_PARTY = 1, 4
_BLOCK_SYMBOLS, _BLOCK_FACTS = 1, 4
_BLOCK_LOGIC = {5: "a rule", 6: "a check", 7: "a trust scope"}
_FACT_PREDICATE = 1
_PREDICATE_NAME, _PREDICATE_TERMS = 1, 2
_TERM_INTEGER, _TERM_STRING, _TERM_BOOLEAN = 2, 3, 6
_FIRST_OWN_SYMBOL = 1024
_BUILT_IN_SYMBOLS = (
    "read write resource operation right time role owner tenant namespace user team service admin"
    " email group member ip_address client client_ip domain path version cluster node hostname"
    " nonce query"
)


@dataclass(frozen=True)
class Fact:
    name: str
    terms: tuple[Term, ...]


def read_blocks(token: bytes) -> list[list[Fact]]:
    """Return each block's facts, the issuer's block first. Anything but a fact is refused."""
    try:
        return list(_blocks(_Message(token)))
    except (LookupError, ValueError):
        raise Refusal("SignatureInvalid", "the credential is not a well-formed token") from None


def _blocks(token: "_Message") -> Iterator[list[Fact]]:
    symbols = dict(enumerate(_BUILT_IN_SYMBOLS.split()))
    own_symbols: list[str] = []
    for signed in [token.child(_TOKEN_AUTHORITY), *token.children(_TOKEN_LATER_BLOCKS)]:
        block = signed.child(_SIGNED_CONTENT)
        if signed.has(_SIGNED_BY_THIRD_PARTY):
            raise _unrecognized("a third party's block")
        for field, element in _BLOCK_LOGIC.items():
            if block.has(field):
                raise _unrecognized(element)
        own_symbols += (symbol.decode() for symbol in block.chunks[_BLOCK_SYMBOLS])
        symbols.update(enumerate(own_symbols, _FIRST_OWN_SYMBOL))
        yield [_fact(fact.child(_FACT_PREDICATE), symbols) for fact in block.children(_BLOCK_FACTS)]


def _fact(predicate: "_Message", symbols: dict[int, str]) -> Fact:
    terms = tuple(_term(term, symbols) for term in predicate.children(_PREDICATE_TERMS))
    return Fact(symbols[predicate.number(_PREDICATE_NAME)], terms)


def _term(term: "_Message", symbols: dict[int, str]) -> Term:
    if term.has(_TERM_STRING):
        return symbols[term.number(_TERM_STRING)]
    if term.has(_TERM_BOOLEAN):
        return bool(term.number(_TERM_BOOLEAN))
    if term.has(_TERM_INTEGER):
        unsigned = term.number(_TERM_INTEGER)
        return unsigned - 2**64 if unsigned >= 2**63 else unsigned
    raise _unrecognized("a value that is no string, integer or boolean")


def _unrecognized(element: str) -> Refusal:
    return Refusal("ProfileElementUnrecognized", f"the credential holds {element}")


class _Message:
    """One Protocol Buffers message. Biscuit uses only varints and length-prefixed fields."""

    def __init__(self, encoded: bytes) -> None:
        self.numbers: defaultdict[int, list[int]] = defaultdict(list)
        self.chunks: defaultdict[int, list[bytes]] = defaultdict(list)
        position = 0
        while position < len(encoded):
            key, position = _varint(encoded, position)
            value, position = _varint(encoded, position)
            field, wire_type = divmod(key, 8)
            if wire_type == 0:
                self.numbers[field].append(value)
            elif wire_type == 2 and position + value <= len(encoded):
                self.chunks[field].append(encoded[position : position + value])
                position += value
            else:
                raise ValueError("not a field of a Biscuit")

    def has(self, field: int) -> bool:
        return bool(self.numbers[field] or self.chunks[field])

    def number(self, field: int) -> int:
        (only,) = self.numbers[field]
        return only

    def child(self, field: int) -> "_Message":
        (only,) = self.children(field)
        return only

    def children(self, field: int) -> list["_Message"]:
        return [_Message(chunk) for chunk in self.chunks[field]]


def _varint(encoded: bytes, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(encoded[position : position + 10]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, position + index + 1
    raise ValueError("a number does not end")
