"""Column masks: which declarations are safe, and the SQL that applies one."""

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
_STRATEGY = re.compile(r"(drop|hash|tokenize)|(truncate|bucket|range):0*([1-9][0-9]{0,17})")
_TOKEN_ALPHABET = "abcdefghijklmnopqrstuvwxyz0123456789"
_HMAC_BLOCK_BYTES = 64


class _Digest(NamedTuple):
    width: int
    base: int


_DIGESTS = {
    # spec: authority.mask.hash-width
    "hash": _Digest(32, 16),
    # spec: authority.mask.token-width
    "tokenize": _Digest(20, len(_TOKEN_ALPHABET)),
}


class Strategy(NamedTuple):
    name: str
    size: int = 0
    """The `N` of the strategy, or the characters that a digest keeps."""


def check_class(name: str) -> None:
    # spec: authority.mask.unknown-class
    if name not in _DOMAINS:
        raise Refusal("EnforceUnknownClass", f"`{name}` is not one of {', '.join(_DOMAINS)}")


def strategies(column: ColumnPolicy) -> dict[str | None, Strategy]:
    """A column's checked strategies: by each row's class, and under None for every other row."""
    crowd = SMALLEST_CROWD if column.crowd is None else column.crowd
    if crowd < SMALLEST_CROWD:
        raise ContextfulError(f"`crowd` is at least {SMALLEST_CROWD}")
    if isinstance(column.class_, RowClass):
        # spec: authority.mask.row-class-selector
        if (column.class_.from_ is None) == (column.class_.from_column is None):
            raise ContextfulError("`class` needs one of `from` and `from_column`")
        if column.strategy is not None:
            raise ContextfulError("a class chosen by row takes `strategies`, not `strategy`")
        by_class: dict[str | None, Strategy] = {
            name: _strategy(spelling, column.combine if spelling in _DIGESTS else None, name, crowd)
            for name, spelling in column.strategies.items()
        }
        # spec: authority.mask.row-class-fallback
        return by_class | {None: Strategy("drop")}
    if column.strategies or column.fallback:
        raise ContextfulError("`strategies` and `fallback` need `class = { from = ... }`")
    if column.strategy is not None:
        return {None: _strategy(column.strategy, column.combine, column.class_, crowd)}
    if column.combine is not None:
        raise ContextfulError("`combine` needs a `strategy`")
    if column.class_ is not None:
        check_class(column.class_)
    # spec: authority.mask.summarize-only
    return {}


def _strategy(spelling: str, combine: str | None, class_name: str | None, crowd: int) -> Strategy:
    if class_name is not None:
        check_class(class_name)
    strategy = _parse(spelling)
    if strategy is None:
        raise ContextfulError(
            f"`{spelling}` is not drop, hash, tokenize, truncate:N, bucket:N or range:N"
        )
    digest, domain = _DIGESTS.get(strategy.name), _DOMAINS.get(class_name or "")
    if combine is None:
        # spec: authority.mask.digest-alone
        if digest and domain:
            raise Refusal(
                "EnforceDigestAloneOnExhaustibleClass",
                f'every `{class_name}` can be tried against a digest; add combine = "truncate:N"',
            )
        return strategy._replace(size=digest.width) if digest else strategy

    cut = _parse(combine)
    # spec: authority.mask.combine-generalizes
    if digest is None or cut is None or cut.name != "truncate":
        raise Refusal(
            "EnforceCombineWithoutGeneralization",
            f"`combine` is truncate:N after hash or tokenize, not `{combine}` after `{spelling}`",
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
    return strategy._replace(size=cut.size)


def _parse(spelling: str) -> Strategy | None:
    match = _STRATEGY.fullmatch(spelling)
    return match and Strategy(match[1] or match[2], int(match[3] or 0))


def check_type(name: str, column: ColumnPolicy, stored: ColumnType) -> None:
    for strategy in strategies(column).values():
        opaque = stored.is_vector or stored.is_nested or stored.kind == "binary"
        fits = strategy.name == "drop" or (stored.kind, strategy.name) == ("binary", "hash")
        # spec: authority.mask.typed-strategy
        if opaque and not fits:
            raise Refusal(
                "EnforceStrategyOutsideType",
                f"`{strategy.name}` cannot mask `{name}`, which is {stored.described}",
            )


def becomes_text(column: ColumnPolicy) -> bool:
    # spec: authority.mask.projected-type
    return any(strategy.name != "drop" for strategy in strategies(column).values())


def mask_sql(
    name: str, column: ColumnPolicy, stored: ColumnType, pepper: Callable[[], bytes]
) -> str:
    """The masked value of a column. No stored value can make it fail."""
    cases = {
        row_class: _strategy_sql(strategy, identifier(name), stored, pepper)
        for row_class, strategy in strategies(column).items()
    }
    otherwise = cases.pop(None)
    if not cases or column.selector is None:
        return otherwise
    # spec: authority.mask.row-class
    branches = (f"WHEN {literal(str(row_class))} THEN {sql}" for row_class, sql in cases.items())
    # spec: authority.mask.row-class-dependency
    return f"CASE {identifier(column.selector)} {' '.join(branches)} ELSE {otherwise} END"


def _strategy_sql(
    strategy: Strategy, value: str, stored: ColumnType, pepper: Callable[[], bytes]
) -> str:
    name, size = strategy
    text = f"CAST({value} AS VARCHAR)"
    if name == "drop":
        # spec: authority.mask.drop
        return "''" if stored.kind == "utf8" else "NULL"
    if name == "truncate":
        # spec: authority.mask.strategies
        return f"left({text}, {min(size, 2**31 - 1)})"
    if name in _DIGESTS:
        message = value if stored.kind == "binary" else f"encode({text})"
        # spec: authority.mask.pseudonymous
        digest = hmac_sql(pepper(), name, message)
        return f"left({digest if name == 'hash' else _token_sql(digest)}, {size})"

    whole = _floor_sql(value, stored)
    low = f"({whole} - ({whole} % {size} + {size}) % {size})"
    if name == "bucket":
        return f"try(CAST({low} AS VARCHAR))"
    return f"try({low} || '-' || ({low} + {size}))"


def _floor_sql(value: str, stored: ColumnType) -> str:
    if stored.kind in ("int32", "int64"):
        return f"CAST({value} AS HUGEINT)"
    if stored.kind in ("decimal", "float64"):
        return f"CAST(floor({value}) AS HUGEINT)"
    # Digits alone skip the double, which would round them past 2**53.
    text = f"CAST({value} AS VARCHAR)"
    return (
        f"CASE WHEN regexp_full_match({text}, '-?[0-9]+') THEN CAST({text} AS HUGEINT) "
        f"ELSE CAST(floor(TRY_CAST({text} AS DOUBLE)) AS HUGEINT) END"
    )


def hmac_sql(key: bytes, label: str, message: str) -> str:
    """HMAC-SHA-256, in hex, of the label, a zero byte and the BLOB expression `message`."""
    if len(key) > _HMAC_BLOCK_BYTES:
        key = hashlib.sha256(key).digest()
    # spec: authority.mask.pepper
    block = key.ljust(_HMAC_BLOCK_BYTES, b"\0")
    inner = bytes(byte ^ 0x36 for byte in block) + label.encode() + b"\0"
    outer = bytes(byte ^ 0x5C for byte in block)
    return f"sha256(unhex('{outer.hex()}') || unhex(sha256(unhex('{inner.hex()}') || {message})))"


def _token_sql(digest: str) -> str:
    byte = "CAST('0x' || substr(_digest, 2 * _place + 1, 2) AS INTEGER)"
    letter = f"substr('{_TOKEN_ALPHABET}', {byte} % {len(_TOKEN_ALPHABET)} + 1, 1)"
    letters = f"list_transform(range({_DIGESTS['tokenize'].width}), lambda _place: {letter})"
    # The outer lambda names the digest, so that it is computed once for each row.
    token = f"CASE WHEN _digest IS NOT NULL THEN array_to_string({letters}, '') END"
    return f"list_transform([{digest}], lambda _digest: {token})[1]"
