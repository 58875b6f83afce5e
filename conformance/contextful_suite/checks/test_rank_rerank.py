"""read.rank: reranking, by a remote reranker whose scores the scripted endpoint decides."""

import re

import pytest

from contextful_suite import advisory, requirement, shared_caller, unordered
from contextful_suite.checks.ranked_reads import REPORT, TOOL, found, ids, retrieve
from contextful_suite.harness.endpoint import RawReply, ScriptedEndpoint

seeker = shared_caller("ranked", "seeker")

SECRET = "pomegranate"
CHECKPOINTS = [
    {"build": f"b{year}", "model": f"down-{year}", "trained_through": f"{year}-01-01T00:00:00Z"}
    for year in (2019, 2023, 2021)
]


def numbers_in(call):
    return [int(number) for number in re.findall(r"item(\d+)", call.text)]


def by_number(call):
    """The model `up` likes high numbers, and any other likes low ones."""
    return {"score": max(numbers_in(call)) * (1 if call.body["model"] == "up" else -1)}


def item(number, **cells):
    # Longer rows rank lower, so the fused order is that of the numbers.
    return {"id": str(number), "body": f"kite item{number}" + " pad" * number, **cells}


@pytest.fixture(scope="session")
def running_endpoint():
    with ScriptedEndpoint() as endpoint:
        yield endpoint


@pytest.fixture
def endpoint(running_endpoint):
    running_endpoint.script, running_endpoint.calls = [by_number], []
    return running_endpoint


@pytest.fixture
def world(worlds, endpoint):
    guarded = [item(n, owner="user://reader" if n >= 55 else "user://other") for n in range(60)]
    rows = {
        "many": [item(n) for n in range(60)],
        "few": [item(n, published_at=f"{2024 - n // 2}-01-01T00:00:00Z") for n in range(4)],
        "released": [item(n) for n in range(4)],
        "owned": guarded,
        "masked": [item(n, title=SECRET) for n in range(2)],
    }
    keys = {
        "invented": True,
        "stamped": ["*.id"],
        "tables": {
            "released": {"available_time": {"column": "released"}},
            "owned": {"policy": {"rows": {"predicate": "owner = subject.on_behalf_of"}}},
            "masked": {"policy": {"columns": {"title": {"strategy": "hash"}}}},
        },
        "declarations": {
            "inference": {"endpoint": endpoint.url},
            "reranker": [
                {"name": "up", "model": "up", "remote": True},
                {"name": "down", "model": "down", "remote": True, "checkpoints": CHECKPOINTS},
            ],
        },
        "steps": [
            {"land": {"table": table, "rows": [{**r, "released": "2018-01-01"} for r in landed]}}
            for table, landed in rows.items()
        ],
    }
    return worlds.shared("reranked", lambda: keys)


@pytest.fixture
def reader(world):
    return world.credential(tables=["*"])


def as_ids(*numbers):
    return [str(number) for number in numbers]


@requirement("read.retrieve.rerank-argument")
def test_retrieve_takes_a_reranker_and_a_model_as_optional_strings(seeker):
    schema = seeker.tools()[TOOL]["inputSchema"]

    for name in ("rerank_with", "query_embedding_model"):
        assert "string" in schema["properties"].get(name, {}).get("type", ())
        assert name not in schema.get("required", ())


@requirement("read.rank.rerank-opt-in#1,2")
def test_a_call_that_names_no_reranker_asks_none(reader, endpoint):
    assert found(reader, "few", "kite") == as_ids(0, 1, 2, 3)
    assert endpoint.calls == []
    assert found(reader, "few", "kite", rerank_with="up") == as_ids(3, 2, 1, 0)
    endpoint.calls.clear()
    assert found(reader, "few", "kite") == as_ids(0, 1, 2, 3)
    assert endpoint.calls == []


@requirement("read.rank.rerank-window#1,2")
def test_a_reranker_reorders_the_first_fifty_candidates_and_the_rest_stay(reader, endpoint):
    order = found(reader, "many", "kite", rerank_with="up", limit=60)

    assert order == as_ids(*range(49, -1, -1), *range(50, 60))
    assert {n for call in endpoint.calls for n in numbers_in(call)} == set(range(50))


@requirement("read.rank.rerank-window")
def test_a_small_limit_does_not_shrink_the_rerank_window(world, reader):
    capped = world.credential(tables=["many"], max_rows=2)

    assert found(reader, "many", "kite", rerank_with="up", limit=2) == as_ids(49, 48)
    assert found(capped, "many", "kite", rerank_with="up") == as_ids(49, 48)


@requirement("read.rank.rerank-window")
def test_hidden_rows_take_no_place_in_the_rerank_window(reader, endpoint):
    assert found(reader, "owned", "kite", rerank_with="up") == as_ids(59, 58, 57, 56, 55)
    assert {n for call in endpoint.calls for n in numbers_in(call)} == set(range(55, 60))


@requirement("read.rank.rerank#1,2")
def test_scores_order_each_tier_before_the_limit_cuts(reader):
    tiered = retrieve(reader, "few", "kite", rerank_with="up", since="2024-01-01")

    assert ids(tiered) == as_ids(1, 0, 3, 2)
    assert found(reader, "few", "kite", rerank_with="up", limit=1) == as_ids(3)
    assert '"up"' in str(tiered[REPORT]).replace("'", '"')


@requirement("read.rank.rerank")
@advisory("variant revision")
def test_the_retrieval_block_has_the_rerankers_name_and_build(reader):
    report = retrieve(reader, "few", "kite", rerank_with="up")[REPORT]

    assert report["reranker"] == {"name": "up", "build": "up"}


@requirement("read.rank.rerank-input")
def test_each_reranker_call_holds_the_query_and_one_masked_candidate(reader, endpoint):
    retrieve(reader, "masked", "kite zephyr", rerank_with="up", min_score=1)

    assert [numbers_in(call) for call in endpoint.calls] == unordered([[0], [1]])
    for call in endpoint.calls:
        assert "zephyr" in call.text
        assert SECRET not in str(call.body)


@requirement("read.rank.rerank-input")
def test_the_candidates_of_an_unmasked_table_are_scored_one_at_a_time(reader, endpoint):
    retrieve(reader, "few", "kite zephyr", rerank_with="up")

    assert [numbers_in(call) for call in endpoint.calls] == unordered([[0], [1], [2], [3]])
    for call in endpoint.calls:
        assert "zephyr" in call.text


@requirement("read.rank.rerank-egress")
def test_a_reranker_s_redirect_to_another_address_is_not_followed(reader, endpoint):
    assert found(reader, "few", "kite", rerank_with="up") == as_ids(3, 2, 1, 0)
    endpoint.calls.clear()
    with ScriptedEndpoint(by_number) as elsewhere:
        endpoint.script = [RawReply(307, "", (("Location", f"{elsewhere.url}/chat/completions"),))]

        reader.attempt(TOOL, prefix="few", query="kite", rerank_with="up")

        assert endpoint.calls != []
        assert elsewhere.calls == []


@requirement("read.rank.rerank-absent")
def test_an_undeclared_reranker_is_refused(seeker):
    for query in ("kite", "", "absent"):
        refusal = seeker.call_refusal(TOOL, prefix="dated", query=query, rerank_with="nobody")

        assert refusal.identifier == "ReadRerankerAbsent", query
    unselected = seeker.call_refusal(TOOL, prefix="nothing/", query="kite", rerank_with="nobody")
    assert unselected.identifier == "ReadRerankerAbsent"
    assert found(seeker, "dated", "kite") != []


@requirement("read.rank.rerank-absent")
def test_a_name_that_resembles_a_declared_reranker_is_refused(reader):
    for name in ("", "u", "upper", "UP", "down-2021"):
        refusal = reader.call_refusal(TOOL, prefix="few", query="kite", rerank_with=name)

        assert refusal.identifier == "ReadRerankerAbsent", name


@requirement("read.cache.reranker-key")
def test_one_question_follows_each_reranker_in_turn(reader):
    for _ in range(2):
        assert found(reader, "few", "kite", rerank_with="up") == as_ids(3, 2, 1, 0)
        assert found(reader, "few", "kite", rerank_with="down") == as_ids(0, 1, 2, 3)


@requirement("read.rank.rerank-horizon")
def test_a_horizon_takes_the_newest_checkpoint_before_it(world, endpoint):
    backtester = world.credential(tables=["released"], horizon="2022-06-01T00:00:00Z")

    answer = retrieve(backtester, "released", "kite", rerank_with="down")

    assert {call.body["model"] for call in endpoint.calls} == {"down-2021"}
    assert "b2021" in str(answer[REPORT])


@requirement("read.rank.rerank-horizon", "read.rank.rerank#2")
def test_a_checkpoint_serves_from_just_after_its_training(world):
    for horizon, build in (
        ("2020-12-31T23:59:59Z", "b2019"),
        ("2021-01-01T00:00:00Z", "b2019"),
        ("2021-01-01T00:00:01Z", "b2021"),
        ("2023-06-01T00:00:00Z", "b2023"),
    ):
        backtester = world.credential(tables=["released"], horizon=horizon)

        assert build in str(retrieve(backtester, "released", "kite", rerank_with="down")[REPORT])


@requirement("read.rank.rerank-horizon", "read.rank.rerank-cutoff")
def test_a_bound_in_the_call_neither_replaces_a_horizon_nor_stands_for_one(world, reader):
    backtester = world.credential(tables=["released"], horizon="2022-06-01T00:00:00Z")
    asked = {"prefix": "released", "query": "kite", "available_as_of": "2018-06-01"}

    assert "b2021" in str(retrieve(backtester, **asked, rerank_with="down")[REPORT])
    assert found(reader, **asked, rerank_with="up") == as_ids(3, 2, 1, 0)


@requirement("read.rank.rerank-cutoff")
@pytest.mark.parametrize(("name", "year"), [("down", 2019), ("up", 2022)])
def test_a_reranker_with_no_checkpoint_before_the_horizon_is_refused(world, endpoint, name, year):
    backtester = world.credential(tables=["released"], horizon=f"{year}-01-01T00:00:00Z")

    for query in ("kite", "", "absent"):
        refusal = backtester.call_refusal(TOOL, prefix="released", query=query, rerank_with=name)

        assert refusal.identifier == "ReadRerankerBeyondHorizon"
    assert endpoint.calls == []
    assert len(found(backtester, "released", "kite")) == 4


@requirement("read.rank.rerank")
def test_scores_may_be_fractions_and_reorder_a_browse_or_a_filtered_search(reader, endpoint):
    endpoint.script = [lambda call: {"score": max(numbers_in(call)) / 10}]

    for query in ("kite", ""):
        for arguments in ({}, {"query_embedding": [1, 0]}, {"filter": {"released": "2018-01-01"}}):
            assert found(reader, "few", query, rerank_with="up", **arguments) == as_ids(3, 2, 1, 0)
    for query in ("item0", "absent"):
        report = retrieve(reader, "few", query, rerank_with="up")[REPORT]
        assert '"up"' in str(report).replace("'", '"')


@requirement("read.rank.rerank-window#1,2", "read.rank.rerank")
def test_the_rerank_window_is_counted_and_sorted_over_all_arms_together(reader):
    asked = {"prefix": "", "tables": ["few", "many"], "query": "kite", "limit": 64}
    fused = found(reader, **asked)

    reranked = found(reader, **asked, rerank_with="up")

    assert reranked == sorted(fused[:50], key=int, reverse=True) + fused[50:]
