"""read.retrieve: the words of a question, and the floor that a row must reach."""

import pytest

from contextful_suite import advisory, exactly, requirement, shared_caller, unordered
from contextful_suite.checks.ranked_reads import EAST, REPORT, by_id, found, retrieve
from contextful_suite.checks.ranked_states import seeker_of

seeker = shared_caller("ranked", "seeker")
any_seeker = seeker_of("tokens", "words columns floors numbers chosen wide spans shelved")

TWELVE = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu"
STOP_WORDS = (
    "a an and are as at be but by did do does for from had has have how i in is it its of on or "
    "that the their there these this to was we were what when where which who why will with"
)


def scores(caller, query, table="words", **arguments):
    return by_id(retrieve(caller, table, query, **arguments), "_score")


def is_browse(caller, query):
    """Whether the query is taken to have no word, so that its report has a null `floor`."""
    return retrieve(caller, "words", query)[REPORT]["floor"] is None


@requirement("read.retrieve.content-tokens")
def test_a_query_is_lowercased_split_and_rid_of_stop_words_and_repeats(any_seeker):
    spelt = ("SOLAR panel", "solar_panel?", "panel/Solar, solar", "the solar of the panel")

    for query in (*spelt, "THE solar\npanel", "solar—panel", '"solar" -panel*', "solar's.panel"):
        answer = retrieve(any_seeker, "words", query)

        assert by_id(answer, "_score") == {"pair": 2}, query
        assert answer[REPORT]["floor"] == 1, query


@requirement("read.retrieve.content-tokens#2")
def test_a_run_outside_ascii_counts_from_two_characters(any_seeker):
    assert scores(any_seeker, "東京") == {"japanese": 1}
    assert scores(any_seeker, "Grønnsaker") == {"accented": 1}
    assert is_browse(any_seeker, "東")
    assert is_browse(any_seeker, "ø 東、京")
    assert is_browse(any_seeker, "ß ?… —— 🙂🙂")
    assert scores(any_seeker, "東京、会議。GRØNN") == {"japanese": 2}


@requirement("read.retrieve.content-tokens")
@advisory("upstream code")
def test_the_stop_words_are_those_that_the_spec_lists(seeker):
    assert is_browse(seeker, STOP_WORDS)
    for word in ("not", "about", "you", "can"):
        assert not is_browse(seeker, word)


@requirement("read.retrieve.token-length-floor")
def test_one_ascii_character_is_no_token_and_two_are(any_seeker):
    assert scores(any_seeker, "ox's x 7 42") == {"short": 2}
    assert is_browse(any_seeker, "x 7")


@requirement("read.retrieve.token-cap", "read.retrieve.content-tokens")
def test_only_the_first_twelve_distinct_content_tokens_count(any_seeker):
    assert scores(any_seeker, f"the alpha x {TWELVE} nu") == {"greek": 12}
    assert scores(any_seeker, f"{TWELVE} cracked", min_score=1) == {"greek": 12}
    assert scores(any_seeker, f"cracked {TWELVE}", min_score=1) == {"greek": 11, "pair": 1}
    assert scores(any_seeker, f"{TWELVE} 東京", min_score=1) == {"greek": 12}
    assert scores(any_seeker, f"東京 {TWELVE}", min_score=1) == {"greek": 11, "japanese": 1}
    assert scores(any_seeker, "the x alpha " * 200 + "beta") == {"greek": 2}


@requirement("read.retrieve.token-cap#2")
def test_a_query_without_content_tokens_is_a_browse(any_seeker):
    for query in ("", " ?! ", "the"):
        answer = retrieve(any_seeker, "words", query, min_score=3)

        assert (len(answer.rows), answer[REPORT]["floor"]) == (13, None)


@requirement("read.retrieve.script-split-matching")
def test_an_ascii_token_matches_a_whole_word_or_its_plural(any_seeker):
    assert scores(any_seeker, "boat") == {"singular": 1, "plural": 1}
    assert scores(any_seeker, "house") == {}
    assert scores(any_seeker, "boa") == {}
    assert scores(any_seeker, "oat") == {}


@requirement("read.retrieve.script-split-matching#2")
def test_a_token_outside_ascii_matches_inside_a_word(any_seeker):
    assert scores(any_seeker, "会議") == {"japanese": 1}
    assert scores(any_seeker, "rønn") == {"accented": 1}
    assert scores(any_seeker, "京都") == {}


@requirement("read.retrieve.script-split-matching")
@advisory("upstream code")
def test_a_plural_may_end_in_es_and_does_not_match_its_singular(seeker):
    assert scores(seeker, "church") == {"churches": 1}
    assert scores(seeker, "boats") == {"plural": 1}


@requirement("read.retrieve.plural-suffix-floor")
def test_a_token_needs_four_characters_to_match_its_plural(any_seeker):
    assert found(any_seeker, "words", "car") == ["car"]
    assert "plural" in found(any_seeker, "words", "boat")


@requirement("read.retrieve.relevance-floor#1,2")
def test_the_score_floor_is_one_up_to_two_tokens_and_two_from_three(any_seeker):
    assert scores(any_seeker, "blue", "floors") == {"three": 1}
    assert scores(any_seeker, "red green", "floors") == {"three": 2, "two": 2, "one": 1}
    assert scores(any_seeker, "red green blue", "floors") == {"three": 3, "two": 2}
    assert scores(any_seeker, "red green blue pink cyan teal", "floors") == {"three": 3, "two": 2}
    assert "one" in scores(any_seeker, "the red x RED green", "floors")
    # A token counts towards the floor though no row holds it.
    assert scores(any_seeker, "red pink cyan", "floors") == {}
    assert scores(any_seeker, "red green 東京", "floors") == {"three": 2, "two": 2}


@requirement("read.retrieve.relevance-floor#2")
def test_min_score_raises_or_lowers_the_floor(any_seeker):
    for floor, count in ((4, 0), (3, 1), (1, 3), (0, 6)):
        assert len(found(any_seeker, "floors", "red green blue", min_score=floor)) == count
    assert scores(any_seeker, "red green", "floors", min_score=2) == {"three": 2, "two": 2}
    assert len(found(any_seeker, "floors", "red", min_score=0)) == 6


@requirement("read.retrieve.relevance-floor")
def test_a_positive_cosine_or_a_null_score_passes_the_floor(any_seeker):
    assert found(any_seeker, "floors", "blue", query_embedding=EAST) == ["three", "near"]
    assert len(found(any_seeker, "numbers", "blue", min_score=5)) == 1
    assert found(any_seeker, "floors", "blue", query_embedding=EAST, min_score=5) == ["near"]
    # Empty text is text, and scores 0.
    assert "blank" not in found(any_seeker, "spans", "kite")
    assert 0 not in retrieve(any_seeker, "spans", "kite").column("_score")


@requirement("read.retrieve.scored-text")
def test_every_declared_text_column_is_scored_unless_classed_or_masked(seeker):
    assert scores(seeker, "tango bravo charlie echo", "listed") == {"listed": 4}
    for word in ("alfa", "kilo", "mike"):
        assert scores(seeker, word, "listed") == {}
        assert scores(seeker, f"tango {word}", "listed") == {"listed": 1}


@requirement("read.retrieve.scored-text")
def test_a_declared_column_is_scored_beyond_the_snippet_and_an_undeclared_one_is_not(any_seeker):
    assert scores(any_seeker, "tango bravo charlie echo alfa", "chosen") == {"chosen": 4}
    assert scores(any_seeker, "alfa", "chosen") == {}
    # A partition column and a URL are scored once they are listed.
    assert scores(any_seeker, "field kilo kite", "shelved") == {"slashed": 3}


@requirement("read.retrieve.scored-text#2")
def test_without_a_declaration_only_the_columns_of_the_snippet_are_scored(any_seeker):
    [snippet] = retrieve(any_seeker, "wide").column("_snippet")
    words = ("tango", "bravo", "charlie", "echo")
    shown = sum(word in snippet for word in words)

    assert scores(any_seeker, " ".join(words), "wide", min_score=1) == {"wide": shown}
    for word in words:
        assert bool(found(any_seeker, "wide", word)) == (word in snippet)


@requirement("read.retrieve.empty-scored-text#1,2")
def test_a_table_whose_declared_text_is_all_masked_is_found_by_cosine_or_browse_alone(seeker):
    assert found(seeker, "blind", "kite") == []
    assert found(seeker, "", "kite", tables=["blind", "typed"]) == ["typed"]
    assert found(seeker, "blind", "kite", query_embedding=EAST) == ["near"]
    assert found(seeker, "blind", "kite", query_embedding=[-1, 0]) == []
    for arguments in ({}, {"query": "the"}, {"query_embedding": EAST}, {"min_score": 1}):
        assert found(seeker, "blind", **arguments) == unordered(["near", "across"])
    assert (found(seeker, "classed", "kite"), found(seeker, "classed")) == ([], ["classed"])


@requirement("read.retrieve.empty-scored-text")
def test_no_full_text_probe_runs_for_a_table_whose_declared_text_is_all_masked(worlds):
    indexed = {
        "primary_key": ["id"],
        "retrieve": {"text": ["body"]},
        "indexes": [{"kind": "fulltext", "column": "title"}],
        "policy": {"columns": {"body": {"strategy": "truncate:9"}}},
    }
    newer = {"count": 200, "row": {"id": "newer ${n}", "title": "grey", "body": "grey"}}
    world = worlds.own(
        tables={"notes": indexed},
        steps=[
            {"land": {"table": "notes", "rows": [{"id": "old", "title": "kite", "body": "kite"}]}},
            {"land": {"table": "notes", "generate": newer}},
            {"fold": {"table": "notes"}},
        ],
    )

    reader = world.credential(tables=["notes"])

    indexed, absent = (retrieve(reader, "notes", word) for word in ("kite", "owl"))

    assert indexed.rows == []
    assert indexed[REPORT]["candidates_prefloor"] == absent[REPORT]["candidates_prefloor"]


@requirement("read.retrieve.text-free-table-scores-null")
def test_no_text_scores_null_where_text_without_a_match_scores_zero(seeker):
    for arguments in ({}, {"query_embedding": EAST}, {"min_score": 0}, {"filter": {"amount": 5}}):
        for query in ("kite", ""):
            assert retrieve(seeker, "numbers", query, **arguments).column("_score") == [None]
    assert retrieve(seeker, "shelf/fish", "kite", min_score=0).column("_score") == exactly([0])
    mixed = retrieve(seeker, "", "river", tables=["numbers", "shelf/fish"])
    scored = dict(zip(mixed.column("_table"), mixed.column("_score"), strict=True))
    assert scored == exactly({"numbers": None, "shelf/fish": 1})


@requirement("read.retrieve.text-free-table-scores-null")
def test_identifiers_instants_flags_and_vectors_are_no_text_to_score(seeker):
    for query in ("kite", ""):
        assert scores(seeker, query, "measures", query_embedding=EAST)["new"] is None


@requirement("read.retrieve.text-free-table-scores-null", "read.retrieve.scored-text#2")
@pytest.mark.parametrize("kind", ["masked", "classed", "partitioned"])
def test_a_table_whose_only_text_stays_out_of_the_snippet_scores_null(seeker, kind):
    asked = {"prefix": "", "tables": [f"textless/{kind}"]}
    [snippet] = retrieve(seeker, **asked).column("_snippet")

    # A server that shows the column may score it.
    for query, matched in (("", 0), ("kite", 1), ("owl", 0)):
        answer = retrieve(seeker, query=query, min_score=0, **asked)

        assert answer.column("_score") in ([[None], [matched]] if snippet else [[None]]), query


@requirement("read.retrieve.script-split-matching#1,2", "read.retrieve.scored-text")
def test_each_token_keeps_its_own_rule_in_each_column_and_counts_once(any_seeker):
    expected = {
        "sunflower": {},
        "sun flower": {"parted": 2, "twice": 1},
        "snake boat": {"untitled": 2},
        "Écol": {"untitled": 1},
        "p3版": {"bodiless": 1},
        "flow 会議": {"bodiless": 1},
        "会議 boat": {"bodiless": 1, "untitled": 1},
        "新型 会議": {"bodiless": 2},
        "tide mark ebb flood": {"lines": 4},
        "新型 会議 boat": {"bodiless": 2},
    }

    for query, matched in expected.items():
        assert scores(any_seeker, query, "columns") == matched, query


@requirement("read.retrieve.relevance-floor#1,2", "read.retrieve.token-cap#2")
def test_the_score_floor_is_the_same_beside_other_arguments_and_tables(any_seeker):
    for arguments in (
        {"query_embedding": [0, -1]},
        {"since": "2020-01-01"},
        {"filter": {"body": ["red green blue", "red green green", "red red red", "grey"]}},
        {"prefix": "", "tables": ["columns", "floors", "words"]},
    ):
        asked = {"prefix": "floors", **arguments}

        assert found(any_seeker, query="red green blue", **asked) == unordered(["three", "two"])
        assert found(any_seeker, query="red green blue", min_score=3, **asked) == ["three"]
        assert retrieve(any_seeker, query="the", **asked)[REPORT]["floor"] is None
    assert len(found(any_seeker, "floors", "", query_embedding=EAST)) == 6


@requirement("read.retrieve.scored-text#2")
def test_a_column_that_a_policy_or_partition_keeps_from_the_snippet_is_not_scored(seeker):
    snippet = by_id(retrieve(seeker, "guarded"), "_snippet")["full"]

    for word in ("alfa", "kilo", "mike", "november", "tango"):
        assert ("full" in found(seeker, "guarded", word)) == (word in snippet), word
