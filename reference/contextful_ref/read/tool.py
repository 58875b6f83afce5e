"""What a tool is, and the blocks that any tool's answer may carry."""

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from contextful_ref.read.arguments import Argument, Arguments
from contextful_ref.read.ceilings import Ceiling
from contextful_ref.read.projection import Blocks, Result
from contextful_ref.read.session import Session


class Tool(NamedTuple):
    description: str
    arguments: Mapping[str, Argument]
    run: Callable[[Session, Arguments], Result]


def blocks(
    session: Session,
    arguments: Arguments,
    limit: Ceiling | None,
    fixed: Mapping[str, Any] = {},
    **internals: Any,
) -> Blocks:
    """The blocks beside an answer; the `fixed` ones, and `internals` if the caller asks."""
    fixed = {**session.frontier_blocks(), **fixed}
    # spec: read.respond.internals-opt-in
    if not arguments.get("internals"):
        return lambda delivered: fixed
    report = {
        **internals,
        "engine": "duckdb",
        "limit": limit.value if limit else None,
        "elapsed_ms": round((time.monotonic() - session.started) * 1000),
    }
    return lambda delivered: {**fixed, "contextful.internals": {**report, "row_count": delivered}}
