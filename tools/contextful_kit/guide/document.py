"""Lays out a profile's guide. `outline.toml` chooses and orders; every fact has its own source."""

import tomllib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from contextful_kit import paths, spec
from contextful_kit.guide.excerpts import introduction, section, standalone, title
from contextful_kit.problems import read_text
from contextful_kit.spec.arguments import Schema, shared_arguments, tool_schemas

EXCHANGES = Path(__file__).with_name("exchanges")


class Contents(msgspec.Struct, forbid_unknown_fields=True):
    """What a profile's guide holds beside its clauses."""

    driver: list[str]
    shapes: list[str]
    tools: list[str] = []
    not_introduced: list[str] = []


class Outline(msgspec.Struct, forbid_unknown_fields=True):
    order: list[str]
    profiles: dict[str, Contents]


def outline() -> Outline:
    text = read_text(Path(__file__).with_name("outline.toml"))
    return msgspec.convert(tomllib.loads(text), Outline)


def render(profile: str) -> str:
    plan = outline()
    contents = plan.profiles[profile]
    clauses = [
        each
        for each in spec.load()
        if each.profile == profile and each.observed != "not-applicable"
    ]
    blocks = [
        *_opening(profile, clauses),
        "## Driver steps",
        *_excerpts(paths.DOCS, [f"driver.md > {title}" for title in contents.driver]),
        "## Clauses, in the order in which to build them",
        *_steps(clauses, plan.order, contents.not_introduced),
        "## Shapes",
        *_arguments(contents.tools),
        *_excerpts(paths.SPEC, contents.shapes),
        "## Exchanges, recorded from the reference",
        read_text(EXCHANGES / f"{profile}.md").strip(),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _opening(profile: str, clauses: list[spec.Requirement]) -> Iterator[str]:
    binding = sum(each.binding for each in clauses)
    version = read_text(paths.SPEC / "VERSION").strip()
    yield f"# Implementing the `{profile}` profile"
    yield (
        f"Spec {version} gives this profile {binding} binding clauses and "
        f"{len(clauses) - binding} advisory ones."
        + (
            ""
            if profile == "sql"
            else " It stands on `sql`: build `contextful-kit guide sql` first."
        )
    )
    yield (
        "Write the driver steps, and try them with `contextful-kit doctor`. Then take the clauses "
        "a step at a time. `contextful-kit show ID` gives a clause's reason, source and checks. "
        f"The JSON Schemas and `openapi.yaml` are in `{paths.SPEC}`."
    )
    yield (
        "| Mark | Meaning |\n| --- | --- |\n"
        "| advisory | Is reported, and fails only a `--strict` run. An `Advisory:` remark that "
        "loosens its clause is an exception that you may take. |\n"
        "| with ... | Counts only if you also have that transport, feature or profile, whose "
        "own guide has the shapes. |\n"
        "| inspection | No test can judge it. |"
    )


def _steps(clauses: list[spec.Requirement], order: list[str], bare: list[str]) -> Iterator[str]:
    operations = sorted({each.operation for each in clauses}, key=order.index)
    for number, operation in enumerate(operations, 1):
        own = [each for each in clauses if each.operation == operation]
        yield f"### {number}. `{operation}`"
        if operation not in bare:
            yield introduction(own[0].file, operation.partition(".")[2])
        yield "\n".join(map(_clause, sorted(own, key=lambda each: not each.binding)))
        yield f"Check: `contextful-kit run --profile {own[0].profile} --only '{operation}.*'`"


def _clause(clause: spec.Requirement) -> str:
    marks = [
        *([] if clause.binding else ["advisory"]),
        *([f"with {' and '.join(clause.needs)}"] if clause.needs else []),
        *([] if clause.observable else [clause.observed]),
    ]
    marked = f" ({'; '.join(marks)})" if marks else ""
    note = f" Advisory: {clause.advisory_note}" if clause.advisory_note else ""
    return standalone(f"- `{clause.id.rpartition('.')[2]}`{marked}: {clause.statement}{note}")


def _excerpts(folder: Path, places: list[str]) -> Iterator[str]:
    for place in places:
        name, *path = place.split(" > ")
        yield f"### {title(folder / name) if path[-1] == 'Shapes' else path[-1]} ({name})"
        yield section(folder / name, path)


def _arguments(tools: list[str]) -> Iterator[str]:
    schemas, shared = tool_schemas(), shared_arguments()
    for tool in tools:
        schema = schemas[tool]
        rows = [
            f"| `{name}`{' (required)' * (name in schema['required'])} | {_type(each)} "
            f"| {each['description']} |"
            for name, each in schema["properties"].items()
            if name not in shared
        ]
        taken = [f"`{name}`" for name in shared if name in schema["properties"]]
        which = "all" if len(taken) == len(shared) else " and ".join(taken)
        yield f"### `{tool}` (schemas/arguments/{tool}.json)"
        yield f"{schema['description']} Of the shared arguments it takes {which}."
        if rows:
            yield "\n".join(["| Argument | Type | Meaning |", "| --- | --- | --- |", *rows])


def _type(schema: Schema) -> str:
    if schema["type"] == "array":
        return f"list of {schema['items']['type']}s"
    return "count" if schema["type"] == "integer" else str(schema["type"])
