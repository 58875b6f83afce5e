"""What the checks of recall share: one world of landed claims, and ways to read an answer.

Each subject belongs to one question. The world is computed, since some claims cite 4097 rows.
Only the `GUARDED` tables rest on a policy, so a target without that profile gets all the others.
"""

import json
from typing import NamedTuple

import pytest

from contextful_suite import Answer, needs
from contextful_suite.checks.remembered import (
    CLAIM_TYPES,
    CLAIMS,
    EDGE_TYPES,
    EDGES,
    ENTITIES,
    EPISODES,
    PREFERENCES,
    cite,
    claim_row,
    edge_row,
    entity_row,
    shaped,
    worded,
)

BLOCK = "contextful.recall"
UNRESOLVED, OVERFLOW = "MemoryEvidenceUnresolved", "MemoryEvidenceOverflow"
RANKED, EMPTY, LABELLED = "memory/ranked", "memory/empty", "memory/labelled"
LEFT, RIGHT = "memory/pair_left", "memory/pair_right"
GUARDED, GUARDED_EDGES = "memory/guarded", "memory/guarded_edges"
GUARDED_LABELS = "memory/guarded_labels"
# `memory/plain` has a claim's columns and no shape; no row ever lands in `vacant`.
OPEN_TABLES = [
    *("notes", "tickets", "verdicts", "cases", "staff", "vault", "rulings"),
    *("drafts", "vacant", "memory/*"),
]
PLAIN, CROWDED = "memory/plain", "memory/crowded"
CROWD = 260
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
    "first-of-three": {"evidence": json.dumps([SECRET, cite(), cite(1)])},
    "text-and-no-list": {"evidence": json.dumps("notes#r1:0")},
    "highest-tier": {"evidence": json.dumps([SECRET]), "tier": "curated", "confidence": 1.0},
    "lowest-tier": {"evidence": json.dumps([SECRET]), "tier": "researched", "agent": "agent://a"},
    "scoped": {"evidence": json.dumps([SECRET]), "scope": "team"},
    **{
        name: {"evidence": json.dumps([cite(), citation])}
        for name, citation in {
            "edge-row": cite(table=EDGES),
            "episode-row": cite(table=EPISODES),
            "preference-row": cite(table=PREFERENCES),
            "claim-of-another-table": cite(table=LEFT),
            "table-without-rows": cite(table="vacant"),
            "replaced-row": cite(table="drafts"),
            "negative-sequence": cite(-1),
            "unknown-table": cite(table="nowhere"),
            "no-citation": "notes#r1:0",
            "no-sequence": {"table": "notes", "run": "r1"},
            "memory-row": cite(table=CLAIMS),
            "entity-row": cite(table=ENTITIES),
            "row-of-another-run": cite(2, run="r2"),
            "run-of-another-table": cite(table="tickets", run="r2"),
            "prefix-of-a-run": cite(run="r"),
            "run-in-capitals": cite(run="R1"),
            "run-with-a-quote": cite(run="r1'"),
            "empty-run": cite(run=""),
            "null-sequence": cite(None),
            "fractional-sequence": cite(0.5),
            "null-citation": None,
            "prefix-of-a-table": cite(table="note"),
            "absent-row": cite(MOST_CITATIONS + 1),
            "absent-run": cite(run="r77"),
            "ungranted-table": SECRET,
        }.items()
    },
}
RESTRICTED = {
    name: {"evidence": json.dumps([cite(), citation])}
    for name, citation in {
        "filtered-row": cite(1, "cases"),
        "masked-row": cite(table="staff"),
        "zoned-table": cite(table="vault"),
    }.items()
}
# The subjects that have a `-good` claim and a `-bad` one, by the table that holds those.
FAULTS = {CLAIMS: UNRESOLVABLE, GUARDED: RESTRICTED}
# Neither sorted, nor in an order that sorting the sequences as text would give.
HEAVY = [*notes(2, "r2"), cite(table="tickets"), *reversed(notes(297))]
# Sorted by run before table, these would lose a note and keep the ticket.
MIXED = [cite(table="tickets"), *notes(2, "r2"), *notes(254)]
NEAR_SUBJECTS = ["café", "Café ", "Cafe\u0301", "%", " Café", "Cafés", "Café's"]
LAST_SECOND, LAST_MICROSECOND = "2022-02-28T23:59:59.500Z", "2022-02-28T23:59:59.999999Z"
# Evidence that resolves, though it resembles some that does not.
RESOLVABLE = {
    "repeated": json.dumps([cite(), cite(1), cite()]),
    "unshaped": json.dumps([cite(table=PLAIN)]),
    "last-row": json.dumps([cite(MOST_CITATIONS), cite(1, run="r2")]),
    "current-version": json.dumps([cite(0, "drafts", "r2")]),
    "respelt": json.dumps([dict(reversed(cite().items()))], indent=1),
}


def _good_and_bad(faults, readable):
    return [
        *(stored(f"{name}-bad", name) | cells for name, cells in faults.items()),
        *(stored(f"{name}-good", name, [cite(), readable]) for name in faults),
    ]


def _closed(unreadable):
    """Two citations into a closed table, and one of an unreadable row in an open table."""
    return [
        stored("closed-open", "closed"),
        stored("closed-twice", "closed", [cite(), SECRET, cite(1, "secrets")]),
        stored("closed-unread", "closed", [unreadable]),
    ]


def _guarded_claims():
    return [*_good_and_bad(RESTRICTED, cite(0, "cases")), *_closed(cite(1, "cases"))]


def _claims():
    return [
        *_good_and_bad(UNRESOLVABLE, cite(0, "tickets")),
        stored("uncited-null", "uncited") | {"evidence": None},
        stored("uncited-empty", "uncited", []),
        stored("heavy", "heavy", HEAVY),
        stored("just-full", "full", notes(256)[::-1]),
        stored("one-over", "one-over", notes(257)),
        stored("two-tables", "mixed", MIXED),
        stored("bound-at", "bound", notes(MOST_CITATIONS)),
        stored("bound-over", "bound", notes(MOST_CITATIONS + 1)),
        stored("bound-spread", "spread", [*notes(MOST_CITATIONS - 1), *notes(2, "r2")]),
        stored("heavy-run", "heavy-run", notes(MOST_CITATIONS)[::3]),
        stored("several-0", "several", notes(258)),
        stored("several-1", "several"),
        stored("several-2", "several", notes(259), tier="curated", scope="team"),
        stored("shut-0", "shut", [SECRET, cite(), cite(table="tickets")]),
        stored("shut-1", "shut", [SECRET]),
        stored(
            "interleaved", "interleaved", [cite(0), cite(0, run="r2"), cite(2), cite(1, run="r2")]
        ),
        stored("drafted", "draft", [cite(), cite(table="drafts")]),
        stored("moved", "moved-from"),
        stored("tail-secret", "tail", [*notes(300), SECRET]),
        *_closed(cite(2, "tickets")),
        stored("single", "single"),
        stored("two-runs", "two-runs", [*notes(100), *notes(2, "r2")]),
        stored("exact-plain", "Café"),
        stored("exact-scoped", "Café", scope="team"),
        *(stored(f"near-{n}", near) for n, near in enumerate(NEAR_SUBJECTS)),
        stored("term-first", "term", superseded_by="term-second")
        | interval("2021-03-01", "2022-03-01"),
        stored("term-second", "term") | interval("2022-03-01"),
        stored("term-future", "term", predicate="heir") | interval("2199-01-01"),
        stored("day-early", "day", valid_to=LAST_SECOND),
        stored("day-late", "day", valid_from=LAST_SECOND),
        stored("dusk-early", "dusk", valid_to=LAST_MICROSECOND),
        stored("dusk-late", "dusk", valid_from=LAST_MICROSECOND),
        stored("instant", "instant", superseded_by="gone") | interval("2022-03-01", "2022-03-01"),
        *(stored(name, "sound") | {"evidence": cell} for name, cell in RESOLVABLE.items()),
        stored("past-secret", "past", [SECRET], superseded_by="gone")
        | interval("2020-01-01", "2021-01-01"),
        stored("revised", "revision"),
        stored("lapsed", "lapsed") | interval("2020-01-01", "2024-06-01"),
        stored("known-first", "known"),
        stored("known-cited-later", "known", [cite(run="r3")]),
        stored("order-6", "order", tier="folklore") | interval("2023-01-01"),
        stored("order-5", "order", tier="researched") | interval("2022-01-01"),
        stored("order-4", "order", confidence=1.0, predicate="age") | interval("2020-01-01"),
        stored("order-3", "order", scope="team") | interval("2020-01-01", "2199-01-01"),
        stored("order-10", "order", confidence=0.5, object="zebra") | interval("2020-01-01"),
        stored("order-9", "order", confidence=0.0) | interval("2021-01-01"),
        stored("fine-0", "fine", tier="researched", valid_from="2020-01-01T00:00:00.001Z"),
        stored("fine-1", "fine", tier="researched", valid_from="2020-01-01T00:00:00.002Z"),
        stored("fine-2", "fine", tier="ancient") | interval("2021-01-01"),
        stored("fine-3", "fine", tier="folklore") | interval("2023-01-01"),
        stored("fine-4", "fine", tier="Curated") | interval("2022-01-01"),
        stored("fine-6", "fine", tier=None) | interval("2020-01-01"),
        stored("order-8", "order", tier="curated") | interval("2019-01-01"),
        *(stored(f"window-{n}", "window", [SECRET] if n % 2 else None) for n in range(6)),
        stored("window-6", "window", notes(MOST_CITATIONS + 1)),
    ]


def _crowd():
    """Hidden claims before, between and after those that pass, in the order of a recall."""
    passing = (CROWD, CROWD + 2)
    return [
        stored(f"crowd-{n:03}", "crowd", None if n in passing else [cite(), SECRET])
        for n in range(CROWD + 4)
    ]


def _ranked_claims():
    """Live claims, and newer ones that would fill a candidate window if they had a place in it."""
    words = {"curated": "plum", "derived": "plum fig", "researched": "plum fig date"}
    live = [
        *(stored(tier, tier=tier, **worded(text)) for tier, text in words.items()),
        stored("derived-weaker", **worded("plum")),
        stored("ends-later", "nut") | interval("2020-01-01", "2199-01-01"),
        stored("ended-since", "nut") | interval("2020-01-01", "2024-06-01"),
        stored("heavy", "seed", HEAVY),
    ]
    dead = [
        stored("replaced-early", "nut", superseded_by="ends-later")
        | interval("2020-01-01", "2199-01-01"),
        stored("ended-curated", "nut", tier="curated") | interval("2020-01-01", "2021-01-01"),
        *(stored(f"hidden-{n}", "nut", [SECRET]) for n in range(620)),
        *(stored(f"replaced-{n}", "nut", superseded_by="ends-later") for n in range(210)),
        *(stored(f"ended-{n}", "nut") | interval("2020-01-01", "2021-01-01") for n in range(210)),
    ]
    return live, dead


def _pair():
    """Two tables, in each of which the higher tier matches `pear quince` worse and is older."""

    def side(name, higher, lower, hidden):
        return [
            stored(f"{name}-{higher}", tier=higher, **worded("pear")),
            stored(f"{name}-{lower}", tier=lower, **worded("pear quince")) | interval("2023-01-01"),
            *(
                stored(f"{name}-hidden-{n}", evidence=[SECRET], **worded("pear"))
                for n in range(hidden)
            ),
        ]

    return {
        LEFT: side("left", "derived", "researched", 1),
        RIGHT: side("right", "curated", "derived", 2),
    }


def _entities():
    """One for each subject, so that a card can be asked for it."""
    subjects = {"forecasts", "crowd", *RESTRICTED, *(each["subject"] for each in _claims())}
    names = sorted(subjects - {*NEAR_SUBJECTS})
    return [entity_row(f"entity-{n}", name) for n, name in enumerate(names)]


def _edges(claims):
    """Edges that cite what the claims of the gate's checks cite, and start at their subjects."""
    return [
        edge_row(each["claim_id"], each["subject"], "end") | {"evidence": each["evidence"]}
        for each in claims
        if each["subject"] in (*UNRESOLVABLE, *RESTRICTED, "tail", "bound")
    ]


def land(table, rows, types=None, **fields):
    return {"land": {"table": table, "rows": rows, "types": types or {}, **fields}}


def _keys():
    owners = [{"owner": "user://reader"}, {"owner": "user://other"}]
    labelled = [
        stored(f"{predicate}-{n}", "forecasts", predicate=predicate)
        for predicate in ("settled", "open")
        for n in range(10)
    ]
    labelled += [
        stored("elsewhere", "elsewhere", predicate="settled"),
        stored("unstated", "odd", predicate="settled", confidence=None),
        stored("capital", "odd", predicate="Settled", confidence=0.123456789),
    ]
    # Only the first of these spellings settles a claim.
    outcomes = {"settled-{}": False, "open-{}": None, "OPEN-{}": False, "open-{}0": False}
    verdicts = [
        {"prediction_id": spelling.format(n), "verdict": verdict} | owners[0]
        for spelling, verdict in outcomes.items()
        for n in range(10)
    ]
    edges = [shaped(name, "memory_edges") for name in (EDGES, GUARDED_EDGES)]
    later = [
        stored("known-later", "known"),
        stored("moved", "moved-to"),
        stored("fine-5", "fine", tier="researched", valid_from="2020-01-01T00:00:00.001Z"),
        stored("revised", "revision", valid_to="2021-01-01T00:00:00Z"),
    ]
    return {
        "stamped": [
            f"{table}.{column}"
            for table in (CLAIMS, GUARDED, RANKED)
            for column in ("claim_id", "superseded_by")
        ],
        "tables": {
            "notes": {},
            "secrets": {},
            "tickets": {},
            "vacant": {},
            PLAIN: {},
            "drafts": {"primary_key": ["id"]},
            "verdicts": {},
            "cases": {"policy": OWN_ROWS},
            "rulings": {"policy": OWN_ROWS},
            "staff": {"policy": {"columns": {"text": {"strategy": "drop"}}}},
            "vault": {"policy": {"zone": {"allow": ["local:device"]}}},
        },
        "declarations": {
            "table": [
                *map(shaped, (CLAIMS, GUARDED, RANKED, EMPTY, LEFT, RIGHT, CROWDED)),
                shaped(LABELLED, labels="verdicts"),
                shaped(GUARDED_LABELS, labels="rulings"),
                shaped(ENTITIES, "memory_entities"),
                shaped(EPISODES, "memory_episodes"),
                shaped(PREFERENCES, "memory_preferences"),
                *(each | {"columns": [*each["columns"], *EDGE_TYPES]} for each in edges),
            ]
        },
        "steps": [
            land("notes", [{"text": "a note"}] * (MOST_CITATIONS + 1)),
            land("notes", [{"text": "a plum"}] * 2),
            land("secrets", [{"text": "a secret"}] * 2),
            *(land(table, owners) for table in ("tickets", "cases")),
            *(land(table, verdicts) for table in ("verdicts", "rulings")),
            *(land(table, [{"text": "private"}]) for table in ("staff", "vault")),
            *(land(RANKED, rows, CLAIM_TYPES) for rows in _ranked_claims()),
            *(land(table, labelled, CLAIM_TYPES) for table in (LABELLED, GUARDED_LABELS)),
            *(land(table, rows, CLAIM_TYPES) for table, rows in _pair().items()),
            land("drafts", [{"id": 1}]),
            land(PLAIN, [stored("single", "single")], CLAIM_TYPES),
            land(CROWDED, _crowd(), CLAIM_TYPES),
            land(EPISODES, [{"episode_id": "met", "text": "they met"}]),
            land(PREFERENCES, [{"preference_id": "tea", "value": "green"}]),
            land(ENTITIES, _entities()),
            land(EDGES, _edges(_claims()), EDGE_TYPES),
            land(GUARDED_EDGES, _edges(_guarded_claims()), EDGE_TYPES),
            land(GUARDED, _guarded_claims(), CLAIM_TYPES),
            land(CLAIMS, _claims(), CLAIM_TYPES, at="2024-01-01T01:00:00Z"),
            land(CLAIMS, later, CLAIM_TYPES, at="2024-01-01T02:00:00Z"),
            land("notes", [{"text": "a late note"}], at="2024-01-01T03:00:00Z"),
            land("drafts", [{"id": 1}], at="2024-01-01T03:00:01Z"),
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


class Served(NamedTuple):
    claims: list[dict]
    answer: Answer

    def column(self, name):
        return [each[name] for each in self.claims]


def by_subject(caller, subject, table=CLAIMS, **arguments):
    answer = recall(caller, subject, table, **arguments)
    return Served(answer.records, answer)


def by_card(caller, subject, table=CLAIMS, **arguments):
    """The subject must be an entity's name."""
    answer = caller.call(
        "memory.explain", table=ENTITIES, reference=subject, claims=table, **arguments
    )
    return Served(Answer(answer["claims"]).records, answer)


def by_relevance(caller, subject, table=CLAIMS, **arguments):
    asked = {"query": "", "tables": [table], "filter": {"subject": subject}, "limit": 10}
    answer = caller.call("corpus.retrieve", **asked | arguments)
    claims = [hit["_row"] | {"evidence_omitted": hit["evidence_omitted"]} for hit in answer.records]
    return Served(claims, answer)


RELEVANCE = pytest.param(by_relevance, marks=needs("retrieval"))


def suppressed(answer):
    """The counts of hidden claims that are not zero."""
    return {name: int(count) for name, count in answer[BLOCK]["suppressed"].items() if int(count)}


def counted(answer, member):
    """`stale` or `withheld`, of which a zero may go unsaid."""
    return int(answer[BLOCK].get(member) or 0)


def omitted(row):
    return int(row["evidence_omitted"] or 0)


def digest_in(citation):
    """Whatever a stored citation has beyond its place, under any name."""
    return [cell for name, cell in citation.items() if name not in cite() and cell is not None]


def cited(evidence):
    """An evidence cell's citations, without their digests."""
    return [cite(each["seq"], each["table"], each["run"]) for each in json.loads(evidence)]
