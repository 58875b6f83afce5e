"""The routes and the tools against their descriptions, with requests that schemathesis draws."""

from random import Random

import pytest
from contextful_kit.spec.arguments import shared_arguments, tool_schemas

from contextful_suite import advisory, request_message, requirement, shared_world
from contextful_suite.checks.revising import ROUTE
from contextful_suite.harness.claim import Claim
from contextful_suite.harness.errors import LeftOut, WrongAnswer
from contextful_suite.harness.jsonrpc import verify_id

TOOLS = tool_schemas()
EXAMPLES, THOROUGH_EXAMPLES = 10, 60
SAMPLE = 25
# The keywords that `argument-shapes` covers, each with its depth: the object, or one argument.
MISSHAPEN = {("additionalProperties", 0), ("required", 0), ("type", 1), ("minimum", 1)}

tour = shared_world("tour")


class Draws:
    """By default a few random cases and a sample of the repetitive ones; more if thorough."""

    def __init__(self, worlds, seed, is_thorough):
        self._worlds = worlds
        self.seed, self.is_thorough = seed, is_thorough
        self.examples = THOROUGH_EXAMPLES if is_thorough else EXAMPLES

    def each(self, items):
        """Go through requests so that a failure shows its own exchange, and no earlier one."""
        for item in items:
            with self._worlds.aside():
                yield item

    def sample(self, items, topic):
        if self.is_thorough or len(items) <= SAMPLE:
            return items
        return Random(f"{self.seed} {topic}").sample(items, SAMPLE)


@pytest.fixture
def draws(worlds, seed, pytestconfig):
    return Draws(worlds, seed, pytestconfig.option.thorough)


@pytest.fixture
def drawn():
    """Imported late, since schemathesis would slow the start of every run."""
    from contextful_suite.checks import drawn_requests

    return drawn_requests


def is_claimed(worlds, message):
    try:
        Claim(lambda: worlds.profiles).check_message(message)
    except LeftOut:
        return False
    return True


def is_about_the_body(case):
    """Whether a case of the coverage phase has an object for its body, and varies that."""
    varied = getattr(case.meta.phase.data, "parameter_location", None)
    return varied == "body" and isinstance(case.body, dict)


def violations(schema, value):
    from jsonschema import Draft202012Validator

    return list(Draft202012Validator(schema).iter_errors(value))


def misshapen_argument(schema, arguments):
    """Why `argument-shapes` refuses these arguments, if it does. A null counts as absent."""
    if isinstance(arguments, dict):
        arguments = {name: value for name, value in arguments.items() if value is not None}
    errors = violations(schema, arguments)
    return next((e.message for e in errors if (e.validator, len(e.path)) in MISSHAPEN), None)


@requirement("read.register.documented-statuses")
@pytest.mark.parametrize("admitted", [True, False], ids=["credential", "anonymous"])
def test_each_route_answers_only_as_described(worlds, tour, drawn, draws, admitted):
    who = tour.caller("writer") if admitted else None
    for path, every in drawn.cases_by_path(draws.seed, draws.examples).items():
        if path == ROUTE and "memory" not in worlds.profiles:
            continue
        cases = [case for case in every if is_claimed(worlds, case.body)]
        # The checks below go through the bodies, which are most of the cases.
        bodies = [case for case in cases if is_about_the_body(case)]
        others = [case for case in cases if not is_about_the_body(case)]
        for case in draws.each(others + draws.sample(bodies, path)):
            drawn.send(tour.listener, who, case)


@requirement("read.register.documented-statuses")
def test_the_mcp_route_answers_any_message_as_described(tour, drawn, draws):
    schemas = drawn.description().raw_schema["components"]["schemas"]
    members = {"id": schemas["RequestId"], "params": {"type": "object"}}
    schema = {**schemas["Message"], "properties": schemas["Message"]["properties"] | members}

    for message in draws.each(drawn.values(schema, draws.seed, draws.examples)):
        reply = drawn.post(tour.listener, tour.caller("reader"), "/mcp", message)

        if reply.status == 200:
            verify_id(reply.response, message.get("id"))


@requirement("read.register.documented-statuses", "read.protocol.argument-shapes")
@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_survives_any_arguments_and_refuses_misshapen_ones(worlds, tour, drawn, draws, tool):
    def call(arguments):
        return request_message("tools/call", {"name": tool, "arguments": arguments})

    schema, (example,) = TOOLS[tool], TOOLS[tool]["examples"]
    Claim(lambda: worlds.profiles).check_message(call(example))
    whole = drawn.values(schema, draws.seed, draws.examples)
    changed = drawn.variations(example, whole)
    shared = shared_arguments().keys()
    of_its_own = [each for each in changed if not each.keys() & shared]
    of_any_tool = [each for each in changed if each.keys() & shared]
    chosen = of_its_own + draws.sample(of_any_tool, tool) + draws.sample(whole, tool)

    for arguments in draws.each(chosen):
        if not is_claimed(worlds, call(arguments)):
            continue
        reply = drawn.post(tour.listener, tour.caller("reader"), "/mcp", call(arguments))

        result = verify_id(reply.response, 1).get("result")
        if result and not result.get("isError") and (why := misshapen_argument(schema, arguments)):
            raise WrongAnswer(f"a refusal, because {why}", repr(reply))


@requirement("read.register.documented-statuses", "read.revise.malformed-request")
@advisory("this project")
def test_the_claim_route_survives_any_body_and_refuses_malformed_ones(tour, drawn, draws):
    document = drawn.description().raw_schema
    schema = document["components"]["schemas"]["ClaimWrite"]
    content = document["paths"][ROUTE]["post"]["requestBody"]["content"]
    example = content["application/json"]["example"]
    changed = drawn.variations(example, drawn.values(schema, draws.seed, draws.examples))
    malformed = [each for each in changed if violations(schema, each)]
    well_formed = [each for each in changed if not violations(schema, each)]

    for number, body in enumerate(draws.each(malformed + draws.sample(well_formed, ROUTE))):
        # Under a key that has been used, the claim would not reach the store.
        fresh = {"dedup_key": f"k{number}"} if body.get("dedup_key") == example["dedup_key"] else {}
        reply = drawn.post(tour.listener, tour.caller("writer"), ROUTE, body | fresh)

        if reply.status == 200 and (errors := violations(schema, body)):
            raise WrongAnswer(f"a refusal, because {errors[0].message}", repr(reply))
