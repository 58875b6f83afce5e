"""Which runs a subscriber has yet to hear of. Everything is derived from the manifests."""

from collections.abc import Mapping, Sequence
from typing import Any

from contextful_ref.base.errors import Refusal
from contextful_ref.store.records import Run
from contextful_ref.store.state import TableState

# spec: read.subscribe.overrun
MAX_PENDING = 1000

Positions = dict[str, str | None]


def runs_after(table: str, state: TableState, after: str | None) -> Sequence[Run]:
    # spec: read.subscribe.durable-source, read.subscribe.after-commit, read.subscribe.commit-order
    runs = state.runs
    if after is None:
        return runs
    # A subscriber is usually near the end.
    for place in reversed(range(len(runs))):
        if runs[place].position == after:
            # spec: read.subscribe.resume
            return runs[place + 1 :]
    # The last run to be collected still marks a place from which nothing is missed.
    start = state.history_start
    if start and after == start.last_run:
        return state.runs_after(start)
    # Both are named when they differ, since resuming at the first kept run would skip it.
    usable = [start.last_run] if start and start.last_run else []
    usable = list(dict.fromkeys([*usable, *(run.position for run in runs[:1])]))
    oldest = f"the oldest is `{'`, then `'.join(usable)}`" if usable else "give no position"
    # spec: read.subscribe.position-unavailable
    raise Refusal(
        "SubscriptionPositionUnavailable",
        f"`{table}` keeps no run at `{after[:200]}`; {oldest}",
    )


def notification(run: Run, state: TableState) -> dict[str, Any]:
    # A run can be dated before a fold that it missed. Once that fold's past is collected, the
    # run's own instant is no longer answerable, and the fold's is the first that covers it.
    start = state.history_start
    as_of = start.created_at if start and start.instant > run.instant else run.committed_at
    # spec: read.subscribe.no-content
    return {
        "type": "notification",
        "table": run.table,
        # spec: read.subscribe.notification
        "run_id": run.run_id,
        "node_id": run.node_id,
        "committed_at": run.committed_at,
        # spec: read.subscribe.frontier-covers-run
        "frontier": {"as_of": as_of, "commit_seq": run.commit_seq},
    }


def poll(
    states: Mapping[str, TableState], after: Mapping[str, str | None]
) -> tuple[list[dict[str, Any]], Positions]:
    """The pending messages, and the positions to poll from next."""
    positions = {table: after.get(table) for table in states}
    pending = [
        run for name, state in states.items() for run in runs_after(name, state, positions[name])
    ]
    delivered = pending[:MAX_PENDING]
    # spec: read.subscribe.tool-poll
    positions.update((run.table, run.position) for run in delivered)
    messages = [notification(run, states[run.table]) for run in delivered]
    if len(pending) > MAX_PENDING:
        messages.append({"type": "overrun", "positions": positions})
    return messages, positions
