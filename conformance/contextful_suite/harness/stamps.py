"""Cells that follow the seed, so that a server cannot learn them from an earlier run.

A `stamped` label lands behind a prefix and a `shifted` integer above an offset, and both are taken
off whatever comes back. A check can then expect the plain value, and still fails on another run's.
Each row of a `marked` table gains a column. All three are markers for `canaries`.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from contextful_suite.harness.answers import Json
from contextful_suite.harness.blueprint import Blueprint, draw_values
from contextful_suite.harness.errors import KitFault

MARK = "canary_id"
"""Named as an identifier, which keeps it out of snippets and scores."""
_NINE_DIGITS = re.compile(rb"(?<![\w.])[0-9]{9}(?!\w)")
_OPERATOR = r"(?:[-+*/%<=>!]|\b(?:NOT\s+)?(?:IN|BETWEEN)\b)"


class Stamps:
    def __init__(self, blueprint: Blueprint, seed: int) -> None:
        self._blueprint = blueprint
        self._seed = seed
        self._prefix: str = self._draw("stamp", "text") + "_"
        self._labels: set[str] = set()
        self._numbers: dict[bytes, bytes] = {}
        self._shifted: dict[str, set[str]] = defaultdict(set)
        self._marks: list[str] = []
        self._marked: Counter[str] = Counter()

    def put_on(self, table: str, rows: list[Json]) -> list[Json]:
        """The rows as they are to be stored."""
        names = {name for row in rows for name in row}
        stamped = {n: self._labels_to_stamp(f"{table}.{n}") for n in names}
        shifted = {n for n in names if _is_named(f"{table}.{n}", self._blueprint.shifted)}
        is_marked = _is_named(table, self._blueprint.marked)
        self._shifted[table] |= shifted
        return [
            row
            | {
                n: self._stamp(row[n])
                for n in row
                if isinstance(row[n], str) and _is_named(row[n], stamped[n])
            }
            | {n: self._shift(table, row[n]) for n in shifted if type(row.get(n)) is int}
            | ({MARK: self._mark(table)} if is_marked else {})
            for row in rows
        ]

    def _labels_to_stamp(self, column: str) -> list[str]:
        entries = (entry.partition("=") for entry in self._blueprint.stamped)
        return [label or "*" for glob, _, label in entries if fnmatchcase(column, glob)]

    def _stamp(self, label: str) -> str:
        self._labels.add(label)
        return self._prefix + label

    def _shift(self, table: str, number: int) -> int:
        if abs(number) >= 1_000_000:
            raise KitFault(f"`{table}` shifts {number}, which has more than six digits")
        # Far enough from both ends of the nine-digit integers to stay one of them.
        stored: int = self._draw(f"shift/{table}", "integer") // 2 + 100_000_000 + number
        self._numbers[b"%d" % stored] = b"%d" % number
        return stored

    def _mark(self, table: str) -> str:
        # By its place alone, so that twin worlds mark the rows that they share alike.
        self._marked[table] += 1
        self._marks.append(self._draw(f"mark/{table}/{self._marked[table]}", "text"))
        return self._marks[-1]

    def _draw(self, name: str, kind: str) -> Any:
        return draw_values({name: kind}, self._seed)[name]

    @property
    def markers(self) -> list[str]:
        """The values as they are stored."""
        labels = [self._prefix + label for label in self._labels]
        return [*labels, *map(bytes.decode, self._numbers), *self._marks]

    def check_request(self, params: Any) -> None:
        arguments = params.get("arguments") if isinstance(params, dict) else None
        if not isinstance(arguments, dict):
            return
        sql = str(arguments.get("sql", ""))
        if self._labels:
            values = [arguments.get(name) for name in ("arguments", "filter", "parameters")]
            sent = json.dumps(values, ensure_ascii=False).split('"')[1::2]
            self.check_unnamed(sent + sql.split("'")[1::2])
        for table, columns in self._shifted.items():
            for column in columns if table in sql else ():
                name = re.escape(column)
                if re.search(rf"(?i)\b{name}\s*{_OPERATOR}|USING\s*\({name}\b", sql):
                    raise KitFault(f"the check works on `{table}.{column}`, which is shifted")

    def check_unnamed(self, sent: Iterable[object]) -> None:
        """A plain label matches no stored row, so a check that sent one would prove nothing."""
        if named := self._labels.intersection(map(str, sent)):
            raise KitFault(f"the check names `{min(named)}`, which this world stamps")

    def take_off(self, received: bytes) -> bytes:
        if self._labels:
            # A statement may have changed a label's case.
            for prefix in (self._prefix, self._prefix.upper()):
                received = received.replace(prefix.encode(), b"")
        if self._numbers:
            received = _NINE_DIGITS.sub(lambda n: self._numbers.get(n[0], n[0]), received)
        return received


def _is_named(name: str, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)
