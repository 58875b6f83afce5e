"""Searches within an answer, for what has no place of its own that could be respelt."""

from collections.abc import Iterator
from typing import Any

from contextful_suite.harness.answers import Answer, Json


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


def listed_files(listing: Answer, table: str) -> list[str]:
    """The paths that `context.files` gives for exactly this table."""
    return [each["path"] for each in listing.records if each["table"] == table]


def required_arguments(tool: Json) -> list[str]:
    return list(tool["inputSchema"].get("required", []))
