"""Ways to read a payload without depending on the parts of its shape that are left free."""

import json
import re

from contextful_kit import paths


def leaves(value):
    """Every string, number, boolean and null inside a JSON value."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [leaf for member in value for leaf in leaves(member)]
    return [value]


def instants_in(text):
    """Each instant that a message or a record spells out, for `same_instant` to look among."""
    return re.findall(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d)?(?:\.\d+)?(?:Z|[+-]\d\d:?\d*)?", text)


def compact_size(value):
    """The fewest bytes that a JSON value of strings and integers can be written in."""
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())


def schema_violations(payload, name):
    """What is wrong with a payload according to `spec/schemas/<name>.json`."""
    from jsonschema import Draft202012Validator

    schema = json.loads((paths.SPEC / "schemas" / f"{name}.json").read_text("utf-8"))
    return [error.message for error in Draft202012Validator(schema).iter_errors(payload)]


def listed_paths(caller, table, **bounds):
    """The paths of the rows of `context.files` that mention a table."""
    files = caller.call("context.files", **bounds).records
    return [each["path"] for each in files if any(table in str(cell) for cell in each.values())]


def listed_path(caller, table, run=""):
    """The path of one part of a table, chosen by its run where the table has several."""
    found = listed_paths(caller, table)
    if len(found) > 1:
        found = [
            path
            for path in found
            if run in caller.call("context.file", path=path).column("_run_id")
        ]
    assert len(found) == 1
    return found[0]


def built_in_calls(visitor):
    """A call of each built-in tool of the `sql` profile, for the visitor of the world `library`."""
    return [
        ("context.describe", {}),
        ("context.describe", {"table": "books"}),
        ("context.query", {"sql": "SELECT title FROM books ORDER BY id"}),
        ("context.execute_query", {"id": "title_of", "arguments": {"id": 4}}),
        ("context.files", {}),
        ("context.file", {"path": listed_path(visitor, "desk/loans", "tuesday")}),
    ]
