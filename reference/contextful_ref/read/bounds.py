"""The clocks of one call (which commits, which truth, which present), and the builds it reads."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from contextful_ref.base.clock import DAY, format_instant, parse_instant
from contextful_ref.base.errors import ContextfulError, InvalidArguments, Refusal
from contextful_ref.manifest.blocks import Table
from contextful_ref.store.records import Snapshot
from contextful_ref.store.state import TableState

# spec: read.register.bound-arguments, read.register.available-bound-argument
CLOCKS = ("as_of", "valid_as_of", "available_as_of")

_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_LAST_DATE = "9999-12-30"


class Bound(NamedTuple):
    instant: int
    inclusive: bool = True

    @property
    def last(self) -> int:
        """The latest instant that the bound admits."""
        # spec: store.bound-time.instant-comparison
        return self.instant if self.inclusive else self.instant - 1

    def __str__(self) -> str:
        return format_instant(self.instant, all_digits=True)


@dataclass(frozen=True)
class Bounds:
    as_of: Bound | None = None
    valid_as_of: Bound | None = None
    available_as_of: Bound | None = None
    first_vintage: bool = False
    pins: tuple[tuple[str, str], ...] = ()
    horizon: int | None = None

    def for_listing(self) -> "Bounds":
        """A listing names tables and files, on which only `as_of` bears."""
        # spec: read.register.bound-listing, read.register.available-bound-listing
        return replace(self, valid_as_of=None, available_as_of=None)

    def echo(self) -> dict[str, Any]:
        # spec: store.available-time.bound-echo
        given: dict[str, Bound] = {name: b for name in CLOCKS if (b := getattr(self, name))}
        block: dict[str, Any] = {name: str(bound) for name, bound in given.items()}
        # spec: store.bound-time.echo
        block["inclusive"] = all(bound.inclusive for bound in given.values())
        return {"contextful.bounds": block} if given else {}


UNBOUNDED = Bounds()


def parse_bound(name: str, text: str | None) -> Bound | None:
    if text is None:
        return None
    try:
        # spec: store.bound-time.instant-comparison
        if _DATE.fullmatch(text):
            return Bound(parse_instant(f"{min(text, _LAST_DATE)}T00:00:00Z") + DAY, False)
        return Bound(parse_instant(text))
    except ContextfulError:
        raise InvalidArguments(
            f"`{name}` must be a date or an RFC 3339 instant, not `{text[:64]}`"
        ) from None


def read_bounds(arguments: Mapping[str, Any], horizon: int | None) -> Bounds:
    """The bounds that checked tool arguments ask for. A null has already become an absence."""
    as_of, valid, available = (parse_bound(name, arguments.get(name)) for name in CLOCKS)
    vintage, pins = arguments.get("vintage", "latest"), arguments.get("pin", {})
    if vintage not in ("latest", "first"):
        raise InvalidArguments("`vintage` must be `latest` or `first`")
    if not all(isinstance(build, str | None) for build in pins.values()):
        raise InvalidArguments("`pin` must map each table to a build id or null")
    # spec: read.horizon.inherited-bound, read.horizon.null-bound, authority.grant.horizon
    if available is None and horizon is not None:
        available = Bound(horizon)
    # spec: read.resolve-pin.null-pin
    pinned = sorted((table, build) for table, build in pins.items() if build is not None)
    return Bounds(as_of, valid, available, vintage == "first", tuple(pinned), horizon)


def check_horizon(name: str, instant: int, horizon: int | None) -> None:
    # spec: read.horizon.exceeds-horizon
    if horizon is not None and instant > horizon:
        raise Refusal(
            "ReadBoundExceedsHorizon",
            f"`{name}` lies after the credential's horizon, {format_instant(horizon)}",
        )


def pinnable(table: Table, state: TableState, horizon: int | None) -> list[Snapshot]:
    """A model's published builds, or a snapshot corpus's captures, newest first."""
    # spec: store.snapshot.capture
    if table.snapshot is not None:
        return list(state.snapshots)
    return [
        each for each in state.published_builds if horizon is None or _lies_within(each, horizon)
    ]


def _lies_within(snapshot: Snapshot, present: int) -> bool:
    built_for = snapshot.build and snapshot.build.horizon
    # spec: read.horizon.build-resolution
    return bool(built_for and parse_instant(built_for) <= present)


def pinned_build(name: str, build_id: str, builds: list[Snapshot]) -> Snapshot:
    build = next((each for each in builds if each.snapshot_id == build_id), None)
    # spec: read.resolve-pin.unknown-build
    if build is None:
        oldest = f"the oldest is `{builds[-1].snapshot_id}`" if builds else "none can be pinned"
        raise Refusal(
            "PinnedBuildUnavailable", f"`{name}` has no build `{build_id[:64]}`; {oldest}"
        )
    return build


def choose_snapshot(
    table: Table, state: TableState, bounds: Bounds, unpinned: Snapshot | None
) -> Snapshot | None:
    """The snapshot to read. `unpinned` is the one that `as_of`, or the present, selects."""
    chosen = unpinned
    # spec: read.resolve-pin.pin-parameter
    if (build_id := dict(bounds.pins).get(table.name)) is not None:
        pinned = pinned_build(table.name, build_id, pinnable(table, state, bounds.horizon))
        # spec: read.resolve-pin.earlier-bound-wins, store.bound-time.pin-bound
        chosen = unpinned and min(pinned, unpinned, key=lambda each: each.snapshot_id)
    if bounds.horizon is None or not state.is_model:
        return chosen

    present = bounds.available_as_of.last if bounds.available_as_of else bounds.horizon
    # The newest build that is neither later than the chosen one nor made for a later present.
    for each in state.snapshots:
        if chosen and each.snapshot_id <= chosen.snapshot_id and _lies_within(each, present):
            return each
        # A pin is never exchanged for an older build.
        if each is chosen and build_id is not None:
            break
    raise Refusal("ReadNoBuildWithinHorizon", f"no build of `{table.name}` lies within the horizon")
