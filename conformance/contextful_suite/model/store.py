"""What has been declared and landed, and who is asking."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Any

Row = dict[str, Any]
Json = dict[str, Any]


class Refused(Exception):
    """With no identifier, any refusal will do, and so will an answer without rows."""

    def __init__(self, identifier: str | None) -> None:
        super().__init__(identifier)
        self.identifier = identifier


@cache
def instant(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@dataclass
class Store:
    tables: dict[str, Json] = field(default_factory=dict)
    """The keys of each table's block in the manifest."""
    rows: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    """Every version ever landed, in order. An erased one stays here, marked `_erased`."""
    erasures: int = 0

    def land(self, table: str, rows: list[Row], run: str, at: str) -> list[Row]:
        stamps = {"_run_id": run, "_ingested_at": at}
        landed = [row | stamps | {"_row_seq": seq} for seq, row in enumerate(rows)]
        self.rows[table] += landed
        return landed

    def erase(self, table: str, column: str | None, values: list[Any]) -> None:
        self.erasures += 1
        for row in self.rows[table]:
            if column in row and row[column] in values:
                row["_erased"] = True


@dataclass(frozen=True)
class Access:
    """What a credential says, in the words of the driver's `credential` step."""

    subject: Json
    grants: list[Json]
    withdrawn: str | None = None
    """The refusal that it has earned by expiring or being revoked."""

    @property
    def zone(self) -> str:
        fallback = "local:device" if self.subject.get("incognito") else "undeclared"
        return str(self.subject.get("zone") or fallback).strip()

    @property
    def horizon(self) -> str | None:
        horizons = [grant["horizon"] for grant in self.grants if "horizon" in grant]
        return min(horizons, key=instant, default=None)

    @property
    def without_horizon(self) -> "Access":
        """For a model, which meets a horizon by its choice of build and not row by row."""
        grants = [{key: v for key, v in each.items() if key != "horizon"} for each in self.grants]
        return Access(self.subject, grants, self.withdrawn)

    def covering(self, table: str) -> list[Json]:
        return [
            grant
            for grant in self.grants
            if "read" in grant["actions"]
            if any(matches(pattern, table) for pattern in grant["tables"])
        ]


def matches(pattern: str, name: str) -> bool:
    """Table patterns and zone entries alike are a whole name, or a prefix that ends in `*`."""
    return name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern


UNRESTRICTED = Access(
    {"on_behalf_of": "user://anyone", "zone": "local:device"},
    [{"actions": ["read"], "tables": ["*"]}],
)
