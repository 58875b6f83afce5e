"""The faults that a statement invites, likeliest wrong answer first."""

import ast
import copy
from collections.abc import Iterator
from itertools import chain

from contextful_kit.mutants.edits import Edit, first_only, interleave, quoted
from contextful_kit.mutants.expressions import of_condition, of_expression, of_part, of_refusal


def of_node(parent: ast.AST, node: ast.AST) -> Iterator[Edit]:
    match node:
        case ast.stmt():
            return _of_statement(node)
        case ast.match_case():
            return _of_case(node)
        case ast.ExceptHandler(body=body):
            return _of_block(body)
    return of_part(parent, node)


def _of_statement(node: ast.stmt) -> Iterator[Edit]:
    match node:
        case ast.If(test=test, body=body):
            yield from of_condition(test)
            yield from _of_block(body)
        case ast.While(test=test, body=body):
            yield Edit(f"never loop on {quoted(test)}", test, ast.Constant(False))
            yield from interleave(of_expression(test), _of_block(body))
        case ast.For(iter=items, body=body) | ast.AsyncFor(iter=items, body=body):
            yield Edit(f"skip the loop over {quoted(items)}", node, ast.Pass())
            yield Edit(f"visit only the first of {quoted(items)}", items, first_only(items))
            yield from interleave(of_expression(items), _of_block(body))
        case ast.Raise(exc=error):
            yield Edit(f"skip raising {quoted(error or node)}", node, ast.Pass())
            yield from of_refusal(error)
        case ast.Expr(value=ast.Constant()):
            pass  # a docstring
        case ast.Expr(value=value):
            yield Edit(f"skip {quoted(node)}", node, ast.Pass())
            # The statement is there for its effect, so faults in its own value only skip it again.
            yield from (edit for edit in of_expression(value) if edit.node is not value)
        case (
            ast.AugAssign(value=value)
            | ast.Assign(targets=[ast.Subscript() | ast.Attribute()], value=value)
        ):
            yield Edit(f"skip {quoted(node)}", node, ast.Pass())
            yield from of_expression(value)
        case ast.Assign(value=result) | ast.AnnAssign(value=result) | ast.Return(value=result) if (
            result
        ):
            yield from of_expression(result)
            if not isinstance(node, ast.AnnAssign):
                yield Edit(f"skip {quoted(node)}", node, ast.Pass())
        case ast.Return() | ast.Continue() | ast.Break() | ast.Delete():
            yield Edit(f"skip {quoted(node)}", node, ast.Pass())
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            yield from _of_function(node)
        case ast.With(items=items, body=body) | ast.AsyncWith(items=items, body=body):
            if not any(item.optional_vars for item in items):
                bare = ast.If(ast.Constant(True), body, [])
                yield Edit(f"run without {quoted(items[0].context_expr)}", node, bare)
            yield from interleave(*(of_expression(item.context_expr) for item in items))
            yield from _of_block(body)
        case ast.Try(body=body, handlers=handlers):
            yield from _of_block([*chain(*(each.body for each in handlers)), *body])
        case ast.Match(cases=cases):
            yield from interleave(*map(_of_case, cases))
        case ast.ClassDef(body=body):
            yield from _of_block(body)


def _of_case(node: ast.match_case) -> Iterator[Edit]:
    never = ast.match_case(node.pattern, ast.Constant(False), node.body)
    yield Edit(f"never match {quoted(node.pattern)}", node, never)
    yield from _of_block(node.body)


def _of_block(statements: list[ast.stmt]) -> Iterator[Edit]:
    return interleave(*map(_of_statement, statements))


def _of_function(node: ast.FunctionDef | ast.AsyncFunctionDef) -> Iterator[Edit]:
    parameters = [each.arg for each in node.args.args if each.arg not in ("self", "cls")]
    returns_nothing = isinstance(node.returns, ast.Constant) and node.returns.value is None
    if returns_nothing or parameters:
        hollow = copy.copy(node)
        hollow.body = [ast.Return(None if returns_nothing else ast.Name(parameters[0]))]
        what = "do nothing" if returns_nothing else f"return `{parameters[0]}` unchanged"
        yield Edit(f"make `{node.name}` {what}", node, hollow)
    yield from _of_block(node.body)
