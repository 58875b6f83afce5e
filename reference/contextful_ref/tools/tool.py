"""What a tool is, and the blocks that any tool's answer may carry."""

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from contextful_ref.read.ceilings import Ceiling
from contextful_ref.read.projection import Blocks
from contextful_ref.read.session import Session
from contextful_ref.tools.arguments import Argument, Arguments


class Tool(NamedTuple):
    description: str
    arguments: Mapping[str, Argument]
    run: Callable[[Session, Arguments], bytes]
    """Returns the JSON of the result, since a byte ceiling is measured on it."""


def blocks(
    session: Session, arguments: Arguments, limit: Ceiling | None, **internals: Any
) -> Blocks:
    """The blocks beside an answer; `internals` are the tool's own members of that block."""
    # spec: read.respond.internals-opt-in
    if not arguments.get("internals"):
        return lambda delivered: {}
    report = {
        **internals,
        "engine": "duckdb",
        "limit": limit.value if limit else None,
        "elapsed_ms": round((time.monotonic() - session.started) * 1000),
    }
    return lambda delivered: {"contextful.internals": {**report, "row_count": delivered}}
