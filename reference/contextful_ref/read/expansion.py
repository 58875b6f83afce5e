"""How large a statement grows inside the engine before it runs.

The parser and the planner copy some parts once for each use, so a short text can ask for billions
of nodes. Neither can be interrupted, so such a text has to be refused beforehand.
"""

import re
from typing import Any

import duckdb

from contextful_ref.base.errors import ContextfulError
from contextful_ref.base.quoting import lowercase

MAX_NODES = 500_000

_KEYWORD = re.compile(rb"(case|when|end)\b", re.IGNORECASE)


def check_text(text: str) -> None:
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
        _check(sizes[-1])


def check_tree(statements: list[Any]) -> None:
    """The planner copies an alias and an inlined CTE for each use, a query for each grouping."""
    _nodes(statements, {}, {})


def _nodes(tree: Any, tables: dict[str, int], aliases: dict[str, int]) -> int:
    if isinstance(tree, list):
        size = 0
        for child in tree:
            size += _nodes(child, tables, aliases)
        return _check(size)
    if not isinstance(tree, dict):
        return 0
    if "column_names" in tree:
        return aliases.get(lowercase(tree["column_names"][-1]), 1)
    if tree.get("type") == "BASE_TABLE":
        return tables.get(lowercase(tree.get("table_name", "")), 1)
    size, aliases = 1, dict(aliases) if "select_list" in tree else aliases
    for entry in tree.get("cte_map", {}).get("map", ()):
        size += (body := _nodes(entry["value"], tables, aliases))
        is_inlined = entry["value"].get("materialized") == "CTE_MATERIALIZE_NEVER"
        tables = {**tables, lowercase(entry["key"]): body if is_inlined else 1}
    size += _nodes(tree.get("from_table"), tables, aliases)
    own = 0
    for item in tree.get("select_list", ()):
        own += (cell := _nodes(item, tables, aliases))
        if "alias" in item:
            aliases[lowercase(item["alias"])] = cell
    for member, child in tree.items():
        if type(child) in (dict, list) and member not in ("cte_map", "from_table", "select_list"):
            own += _nodes(child, tables, aliases)
    return _check(size + own * max(1, len(tree.get("group_sets", ()))))


def _check(size: int) -> int:
    if size > MAX_NODES:
        raise ContextfulError(
            f"the statement grows to over {MAX_NODES} nodes once its aliases, inlined CTEs, "
            "CASE operands and grouping sets are written out"
        )
    return size
