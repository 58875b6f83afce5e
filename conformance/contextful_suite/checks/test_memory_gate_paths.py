"""The evidence gate in a card, a search and a walk, and its digests by each way of writing."""

import json

import pytest

from contextful_suite import needs, requirement, unordered
from contextful_suite.checks import recollections as shared
from contextful_suite.checks.credentials import values_under
from contextful_suite.checks.recollections import (
    BLOCK,
    CROWD,
    CROWDED,
    FAULTS,
    GUARDED,
    GUARDED_EDGES,
    LEFT,
    MIXED,
    OPEN_TABLES,
    OVERFLOW,
    RELEVANCE,
    RESOLVABLE,
    RIGHT,
    UNRESOLVED,
    by_card,
    by_relevance,
    by_subject,
    cited,
    counted,
    omitted,
    suppressed,
)
from contextful_suite.checks.remembered import CLAIMS, EDGES, ENTITIES, cite, claim, entity_row
from contextful_suite.checks.revising import DIRECT_WAYS, SECOND, WAYS, shared_desk

recollections, reader, insider = shared.recollections, shared.reader, shared.insider
desk = shared_desk()

every_way = pytest.mark.parametrize("ask", [by_subject, by_card, RELEVANCE])
further_ways = pytest.mark.parametrize("ask", [by_card, RELEVANCE])


@requirement("read.recall.evidence-unresolved#1,2")
@further_ways
@pytest.mark.parametrize("table", FAULTS)
def test_each_fault_of_a_citation_hides_its_claim_from_a_card_and_a_search(reader, ask, table):
    for fault in FAULTS[table]:
        assert ask(reader, fault, table).column("claim_id") == [f"{fault}-good"]


@requirement("read.recall.evidence-unresolved#2")
@every_way
def test_evidence_that_only_resembles_a_fault_is_served(reader, ask):
    assert ask(reader, "sound").column("claim_id") == unordered(list(RESOLVABLE))


@requirement("read.recall.evidence-unresolved#1,2")
@every_way
def test_any_grant_to_read_opens_the_evidence_and_no_grant_to_write(recollections, ask):
    for action, served in (("read", ["tail-secret"]), ("write", [])):
        grants = [{"tables": OPEN_TABLES}, {"tables": ["secrets"], "actions": [action]}]

        assert ask(recollections.credential(grants=grants), "tail").column("claim_id") == served


@requirement("read.recall.evidence-unresolved#2")
@pytest.mark.parametrize("ask", [by_subject, RELEVANCE])
def test_a_limit_does_not_cut_the_rows_that_the_gate_finds(reader, ask):
    assert ask(reader, "mixed", limit=1).column("claim_id") == ["two-tables"]


@requirement("read.recall.evidence-unresolved#1,2")
@needs("policy")
@every_way
def test_a_zone_hides_evidence_only_from_a_caller_outside_it(recollections, ask):
    for zone, ends in (("local:device", ["good", "bad"]), ("on-prem:hq", ["good"])):
        caller = recollections.credential(tables=OPEN_TABLES, subject={"zone": zone})

        served = ask(caller, "zoned-table", GUARDED).column("claim_id")

        assert served == unordered([f"zoned-table-{end}" for end in ends]), zone


def walked_cells(caller, seed, table=EDGES):
    answer = caller.call("memory.traverse", table=table, seed=seed, hops=1)
    return [cell for row in answer.rows for cell in row]


@requirement("read.traverse.enforced-edges")
@pytest.mark.parametrize(("claims", "edges"), [(CLAIMS, EDGES), (GUARDED, GUARDED_EDGES)])
def test_each_fault_of_a_citation_hides_its_edge_from_a_walk(reader, claims, edges):
    for fault in FAULTS[claims]:
        walked = walked_cells(reader, fault, edges)

        assert f"{fault}-good" in walked
        assert f"{fault}-bad" not in walked


@requirement("read.traverse.enforced-edges")
def test_a_walk_checks_the_citations_that_it_would_leave_out(reader, insider):
    assert "tail-secret" in walked_cells(insider, "tail")
    assert walked_cells(reader, "tail") == []
    assert "bound-over" not in walked_cells(insider, "bound")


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

    assert (len(cited(full["evidence"])), omitted(full)) == (256, 0)
    assert (cited(mixed["evidence"]), omitted(mixed)) == (unordered(MIXED[1:]), 1)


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


@requirement("read.recall.evidence-gate-bound#2")
@every_way
def test_the_citation_limit_counts_the_citations_of_all_runs_together(reader, ask):
    assert ask(reader, "spread").claims == []


@requirement("read.recall.evidence-references#1,2")
@every_way
def test_each_claim_of_an_answer_is_cut_and_counted_by_itself(reader, ask):
    served = ask(reader, "several").claims

    assert {row["claim_id"]: (len(cited(row["evidence"])), omitted(row)) for row in served} == {
        "several-0": (256, 2),
        "several-1": (1, 0),
        "several-2": (256, 3),
    }


@requirement("read.recall.evidence-unresolved#1,2", "read.recall.suppression-count#1")
@every_way
def test_the_gate_judges_and_counts_the_last_of_hundreds_of_claims(reader, ask):
    served = ask(reader, "crowd", CROWDED)

    assert served.column("claim_id") == unordered([f"crowd-{CROWD}", f"crowd-{CROWD + 2}"])
    # No binding clause gives a card the block, or a place for it.
    for block in values_under(BLOCK, served.answer.members):
        assert suppressed({BLOCK: block}) == {UNRESOLVED: CROWD + 2}


@requirement("disclosure.attest.lineage-elision")
@pytest.mark.parametrize("ask", [by_subject, RELEVANCE])
def test_withheld_adds_up_the_citations_of_every_closed_table_and_claim(recollections, ask):
    caller = recollections.credential(tables=["notes", "memory/*"])

    answer = ask(caller, "shut", internals=True).answer

    assert counted(answer, "withheld") == 3
    assert [name for name in ("secrets", "tickets") if name in answer.text] == []


@requirement("disclosure.attest.lineage-elision")
def test_a_card_names_no_closed_table(reader):
    assert "secrets" not in by_card(reader, "closed", internals=True).answer.text


def outdate(desk, way, predicates=("cfo",)):
    """A subject with a claim for each predicate, all citing a row that is then replaced."""
    subject = desk.subject()
    run = subject.replace(" ", "-")
    desk.world.land("roles", [{"id": subject, "role": "heliotrope"}], run=run)
    for predicate in predicates:
        desk.state(way, claim(subject, predicate, evidence=[cite(), cite(0, "roles", run)]))
    desk.world.land("roles", [{"id": subject, "role": "marzipan"}])
    return subject


@requirement("read.recall.evidence-key#1,2")
@pytest.mark.parametrize("way", WAYS)
def test_a_citation_outlives_its_version_however_the_claim_was_written(desk, way):
    assert desk.believed(outdate(desk, way)) == ["Dana"]


@requirement("read.recall.evidence-no-value#1,2")
@pytest.mark.parametrize("way", WAYS)
def test_a_citation_holds_no_cell_however_the_claim_was_written(desk, way):
    subject = outdate(desk, way)

    ((evidence,),) = desk.cells(subject, "evidence")

    assert subject not in evidence
    assert "heliotrope" not in evidence


@requirement("read.recall.evidence-no-value#1,2")
@pytest.mark.parametrize("way", DIRECT_WAYS)
def test_a_cell_that_a_writer_puts_in_a_citation_is_not_stored(desk, way):
    subject = desk.subject()

    desk.objection(way, claim(subject, evidence=[cite(1, "people") | {"role": "cook"}]))

    assert "cook" not in json.dumps(desk.cells(subject, "evidence"))


@requirement("read.recall.evidence-key#2")
@every_way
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
        assert counted(ask(desk.person, subject, limit=limit).answer, "stale") == limit


@requirement("read.recall.ranked-arm#1")
@needs("retrieval")
def test_a_repeated_search_follows_each_write_and_a_fold(desk):
    subject, served = desk.subject(), []

    for name in ("Dana", "Lee", "Kim"):
        desk.write(claim(subject, object=name), into=SECOND)
        if name == "Lee":
            desk.world.fold(SECOND)
        served += by_relevance(desk.person, subject, SECOND).column("object")

    assert served == ["Dana", "Lee", "Kim"]
