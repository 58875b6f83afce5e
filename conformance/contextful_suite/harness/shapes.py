"""Reads answers whose members no binding clause names, under upstream's names or any others."""

import re
from collections.abc import Iterator
from typing import Any

from contextful_suite.harness.answers import Answer, Json

_COUNT = re.compile(r"(?i)(?!.*(max|limit|ceiling|drop|col)).*(row|count|record|cardinality)")


def parts(value: Any) -> Iterator[Any]:
    """Every object, list and entry of an object within a value, the value included."""
    if isinstance(value, dict):
        yield value
        for entry in value.items():
            yield list(entry)
            yield from parts(entry[1])
    elif isinstance(value, list):
        yield value
        for item in value:
            yield from parts(item)


def words(value: Any) -> set[str]:
    """Every key and every scalar within a value, as text."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return set().union(*map(words, value)) if isinstance(value, list) else {str(value)}


def row_count(description: Answer) -> int | None:
    """None if no one member can be told to be the count."""
    if "row_count" in description:
        return int(description["row_count"])
    members = description.payload.items()
    counts = {int(cell) for name, cell in members if _COUNT.match(name) and str(cell).isdigit()}
    return counts.pop() if len(counts) == 1 else None


def listed_files(listing: Answer, table: str) -> list[str]:
    """The paths that `context.files` gives for exactly this table."""
    if {"table", "path"} <= set(listing.columns):
        return [each["path"] for each in listing.records if each["table"] == table]
    rows = [[str(cell) for cell in row] for row in listing.rows if table in row]
    return [max((cell for cell in row if cell != table), key=len) for row in rows]


def required_arguments(tool: Json) -> list[str]:
    return list(tool["inputSchema"].get("required", []))
