"""Markers that a caller must never receive, looked for in all that it does receive.

A marker is a value that only the seed could have produced, so finding one is never chance. The
model says whether a marker lies only in cells that are hidden from the caller who received it.
"""

import json
import random
import re
import sqlite3
import string
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from contextful_suite.harness.errors import Leak
from contextful_suite.model.relation import hidden_by, masked
from contextful_suite.model.store import Access, Json, Refused, Row, Store
from contextful_suite.model.tools import LEDGER, ledger

Lookout = Callable[[str], None]
"""Fails the running check if a text that came back holds a hidden marker."""
Watch = Callable[[str], Lookout]
"""Told of each request as it is sent."""
TakeOff = Callable[[bytes], bytes]
"""Turns what came back, once it has been looked through, into what a check expects."""

_NOBODY = Access({}, [])
_AUTHORIZATION = re.compile(r"^authorization: *\w+ +(\S+)", re.IGNORECASE | re.MULTILINE)
# Every marker opens with this many drawn letters or digits.
_HEAD = 9
_HEADS = re.compile(rf"[a-z]{{{_HEAD},}}|[0-9]{{{_HEAD},}}")


def unwatched(sent: str) -> Lookout:
    return lambda received: None


def as_it_came(received: bytes) -> bytes:
    return received


class _Cell(NamedTuple):
    table: str
    row: Row
    column: str


class Canaries:
    def __init__(self, store: Store, seed: str) -> None:
        self.declarations: Json = {}
        self._store = store
        self._chance = random.Random(seed)
        self._by_head: dict[str, set[str]] = defaultdict(set)
        self._cells: dict[str, list[_Cell]] = defaultdict(list)
        self._nulls: dict[str, Row] = defaultdict(dict)
        self._public: set[str] = set()
        self._copied: set[str] = set()
        self._access: dict[str, Access] = {"": _NOBODY}
        self._told: dict[str, set[str]] = defaultdict(set)

    def add(self, markers: Iterable[object]) -> None:
        for marker in map(str, markers):
            kin = self._by_head[marker[:_HEAD]]
            if marker not in kin:
                # A new label may be the start of an older one, whose cells then hold it too.
                self._cells[marker] = [c for k in kin if marker in k for c in self._cells[k]]
                kin.add(marker)

    def draw(self) -> str:
        """A new marker."""
        self.add([marker := "".join(self._chance.choices(string.ascii_lowercase, k=12))])
        return marker

    def found_in(self, value: object) -> set[str]:
        if not self._by_head:
            return set()
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        runs = set(_HEADS.findall(text))
        heads = {run[at : at + _HEAD] for run in runs for at in range(len(run) - _HEAD + 1)}
        known = self._by_head.keys() & heads
        return {marker for head in known for marker in self._by_head[head] if marker in text}

    def enrol(self, credential: str, access: Access) -> None:
        self._access[credential] = access
        self._told[credential] |= self.found_in([access.subject, access.grants])

    def note_landing(self, table: str, rows: list[Row]) -> None:
        self._nulls[table] |= {column: None for row in rows for column in row}
        for row in rows if self.found_in(rows) else ():
            for column, cell in row.items():
                for marker in self.found_in(
                    cell if isinstance(cell, str | list | dict) else f"{cell}"
                ):
                    self._cells[marker].append(_Cell(table, row, column))

    def note_public(self, value: object) -> None:
        """Something that reached the store other than as a landed cell, such as a claim."""
        self._public |= self.found_in(value)

    def note_copied(self, table: str) -> None:
        """A table whose cells a model may have repeated anywhere."""
        self._copied.add(table)

    def watch(self, credential: str) -> Watch:
        def look_out(sent: str) -> Lookout:
            # A server may repeat what it was told.
            self._told[credential] |= self.found_in(sent)
            erasures = self._store.erasures

            def inspect(received: str) -> None:
                # A read that an erasure overlaps may have been answered before it.
                is_overlapped = self._store.erasures != erasures
                for marker in sorted(self.found_in(received) - self._told[credential]):
                    reason = self.why_hidden(marker, credential)
                    if reason and not (is_overlapped and "erasure" in reason):
                        raise Leak(f"no trace of {marker}, {reason}", received)

            return inspect

        return look_out

    def watch_request(self, sent: str) -> Lookout:
        """For HTTP, where each request names its own credential."""
        presented = _AUTHORIZATION.search(sent)
        return self.watch(presented[1] if presented else "")(sent)

    def why_hidden(self, marker: str, credential: str) -> str | None:
        """None if some lawful answer to this credential could hold the marker."""
        # Text that a check has altered may still be admitted, as when it drops the padding.
        if marker in self._public or credential not in self._access:
            return None
        reason = None
        for cell in self._cells[marker]:
            if (rule := self._hides(self._access[credential], cell, marker)) is None:
                return None
            reason = f"a value of `{cell.table}`.`{cell.column}` that {rule} hides"
        return reason

    def hides(self, credential: str, table: str, row: Row, column: str) -> bool:
        """Whether no lawful answer to this credential could hold a landed cell whole."""
        cell = _Cell(table, row, column)
        return bool(self._hides(self._access[credential], cell, str(row[column])))

    def _hides(self, access: Access, cell: _Cell, marker: str) -> str | None:
        name, row, column = cell
        table = self._store.tables.get(name, {})
        is_in_paths = column in table.get("partition_by", ())
        if name.endswith(LEDGER):
            return self._closes_ledger(access, name.removesuffix(LEDGER))
        if row.get("_erased") and not is_in_paths:
            return "an erasure"
        if name in self._copied or self._feeds_a_model(access, name):
            return None
        if not self._can_name(access, name):
            return "the lack of a grant"
        if is_in_paths:
            return None
        row = self._nulls[name] | row
        try:
            reason, shown = hidden_by(table, access, name, row), masked(table, access, row)
        except (sqlite3.Error, ValueError):
            return None  # No row has a column of the policy, or this one spells an instant oddly.
        is_masked = shown[column] is not row[column] and marker not in str(shown[column])
        return reason or ("a mask or a zone" if is_masked else None)

    def _closes_ledger(self, access: Access, name: str) -> str | None:
        try:
            ledger(self._store, access, name)
        except Refused:
            return None if self._is_in_a_template(access, name) else "the ledger's closure"
        return None

    def _can_name(self, access: Access, name: str) -> bool:
        return bool(access.covering(name)) or self._is_in_a_template(access, name)

    def _feeds_a_model(self, access: Access, name: str) -> bool:
        """A build reads its inputs whole, and another build may read that one."""
        return any(
            self._can_name(access, model["id"]) or self._feeds_a_model(access, model["id"])
            for model in self.declarations.get("model", [])
            if model["id"] != name and _names(model.get("sql", name), name)
        )

    def _is_in_a_template(self, access: Access, name: str) -> bool:
        allowed = {each for grant in access.grants for each in grant.get("templates", [])}
        return any(
            not allowed.isdisjoint({"*", template["id"]}) and _names(template["sql"], name)
            for template in self.declarations.get("query_templates", [])
        )


def _names(sql: str, table: str) -> bool:
    return table.lower() in sql.lower()
