"""What the valid-time and availability clocks make of a table's stored rows.

Each release of a vintage table is stored beside the instant at which the next one appeared. That
does not depend on any bound, so it is computed once, and each bound is then a plain filter.
"""

from dataclasses import dataclass

from contextful_ref.base.errors import Refusal
from contextful_ref.base.quoting import identifier, lowercase
from contextful_ref.base.types import BOOLEAN, FLOAT64, Column
from contextful_ref.manifest.blocks import Table
from contextful_ref.manifest.schema import NEVER_LANDED, Columns
from contextful_ref.read.bounds import Bound, Bounds
from contextful_ref.store.rows import instant_sql, row_key
from contextful_ref.store.state import TableState

# spec: read.horizon.engine-stamps
_ENGINE_STAMPS = ("_ingested_at", "_commit_seq")
_RECONSTRUCTED = "_available_reconstructed"
_MICROSECOND = 1000


@dataclass(frozen=True)
class Timeline:
    conditions: tuple[str, ...] = ()
    replacements: tuple[str, ...] = ()
    additions: tuple[str, ...] = ()
    has_releases: bool = False
    adjusted: tuple[str, ...] = ()

    def retyped(self, columns: Columns, masked: tuple[str, ...]) -> Columns:
        """The columns as `over` leaves them."""
        added = (Column(_RECONSTRUCTED, BOOLEAN),) if self.additions else ()
        scaled = set(self.adjusted) - set(masked)
        return (*(Column(c.name, FLOAT64) if c.name in scaled else c for c in columns), *added)

    def over(self, rows: str) -> str:
        if self == UNTIMED:
            return rows
        cells = "* EXCLUDE (_next_release, _is_first_release)" if self.has_releases else "*"
        if self.replacements:
            cells += f" REPLACE ({', '.join(self.replacements)})"
        # spec: store.bound-time.two-clocks, store.bound-time.covering-versions
        kept = " AND ".join(f"({condition})" for condition in self.conditions) or "true"
        return f"SELECT {', '.join((cells, *self.additions))} FROM ({rows}) AS _row WHERE {kept}"


UNTIMED = Timeline()


def with_releases(table: Table, state: TableState, rows: str) -> str:
    """Mark each row of a vintage table with its place among its key's releases."""
    if not (table.is_vintage and table.available_time and state.has_rows):
        return rows
    key = row_key(table)[:-1]
    released = identifier(table.available_time.column)
    return (
        f"SELECT *, lead({released}) OVER releases AS _next_release, "
        f"row_number() OVER releases = 1 AS _is_first_release FROM ({rows}) "
        f"WINDOW releases AS (PARTITION BY {', '.join(map(identifier, key))} ORDER BY {released})"
    )


def check_declared(table: Table, bounds: Bounds) -> None:
    # spec: store.bound-time.valid-time-undeclared, store.bound-time.valid-time-declaration
    if bounds.valid_as_of and table.valid_time is None:
        raise Refusal("StoreValidTimeUndeclared", f"`{table.name}` declares no `valid_time`")
    # spec: store.available-time.undeclared
    if bounds.available_as_of and table.available_time is None:
        raise availability_undeclared(table.name)


def availability_undeclared(name: str) -> Refusal:
    return Refusal("StoreAvailableTimeUndeclared", f"`{name}` declares no `available_time`")


def timeline(
    table: Table, columns: Columns, bounds: Bounds, factors: str | None, every_vintage: bool
) -> Timeline:
    """The timeline of a table that has rows. `factors` is its adjustment, from `factor_sql`."""
    conditions, replacements, additions = [], [], []
    if bounds.valid_as_of and table.valid_time:
        moment = moment_sql(bounds.valid_as_of)
        # spec: store.bound-time.valid-as-of
        conditions.append(f"{identifier(table.valid_time.from_)} <= {moment}")
        if table.valid_time.to is not None:
            end = identifier(table.valid_time.to)
            # spec: store.bound-time.valid-as-of
            conditions.append(f"{end} IS NULL OR {end} > {moment}")
    if bounds.available_as_of and table.available_time:
        released = identifier(table.available_time.column)
        # spec: store.available-time.available-as-of, read.as-of-join.horizon-caps-row
        conditions.append(f"{released} <= {moment_sql(bounds.available_as_of)}")
    # spec: read.as-of-join.every-vintage
    if table.is_vintage and (bounds.first_vintage or not every_vintage):
        # spec: store.available-time.vintage-rows
        conditions.append(_vintage_condition(bounds))

    adjustment = table.available_time and table.available_time.adjustment
    adjusted = adjustment.adjust_columns if adjustment and factors else ()
    for name in map(identifier, adjusted):
        # spec: store.available-time.adjustment-factors
        replacements.append(f"{name} * {factors} AS {name}")

    if bounds.horizon is not None and table.snapshot is not None:
        captured, leak_score = identifier(table.snapshot.captured_at), table.snapshot.leak_score
        late = f"({captured} <= {moment_sql(Bound(bounds.horizon))}) IS NOT TRUE"
        score = next((identifier(c.name) for c in columns if c.name == leak_score), "NULL")
        # spec: store.snapshot.post-horizon-capture
        conditions.append(f"NOT ({late}) OR TRY_CAST({score} AS DOUBLE) = 0")
        if any(column.name == _RECONSTRUCTED for column in columns):
            flag = f"CASE WHEN {late} THEN true ELSE {_RECONSTRUCTED} END"
            replacements.append(f"{flag} AS {_RECONSTRUCTED}")
        else:
            additions.append(f"CASE WHEN {late} THEN true END AS {_RECONSTRUCTED}")
    return Timeline(
        tuple(conditions), tuple(replacements), tuple(additions), table.is_vintage, adjusted
    )


def factor_sql(adjusted: Table, factors: Table, factor_rows: str) -> str | None:
    """The product of the factors that took effect after a row of `adjusted` did."""
    adjustment = adjusted.available_time and adjusted.available_time.adjustment
    if not (adjustment and adjusted.valid_time and factors.valid_time):
        return None
    effective = factors.valid_time.from_
    keys = [identifier(name) for name in factors.primary_key if name != effective]
    matches = [f"_factor.{key} = _row.{key}" for key in keys]
    matches.append(
        f"_factor.{identifier(effective)} > _row.{identifier(adjusted.valid_time.from_)}"
    )
    product = f"coalesce(product(_factor.{identifier(adjustment.factor_column)}), 1)"
    return f"(SELECT {product} FROM ({factor_rows}) AS _factor WHERE {' AND '.join(matches)})"


def beyond_horizon(state: TableState, columns: Columns, horizon: int | None) -> frozenset[str]:
    """The columns whose very presence would tell a caller about its future, in lower case."""
    if horizon is None:
        return frozenset()
    # spec: read.horizon.late-columns
    late = {name for name, instant in state.first_landed_at.items() if instant > horizon}
    if late and late == state.first_landed_at.keys():
        # Nothing had landed by then, so the table must look like one in which nothing has.
        late |= {c.name for c in columns} - {c.name for c in NEVER_LANDED}
    return frozenset(
        lowercase(c.name) for c in columns if c.name in late or c.name in _ENGINE_STAMPS
    )


def _vintage_condition(bounds: Bounds) -> str:
    if bounds.first_vintage:
        return "_is_first_release"
    if bounds.available_as_of is None:
        return "_next_release IS NULL"
    return f"_next_release IS NULL OR _next_release > {moment_sql(bounds.available_as_of)}"


def moment_sql(bound: Bound) -> str:
    # Stored instants are whole microseconds, and the engine would round a finer literal up.
    return instant_sql(bound.last // _MICROSECOND * _MICROSECOND)
