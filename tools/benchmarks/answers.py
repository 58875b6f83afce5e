"""Whether a server's answer equals bare DuckDB's. A fast wrong answer must never be timed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Self

from benchmarks import BenchmarkError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# A parallel sum adds doubles in no fixed order.
_FLOAT_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Answer:
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]

    @classmethod
    def from_json(cls, result: Mapping[str, Any]) -> Self:
        return cls(result["columns"], result["rows"])

    @classmethod
    def from_engine(cls, connection: "DuckDBPyConnection", sql: str) -> Self:
        rows = connection.execute(sql).fetchall()
        return cls([column[0] for column in connection.description], rows)


def require_equal(who: str, sql: str, expected: Answer, received: Answer) -> None:
    if difference := _difference(expected, received):
        raise BenchmarkError(f"{who} and bare DuckDB disagree: {difference}\n{sql}")


def _difference(expected: Answer, received: Answer) -> str | None:
    if list(received.columns) != list(expected.columns):
        return f"the columns are {received.columns}, not {expected.columns}"
    if len(received.rows) != len(expected.rows):
        return f"there are {len(received.rows)} rows, not {len(expected.rows)}"
    for number, (wanted, got) in enumerate(zip(expected.rows, received.rows, strict=True), 1):
        if len(wanted) != len(got) or not all(map(_same_cell, wanted, got)):
            return f"row {number} is {got}, not {wanted}"
    return None


def _same_cell(value: object, cell: object) -> bool:
    """Compare the engine's value with a JSON cell, which may spell a number or a date as text."""
    try:
        match value:
            case None | bool():
                return cell is value
            case int() | Decimal():
                return Decimal(str(cell)) == value
            case float():
                return math.isclose(float(str(cell)), value, rel_tol=_FLOAT_TOLERANCE)
            case datetime():
                return _instant(datetime.fromisoformat(str(cell))) == _instant(value)
            case date():
                return str(cell) == value.isoformat()
            case _:
                return cell == value
    except (ValueError, ArithmeticError):
        return False


def _instant(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
