"""authority.place: each kind of zone against each kind of allow-set, and each state of a table."""

import pytest

from contextful_suite import exactly, requirement
from contextful_suite.checks.credentials import on_each_transport

PAIR = ["local:device", "on-prem:*"]
LONGEST = "private-cloud:" + "aZ09._-x" * 16
ALLOWED = {
    "star_last": ["on-prem:hq", "*"],
    "device": ["local:device"],
    "premises": ["on-prem:*"],
    "private": ["private-cloud:*"],
    "public": ["local:device", "public-cloud:*"],
    "named": ["public-cloud:a.b", "private-cloud:a_b", "on-prem:device", LONGEST],
    "crowded": [*(f"on-prem:site-{number}" for number in range(31)), "public-cloud:a_b"],
}
SILENT = {
    "bare": {},
    "ceiled": {"policy": {"limits": {"max_rows": 50}}},
    "filtered": {"policy": {"rows": {"predicate": "true"}}},
    "masked": {"policy": {"columns": {"id": {"strategy": "drop"}}}},
    "prompts": {"class": "prompt"},
    "health": {"class": "phi", "policy": {"limits": {"max_rows": 50}}},
    "folded": {"primary_key": ["id"]},
}
"""Tables that declare no allow-set, whatever else they declare."""
EMPTY = {"unlanded": None, "emptied": None, "unlanded_public": ["public-cloud:*"]}
CLOSED = [*SILENT, "never_declared"]
LANDED = [*ALLOWED, *CLOSED]

ZONES = [
    "local:device",
    "on-prem:device",
    "on-prem:site-30",
    "public-cloud:a.b",
    "public-cloud:a_b",
    "private-cloud:a.b",
    LONGEST,
]
NO_ZONES = [
    None,
    "cloud:a.b",
    "local:hq",
    "local:Device",
    "public-cloud:",
    "private-cloud: a",
    f"{LONGEST}x",
]


def blueprint():
    allowed = {
        name: {"policy": {"zone": {"allow": allow}}} if allow else {}
        for name, allow in (ALLOWED | EMPTY).items()
    }
    steps = [{"land": {"table": name, "rows": [{"id": 1}]}} for name in LANDED]
    steps += [{"land": {"table": "emptied", "rows": []}}, {"fold": {"table": "folded"}}]
    return {"tables": allowed | SILENT, "steps": steps}


@pytest.fixture
def placed(worlds):
    world = worlds.shared("allow-sets", blueprint)
    return lambda zone: world.credential(tables=["*"], subject={"zone": zone})


def admitting(zone, tables):
    entries = {"*", zone, zone.partition(":")[0] + ":*"} if zone in ZONES else {"*"}
    return {name for name in tables if entries & set((ALLOWED | EMPTY).get(name) or PAIR)}


def read(caller, tables):
    sql = " UNION ALL ".join(f"SELECT '{name}' AS name FROM \"{name}\"" for name in tables)
    return set(caller.query(sql).column("name"))


@requirement("authority.place.disjunctive", "authority.place.excluded-row")
def test_a_table_has_rows_for_just_the_zones_that_an_entry_matches(placed):
    for zone in ZONES:
        for caller in on_each_transport(placed(zone)):
            assert read(caller, ALLOWED) == admitting(zone, ALLOWED), zone


@requirement("authority.place.fail-closed")
def test_no_other_declaration_takes_the_place_of_an_allow_set(placed):
    for zone in (*ZONES, None):
        assert read(placed(zone), CLOSED) == admitting(zone, CLOSED), zone


@requirement(
    "authority.place.undeclared",
    "authority.place.zone-string#2",
    "authority.place.identifier-length",
)
def test_a_star_alone_admits_text_that_is_no_zone(placed):
    for text in NO_ZONES:
        assert read(placed(text), LANDED) == {"star_last"}, text


@requirement("read.register.describe-zone#1,2")
def test_a_description_follows_the_allow_set_whatever_the_table_holds(placed):
    tables = [*LANDED, *EMPTY]
    for zone in (*ZONES, *NO_ZONES):
        caller, admitted = placed(zone), admitting(zone, tables)
        expected = {name: name in admitted for name in tables}
        listing = caller.describe()

        assert listing["session_zone"] == (zone if zone in ZONES else "undeclared")
        assert {each["table"]: each["zone_admitted"] for each in listing["tables"]} == expected
        for name in tables if zone in ("local:device", "public-cloud:a.b", "local:hq") else ():
            description = caller.describe(name)

            assert description["zone_admitted"] == exactly(expected[name]), (zone, name)
            assert description["session_zone"] == listing["session_zone"]
