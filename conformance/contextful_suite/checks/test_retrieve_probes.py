"""read.retrieve: each probe, on each shape of table, beside each other argument of the call."""

import pytest

from contextful_suite import advisory, exactly, needs, requirement, unordered
from contextful_suite.checks.indexed import (
    BLOCK,
    EAST,
    FULLTEXT,
    INDEXED,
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

SINCE = "2023-01-01"
DOWN = [0, 0, -1]
KEPT = {"kind": "note", "size": 0, "published_at": "2023-06-01T00:00:00Z"}
PASSED_OVER = {**KEPT, "kind": "memo", "size": 1}
COMPANY = [
    {},
    {"filter": {"size": 0}},
    {"kinds": ["letter", "note"], "since": SINCE},
    {"min_score": 1, "limit": 30},
]
TEXTS = [FULLTEXT, {**FULLTEXT, "column": "title"}]
SHAPES = {
    "keyed": {"indexes": [*TEXTS, VECTOR]},
    "parted": {
        "primary_key": ["id", "kind"],
        "partition_by": ["kind"],
        "indexes": [
            {**index, "id_column": "number"}
            for index in (VECTOR, *({**text, "tokenizer": "cjk"} for text in reversed(TEXTS)))
        ],
    },
    "restricted": {
        "indexes": [*TEXTS, VECTOR],
        "policy": {"rows": {"predicate": "size < 2"}, "columns": {"pin": {"strategy": "drop"}}},
    },
}
EARLY = [
    row("first", "aardvark"),
    row("plural", "two Invoices", _lang="en"),
    row("both", "an invoice among invoices", published_at="2020-01-01T00:00:00Z"),
    row("titled", None, title="Puffin"),
    row("spread", "gannet", title="puffin"),
    row("accented", "ferske GRØNNSAKER, 42 kg"),
    row("joined", "snake_case boxes"),
    row("epic", "verse " * 2000 + "osprey"),
    row("tiny", embedding=[0.01, 0, 0]),
    row("revised", "walrus", DOWN),
    row("copy", "otter", [0, 1, 0], body_hash="h1"),
    row("copy-outdated", "otter", [0, 1, 0], body_hash="h2"),
    row("copy-replaced", "otter", [0, 1, 0], body_hash="h3"),
    row("wanted", "plover far out in flight", [-3, 0, 1]),
]
LATER = [
    row("singular", "one invoice"),
    row("copy-latest", "otter and others", [-1, 2, 0], body_hash="h1"),
    # More of these match than a probe first asks for, and each is a better match than `wanted`.
    *(row(f"memo-{n}", "plover", around([-1, -1, 9], n), **PASSED_OVER) for n in range(150)),
    *(row(f"long-{n}", embedding=around([9, -5, 0], n)) for n in range(80)),
    *many("wordy", 40, "tern among a great many other words"),
    row("terse", "tern"),
    *many("lengthy", 40, "tern among a great many other words"),
    row("lynx", "lynx"),
    *many("mink", 2, "mink"),
    row("zlast", "zebra"),
]
WINDOW = [*fillers(), row("copy-rewritten", body_hash="h2")]
UNFOLDED = [row("revised", "narwhal", [-1, -9, -1]), row("copy-unfolded", body_hash="h3")]
ODD = [
    row(2**53, "heron", [7, 3, 1], shelf=None),
    row(2**53 + 1, "egret", [2, 9, 5], shelf=""),
    row(-(2**53) - 1, "stork", [1, 3, 11], shelf="a/b"),
]
ROWS = {each["id"]: {**KEPT, **each} for each in (*EARLY, *LATER, *WINDOW, *UNFOLDED)}


def shapes_world():
    numbers = iter(range(-5, 10_000))
    early, later, window, unfolded = (
        [{**KEPT, **each, "number": next(numbers), "pin": "pin of row"} for each in run]
        for run in (EARLY, LATER, WINDOW, UNFOLDED)
    )
    hidden = [{**each, "id": f"hidden-{each['id']}", "size": 2} for each in early]
    hidden += many("hidden-lynx", 100, "lynx", size=2)
    latest = [row("hidden-latest", "otter", body_hash="h1", size=2)]
    common = {**INDEXED, "retrieve": {"text": ["title", "body"]}}
    return {
        "stamped": ["*.id"],
        "tables": {
            name: {**common, "content_hash_column": "body_hash", **keys}
            for name, keys in SHAPES.items()
        },
        "steps": [
            *folded("keyed", early, later, window),
            *folded("parted", early),
            *folded("parted", later, window),
            *folded("restricted", early + hidden, later, latest + window),
            *(step for name in SHAPES for step in landings(name, unfolded)),
        ],
    }


shapes = computed_world("sidecar-shapes", shapes_world)
each_shape = pytest.mark.parametrize(
    "table", ["keyed", "parted", pytest.param("restricted", marks=needs("policy"))]
)


@pytest.fixture
def reader(shapes):
    return reader_of(shapes)


def scores(answer):
    assert len(set(names(answer))) == len(answer.rows), "a row came back twice"
    return dict(zip(names(answer), answer.column("_score"), strict=True))


@requirement(
    "read.retrieve.fulltext-probe#1,3",
    "read.retrieve.sidecar-generates-candidates#1,2",
    "read.retrieve.script-split-matching",
    "store.index.fulltext-by-fold",
    "store.index.tokenizer",
)
@each_shape
def test_each_token_in_each_spelling_and_column_finds_its_buried_rows(reader, table):
    expected = {
        "invoice": {"singular": 1, "plural": 1, "both": 1},
        "aardvark zebra": {"first": 1, "zlast": 1},
        "gannet puffin": {"titled": 1, "spread": 2},
        "kite owl wren lark Grønnsaker 42": {"accented": 2},
        "kg snake": {"accented": 1, "joined": 1},
        "box": {},
        "osprey": {"epic": 1},
        "aa bb cc dd ee ff gg hh ii jj 42 kg": {"accented": 2},
        "the Zebra's zebra": {"zlast": 1},
    }

    for query, matched in expected.items():
        for arguments in COMPANY:
            assert scores(search(reader, table, query, **arguments)) == matched, (query, arguments)


@requirement("read.retrieve.sidecar-generates-candidates#1,2", "read.rank.caller-embedding")
@each_shape
def test_the_vector_probe_goes_by_direction_with_or_without_words(reader, table):
    for query in ("", "unmatched"):
        for arguments in COMPANY:
            answer = search(reader, table, query, [5, 0, 0], **arguments)

            cosines = [cosine(ROWS[name]["embedding"], EAST) for name in names(answer)]
            assert names(answer)[0] == "tiny", (query, arguments)
            assert answer.column("_vscore") == pytest.approx(cosines, abs=1e-4)


@requirement("read.retrieve.sidecar-generates-candidates", "read.retrieve.sidecar-falls-back")
@each_shape
def test_the_words_are_probed_whatever_vector_comes_with_them(reader, table):
    for arguments in COMPANY:
        hits = found(reader, table, "zebra", EAST, **arguments | {"limit": 100})

        assert {"zlast", "tiny"} <= set(hits), arguments
    assert "narwhal" in search(reader, table, "narwhal", [1, 0, 0, 0]).text


@requirement("read.retrieve.fulltext-probe")
@each_shape
def test_the_probe_prefers_the_shorter_of_two_texts(reader, table):
    assert found(reader, table, "tern", limit=1) == ["terse"]


@requirement(
    "store.index.candidate-ids#2",
    "read.retrieve.adaptive-over-fetch",
    "read.retrieve.filtered-traversal",
    "read.retrieve.prescan-admits",
    "read.retrieve.kinds",
    "read.retrieve.unsatisfiable-arm-drops",
)
@each_shape
def test_hits_that_a_filter_refuses_take_no_rows_place(reader, table):
    for question in ({"query": "plover"}, {"vector": UP}, {"query": "plover", "vector": UP}):
        for narrowed in ({"kinds": ["note"]}, {"filter": {"size": 0}}):
            assert found(reader, table, **question, **narrowed, limit=1) == ["wanted"], narrowed
        others = found(reader, table, **question, filter={"size": 1}, limit=10)
        assert [ROWS[name]["size"] for name in others] == [1] * 10


@requirement("read.retrieve.filter-matches-nothing", "read.retrieve.unsatisfiable-arm-drops#2")
@each_shape
def test_neither_probe_nor_later_run_adds_a_row_where_none_passes(reader, table):
    for narrowed in ({"kinds": ["letter"]}, {"filter": {"size": 2}}, {"filter": {"weight": 0}}):
        assert found(reader, table, "narwhal zebra", [1, -1, 0], **narrowed) == [], narrowed
    assert "revised" not in found(reader, table, "narwhal", [-1, -9, -1], kinds=["memo"])


@requirement("read.retrieve.row-key-dedup")
@each_shape
def test_a_buried_copy_yields_to_a_later_one_wherever_that_lies(reader, table):
    for question in ({"query": "otter"}, {"vector": NORTH}):
        for arguments in COMPANY:
            assert found(reader, table, **question, **arguments) == ["copy-latest"], arguments


@requirement("read.retrieve.stale-hit-dropped", "read.retrieve.gain-never-loss")
@each_shape
def test_a_row_revised_since_the_fold_is_judged_by_its_new_cells(reader, table):
    for arguments in COMPANY:
        answer = search(reader, table, "narwhal walrus", DOWN, **arguments)

        assert found(reader, table, "walrus", **arguments) == []
        assert (names(answer)[0], answer.column("_score")[0]) == ("revised", 1)
        assert answer.column("_vscore")[0] == pytest.approx(cosine([-1, -9, -1], DOWN), abs=1e-4)
        assert names(answer).count("revised") == 1
    assert found(reader, table, "walrus", DOWN, filter={"body": "walrus"}) == []
    for question in ({"query": ""}, {"query": "narwhal"}, {"vector": DOWN}):
        hits = found(reader, table, **question, filter={"body": ["walrus", "narwhal"]})
        assert hits == ["revised"], question


@requirement("read.retrieve.since#1,3", "read.rank.question-window-is-a-tier#1,2")
@each_shape
def test_a_buried_row_before_the_timeframe_is_flagged_and_comes_last(reader, table):
    answer = search(reader, table, "invoice", since=SINCE)

    assert names(answer)[2:] == ["both"]
    assert answer.column("_in_window") == exactly([True, True, False])


@requirement(
    "read.retrieve.ranked-call",
    "read.retrieve.reserved-columns-project-null",
    "authority.compose.vector-arm",
)
@each_shape
def test_a_hit_shows_its_own_cells_however_often_it_is_asked_for(reader, table):
    for _ in range(18):
        answer = search(reader, table, "invoice")

        assert names(answer) == unordered(["singular", "plural", "both"])
        assert ("pin of row" in answer.text) == (table != "restricted")
        for hit in answer.records:
            landed = ROWS[hit["_row"]["id"]]
            assert hit["_row"]["body"] == landed["body"]
            assert landed["body"] in hit["_snippet"]
            assert (hit["_table"], hit["_kind"]) == (table, "note")
            assert hit["_lang"] == landed.get("_lang")
            assert hit["_run_id"] == ("r2" if landed["id"] == "singular" else "r1")


@requirement("read.retrieve.sidecar-generates-candidates", "read.retrieve.row-key-dedup")
def test_each_arm_is_probed_and_deduplicated_on_its_own(reader):
    tables = ["parted", "keyed"]

    for question in ({"query": "otter"}, {"vector": NORTH}):
        for arguments in COMPANY:
            answer = search(reader, "", **question, **arguments, tables=tables)

            assert names(answer) == ["copy-latest"] * 2
            assert answer.column("_table") == unordered(tables)


def odd_world():
    """The sidecars of `hollow` hold no term or vector. No double tells the ids of `odd` apart."""
    hollow = [row("blank", "", [0, 0, 0], shelf="top"), row("unset", None)]
    window = [{**each, "id": n, "shelf": "top"} for n, each in enumerate(fillers())]
    halved = {"partition_by": ["shelf"], "indexes": [FULLTEXT, {**VECTOR, "storage": "f16"}]}
    return {
        "tables": {"hollow": INDEXED, "odd": {**INDEXED, **halved}},
        "steps": [
            *folded("hollow", hollow),
            *landings("hollow", [row("late", "heron", EAST)]),
            *folded("odd", ODD, window),
        ],
    }


odd = computed_world("sidecar-oddities", odd_world)


@requirement("read.retrieve.gain-never-loss", "read.retrieve.sidecar-falls-back")
def test_a_sidecar_that_holds_nothing_fails_no_read_and_hides_no_row(odd):
    reader = reader_of(odd)

    for question in ({"query": "heron"}, {"vector": EAST}):
        assert found(reader, "hollow", **question) == ["late"]
        assert found(reader, "hollow", **question, filter={"body": "heron"}) == ["late"]
        assert found(reader, "hollow", **question, filter={"shelf": "top"}) == []
    assert found(reader, "hollow", "", EAST) == unordered(["late", "blank", "unset"])


@requirement(
    "read.retrieve.sidecar-generates-candidates#1,2",
    "store.index.candidate-ids",
    "store.index.vector-by-fold",
    "store.index.fulltext-by-fold",
)
def test_a_hit_is_exact_whatever_its_id_its_partition_or_the_precision_of_its_index(odd):
    reader = reader_of(odd)

    for word, vector in ((each["body"], each["embedding"]) for each in ODD):
        by_word, by_vector = search(reader, "odd", word), search(reader, "odd", vector=vector)

        bodies = [cells["body"] for cells in by_vector.column("_row")]
        assert [cells["body"] for cells in by_word.column("_row")] == bodies[:1] == [word]
        cosines = [cosine(each["embedding"], vector) for each in ODD]
        assert by_vector.column("_vscore") == pytest.approx(sorted(cosines)[::-1], abs=1e-4)


@requirement("read.retrieve.candidate-window", "read.retrieve.gain-never-loss")
def test_the_window_keeps_its_size_beside_a_sidecar_that_cannot_help(worlds):
    runs = [[row("208", "kite")], many("grey", 7), [row("200", "kite")], fillers()[2:]]
    kept = [[{**KEPT, **each} for each in run] for run in (*runs, [row("1", "kite", UP)])]
    world = worlds.own(
        tables={"notes": {**INDEXED, "indexes": [VECTOR]}},
        steps=[*folded("notes", *kept[:-1]), *landings("notes", kept[-1])],
    )

    for arguments in (*COMPANY[:3], {"vector": EAST}):
        assert {"1", "200"} <= set(found(reader_of(world), "notes", "kite", **arguments))
        assert "208" in found(reader_of(world), "notes", "kite", **arguments, limit=26)


@requirement("read.rank.visible-statistics", "read.rank.widened-window-statistics")
@each_shape
def test_the_rarer_word_leads_however_many_hidden_entries_hold_it(reader, table):
    for arguments in COMPANY:
        assert found(reader, table, "mink lynx", **arguments)[0] == "lynx", arguments


@requirement(
    "read.retrieve.filtered-traversal",
    "read.retrieve.stale-hit-dropped",
    "authority.compose.vector-arm",
    "store.index.candidate-ids#2",
)
@needs("policy")
def test_a_tenant_scope_holds_for_each_probe_after_a_wider_reader(shapes, reader):
    tenant = shapes.credential(tables=["parted"], tenant={"table": "parted", "value": "note"})
    rowless = shapes.credential(tables=["parted"], tenant={"table": "parted", "value": "letter"})

    for question in ({"query": "plover"}, {"vector": UP}):
        assert found(reader, "parted", **question, limit=1) != ["wanted"]
        assert found(tenant, "parted", **question, limit=1) == ["wanted"]
        assert found(tenant, "parted", **question, kinds=["memo"]) == []
        assert found(rowless, "parted", **question) == []
        assert found(rowless, "parted", **question, kinds=["note"]) == []


@requirement("read.retrieve.sidecar-oversampling#2")
@needs("policy")
@advisory("this project")
def test_a_tenant_scope_is_a_restriction_that_widens_the_full_text_probe(shapes):
    tenant = shapes.credential(tables=["parted"], tenant={"table": "parted", "value": "note"})

    assert search(tenant, "parted", "tern", limit=1)[BLOCK]["candidates"] == 81


@requirement("read.retrieve.sidecar-generates-candidates", "read.retrieve.stale-hit-dropped")
@needs("time")
def test_a_read_of_the_past_finds_the_buried_row_as_it_then_was(reader):
    # `keyed` has been folded by then, and its last run has not landed.
    past = {"as_of": "2024-01-01T00:00:08Z"}

    assert found(reader, "keyed", "walrus") == []
    assert found(reader, "keyed", "walrus", **past) == ["revised"]
    assert found(reader, "keyed", "narwhal", **past) == []
    assert search(reader, "keyed", vector=DOWN, **past).column("_vscore")[0] == pytest.approx(
        1, abs=1e-4
    )
