"""Well-formed and malformed requests that schemathesis draws, and the description's verdicts."""

import json
from functools import cache

import requests
import schemathesis
from contextful_kit.paths import SPEC
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi import checks

from contextful_suite.checks.properties import for_all
from contextful_suite.harness.errors import WrongAnswer

JSON = "application/json"
# Not its check for any 5xx: a 503 is described, and a 500 fails for not being so.
_CHECKS = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]


def _config():
    return schemathesis.Config.from_dict({"generation": {"with-security-parameters": False}})


@cache
def description():
    return schemathesis.openapi.from_path(SPEC / "openapi.yaml", config=_config())


def cases(operation, seed, examples):
    """The boundary cases of the coverage phase, and then random ones in each mode."""
    modes, schema = list(schemathesis.GenerationMode), operation.schema
    schema.coverage_unexpected_methods_seen.clear()
    drawn = list(
        schema.iter_coverage_cases(
            operation, generation_modes=modes, generation_config=schema.config.generation
        )
    )
    for mode in modes:
        for_all(seed, operation.as_strategy(mode), examples=examples)(
            lambda case: drawn.append(case)
        )
    return drawn


@cache
def cases_by_path(seed, examples):
    operations = (result.ok() for result in description().get_all_operations())
    return {each.path: cases(each, seed, examples) for each in operations}


def values(schema, seed, examples):
    """The JSON values among the `cases` of a body that has this schema."""
    post = {"requestBody": {"required": True, "content": {JSON: {"schema": schema}}}}
    document = {**description().raw_schema, "paths": {"/": {"post": post}}, "components": {}}
    operation = schemathesis.openapi.from_dict(document, config=_config())["/"]["POST"]
    bodies = [case.body for case in cases(operation, seed, examples)]
    return _distinct(body for body in bodies if isinstance(body, dict | list | str | int | float))


def variations(example, drawn):
    """The example with one member of a drawn object put in, or one of its own taken out.

    Most drawn requests have several faults, and a server stops at the first."""
    objects = [_with_surrogates(example), *(each for each in drawn if isinstance(each, dict))]
    return _distinct(changed for each in objects for changed in _one_change_each(example, each))


def _with_surrogates(value):
    """JSON can spell a lone surrogate, though schemathesis draws none."""
    if isinstance(value, dict):
        return {name: _with_surrogates(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_with_surrogates(each) for each in value]
    return value + "\ud800" if isinstance(value, str) else value


def _one_change_each(example, drawn):
    for name in example.keys() - drawn.keys():
        yield {key: value for key, value in example.items() if key != name}
    for name, value in drawn.items():
        if isinstance(value, dict) and isinstance(example.get(name), dict):
            yield from ({**example, name: each} for each in _one_change_each(example[name], value))
        else:
            yield {**example, name: value}


def _distinct(items):
    """Each JSON value once, in an order that does not depend on the order given."""
    by_text = {json.dumps(item, sort_keys=True): item for item in items}
    return [by_text[text] for text in sorted(by_text)]


def send(listener, who, case):
    """Send a case through the harness, and check its reply against the description."""
    request = requests.Request(**case.as_transport_kwargs(base_url=listener.origin)).prepare()
    body = request.body.encode() if isinstance(request.body, str) else request.body or b""
    # Without those that the libraries add, which ask for compression and hold a random id.
    chosen = {"content-type", *map(str.lower, case.headers or {})}
    headers = {
        name: text.strip() for name, text in request.headers.items() if name.lower() in chosen
    }
    reply = listener.send(request.method, request.path_url, who, headers, body)
    if request.method != case.operation.method.upper():
        if reply.status != 405 or "allow" not in reply.headers:
            raise WrongAnswer("status 405 with `Allow`", repr(reply))
        return reply
    fields = {name: [value] for name, value in reply.headers.items()}
    response = schemathesis.Response(reply.status, fields, reply.body, request, 0, verify=False)
    try:
        case.validate_response(response, checks=_CHECKS)
    except FailureGroup as group:
        fault = f"{group.exceptions[0].title.lower()}, with {reply!r}"
        raise WrongAnswer("a response that openapi.yaml describes", fault) from None
    return reply


def post(listener, who, path, body):
    headers = {"Accept": f"{JSON}, text/event-stream"}
    case = description()[path]["POST"].Case(body=body, media_type=JSON, headers=headers)
    return send(listener, who, case)
