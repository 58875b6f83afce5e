"""The row, duration and byte ceilings of one read, and who set each."""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple, Protocol

# spec: read.respond.face-ceiling
FACE_MAX_ROWS = 10_000

# Equal ceilings are attributed to the first of these.
# spec: read.respond.truncation-tie
_SOURCES = ("grant", "table", "request", "template", "face")


class Limits(Protocol):
    @property
    def max_rows(self) -> int | None: ...
    @property
    def max_duration_ms(self) -> int | None: ...
    @property
    def max_response_bytes(self) -> int | None: ...


class Declared(NamedTuple):
    """Limits from a source that has no record of its own."""

    max_rows: int | None = None
    max_duration_ms: int | None = None
    max_response_bytes: int | None = None


class Ceiling(NamedTuple):
    value: int
    source: str


class Ceilings(NamedTuple):
    rows: Ceiling | None
    duration_ms: Ceiling | None
    response_bytes: Ceiling | None


def least(limits: Mapping[str, Sequence[Limits]]) -> Ceilings:
    """Combine the limits that each source declares."""
    ordered = [(source, each) for source in _SOURCES for each in limits.get(source, ())]
    return Ceilings(
        # spec: read.respond.row-ceiling, authority.grant.row-ceiling
        rows=_least((each.max_rows, source) for source, each in ordered),
        # spec: authority.grant.duration-ceiling
        duration_ms=_least((each.max_duration_ms, source) for source, each in ordered),
        # spec: authority.grant.byte-ceiling
        response_bytes=_least((each.max_response_bytes, source) for source, each in ordered),
    )


def _least(candidates: Iterable[tuple[int | None, str]]) -> Ceiling | None:
    declared = [Ceiling(value, source) for value, source in candidates if value is not None]
    return min(declared, key=attrgetter("value"), default=None)
