"""The faults that an expression invites: its own first, then those of its parts."""

import ast
from collections.abc import Iterator
from itertools import chain

from contextful_kit.mutants.edits import (
    Edit,
    becomes,
    drop,
    drop_keyword,
    first_only,
    interleave,
    quoted,
    sliced,
)

_COMPARISONS: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
    ast.Is: ast.IsNot,
    ast.IsNot: ast.Is,
}
_OPERATORS: dict[type[ast.operator], type[ast.operator]] = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.FloorDiv,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mult,
    ast.BitAnd: ast.BitOr,
    ast.BitOr: ast.BitAnd,
}
_OPPOSITE_FUNCTIONS = {
    "min": "max",
    "max": "min",
    "any": "all",
    "all": "any",
    "ceil": "floor",
    "floor": "ceil",
    "lower": "upper",
    "upper": "lower",
}
# Much of the reference's meaning is in the SQL that it composes, where a stray letter only crashes.
_SQL_SWAPS = (
    (" DESC", " ASC"),
    (" ASC", " DESC"),
    (" <= ", " < "),
    (" >= ", " > "),
    (" < ", " <= "),
    (" > ", " >= "),
    (" IS NOT NULL", " IS NULL"),
    (" IS NULL", " IS NOT NULL"),
    (" AND ", " OR "),
    (" OR ", " AND "),
    (" = ", " <> "),
    ("DISTINCT ", ""),
    ("SECURE ", ""),
)


def of_expression(node: ast.expr) -> Iterator[Edit]:
    parts = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    match node:
        case ast.Constant():
            yield from _of_constant(node)
        case ast.JoinedStr():
            yield from chain(*map(_of_sql, parts))
        case ast.Compare():
            yield from _of_comparison(node)
            yield from _forced(node)
            parts = _compound(parts)
        case ast.BoolOp(values=values):
            yield from (drop(node, index) for index in range(len(values)))
        case ast.UnaryOp(op=ast.Not() | ast.USub(), operand=operand):
            yield Edit(f"invert {quoted(node)}", node, operand)
        case ast.IfExp(test=test, body=body, orelse=otherwise):
            yield from of_condition(test)
            parts = [body, otherwise]
        case ast.BinOp(left=left, op=operator, right=right):
            yield becomes(node, left)
            if swapped := _OPERATORS.get(type(operator)):
                yield becomes(node, ast.BinOp(left, swapped(), right))
            yield becomes(node, right)
            parts = _compound(parts)
        case ast.Call():
            yield from _of_call(node)
            return
        case ast.Dict(values=values) | ast.List(elts=values) | ast.Set(elts=values):
            yield from interleave(*(of_part(node, value) for value in values))
            return
        case ast.Tuple(elts=values):
            yield from interleave(*map(of_expression, values))
            yield from (drop(node, index) for index in range(len(values)))
            return
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            for loop in node.generators:
                yield from chain(*(of_part(loop, test) for test in loop.ifs))
                name = f"visit only the first of {quoted(loop.iter)}"
                yield Edit(name, loop.iter, first_only(loop.iter))
                parts.append(loop.iter)
        case ast.Subscript(value=value, slice=ast.Slice()):
            yield becomes(node, value)
        case ast.Subscript(value=value):
            parts = _compound([value])  # a wrong key only crashes
        case ast.Name() | ast.Attribute():
            yield becomes(node, ast.Constant(None))
            return
    yield from interleave(*map(of_expression, parts))


def of_part(parent: ast.AST, part: ast.AST) -> Iterator[Edit]:
    """Yield the faults of an entry, argument, operand or other piece of a larger statement."""
    match parent, part:
        case ast.Dict(keys=keys, values=values), ast.expr():
            index = keys.index(part) if part in keys else values.index(part)
            yield drop(parent, index)
            yield from of_expression(values[index])
        case ast.Call(keywords=keywords), ast.keyword(value=value):
            yield from of_expression(value)
            yield drop_keyword(parent, keywords.index(part))
        case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Set(elts=parts), ast.expr():
            yield drop(parent, parts.index(part))
            yield from of_expression(part)
        case ast.BoolOp(values=parts), ast.expr():
            yield drop(parent, parts.index(part))
            yield from of_expression(part)
        case ast.comprehension(ifs=tests), ast.expr() if part in tests:
            yield from of_condition(part)
        case ast.IfExp(test=test), ast.expr() if part is test:
            yield from of_condition(test)
        case ast.Call(args=parts), ast.expr() if part in parts:
            yield from of_expression(part)
            yield drop(parent, parts.index(part))
        case _, ast.expr():
            yield from of_expression(part)


def of_condition(test: ast.expr) -> Iterator[Edit]:
    yield from _forced(test)
    if not isinstance(test, ast.Name | ast.Attribute):
        yield from of_expression(test)


def _compound(parts: list[ast.expr]) -> list[ast.expr]:
    """Leave out bare names: as operands they rarely survive becoming None."""
    return [part for part in parts if not isinstance(part, ast.Name | ast.Attribute)]


def _forced(test: ast.expr) -> Iterator[Edit]:
    # The test still runs where it binds a name, which later lines may need.
    binds = any(isinstance(node, ast.NamedExpr) for node in ast.walk(test))
    for value, operator in ((False, ast.And), (True, ast.Or)):
        constant = ast.Constant(value)
        forced = ast.BoolOp(operator(), [test, constant]) if binds else constant
        yield Edit(f"take {quoted(test)} as {'true' if value else 'false'}", test, forced)


def _of_comparison(node: ast.Compare) -> Iterator[Edit]:
    for index, operator in enumerate(node.ops):
        operators = [*node.ops[:index], _COMPARISONS[type(operator)](), *node.ops[index + 1 :]]
        yield becomes(node, ast.Compare(node.left, operators, node.comparators))


def of_refusal(error: ast.expr | None) -> Iterator[Edit]:
    """Send another identifier: where a second line of defence refuses anyway, that still shows."""
    if isinstance(error, ast.Call) and error.args:
        yield from interleave(
            *(_of_constant(part) for part in error.args if isinstance(part, ast.Constant)),
            *(of_part(error, keyword) for keyword in error.keywords),
        )


def _of_call(node: ast.Call) -> Iterator[Edit]:
    function = node.func
    match function:
        case ast.Name(id=name) if name in _OPPOSITE_FUNCTIONS:
            opposite = ast.Name(_OPPOSITE_FUNCTIONS[name])
            yield Edit(f"use `{opposite.id}` in {quoted(node)}", function, opposite)
        case ast.Attribute(value=owner, attr=name) if name in _OPPOSITE_FUNCTIONS:
            method = ast.Attribute(owner, _OPPOSITE_FUNCTIONS[name])
            yield Edit(f"use `{method.attr}` in {quoted(node)}", function, method)
        case ast.Name(id="len"):
            yield becomes(node, ast.BinOp(node, ast.Add(), ast.Constant(1)))
            return
        case ast.Name(id="isinstance"):
            yield from _forced(node)
            return
        case ast.Name(id="sorted"):
            yield Edit(f"reverse {quoted(node)}", node, sliced(node, step=ast.Constant(-1)))

    inputs = [part for part in node.args[:1] if not isinstance(part, ast.Starred | ast.Constant)]
    receivers = [function.value] if isinstance(function, ast.Attribute) else []
    bypasses = (
        Edit(f"take {quoted(part)} unchanged for {quoted(node)}", node, part)
        for part in inputs + receivers
    )
    rich = _compound(node.args + receivers)
    yield from interleave(
        bypasses, *map(of_expression, rich), *(of_part(node, part) for part in node.keywords)
    )
    yield becomes(node, ast.Constant(None))


def _of_sql(node: ast.expr) -> Iterator[Edit]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        for old, new in _SQL_SWAPS:
            if old in node.value:
                name = f"write `{new.strip()}` for `{old.strip()}` in {quoted(node)}"
                yield Edit(name, node, ast.Constant(node.value.replace(old, new)))


def _of_constant(node: ast.Constant) -> Iterator[Edit]:
    values: list[str | bytes | int | float]
    match node.value:
        case bool(flag):
            values = [not flag]
        case int(number):
            values = [number + 1, number - 1, number * 16, number // 2]
        case float(number):
            values = [number * 2, number / 2, number + 1]
        case str(text):
            yield from _of_sql(node)
            values = [f"{text}x", ""]
        case bytes(data):
            values = [data + b"x"]
        case None:
            values = [0]
        case _:
            values = []
    for value in values:
        yield becomes(node, ast.Constant(value))
