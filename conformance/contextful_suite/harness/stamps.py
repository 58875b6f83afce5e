"""Labels that a server cannot learn from an earlier run.

A world's `stamped` columns land with a prefix drawn from the seed, and its callers take that off
every answer. A check can then expect the plain label, and still fails on another run's.
"""

import json
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from contextful_suite.harness.answers import Json
from contextful_suite.harness.blueprint import draw_values
from contextful_suite.harness.errors import KitFault


class Stamps:
    def __init__(self, columns: Sequence[str], seed: int) -> None:
        """Each of `columns` is a glob over `table.column`."""
        self._columns = columns
        self._prefix = draw_values({"stamp": "text"}, seed)["stamp"] + "_"
        self._labels: set[str] = set()

    def put_on(self, table: str, rows: list[Json]) -> list[Json]:
        names = {name for row in rows for name in row}
        chosen = {n for n in names if any(fnmatchcase(f"{table}.{n}", g) for g in self._columns)}
        labels = [{n: row[n] for n in chosen if isinstance(row.get(n), str)} for row in rows]
        self._labels.update(label for row in labels for label in row.values())
        return [
            row | {name: self._prefix + label for name, label in own.items()}
            for row, own in zip(rows, labels, strict=True)
        ]

    @property
    def markers(self) -> list[str]:
        """The labels as they are stored."""
        return [self._prefix + label for label in self._labels]

    def check_request(self, params: Any) -> None:
        arguments = params.get("arguments") if self._labels and isinstance(params, dict) else None
        if isinstance(arguments, dict):
            values = [arguments.get(name) for name in ("arguments", "filter", "parameters")]
            sent = json.dumps(values, ensure_ascii=False).split('"')[1::2]
            sent += str(arguments.get("sql", "")).split("'")[1::2]
            self.check_unnamed(sent)

    def check_unnamed(self, sent: Iterable[object]) -> None:
        """A plain label matches no stored row, so a check that sent one would prove nothing."""
        if named := self._labels.intersection(map(str, sent)):
            raise KitFault(f"the check names `{min(named)}`, which this world stamps")

    def take_off(self, response: Json) -> Json:
        if not self._labels:
            return response
        plain: Json = json.loads(json.dumps(response).replace(self._prefix, ""))
        return plain
