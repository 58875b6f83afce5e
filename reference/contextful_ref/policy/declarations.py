"""The blocks of a manifest that restrict reads."""

from typing import Literal

from msgspec import field

from contextful_ref.base.declarations import Block, Positive
from contextful_ref.policy.zones import FAIL_CLOSED_PAIR


class Limits(Block, frozen=True):
    max_rows: Positive | None = None
    max_duration_ms: Positive | None = None
    max_response_bytes: Positive | None = None


class RowException(Block, frozen=True):
    when: str
    predicate: str


class Rows(Block, frozen=True):
    predicate: str
    exception: tuple[RowException, ...] = ()


class RowClass(Block, frozen=True):
    from_: str | None = field(default=None, name="from")
    from_column: str | None = None


class ColumnPolicy(Block, frozen=True):
    strategy: str | None = None
    combine: str | None = None
    class_: str | RowClass | None = field(default=None, name="class")
    strategies: dict[str, str] = {}
    fallback: Literal["drop"] | None = None
    crowd: int | None = None
    summarize_only: bool = False
    except_when: str | None = None

    @property
    def selector(self) -> str | None:
        """The column that holds each row's class, if the class varies by row."""
        by_row = self.class_
        return (by_row.from_ or by_row.from_column) if isinstance(by_row, RowClass) else None


class AllowSet(Block, frozen=True):
    allow: tuple[str, ...]


class TableZone(AllowSet, frozen=True):
    protected_class_override: bool = False
    column: str | None = None


class Policy(Block, frozen=True):
    limits: Limits = Limits()
    rows: Rows | None = None
    columns: dict[str, ColumnPolicy] = {}
    zone: TableZone = TableZone(FAIL_CLOSED_PAIR)


class ProjectZone(Block, frozen=True):
    default: str | None = None
    users_may_widen: bool = True
    incognito_default: bool = False


class Principal(Block, frozen=True):
    id: str
    zone: AllowSet
