"""`contextful-kit guide`, and the argument schemas, against their sources and the reference."""

import json
import os
import re
import subprocess
import sys
from functools import cache

import pytest
import record_exchanges
import yaml
from contextful_kit import paths, spec
from contextful_kit.guide.document import EXCHANGES, outline, render
from contextful_kit.guide.excerpts import introduction, standalone
from contextful_kit.spec.arguments import tool_schemas
from contextful_suite.harness import claim
from contextful_suite.harness.world import Worlds
from jsonschema import Draft202012Validator

guide = cache(render)
# Digests, keys and ids, the real clock, and sizes that depend on the engine's version.
VARYING = re.compile(
    r'[0-9a-f-]{32,}|20(?!23|24)\d\d-[\d-]+T[\d:.]+Z|"(iat|exp|bytes|estimated_tokens)":\d+'
)


def listed_clauses(text):
    """Each clause's ID and marks, in the order printed."""
    part = text.partition("\n## Clauses")[2].partition("\n## Shapes")[0]
    for operation, step in re.findall(r"^### \d+\. `(.+?)`\n(.*?)^Check:", part, re.M | re.S):
        for subject, marks in re.findall(r"^- `([a-z0-9-]+)`(?: \((.+?)\))?: ", step, re.M):
            yield f"{operation}.{subject}", marks


@pytest.mark.parametrize("profile", spec.PROFILES)
def test_a_guide_has_each_clause_of_its_profile_once_with_the_binding_ones_first(profile):
    whole = spec.load()
    own = [each for each in whole if each.profile == profile and each.observed != "not-applicable"]

    listed = list(listed_clauses(guide(profile)))

    assert sorted(name for name, _ in listed) == sorted(each.id for each in own)
    assert {name for name, marks in listed if "advisory" in marks} == {
        each.id for each in own if not each.binding
    }
    places = [(outline().order.index(whole[n].operation), not whole[n].binding) for n, _ in listed]
    assert places == sorted(places)
    for each in own:
        assert standalone(each.statement) in guide(profile)
        assert standalone(each.advisory_note) in guide(profile)


@pytest.mark.parametrize("profile", spec.PROFILES)
def test_a_guide_has_no_pointer_or_link_that_needs_the_checkout(profile):
    assert re.findall(r"\{\{[a-z].*?\}\}|\]\([^)]*(?:\.md|#)[^)]*\)", guide(profile)) == []


def test_each_shape_and_each_introduction_is_in_some_guide():
    everything = "".join(map(guide, spec.PROFILES))
    whole = spec.load()
    files = paths.SPEC.glob("[0-9]*.md")
    shapes = "".join(file.read_text("utf-8").partition("\n## Shapes")[2] for file in files)
    applicable = {each.operation for each in whole if each.observed != "not-applicable"}
    openings = [introduction(whole.operations[o].file, o.partition(".")[2]) for o in applicable]

    wanted = [standalone(line) for line in shapes.splitlines() if not line.startswith("#")]

    assert [text for text in wanted + openings if text not in everything] == []


def test_a_guide_shows_a_request_of_each_step_that_its_profile_needs():
    needed = [(step, profile) for step in claim.STEPS for profile in claim.profiles_needing(step)]

    assert ("revoke", "http") in needed
    assert [pair for pair in needed if f'{{"step": "{pair[0]}"' not in guide(pair[1])] == []


def test_each_tool_and_each_route_has_an_exchange():
    routes = yaml.safe_load((paths.SPEC / "openapi.yaml").read_bytes())["paths"]

    for tool in tool_schemas():
        assert f"\n> {tool} " in guide(claim.TOOLS.get(tool, "sql"))
    for path, (method,) in routes.items():
        request = f"\n> {method.upper()} {path.format(run_id='r1')}\n"
        assert request in guide("http") + guide("memory")


def test_the_recorded_exchanges_are_what_the_reference_answers():
    for profile, text in record_exchanges.record().items():
        recorded = (EXCHANGES / f"{profile}.md").read_text("utf-8")

        assert VARYING.sub("...", text) == VARYING.sub("...", recorded), (
            "if the change is meant, run `python tools/record_exchanges.py`"
        )


def test_the_guide_verb_needs_neither_the_reference_nor_a_utf_8_locale(tmp_path):
    program = (
        "import sys; sys.modules.update(contextful_ref=None, subprocess=None);"
        "from contextful_kit.cli import main; sys.exit(main(['guide', 'memory']))"
    )
    variables = os.environ | {"PYTHONIOENCODING": "ascii"}

    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=variables)

    assert printed.decode() == guide("memory")


def outline_of(schema):
    """What both a published schema and a listed one say."""
    return {
        "required": set(schema["required"]),
        "additionalProperties": schema["additionalProperties"],
        "properties": {
            name: (each["type"], each.get("minimum"), each.get("items"))
            for name, each in schema["properties"].items()
        },
    }


def test_the_argument_schemas_agree_with_the_reference_s_tool_list():
    with record_exchanges.reference() as stage:
        listed = Worlds(stage).shared("office").caller("analyst").tools()

    assert {name: outline_of(tool["inputSchema"]) for name, tool in listed.items()} == {
        name: outline_of(schema) for name, schema in tool_schemas().items()
    }


@pytest.mark.parametrize("tool", tool_schemas())
def test_an_argument_schema_is_valid_and_admits_its_example(tool):
    schema = tool_schemas()[tool]
    file = paths.SPEC / "schemas" / "arguments" / f"{tool}.json"

    Draft202012Validator.check_schema(json.loads(file.read_bytes()))
    Draft202012Validator(schema).validate(schema["examples"][0])
    assert f"schemas/arguments/{tool}.json" in (paths.SPEC / "openapi.yaml").read_text("utf-8")
