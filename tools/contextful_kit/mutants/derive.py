"""Turn a tag into mutants of the node below it."""

import ast
import warnings
from collections.abc import Iterator
from itertools import islice

from contextful_kit.mutants.edits import Edit
from contextful_kit.mutants.model import Mutant
from contextful_kit.mutants.statements import of_node

# A test that misses this many faults at one tag needs a better tag, not more tries.
MAX_PER_TAG = 10


def derive(file: str, source: str, tag_line: int) -> Iterator[Mutant]:
    """Yield distinct mutants that compile, for the tag on line `tag_line` of `source`."""
    return islice(_mutants(file, source, tag_line), MAX_PER_TAG)


def _mutants(file: str, source: str, tag_line: int) -> Iterator[Mutant]:
    tree = ast.parse(source)
    line = line_below(source, tag_line)
    seen = {ast.unparse(tree)}
    for edit in _edits(tree, line):
        try:
            mutated = _applied(tree, edit)
            with warnings.catch_warnings(action="ignore"):
                compile(mutated, file, "exec")
        except (SyntaxError, ValueError):  # an edit need not make sense in every position
            continue
        if mutated not in seen:
            seen.add(mutated)
            yield Mutant(edit.name, file, line, mutated)


def line_below(source: str, tag_line: int) -> int:
    """The line of code that a tag is about."""
    lines = enumerate(source.split("\n"), 1)
    return next((n for n, text in lines if n > tag_line and _is_code(text)), 0)


def _is_code(text: str) -> bool:
    return bool(text.strip()) and not text.lstrip().startswith("#")


def _edits(tree: ast.AST, line: int) -> Iterator[Edit]:
    """Yield the faults of the outermost nodes that start on `line`."""
    for child in ast.iter_child_nodes(tree):
        if _first_line(child) == line:
            yield from of_node(tree, child)
        else:
            yield from _edits(child, line)


def _first_line(node: ast.AST) -> int | None:
    match node:
        case ast.match_case(pattern=pattern):
            return pattern.lineno
        case ast.FunctionDef(decorator_list=[first, *_]) | ast.ClassDef(decorator_list=[first, *_]):
            return first.lineno
    return getattr(node, "lineno", None)


def _applied(tree: ast.AST, edit: Edit) -> str:
    """Return the source with the edit made, and leave the tree as it was."""
    for parent in ast.walk(tree):
        for field, value in ast.iter_fields(parent):
            if value is edit.node:
                changed: object = edit.replacement
            elif isinstance(value, list) and edit.node in value:
                changed = [edit.replacement if each is edit.node else each for each in value]
            else:
                continue
            setattr(parent, field, changed)
            try:
                return ast.unparse(tree)
            finally:
                setattr(parent, field, value)
    raise LookupError(f"the node to {edit.name} is not in the tree")
