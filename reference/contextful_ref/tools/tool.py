"""What a tool is: its arguments, declared once for both schema and check, and its answer."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from contextful_ref.base.errors import InvalidArguments
from contextful_ref.read.ceilings import Ceiling
from contextful_ref.read.projection import Blocks, Result
from contextful_ref.read.reader import Reader
from contextful_ref.read.session import Session

Arguments = Mapping[str, Any]

_PYTHON_TYPES = {"array": list, "boolean": bool, "integer": int, "object": dict, "string": str}
_LARGEST_COUNT = 2**64 - 1


class Argument(NamedTuple):
    """Every integer argument is a count."""

    type: str
    description: str
    required: bool = False
    items: str = "string"
    """The type of an array's items."""
    default: object = None
    loose: bool = False
    """Whether the tool itself refuses a value of the wrong type, under an identifier."""

    def schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = {"type": self.type, "description": self.description}
        if self.type == "array":
            schema["items"] = {"type": self.items}
        if self.type == "integer":
            schema["minimum"] = 0
        return schema


LIMIT = {"limit": Argument("integer", "Return at most this many rows.")}
# spec: read.register.budget-arguments
BUDGETS = {
    "max_duration_ms": Argument("integer", "Give up after this many milliseconds."),
    "max_response_bytes": Argument("integer", "Drop trailing rows to fit this many bytes."),
}
INTERNALS = {"internals": Argument("boolean", "Also report the SQL that ran, and its timing.")}
ZONE = {"zone": Argument("string", "Your zone; refused unless it is your credential's.")}
PIN = {"pin": Argument("object", "From a model's name to the id of the build to read.")}
_BOUND = "An RFC 3339 instant, or a date for all of that day in UTC."
CLOCKS = {
    "as_of": Argument("string", f"Read what the store had committed by then. {_BOUND}"),
    "valid_as_of": Argument("string", f"Read the rows that were true then. {_BOUND}"),
    "available_as_of": Argument("string", f"Read what had been published by then. {_BOUND}"),
    "vintage": Argument("string", "Of a restated figure, the `latest` (default) or the `first`."),
}
SHARED = CLOCKS | PIN | ZONE | BUDGETS | INTERNALS


def object_schema(properties: Mapping[str, Any], required: list[str]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def strings(arguments: Arguments, name: str) -> list[str]:
    """A checked array argument whose items must be strings; empty if it was left out."""
    items: list[str] = arguments.get(name, [])
    if not all(isinstance(item, str) for item in items):
        raise InvalidArguments(f"`{name}` must be a list of strings")
    return items


def checked(declared: Mapping[str, Argument], given: Arguments) -> Arguments:
    """Return the arguments that are set, or say which one is wrong."""
    # spec: read.protocol.argument-shapes
    if unknown := given.keys() - declared.keys():
        raise InvalidArguments(f"no argument `{min(unknown)}`; there are {', '.join(declared)}")
    # spec: read.protocol.null-is-absent
    present = {name: value for name, value in given.items() if value is not None}
    for name, argument in declared.items():
        if name not in present:
            if argument.required:
                raise InvalidArguments(f"`{name}` is required")
            if argument.default is not None:
                present[name] = argument.default
        elif type(present[name]) is not _PYTHON_TYPES[argument.type] and not argument.loose:
            raise InvalidArguments(f"`{name}` must be of type {argument.type}")
        elif argument.type == "integer" and not 0 <= present[name] <= _LARGEST_COUNT:
            raise InvalidArguments(f"`{name}` must be between 0 and {_LARGEST_COUNT}")
    return present


class Answer(NamedTuple):
    """A result, and what its audit entry says beyond the tables that the session opened."""

    result: Result
    echo: Mapping[str, Any]
    """The block that echoes the bounds which the tool applied."""
    tables: Collection[str] = ()
    """Those that the result names without reading their rows."""
    claims: Sequence[str] = ()


Handler = Callable[[Session, Arguments], Answer]


class Tool(NamedTuple):
    description: str
    arguments: Mapping[str, Argument]
    bind: Callable[[Reader], Handler]
    """Picks what the tool needs beside a session, so that its function never sees the reader."""


def blocks(
    session: Session,
    arguments: Arguments,
    limit: Ceiling | None,
    fixed: Mapping[str, Any] = {},
    **internals: Any,
) -> Blocks:
    """The blocks beside an answer; the `fixed` ones, and `internals` if the caller asks."""
    fixed = {**session.bounds_blocks(), **fixed}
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
