"""Which published build of a table a call reads."""

from contextful_ref.base.clock import parse_instant
from contextful_ref.base.errors import Refusal
from contextful_ref.manifest.blocks import Table
from contextful_ref.read.bounds import Bounds
from contextful_ref.store.records import Snapshot
from contextful_ref.store.state import TableState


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
    for each in state.snapshots:
        if chosen and each.snapshot_id <= chosen.snapshot_id and _lies_within(each, present):
            return each
        if each is chosen and build_id is not None:
            break
    raise Refusal("ReadNoBuildWithinHorizon", f"no build of `{table.name}` lies within the horizon")
