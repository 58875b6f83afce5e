"""The builds that may hold something of an erased row, at any distance from it.

A statement can copy, transform or sum a value, so nothing says which built rows are clean. Such a
build loses all of its rows, held or not, and the model has to be built again.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from contextful_ref.store.records import Snapshot
from contextful_ref.store.state import Store, TableState


def derived_builds(
    store: Store, selected: Collection[str], first_commits: Mapping[str, int]
) -> list[Snapshot]:
    builds = [
        each for name in store.table_names() for each in store.state(name).snapshots if each.build
    ]
    reached = {*selected, *first_commits}
    found: dict[str, Snapshot] = {}

    def saw_erased(name: str, read: Mapping[str, Any]) -> bool:
        state = store.state(name)
        if not _is_still_kept(state, read):
            return True  # the rows may have been there, and can no longer be looked for
        if state.is_model:
            return any(
                (each.table, each.snapshot_id) == (name, read.get("snapshot_id"))
                for each in found.values()
            )
        return name in first_commits and first_commits[name] <= (read.get("through") or 0)

    while True:
        before = len(reached), len(found)
        for build in builds:
            inputs = [(name, read) for name, read in _inputs(build) if name in reached]
            if inputs:
                reached.add(build.table)
            if any(saw_erased(name, read) for name, read in inputs):
                found[build.directory] = build
        if before == (len(reached), len(found)):
            return [build for build in found.values() if build.row_count]


def _inputs(snapshot: Snapshot) -> Iterator[tuple[str, Mapping[str, Any]]]:
    if build := snapshot.build:
        reads = build.watermark["inputs"] if build.watermark else {}
        for name in build.inputs:
            # The watermark does not say how far adjustment factors were read, so assume all.
            yield name, reads.get(name, {"through": 2**63})


def _is_still_kept(state: TableState, read: Mapping[str, Any]) -> bool:
    """Whether every file that a build read of this input is still in the store."""
    folded_through = 0
    if (snapshot_id := read.get("snapshot_id")) is not None:
        snapshot = next((each for each in state.snapshots if each.snapshot_id == snapshot_id), None)
        if snapshot is None:
            return False
        folded_through = snapshot.commit_seq
    # Collection takes the oldest runs first, so the first one that was read speaks for the rest.
    return (read.get("through") or 0) <= folded_through or any(
        run.commit_seq == folded_through + 1 for run in state.runs
    )
