"""Memory reads from the command line, what they leave in the audit chain, and what they do not."""

import json

import pytest

from contextful_suite import Answer, advisory, needs, requirement, same_instant, slow, unordered
from contextful_suite.checks.audit_chain import auditing, reads
from contextful_suite.checks.payloads import instants_in
from contextful_suite.checks.recollections import BLOCK, interval, land, recall, recalled, stored
from contextful_suite.checks.remembered import (
    CLAIM_TYPES,
    CLAIMS,
    EDGE_TYPES,
    EDGES,
    ENTITIES,
    WRITER,
    cite,
    claim,
    edge_row,
    entity_row,
    shaped,
)
from contextful_suite.harness.endpoint import ScriptedEndpoint

SERVED = "contextful.memory.claims"
READ_AND_WRITE = ["read", "write"]


def land_claims(cli, *further_tables, **keys):
    cli.declare({"notes": {}, "verdicts": {}}, table=[shaped(CLAIMS, **keys), *further_tables])
    cli.land("notes", [{"text": "a note"}], run="r1")
    claims = [
        stored("newer", "Acme") | interval("2021-01-01"),
        stored("older", "Acme"),
        stored("hidden", "Acme", [cite(7)]),
    ]
    cli.land(CLAIMS, claims, types=CLAIM_TYPES)


@pytest.fixture
def server(cli):
    land_claims(cli, shaped(ENTITIES, "memory_entities"), labels="verdicts")
    cli.land(ENTITIES, [entity_row("e1", "Acme")])
    cli.land("verdicts", [{"prediction_id": "older", "verdict": True}])
    return cli.mcp(cli.mint(agent="agent://reporter"))


def explain(server, **arguments):
    return server.call("memory.explain", table=ENTITIES, reference="Acme", **arguments)


@requirement("read.recall.usage-ledger")
def test_an_entry_lists_the_claims_that_its_read_returned(cli, server):
    recall(server, "Acme")
    explain(server, claims=CLAIMS)
    server.call("corpus.retrieve", query="", tables=[CLAIMS, "notes"])
    recall(server, "Acme", limit=1)
    server.query("SELECT text FROM notes")

    *entries, ordinary = reads(cli)
    assert [sorted(entry[SERVED]) for entry in entries] == [["newer", "older"]] * 3 + [["newer"]]
    for entry in entries:
        # Whichever attributes give the credential, the subject and the time of any read.
        assert ordinary.keys() - {SERVED} <= entry.keys()
        assert "user://reader" in json.dumps(entry)
        assert "agent://reporter" in json.dumps(entry)


@requirement("read.recall.usage-ledger")
@advisory("upstream code")
def test_audit_reads_shows_the_claims_or_null(cli):
    land_claims(cli)
    server = cli.mcp(cli.mint())
    recall(server, "Acme")
    recall(server, "nobody")

    sql = f"SELECT claims FROM audit_reads WHERE table_name = '{CLAIMS}'"
    answer = Answer(cli.succeed(*auditing(cli, "query", "--sql", sql)).json)

    assert answer.column("claims") == unordered([["newer", "older"], None])


@requirement("disclosure.record.memory-read-tables")
def test_an_entry_lists_every_table_behind_the_answer(cli, server):
    recall(server, "Acme")
    explain(server, claims=CLAIMS)
    explain(server)

    assert [sorted(entry["contextful.tables"]) for entry in reads(cli)] == [
        [CLAIMS, "notes", "verdicts"],
        [CLAIMS, ENTITIES, "notes", "verdicts"],
        [ENTITIES],
    ]


@requirement("disclosure.record.bound-entry")
@needs("memory")
def test_an_entry_records_the_instant_at_which_validity_was_judged(cli):
    land_claims(cli)

    recall(cli.mcp(cli.mint()), "Acme", observed_at="2022-03-04T05:06:07Z")

    assert same_instant("2022-03-04T05:06:07Z") in instants_in(json.dumps(reads(cli)))


@requirement("read.recall.cli-verb")
def test_the_recall_verb_answers_and_records_as_the_tool_does(cli):
    land_claims(cli)
    token = cli.mint()
    server = cli.mcp(token)
    bounded = {"observed_at": "2022-01-01", "as_of_ingest": "2199-01-01", "limit": 1}

    answers = [recall(server, "Acme", **each).payload for each in ({}, bounded)]
    server.finish()
    printed = [
        cli.memory(token, "recall", table=CLAIMS, subject="Acme", **each).json
        for each in ({}, bounded)
    ]

    # An entry's time is its own, and its digests may be salted.
    entries = [
        {name: value for name, value in entry.items() if not name.endswith(("at", "digest"))}
        for entry in reads(cli)
    ]
    assert [len(answer["rows"]) for answer in answers] == [2, 1]
    assert printed == answers
    assert entries[2:] == entries[:2]


@requirement("read.traverse.cli-verb")
def test_the_traverse_verb_prints_what_the_tool_answers(cli):
    cli.declare({"notes": {}}, table=[shaped(EDGES, "memory_edges")])
    cli.land("notes", [{"text": "a note"}], run="r1")
    cli.land(EDGES, [edge_row("ab", "a", "b"), edge_row("bc", "b", "c")], types=EDGE_TYPES)
    token = cli.mint()
    arguments = {"table": EDGES, "seed": "a", "hops": 2, "observed_at": "2022-01-01"}

    printed = cli.memory(token, "traverse", **arguments).json
    answer = cli.mcp(token).call("memory.traverse", **arguments)

    assert len(answer.rows) == 2
    assert printed == answer.payload


@requirement("read.recall.evidence-key-secret")
def test_one_key_has_another_digest_under_another_pepper(cli):
    cli.declare({"notes": {"primary_key": ["id"]}}, table=[shaped(CLAIMS)])
    cli.land("notes", [{"id": 1}], run="r1")
    token = cli.mint(action=READ_AND_WRITE)

    for subject, pepper in (("a", "first-pepper"), ("b", "first-pepper"), ("c", "second-pepper")):
        words = cli.memory_words("write", into=CLAIMS, claim=claim(subject))
        cli.succeed(*words, variables={"CONTEXTFUL_TOKEN": token, "CONTEXTFUL_PEPPER": pepper})

    cells = cli.query(f'SELECT evidence FROM "{CLAIMS}" ORDER BY subject').column("evidence")
    first, again, other = map(json.loads, cells)
    assert first == again != other


@requirement("read.recall.stale-revision#1,2")
def test_a_stale_citation_is_gated_and_left_for_the_next_pass(cli):
    cli.declare({"notes": {"primary_key": ["id"]}}, table=[shaped(CLAIMS)])
    cli.land("notes", [{"id": 1, "text": "heliotrope"}, {"id": 2, "text": "marzipan"}], run="r1")
    token = cli.mint(action=READ_AND_WRITE)
    server, stranger = cli.mcp(token), cli.mcp(cli.mint(table=CLAIMS))
    everything = f'SELECT * FROM "{CLAIMS}"'

    with ScriptedEndpoint({"claims": [claim()]}, {"claims": []}) as model:
        a_pass = {"source": "notes", "into": CLAIMS, "endpoint": model.url, "model": "scripted"}
        cli.memory(token, "synthesize", **a_pass)
        claims = server.query(everything).records
        cli.land("notes", [{"id": 1, "text": "vermilion"}], run="r2")

        stale, hidden = recall(server), recalled(stranger)
        calls_after_reading = len(model.calls)
        cli.memory(token, "synthesize", **a_pass)

    assert (len(stale.rows), stale[BLOCK]["stale"], hidden) == (1, 1, [])
    assert (calls_after_reading, len(model.calls)) == (1, 2)
    assert server.query(everything).records == claims
    assert "vermilion" in model.calls[1].text
    assert "marzipan" not in model.calls[1].text


def rows_sent(worlds, count, table=None, **grant):
    """How many of a table's rows one pass shows to the model."""
    world = worlds.own(
        tables={"notes": table or {}},
        declarations={"table": [shaped(CLAIMS)]},
        steps=[land("notes", [{"t": "qzq"}] * count)],
    )
    with ScriptedEndpoint({"claims": []}) as model:
        world.synthesize(world.credential(**WRITER, **grant), "notes", CLAIMS, model.url)
    return sum(call.text.count("qzq") for call in model.calls)


@requirement("read.respond.engine-composed-ceiling")
def test_synthesis_obeys_the_ceilings_of_its_grant_and_its_table(worlds):
    assert rows_sent(worlds, 5, max_rows=3) == 3
    assert rows_sent(worlds, 5, {"policy": {"limits": {"max_rows": 2}}}) == 2


@requirement("read.respond.engine-composed-ceiling#1,2")
@slow
def test_synthesis_reads_past_the_face_s_ceiling(worlds):
    assert rows_sent(worlds, 10_001) == 10_001
