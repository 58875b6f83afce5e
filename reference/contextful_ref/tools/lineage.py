"""`context.lineage`: which tables, models and steps feed one another, within a session."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from contextful_ref.manifest.blocks import Manifest
from contextful_ref.models import graph
from contextful_ref.read import guard
from contextful_ref.read.as_of_join import Parser
from contextful_ref.read.projection import render_whole
from contextful_ref.read.relation import Relations
from contextful_ref.read.session import Session, asking_for
from contextful_ref.tools.tool import SHARED, Answer, Argument, Arguments, Tool, blocks

Edge = tuple[str, str]


class Step(NamedTuple):
    kind: str
    inputs: list[str]
    output: str

    @property
    def id(self) -> str:
        return f"{self.kind}:{self.output}"


def lineage(session: Session, arguments: Arguments, every_step: Iterable[Step]) -> Answer:
    session = session.at(session.bounds.for_listing())
    manifest = session.manifest
    models = {name for name in manifest.models if session.credential.allows("read", name)}
    tables = {*session.table_names(), *models}
    steps = list(every_step)
    # spec: read.lineage.table-argument
    if "table" in arguments:
        if arguments["table"] not in tables:
            raise guard.unknown_relation(arguments["table"])
        # The walk stays among the caller's tables, since a path through another would reveal it.
        links = [(name, step.output) for step in steps for name in step.inputs]
        links = [link for link in links if tables.issuperset(link)]
        reversed_links = [(target, source) for source, target in links]
        related = _reach(arguments["table"], links) | _reach(arguments["table"], reversed_links)
        steps = [step for step in steps if related.intersection([step.output, *step.inputs])]
    else:
        related = tables

    # spec: read.lineage.withheld-count
    withheld = {name for step in steps for name in (*step.inputs, step.output)} - tables
    # spec: read.lineage.withheld-count
    shown = [step for step in steps if step.output in related]
    # spec: read.lineage.call
    edges = [(name, step.id) for step in shown for name in step.inputs if name in related]
    edges += [(step.id, step.output) for step in shown]
    # spec: read.lineage.payload
    nodes = [
        {"id": name, "kind": "model" if name in models else "table"} for name in sorted(related)
    ]
    nodes += [{"id": step.id, "kind": "step", "step": step.kind} for step in shown]
    answer = {
        "nodes": nodes,
        "edges": [{"from": source, "to": target} for source, target in edges],
        "withheld": len(withheld),
        **blocks(session, arguments, None)(len(nodes)),
    }
    with asking_for(related):
        result = render_whole(answer, session.ceilings([]).response_bytes)
    return Answer(result, session.bounds.echo(), related)


def _steps(manifest: Manifest, relations: Relations, parse: Parser) -> Iterator[Step]:
    """Every step of the project, whoever may see it."""
    known = graph.known_names(manifest, relations)
    for model in manifest.models.values():
        yield Step("build", graph.inputs_of(parse(model.sql), manifest, known), model.id)
    passes = [job for job in manifest.jobs if job.kind == "synthesize"]
    for target in dict.fromkeys(job.target for job in passes if job.target):
        sources = {job.source for job in passes if job.source and job.target == target}
        yield Step("synthesize", sorted(sources), target)


def _reach(start: str, links: list[Edge]) -> set[str]:
    reached, pending = set[str](), {start}
    while pending:
        reached |= pending
        pending = {target for source, target in links if source in pending} - reached
    return reached


LINEAGE = Tool(
    "Show which tables and models feed one another, and through which steps. Tables that you may "
    "not read are only counted, in `withheld`.",
    {"table": Argument("string", "Keep only what feeds this table or is fed by it."), **SHARED},
    lambda reader: partial(
        lineage, every_step=_steps(reader.project.manifest, reader.relations, reader.parse)
    ),
)
