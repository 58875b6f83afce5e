"""The evidence gate in a card, a search and a walk, and its digests by each way of writing."""

import json

import pytest

from contextful_suite import needs, requirement, unordered
from contextful_suite.checks import recollections as shared
from contextful_suite.checks.recollections import (
    BLOCK,
    LEFT,
    MIXED,
    OVERFLOW,
    RELEVANCE,
    RIGHT,
    UNRESOLVABLE,
    UNRESOLVED,
    by_card,
    by_relevance,
    by_subject,
    cited,
    suppressed,
)
from contextful_suite.checks.remembered import EDGES, ENTITIES, cite, claim, entity_row
from contextful_suite.checks.revising import WAYS, body, shared_desk

recollections, reader, insider = shared.recollections, shared.reader, shared.insider
desk = shared_desk()

further_ways = pytest.mark.parametrize("ask", [by_card, RELEVANCE])


@requirement("read.recall.evidence-unresolved#1,2")
@needs("policy")
@further_ways
def test_each_fault_of_a_citation_hides_its_claim_from_a_card_and_a_search(reader, ask):
    for fault in UNRESOLVABLE:
        assert ask(reader, fault).column("claim_id") == [f"{fault}-good"]


@requirement("read.traverse.enforced-edges")
@needs("policy")
def test_each_fault_of_a_citation_hides_its_edge_from_a_walk(reader, insider):
    def cells(caller, seed):
        answer = caller.call("memory.traverse", table=EDGES, seed=seed, hops=1)
        return [cell for row in answer.rows for cell in row]

    for fault in UNRESOLVABLE:
        walked = cells(reader, fault)

        assert f"{fault}-good" in walked
        assert f"{fault}-bad" not in walked
    assert "tail-secret" in cells(insider, "tail")
    assert cells(reader, "tail") == []


@requirement("read.recall.evidence-unresolved")
@further_ways
def test_a_card_and_a_search_check_the_citations_that_they_would_leave_out(reader, insider, ask):
    assert ask(insider, "tail").column("claim_id") == ["tail-secret"]
    assert ask(reader, "tail").claims == []


@requirement("read.recall.evidence-gate-bound#1,2")
@further_ways
def test_a_card_and_a_search_serve_4096_citations_and_no_more(reader, ask):
    assert ask(reader, "bound").column("claim_id") == ["bound-at"]


@requirement("read.recall.evidence-references#1,2")
@further_ways
def test_a_card_and_a_search_serve_the_first_256_citations(reader, ask):
    (full,), (mixed,) = (ask(reader, subject).claims for subject in ("full", "mixed"))

    assert (len(cited(full["evidence"])), int(full["evidence_omitted"])) == (256, 0)
    assert (cited(mixed["evidence"]), int(mixed["evidence_omitted"])) == (unordered(MIXED[1:]), 1)


@requirement("read.recall.suppression-count#2")
@further_ways
def test_neither_a_card_nor_a_search_names_a_hidden_claim(reader, ask):
    served = ask(reader, "window", internals=True)

    assert [n for n in range(7) if f"window-{n}" in served.answer.text] == [0, 2, 4]


@requirement("read.recall.suppression-count", "read.recall.evidence-gate-bound#2")
@needs("retrieval")
def test_a_search_counts_the_hidden_claims_of_all_its_tables_afresh(reader):
    for tables, count in (([LEFT], 1), ([LEFT, RIGHT], 3), ([RIGHT, "tickets"], 2), ([LEFT], 1)):
        answer = reader.call("corpus.retrieve", query="pear", tables=tables)

        assert suppressed(answer) == {UNRESOLVED: count}, tables
    assert OVERFLOW in suppressed(by_relevance(reader, "bound").answer)


def outdate(desk, way, predicates=("cfo",)):
    """A subject with a claim for each predicate, all citing a row that is then replaced."""
    subject = desk.subject()
    run = subject.replace(" ", "-")
    desk.world.land("roles", [{"id": subject, "role": "heliotrope"}], run=run)
    for predicate in predicates:
        desk.state(way, claim(subject, predicate, evidence=[cite(), cite(0, "roles", run)]))
    desk.world.land("roles", [{"id": subject, "role": "marzipan"}])
    return subject


@requirement("read.recall.evidence-key#1,2", "read.recall.evidence-no-value#1,2")
@pytest.mark.parametrize("way", WAYS)
def test_by_each_way_in_a_citation_gets_a_digest_and_no_cell(desk, way):
    subject = outdate(desk, way)

    ((evidence,),) = desk.cells(subject, "evidence")

    assert desk.believed(subject) == ["Dana"]
    assert subject not in evidence
    assert "heliotrope" not in evidence


@requirement("read.recall.evidence-no-value#1,2")
def test_a_cell_that_a_writer_puts_in_a_citation_is_not_stored(desk):
    subject = desk.subject()

    desk.post(body(claim(subject, evidence=[cite(1, "people") | {"role": "cook"}])))

    assert "cook" not in json.dumps(desk.cells(subject, "evidence"))


@requirement("read.recall.evidence-key#2")
@pytest.mark.parametrize("ask", [by_subject, by_card, RELEVANCE])
def test_each_tool_follows_a_key_before_and_after_a_fold(desk, ask):
    subject = outdate(desk, "command")
    desk.world.land(ENTITIES, [entity_row(subject, subject)])

    before = ask(desk.person, subject).column("object")
    desk.world.fold("roles")

    assert before == ask(desk.person, subject).column("object") == ["Dana"]


@requirement("read.recall.evidence-stale")
@pytest.mark.parametrize("ask", [by_subject, RELEVANCE])
def test_stale_counts_only_the_claims_that_were_served(desk, ask):
    subject = outdate(desk, "command", ("cfo", "ceo", "cto"))

    for limit in (3, 1):
        assert ask(desk.person, subject, limit=limit).answer[BLOCK]["stale"] == limit
