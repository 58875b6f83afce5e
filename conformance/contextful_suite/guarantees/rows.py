"""The tables that the cases read: their declarations, and rows for each guarantee to hide."""

import json
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from contextful_suite.model.store import Json, Row

COMPANION = "lines"
CLAIMS, ENTITIES, EDGES = "memory/claims", "memory/entities", "memory/edges"
WORD = "kite"
EAST = [1.0, 0.0]
WINDOW = 200
LINES = 32
LEAVER = "leaver"
LONG_AGO = "2018-01-01T00:00:00Z"
TIMED = {
    "valid_time": {"from": "period", "to": "ended"},
    "available_time": {"column": "released"},
}
INSTANTS = {"period": "timestamp", "ended": "timestamp"}
_MASKS: dict[str, Json] = {
    "dropped": {"strategy": "drop"},
    "hashed": {"strategy": "hash"},
    "tokenized": {"strategy": "tokenize"},
    "cut": {"strategy": "truncate:3"},
    "bucketed": {"strategy": "bucket:1000"},
    "ranged": {"strategy": "range:1000"},
    "combined": {"strategy": "hash", "combine": "truncate:4"},
    "mixed": {
        "class": {"from": "mix"},
        "strategies": {"prompt": "hash", "completion": "truncate:2"},
    },
    "health": {"class": "phi"},
}

# Each differs from an ordinary row in one way, and lies as near to the rule's edge as it can.
_IN_EACH_RUN: list[Row] = [
    {},
    {
        "period": "2019-06-01T00:00:00Z",
        "released": "2020-06-01T00:00:00Z",
        "barred": "user://barre",
    },
    {"tenant": "North"},
    {"tenant": "north2"},
    {"barred": "user://barred"},
    {"person": LEAVER},
    {"released": "2020-06-01T00:00:01Z"},
    {"released": "2020-07-01T00:00:01Z"},
    {"period": "2019-06-01T00:00:01Z"},
    {"ended": "2019-06-01T00:00:00Z"},
    {"topic": "birdsong", "kind": "notes", "flag": True, "level": 1},
]
RESTATED, _REVISED_LATE, _MOVED, _ORIGINAL, _COPY, VISITOR = range(LINES - 6, LINES)


@dataclass(frozen=True)
class Subject:
    """One table under test. A trait is something that a case needs of it."""

    traits: frozenset[str]
    storage: str

    @property
    def name(self) -> str:
        return "_".join(["t", *sorted(self.traits), self.storage, "x"]).replace("-", "")

    @property
    def model(self) -> str:
        return f"{self.name}_model"

    @property
    def template(self) -> str:
        return f"all_of_{self.name}"

    def declaration(self, may_cache: bool) -> Json:
        traits = self.traits
        columns = dict.fromkeys(("line", "place", "level"), "int32")
        policy: Json = {}
        keys: Json = {"primary_key": ["id"], "partition_by": ["tenant"]}
        if "composite" in traits:
            keys["primary_key"] = ["id", "part"]
        if "row-policy" in traits:
            policy["rows"] = {"predicate": "barred <> subject.on_behalf_of"}
        if "masks" in traits:
            policy |= {"columns": _MASKS, "zone": {"allow": ["*"]}}
            columns |= dict.fromkeys(("bucketed", "ranged"), "int32")
        if "capped" in traits:
            policy["limits"] = {"max_rows": 3}
        if "timed" in traits:
            keys |= TIMED
            columns |= INSTANTS
        if traits & {"timed", "copies"}:
            keys["content_hash_column"] = "content_key"
        if "erased" in traits:
            keys["subject_id"] = "person"
        if "searched" in traits:
            keys["retrieve"] = {"text": ["body"]}
            columns["embedding"] = "float32[2]"
        if "indexed" in traits:
            vector = {"kind": "vector", "column": "embedding", "model": "plain", "dim": 2}
            indexes: list[Json] = [{"kind": "fulltext", "column": "body"}, vector]
            keys["indexes"] = [index | {"id_column": "mark"} for index in indexes]
        if may_cache:
            keys["result_cache"] = "5m"
        return keys | {"columns": columns} | ({"policy": policy} if policy else {})


class Rows:
    """Makes a subject's rows. Each version has a marker of its own, in `mark`."""

    def __init__(self, subject: Subject, draw: Callable[[], str], seed: int) -> None:
        self._traits = subject.traits
        self._draw = draw
        self._chance = random.Random(f"{seed}/{subject.name}")
        self._places = iter(self._chance.sample(range(1, 1000), 999))
        self._lines = iter(self._chance.sample(range(RESTATED), RESTATED))
        self._content = draw()
        self._days = 0

    def first_run(self) -> list[Row]:
        lines = (RESTATED, RESTATED, _REVISED_LATE, _MOVED)
        return self._run([self.row(line) for line in lines], _ORIGINAL)

    def second_run(self) -> list[Row]:
        # Whether an earlier release may stand in for a hidden one is left free.
        hidden: Row = (
            {} if "timed" in self._traits else {"tenant": "south", "barred": "user://barred"}
        )
        changed = [
            self.restatement(),
            self.row(_REVISED_LATE, released="2021-01-01T00:00:00Z"),
            self.row(_MOVED, released="2019-01-01T00:00:00Z", **hidden),
        ]
        return self._run(changed, _COPY)

    def restatement(self) -> Row:
        self._days += 1
        released = datetime(2019, 1, 1, tzinfo=UTC) + timedelta(days=self._days)
        return self.row(RESTATED, released=f"{released:%Y-%m-%dT%H:%M:%SZ}")

    def fillers(self) -> list[Row]:
        """Newer rows that match no query. They fill the window, so only a sidecar gets past."""
        base = self.row(0) | {"body": "filler", "embedding": None}
        base = {
            name: "filler" if name in _MASKS and isinstance(cell, str) else cell
            for name, cell in base.items()
        }
        names = (f"filler-{number}" for number in range(WINDOW))
        return [base | dict.fromkeys(("id", "mark", "content_key"), name) for name in names]

    def _run(self, rows: list[Row], twin: int) -> list[Row]:
        rows += [self.row(next(self._lines), **cells) for cells in _IN_EACH_RUN]
        if "copies" in self._traits:
            rows.append(self.row(twin, content_key=self._content))
        return rows

    def row(self, line: int, **cells: object) -> Row:
        mark, place = self._draw(), next(self._places)
        is_composite = "composite" in self._traits
        row: Row = {
            "id": f"k{line // 2 if is_composite else line}",
            "part": f"p{line % 2}",
            "line": line,
            "mark": mark,
            "content_key": mark,
            "place": place,
            "tenant": "north",
            "barred": "nobody",
            "person": "stayer",
            "period": LONG_AGO,
            "ended": None,
            "released": LONG_AGO,
            "topic": "birds",
            "kind": "note",
            "flag": False,
            "level": 0,
        }
        if "searched" in self._traits:
            angle = 0.2 + place / 1000
            row["body"] = f"{WORD} {mark} place{place}"
            row["embedding"] = [math.cos(angle), math.sin(angle)]
        if "masks" in self._traits:
            row |= {name: self._draw() for name in _MASKS}
            row |= {name: self._chance.randrange(10**6) * 10 + 1 for name in ("bucketed", "ranged")}
            row["mix"] = ("prompt", "completion", "unknown", None)[line % 4]
        return row | cells


def companion_rows() -> list[Row]:
    """One for each line, open to every caller under every bound."""
    clocks = {"period": LONG_AGO, "ended": None, "released": LONG_AGO}
    asked = {"asked": "2022-01-01T00:00:00Z", "body": "filler"}
    return [{"line": line, **clocks, **asked} for line in range(LINES)]


def memory_tables(is_timed: bool) -> list[Json]:
    claims = "claim_id subject predicate object scope tier confidence valid_from valid_to evidence"
    shapes = {
        CLAIMS: ("memory_facts", f"{claims} superseded_by grant_id agent", "object"),
        ENTITIES: ("memory_entities", "entity_id kind name aliases", "name"),
        EDGES: ("memory_edges", "edge_id rel_type source_id target_id evidence", "target_id"),
    }
    return [
        {"name": name, "shape": shape, "columns": columns.split()}
        | (
            {"content_hash_column": hashed, "available_time": {"column": "released"}}
            if is_timed
            else {}
        )
        for name, (shape, columns, hashed) in shapes.items()
    ]


def entity_row(table: str) -> Row:
    return {
        "entity_id": table,
        "kind": "company",
        "name": table,
        "aliases": "[]",
        "released": LONG_AGO,
    }


def citing_rows(table: str, cited: Row, mark: str, open_citation: Json) -> tuple[Row, Row]:
    """A claim and an edge about `table`. Each cites a row that anyone reads, and then `cited`."""
    citation = {"table": table, "run": cited["_run_id"], "seq": cited["_row_seq"]}
    start = datetime(2018, 1, 1, tzinfo=UTC) - timedelta(minutes=cited["place"])
    shared = {
        "valid_from": f"{start:%Y-%m-%dT%H:%M:%SZ}",
        "valid_to": None,
        "evidence": json.dumps([open_citation, citation]),
        "released": cited["released"],
    }
    claim = {
        **dict.fromkeys(("scope", "superseded_by", "grant_id", "agent")),
        **{"claim_id": f"c-{mark}", "subject": table, "predicate": f"p{mark}", "object": mark},
        **{"tier": ("curated", "derived")[cited["place"] % 2], "confidence": 0.5},
    }
    edge = {"edge_id": f"e-{mark}", "rel_type": "owned_by", "source_id": table, "target_id": mark}
    return claim | shared, edge | shared
