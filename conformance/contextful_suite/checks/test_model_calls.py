"""connector.infer: what the host does around each model call, in synthesis and in a search."""

import json
import time
from contextlib import suppress

import pytest

from contextful_suite import advisory, invented, needs, requirement
from contextful_suite.checks.remembered import CLAIMS, WRITER, claim, shaped
from contextful_suite.harness.endpoint import RawReply, ScriptedEndpoint
from contextful_suite.harness.errors import Blocked

KEY = "endpoint-key-7f3a"
NOTES = [{"id": "n1", "text": "Dana runs finance."}]
ANSWER = {"claims": [claim()]}


@pytest.fixture
def synthesize(cli):
    def run(endpoint, variables=None, **declarations):
        cli.declare(table=[shaped(CLAIMS)], **declarations)
        cli.land("notes", NOTES, run="r1")
        token = cli.mint(action=["read", "write"])
        words = cli.memory_words(
            "synthesize", source="notes", into=CLAIMS, endpoint=endpoint.url, model="scripted"
        )
        return cli.run(*words, variables={"CONTEXTFUL_TOKEN": token, **(variables or {})})

    return run


def noted_world(worlds, invented=False, **declarations):
    steps = [{"land": {"table": "notes", "rows": NOTES}}]
    declared = {"table": [shaped(CLAIMS)], **declarations}
    return worlds.own(invented=invented, declarations=declared, steps=steps)


def run_pass(world, endpoint):
    world.synthesize(world.credential(**WRITER), "notes", CLAIMS, endpoint.url)


@requirement("connector.infer.model-endpoint")
@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_takes_no_call_to_another_address(worlds, status):
    world = noted_world(worlds)

    with ScriptedEndpoint(ANSWER) as elsewhere:
        moved = RawReply(status, "", (("Location", f"{elsewhere.url}/chat/completions"),))
        with ScriptedEndpoint(moved) as endpoint:
            with suppress(Blocked):
                run_pass(world, endpoint)
            endpoint.script = [ANSWER]
            run_pass(world, endpoint)

    assert {call.path for call in endpoint.calls} == {"/v1/chat/completions"}
    assert (elsewhere.calls, elsewhere.fetched) == ([], [])


@requirement("connector.infer.model-endpoint")
@advisory("this project")
def test_a_verb_cannot_name_another_endpoint_than_the_declared_one(synthesize):
    with ScriptedEndpoint(ANSWER) as declared, ScriptedEndpoint(ANSWER) as other:
        output = synthesize(other, inference={"endpoint": declared.url})

    assert other.calls == []
    assert output.status != 0


@requirement("connector.infer.host-credential#1,2")
def test_the_endpoint_s_key_goes_with_each_model_call_and_nowhere_else(cli, synthesize):
    with ScriptedEndpoint("not JSON", ANSWER) as endpoint:
        output = synthesize(endpoint, {"CONTEXTFUL_INFERENCE_KEY": KEY})

    assert endpoint.calls != []
    for call in endpoint.calls:
        assert KEY in str(call.headers)
    assert KEY not in str([call.body for call in endpoint.calls])
    assert KEY not in output.stdout + output.stderr
    assert KEY not in cli.query(f'SELECT * FROM "{CLAIMS}"').text


def as_asked(call):
    """A vector for each text of a call for embeddings, and otherwise a reranker's score."""
    if "input" not in call.body:
        return {"score": 1}
    data = [{"index": n, "embedding": [1.0, 0.0]} for n, _ in enumerate(call.body["input"])]
    return RawReply(200, json.dumps({"data": data}))


@pytest.fixture
def endpoint():
    with ScriptedEndpoint(as_asked) as running:
        yield running


@pytest.fixture
def searches(worlds, endpoint):
    """Makes one search that calls a reranker and one that calls an embedder, on a keyed server."""
    remote = [{"name": "remote", "model": "scripted", "remote": True}]
    world = worlds.own(
        invented=True,
        tables={"embedded": {"embed": {"with": "remote", "text": ["text"]}}},
        declarations={
            "inference": {"endpoint": endpoint.url},
            "reranker": remote,
            "embedder": remote,
        },
        steps=[{"land": {"table": table, "rows": NOTES}} for table in ("notes", "embedded")],
    )
    server = world.credential(tables=["*"]).connect(variables={"CONTEXTFUL_INFERENCE_KEY": KEY})

    def search(query, said):
        endpoint.script, endpoint.calls = [said], []
        asked = [{"tables": ["notes"], "rerank_with": "remote"}, {"tables": ["embedded"]}]
        # A search that its model fails may end in any error, so the raw responses are kept.
        return [
            server.request(
                "tools/call",
                {
                    "name": "corpus.retrieve",
                    "arguments": {"query": query, "internals": True, **each},
                },
            )
            for each in asked
        ]

    return search


@requirement("connector.infer.host-credential#1,2", "connector.infer.model-endpoint")
@needs("retrieval")
def test_a_search_sends_the_key_to_its_endpoint_alone_and_never_repeats_it(searches, endpoint):
    responses = searches("Dana", as_asked)
    calls = endpoint.calls
    responses += searches("finance", RawReply(401, json.dumps({"error": f"bad key {KEY}"})))
    with ScriptedEndpoint(as_asked) as elsewhere:
        moved = RawReply(308, "", (("Location", f"{elsewhere.url}/chat/completions"),))
        responses += searches("runs", moved)

    keyed = {(call.path, KEY in str(call.headers)) for call in calls}
    assert keyed == {("/v1/chat/completions", True), ("/v1/embeddings", True)}
    assert KEY not in str([call.body for call in calls])
    assert KEY not in json.dumps(responses)
    assert elsewhere.calls == []


@requirement("connector.infer.host-rate-limit")
def test_model_calls_keep_to_the_declared_rate(worlds):
    world = noted_world(worlds, invented=True, inference={"requests_per_minute": 300})
    arrivals = []

    def answer(_):
        arrivals.append(time.monotonic())
        return ANSWER if len(arrivals) == 3 else "not JSON"

    with ScriptedEndpoint(answer) as endpoint:
        run_pass(world, endpoint)

    # A slow machine only widens the gaps, so this least gap cannot fail by chance.
    assert len(arrivals) == 3
    assert arrivals[2] - arrivals[0] > 0.19


@requirement("connector.infer.host-span")
@invented
def test_each_model_call_leaves_one_span(cli, synthesize):
    with ScriptedEndpoint("not JSON", RawReply(500)) as endpoint:
        synthesize(endpoint)
    if not (cli.directory / ".contextful/inference").is_dir():
        raise Blocked("the target keeps its spans where the kit cannot read them", optional=True)

    lines = [
        line for f in cli.directory.rglob("spans.jsonl") for line in f.read_text().splitlines()
    ]
    assert [json.loads(line)["status"] for line in lines] == ["ok", "error"]
    assert len(endpoint.calls) == 2


@requirement("connector.infer.component-prompt")
def test_a_model_request_itself_tells_the_shape_of_the_reply(worlds):
    world = noted_world(worlds)

    with ScriptedEndpoint(ANSWER) as endpoint:
        run_pass(world, endpoint)

    request = json.dumps(endpoint.calls[0].body)
    assert [member for member in ("claims", *claim()) if member not in request] == []
