"""Column masks: the strategies, which declarations are safe, and the SQL that applies one.

All that is known of a strategy is in its row of `STRATEGIES`.
"""

import hashlib
import re
from collections.abc import Callable
from typing import NamedTuple

from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.quoting import identifier, literal
from contextful_ref.base.types import ColumnType
from contextful_ref.policy.declarations import ColumnPolicy, RowClass

# spec: authority.mask.crowd
SMALLEST_CROWD = 1000
# How many values a class can hold, where few enough that all of them could be tried.
# spec: authority.mask.class-registry
_DOMAINS = {
    "mrn": 10**8,
    "ssn": 10**9,
    "email": 10**10,
    "phone": 10**10,
    "completion": None,
    "phi": None,
    "prompt": None,
}
_SPELLING = re.compile(r"([a-z]+)(?::0*([1-9][0-9]{0,17}))?")
_TOKEN_ALPHABET = "abcdefghijklmnopqrstuvwxyz0123456789"
_HMAC_BLOCK_BYTES = 64


class Cell(NamedTuple):
    """What a strategy is applied to."""

    sql: str
    type: ColumnType
    pepper: Callable[[], bytes]

    @property
    def text(self) -> str:
        return f"CAST({self.sql} AS VARCHAR)"


def _drop_sql(cell: Cell, size: int) -> str:
    # spec: authority.mask.drop
    return "''" if cell.type.kind == "utf8" else "NULL"


def _hash_sql(cell: Cell, size: int) -> str:
    return f"left({_digest_sql(cell, 'hash')}, {size})"


def _tokenize_sql(cell: Cell, size: int) -> str:
    byte = "CAST('0x' || substr(_digest, 2 * _place + 1, 2) AS INTEGER)"
    letter = f"substr('{_TOKEN_ALPHABET}', {byte} % {len(_TOKEN_ALPHABET)} + 1, 1)"
    letters = f"list_transform(range({size}), lambda _place: {letter})"
    # The outer lambda names the digest, so that it is computed once for each row.
    token = f"CASE WHEN _digest IS NOT NULL THEN array_to_string({letters}, '') END"
    return f"list_transform([{_digest_sql(cell, 'tokenize')}], lambda _digest: {token})[1]"


def _truncate_sql(cell: Cell, size: int) -> str:
    # spec: authority.mask.strategies
    return f"left({cell.text}, {min(size, 2**31 - 1)})"


def _bucket_sql(cell: Cell, size: int) -> str:
    return f"try(CAST({_multiple_below_sql(cell, size)} AS VARCHAR))"


def _range_sql(cell: Cell, size: int) -> str:
    low = _multiple_below_sql(cell, size)
    return f"try({low} || '-' || ({low} + {size}))"


def _is_flat(stored: ColumnType) -> bool:
    return not (stored.is_vector or stored.is_nested)


def _has_text(stored: ColumnType) -> bool:
    return _is_flat(stored) and stored.kind != "binary"


class Digest(NamedTuple):
    width: int
    base: int


class Strategy(NamedTuple):
    name: str
    sql: Callable[[Cell, int], str]
    fits: Callable[[ColumnType], bool]
    takes_size: bool = False  # spelled `name:N`
    digest: Digest | None = None
    keeps_type: bool = False  # otherwise the column becomes text


STRATEGIES = (
    Strategy("drop", _drop_sql, fits=lambda stored: True, keeps_type=True),
    # spec: authority.mask.hash-width
    Strategy("hash", _hash_sql, fits=_is_flat, digest=Digest(32, 16)),
    # spec: authority.mask.token-width
    Strategy("tokenize", _tokenize_sql, fits=_has_text, digest=Digest(20, len(_TOKEN_ALPHABET))),
    Strategy("truncate", _truncate_sql, fits=_has_text, takes_size=True),
    Strategy("bucket", _bucket_sql, fits=_has_text, takes_size=True),
    Strategy("range", _range_sql, fits=_has_text, takes_size=True),
)
_DIGESTS = [strategy.name for strategy in STRATEGIES if strategy.digest]


class Mask(NamedTuple):
    strategy: Strategy
    size: int
    """The `N` of the strategy, or the characters that a digest keeps."""


def _parse(spelling: str) -> Mask | None:
    if match := _SPELLING.fullmatch(spelling):
        name, size = match[1], int(match[2] or 0)
        for strategy in STRATEGIES:
            if strategy.name == name and strategy.takes_size == (size > 0):
                return Mask(strategy, size)
    return None


def check_class(name: str) -> None:
    # spec: authority.mask.unknown-class
    if name not in _DOMAINS:
        raise Refusal("EnforceUnknownClass", f"`{name}` is not one of {', '.join(_DOMAINS)}")


def masks_of(column: ColumnPolicy) -> dict[str | None, Mask]:
    """A column's checked masks: by each row's class, and under None for every other row."""
    crowd = SMALLEST_CROWD if column.crowd is None else column.crowd
    if crowd < SMALLEST_CROWD:
        raise ContextfulError(f"`crowd` is at least {SMALLEST_CROWD}")
    if isinstance(column.class_, RowClass):
        # spec: authority.mask.row-class-selector
        if (column.class_.from_ is None) == (column.class_.from_column is None):
            raise ContextfulError("`class` needs one of `from` and `from_column`")
        if column.strategy is not None:
            raise ContextfulError("a class chosen by row takes `strategies`, not `strategy`")
        by_class: dict[str | None, Mask] = {
            name: _mask(spelling, column.combine if spelling in _DIGESTS else None, name, crowd)
            for name, spelling in column.strategies.items()
        }
        # spec: authority.mask.row-class-fallback
        return by_class | {None: _mask("drop", None, None, crowd)}
    if column.strategies or column.fallback:
        raise ContextfulError("`strategies` and `fallback` need `class = { from = ... }`")
    if column.strategy is not None:
        return {None: _mask(column.strategy, column.combine, column.class_, crowd)}
    if column.combine is not None:
        raise ContextfulError("`combine` needs a `strategy`")
    if column.class_ is not None:
        check_class(column.class_)
    # spec: authority.mask.summarize-only
    return {}


def _mask(spelling: str, combine: str | None, class_name: str | None, crowd: int) -> Mask:
    if class_name is not None:
        check_class(class_name)
    mask = _parse(spelling)
    if mask is None:
        *others, last = (f"{each.name}:N" if each.takes_size else each.name for each in STRATEGIES)
        raise ContextfulError(f"`{spelling}` is not {', '.join(others)} or {last}")
    digest, domain = mask.strategy.digest, _DOMAINS.get(class_name or "")
    if combine is None:
        # spec: authority.mask.digest-alone
        if digest and domain:
            raise Refusal(
                "EnforceDigestAloneOnExhaustibleClass",
                f'every `{class_name}` can be tried against a digest; add combine = "truncate:N"',
            )
        return Mask(mask.strategy, digest.width) if digest else mask

    cut = _parse(combine)
    # spec: authority.mask.combine-generalizes
    if digest is None or cut is None or cut.strategy.name != "truncate":
        raise Refusal(
            "EnforceCombineWithoutGeneralization",
            f"`combine` is truncate:N after {' or '.join(_DIGESTS)}, "
            f"not `{combine}` after `{spelling}`",
        )
    # spec: authority.mask.cuts-nothing
    if cut.size >= digest.width:
        raise Refusal(
            "EnforceTruncationCutsNothing", f"`{spelling}` gives only {digest.width} characters"
        )
    # spec: authority.mask.truncation-ceiling
    if domain and digest.base**cut.size * crowd > domain:
        raise Refusal(
            "EnforceTruncationTooWide",
            f"`{combine}` leaves fewer than {crowd} values of `{class_name}` to a digest",
        )
    return Mask(mask.strategy, cut.size)


def check_type(name: str, column: ColumnPolicy, stored: ColumnType) -> None:
    for strategy, _ in masks_of(column).values():
        # spec: authority.mask.typed-strategy
        if not strategy.fits(stored):
            raise Refusal(
                "EnforceStrategyOutsideType",
                f"`{strategy.name}` cannot mask `{name}`, which is {stored.described}",
            )


def becomes_text(column: ColumnPolicy) -> bool:
    # spec: authority.mask.projected-type
    return any(not mask.strategy.keeps_type for mask in masks_of(column).values())


def is_whole_digest(column: ColumnPolicy) -> bool:
    """Whether every row shows one uncut digest, so that distinct values stay distinct."""
    used = {mask.strategy for mask in masks_of(column).values()}
    return column.combine is None and len(used) == 1 and used.pop().digest is not None


def mask_sql(
    name: str, column: ColumnPolicy, stored: ColumnType, pepper: Callable[[], bytes]
) -> str:
    """The masked value of a column. No stored value can make it fail."""
    cell = Cell(identifier(name), stored, pepper)
    cases = {
        row_class: mask.strategy.sql(cell, mask.size)
        for row_class, mask in masks_of(column).items()
    }
    otherwise = cases.pop(None)
    if not cases or column.selector is None:
        return otherwise
    # spec: authority.mask.row-class
    branches = (f"WHEN {literal(str(row_class))} THEN {sql}" for row_class, sql in cases.items())
    # spec: authority.mask.row-class-dependency
    return f"CASE {identifier(column.selector)} {' '.join(branches)} ELSE {otherwise} END"


def _multiple_below_sql(cell: Cell, size: int) -> str:
    whole = _floor_sql(cell)
    return f"({whole} - ({whole} % {size} + {size}) % {size})"


def _floor_sql(cell: Cell) -> str:
    value, text = cell.sql, cell.text
    if cell.type.kind in ("int32", "int64"):
        return f"CAST({value} AS HUGEINT)"
    if cell.type.kind in ("decimal", "float64"):
        return f"CAST(floor({value}) AS HUGEINT)"
    # Digits alone skip the double, which would round them past 2**53.
    return (
        f"CASE WHEN regexp_full_match({text}, '-?[0-9]+') THEN CAST({text} AS HUGEINT) "
        f"ELSE CAST(floor(TRY_CAST({text} AS DOUBLE)) AS HUGEINT) END"
    )


def _digest_sql(cell: Cell, label: str) -> str:
    message = cell.sql if cell.type.kind == "binary" else f"encode({cell.text})"
    # spec: authority.mask.pseudonymous
    return hmac_sql(cell.pepper(), label, message)


def hmac_sql(key: bytes, label: str, message: str) -> str:
    """HMAC-SHA-256, in hex, of the label, a zero byte and the BLOB expression `message`."""
    if len(key) > _HMAC_BLOCK_BYTES:
        key = hashlib.sha256(key).digest()
    # spec: authority.mask.pepper
    block = key.ljust(_HMAC_BLOCK_BYTES, b"\0")
    inner = bytes(byte ^ 0x36 for byte in block) + label.encode() + b"\0"
    outer = bytes(byte ^ 0x5C for byte in block)
    return f"sha256(unhex('{outer.hex()}') || unhex(sha256(unhex('{inner.hex()}') || {message})))"
