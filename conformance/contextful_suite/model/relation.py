"""What one caller sees of one table: spec/10-store.md, 12-time.md and 51-enforcement.md."""

import re
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Any

from contextful_suite.model.store import Access, Json, Refused, Row, Store, instant, matches

FAIL_CLOSED_PAIR = ["local:device", "on-prem:*"]
_MEMBERS = ("on_behalf_of", "agent", "host", "task", "zone")


def relation(store: Store, access: Access, name: str, call: Json) -> list[Row]:
    """One version of each key, then the restrictions, then the masks."""
    table = admit(store, access, name, call)
    rows = _undisplaced(table, _committed(store, name, call))
    rows = [row for row in rows if not row.get("_erased")]
    rows = _one_release(table, _in_time(table, _one_version(table, rows), access, call), call)
    return _restricted(table, access, name, rows)


def every_version(store: Store, access: Access, name: str, call: Json) -> list[Row]:
    """The relation with superseded versions left in, which is the most that a preview shows."""
    table = admit(store, access, name, call)
    rows = _in_time(table, _committed(store, name, call), access, call)
    return _restricted(table, access, name, rows)


def admit(store: Store, access: Access, name: str, call: Json) -> Json:
    """Return the table's declaration, unless the call is refused."""
    admit_credential(access)
    table, asked = store.tables.get(name, {}), call.get("available_as_of")
    if asked and access.horizon and instant(asked) > instant(access.horizon):
        raise Refused("ReadBoundExceedsHorizon")
    if not access.covering(name):
        raise Refused("EnforceUnknownRelation")
    if call.get("valid_as_of") and "valid_time" not in table:
        raise Refused("StoreValidTimeUndeclared")
    if (asked or access.horizon) and "available_time" not in table:
        raise Refused("StoreAvailableTimeUndeclared")
    return table


def admit_credential(access: Access) -> None:
    if access.withdrawn:
        raise Refused(access.withdrawn)


def _committed(store: Store, name: str, call: Json) -> list[Row]:
    return [row for row in store.rows[name] if _by(row["_ingested_at"], call.get("as_of"))]


def _undisplaced(table: Json, rows: list[Row]) -> list[Row]:
    if table.get("write_mode") != "replace" or not rows:
        return rows
    newest = max(rows, key=arrival)["_run_id"]
    return [row for row in rows if row["_run_id"] == newest]


def _by(moment: Any, bound: str | None) -> bool:
    return bound is None or instant(moment) <= instant(bound)


def _figure(table: Json) -> list[str]:
    """The columns that stay the same from one release to the next."""
    return [*table["primary_key"], *filter(None, [table.get("valid_time", {}).get("from")])]


def _last_of_each(rows: list[Row], columns: list[str], order: Callable[[Row], Any]) -> list[Row]:
    return list({tuple(row[c] for c in columns): row for row in sorted(rows, key=order)}.values())


def arrival(row: Row) -> tuple[Any, ...]:
    return instant(row["_ingested_at"]), row["_run_id"], row["_row_seq"]


def _one_version(table: Json, rows: list[Row]) -> list[Row]:
    if "primary_key" not in table:
        return rows
    released = [table["available_time"]["column"]] if "available_time" in table else []
    ranked = [table["order_by"]] if "order_by" in table else []
    return _last_of_each(
        rows, _figure(table) + released, lambda row: (*(row[c] for c in ranked), *arrival(row))
    )


def _in_time(table: Json, rows: list[Row], access: Access, call: Json) -> list[Row]:
    if valid := call.get("valid_as_of"):
        start, end = table["valid_time"]["from"], table["valid_time"].get("to")
        rows = [r for r in rows if _by(r[start], valid) and not (r.get(end) and _by(r[end], valid))]
    if available := call.get("available_as_of") or access.horizon:
        rows = [row for row in rows if _by(row[table["available_time"]["column"]], available)]
    return rows


def _one_release(table: Json, rows: list[Row], call: Json) -> list[Row]:
    if not ("primary_key" in table and "available_time" in table):
        return rows
    column, sign = table["available_time"]["column"], -1 if call.get("vintage") == "first" else 1
    return _last_of_each(rows, _figure(table), lambda row: sign * instant(row[column]).timestamp())


def _restricted(table: Json, access: Access, name: str, rows: list[Row]) -> list[Row]:
    return [masked(table, access, row) for row in rows if not hidden_by(table, access, name, row)]


def hidden_by(table: Json, access: Access, name: str, row: Row) -> str | None:
    """What keeps a row of a granted table from this caller, whatever it asks."""
    policy = table.get("policy", {})
    if row.get("_erased"):
        return "an erasure"
    if not _in_scope(table, access, name, row):
        return "the tenant scope"
    if "rows" in policy:
        met = (e for e in policy["rows"].get("exception", []) if _holds(e["when"], access, {}))
        if not _holds(next(met, policy["rows"])["predicate"], access, row):
            return "the row policy"
    if not _admits(policy.get("zone", {}).get("allow", FAIL_CLOSED_PAIR), access):
        return "the table's zone"
    released = row.get(table.get("available_time", {}).get("column"))
    if access.horizon and isinstance(released, str) and not _by(released, access.horizon):
        return "the horizon"
    return None


def _in_scope(table: Json, access: Access, name: str, row: Row) -> bool:
    scopes = [grant.get("tenant", {}) for grant in access.covering(name)]
    if not scopes or any(scope.get("table") != name for scope in scopes):
        return True
    tenant = row.get(next(iter(table.get("partition_by", [])), ""))
    return tenant is not None and any(str(tenant) == scope["value"] for scope in scopes)


def _admits(allow: list[str], access: Access) -> bool:
    return any(matches(entry.strip(), access.zone) for entry in allow)


def _holds(predicate: str, access: Access, row: Row) -> bool:
    named = [(name, cell) for name, cell in row.items() if name.lower() in predicate.lower()]
    cells = tuple((name, cell) for name, cell in named if not isinstance(cell, list | dict))
    return _evaluate(predicate, tuple(access.subject.get(name) for name in _MEMBERS), cells)


@cache
def _evaluate(predicate: str, members: tuple[Any, ...], cells: tuple[tuple[str, Any], ...]) -> bool:
    """The grammar is a subset of SQL, so SQLite can serve as a second opinion on it."""
    subject = ", ".join(f"? AS {name}" for name in _MEMBERS)
    # Unqualified, a column of the row hides a member of the same name.
    columns = ", ".join(["1", *('? AS "{}"'.format(name.replace('"', '""')) for name, _ in cells)])
    sql = f"SELECT (SELECT {predicate} FROM (SELECT {columns})) FROM (SELECT {subject}) subject"
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("PRAGMA case_sensitive_like = true")
        return bool(database.execute(sql, [*(cell for _, cell in cells), *members]).fetchone()[0])


@dataclass(frozen=True, eq=False)
class Digest:
    """Equal to any text of the right form, since the binding clauses do not fix the function."""

    alphabet: str
    length: int

    def __eq__(self, cell: object) -> bool:
        form = f"[{self.alphabet}]{{{self.length}}}"
        return isinstance(cell, str) and bool(re.fullmatch(form, cell))

    def __repr__(self) -> str:
        return f"{self.length} of [{self.alphabet}]"


def masked(table: Json, access: Access, row: Row) -> Row:
    policy, shown = table.get("policy", {}), dict(row)
    has_floor = not policy.get("zone", {}).get("protected_class_override")
    for column, entry in policy.get("columns", {}).items():
        kind, strategy = entry.get("class"), entry.get("strategy")
        if isinstance(kind, dict):
            kind = row.get(kind.get("from") or kind["from_column"])
            strategy = entry["strategies"].get(kind, "drop")
        if "except_when" in entry and _holds(entry["except_when"], access, {}):
            strategy = None
        if column in row and kind == "phi" and has_floor and not _admits(FAIL_CLOSED_PAIR, access):
            shown[column] = None
        elif column in row and strategy:
            shown[column] = _mask(row[column], strategy, entry.get("combine", ""))
    return shown


def _mask(value: Any, strategy: str, combine: str) -> Any:
    name, _, size = strategy.partition(":")
    if name == "drop":
        return "" if isinstance(value, str) else None
    if value is None:
        return None
    if name in ("hash", "tokenize"):
        alphabet, length = ("0-9a-f", 32) if name == "hash" else ("0-9a-z", 20)
        return Digest(alphabet, int(combine.partition(":")[2] or length))
    if name == "truncate":
        return str(value)[: int(size)]
    if not isinstance(value, int | float):
        return None
    low = int(value // int(size)) * int(size)
    return f"{low}" if name == "bucket" else f"{low}-{low + int(size)}"
