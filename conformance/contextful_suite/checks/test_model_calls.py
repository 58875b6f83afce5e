"""connector.infer: what the host does around each model call, seen through synthesis."""

import json
import time

import pytest

from contextful_suite import advisory, requirement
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


@requirement("connector.infer.model-endpoint")
def test_a_redirect_takes_no_call_to_another_address(synthesize):
    with ScriptedEndpoint(ANSWER) as elsewhere:
        moved = RawReply(307, "", (("Location", f"{elsewhere.url}/chat/completions"),))
        with ScriptedEndpoint(moved) as endpoint:
            synthesize(endpoint)

    assert {call.path for call in endpoint.calls} == {"/v1/chat/completions"}
    assert elsewhere.calls == []


@requirement("connector.infer.model-endpoint")
@advisory("this project")
def test_a_verb_cannot_name_another_endpoint_than_the_declared_one(synthesize):
    with ScriptedEndpoint(ANSWER) as declared, ScriptedEndpoint(ANSWER) as other:
        output = synthesize(other, inference={"endpoint": declared.url})

    assert other.calls == []
    assert output.status != 0


@requirement("connector.infer.host-credential")
def test_the_key_goes_with_each_call_and_nowhere_else(cli, synthesize):
    with ScriptedEndpoint("not JSON", ANSWER) as endpoint:
        output = synthesize(endpoint, {"CONTEXTFUL_INFERENCE_KEY": KEY})

    assert [KEY in str(call.headers) for call in endpoint.calls] == [True, True]
    assert KEY not in str([call.body for call in endpoint.calls])
    assert KEY not in output.stdout + output.stderr
    assert KEY not in cli.query(f'SELECT * FROM "{CLAIMS}"').text


@requirement("connector.infer.host-rate-limit")
def test_calls_keep_to_the_declared_rate(worlds):
    declarations = {"table": [shaped(CLAIMS)], "inference": {"requests_per_minute": 300}}
    steps = [{"land": {"table": "notes", "rows": NOTES}}]
    world = worlds.own(invented=True, declarations=declarations, steps=steps)
    arrivals = []

    def answer(_):
        arrivals.append(time.monotonic())
        return ANSWER if len(arrivals) == 3 else "not JSON"

    with ScriptedEndpoint(answer) as endpoint:
        world.synthesize(world.credential(**WRITER), "notes", CLAIMS, endpoint.url)

    # A slow machine only widens the gaps, so this least gap cannot fail by chance.
    assert len(arrivals) == 3
    assert arrivals[2] - arrivals[0] > 0.19


@requirement("connector.infer.host-span")
def test_each_call_leaves_one_span(cli, synthesize):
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
def test_the_request_itself_tells_the_shape_of_the_reply(worlds):
    steps = [{"land": {"table": "notes", "rows": NOTES}}]
    world = worlds.own(declarations={"table": [shaped(CLAIMS)]}, steps=steps)

    with ScriptedEndpoint(ANSWER) as endpoint:
        world.synthesize(world.credential(**WRITER), "notes", CLAIMS, endpoint.url)

    request = json.dumps(endpoint.calls[0].body)
    assert [member for member in ("claims", *claim()) if member not in request] == []
