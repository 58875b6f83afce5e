"""What one caller may see of one table, as the clauses of a SELECT over its stored rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from contextful_ref.authority.credential import Subject
from contextful_ref.base.errors import Refusal
from contextful_ref.base.quoting import identifier, literal, lowercase
from contextful_ref.base.types import UTF8, Column
from contextful_ref.manifest.blocks import Table
from contextful_ref.manifest.schema import Columns
from contextful_ref.policy import masks, zones
from contextful_ref.policy.declarations import Principal, Rows
from contextful_ref.policy.predicates import parse_condition, parse_predicate

_AUTHOR_COLUMNS = ("_authored_by", "_authored_agent")


@dataclass(frozen=True)
class Viewer:
    """All about a caller that decides what it sees of one table."""

    subject: Subject
    zone: str
    tenants: tuple[str, ...] | None = None
    """None for a caller with no tenant scope on the table."""
    zone_only: bool = False
    """The operator reading incognito, whom no row policy or mask binds."""


@dataclass(frozen=True)
class Restriction:
    columns: Columns
    """The relation's columns, with the types that they have once masked."""
    row_conditions: tuple[str, ...] = ()
    zone_conditions: tuple[str, ...] = ()
    excluded: bool = False
    replacements: tuple[str, ...] = ()
    masked: tuple[str, ...] = ()
    zone_nulled: tuple[str, ...] = ()

    @property
    def hides_rows(self) -> bool:
        return bool(self.row_conditions or self.zone_conditions)

    @property
    def altered(self) -> tuple[str, ...]:
        """The columns that do not show their stored values."""
        return self.masked + self.zone_nulled

    def over(self, rows: str) -> str:
        """The caller's relation. WHERE comes before the select list, so it sees stored values."""
        if not self.hides_rows and not self.replacements:
            return rows
        # spec: authority.mask.in-place, authority.mask.equality, authority.mask.aggregates
        cells = f"* REPLACE ({', '.join(self.replacements)})" if self.replacements else "*"
        # spec: authority.compose.conjunctive-narrowing, authority.compose.relation-order
        return (
            f"SELECT {cells} FROM ({rows}) WHERE {_all(self.row_conditions + self.zone_conditions)}"
        )

    def dropped_count_over(self, rows: str) -> str:
        # spec: authority.place.excluded-disclosed, authority.place.envelope
        earlier = _all(self.row_conditions)
        dropped = f"({_all(self.zone_conditions)}) IS NOT TRUE"
        return f"SELECT count(*) FROM ({rows}) WHERE {earlier} AND {dropped}"


def zone_admits(table: Table, zone: str) -> bool:
    return zones.admits(table.policy.zone.allow, zone)


def tenant_column(table: Table) -> str:
    # spec: authority.grant.tenant-unbindable
    if not table.partition_by:
        raise Refusal(
            "GrantTenantUnbindable",
            f"`{table.name}` has no `partition_by`, whose first column would hold the tenant",
        )
    # spec: store.index.tenant-outermost
    return table.partition_by[0]


def restrict_empty(table: Table, columns: Columns, viewer: Viewer) -> Restriction:
    """The restriction on a table with no rows yet, whose policy may name columns still to come."""
    if viewer.tenants is not None:
        tenant_column(table)
    return Restriction(columns, excluded=not zone_admits(table, viewer.zone))


def restrict(
    table: Table,
    columns: Columns,
    viewer: Viewer,
    principals: Sequence[Principal],
    pepper: Callable[[], bytes],
) -> Restriction:
    """The restriction on a table that has rows, and whose policy fits its `columns`."""
    row_conditions = []
    # spec: authority.filter-rows.tenant-equality, authority.filter-rows.override
    if viewer.tenants is not None:
        row_conditions.append(_tenant_condition(table, columns, viewer.tenants))
    if table.policy.rows is not None and not viewer.zone_only:
        row_conditions.append(_policy_condition(table.policy.rows, viewer.subject))

    excluded = not zone_admits(table, viewer.zone)
    # spec: authority.place.excluded-row, authority.place.narrowest-grain
    by_zone = ["false"] if excluded else [*_row_zones(table, columns, viewer.zone, principals)]

    entries = {lowercase(name): entry for name, entry in table.policy.columns.items()}
    floor = not table.policy.zone.protected_class_override
    # spec: authority.place.protected-floor
    outside_floor = floor and not zones.admits(zones.FAIL_CLOSED_PAIR, viewer.zone)
    projected, replacements, masked, zone_nulled = [], [], [], []
    for column in columns:
        entry = entries.get(lowercase(column.name))
        value = stored = identifier(column.name)
        shown = column.type
        if entry and masks.masks_of(entry) and not viewer.zone_only:
            masked.append(column.name)
            shown = UTF8 if masks.becomes_text(entry) else shown
            value = masks.mask_sql(column.name, entry, column.type, pepper)
            # spec: authority.mask.subject-exception
            if entry.except_when is not None:
                exempt = parse_condition(entry.except_when).sql(viewer.subject.members())
                value = f"CASE WHEN {exempt} THEN CAST({stored} AS {shown.sql}) ELSE {value} END"
        if entry and outside_floor and entry.class_ == "phi":
            zone_nulled.append(column.name)
            # spec: authority.place.excluded-cell
            value = "NULL"
        elif entry and outside_floor and entry.selector and "phi" in entry.strategies:
            zone_nulled.append(column.name)
            value = f"CASE {identifier(entry.selector)} WHEN 'phi' THEN NULL ELSE {value} END"
        if value != stored:
            replacements.append(f"CAST({value} AS {shown.sql}) AS {stored}")
        projected.append(Column(column.name, shown))
    return Restriction(
        tuple(projected),
        tuple(row_conditions),
        tuple(by_zone),
        excluded,
        tuple(replacements),
        tuple(masked),
        tuple(zone_nulled),
    )


def _tenant_condition(table: Table, columns: Columns, tenants: tuple[str, ...]) -> str:
    name = tenant_column(table)
    if all(lowercase(column.name) != lowercase(name) for column in columns):
        raise Refusal("GrantTenantUnbindable", f"`{table.name}` has no column `{name}`")
    # spec: authority.grant.tenant-scope, authority.grant.tenant-bytes, store.index.tenant-verbatim
    # spec: authority.refuse.drifted-scope
    return f"CAST({identifier(name)} AS VARCHAR) IN ({', '.join(map(literal, tenants))})"


def _policy_condition(rows: Rows, subject: Subject) -> str:
    members = subject.members()
    ordinary = parse_predicate(rows.predicate).sql(members)
    # spec: authority.filter-rows.exception
    branches = [
        f"WHEN {parse_condition(each.when).sql(members)} "
        f"THEN {parse_predicate(each.predicate).sql(members)}"
        for each in rows.exception
    ]
    return f"CASE {' '.join(branches)} ELSE {ordinary} END" if branches else ordinary


def _row_zones(
    table: Table, columns: Columns, zone: str, principals: Sequence[Principal]
) -> Iterator[str]:
    # spec: authority.place.row-zone-column
    if table.policy.zone.column is not None:
        entry = f"trim(CAST({identifier(table.policy.zone.column)} AS VARCHAR))"
        matching = ", ".join(map(literal, zones.matching_entries(zone)))
        yield f"{entry} IS NULL OR {entry} IN ({matching})"
    # spec: authority.place.per-principal
    barred = [literal(each.id) for each in principals if not zones.admits(each.zone.allow, zone)]
    for column in columns:
        if barred and column.name in _AUTHOR_COLUMNS:
            # spec: authority.place.unauthored-row
            yield f"{column.name} IS NULL OR {column.name} NOT IN ({', '.join(barred)})"


def _all(conditions: Sequence[str]) -> str:
    return " AND ".join(f"({condition})" for condition in conditions) or "true"
