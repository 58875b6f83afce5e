"""Restrictions on a large table that is read again and again.

Servers switch to other code for such a table, and again for a caller who sees little of it. They
may do so in the background, so each caller reads in turn, round after round.
"""

from typing import NamedTuple

import pytest

from contextful_suite import duckdb_dialect, needs, requirement
from contextful_suite.checks.credentials import on_each_transport
from contextful_suite.checks.placement import RESTRICTION, previewable, withheld

COUNT, ROUNDS = 100_000, 6
PREMISES, CLOUD, EXCLUDED = "on-prem:hq", "public-cloud:acme", "private-cloud:eu"
CELLS = "SELECT id, town, pulse, owner FROM big WHERE id < 0 OR id = 7 ORDER BY id"

COMMON = {"site": "west", "owner": "all", "town": "77 West", "pulse": "mid"}
FEW = [
    {"id": -1, "site": "north", "owner": "user://ada", "town": "11 North", "pulse": "low"},
    {"id": -2, "site": "north", "owner": "user://bo", "town": "22 North", "pulse": "high"},
    {"id": -3, "site": "south", "owner": "user://ada", "town": "33 South", "pulse": "low"},
    {"id": -4, "site": "north", "owner": "nobody", "town": "Hidden", "pulse": "low"},
    {"id": -5, "site": None, "owner": "user://ada", "town": None, "pulse": "low"},
]
SUPERSEDED = FEW[3] | {"owner": "all"}


class Reader(NamedTuple):
    site: str | None
    name: str = "ada"
    zone: str = PREMISES
    task: str | None = None

    def caller(self, world):
        """On a listener if the target has one, so that all callers share a process."""
        scope = {"tenant": {"table": "big", "value": self.site}} if self.site else {}
        subject = {"on_behalf_of": f"user://{self.name}", "zone": self.zone, "task": self.task}
        caller = world.credential(tables=["*"], templates=["*"], subject=subject, **scope)
        return next((c for c in on_each_transport(caller) if c.transport == "http"), caller)

    def admits(self, row):
        owners = ["user://bo"] if self.task else ["all", f"user://{self.name}"]
        return self.site in (None, row["site"]) and row["owner"] in owners

    def count(self):
        return sum(map(self.admits, FEW)) + COUNT * self.admits(COMMON)

    def cells(self):
        rows = [*reversed(FEW), COMMON | {"id": 7}] if self.zone != EXCLUDED else []
        return [
            [r["id"], r["town"] and r["town"][:2], r["pulse"] if self.zone != CLOUD else None, ""]
            for r in filter(self.admits, rows)
        ]


READERS = [
    Reader("north"),
    Reader("north", "bo"),
    Reader("south"),
    Reader("north", zone=CLOUD),
    Reader("north", zone=EXCLUDED),
    Reader(None, task="audit"),
    Reader(None),
    Reader("west", zone=CLOUD),
    Reader("west", zone=EXCLUDED),
]


def cells_of(row):
    return [row.get(name) for name in ("id", "town", "pulse", "owner")]


def blueprint():
    exception = {"when": "subject.task = 'audit'", "predicate": "owner = 'user://bo'"}
    policy = {
        "zone": {"allow": ["on-prem:*", "public-cloud:*"]},
        "rows": {"predicate": "owner = subject.on_behalf_of OR owner = 'all'"}
        | {"exception": [exception]},
        "columns": {
            "town": {"strategy": "truncate:2"},
            "pulse": {"class": "phi"},
            "owner": {"strategy": "drop"},
        },
    }
    table = {"primary_key": ["id"], "partition_by": ["site"], "columns": {"id": "int32"}}
    many = {"count": COUNT, "row": COMMON | {"id": "${n}"}}
    return {
        "tables": {"big": table | {"policy": policy}},
        "declarations": {"query_templates": [{"id": "cells", "sql": CELLS}]},
        "steps": [
            {"land": {"table": "big", "generate": many}},
            {"land": {"table": "big", "rows": [SUPERSEDED]}},
            {"land": {"table": "big", "rows": FEW}},
        ],
    }


@pytest.fixture
def callers(worlds):
    world = worlds.shared("large", blueprint)
    return {reader: reader.caller(world) for reader in READERS}


@requirement(
    "read.cache.pool-behind-enforcement",
    "authority.compose.registered-relation",
    "authority.place.excluded-disclosed",
)
def test_a_large_table_that_is_read_again_and_again_stays_restricted(callers):
    for reader in READERS * ROUNDS:
        answer = callers[reader].query(CELLS)

        assert answer.rows == reader.cells(), reader
        if reader.zone == PREMISES:
            assert RESTRICTION not in answer
        elif reader.zone == CLOUD:
            assert withheld(answer) == {"big": (False, 0, ["pulse"])}
        else:
            assert withheld(answer)["big"][:2] == (True, reader.count()), reader

    for reader, caller in callers.items():
        count = caller.query("SELECT count(*) FROM big WHERE owner = ''").cell

        assert int(count) == reader.count() * (reader.zone != EXCLUDED), reader
        assert caller.call("cells").rows == reader.cells(), reader
    refusal = callers[Reader("north")].refusal("SELECT id FROM big WHERE site = 'south'")
    assert refusal.identifier == "EnforceScopeDenied"


@requirement("read.guard.errors-quote-no-hidden-value")
@duckdb_dialect
def test_no_expression_fails_on_what_a_large_table_hides(callers):
    # The first cast fails on each stored town, and the second on the row that nobody sees.
    sql = (
        "SELECT count(CAST(town AS INTEGER)) FROM big"
        " WHERE CAST(abs(id + 4) - 1 AS UINTEGER) < 1000000"
    )

    for reader in [Reader("north"), Reader(None), Reader(None, task="audit")] * ROUNDS:
        townless = reader.admits(FEW[-1])

        assert int(callers[reader].query(sql).cell) == reader.count() - townless


@requirement("authority.compose.complete-mediation")
def test_the_previews_of_a_large_table_stay_restricted(callers):
    reader = Reader("north", zone=CLOUD)
    caller = callers[reader]

    for path in previewable(caller, "big") * 3:
        for row in caller.call("context.file", path=path).records:
            # A preview may show a superseded row.
            allowed = [*reader.cells(), [SUPERSEDED["id"], "Hi", None, ""]]

            assert cells_of(row) in allowed


@requirement("authority.compose.complete-mediation")
def test_the_searches_of_a_large_table_stay_restricted(callers):
    for reader in [Reader("north"), Reader("north", zone=CLOUD), Reader(None, task="audit")] * 3:
        found = callers[reader].call("corpus.retrieve", query="", tables=["big"]).column("_row")

        assert [cells_of(row) for row in found] == reader.cells(), reader


@requirement("read.cache.session-pool", "read.cache.change-misses", "store.bound-time.valid-as-of")
@needs("policy", "time")
def test_a_small_tenant_of_a_large_table_meets_each_bound_and_each_commit(worlds):
    table = {
        "partition_by": ["site"],
        "columns": {"since": "timestamp"},
        "valid_time": {"from": "since"},
    }
    world = worlds.own(tables={"big": table})
    early, late = ({"site": "north", "since": f"{year}-01-01T00:00:00Z"} for year in (2020, 2022))
    world.land("big", generate={"count": COUNT, "row": early | {"site": "west"}})
    world.land("big", [early, late])
    caller = Reader("north").caller(world)

    def counts():
        sql = "SELECT count(*) FROM big"
        bounds = ({}, {"valid_as_of": "2021-01-01"}, {"valid_as_of": "2019-01-01"})
        return [int(caller.query(sql, **each).cell) for each in bounds]

    assert [counts() for _ in range(ROUNDS)] == [[2, 1, 0]] * ROUNDS
    world.land("big", [early])
    assert counts() == [3, 2, 0]
