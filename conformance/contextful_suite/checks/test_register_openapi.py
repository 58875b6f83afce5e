"""The routes against their description, with requests that schemathesis draws from it."""

import pytest
from contextful_kit.paths import SPEC

from contextful_suite import advisory, requirement
from contextful_suite.checks.properties import for_all
from contextful_suite.checks.revising import ROUTE, shared_desk
from contextful_suite.harness.errors import WrongAnswer

EXAMPLES = 6

desk = shared_desk()


def send(listener, who, case):
    """Send a drawn request through the harness, for its deadline, size cap and transcript."""
    import requests
    import schemathesis

    drawn = case.as_transport_kwargs(base_url=listener.origin)
    request = requests.Request(**drawn).prepare()
    body = request.body.encode() if isinstance(request.body, str) else request.body or b""
    headers = {name: value.strip() for name, value in request.headers.items()}
    reply = listener.send(request.method, request.path_url, who, headers, body)
    fields = {name: [value] for name, value in reply.headers.items()}
    return schemathesis.Response(reply.status, fields, reply.body, request, elapsed=0, verify=False)


def drive(listener, who, seed, is_chosen):
    """Check the answers of the routes whose paths are chosen, and return those paths."""
    import schemathesis
    from schemathesis.core.failures import FailureGroup
    from schemathesis.specs.openapi import checks

    generation = {"allow-x00": False, "codec": "ascii", "with-security-parameters": False}
    config = schemathesis.Config.from_dict({"generation": generation})
    description = schemathesis.openapi.from_path(SPEC / "openapi.yaml", config=config)
    described = (result.ok() for result in description.get_all_operations())
    operations = [each for each in described if is_chosen(each.path)]
    # Not its check for any 5xx: a 503 is described, and a 500 fails for not being so.
    conformance = [
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_headers_conformance,
        checks.response_schema_conformance,
    ]

    def answers_as_described(case):
        response = send(listener, who, case)
        assert response.status_code != 500
        try:
            case.validate_response(response, checks=conformance)
        except FailureGroup as group:
            raise WrongAnswer(
                "a response that openapi.yaml describes", str(group.exceptions[0])
            ) from None

    for operation in operations:
        modes = [schemathesis.GenerationMode.POSITIVE]
        if operation.body:
            modes.append(schemathesis.GenerationMode.NEGATIVE)
        for mode in modes:
            for_all(seed, operation.as_strategy(mode), examples=EXAMPLES)(answers_as_described)
    return {operation.path for operation in operations}


@requirement("read.register.documented-statuses")
@pytest.mark.parametrize("admitted", [True, False], ids=["credential", "anonymous"])
def test_each_route_answers_only_as_described(office, analyst, seed, admitted):
    who = analyst if admitted else None

    assert {"/mcp", "/health"} <= drive(office.listener, who, seed, lambda path: path != ROUTE)


# Apart from the others, because a server without memory has no such route.
@requirement("read.register.documented-statuses", "read.revise.malformed-request")
@advisory("this project")
@pytest.mark.parametrize("admitted", [True, False], ids=["credential", "anonymous"])
def test_the_claim_route_answers_only_as_described(desk, seed, admitted):
    who = desk.person if admitted else None

    assert drive(desk.world.listener, who, seed, lambda path: path == ROUTE) == {ROUTE}
