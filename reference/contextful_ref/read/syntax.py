"""What a statement asks for, read off the engine's own parse tree.

Only its size is judged here. The walk visits every member of every node, whatever its name, so a
position that the grammar gains later is covered too.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import duckdb
import msgspec

from contextful_ref.base.errors import ContextfulError
from contextful_ref.base.quoting import lowercase

MAX_STATEMENT_BYTES = 256 * 1024
MAX_BRACKET_DEPTH = 128
# The parser and the planner copy some parts once for each use, so a short text can ask for
# billions of nodes. Neither can be interrupted, so such a text has to be refused beforehand.
MAX_NODES = 500_000

Node = dict[str, Any]

_READING_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE"}
# spec: read.guard.honest-select
_READING_SOURCES = {"BASE_TABLE", "EMPTY", "EXPRESSION_LIST", "JOIN", "PIVOT", "SUBQUERY"}
_KEYWORD = re.compile(rb"(case|when|end)\b", re.IGNORECASE)
_BRACKETS = dict.fromkeys(b"([{", 1) | dict.fromkeys(b")]}", -1)


class Reference(NamedTuple):
    """A base relation that is no common table expression in its scope."""

    path: tuple[str, ...]

    def __str__(self) -> str:
        return ".".join(self.path)


@dataclass
class Outline:
    text: str
    error: str | None = None
    statements: list[Node] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    table_functions: list[str] = field(default_factory=list)
    functions: set[str] = field(default_factory=set)
    placeholders: set[str] = field(default_factory=set)
    non_reading: list[str] = field(default_factory=list)
    bare_names: set[str] = field(default_factory=set)
    """Unqualified column names, among which `current_date` and its kin hide."""
    stored_sources: list[Node] = field(default_factory=list)
    """The node of each reference."""
    as_of_joins: list[Node] = field(default_factory=list)
    samples: bool = False
    entries: int = 0


def check_size(text: str) -> None:
    """Refuse text that the parser would be slow on, since nothing can interrupt the parser."""
    encoded = text.encode()
    # spec: read.guard.statement-size
    if len(encoded) > MAX_STATEMENT_BYTES:
        raise ContextfulError(
            f"the statement has {len(encoded)} bytes; the limit is {MAX_STATEMENT_BYTES}"
        )
    _check_case_copies(text)
    if sum(map(text.count, "([{")) <= MAX_BRACKET_DEPTH:
        return
    depth = 0
    for _, operator in _operators(text):
        depth = max(0, depth + _BRACKETS.get(operator, 0))
        # spec: read.guard.statement-size
        if depth > MAX_BRACKET_DEPTH:
            raise ContextfulError(f"the statement nests brackets over {MAX_BRACKET_DEPTH} deep")


def has_question_mark(text: str) -> bool:
    """Whether `?` is used as a placeholder. The tree spells it like `$1`, so ask the lexer."""
    return "?" in text and any(operator == ord("?") for _, operator in _operators(text))


def as_subquery(text: str) -> str:
    """Bracket the text of one statement, which may end in a semicolon or a comment."""
    encoded = bytearray(text.encode())
    for start, operator in _operators(text):
        if operator == ord(";"):
            encoded[start] = ord(" ")
    return f"({encoded.decode()}\n)"


def _operators(text: str) -> Iterator[tuple[int, int]]:
    """The offset and first byte of each operator and punctuation mark."""
    encoded = text.encode()
    operator = duckdb.token_type.operator
    return ((start, encoded[start]) for start, kind in duckdb.tokenize(text) if kind == operator)


def outline(text: str, serialized: str) -> Outline:
    """Summarize `serialized`, the engine's `json_serialize_sql` of `text`."""
    try:
        tree = msgspec.json.decode(serialized)
        _planned_size(tree.get("statements", []), {}, {})
    except RecursionError:
        return Outline(text, error="the statement nests too deeply")
    except msgspec.DecodeError:  # the engine reports nothing of a fault that splits a character
        return Outline(text, error="a literal is malformed")
    if tree["error"]:
        return Outline(text, error=tree["error_message"])
    return outline_of(text, [each["node"] for each in tree.get("statements", ())])


def conjuncts(condition: Node) -> Iterator[Node]:
    """The terms that AND joins at the top of a condition."""
    if condition.get("type") == "CONJUNCTION_AND":
        for child in condition["children"]:
            yield from conjuncts(child)
    else:
        yield condition


def outline_of(text: str, statements: list[Node]) -> Outline:
    found = Outline(text, statements=statements)
    pending: list[tuple[Any, frozenset[str]]] = [(found.statements, frozenset())]
    while pending:
        node, scope = pending.pop()
        if isinstance(node, list):
            children = [(child, scope) for child in node]
        else:
            _note(node, scope, found)
            children = _scoped_children(node, scope)
        # spec: read.guard.whole-tree-walk
        pending.extend(pair for pair in reversed(children) if isinstance(pair[0], dict | list))
    return found


def _note(node: Node, scope: frozenset[str], found: Outline) -> None:
    kind = node.get("type")
    found.entries += 1
    found.samples |= "sample" in node
    if "class" in node:
        if "function_name" in node:
            found.functions.add(lowercase(node["function_name"]))
        elif node["class"] == "PARAMETER":
            found.placeholders.add(node["identifier"])
        elif len(node.get("column_names", ())) == 1:
            found.bare_names.add(lowercase(node["column_names"][0]))
    elif "cte_map" in node:
        # A write inside WITH serializes as one more query node beneath a SELECT.
        if kind not in _READING_NODES:
            found.non_reading.append(str(kind))
    elif kind == "BASE_TABLE":
        path = tuple(node.get("qualified_name", {}).get("path", [""]))
        # spec: read.guard.relation-allowlist
        if _scope_name(path) not in scope:
            found.references.append(Reference(path))
            found.stored_sources.append(node)
    elif node.get("ref_type") == "ASOF":
        found.as_of_joins.append(node)
    elif kind == "TABLE_FUNCTION":
        found.table_functions.append(node["function"].get("function_name", ""))
    elif "query_location" in node and kind not in _READING_SOURCES:
        found.non_reading.append(str(kind))


def _scope_name(path: tuple[str, ...]) -> str:
    # No name holds a NUL, so `a.b` and `"a.b"` stay apart.
    return lowercase("\0".join(path))


def _scoped_children(node: Node, scope: frozenset[str]) -> list[tuple[Any, frozenset[str]]]:
    """Pair each member of a node with the common table expressions that it can see."""
    children = []
    for entry in node.get("cte_map", {}).get("map", ()):
        # Inside its own body, and in earlier siblings, the name still means the stored table.
        children.append((entry["value"], scope))
        # spec: read.guard.whole-tree-walk
        scope |= {lowercase(entry["key"])}
    for member, child in node.items():
        if member == "right" and node.get("type") == "RECURSIVE_CTE_NODE":
            name = node["cte_name"]
            children.append((child, scope | {lowercase(name), _scope_name(("recurring", name))}))
        elif member != "cte_map":
            children.append((child, scope))
    return children


def _check_case_copies(text: str) -> None:
    """`CASE x WHEN` copies `x` for each branch, in the parser."""
    if "case" not in text.lower():
        return
    encoded = text.encode()
    # For the statement and each open CASE: its tokens so far, and those of its operand.
    sizes, operands = [0], [0]
    for start, kind in duckdb.tokenize(text):
        found = _KEYWORD.match(encoded, start) if kind == duckdb.token_type.keyword else None
        word = found[1].lower() if found else b""
        if word == b"case":
            sizes.append(0)
            operands.append(0)
        elif word == b"when":
            operands[-1] = operands[-1] or sizes[-1]
            sizes[-1] += operands[-1] if len(sizes) > 1 else 0
        elif word == b"end" and len(sizes) > 1:
            operands.pop()
            inner = sizes.pop()
            sizes[-1] += inner
        sizes[-1] += 1
        _within_max_nodes(sizes[-1])


def _planned_size(tree: Any, tables: dict[str, int], aliases: dict[str, int]) -> int:
    """The planner copies an alias and an inlined CTE for each use, a query for each grouping."""
    if isinstance(tree, list):
        size = 0
        for child in tree:
            size += _planned_size(child, tables, aliases)
        return _within_max_nodes(size)
    if not isinstance(tree, dict):
        return 0
    if "column_names" in tree:
        return aliases.get(lowercase(tree["column_names"][-1]), 1)
    if tree.get("type") == "BASE_TABLE":
        return tables.get(lowercase(tree.get("table_name", "")), 1)
    if "select_list" in tree:
        aliases = dict(aliases)
    size = 1
    for entry in tree.get("cte_map", {}).get("map", ()):
        body = _planned_size(entry["value"], tables, aliases)
        size += body
        is_inlined = entry["value"].get("materialized") == "CTE_MATERIALIZE_NEVER"
        tables = {**tables, lowercase(entry["key"]): body if is_inlined else 1}
    size += _planned_size(tree.get("from_table"), tables, aliases)
    own = 0
    for item in tree.get("select_list", ()):
        cell = _planned_size(item, tables, aliases)
        own += cell
        if "alias" in item:
            aliases[lowercase(item["alias"])] = cell
    for member, child in tree.items():
        if type(child) in (dict, list) and member not in ("cte_map", "from_table", "select_list"):
            own += _planned_size(child, tables, aliases)
    return _within_max_nodes(size + own * max(1, len(tree.get("group_sets", ()))))


def _within_max_nodes(size: int) -> int:
    if size > MAX_NODES:
        raise ContextfulError(
            f"the statement grows to over {MAX_NODES} nodes once its aliases, inlined CTEs, "
            "CASE operands and grouping sets are written out"
        )
    return size
