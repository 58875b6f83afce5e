"""read.rank: the fused order, and what an answer says about its ranking."""

import json

import pytest

from contextful_suite import (
    advisory,
    exactly,
    requirement,
    same_instant,
    shared_caller,
    shared_world,
    unordered,
)
from contextful_suite.checks.ranked_reads import EAST, REPORT, by_id, found, ids, retrieve
from contextful_suite.checks.ranked_states import seeker_of

ranked = shared_world("ranked")
seeker = shared_caller("ranked", "seeker")
any_seeker = seeker_of("order", "bm25 blend ladder flat floors spans")

COUNTS = ("candidates_prefloor", "candidates", "deduped", "matched", "returned", "in_window")


def fused(caller, table, **arguments):
    return found(caller, table, "kite", query_embedding=EAST, **arguments)


def fractions_in(value):
    """Every number with a fractional part, at any depth."""
    if isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        return [fraction for member in members for fraction in fractions_in(member)]
    return [value] if isinstance(value, float) and not value.is_integer() else []


@requirement("read.rank.three-legs")
def test_words_alone_rank_by_frequency_brevity_and_rarity(any_seeker):
    assert found(any_seeker, "bm25", "kite") == ["twice", "once", "long"]
    assert found(any_seeker, "bm25", "kite owl") == ["rare", "twice", "once", "long"]
    assert found(any_seeker, "spans", "kite") == ["both", "short", "long"]
    assert found(any_seeker, "spans", "grønn") == ["greenest", "greener", "pale"]
    assert found(any_seeker, "bm25", "kite Kite kite kite owl")[0] == "rare"


@requirement("read.rank.three-legs")
def test_a_vector_alone_ranks_by_cosine_and_both_legs_beat_either(any_seeker):
    by_cosine = found(any_seeker, "blend", query_embedding=EAST)

    assert by_cosine == ["nearest", "above", "below", "both", "opposite"]
    assert fused(any_seeker, "blend", limit=1) == ["both"]
    # The other rows have no vector.
    for query in ("", "absent"):
        assert found(any_seeker, "flat", query, query_embedding=EAST)[:2] == ["above", "below"]


@requirement("read.rank.fusion#1,2")
def test_the_blend_is_six_tenths_clamped_cosine_and_four_tenths_lexical_value(any_seeker):
    assert fused(any_seeker, "blend") == ["both", "nearest", "above", "opposite", "below"]


@requirement("read.rank.fusion#2")
def test_equal_scores_keep_one_order_whatever_the_limit_or_the_order_of_tables(seeker):
    whole = found(seeker, "ties/", "kite")

    assert found(seeker, "ties/", "kite", limit=4) == whole[:4]
    assert found(seeker, "", "kite", tables=["ties/b", "ties/a"]) == whole


@requirement("read.rank.fusion")
@advisory("upstream code")
def test_equal_scores_are_ordered_by_table_run_and_sequence_as_text(seeker):
    rows = seeker.query('SELECT _run_id, CAST(_row_seq AS TEXT), id FROM "ties/a"').rows

    assert found(seeker, "ties/", "kite") == [*(name for *_, name in sorted(rows)), "b"]


@requirement("read.rank.reciprocal-rank#1,2")
def test_the_lexical_value_falls_by_rank_and_not_by_score(any_seeker):
    expected = ["first", "over second", "second", "under second", "third", "under third"]

    assert fused(any_seeker, "ladder") == expected


@requirement("read.rank.reciprocal-rank")
def test_the_rank_is_counted_over_all_arms_together(seeker):
    # The short match of the other table pushes `second` down to the third rank.
    order = fused(seeker, "", tables=["ladder", "ties/b"])

    assert order.index("under second") < order.index("second")


@requirement("read.rank.lexical-leg-matches-only")
def test_a_row_without_a_token_gets_no_lexical_value(any_seeker):
    # A rank behind the matches would be worth nearly 0.4, and lift both rows to the top.
    assert fused(any_seeker, "flat")[-1] == "below"
    assert fused(any_seeker, "ladder")[0] == "first"
    assert found(any_seeker, "bm25", "kite", min_score=0) == ["twice", "once", "long", "rare"]


@requirement("read.rank.lexical-leg-matches-only", "read.respond.match-count")
def test_a_row_with_no_text_to_score_is_no_match(seeker):
    answer = retrieve(seeker, "", "kite", tables=["flat", "measures"], query_embedding=EAST)

    assert ids(answer) == ["above", "match", "match", "match", "below", "new"]
    assert answer[REPORT]["matched"] == 3


@requirement("read.rank.lexical-leg-matches-only#2")
def test_the_newest_rows_lead_when_no_leg_ranks(seeker):
    for arguments in (
        {},
        {"query": "absent", "min_score": 0},
        {"query_embedding": EAST},
        {"since": "2020-01-01"},
    ):
        order = found(seeker, "copies/undeclared", **arguments)

        assert order[:3] == unordered(["new", "rewritten", "unhashed too"])
    # These tables landed in an order that is not that of their names, either way round.
    tables = ["shelf/fish", "stock/plain", "twin"]
    for arguments in ({}, {"query": "absent", "min_score": 0}):
        assert found(seeker, "", tables=tables, **arguments) == ["plain", "twin", "trout"]


@requirement("read.rank.lexical-leg-matches-only")
@advisory("upstream code")
def test_newest_means_published_or_failing_that_ingested(seeker):
    order = found(seeker, "dated")

    assert order[:5] == ["far future", "further ahead", "a day ahead", "midnight", "eve"]


@requirement("read.rank.flat-window-full-credit")
def test_matches_that_all_tie_each_get_the_full_lexical_value(any_seeker):
    assert fused(any_seeker, "flat") == ["above", "match", "match", "match", "below"]
    # So does a match that stands alone.
    assert fused(any_seeker, "blend", filter={"lot": 1}) == ["above", "opposite", "below"]


@requirement("read.rank.caller-embedding#1,2")
def test_the_cosine_to_a_given_embedding_is_reported_and_enters_the_blend(any_seeker):
    cosines = {"both": 0.6, "nearest": 1, "above": 0.67, "opposite": -1, "below": 0.66}

    given = retrieve(any_seeker, "blend", "kite", query_embedding=[3, 0])
    without = retrieve(any_seeker, "blend", "kite")

    assert by_id(given, "_vscore") == pytest.approx(cosines, abs=1e-4)
    assert ids(given)[:2] == ["both", "nearest"]
    assert without.columns == unordered(given.columns)
    assert without.column("_vscore") == [None, None]
    for query in ("red", ""):
        level = retrieve(any_seeker, "floors", query, query_embedding=EAST, min_score=0)
        reported = [by_id(level, "_vscore")[name] for name in ("one", "across", "opposite")]
        assert reported == pytest.approx([0, 0, -1], abs=1e-4)


@requirement("read.rank.visible-statistics#1,2")
def test_hidden_rows_change_neither_the_order_nor_the_counts(seeker):
    alone, crowded = (retrieve(seeker, f"seen/{name}", "kite owl") for name in ("alone", "crowded"))

    assert ids(alone) == ["owl", "kite", "kite"]
    assert ids(crowded) == ids(alone)
    assert crowded[REPORT] == alone[REPORT]


@requirement("read.rank.visible-statistics#1,2")
def test_the_rows_of_an_ungranted_table_do_not_change_the_order(ranked, seeker):
    holder = ranked.credential(tables=["apart/granted"])
    # A server that keeps statistics between calls has now seen the other table.
    retrieve(seeker, "apart/", "kite owl")

    assert found(holder, "apart/", "kite owl") == ["owl", "kite", "kite"]


@requirement("read.rank.retrieval-block#1,2")
def test_the_retrieval_block_states_the_search_and_each_row_its_score_and_timeframe(any_seeker):
    answer = retrieve(any_seeker, "floors", "red green blue", since="2020-01-01", limit=30)

    report = answer[REPORT]
    # An exact scan may state how many rows it read.
    assert report["window"] >= 240 or report["window"] == 6
    assert (report["floor"], report["since"]) == (2, same_instant("2020-01-01"))
    assert [report[name] for name in COUNTS] == exactly([6, 2, 0, 2, 2, 2])
    assert type(report["padded"]) is int
    assert by_id(answer, "_score") == exactly({"three": 3, "two": 2})
    assert answer.column("_in_window") == exactly([True, True])
    assert [type(basis) for basis in answer.column("_date_basis")] == [str, str]


@requirement("read.rank.retrieval-block")
def test_the_retrieval_block_counts_over_all_arms_and_has_every_member_without_a_hit(seeker):
    def report(*tables, query="kite", **arguments):
        return retrieve(seeker, "", query, tables=list(tables), **arguments)[REPORT]

    tables = ("bm25", "copies/alike", "copies/daily")
    alone, together = [report(table) for table in tables], report(*tables)

    assert together["deduped"] > 0
    for name in COUNTS:
        assert together[name] == sum(each[name] for each in alone), name
    assert report("bm25", min_score=0)["floor"] == exactly(0)
    for since in ("1970-01-01T00:00:00Z", "2024-05-01T02:30:00.5+02:00"):
        assert report("bm25", since=since)["since"] == same_instant(since)
    for query in ("absent", ""):
        for table in ("bm25", "unlanded"):
            stated = report(table, query=query, since="2024-05-01")

            assert {*COUNTS, "window", "padded"} <= set(stated)
            assert stated["floor"] == (1 if query else None)
            assert stated["since"] == same_instant("2024-05-01")


@requirement("read.rank.retrieval-block")
@advisory("upstream code")
def test_each_member_of_the_retrieval_block_has_its_exact_meaning(seeker):
    report = retrieve(seeker, "copies/daily", "kite", limit=2)[REPORT]
    dated = retrieve(seeker, "dated", since="2024-05-01")[REPORT]

    assert [report[name] for name in COUNTS] == [6, 3, 2, 3, 2, 2]
    assert [report[name] for name in ("window", "floor", "since", "padded")] == [200, 1, None, 0]
    assert dated["since"].startswith("2024-05-01T00:00:00")
    assert retrieve(seeker, "floors", "red", limit=30)[REPORT]["window"] == 240


@requirement("read.rank.delivered-counts")
def test_returned_and_in_window_count_what_the_byte_ceiling_leaves(seeker):
    whole = retrieve(seeker, "ties/", "kite")
    size = len(json.dumps(whole.payload, separators=(",", ":")))

    cut = retrieve(seeker, "ties/", "kite", max_response_bytes=size * 2 // 3)
    mixed = retrieve(seeker, "offsets", "kite", since="2024-05-01")

    assert 0 < len(cut.rows) < len(whole.rows)
    assert (cut[REPORT]["returned"], cut[REPORT]["in_window"]) == (len(cut.rows), len(cut.rows))
    assert (mixed[REPORT]["returned"], mixed[REPORT]["in_window"]) == (3, 2)
    for share in (0.5, 0.9):
        asked = {"prefix": "dated", "query": "kite", "since": "2024-05-01"}
        size = len(json.dumps(retrieve(seeker, **asked).payload, separators=(",", ":")))
        part = retrieve(seeker, **asked, max_response_bytes=int(size * share))
        assert part[REPORT]["returned"] == len(part.rows)
        assert part[REPORT]["in_window"] == sum(part.column("_in_window"))
    limited = retrieve(seeker, "offsets", "kite", since="2024-05-01", limit=1)
    assert (limited[REPORT]["returned"], limited[REPORT]["in_window"]) == (1, 1)


@requirement("read.rank.internal-score-stays-internal")
def test_no_answer_holds_a_bm25_score(any_seeker):
    # The table has no numbers and the call no vector, so any fraction would be a score.
    answer = retrieve(any_seeker, "bm25", "kite owl")
    detailed = retrieve(any_seeker, "bm25", "kite owl", internals=True)

    assert answer.column("_score") == [1, 1, 1, 1]
    assert fractions_in(answer.payload) == []
    assert fractions_in([detailed.rows, detailed[REPORT]]) == []


@requirement("read.rank.absent-block")
def test_only_a_ranked_read_carries_the_retrieval_block_even_without_a_hit(seeker):
    for prefix in ("bm25", "nothing/", "unlanded"):
        for arguments in ({"query": "absent"}, {"kinds": ["note"]}):
            answer = retrieve(seeker, prefix, **arguments)

            assert (answer.rows, answer[REPORT]["matched"]) == ([], 0)
    assert REPORT not in seeker.query("SELECT id FROM bm25")
    assert REPORT not in seeker.describe("bm25")


@requirement("read.rank.absent-block")
def test_no_listing_carries_the_retrieval_block(seeker):
    for tool in ("context.describe", "context.files"):
        assert REPORT not in seeker.call(tool)
    assert REPORT not in seeker.query("SELECT id FROM bm25", internals=True)


@requirement("read.respond.match-count")
def test_matched_counts_the_matching_candidates_with_or_without_internals(any_seeker):
    for internals in (False, True):
        for limit in (1, 20):
            answer = retrieve(
                any_seeker, "bm25", "kite", min_score=0, limit=limit, internals=internals
            )

            assert (answer[REPORT]["matched"], len(answer.rows)) == (3, min(limit, 4))
    # A row that holds two tokens is one match.
    assert retrieve(any_seeker, "floors", "red green")[REPORT]["matched"] == 3
    # Three more rows are candidates by their vectors alone.
    assert retrieve(any_seeker, "blend", "kite", query_embedding=EAST)[REPORT]["matched"] == 2


@requirement("read.rank.fusion#1,2", "read.rank.three-legs", "read.rank.caller-embedding")
def test_the_blend_is_the_same_beside_other_arguments_and_tables(any_seeker):
    for arguments in (
        {"since": "2020-01-01"},
        {"min_score": 0},
        {"limit": 5},
        {"query_embedding": [0.25, 0]},
    ):
        order = found(any_seeker, "blend", "kite", **{"query_embedding": EAST, **arguments})

        assert order == ["both", "nearest", "above", "opposite", "below"], arguments
    for tables in (["blend", "bm25"], ["blend", "floors"]):
        assert fused(any_seeker, "", tables=tables)[:2] == ["both", "nearest"]
    both = retrieve(any_seeker, "", "owl", tables=["bm25", "floors"], query_embedding=EAST)
    assert by_id(both, "_vscore") == {"rare": None, "near": pytest.approx(0.01, abs=1e-4)}
