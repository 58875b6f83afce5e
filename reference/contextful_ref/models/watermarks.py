"""How far a build read each of its inputs, and whether they have moved on since."""

import hashlib
from collections.abc import Sequence
from typing import Any

from contextful_ref.base.clock import format_instant, parse_duration
from contextful_ref.manifest.blocks import Model
from contextful_ref.read.relation import Stored
from contextful_ref.store.records import Build, Run, Snapshot
from contextful_ref.store.state import Store


def watermark(inputs: Sequence[Stored], horizon: str | None) -> dict[str, Any] | None:
    # spec: read.resolve-pin.absent-watermark
    if not inputs:
        return None
    instants = [commit.instant for each in inputs for commit in _commits_read(each)]
    return {
        # spec: run.model.watermark
        "at": format_instant(max(instants)) if instants else None,
        "horizon": horizon,
        "inputs": {each.table.name: _read_of(each) for each in inputs},
    }


def _commits_read(stored: Stored) -> Sequence[Run | Snapshot]:
    # A fold brings no news, so its instant counts only once its runs are gone.
    return stored.state.runs or ([stored.files.snapshot] if stored.files.snapshot else [])


def _read_of(stored: Stored) -> dict[str, Any]:
    files = stored.files
    # spec: run.model.watermark-digest
    lines = "".join(f"{name}\n" for name in sorted(run.position for run in files.runs))
    return {
        "snapshot_id": files.snapshot and files.snapshot.snapshot_id,
        "through": max((commit.commit_seq for commit in files.commits), default=0),
        "omitted": {"count": len(files.runs), "digest": hashlib.sha256(lines.encode()).hexdigest()},
    }


def stale_inputs(store: Store, model: Model, build: Build, now: int) -> list[str]:
    if model.freshness.max_lag is None or build.watermark is None:
        return []
    overdue = now - parse_duration(model.freshness.max_lag)
    stale = []
    for name, read in build.watermark["inputs"].items():
        state = store.state(name)
        commits: Sequence[Run | Snapshot] = (*state.runs, *state.snapshots)
        # spec: run.publish.staleness
        if any(each.commit_seq > read["through"] and each.instant < overdue for each in commits):
            stale.append(name)
    return stale
