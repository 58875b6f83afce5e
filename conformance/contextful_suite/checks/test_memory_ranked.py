"""read.recall: claims by relevance."""

from itertools import product

from contextful_suite import advisory, needs, requirement, unordered
from contextful_suite.checks import recollections as shared
from contextful_suite.checks.recollections import (
    AFTER_FIRST_CLAIMS,
    BLOCK,
    EMPTY,
    LEFT,
    PLAIN,
    RANKED,
    RIGHT,
    by_relevance,
    cited,
    land,
    notes,
    omitted,
    stored,
)
from contextful_suite.checks.remembered import (
    CLAIM_TYPES,
    CLAIMS,
    EDGES,
    ENTITIES,
    EPISODES,
    shaped,
)

recollections, reader, insider = shared.recollections, shared.reader, shared.insider

LIVE = ["curated", "derived", "derived-weaker", "researched", "ends-later", "heavy"]


def retrieve(caller, query="", tables=(RANKED,), **arguments):
    return caller.call("corpus.retrieve", query=query, tables=list(tables), **arguments)


def retrieved(caller, query="", **arguments):
    return [row["claim_id"] for row in retrieve(caller, query, **arguments).column("_row")]


@requirement("read.recall.ranked-arm#1,2")
def test_retrieval_serves_live_claims_from_behind_any_number_of_dead_ones(reader, insider):
    assert retrieved(reader, limit=10) == unordered(LIVE)
    assert any(name.startswith("hidden") for name in retrieved(insider, limit=10))


@requirement("read.recall.ranked-arm#1,2")
@needs("retrieval")
def test_dead_claims_stay_out_however_their_table_is_searched(reader):
    for arguments in (
        {"query": "nut", "tables": [RANKED]},
        {"query": "nut", "prefix": RANKED},
        {"query": "nut", "tables": [LEFT, RANKED, "tickets"]},
        {"query": "", "tables": [RANKED], "filter": {"subject": "nut"}},
        {"query": "nut", "tables": [RANKED], "min_score": 0, "since": "2000-01-01"},
    ):
        hits = reader.call("corpus.retrieve", **arguments, limit=10).column("_row")

        assert [hit["claim_id"] for hit in hits if hit.get("subject") == "nut"] == ["ends-later"], (
            arguments
        )


@requirement("read.recall.ranked-arm")
@needs("retrieval", "time")
def test_a_claim_that_ends_at_the_anchor_has_ended(reader):
    assert retrieved(reader, limit=10, as_of="2024-05-01") == unordered([*LIVE, "ended-since"])
    for anchor, is_live in (
        ("2024-05-31T23:59:59Z", True),
        ("2024-05-31", True),
        ("2024-06-01T01:59:59+02:00", True),
        ("2024-06-01T00:00:00Z", False),
        ("2024-05-31T19:00:00-05:00", False),
        ("2024-06-01", False),
    ):
        assert ("ended-since" in retrieved(reader, limit=10, as_of=anchor)) == is_live, anchor
    assert "ends-later" not in retrieved(reader, limit=10, as_of="2199-01-01T00:00:00Z")


@requirement("read.recall.tier-order")
@advisory("inferred")
def test_the_timeframe_comes_before_the_tier(worlds):
    early, late = [stored("early", "fruit", tier="curated")], [stored("late", "fruit")]
    steps = [
        land("notes", [{"text": "a note"}]),
        land(RANKED, early, CLAIM_TYPES),
        land(RANKED, late, CLAIM_TYPES, at="2024-01-01T02:00:00Z"),
    ]
    caller = worlds.own(declarations={"table": [shaped(RANKED)]}, steps=steps).credential(
        tables=["*"]
    )

    assert retrieved(caller) == ["early", "late"]
    assert retrieved(caller, since="2024-01-01T01:00:00Z") == ["late", "early"]


@requirement("read.recall.tier-order")
def test_a_higher_tier_outranks_a_better_match(reader):
    ranked = retrieved(reader, "plum fig date", min_score=1)

    assert ranked == ["curated", "derived", "derived-weaker", "researched"]


@requirement("read.recall.tier-order")
@needs("retrieval")
def test_tiers_order_the_claims_of_several_tables_before_a_limit_cuts_them(reader):
    tiers = ["curated", "derived", "derived", "researched"]

    for asked, limit in product(({"query": "pear quince", "min_score": 1}, {}), (1, 3, 4)):
        hits = retrieve(reader, tables=[LEFT, RIGHT], limit=limit, **asked).column("_row")

        assert [hit["tier"] for hit in hits] == tiers[:limit], asked


@requirement("read.recall.recall-block-presence")
def test_the_recall_block_comes_with_any_claims_table_searched(reader):
    assert BLOCK not in retrieve(reader, "plum", ["notes"])
    assert BLOCK in retrieve(reader, "plum", ["notes", RANKED])
    assert BLOCK in retrieve(reader, "unmatched", [RANKED])
    assert BLOCK in retrieve(reader, "plum", [EMPTY])
    assert BLOCK in retrieve(reader, "plum", ["notes", EMPTY])
    assert BLOCK in retrieve(reader, "plum", ["notes", RANKED], filter={"text": "a plum"})
    assert BLOCK in retrieve(reader, "plum", [RANKED, "tickets"])
    assert BLOCK in retrieve(reader, "plum", ["notes", RANKED], filter={"subject": "nobody"})
    assert BLOCK not in retrieve(reader, "single", [ENTITIES, EDGES, EPISODES, PLAIN])


@requirement("read.recall.recall-block-presence")
@needs("retrieval")
def test_the_recall_block_follows_the_tables_that_a_prefix_or_the_grants_choose(
    recollections, reader
):
    def has_block(caller, **arguments):
        return BLOCK in caller.call("corpus.retrieve", query="pear", **arguments)

    assert has_block(reader, prefix="memory/pair")
    assert not has_block(reader, prefix="tickets")
    assert not has_block(reader, prefix="tickets", tables=[LEFT, "tickets"])
    assert not has_block(reader, prefix="nowhere")
    assert has_block(recollections.credential(tables=["notes", LEFT]))
    assert not has_block(recollections.credential(tables=["notes"]))


@requirement("read.recall.recall-block-presence", "read.recall.evidence-omitted-column")
@needs("retrieval", "time")
def test_a_search_from_before_any_claim_has_the_recall_block_and_the_omitted_count(reader):
    answer = retrieve(reader, "plum", ["notes", CLAIMS], as_of="2024-01-01T00:59:59Z")

    assert BLOCK in answer
    assert answer.column("evidence_omitted") == [None, None]


@requirement("read.recall.evidence-omitted-column")
def test_every_retrieval_has_the_count_of_omitted_citations(reader):
    plain = retrieve(reader, "plum", ["notes"])
    mixed = retrieve(reader, "plum", ["notes", RANKED])

    assert plain.column("evidence_omitted") == [None, None]
    assert {row["evidence_omitted"] for row in mixed.records if row["_table"] == "notes"} == {None}
    assert {omitted(row) for row in mixed.records if row["_table"] == RANKED} == {0}
    assert "evidence_omitted" in retrieve(reader, "unmatched", ["notes"]).columns
    assert "evidence_omitted" in retrieve(reader, "plum", ["vacant"]).columns
    assert "evidence_omitted" in retrieve(reader, "plum", [EMPTY]).columns
    for table in (EDGES, PLAIN):
        assert set(retrieve(reader, "", [table]).column("evidence_omitted")) == {None}


@requirement("read.recall.evidence-references")
@advisory("upstream code")
def test_a_retrieved_claim_has_its_citations_cut_in_numeric_order(reader):
    (hit,) = retrieve(reader, filter={"subject": "seed"}).records

    assert (cited(hit["_row"]["evidence"]), hit["evidence_omitted"]) == (notes(256), 44)
    assert set(retrieve(reader, "plum").column("evidence_omitted")) == {0}


@requirement("read.recall.ranked-arm#1")
@needs("retrieval", "time")
def test_a_search_under_as_of_judges_claims_and_evidence_as_they_stood(reader):
    for subject, then, now in (
        ("revision", ["revised"], []),
        ("draft", ["drafted"], []),
        ("known", ["known-first"], ["known-first", "known-later", "known-cited-later"]),
    ):
        assert by_relevance(reader, subject, as_of=AFTER_FIRST_CLAIMS).column("claim_id") == then
        assert by_relevance(reader, subject).column("claim_id") == unordered(now)


@requirement("read.recall.tier-order")
@needs("retrieval")
def test_tiers_order_claims_beside_other_rows_and_under_a_filter_or_a_timeframe(reader):
    for arguments in (
        {"tables": [RANKED, "notes"]},
        {"filter": {"predicate": "cfo"}},
        {"since": "2000-01-01"},
    ):
        hits = retrieve(reader, "plum fig date", min_score=1, limit=10, **arguments).column("_row")

        assert [hit["claim_id"] for hit in hits if hit.get("claim_id")] == LIVE[:4], arguments
