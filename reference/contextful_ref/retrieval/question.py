"""What a ranked read asks. Its filter is checked whole, then written as SQL for each table."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from contextful_ref.base.errors import Refusal
from contextful_ref.base.quoting import identifier, literal
from contextful_ref.base.words import content_tokens

# spec: read.retrieve.filter-budget
MAX_CONDITIONS = 32
MAX_VALUES = 256
MAX_BYTES = 16_384

Value = str | int | float | bool
Conditions = list[tuple[str, list[Value]]]


def read_conditions(given: Any, kinds: Any) -> Conditions:
    if not isinstance(given, dict | None):
        raise _refusal("`filter` must be an object")
    stated = [*(given or {}).items()]
    if kinds is not None:
        if not isinstance(kinds, list) or not all(isinstance(kind, str) for kind in kinds):
            raise _refusal("`kinds` must be a list of strings")
        # spec: read.retrieve.kinds
        stated.append(("kind", kinds))
    size = sum(len(msgspec.json.encode(part)) for part in (given, kinds) if part is not None)
    if len(stated) > MAX_CONDITIONS or size > MAX_BYTES:
        raise _refusal(f"a filter has {MAX_CONDITIONS} conditions and {MAX_BYTES} bytes at most")
    conditions = [(name, value if isinstance(value, list) else [value]) for name, value in stated]
    for name, values in conditions:
        # spec: read.retrieve.filter-values
        if not name or not values or not all(isinstance(value, Value) for value in values):
            raise _refusal(f"`{name}` needs a string, number or boolean, or a list of some")
        if len(values) > MAX_VALUES:
            raise _refusal(f"`{name}` lists more than {MAX_VALUES} values")
    return conditions


def _refusal(problem: str) -> Refusal:
    # spec: read.retrieve.filter-budget-refusal
    return Refusal("FilterBudgetExceeded", problem)


def conditions_sql(conditions: Conditions, columns: Collection[str]) -> str | None:
    """The conditions as one; None for a table that cannot meet them."""
    # spec: read.retrieve.unsatisfiable-arm-drops
    if any(name not in columns for name, _ in conditions):
        return None
    return " AND ".join(_any_of(identifier(name), values) for name, values in conditions) or "true"


def _any_of(column: str, values: list[Value]) -> str:
    tests: dict[str, list[str]] = {}
    for value in values:
        if isinstance(value, str):
            cell, wanted = f"CAST({column} AS VARCHAR)", literal(value)
        elif isinstance(value, bool):
            cell, wanted = f"TRY_CAST({column} AS BOOLEAN)", str(value)
        elif isinstance(value, int) and abs(value) < 2**127:
            # A cast to an integer rounds, so the cell must be whole as a double too.
            number = f"TRY_CAST({column} AS DOUBLE)"
            cell = f"CASE WHEN {number} = floor({number}) THEN TRY_CAST({column} AS HUGEINT) END"
            wanted = str(value)
        else:
            cell, wanted = f"TRY_CAST({column} AS DOUBLE)", f"TRY_CAST('{value}' AS DOUBLE)"
        tests.setdefault(cell, []).append(wanted)
    memberships = (f"{cell} IN ({', '.join(wanted)})" for cell, wanted in tests.items())
    return f"({' OR '.join(memberships)})"


@dataclass(frozen=True)
class Question:
    text: str
    conditions: Conditions
    limit: int
    since: int | None
    anchor: int
    min_score: int | None
    embedding: list[Any] | None
    embedding_model: str | None

    @cached_property
    def tokens(self) -> list[str]:
        return content_tokens(self.text)

    @property
    def window(self) -> int:
        # spec: read.retrieve.candidate-window
        return max(8 * self.limit, 200)
