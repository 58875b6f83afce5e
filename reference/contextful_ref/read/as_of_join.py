"""`ASOF JOIN` on availability time.

An ordinary read of a vintage table shows one release of each figure. The right side of this join
needs them all, so the statement's tree is rewritten to name a second view of the same relation.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from contextful_ref.base.clock import SECOND
from contextful_ref.base.errors import ContextfulError
from contextful_ref.base.quoting import identifier, lowercase
from contextful_ref.manifest.blocks import Table
from contextful_ref.read import guard
from contextful_ref.read.engine import Connection
from contextful_ref.read.relation import Relation
from contextful_ref.read.syntax import Node, Outline, conjuncts, outline_of
from contextful_ref.read.timeline import availability_undeclared

Parser = Callable[[str], Outline]
TableNamed = Callable[[str], Table]

_RIGHT_IS_EARLIER = {
    "COMPARE_GREATERTHANOREQUALTO": ("left", "right"),
    "COMPARE_GREATERTHAN": ("left", "right"),
    "COMPARE_LESSTHANOREQUALTO": ("right", "left"),
    "COMPARE_LESSTHAN": ("right", "left"),
}


@dataclass(frozen=True)
class RightSide:
    """A view that the rewritten statement needs: every vintage of one table."""

    view: str
    table: Table
    equality_columns: tuple[str, ...] | None
    """None if the join's other conditions are not plain equalities."""

    def over(self, rows: str) -> str:
        """Of several periods that a key published at one instant, offer the latest."""
        table = self.table
        if self.equality_columns is None or not (table.valid_time and table.available_time):
            return rows
        tied = ", ".join(map(identifier, (*self.equality_columns, table.available_time.column)))
        latest = f"{identifier(table.valid_time.from_)} DESC, _run_id DESC, _row_seq DESC"
        window = f"row_number() OVER (PARTITION BY {tied} ORDER BY {latest})"
        return f"SELECT * FROM ({rows}) QUALIFY {window} = 1"


class View(NamedTuple):
    name: str
    sql: str
    relation: Relation


def join_on_availability(
    statement: Outline,
    relations: Sequence[Relation],
    every_vintage: Callable[[Relation], Relation],
    max_ages: Mapping[str, int],
    connection: Connection,
) -> tuple[str, list[View]]:
    """The text to run for an admitted statement, and the views that it needs beside `relations`."""
    named = {lowercase(relation.name): relation for relation in relations}

    def table_named(name: str) -> Table:
        return named[lowercase(name)].stored.table if lowercase(name) in named else Table(name)

    tree, sides = _rewrite(statement, table_named, max_ages, connection.parse)
    if unjoined := max_ages.keys() - {side.table.name for side in sides}:
        raise ContextfulError(f"`max_age` names `{min(unjoined)}`, which no ASOF JOIN reads")
    views = []
    for side in sides:
        # spec: read.as-of-join.composes-with-restriction
        relation = every_vintage(named[lowercase(side.table.name)])
        rows = side.over(relation.sql) if relation.stored.state.has_rows else relation.sql
        views.append(View(side.view, rows, relation))
    if not views:
        return statement.text, []
    # What the guard admits must be what runs, so the new text goes through it too.
    rewritten = connection.parse(connection.unparse(tree))
    known = {lowercase(str(each)) for each in statement.references}
    known |= {lowercase(view.name) for view in views}
    guard.admit(rewritten, lambda name: name if lowercase(name) in known else None)
    return rewritten.text, views


def _rewrite(
    statement: Outline, table_named: TableNamed, max_ages: Mapping[str, int], parse: Parser
) -> tuple[Node, list[RightSide]]:
    """Rewrite a copy of an admitted statement's tree. `max_ages` are by table, in nanoseconds."""
    trees = msgspec.json.decode(msgspec.json.encode(statement.statements))
    copy = outline_of(statement.text, trees)
    sides: list[RightSide] = []
    # Innermost first, since rewriting a join may copy the conditions within it.
    for join in reversed(copy.as_of_joins):
        right = join["right"]
        if not any(right is source for source in copy.stored_sources):
            _refuse_indirect(copy, right, table_named)
            continue
        table = table_named(right["table_name"])
        # spec: read.as-of-join.join-undeclared
        if table.available_time is None:
            raise availability_undeclared(table.name)
        alias = right.setdefault("alias", right["table_name"])
        driving, equalities = _read_condition(join, table, lowercase(table.available_time.column))
        view = f"{table.name}, every vintage for join {len(sides) + 1}"
        right.update(table_name=view, qualified_name={"path": [view]})
        sides.append(RightSide(view, table, equalities))
        # spec: read.as-of-join.max-age
        if table.name in max_ages:
            _bound_age(join, sides[-1], alias, driving, max_ages[table.name], parse)
    return copy.statements[0], sides


def _read_condition(
    join: Node, table: Table, released: str
) -> tuple[Node | None, tuple[str, ...] | None]:
    """The driving instant, and the right table's columns that the join holds equal."""
    right = join["right"]
    driving, equalities, plain, on_availability = None, [], True, False
    if "using_columns" in join:
        *equalities, last = join["using_columns"]
        on_availability = lowercase(last) == released
    for term in conjuncts(join["condition"]) if "condition" in join else ():
        columns = {side: _column(term.get(side), right) for side in ("left", "right")}
        later, earlier = _RIGHT_IS_EARLIER.get(term["type"], ("", ""))
        qualified = [name for name, is_qualified in columns.values() if is_qualified]
        if earlier and columns[earlier][0] == released and not columns[later][1]:
            driving, on_availability = term[later], True
        elif term["type"] == "COMPARE_EQUAL" and len(qualified) == 1:
            equalities += qualified
        else:
            plain = False
    # A match on valid time would hand a driving row a figure published after its instant.
    # spec: read.as-of-join.not-valid-time, read.as-of-join.per-row-bound
    if not on_availability or "column_name_alias" in right:
        raise ContextfulError(
            f"an ASOF JOIN to `{table.name}` matches on availability: write "
            f"`<driving instant> >= {right['alias']}.{released}`, and rename none of its columns"
        )
    return driving, tuple(equalities) if plain else None


def _column(expression: Node | None, right: Node) -> tuple[str, bool]:
    """The right table's column that an expression may be, and whether it says so outright."""
    *qualifier, name = map(lowercase, (expression or {}).get("column_names", [""]))
    if qualifier not in ([], [lowercase(right["alias"])]):
        return "", False
    return name, bool(qualifier)


def _refuse_indirect(statement: Outline, right: Node, table_named: TableNamed) -> None:
    """A subquery hides which of its columns is availability, so it may read no stored table."""
    bodies = [entry for node in _nodes(statement.statements) for entry in node.get("map", ())]
    pending, followed = [right], set()
    while pending:
        for source in _nodes(pending.pop()):
            if any(source is stored for stored in statement.stored_sources):
                table = table_named(source["table_name"])
                if table.available_time is None:
                    raise availability_undeclared(table.name)
                raise ContextfulError(
                    f"an ASOF JOIN must name `{table.name}` itself as its right side, to be "
                    "offered every vintage; move a subquery's filters to ON or WHERE"
                )
            if (name := lowercase(source.get("table_name", ""))) not in followed:
                followed.add(name)
                pending += [entry["value"] for entry in bodies if lowercase(entry["key"]) == name]


def _bound_age(
    join: Node, side: RightSide, alias: str, driving: Node | None, age: int, parse: Parser
) -> None:
    """Match first and test the age after. The engine's own join would fall back to older rows."""
    valid_time, available_time = side.table.valid_time, side.table.available_time
    if valid_time is None or available_time is None or driving is None:
        raise ContextfulError(
            f"`max_age` needs `{side.table.name}` to declare `valid_time`, and a join with ON"
        )
    if join["join_type"] not in ("INNER", "LEFT"):
        raise ContextfulError("`max_age` applies to inner and left joins")
    name, start = identifier(alias), f"{identifier(alias)}.{identifier(valid_time.from_)}"
    matched = (
        f"SELECT * FROM {identifier(side.view)} AS {name} WHERE $condition "
        f"ORDER BY {name}.{identifier(available_time.column)} DESC, {start} DESC LIMIT 1"
    )
    fresh = f"$driving <= {start} + to_seconds({age // SECOND})"
    pattern = parse(f"FROM l JOIN (FROM ({matched}) AS {name} WHERE {fresh}) AS {name} ON true")
    parts = {"condition": join["condition"], "driving": driving}
    lateral = _substituted(pattern.statements[0]["from_table"], parts)
    join.update(right=lateral["right"], condition=lateral["condition"], ref_type="REGULAR")


def _substituted(tree: Any, parts: Mapping[str, Node]) -> Any:
    if isinstance(tree, list):
        return [_substituted(child, parts) for child in tree]
    if not isinstance(tree, dict):
        return tree
    if tree.get("class") == "PARAMETER":
        return parts[tree["identifier"]]
    return {member: _substituted(child, parts) for member, child in tree.items()}


def _nodes(tree: Any) -> Iterator[Node]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(child)
