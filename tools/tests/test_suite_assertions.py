"""No assertion of the suite may fail without saying what was wrong."""

import ast
from pathlib import Path

import contextful_suite
import pytest

SUITE = Path(contextful_suite.__file__).parent


def is_call(node, *names):
    return isinstance(node, ast.Call) and ast.unparse(node.func) in names


def are_flags(node):
    """`[False, True]`, `[True] * 4`, `exactly([[True], [False]])`."""
    if isinstance(node, ast.BinOp):
        return are_flags(node.left)
    if is_call(node, "exactly", "unordered"):
        return are_flags(node.args[0])
    items = getattr(node, "elts", [])
    return bool(items) and all(
        isinstance(getattr(item, "value", None), bool) or are_flags(item) for item in items
    )


def names_its_flags(node):
    """Flags that are read from an answer, or a tuple whose items the failure can name."""
    if isinstance(node, ast.ListComp):
        item = node.elt
        return isinstance(item, ast.Subscript) or ast.unparse(item).rpartition("(")[0].endswith(
            ".get"
        )
    is_method = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
    return is_method or isinstance(node, ast.Tuple | ast.Attribute)


def is_mute(test):
    if isinstance(test, ast.BoolOp):
        return any(map(is_mute, test.values))
    if isinstance(test, ast.UnaryOp):
        return is_call(test.operand, "any")
    if isinstance(test, ast.Compare):
        return any(map(are_flags, test.comparators)) and not names_its_flags(test.left)
    return is_call(test, "all") or isinstance(test, ast.Constant)


def test_no_assertion_hides_the_item_that_fails_it():
    """Assert in a loop, compare the offending items with `[]`, or put words for the flags."""
    mute = [
        f"{file.name}:{node.lineno}: {ast.unparse(node)}"
        for file in SUITE.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Assert) and is_mute(node.test)
    ]

    assert mute == []


@pytest.mark.parametrize(
    ("condition", "mute"),
    [
        ("False", True),
        ("all(cell for cell in row)", True),
        ("rows and not any(row.leaks for row in rows)", True),
        ("twice(reader, sql) == [False, True]", True),
        ("[cell > 1 for cell in row] == [True] * 4", True),
        ("kept == exactly([[True], [False]])", True),
        ("[cell for cell in row if not cell] == []", False),
        ("answer.column('available') == [True]", False),
        ("(cut.truncated, whole.truncated) == (True, False)", False),
    ],
)
def test_the_scan_tells_the_two_kinds_apart(condition, mute):
    assert is_mute(ast.parse(condition, mode="eval").body) == mute
