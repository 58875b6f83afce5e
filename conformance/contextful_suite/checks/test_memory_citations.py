"""What a write makes of its citations: absent rows, replaced rows, and keys of every kind."""

import json
from functools import cache

import pytest

from contextful_suite import Answer, needs, requirement, unordered
from contextful_suite.checks.recollections import (
    RELEVANCE,
    by_card,
    by_subject,
    counted,
    digest_in,
    land,
    recall,
)
from contextful_suite.checks.remembered import (
    CLAIMS,
    ENTITIES,
    WRITER,
    cite,
    claim,
    entity_row,
    shaped,
)
from contextful_suite.checks.revising import DIRECT_WAYS, SECOND, WAYS, shared_desk
from contextful_suite.harness.errors import Blocked

desk = shared_desk()

# For each table, the keys of its three rows.
KEYS = {
    "by_number": [{"id": n} for n in (1, 0, -1)],
    "by_text": [{"id": text} for text in ("o", 'O\'Néil \\ "x"', "O")],
    "by_instant": [{"at": f"2020-01-01T00:00:0{n}.500Z"} for n in range(3)],
    "by_pair": [{"id": "a", "flag": True}, {"id": "a", "flag": False}, {"id": "b", "flag": False}],
    "folded": [{"id": n} for n in range(3)],
}
# Rows of a table that sorts before those, and enough to fill the citations that are served.
BULK = 256


@requirement("read.revise.citation-live")
@pytest.mark.parametrize("way", DIRECT_WAYS)
def test_a_replaced_version_of_a_row_cannot_be_cited(desk, way):
    subject = desk.subject()
    replaced, current = cite(0, "people"), [cite(1, "people"), cite(0, "people", "r2")]

    desk.state(way, claim(subject, evidence=current))
    for evidence in (
        [replaced],
        [*current, replaced],
        [replaced, *current],
        [cite(), replaced],
        [cite(7, "people"), *current * 150, replaced],
    ):
        objection = desk.objection(way, claim(subject, object="Lee", evidence=evidence))

        assert "MemoryCitationNotLive" in objection, evidence[:3]
    assert desk.cells(subject, "object", "valid_to") == [["Dana", None]]


@requirement("read.revise.citation-live")
@pytest.mark.parametrize("way", DIRECT_WAYS)
def test_a_writer_who_cannot_read_a_row_is_not_told_that_it_was_replaced(desk, way):
    outsider = desk.writer({"actions": ["read", "write"], "tables": [CLAIMS]})

    objection = desk.objection(way, claim(desk.subject(), evidence=[cite(0, "people")]), outsider)

    assert "MemoryCitationNotLive" not in objection


@requirement("read.revise.citation-absent#1,2")
def test_a_claim_that_cites_no_real_row_is_stored_but_hidden(desk):
    subject = desk.subject()

    desk.write(claim(subject, evidence=[cite(1, "people")]))
    desk.write(claim(subject, "ceo", "Lee", evidence=[cite(7, "people")]))

    evidence = dict(desk.cells(subject, "object", "evidence"))
    assert digest_in(json.loads(evidence["Lee"])[0]) == []
    assert desk.believed(subject) == ["Dana"]


@requirement("read.revise.citation-absent#1,2")
@pytest.mark.parametrize("way", DIRECT_WAYS)
def test_a_row_of_an_absent_run_or_of_an_unkeyed_table_may_be_cited(desk, way):
    subject = desk.subject()
    absent = [cite(0, "people", "r9"), cite(1, "people", "r2"), cite(1)]

    for number, citation in enumerate(absent):
        desk.state(way, claim(subject, f"role {number}", evidence=[citation]))

    stored = [json.loads(cell)[0] for (cell,) in desk.cells(subject, "evidence")]
    assert [
        {name: cell for name, cell in each.items() if cell is not None} for each in stored
    ] == unordered(absent)
    assert desk.believed(subject) == []


@requirement("read.revise.citation-absent#2")
@pytest.mark.parametrize("way", DIRECT_WAYS)
def test_a_real_rows_digest_does_not_vouch_for_an_absent_one(desk, way):
    real, subject = desk.subject(), desk.subject()
    desk.write(claim(real, evidence=[cite(1, "people")]))
    ((cell,),) = desk.cells(real, "evidence")

    desk.objection(way, claim(subject, evidence=[json.loads(cell)[0] | {"seq": 7}]))

    assert (desk.believed(real), desk.believed(subject)) == (["Dana"], [])


@requirement("read.revise.citation-absent#1,2")
@pytest.mark.parametrize("way", DIRECT_WAYS)
def test_an_absent_row_borrows_nothing_from_a_real_one_beside_it(desk, way):
    subject, real = desk.subject(), cite(1, "people")
    lists = [
        [real, cite(7, "people")],
        [cite(1, "people", "r2"), real],
        [real, cite(1, "vacant")],
        [real, cite(1, "nowhere")],
    ]

    for number, evidence in enumerate(lists):
        desk.state(way, claim(subject, f"role {number}", evidence=evidence), into=SECOND)

    for (cell,) in (stored := desk.cells(subject, "evidence", table=SECOND)):
        digested = [each for each in json.loads(cell) if digest_in(each)]
        assert [{name: each[name] for name in real} for each in digested] == [real]
    assert (len(stored), desk.believed(subject, table=SECOND)) == (len(lists), [])


@requirement("read.revise.citation-live")
@pytest.mark.parametrize("way", DIRECT_WAYS)
def test_a_replaced_version_is_refused_to_an_agent_and_in_a_weaker_claim(desk, way):
    subject, replaced = desk.subject(), cite(0, "people")
    desk.state(way, claim(subject, evidence=[]), into=SECOND)

    for predicate in ("cfo", "ceo"):
        stated = claim(subject, predicate, "Lee", evidence=[replaced])
        objection = desk.objection(way, stated, desk.writer(agent="agent://clerk"), SECOND)

        assert "MemoryCitationNotLive" in objection
    assert desk.cells(subject, "object", table=SECOND) == [["Dana"]]


@requirement("read.recall.evidence-no-value#1,2")
@pytest.mark.parametrize("way", WAYS)
def test_a_cell_that_is_passed_off_as_a_digest_is_not_stored(desk, way):
    subject = desk.subject()
    evidence = [cite(1, "people") | {"key_digest": "cook"}, cite() | {"key_digest": "the CFO"}]

    desk.objection(way, claim(subject, evidence=evidence))

    stored = json.dumps(desk.cells(subject, "evidence"))
    assert [cell for cell in ("cook", "the CFO") if cell in stored] == []


@requirement("read.recall.evidence-key#1")
def test_each_claim_of_a_batch_gets_a_digest_for_each_keyed_citation(desk):
    subject, keyed = desk.subject(), [cite(1, "people"), cite(0, "people", "r2")]
    lists = {"none": [cite()], "one": keyed[:1], "both": [cite(), *keyed]}

    desk.synthesize(*(claim(subject, name, evidence=each) for name, each in lists.items()))

    assert {
        name: len({str(digest_in(each)) for each in json.loads(cell) if digest_in(each)})
        for name, cell in desk.cells(subject, "predicate", "evidence")
    } == {"none": 0, "one": 1, "both": 2}


@requirement("read.recall.evidence-unresolved#1")
@pytest.mark.parametrize("way", DIRECT_WAYS)
def test_a_claim_is_hidden_from_its_own_writer_who_cannot_read_the_evidence(desk, way):
    subject = desk.subject()
    writer = desk.writer(WRITER | {"tables": [CLAIMS, "notes"]}, agent="agent://clerk")

    desk.state(way, claim(subject, evidence=[cite(), cite(1, "people")]), writer)

    assert (desk.believed(subject, writer), desk.believed(subject)) == ([], ["Dana"])


def versions(table, text, places):
    rows = [KEYS[table][place] | {"text": text} for place in places]
    return land(table, rows, {"at": "timestamp"} if table == "by_instant" else {})


def _outdated():
    return {
        "tables": {"bulk": {}}
        | {name: {"primary_key": list(keys[0])} for name, keys in KEYS.items()},
        "declarations": {"table": [shaped(CLAIMS), shaped(ENTITIES, "memory_entities")]},
        "steps": [
            land(ENTITIES, [entity_row("e1", "acme")]),
            land("bulk", [{"text": "filler"}] * BULK),
            *(versions(table, "first", range(3)) for table in KEYS),
            {"fold": {"table": "folded"}},
        ],
    }


@cache
def _outdate(world):
    world.read_only = False
    writer = world.credential(**WRITER)
    lists = {
        "long": [*(cite(n, "bulk") for n in range(BULK)), cite(1, "by_number")],
        **{table: [cite(0, table), cite(1, table)] for table in KEYS},
        "all": [cite(1, table) for table in KEYS],
        "fresh": [cite(2, table) for table in KEYS],
        "baseless": [cite(1, "by_number"), cite(9, "by_number")],
    }
    for predicate, evidence in lists.items():
        world.write_claim(writer, CLAIMS, claim(predicate=predicate, evidence=evidence))
    for table in (*KEYS, "by_pair"):
        world.land(**versions(table, "later", [1])["land"])
    return world


@pytest.fixture
def outdated(worlds):
    """Claims that cite the second row of each table of `KEYS`, which has been replaced since."""
    return _outdate(worlds.shared("outdated", _outdated))


@requirement("read.recall.evidence-key#1,2")
@pytest.mark.parametrize("ask", [by_subject, by_card, RELEVANCE])
def test_a_citation_follows_a_key_of_any_type_in_each_table_that_it_cites(outdated, ask):
    served = ask(outdated.credential(tables=["*"]), "acme")

    assert served.column("predicate") == unordered([*KEYS, "all", "fresh", "long"])


@requirement("read.recall.evidence-unresolved#1", "read.recall.revocation-next-recall")
@pytest.mark.parametrize("ask", [by_subject, by_card, RELEVANCE])
def test_a_digest_opens_no_table_that_is_closed_to_the_caller(outdated, ask):
    ask(outdated.credential(tables=["*"]), "acme")

    served = ask(outdated.credential(tables=["memory/*", "by_number"]), "acme")

    assert served.column("predicate") == ["by_number"]


@requirement("read.recall.evidence-stale#1")
@pytest.mark.parametrize("ask", [by_subject, RELEVANCE])
def test_stale_counts_a_claim_once_and_neither_a_fresh_nor_a_hidden_one(outdated, ask):
    for tables, stale in ((["*"], len(KEYS) + 2), (["memory/*", "by_number"], 1)):
        assert counted(ask(outdated.credential(tables=tables), "acme").answer, "stale") == stale


@requirement("read.recall.evidence-stale#1")
def test_stale_leaves_out_the_claims_that_a_byte_budget_cuts(outdated):
    caller = outdated.credential(tables=["*"])
    budget = len(json.dumps(recall(caller).payload)) // 2

    reply = caller.attempt("memory.recall", table=CLAIMS, subject="acme", max_response_bytes=budget)

    if isinstance(reply, Answer):
        assert counted(reply, "stale") == len(set(reply.column("predicate")) - {"fresh"})


@requirement("read.revise.citation-live")
def test_a_replaced_version_is_refused_whatever_its_key_and_its_run(outdated):
    writer = outdated.credential(**WRITER)

    for replaced in (*(cite(1, table) for table in KEYS), cite(0, "by_pair", "r2")):
        stated = claim("late", evidence=[cite(0, replaced["table"]), replaced])

        try:
            outdated.write_claim(writer, CLAIMS, stated, dedup_key="e1")
            objection = ""
        except Blocked as error:
            objection = str(error)

        assert "MemoryCitationNotLive" in objection, replaced


def citing_each(worlds, tables, row):
    """A world with a claim for each table, which cites its one row, and the claims' writer."""
    world = worlds.own(
        tables={name: {"primary_key": ["id"], **keys} for name, keys in tables.items()},
        declarations={"table": [shaped(CLAIMS)]},
        steps=[land(name, [row]) for name in tables],
    )
    writer = world.credential(**WRITER, subject={"zone": "local:device"})
    for name in tables:
        world.write_claim(writer, CLAIMS, claim(predicate=name, evidence=[cite(table=name)]))
    return world, writer


@requirement("read.recall.evidence-unresolved#1", "read.recall.evidence-key#2")
@needs("policy")
def test_a_digest_gets_round_neither_a_mask_nor_a_zone(worlds):
    tables = {
        "hashed": {"policy": {"columns": {"text": {"strategy": "hash"}}}},
        "zoned": {"policy": {"zone": {"allow": ["local:device"]}}},
        "open": {},
    }
    world, _ = citing_each(worlds, tables, {"id": 1, "text": "first"})
    caller = world.credential(tables=["*"], subject={"zone": "on-prem:hq"})

    before = recall(caller).column("predicate")
    for name in tables:
        world.land(name, [{"id": 1, "text": "second"}])

    assert before == recall(caller).column("predicate") == ["open"]


@requirement("read.recall.evidence-key#1,2")
@needs("time")
def test_a_citation_follows_its_key_to_a_later_vintage_and_through_a_replacement(worlds):
    def release(key, year):
        return {"id": key, "public": f"{year}-01-01T00:00:00Z", "digest": f"{key} of {year}"}

    tables = {
        "vintages": {"available_time": {"column": "public"}, "content_hash_column": "digest"},
        "replaced": {"write_mode": "replace"},
    }
    world, writer = citing_each(worlds, tables, release(1, 2020))

    for name in tables:
        world.land(name, [release(n, 2021) for n in (2, 1)])
    followed = recall(writer).column("predicate")
    world.land("replaced", [release(2, 2022)])

    assert (followed, recall(writer).column("predicate")) == (unordered(list(tables)), ["vintages"])
