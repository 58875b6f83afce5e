"""Instants and durations, both held as integer nanoseconds."""

import re
from datetime import UTC, datetime, timedelta

from contextful_ref.base.errors import ContextfulError

MICROSECOND = 1000
SECOND = 1_000_000_000
DAY = 86_400 * SECOND

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_INSTANT = re.compile(
    r"(\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d)(?:\.(\d+))?([Zz]|[+-]\d\d:[0-5]\d)", re.ASCII
)
_DURATION = re.compile(r"(\d{1,18})([smhd])", re.ASCII)
_UNITS = {"s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND, "d": DAY}


def parse_instant(text: str) -> int:
    """Read an RFC 3339 instant, keeping the nanoseconds that `datetime` would drop."""
    match = _INSTANT.fullmatch(text)
    if match is None:
        raise ContextfulError(f"`{text}` is not an RFC 3339 instant such as 2024-05-01T09:00:00Z")
    try:
        whole = datetime.fromisoformat((match[1] + match[3]).upper()).astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise ContextfulError(f"`{text}` is not an instant: {error}") from None
    fraction = int((match[2] or "")[:9].ljust(9, "0"))
    return (whole - _EPOCH) // timedelta(seconds=1) * SECOND + fraction


def format_instant(instant: int, *, all_digits: bool = False) -> str:
    """Write an instant in UTC, with nine fraction digits or as few as it needs."""
    seconds, nanoseconds = divmod(instant, SECOND)
    whole = (_EPOCH + timedelta(seconds=seconds)).isoformat().removesuffix("+00:00")
    fraction = f".{nanoseconds:09}"
    return whole + (fraction if all_digits else fraction.rstrip("0").rstrip(".")) + "Z"


def parse_duration(text: str) -> int:
    match = _DURATION.fullmatch(text)
    if match is None:
        raise ContextfulError(f"`{text}` is not a duration such as 90s, 15m, 6h or 7d")
    return int(match[1]) * _UNITS[match[2]]


def ceil_microseconds(instant: int) -> int:
    """An instant in the engine's unit, rounded up so that a lower bound admits nothing earlier."""
    return (instant + MICROSECOND - 1) // MICROSECOND


def whole_microseconds(instant: int) -> int:
    """An instant as finely as a stored column keeps it, still in nanoseconds."""
    return instant // MICROSECOND * MICROSECOND
