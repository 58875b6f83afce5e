"""read.embed: vectors that a table makes for itself, and the names of their models."""

import json
import math

import pytest

from contextful_suite import Refusal, advisory, requirement, unordered
from contextful_suite.checks.indexed import INDEXED, computed_world, folded, landings, row
from contextful_suite.checks.ranked_reads import EAST, REPORT, TOOL, by_id, found, retrieve
from contextful_suite.harness.endpoint import RawReply, ScriptedEndpoint

TEXTS = {"a": "red kite", "again": "red kite", "twice": "red red kite", "other": "crimson glider"}
ROWS = [{"id": name, "body": body, "released": "2018-01-01"} for name, body in TEXTS.items()]


def hashed_world():
    table = {"embed": {"with": "hashing", "text": ["body"]}}
    bodies = [None, "", *TEXTS.values()] * 100
    long = [{"id": n, "body": body} for n, body in enumerate(bodies)]
    return {
        "invented": True,
        "tables": {"hashed": table, "long": table},
        "steps": [*landings("hashed", ROWS[:1], ROWS[1:]), *landings("long", long)],
    }


def labelled_world():
    def landing(table, model):
        rows = [{"id": "a", "body": "kite", "embedding": EAST, "embedding_model": model}]
        return {"land": {"table": table, "rows": rows, "types": {"embedding": "float32[2]"}}}

    steps = [landing("own", "model-one"), landing("second", "model-two")]
    # `partly` is indexed, and its newest row has no vector; `bare` has none at all.
    steps += [landing("partly", "model-one"), *folded("partly", [{"id": "b", "body": "kite"}])]
    index = {"kind": "vector", "column": "embedding", "model": "model-one", "dim": 2}
    partly = {"primary_key": ["id"], "columns": {"embedding": "float32[2]"}, "indexes": [index]}
    return {
        "tables": {"own": {}, "second": {}, "bare": {}, "partly": partly},
        "steps": [*steps, *landings("bare", [{"id": "c", "body": "kite"}])],
    }


hashed = computed_world("hashed", hashed_world)
labelled = computed_world("labelled", labelled_world)


def meanings(call):
    """Only the 2021 checkpoint knows that a paraglider is a glider; others take it for a kite."""
    gliders = ("glider",) if call.body["model"] == "mini-2021" else (" glider", "sailplane")
    vectors = [[0, 1] if any(w in text for w in gliders) else [1, 0] for text in call.body["input"]]
    data = [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)]
    return RawReply(200, json.dumps({"data": data}))


@pytest.fixture(scope="session")
def endpoint():
    with ScriptedEndpoint(meanings) as running:
        yield running


@pytest.fixture
def learned(worlds, endpoint):
    checkpoints = [
        {"build": f"b{year}", "model": f"mini-{year}", "trained_through": f"{year}-01-01T00:00:00Z"}
        for year in (2021, 2023, 2019)
    ]
    embedder = {"name": "mini", "model": "mini-now", "remote": True, "checkpoints": checkpoints}
    table = {"embed": {"with": "mini", "text": ["body"]}, "available_time": {"column": "released"}}
    keys = {
        "invented": True,
        "tables": {"learned": table, "undated": {"embed": table["embed"]}},
        "declarations": {"inference": {"endpoint": endpoint.url}, "embedder": [embedder]},
        "steps": [{"land": {"table": name, "rows": ROWS}} for name in ("learned", "undated")],
    }
    return worlds.shared("learned", lambda: keys)


@requirement("read.embed.default-embedder#1,2")
def test_hashed_vectors_have_length_one_and_follow_term_frequencies(hashed):
    answer = hashed.credential(tables=["*"]).query("SELECT id, embedding FROM hashed")

    vectors = dict(answer.rows)
    assert [math.hypot(*each) for each in vectors.values()] == pytest.approx([1] * 4, abs=1e-5)
    assert vectors["again"] == vectors["a"]
    assert vectors["twice"] != vectors["a"]


@requirement(
    "read.embed.default-embedder#2", "read.embed.learned-embedder", "read.embed.model-identifier"
)
def test_each_text_of_a_long_landing_with_blanks_gets_its_own_vector(hashed):
    reader, cells = hashed.credential(tables=["*"]), "DISTINCT body, embedding, embedding_model"

    short, long = (
        reader.query(f"SELECT {cells} FROM \"{table}\" WHERE body <> ''").rows
        for table in ("hashed", "long")
    )

    assert long == unordered(short)
    assert [[vector, model] for _, vector, model in long if not (vector and model)] == []


@requirement("read.embed.default-embedder-reach")
def test_shared_terms_are_close_and_a_paraphrase_is_orthogonal(hashed):
    answer = retrieve(hashed.credential(tables=["*"]), "hashed", "red kite", min_score=0)

    cosines = by_id(answer, "_vscore")
    assert cosines["a"] == pytest.approx(1, abs=1e-4)
    assert cosines["other"] == pytest.approx(0, abs=1e-4)


@requirement("read.embed.model-identifier")
def test_a_landed_vector_keeps_its_models_name(labelled):
    answer = labelled.credential(tables=["*"]).query("SELECT embedding_model FROM own")

    assert answer.rows == [["model-one"]]


@requirement("read.embed.model-identifier")
def test_a_computed_vector_gets_its_models_name(learned):
    answer = learned.credential(tables=["*"]).query("SELECT DISTINCT embedding_model FROM undated")

    assert answer.rows == [["mini-now"]]


@requirement("read.embed.query-model")
def test_a_query_vector_from_another_model_is_refused(labelled):
    reader = labelled.credential(tables=["*"])
    asked = {"prefix": "own", "query": "kite", "query_embedding": EAST}

    refusal = reader.call_refusal(TOOL, **asked, query_embedding_model="model-two")

    assert refusal.identifier == "ReadEmbeddingModelMismatch"
    assert "model-one" in refusal.text
    assert "model-two" in refusal.text
    assert len(reader.call(TOOL, **asked, query_embedding_model="model-one").rows) == 1
    # Another model's vector may have another length, and find nothing.
    for vector in ([1, 0, 0], [-1, 0]):
        asked |= {"query": "absent", "query_embedding": vector}
        refusal = reader.call_refusal(TOOL, **asked, query_embedding_model="model-two")
        assert refusal.identifier == "ReadEmbeddingModelMismatch"


@requirement("read.embed.query-model")
def test_the_embedding_model_must_be_the_very_same_in_every_arm(labelled):
    reader = labelled.credential(tables=["*"])
    similar = [("own", model) for model in ("model-on", "model-one2", "Model-One")]

    for prefix, model in (*similar, ("", "model-one"), ("", "model-two")):
        for query in ("kite", ""):
            asked = {"query": query, "query_embedding": EAST, "query_embedding_model": model}
            refusal = reader.call_refusal(TOOL, prefix=prefix, **asked)

            assert refusal.identifier == "ReadEmbeddingModelMismatch", (prefix, model)


@requirement("read.embed.query-model")
def test_rows_without_a_vector_neither_raise_a_mismatch_nor_hide_one(labelled):
    reader = labelled.credential(tables=["*"])

    for arguments in ({}, {"filter": {"body": "kite"}}):
        asked = {
            "query": "kite",
            "query_embedding": EAST,
            "tables": ["bare", "partly"],
            **arguments,
        }

        assert len(reader.call(TOOL, **asked, query_embedding_model="model-one").rows) == 3
        refusal = reader.call_refusal(TOOL, **asked, query_embedding_model="model-two")
        assert refusal.identifier == "ReadEmbeddingModelMismatch"


@requirement("read.embed.learned-embedder#1,2")
def test_plain_text_is_found_by_meaning(learned):
    reader = learned.credential(tables=["*"])

    for arguments in ({}, {"filter": {"released": "2018-01-01"}}, {"since": "2020-01-01"}):
        assert found(reader, "undated", "sailplane", **arguments) == ["other"]
    assert "other" not in found(reader, "undated", "sailplane", query_embedding=EAST)
    # The embedder reads the whole query, and not only its content tokens.
    wordy = " ".join(f"word{n}" for n in range(12))
    assert found(reader, "undated", f"{wordy} sailplane") == ["other"]
    assert by_id(retrieve(reader, "undated", "the"), "_vscore")["a"] == pytest.approx(1)


@requirement("read.horizon.embedder-route")
def test_a_horizon_embeds_with_the_newest_checkpoint_before_it(learned):
    backtester = learned.credential(tables=["*"], horizon="2022-06-01T00:00:00Z")

    answer = retrieve(backtester, "learned", "paraglider")

    assert list(by_id(answer, "_vscore")) == ["other"]
    assert "b2021" in str(answer[REPORT])
    narrowed = retrieve(backtester, "learned", "paraglider", available_as_of="2020-01-01")
    assert "b2021" in str(narrowed[REPORT])
    assert "other" not in found(learned.credential(tables=["*"]), "learned", "paraglider")
    for horizon, build in (("2021-01-01T00:00:00Z", "b2019"), ("2023-06-01T00:00:00Z", "b2023")):
        answer = retrieve(learned.credential(tables=["*"], horizon=horizon), "learned", "sailplane")

        assert list(by_id(answer, "_vscore")) == ["other"]
        assert build in str(answer[REPORT])
        assert "other" not in found(
            learned.credential(tables=["*"], horizon=horizon), "learned", "paraglider"
        )


@requirement("read.horizon.embedder-route")
@advisory("this project")
def test_a_horizon_before_every_checkpoint_ranks_by_words_alone(learned, endpoint):
    backtester = learned.credential(tables=["*"], horizon="2018-06-01T00:00:00Z")
    calls = len(endpoint.calls)

    answer = retrieve(backtester, "learned", "glider")

    assert by_id(answer, "_vscore") == {"other": None}
    assert len(endpoint.calls) == calls


@requirement("read.horizon.embedder-route")
@advisory("this project")
def test_a_checkpoint_that_has_made_no_vectors_ranks_by_words_alone(worlds, endpoint):
    embedder = {"name": "mini", "model": "mini-now", "remote": True}
    table = {"embed": {"with": "mini", "text": ["body"]}, "available_time": {"column": "released"}}
    declarations = {"inference": {"endpoint": endpoint.url}, "embedder": [embedder]}
    world = worlds.own(invented=True, tables={"learned": table}, declarations=declarations)
    world.land("learned", ROWS)
    checkpoint = {"build": "b2021", "model": "mini-2021", "trained_through": "2021-01-01T00:00:00Z"}
    world.declare(declarations={"embedder": [{**embedder, "checkpoints": [checkpoint]}]})
    backtester = world.credential(tables=["*"], horizon="2022-06-01T00:00:00Z")

    answer = retrieve(backtester, "learned", "glider")

    assert by_id(answer, "_vscore") == {"other": None}


@requirement("read.embed.query-model")
def test_a_row_of_another_model_is_noticed_once_it_lands_and_once_it_is_folded(worlds):
    def rows(model):
        return [row(model, "kite", [1, 0, 0], embedding_model=model)]

    world = worlds.own(tables={"notes": INDEXED}, steps=folded("notes", rows("plain")))
    reader = world.credential(tables=["*"])
    asked = {"query": "kite", "query_embedding": [1, 0, 0]}
    assert len(reader.call(TOOL, **asked, query_embedding_model="plain").rows) == 1

    for change in (lambda: world.land("notes", rows("rival")), lambda: world.fold("notes")):
        change()
        for model in ("plain", "rival"):
            outcome = reader.attempt(TOOL, **asked, query_embedding_model=model)

            # Where only some rows differ, a server may instead compare none of those.
            if isinstance(outcome, Refusal):
                assert outcome.identifier == "ReadEmbeddingModelMismatch"
            else:
                cosines = by_id(outcome, "_vscore")
                assert {name for name in cosines if cosines[name] is not None} == {model}


@requirement("read.embed.learned-embedder#1,2", "read.embed.model-identifier")
def test_each_table_embeds_all_its_text_and_the_query_by_its_own_model(worlds, endpoint):
    models = {"older": "mini-2021", "present": "mini-now"}
    embedders = [{"name": name, "model": model, "remote": True} for name, model in models.items()]
    runs = [
        [{"id": "kite", "title": "a", "body": "kite"}, {"id": "body", "body": "a glider"}],
        [{"id": "title", "title": "a glider", "body": "aloft"}],
    ]
    world = worlds.own(
        invented=True,
        tables={name: {"embed": {"with": name, "text": ["title", "body"]}} for name in models},
        declarations={"inference": {"endpoint": endpoint.url}, "embedder": embedders},
        steps=[step for name in models for step in landings(name, *runs)],
    )

    hits = retrieve(world.credential(tables=["*"]), "", "paraglider").records

    assert [(hit["_table"], hit["_row"]["id"]) for hit in hits] == unordered(
        [("older", "body"), ("older", "title"), ("present", "kite")]
    )
    for hit in hits:
        assert hit["_row"]["embedding_model"] == models[hit["_table"]]
