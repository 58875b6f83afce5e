"""An edit to a syntax tree, and the few ways in which faults build one."""

import ast
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import TypeVar

_NAME_WIDTH = 48

Fault = TypeVar("Fault")


@dataclass(frozen=True)
class Edit:
    """Put `replacement` where `node` is."""

    name: str
    node: ast.AST
    replacement: ast.AST


def quoted(node: ast.AST) -> str:
    text = ast.unparse(node).partition("\n")[0]
    return f"`{text if len(text) <= _NAME_WIDTH else text[: _NAME_WIDTH - 3] + '...'}`"


def drop(parent: ast.AST, index: int) -> Edit:
    shorter = copy.copy(parent)
    dropped: list[ast.AST] = []
    for field in ("keys", "values", "elts", "args"):
        if parts := getattr(parent, field, None):
            setattr(shorter, field, [*parts[:index], *parts[index + 1 :]])
            dropped += filter(None, [parts[index]])
    return Edit(f"drop {quoted(dropped[0])}", parent, shorter)


def drop_keyword(call: ast.Call, index: int) -> Edit:
    kept = [*call.keywords[:index], *call.keywords[index + 1 :]]
    return Edit(f"drop {quoted(call.keywords[index])}", call, ast.Call(call.func, call.args, kept))


def becomes(node: ast.expr, replacement: ast.expr) -> Edit:
    return Edit(f"write {quoted(replacement)} for {quoted(node)}", node, replacement)


def first_only(items: ast.expr) -> ast.expr:
    return sliced(ast.List([ast.Starred(items)]), upper=ast.Constant(1))


def sliced(
    items: ast.expr, upper: ast.expr | None = None, step: ast.expr | None = None
) -> ast.expr:
    return ast.Subscript(items, ast.Slice(None, upper, step))


def interleave(*sequences: Iterator[Fault]) -> Iterator[Fault]:
    """Take each part's likeliest fault before any part's second."""
    return (fault for faults in zip_longest(*sequences) for fault in faults if fault)
