"""Tells a tenant-scoped caller when it plainly asks for another tenant.

This is a courtesy and no defence: the relation holds no other tenant's rows, however it is asked.
Without it, such a statement would succeed with no rows, which reads as "that tenant has none".
"""

from collections.abc import Iterator

from contextful_ref.base.errors import Refusal
from contextful_ref.base.quoting import lowercase
from contextful_ref.read.parameters import Bindings
from contextful_ref.read.syntax import Node, Outline, conjuncts

# spec: authority.refuse.guard-walk
MAX_TREE_ENTRIES = 4096


def check_scope(
    statement: Outline, bindings: Bindings, table: str, column: str, tenants: tuple[str, ...]
) -> None:
    if statement.entries > MAX_TREE_ENTRIES:
        return
    select = statement.statements[0]
    if any(lowercase(each["key"]) == lowercase(table) for each in select["cte_map"].get("map", ())):
        return
    aliases = [*_aliases(select.get("from_table", {}), lowercase(table))]
    if not aliases:
        return
    spellings = [[lowercase(column)], *([alias, lowercase(column)] for alias in aliases)]
    # spec: authority.refuse.top-level, authority.refuse.undecidable
    for term in conjuncts(select.get("where_clause", {})):
        for subject, value in _equalities(term):
            asked = _text(value, bindings)
            names_tenant = [*map(lowercase, subject.get("column_names", ()))] in spellings
            # spec: authority.refuse.scope-denied, authority.refuse.not-empty
            if names_tenant and asked is not None and asked not in tenants:
                granted = ", ".join(f"`{tenant}`" for tenant in tenants)
                # spec: authority.refuse.echo
                detail = f"`{table}` is scoped to tenant {granted}, not `{asked}`"
                raise Refusal("EnforceScopeDenied", detail)


def _aliases(source: Node, table: str) -> Iterator[str]:
    """The names under which a FROM clause reads `table` directly, with its own column names."""
    if source.get("type") == "JOIN":
        yield from _aliases(source["left"], table)
        yield from _aliases(source["right"], table)
    elif lowercase(source.get("table_name", "")) == table and "column_name_alias" not in source:
        yield lowercase(source.get("alias", table))


def _equalities(term: Node) -> list[tuple[Node, Node]]:
    # spec: authority.refuse.scope-guard
    if term.get("type") == "COMPARE_EQUAL":
        return [(term["left"], term["right"]), (term["right"], term["left"])]
    if term.get("type") == "COMPARE_IN":
        subject, *values = term["children"]
        if all("literal" in value or value.get("class") == "PARAMETER" for value in values):
            return [(subject, value) for value in values]
    return []


def _text(value: Node, bindings: Bindings) -> str | None:
    """A text or integer literal, or such a parameter, as the tenant column would spell it."""
    if value.get("class") == "PARAMETER":
        bound = bindings[value["identifier"]]
        return str(bound.object) if bound.type.id in ("varchar", "bigint") else None
    is_plain = value.get("literal", {}).get("kind") in ("STRING", "INTEGER")
    return value["literal"].get("text", "") if is_plain else None
