"""read.recall: the evidence gate, and the digests by which a citation outlives its row."""

import json
import re

import pytest

from contextful_suite import advisory, exactly, needs, requirement, unordered
from contextful_suite.checks import recollections as shared
from contextful_suite.checks.recollections import (
    BLOCK,
    EMPTY,
    FAULTS,
    GUARDED,
    MIXED,
    OWN_ROWS,
    by_card,
    by_relevance,
    cited,
    counted,
    digest_in,
    land,
    notes,
    omitted,
    recall,
    recalled,
    suppressed,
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

recollections, reader, insider = shared.recollections, shared.reader, shared.insider

UNRESOLVED, OVERFLOW = "MemoryEvidenceUnresolved", "MemoryEvidenceOverflow"
KEYED = {"primary_key": ["id"]}
MEMORY = {"table": [shaped(CLAIMS)]}
TABLE_OF = {fault: table for table, faults in FAULTS.items() for fault in faults}
either_table = pytest.mark.parametrize("table", [CLAIMS, GUARDED])


@requirement("read.recall.evidence-unresolved#1,2")
@pytest.mark.parametrize("fault", TABLE_OF)
def test_one_citation_that_does_not_resolve_hides_its_claim_alone(reader, fault):
    answer = recall(reader, fault, TABLE_OF[fault])

    assert answer.column("claim_id") == [f"{fault}-good"]
    assert suppressed(answer) == {UNRESOLVED: 1}


@requirement("read.recall.evidence-unresolved")
def test_a_claim_is_served_to_a_caller_who_reads_its_evidence(insider):
    assert "ungranted-table-bad" in recalled(insider, "ungranted-table")


@requirement("read.recall.evidence-unresolved")
@advisory("upstream code")
def test_null_or_empty_evidence_is_malformed(reader):
    answer = recall(reader, "uncited")

    assert (answer.rows, suppressed(answer)) == ([], {UNRESOLVED: 2})


@requirement("read.recall.evidence-references#1,2")
def test_the_first_256_citations_are_served_and_the_rest_counted(reader):
    for subject, rest in (("full", 0), ("one-over", 1), ("heavy", 44)):
        (row,) = recall(reader, subject).records
        served = cited(row["evidence"])

        assert (len(served), omitted(row)) == (256, rest)
        assert {(each["table"], each["run"]) for each in served} == {("notes", "r1")}
    assert [each["seq"] for each in served] in (
        list(range(256)),
        sorted(range(297), key=str)[:256],
    )


@requirement("read.recall.evidence-references")
def test_citations_sort_by_table_before_run(reader):
    (evidence,) = recall(reader, "mixed").column("evidence")

    assert cited(evidence) == unordered(MIXED[1:])


@requirement("read.recall.evidence-references")
@advisory("upstream code")
def test_sequences_sort_as_numbers_and_a_short_list_is_left_as_stored(reader):
    assert cited(recall(reader, "heavy").records[0]["evidence"]) == notes(256)
    assert recall(reader, "full").column("evidence") == [json.dumps(notes(256)[::-1])]
    assert recall(reader, "full").column("evidence_omitted") == exactly([0])


@requirement("read.recall.evidence-gate-bound#1,2")
def test_4096_citations_are_served_and_one_more_overflows(reader):
    answer = recall(reader, "bound")

    assert answer.column("claim_id") == ["bound-at"]
    assert suppressed(answer) == {OVERFLOW: 1}


@requirement("read.recall.keyed-gate")
def test_a_citation_too_far_down_to_be_served_is_still_checked(reader, insider):
    (admitted,) = recall(insider, "tail").records
    hidden = recall(reader, "tail")

    assert "secrets" not in admitted["evidence"]
    assert (hidden.rows, suppressed(hidden)) == ([], {UNRESOLVED: 1})
    assert "bound-over" not in recalled(insider, "bound")


@requirement("read.recall.keyed-gate", "read.recall.suppression-count")
def test_a_retired_claim_is_gated_and_counted_only_within_its_interval(reader, insider):
    then = {"observed_at": "2020-06-01T00:00:00Z"}

    hidden = recall(reader, "past", **then)

    assert recalled(insider, "past", **then) == ["past-secret"]
    assert (hidden.rows, suppressed(hidden)) == ([], {UNRESOLVED: 1})
    assert suppressed(recall(reader, "past")) == {}


@requirement("read.recall.keyed-gate")
def test_the_recall_block_is_there_when_nothing_was_hidden_or_found(reader):
    assert suppressed(recall(reader, "single")) == suppressed(recall(reader, "nobody")) == {}
    assert suppressed(recall(reader, table=EMPTY)) == {}


@requirement("read.recall.keyed-gate", "read.recall.suppression-count")
@advisory("upstream code")
def test_the_recall_block_shows_counts_of_zero(reader):
    assert recall(reader, "single")[BLOCK] == exactly(
        {"suppressed": {UNRESOLVED: 0, OVERFLOW: 0}, "stale": 0, "withheld": 0}
    )


@requirement("read.recall.suppression-count#1,2")
@either_table
def test_a_hidden_claim_leaves_a_count_and_nothing_else(reader, table):
    answer = recall(reader, "closed", table, internals=True)

    assert suppressed(answer) == {UNRESOLVED: 2}
    assert [name for name in ("closed-twice", "closed-unread") if name in answer.text] == []


@requirement("read.recall.suppression-count#1,2")
def test_an_overflowing_claim_leaves_a_count_and_nothing_else(reader):
    answer = recall(reader, "bound", internals=True)

    assert suppressed(answer) == {OVERFLOW: 1}
    assert "bound-over" not in answer.text


@requirement("disclosure.attest.lineage-elision")
@either_table
def test_citations_of_a_closed_table_are_counted_and_never_named(reader, insider, table):
    closed, whole = (recall(each, "closed", table, internals=True) for each in (reader, insider))

    assert (counted(closed, "withheld"), counted(whole, "withheld")) == (2, 0)
    assert "secrets" not in closed.text
    assert "secrets" in whole.text


def served_counts(caller):
    return len(recalled(caller)), len(by_card(caller, "acme").claims)


def citing_world(worlds, notes_keys, row):
    """A world with one claim about an entity, which cites the one row of `notes`."""
    world = worlds.own(
        tables={"notes": notes_keys},
        declarations={"table": [shaped(CLAIMS), shaped(ENTITIES, "memory_entities")]},
        steps=[land("notes", [row]), land(ENTITIES, [entity_row("e1", "acme")])],
    )
    world.write_claim(world.credential(**WRITER), CLAIMS, claim())
    return world


@requirement("read.recall.revocation-next-recall#1,2")
def test_a_claim_goes_with_the_grant_on_its_row_and_with_the_row(worlds):
    world = citing_world(worlds, {"write_mode": "replace"}, {"text": "first"})
    wide, narrow = (world.credential(tables=[pattern]) for pattern in ("*", "memory/*"))

    served = [served_counts(caller) for caller in (wide, narrow, wide)]
    world.land("notes", [{"text": "second"}])

    assert served == [(1, 1), (0, 0), (1, 1)]
    assert served_counts(wide) == (0, 0)


@requirement("read.recall.revocation-next-recall#1,2")
@needs("policy")
def test_a_claim_goes_and_returns_with_the_access_to_its_row(worlds):
    def ticket(number, owner):
        return {"id": number, "owner": f"user://{owner}"}

    world = citing_world(worlds, {**KEYED, "policy": OWN_ROWS}, ticket(1, "reader"))
    caller = world.credential(**WRITER)

    served = [served_counts(caller)]
    for owner in ("other", "reader"):
        world.land("notes", [ticket(1, owner)])
        served.append(served_counts(caller))

    assert served == [(1, 1), (0, 0), (1, 1)]


@requirement("read.recall.revocation-next-recall#1,2")
@needs("retrieval")
def test_a_search_loses_a_claim_with_its_row_though_it_had_followed_the_key(worlds):
    world = citing_world(worlds, {**KEYED, "write_mode": "replace"}, {"id": 1})
    caller = world.credential(tables=["*"])

    served = [len(by_relevance(caller, "acme").claims)]
    for key in (1, 2):
        world.land("notes", [{"id": key}])
        served.append(len(by_relevance(caller, "acme").claims))

    assert served == [1, 1, 0]


@pytest.fixture
def restated(worlds):
    """Recalls of two claims, before and after two of the rows that they cite are replaced."""
    world = worlds.own(
        tables={"notes": KEYED},
        declarations=MEMORY,
        steps=[land("notes", [{"id": n, "text": "first"} for n in range(3)])],
    )
    caller = world.credential(**WRITER)
    for predicate, evidence in (("cfo", [cite(0), cite(1)]), ("ceo", [cite(2)])):
        world.write_claim(caller, CLAIMS, claim(predicate=predicate, evidence=evidence))
    answers = [recall(caller)]
    world.land("notes", [{"id": n, "text": "second"} for n in range(2)])
    world.fold("notes")
    return [*answers, recall(caller)]


@requirement("read.recall.evidence-key#1,2")
def test_a_citation_follows_its_key_once_a_fold_drops_the_cited_version(restated):
    before, after = restated
    citations = [each for cell in before.column("evidence") for each in json.loads(cell)]

    assert len({json.dumps(digest_in(each)) for each in citations}) == 3
    assert after.column("predicate") == unordered(["cfo", "ceo"])
    assert suppressed(after) == {}


@requirement("read.recall.evidence-stale#1,2")
def test_stale_counts_claims_and_marks_none(restated):
    before, after = restated

    assert (counted(before, "stale"), counted(after, "stale")) == (0, 1)
    assert after.records == before.records != []
    for name in after.column("claim_id"):
        assert name not in json.dumps(after[BLOCK])


@requirement("read.recall.evidence-key#2", "read.recall.evidence-stale")
@needs("policy")
def test_a_digest_resolves_to_no_row_but_that_of_its_whole_key_in_its_own_table(worlds):
    def row(first, second, owner="reader"):
        return {"first": first, "second": second, "owner": f"user://{owner}"}

    keyed = {"primary_key": ["first", "second"], "policy": OWN_ROWS}
    rows = [row("a", "bc"), row("a", "x"), row("x", "bc"), row("ab", "c")]
    world = worlds.own(
        tables={"notes": keyed, "copies": keyed},
        declarations=MEMORY,
        steps=[land("notes", rows), land("copies", rows)],
    )
    caller = world.credential(**WRITER)
    for predicate, evidence in (
        ("lost", [cite(1), cite(0)]),
        ("kept", [cite(1), cite(0, "copies")]),
    ):
        world.write_claim(caller, CLAIMS, claim(predicate=predicate, evidence=evidence))

    world.land("notes", [row("a", "bc", "other"), row("a", "x")])
    answer = recall(caller)

    assert answer.column("predicate") == ["kept"]
    assert (counted(answer, "stale"), suppressed(answer)) == (1, {UNRESOLVED: 1})


def stored_citations(worlds, tables, evidence, **writer):
    """Write one claim about tables of one row each, and read its citations by table."""
    row = {"id": "marzipan", "text": "heliotrope"}
    world = worlds.own(
        tables=tables, declarations=MEMORY, steps=[land(name, [row]) for name in tables]
    )
    world.write_claim(world.credential(**WRITER, subject=writer), CLAIMS, claim(evidence=evidence))
    cell = world.credential(**WRITER).query(f'SELECT evidence FROM "{CLAIMS}"').cell
    return {each["table"]: each for each in json.loads(cell)}


@requirement("read.recall.evidence-key-masked#1,2")
def test_only_a_hidden_key_prevents_a_digest(worlds):
    restrictions = {"masked": {"strategy": "hash"}, "zoned": {"class": "phi"}}
    anywhere = {"allow": ["*"]}
    tables = {
        f"{name}_{column}": KEYED | {"policy": {"zone": anywhere, "columns": {column: restriction}}}
        for name, restriction in restrictions.items()
        for column in ("id", "text")
    }
    for name in restrictions:
        tables[f"{name}_part"] = tables[f"{name}_text"] | {"primary_key": ["id", "text"]}
    evidence = [cite(table=name) for name in tables]

    citations = stored_citations(worlds, tables, evidence, zone="public-cloud:far")

    digested = [table for table, each in citations.items() if digest_in(each)]
    assert digested == unordered(["masked_text", "zoned_text"])


@requirement("read.recall.evidence-no-value#1,2")
def test_a_stored_citation_holds_no_cell_of_its_row(worlds):
    tables = {"keyed": KEYED, "plain": {}}

    citations = stored_citations(worlds, tables, [cite(table=name) for name in tables])

    assert not re.search("marzipan|heliotrope", json.dumps(citations))
    assert {name: cell for name, cell in citations["plain"].items() if cell is not None} == cite(
        table="plain"
    )
    assert len(digest_in(citations["keyed"])) <= 1


@requirement("read.recall.evidence-no-value", "read.recall.evidence-key")
@advisory("upstream code")
def test_the_engine_replaces_a_digest_that_the_writer_supplies(worlds):
    tables, supplied = {"keyed": KEYED, "plain": {}}, "ab" * 32
    evidence = [cite(table=name) | {"key_digest": supplied} for name in tables]

    citations = stored_citations(worlds, tables, evidence)

    assert supplied not in json.dumps(citations)
    assert re.fullmatch("[0-9a-f]{64}", citations["keyed"]["key_digest"])
