"""What the checks of recall share: one world of landed claims, and ways to read an answer.

Each subject belongs to one question. The world is computed, since some claims cite 4097 rows.
"""

import json

import pytest

from contextful_suite.checks.remembered import CLAIM_TYPES, CLAIMS, cite, claim_row, shaped

BLOCK = "contextful.recall"
UNRESOLVED, OVERFLOW = "MemoryEvidenceUnresolved", "MemoryEvidenceOverflow"
RANKED, EMPTY, LABELLED = "memory/ranked", "memory/empty", "memory/labelled"
OPEN_TABLES = ["notes", "tickets", "staff", "vault", "verdicts", "memory/*"]
MOST_CITATIONS = 4096
# The first claims, then more claims, then the run of notes that one of the first claims cites.
AFTER_FIRST_CLAIMS, AFTER_MORE_CLAIMS = "2024-01-01T01:30:00Z", "2024-01-01T02:30:00Z"
SECRET = cite(table="secrets")
OWN_ROWS = {"rows": {"predicate": "owner = subject.on_behalf_of"}}


def notes(count, run="r1"):
    return [cite(seq, run=run) for seq in range(count)]


def stored(name, subject, evidence=None, **cells):
    """A claim whose id and object can both be looked for in a response."""
    return claim_row(name, subject, evidence, **{"object": f"said by {name}", **cells})


def interval(start, end=None):
    return {"valid_from": f"{start}T00:00:00Z", "valid_to": end and f"{end}T00:00:00Z"}


UNRESOLVABLE = {
    "not-json": {"evidence": "notes, first row"},
    "not-a-list": {"evidence": json.dumps(cite())},
    "no-run": {"evidence": json.dumps([{"table": "notes", "seq": 0}])},
    **{
        name: {"evidence": json.dumps([cite(), citation])}
        for name, citation in {
            "unknown-table": cite(table="nowhere"),
            "memory-row": cite(table=CLAIMS),
            "absent-row": cite(MOST_CITATIONS + 1),
            "absent-run": cite(run="r77"),
            "ungranted-table": SECRET,
            "filtered-row": cite(1, "tickets"),
            "masked-row": cite(table="staff"),
            "zoned-table": cite(table="vault"),
        }.items()
    },
}
# Neither sorted, nor in an order that sorting the sequences as text would give.
HEAVY = [*notes(2, "r2"), cite(table="tickets"), *reversed(notes(297))]


def _claims():
    return [
        *(stored(f"{name}-bad", name) | cells for name, cells in UNRESOLVABLE.items()),
        *(stored(f"{name}-good", name, [cite(), cite(0, "tickets")]) for name in UNRESOLVABLE),
        stored("uncited-null", "uncited") | {"evidence": None},
        stored("uncited-empty", "uncited", []),
        stored("heavy", "heavy", HEAVY),
        stored("full", "full", notes(256)[::-1]),
        stored("one-over", "one-over", notes(257)),
        stored("bound-at", "bound", notes(MOST_CITATIONS)),
        stored("bound-over", "bound", notes(MOST_CITATIONS + 1)),
        stored("tail-secret", "tail", [*notes(300), SECRET]),
        stored("closed-open", "closed"),
        stored("closed-twice", "closed", [cite(), SECRET, cite(1, "secrets")]),
        stored("closed-filtered", "closed", [cite(1, "tickets")]),
        stored("single", "single"),
        stored("two-runs", "two-runs", [*notes(100), *notes(2, "r2")]),
        stored("exact-plain", "Café"),
        stored("exact-scoped", "Café", scope="team"),
        *(stored(f"near-{n}", near) for n, near in enumerate(["café", "Café ", "Cafe\u0301", "%"])),
        stored("term-first", "term", superseded_by="term-second")
        | interval("2021-03-01", "2022-03-01"),
        stored("term-second", "term") | interval("2022-03-01"),
        stored("term-future", "term", predicate="heir") | interval("2199-01-01"),
        stored("known-first", "known"),
        stored("known-cited-later", "known", [cite(run="r3")]),
        stored("order-6", "order", tier="folklore") | interval("2023-01-01"),
        stored("order-5", "order", tier="researched") | interval("2022-01-01"),
        stored("order-4", "order") | interval("2020-01-01"),
        stored("order-3", "order") | interval("2020-01-01"),
        stored("order-9", "order") | interval("2021-01-01"),
        stored("order-8", "order", tier="curated") | interval("2019-01-01"),
        *(stored(f"window-{n}", "window", [SECRET] if n % 2 else None) for n in range(6)),
    ]


def _ranked_claims():
    """Live claims, and newer ones that would fill a candidate window if they had a place in it."""
    words = {"curated": "plum", "derived": "plum fig", "researched": "plum fig date"}
    live = [
        *(stored(tier, "fruit", tier=tier, object=text) for tier, text in words.items()),
        stored("derived-weaker", "fruit", object="plum"),
        stored("ends-later", "nut") | interval("2020-01-01", "2199-01-01"),
        stored("ended-since", "nut") | interval("2020-01-01", "2024-06-01"),
        stored("heavy", "seed", HEAVY),
    ]
    dead = [
        *(stored(f"hidden-{n}", "nut", [SECRET]) for n in range(210)),
        *(stored(f"replaced-{n}", "nut", superseded_by="ends-later") for n in range(210)),
        *(stored(f"ended-{n}", "nut") | interval("2020-01-01", "2021-01-01") for n in range(210)),
    ]
    return live, dead


def land(table, rows, types=None, **fields):
    return {"land": {"table": table, "rows": rows, "types": types or {}, **fields}}


def _keys():
    owners = [{"owner": "user://reader"}, {"owner": "user://other"}]
    labelled = [
        stored(f"{predicate}-{n}", "forecasts", predicate=predicate)
        for predicate in ("settled", "open")
        for n in range(10)
    ]
    verdicts = [{"prediction_id": f"settled-{n}", "verdict": False} | owners[0] for n in range(10)]
    return {
        "stamped": [
            f"{CLAIMS}.claim_id",
            f"{CLAIMS}.superseded_by",
            f"{RANKED}.claim_id",
            f"{RANKED}.superseded_by",
        ],
        "tables": {
            "notes": {},
            "secrets": {},
            "tickets": {"policy": OWN_ROWS},
            "verdicts": {"policy": OWN_ROWS},
            "staff": {"policy": {"columns": {"text": {"strategy": "drop"}}}},
            "vault": {"policy": {"zone": {"allow": ["local:device"]}}},
        },
        "declarations": {
            "table": [*map(shaped, (CLAIMS, RANKED, EMPTY)), shaped(LABELLED, labels="verdicts")]
        },
        "steps": [
            land("notes", [{"text": "a note"}] * (MOST_CITATIONS + 1)),
            land("notes", [{"text": "a plum"}] * 2),
            land("secrets", [{"text": "a secret"}] * 2),
            land("tickets", owners),
            land("verdicts", verdicts),
            *(land(table, [{"text": "private"}]) for table in ("staff", "vault")),
            *(land(RANKED, rows, CLAIM_TYPES) for rows in _ranked_claims()),
            land(LABELLED, labelled, CLAIM_TYPES),
            land(CLAIMS, _claims(), CLAIM_TYPES, at="2024-01-01T01:00:00Z"),
            land(CLAIMS, [stored("known-later", "known")], CLAIM_TYPES, at="2024-01-01T02:00:00Z"),
            land("notes", [{"text": "a late note"}], at="2024-01-01T03:00:00Z"),
        ],
    }


@pytest.fixture
def recollections(worlds):
    return worlds.shared("recollections", _keys)


@pytest.fixture
def reader(recollections):
    """May read all but `secrets`."""
    return recollections.credential(tables=OPEN_TABLES)


@pytest.fixture
def insider(recollections):
    return recollections.credential(tables=["*"])


def recall(caller, subject="acme", table=CLAIMS, **arguments):
    return caller.call("memory.recall", table=table, subject=subject, **arguments)


def recalled(caller, subject="acme", **arguments):
    return recall(caller, subject, **arguments).column("claim_id")


def suppressed(answer):
    """The counts of hidden claims that are not zero."""
    return {name: count for name, count in answer[BLOCK]["suppressed"].items() if count}


def cited(evidence):
    """An evidence cell's citations, without their digests."""
    return [cite(each["seq"], each["table"], each["run"]) for each in json.loads(evidence)]
