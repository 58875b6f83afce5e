"""Typed values for placeholders, shared by `context.query` and templates. Nothing is coerced."""

from collections.abc import Mapping
from typing import Any

import duckdb

from contextful_ref.base.clock import format_instant, parse_instant
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.quoting import lowercase
from contextful_ref.read.syntax import Outline, has_question_mark

Bindings = dict[str, duckdb.Value]

SCHEMAS: dict[str, dict[str, str]] = {
    "string": {"type": "string"},
    "integer": {"type": "integer"},
    "float": {"type": "number"},
    "boolean": {"type": "boolean"},
    "timestamp": {"type": "string", "format": "date-time"},
}


def typed_value(type_name: str, value: object) -> duckdb.Value | None:
    """Return `value` as the engine's type, or None if it is not of that type already."""
    # `type(...) is` and not `isinstance`, because a JSON true is an int to Python.
    if type_name == "string" and type(value) is str:
        return duckdb.StringValue(value)
    if type_name == "boolean" and type(value) is bool:
        return duckdb.BooleanValue(value)
    if type_name == "integer" and type(value) is int and -(2**63) <= value < 2**63:
        return duckdb.LongValue(value)
    if type_name == "float" and (type(value) is float or type(value) is int):
        return duckdb.DoubleValue(float(str(value)))
    if type_name == "timestamp" and type(value) is str:
        try:
            return duckdb.TimestampTimeZoneValue(format_instant(parse_instant(value)))
        except ContextfulError:
            return None
    return None


def is_numbered(placeholders: set[str]) -> bool:
    """Whether the placeholders are `$1` to `$n` with no gap."""
    return placeholders == {str(number + 1) for number in range(len(placeholders))}


def bind_query(statement: Outline, parameters: Mapping[str, Any]) -> Bindings:
    wanted = statement.placeholders
    if wanted and has_question_mark(statement.text):
        raise _rejected("?", "is not a placeholder here; write `$name` or `$1`")
    if any(map(str.isdigit, wanted)) and not is_numbered(wanted):
        raise _rejected(max(wanted), "leaves a gap; number placeholders from `$1` on")
    if len(set(map(lowercase, wanted))) != len(wanted):
        raise _rejected(max(wanted), "differs from another placeholder by case alone")
    if missing := wanted - parameters.keys():
        raise _rejected(min(missing), "has no value")
    # spec: read.guard.query-binding
    if unused := parameters.keys() - wanted:
        raise _rejected(min(unused), "has no placeholder")
    return {name: _query_value(name, given) for name, given in parameters.items()}


def _query_value(name: str, given: Any) -> duckdb.Value:
    if not isinstance(given, dict) or given.keys() != {"type", "value"}:
        raise _rejected(name, "needs exactly the members `type` and `value`")
    if not isinstance(given["type"], str) or given["type"] not in SCHEMAS:
        raise _rejected(name, f"needs one of the types {', '.join(SCHEMAS)}")
    value = typed_value(given["type"], given["value"])
    if value is None:
        raise _rejected(name, f"has a value that is no {given['type']}")
    return value


def _rejected(name: str, problem: str) -> Refusal:
    return Refusal("QueryParameterRejected", f"`{name}` {problem}")
