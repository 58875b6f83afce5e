"""read.retrieve: what sidecars add to the window, and how a fold builds them."""

import pytest

from contextful_suite import advisory, needs, requirement, unordered
from contextful_suite.checks.indexed import (
    BLOCK,
    EAST,
    FULLTEXT,
    INDEXED,
    NO_WORD,
    NORTH,
    UP,
    VECTOR,
    around,
    computed_world,
    cosine,
    fillers,
    folded,
    found,
    landings,
    many,
    names,
    reader_of,
    row,
    search,
)
from contextful_suite.harness.errors import Blocked, LeftOut

SENTENCE = "倉庫の在庫は来週補充されます"
DOWN = [0, 0, -1]
SOUTH_WEST = [-1, -1, 0]
WEST = [-1, 0, 0]
ODD_IDS = ["", "HERON", "it's ø", "007", "7"]
BURIED = [
    row("heron", "A grey Heron, wading; the river's edge", [3, 4, 0], shelf="birds"),
    row("plural", "two lanterns and three boxes"),
    row("short", "cats"),
    row("japanese", SENTENCE),
    row("other-model", embedding=[0, 9, 0], embedding_model="another"),
    row("zero", embedding=[0, 0, 0]),
    row(None, "nameless", [0, 7, 0]),
    *(row(name, "bittern", [-9, -n, 0]) for n, name in enumerate(ODD_IDS)),
    row("likelier", "plover plover", SOUTH_WEST, kind="memo", fresh=True, size=1),
    row("wanted", "plover in flight", [-2, -1, 0], kind="note", fresh=False, size=0),
    *many("maple", 10, "maple tree"),
    *many("common", 70, "common"),
    row("keen", "common common common"),
    *many("usual", 70, "common"),
    *(row(f"up-{n}", embedding=around([-0.4, -0.4, 1], n)) for n in range(100)),
]
RECENT = [
    row("maple", "maple tree"),
    *many("oak", 2, "oak tree"),
    row("faint", "common to few of the many words here", published="2024-01-01"),
    row("recent", "egret", DOWN),
    # No sidecar proposes these: for want of an id, of the model, and of a whole word.
    row(None, "ibis", WEST),
    row("foreign", embedding=WEST, embedding_model="another"),
    row("unspaced", "明日は会議です"),
]
LATE = [row("late", "egret", [0, -1, -3])]
SCRIPTS = [
    row("japanese", SENTENCE),
    row("adjacent", "東京都庁の展望室"),
    row("apart", "京都から東京へ", title="東京都"),
    row("decoy", title="東京都"),
    # Each ends with the first piece, and the next begins with the second.
    *many("abutting", 3, "京都の東京", title="東京都"),
    row("longer", "大阪府立図書館"),
    row("broken", "大阪府立と立図書館", title="大阪府立図書館"),
    row("unindexed", title="大阪府立図書館"),
    row("titled", "gannet", title="puffin"),
    row("korean", "오늘서울날씨"),
    row("kana", "あたらしいカメラです"),
    row("lone", "mp3版 Manual"),
]
# A title is scored but not indexed, so it lets a row clear the floor only once it is proposed.
TITLED = {"retrieve": {"text": ["title", "body"]}}


def gained(reader, query=NO_WORD, vector=None):
    """What the sidecars of `notes` add. A server may find older rows without them too."""
    folded, unfolded = (set(found(reader, table, query, vector)) for table in ("notes", "unfolded"))
    return folded - unfolded


def of_one_model(rows):
    return [{"embedding_model": "plain", **each} for each in rows]


def notes_world():
    """`notes` and `unfolded` have the same declaration and rows, but only one was folded."""
    indexes = [{**index, "id_column": "id"} for index in (FULLTEXT, VECTOR)]
    unkeyed = {"columns": INDEXED["columns"], "retrieve": INDEXED["retrieve"], "indexes": indexes}
    buried, window, recent, late = map(of_one_model, (BURIED, fillers(), RECENT, LATE))
    return {
        "stamped": ["*.id"],
        "tables": {"notes": unkeyed, "unfolded": unkeyed},
        "steps": [
            *folded("notes", buried, window, recent),
            *landings("notes", late),
            *landings("unfolded", buried, window, recent + late),
        ],
    }


def scripts_world():
    table = {**INDEXED, **TITLED, "indexes": [{**FULLTEXT, "tokenizer": "cjk"}]}
    return {
        "stamped": ["*.id"],
        "tables": {"scripts": table},
        "steps": folded("scripts", SCRIPTS, fillers()),
    }


notes = computed_world("sidecars", notes_world)
scripts = computed_world("sidecar-scripts", scripts_world)


@pytest.fixture
def reader(notes):
    return reader_of(notes)


@requirement("read.retrieve.sidecar-generates-candidates")
def test_each_probe_adds_its_hits_to_the_window(reader):
    assert found(reader, "notes", "heron egret") == unordered(["heron", "recent", "late"])
    assert found(reader, "notes", "egret", EAST) == unordered(["heron", "recent", "late"])


@requirement("read.retrieve.sidecar-generates-candidates#2")
def test_a_hit_is_scored_on_both_legs_whichever_probe_found_it(reader):
    for query, vector, matched in (("grey heron kite", [-1, 0, -9], 2), ("kite", [2, 1, 0], 0)):
        records = search(reader, "notes", query, vector).records
        [hit] = [each for each in records if each["_row"]["id"] == "heron"]

        assert int(hit["_score"]) == matched
        assert hit["_vscore"] == pytest.approx(cosine([3, 4, 0], vector), abs=1e-4)
        assert (hit["_row"]["shelf"], hit["_run_id"]) == ("birds", "r1")


@requirement("read.retrieve.sidecar-generates-candidates#2", "read.retrieve.scored-text")
def test_a_hit_is_scored_on_the_columns_that_its_sidecar_does_not_hold(scripts):
    answer = search(reader_of(scripts), "scripts", "gannet puffin kite")

    assert (names(answer), answer.column("_score")) == (["titled"], [2])


@requirement("read.retrieve.relevance-floor#1,2")
def test_a_hit_of_a_sidecar_must_clear_the_floor(reader):
    assert found(reader, "notes", "heron kite owl") == []
    assert found(reader, "notes", "heron kite owl", min_score=1) == ["heron"]
    assert found(reader, "notes", "heron", min_score=2) == []


@requirement("read.retrieve.kinds")
def test_kinds_holds_for_the_hits_of_each_sidecar(reader):
    for question in ({"query": "plover"}, {"vector": SOUTH_WEST}):
        assert found(reader, "notes", **question, kinds=["note"]) == ["wanted"]
        assert found(reader, "notes", **question, kinds=["Note", "not"]) == []
        assert found(reader, "notes", **question, kinds=["note"], filter={"size": 1}) == []


@requirement("store.index.candidate-ids#1,2", "read.retrieve.unsatisfiable-arm-drops#1,2")
def test_a_filter_holds_for_the_hits_of_each_sidecar_before_the_best_is_chosen(reader):
    for question in ({"query": "plover", "limit": 1}, {"vector": SOUTH_WEST, "limit": 1}):
        assert found(reader, "notes", **question) == ["likelier"]
        for condition in ({"kind": "note"}, {"fresh": False}, {"size": 0}, {"size": [0, 2]}):
            assert found(reader, "notes", **question, filter=condition) == ["wanted"], condition
        assert found(reader, "notes", **question, filter={"weight": 1}) == []


@requirement("read.retrieve.fulltext-probe")
def test_the_probe_takes_the_best_of_the_whole_snapshot_for_any_token(reader):
    # More rows hold `common` than a probe returns, and `keen` is neither the first nor the newest.
    assert found(reader, "notes", "common", limit=1) == ["keen"]
    assert found(reader, "notes", "common heron", limit=1) == ["heron"]
    assert found(reader, "notes", "heron kite") == ["heron"]


@requirement("read.retrieve.fulltext-probe#3")
def test_the_probe_finds_the_plural_of_a_long_token(reader):
    assert found(reader, "notes", "lantern") == ["plural"]
    assert found(reader, "notes", "cats") == ["short"]
    assert found(reader, "notes", "cat") == []


@requirement("read.retrieve.fulltext-probe#2")
def test_the_pieces_of_a_token_must_be_adjacent(scripts):
    whole, piece = (set(found(reader_of(scripts), "scripts", word)) for word in ("東京都", "東京"))

    assert {"adjacent", "apart"} <= piece
    assert "adjacent" in whole
    # No probe proposes the decoy, so a server that finds it has searched beyond the sidecar.
    assert whole == {"adjacent"} or "decoy" in whole
    longer = found(reader_of(scripts), "scripts", "大阪府立図書館")
    assert "longer" in longer
    assert "broken" not in longer or "unindexed" in longer


@requirement("read.retrieve.sidecar-oversampling")
@pytest.mark.parametrize(("limit", "size"), [(1, 64), (16, 64), (20, 80)])
def test_a_probe_asks_for_four_times_the_limit_and_at_least_64(reader, limit, size):
    by_word = search(reader, "notes", "common", limit=limit)
    by_vector = search(reader, "notes", vector=UP, limit=limit)

    assert by_word[BLOCK]["candidates"] >= size + 1, "the window adds `faint`"
    assert by_vector[BLOCK]["candidates"] >= size
    narrowed = {"limit": limit, "filter": {"body": ["common", "filler"]}}
    for question in ({"query": "common"}, {"vector": UP}):
        assert search(reader, "notes", **question, **narrowed)[BLOCK]["candidates"] >= size
    assert search(reader, "notes", "common", UP, limit=limit)[BLOCK]["candidates"] >= 2 * size


@requirement("read.retrieve.sidecar-oversampling")
@advisory("upstream code")
def test_a_probe_asks_for_no_more_than_it_must(reader):
    for limit, size in ((1, 64), (16, 64), (20, 80)):
        assert search(reader, "notes", "common", limit=limit)[BLOCK]["candidates"] == size + 1
        assert search(reader, "notes", vector=UP, limit=limit)[BLOCK]["candidates"] == size


@requirement("read.retrieve.gain-never-loss")
def test_a_sidecar_takes_no_candidate_away(reader):
    for query, vector in (("egret heron", None), ("maple oak", None), ("heron", [1, 0, -1])):
        without = found(reader, "unfolded", query, vector, limit=25)

        assert without
        assert set(without) <= set(found(reader, "notes", query, vector, limit=25))
    assert "late" in found(reader, "notes", "egret")
    assert "late" in found(reader, "notes", vector=DOWN)


@requirement("read.retrieve.gain-never-loss")
def test_a_row_of_the_window_stays_though_the_probe_passes_it_over(reader):
    # The probe fills up with better matches, but only this one lies in the timeframe.
    for table in ("unfolded", "notes"):
        assert found(reader, table, "common", limit=1, since="2023-01-01") == ["faint"]


@requirement("read.retrieve.gain-never-loss")
@pytest.mark.parametrize(
    "narrowed",
    [
        {},
        {"kinds": ["note"]},
        {"filter": {"shelf": "birds"}},
        {"filter": {"body": ["nameless", "ibis", SENTENCE, "egret"]}},
        {"filter": {"embedding_model": "another"}},
        {"filter": {"size": [0, 1]}, "since": "2023-01-01"},
    ],
    ids=["whole", "kinds", "one-row", "text", "model", "timeframe"],
)
def test_a_sidecar_takes_away_no_row_that_it_cannot_propose(reader, narrowed):
    questions = [{"query": "ibis 会議"}, {"query": "在庫"}, {"query": "ibis", "vector": [1, 0]}]
    questions += [{"vector": [-1, 0, -1]}, {"vector": NORTH}]
    if narrowed:
        questions += [{"query": ""}, {"query": "", "vector": EAST}, {"min_score": 0}]

    for question in questions:
        without, indexed = (
            search(reader, table, **question, **narrowed, limit=25)
            for table in ("unfolded", "notes")
        )

        # Only the best of many candidates are shown, and a sidecar may change which those are.
        if len(indexed.rows) < 25:
            assert set(names(without)) <= set(names(indexed)), question


@requirement("read.retrieve.sidecar-generates-candidates", "store.index.candidate-ids")
def test_a_hit_is_found_again_by_its_exact_id_however_odd(reader):
    assert found(reader, "notes", "bittern") == unordered(ODD_IDS)
    assert set(ODD_IDS) <= set(found(reader, "notes", vector=WEST))


@requirement("read.rank.widened-window-statistics")
def test_the_hits_that_a_sidecar_adds_count_in_the_term_statistics(reader):
    # Maples are the rarer tree in the window, and oaks once the buried rows have joined it.
    assert found(reader, "notes", "maple oak")[:2] == unordered(["oak-0", "oak-1"])


@requirement("read.rank.widened-window-statistics")
@advisory("upstream code")
def test_without_a_sidecar_the_term_statistics_are_those_of_the_window(reader):
    assert found(reader, "unfolded", "maple oak")[0] == "maple"


@requirement("read.retrieve.filter-matches-nothing")
def test_a_filter_that_no_row_passes_gives_an_empty_answer(reader):
    some, none = (
        search(reader, "notes", "heron", EAST, filter={"shelf": shelf})
        for shelf in ("birds", "fish")
    )

    assert names(some) == ["heron"]
    assert none.rows == []
    assert none[BLOCK]["candidates"] == 0


@requirement("read.retrieve.filter-matches-nothing")
@advisory("upstream code")
def test_a_filter_that_no_row_passes_leaves_nothing_to_gather(reader):
    answer = search(reader, "notes", "heron", EAST, filter={"shelf": "fish"})

    assert answer[BLOCK]["candidates_prefloor"] == 0


@requirement("read.retrieve.sidecar-falls-back")
def test_a_table_with_no_snapshot_or_a_query_of_another_dimension_is_scanned(reader):
    assert {"recent", "late"} <= set(found(reader, "unfolded", "heron egret", EAST))
    assert found(reader, "notes", "egret", [1, 0]) == unordered(["recent", "late"])


@pytest.fixture
def capped(worlds):
    """A server told that no sidecar is small enough. The contract names no such setting."""
    plain = worlds.shared("plain-sidecars", lambda: notes_world() | {"stamped": []})
    reader, variables = reader_of(plain), {"CONTEXTFUL_SIDECAR_BYTES": "1"}
    try:
        return reader.connect(variables=variables)
    except LeftOut:
        return plain.listen(variables=variables).client(reader)


@requirement("read.retrieve.sidecar-size-cap")
def test_an_arm_over_the_size_cap_is_served_by_the_exact_scan(reader, capped):
    assert "heron" in found(reader, "notes", vector=[1, 0, -1])

    answer = search(capped, "notes", vector=[1, 0, -1])

    if "heron" in names(answer):
        raise Blocked("the target's size cap cannot be lowered to fit a small world", optional=True)
    assert names(answer) == ["recent", "late"]
    assert answer.column("_vscore")[0] == pytest.approx(cosine(DOWN, [1, 0, -1]), abs=1e-4)


@requirement("read.retrieve.sidecar-size-cap")
@advisory("this project")
def test_the_size_cap_is_a_setting_that_binds_vector_sidecars_alone(capped):
    assert found(capped, "notes", vector=EAST) == []
    assert found(capped, "notes", "heron") == ["heron"]


@requirement("store.index.vector-by-fold#1,2")
def test_a_fold_indexes_the_vectors_of_its_model_that_have_an_id(reader):
    # Two buried rows point due north: one has no id, and the other is of another model.
    assert "heron" in found(reader, "notes", vector=NORTH)
    assert gained(reader, vector=NORTH) <= {"heron"}
    assert "zero" not in found(reader, "notes", vector=EAST)


@requirement("store.index.fulltext-by-fold")
def test_a_fold_indexes_every_term_and_a_landing_none(reader):
    for word in ("grey", "heron", "wading", "river", "edge"):
        assert found(reader, "notes", word) == ["heron"]


@requirement("store.index.fulltext-by-fold", "store.index.vector-by-fold")
@advisory("upstream code")
def test_no_older_row_is_found_before_the_fold(reader):
    assert found(reader, "unfolded", "heron", NORTH) == []


@requirement("store.index.tokenizer")
def test_the_default_tokenizer_folds_case_and_neither_stems_nor_cuts_a_run(reader):
    assert found(reader, "notes", "HERON") == ["heron"]
    assert found(reader, "notes", "river") == ["heron"]
    assert found(reader, "notes", "wade") == []
    assert found(reader, "notes", SENTENCE) == ["japanese"]
    assert gained(reader, "在庫") == set()


@requirement("store.index.tokenizer#2")
def test_the_cjk_tokenizer_finds_a_word_inside_unspaced_text(scripts):
    words = {"在庫": "japanese", "庫は": "japanese", "서울": "korean", "カメラ": "kana"}
    words |= {"mp3版": "lone", "manual": "lone"}

    for word, name in words.items():
        assert found(reader_of(scripts), "scripts", word) == [name], word


@requirement(
    "store.fold.partial-snapshot", "store.index.fulltext-by-fold", "store.index.vector-by-fold"
)
def test_a_running_server_gains_a_snapshot_and_its_indexes_together(worlds):
    steps = landings("notes", [row("worded", "heron"), row("near", embedding=EAST)], fillers())
    world = worlds.own(stamped=["notes.id"], tables={"notes": INDEXED}, steps=steps)
    reader = reader_of(world)

    def state():
        paths = reader.call("context.files").column("path")
        return runs.isdisjoint(paths), found(reader, "notes", "heron", EAST)

    runs = set(reader.call("context.files").column("path"))
    # A server that has already searched the table must not keep what it learnt then.
    found(reader, "notes", "heron", EAST)
    world.fold("notes")

    assert state() == (True, unordered(["near", "worded"]))
    world.land("notes", [row("added", "heron"), row("near", embedding=DOWN)])
    world.land("notes", fillers())
    world.fold("notes")
    assert state() == (True, unordered(["added", "worded"]))


@requirement("read.register.describe-payload")
@needs("retrieval")
def test_a_description_gives_the_declared_indexes(reader):
    described = reader.describe("notes").text

    assert "fulltext" in described
    assert "vector" in described


@requirement("read.register.describe-payload")
@needs("retrieval")
@advisory("upstream code")
def test_each_described_index_has_its_kind_and_column(reader):
    for table in ("notes", "unfolded"):
        described = [[each["kind"], each["column"]] for each in reader.describe(table)["indexes"]]

        assert described == unordered([["fulltext", "body"], ["vector", "embedding"]])
