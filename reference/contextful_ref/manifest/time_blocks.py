"""The blocks that give a table its clocks."""

from msgspec import field

from contextful_ref.base.declarations import Block


class ValidTime(Block, frozen=True):
    from_: str = field(name="from")
    to: str | None = None


class Lag(Block, frozen=True):
    class_column: str
    classes: dict[str, str]


class Adjustment(Block, frozen=True):
    table: str
    factor_column: str
    adjust_columns: tuple[str, ...]


class AvailableTime(Block, frozen=True):
    column: str
    zone: str = "UTC"
    lag: Lag | None = None
    live_since: str | None = None
    adjustment: Adjustment | None = None
