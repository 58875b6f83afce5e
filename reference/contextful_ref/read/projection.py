"""The one response shape, cut to its row and byte ceilings and written as JSON."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from contextful_ref.base.errors import Refusal
from contextful_ref.read.ceilings import Ceiling, Ceilings

Blocks = Callable[[int], Mapping[str, Any]]
"""From the number of rows delivered to the `contextful.*` blocks that go beside them."""


class Result(NamedTuple):
    payload: bytes
    """Already JSON, since the byte ceiling is measured on it."""
    row_count: int


def render(
    columns: Sequence[str], fetched: Sequence[Sequence[Any]], ceilings: Ceilings, blocks: Blocks
) -> Result:
    """Serialize `fetched`, which holds one row beyond the row ceiling if there is one."""

    def envelope(count: int, by: str = "rows", ceiling: Ceiling | None = None) -> bytes:
        # spec: read.respond.one-projection, read.respond.type-is-the-cell
        result = {"columns": columns, "rows": fetched[:count], "truncated": ceiling is not None}
        if ceiling is not None:
            cause = {"by": by, "ceiling": ceiling.value, "source": ceiling.source}
            # spec: read.respond.truncation-cause
            result["contextful.truncation"] = cause
        return msgspec.json.encode({**result, **blocks(count)})

    rows, budget = ceilings.rows, ceilings.response_bytes
    # A full page may also be the last. Only the further row can tell.
    # spec: read.respond.truncation-is-exact
    if rows is not None and len(fetched) > rows.value:
        count, cut = rows.value, rows
    else:
        count, cut = len(fetched), None
    whole = envelope(count, "rows", cut)
    if budget is None:
        # spec: read.respond.zero-rows-is-success
        return Result(whole, count)

    if len(whole) <= budget.value:
        # spec: read.respond.truncation-tie
        if cut is not None and len(envelope(count + 1, "rows", cut)) > budget.value:
            tied = envelope(count, "bytes", budget)
            whole = tied if len(tied) <= budget.value else whole
        return Result(whole, count)

    # spec: read.respond.byte-ceiling
    fitting = bisect_right(
        range(1, count), budget.value, key=lambda kept: len(envelope(kept, "bytes", budget))
    )
    # An answer with no rows would read as "nothing matched".
    # spec: read.respond.byte-ceiling
    if fitting == 0:
        raise _too_large(budget)
    return Result(envelope(fitting, "bytes", budget), fitting)


def render_whole(payload: Mapping[str, Any], budget: Ceiling | None) -> Result:
    """Serialize a result that has no rows to drop."""
    encoded = msgspec.json.encode(payload)
    if budget is not None and len(encoded) > budget.value:
        raise _too_large(budget)
    return Result(encoded, 0)


def _too_large(budget: Ceiling) -> Refusal:
    return Refusal(
        "ReadResponseTooLarge",
        f"the smallest answer exceeds {budget.value} bytes, the ceiling of the {budget.source}",
    )
