"""One world that all checks of revision write to, each under subjects of its own."""

import itertools
import json
from functools import cache, cached_property

import pytest

from contextful_suite.checks.remembered import (
    CLAIM_TYPES,
    CLAIMS,
    EDGES,
    ENTITIES,
    EPISODES,
    PREFERENCES,
    WRITER,
    cite,
    claim,
    claim_row,
    entity_row,
    shaped,
    worded,
)
from contextful_suite.harness.endpoint import ScriptedEndpoint
from contextful_suite.harness.errors import Blocked, LeftOut

FADING, SECOND = "memory/fading", "memory/second"
# Like `FADING` without the half-life. The claims that checks write would fill a search's window.
STEADY = "memory/steady"
ACTOR, SESSION, AGENT = "user://ada", "s1", "agent://helper"
ROUTE = "/memory/claims"
PAGE = cite(table="pages")
LONG_AGO = "2001-01-01T00:00:00Z"
THIRD_PARTY = "ingested:third-party"
DIRECT_WAYS = ("command", "route")
WAYS = (*DIRECT_WAYS, "synthesis")
# For each word, what its old and its recent claim have in common.
AGED = {
    "puma": {},
    "jaguar": {"tier": "curated"},
    "cougar": {"tier": "researched"},
    "serval": {"scope": "emea", "valid_to": "2199-01-01T00:00:00Z"},
}


def _aged(word, better_from, worse_from, **cells):
    """Two claims that match `word`, at the first and second lexical rank."""
    return [
        claim_row(f"{word}-{name}", **worded(text), valid_from=f"{start}T00:00:00Z", **cells)
        for name, text, start in (
            ("better", f"{word} {word}", better_from),
            ("worse", f"{word} cub", worse_from),
        )
    ]


def _blueprint():
    aged = [
        *_aged("lion", "2020-01-01", "2020-01-24"),
        *_aged("tiger", "2020-01-01", "2020-01-25"),
        *(
            row
            for word, cells in AGED.items()
            for row in _aged(word, "2001-01-01", "2023-01-01", **cells)
        ),
        claim_row("caracal-old", **worded("caracal cub"), tier="curated", valid_from=LONG_AGO),
        claim_row("caracal-new", **worded("caracal caracal")),
        *_aged("lynx", "2090-01-01", "2095-01-01"),
    ]
    corpus = {"url": "url", "captured_at": "captured", "digest": "digest", "source": "source"}
    instant = "2023-01-01T00:00:00Z"
    page = {"url": "u", "digest": "d", "source": "crawl", "captured": instant, "public": instant}
    entities = [entity_row("e1", "Acme"), entity_row("e2", "Oslo", kind="a-kind-of-our-own")]
    landings = [
        {"table": "notes", "rows": [{"text": "Dana is the CFO.", "_taint": "operator"}]},
        {"table": "people", "rows": [{"id": "p1", "role": "clerk"}, {"id": "p2", "role": "cook"}]},
        {"table": "people", "rows": [{"id": "p1", "role": "chief"}]},
        {"table": "pages", "rows": [page]},
        {"table": ENTITIES, "rows": entities},
        *({"table": name, "rows": aged, "types": CLAIM_TYPES} for name in (STEADY, FADING)),
    ]
    return {
        "seeded": {"subject": "text"},
        "tables": {
            "notes": {},
            "inbox": {},
            "people": {"primary_key": ["id"]},
            "roles": {"primary_key": ["id"]},
            "vacant": {"primary_key": ["id"]},
            "pages": {
                "columns": {"captured": "timestamp"},
                "available_time": {"column": "public"},
                "snapshot": corpus,
            },
        },
        "declarations": {
            "table": [
                shaped(CLAIMS),
                shaped(SECOND),
                shaped(STEADY),
                shaped(FADING, decay_half_life="1000d"),
                shaped(ENTITIES, "memory_entities"),
                shaped(EDGES, "memory_edges"),
                shaped(EPISODES, "memory_episodes"),
                shaped(PREFERENCES, "memory_preferences"),
            ],
            "relation": {"declared": ["based_in"]},
        },
        "steps": [{"land": landing} for landing in landings],
    }


def uncited(subject, object="Dana", **members):
    """A claim without evidence, as the tier of one that cites an unlabelled row is left open."""
    return claim(subject, object=object, **{"evidence": [], **members})


def body(stated, key="k1", **members):
    """A request to the claim route."""
    sender = {"actor": ACTOR, "session": SESSION}
    return {"into": CLAIMS, **sender, "dedup_key": key, "claim": stated, **members}


def post(listener, who, message, headers=None):
    sent = message if isinstance(message, bytes) else json.dumps(message).encode()
    fields = {"content-type": "application/json", **(headers or {})}
    return listener.send("POST", ROUTE, who, fields, sent)


class Desk:
    def __init__(self, world):
        world.read_only = False
        self.world = world
        self.person = self.writer()
        self._numbers = itertools.count(1)

    def writer(self, grant=WRITER, **members):
        subject = {"on_behalf_of": ACTOR, "task": SESSION, **members}
        return self.world.credential(subject=subject, **grant)

    def subject(self):
        """One that no other check uses."""
        return f"{self.world.values['subject']} {next(self._numbers)}"

    def write(self, stated, by=None, into=CLAIMS, **options):
        self.world.write_claim(by or self.person, into, stated, **options)

    def post(self, message, by=None, headers=None):
        return post(self.world.listener, by or self.person, message, headers)

    def synthesize(self, *claims, edges=(), into=CLAIMS):
        """Run a pass over one new row, and return the calls that the model got."""
        self.world.land("inbox", [{"text": f"message {next(self._numbers)}"}])
        answer = {"claims": claims, **({"edges": edges} if edges else {})}
        with ScriptedEndpoint(answer) as endpoint:
            self.world.synthesize(self.person, "inbox", into, endpoint.url)
        return endpoint.calls

    def state(self, way, stated, by=None, into=CLAIMS):
        """Offer a claim in one of the `WAYS`. Only the route gives it a scope."""
        if way == "command":
            self.write(stated, by, into)
        elif way == "route":
            return self.post(body(stated, f"key {next(self._numbers)}", into=into), by)
        else:
            self.synthesize(stated, into=into)
        return None

    def objection(self, way, stated, by=None, into=CLAIMS):
        """Offer a claim that may be refused. Gives the identifier or the step's error, or ""."""
        try:
            reply = self.state(way, stated, by, into)
        except Blocked as error:
            if way == "route":
                raise
            return str(error)
        return (reply.identifier or reply.text) if reply and reply.status >= 400 else ""

    def plant(self, subject, object, **cells):
        """Land a `derived` claim, which no rule of writing or revision has touched."""
        row = claim_row(f"planted-{next(self._numbers)}", subject, object=object, **cells)
        self.world.land(CLAIMS, [row], types=CLAIM_TYPES)

    def stored(self, subject, table=CLAIMS):
        """The subject's claims, retired ones too, by their start and then their object."""
        # Until its first row, a table need not have the columns that the statement names.
        if not self.person.query(f'SELECT 1 FROM "{table}" LIMIT 1').rows:
            return []
        text = subject.replace("'", "''")
        sql = f"""SELECT * FROM "{table}" WHERE subject = '{text}' ORDER BY valid_from, object"""
        return self.person.query(sql).records

    def cells(self, subject, *columns, table=CLAIMS):
        return [[row[column] for column in columns] for row in self.stored(subject, table)]

    def rows_if_any(self, table):
        """Of a table that need not exist before its first row."""
        answer = self.person.attempt("context.query", sql=f'SELECT * FROM "{table}"')
        return getattr(answer, "records", [])

    def letters(self):
        return self.rows_if_any(f"{CLAIMS}_dead_letter")

    def believed(self, subject, by=None, table=CLAIMS):
        """The objects that recall serves now."""
        answer = (by or self.person).call("memory.recall", table=table, subject=subject)
        return answer.column("object")

    def citation(self, subject):
        """Of the row that holds the subject's one claim."""
        ((run, sequence),) = self.cells(subject, "_run_id", "_row_seq")
        return cite(int(sequence), CLAIMS, run)

    @cached_property
    def third_party(self):
        """A citation of a row labelled `ingested:third-party`, which only synthesis can make."""
        subject = self.subject()
        self.synthesize(claim(subject))
        if [row.get("_taint") for row in self.stored(subject)] != [THIRD_PARTY]:
            raise Blocked(f"synthesis labelled no row `{THIRD_PARTY}`", optional=True)
        return self.citation(subject)

    @cached_property
    def weakening(self):
        """`third_party`, for a check that only needs a `derived` direct write."""
        self._need_derived(self.person, [self.third_party])
        return self.third_party

    @cached_property
    def agent(self):
        """A writer whose direct writes are `derived`."""
        writer = self.writer(agent=AGENT)
        self._need_derived(writer, [])
        return writer

    def _need_derived(self, writer, evidence):
        """That such a write is lowered is for its own clause to judge, and for no other."""
        subject = self.subject()
        self.write(claim(subject, evidence=evidence), writer)
        if self.cells(subject, "tier") != [["derived"]]:
            raise LeftOut("the target does not lower this kind of direct write to `derived`")


def shared_desk():
    """Make the fixture: `desk = shared_desk()`."""

    def desk(worlds):
        return _desk_in(worlds.shared("revised", _blueprint))

    return pytest.fixture(desk)


_desk_in = cache(Desk)
