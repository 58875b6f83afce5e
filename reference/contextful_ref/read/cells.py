"""How SQL values become JSON cells. The type picks the shape, never the value.

The engine hands most values to Python exactly. A few it does not: it turns a month into 30
days, drops nanoseconds and clamps infinite dates. An encoder that meets such a value raises
`Inexact`, and the caller fetches again with those types as text (`exact_type`).
"""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime
from math import isfinite, isnan
from typing import Any

import msgspec
from duckdb.sqltypes import DuckDBPyType

from contextful_ref.base.quoting import identifier

Encoder = Callable[[Any], Any]
Row = Sequence[Any]

# spec: read.respond.wide-number-shape
MAX_NUMBER_PRECISION = 15

# The JSON writer already gives these their contract form, bytes as padded base64 included.
# spec: read.respond.bytes-and-vectors
_AS_FETCHED = {"blob", "boolean", "enum", "null", "time", "uuid", "varchar"}
_NARROW_INTEGERS = {"tinyint", "smallint", "integer", "utinyint", "usmallint", "uinteger"}
_WIDE_INTEGERS = {"bigint", "ubigint", "hugeint", "uhugeint"}
_MICROSECOND_INSTANTS = {"timestamp", "timestamp_s", "timestamp_ms", "timestamp with time zone"}
_NANOSECOND_INSTANTS = {"timestamp_ns", "timestamptz_ns"}
_ALWAYS_EXACT = _AS_FETCHED | _NARROW_INTEGERS | _WIDE_INTEGERS | {"float", "double", "decimal"}
_NESTED = {"list", "array", "struct", "tuple", "map"}

_CALENDAR_TEXT = re.compile(r"(\d+)(-\d\d-\d\d)( \(BC\))?(?: ([\d:]+)(?:\.(\d+))?)?")
_INTERVAL_UNIT = re.compile(r"(-?\d+) (year|month|day)")
_INTERVAL_CLOCK = re.compile(r"(-?)(\d+):(\d+):(\d+)(\.\d+)?")


class Inexact(Exception):
    """The fetched Python value may have lost part of the SQL value."""


def encode_rows(types: Sequence[DuckDBPyType], rows: list[Row]) -> list[Row]:
    encoders = [_encoder(each) for each in types]
    if not rows or not any(encoders):
        return rows
    columns = (
        _encode_all(encode, column)
        for encode, column in zip(encoders, zip(*rows, strict=True), strict=True)
    )
    return list(zip(*columns, strict=True))


def exact_type(sql_type: DuckDBPyType) -> str:
    """The type to cast to so that a fetch loses nothing."""
    members = [(name, exact_type(member)) for name, member in _members(sql_type)]
    match sql_type.id:
        case "list" | "array":
            return f"{members[0][1]}[]"
        case "map":
            return f"MAP({members[0][1]}, {members[1][1]})"
        case "struct":
            return f"STRUCT({', '.join(f'{identifier(name)} {sql}' for name, sql in members)})"
        case "tuple":
            return f"TUPLE({', '.join(sql for _, sql in members)})"
    return str(sql_type) if sql_type.id in _ALWAYS_EXACT else "VARCHAR"


def _members(sql_type: DuckDBPyType) -> list[tuple[str, DuckDBPyType]]:
    children = sql_type.children if sql_type.id in _NESTED else []
    return [(name, child) for name, child in children if isinstance(child, DuckDBPyType)]


def _encode_all(encode: Encoder | None, values: Sequence[Any]) -> Sequence[Any]:
    if encode is None:
        return values
    return [None if value is None else encode(value) for value in values]


def _encoder(sql_type: DuckDBPyType) -> Encoder | None:
    """The function for a type's non-null values, or None if they need none."""
    kind = sql_type.id
    if kind in _AS_FETCHED or kind in _NARROW_INTEGERS:
        return None
    if kind in _WIDE_INTEGERS:
        # spec: read.respond.wide-number-shape
        return str
    if kind == "decimal":
        precision = dict(sql_type.children)["precision"]
        fits = isinstance(precision, int) and precision <= MAX_NUMBER_PRECISION
        return float if fits else "{:f}".format
    if kind in ("float", "double"):
        return _float
    if kind == "date":
        return _date
    if kind in _MICROSECOND_INSTANTS:
        return _instant
    # spec: read.respond.exact-instants
    if kind in _NANOSECOND_INSTANTS:
        return _calendar
    if kind == "interval":
        return _interval
    return _nested_encoder(sql_type) if kind in _NESTED else _text


def _nested_encoder(sql_type: DuckDBPyType) -> Encoder:
    members = _members(sql_type)
    encoders = [_encoder(member) for _, member in members]

    def fields(values: Sequence[Any]) -> list[Any]:
        return [_encode_all(e, [value])[0] for e, value in zip(encoders, values, strict=True)]

    def struct(value: dict[str, Any]) -> dict[str, Any]:
        # spec: read.respond.nested-values
        return dict(zip(value, fields(list(value.values())), strict=True))

    def mapping(value: dict[Any, Any]) -> dict[str, Any]:
        # Keys that Python cannot hash arrive as two parallel lists.
        parallel = members[0][1].id in _NESTED and isinstance(value.get("key"), list)
        entries = zip(value["key"], value["value"], strict=True) if parallel else value.items()
        return {_key_text(key): cell for key, cell in map(fields, entries)}

    by_kind: dict[str, Encoder] = {"struct": struct, "map": mapping, "tuple": fields}
    return by_kind.get(sql_type.id, lambda items: _encode_all(encoders[0], items))


def _key_text(cell: Any) -> str:
    plain = msgspec.to_builtins(cell)
    return plain if isinstance(plain, str) else msgspec.json.encode(plain).decode()


def _float(value: float) -> float | str:
    # spec: read.respond.cell-encoding
    if isfinite(value):
        return value
    return "NaN" if isnan(value) else str(value)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise Inexact
    return value


def _date(value: date | str) -> date | str:
    return _calendar(value) if isinstance(value, str) or value in (date.min, date.max) else value


def _instant(value: datetime | str) -> datetime | str:
    if isinstance(value, str) or value.year in (1, 9999):
        return _calendar(value)
    return value if value.tzinfo else value.replace(tzinfo=UTC)


def _calendar(value: object) -> str:
    """ISO 8601 from the engine's text for a date or a UTC instant; infinities stay words."""
    text = _text(value)
    match = _CALENDAR_TEXT.match(text)
    if match is None:
        return text
    digits, month_and_day, before_christ, clock, fraction = match.groups()
    year = 1 - int(digits) if before_christ else int(digits)
    day = (f"{year:04}" if 0 <= year <= 9999 else f"{year:+05}") + month_and_day
    if fraction:
        clock += "." + fraction.ljust(6 if len(fraction) <= 6 else 9, "0")
    return f"{day}T{clock}Z" if clock else day


def _interval(value: object) -> str:
    """Months, days and seconds, the three parts that the engine keeps apart."""
    text = _text(value)
    counts = {unit: int(count) for count, unit in _INTERVAL_UNIT.findall(text)}
    # spec: read.respond.cell-encoding
    months = 12 * counts.get("year", 0) + counts.get("month", 0)
    days = counts.get("day", 0)
    parts = (f"{months}M" if months else "") + (f"{days}D" if days else "")
    if clock := _INTERVAL_CLOCK.search(text):
        sign, hours, minutes, seconds, fraction = clock.groups("")
        parts += f"T{sign}{int(hours) * 3600 + int(minutes) * 60 + int(seconds)}{fraction}S"
    return f"P{parts}"
