"""`context.lineage`: which tables, models and steps feed one another, within a session."""

from collections.abc import Iterator
from typing import NamedTuple

from contextful_ref.models import graph
from contextful_ref.read import guard
from contextful_ref.read.arguments import SHARED, Argument, Arguments
from contextful_ref.read.projection import Result, render_whole
from contextful_ref.read.session import Session
from contextful_ref.read.tool import Tool, blocks

Edge = tuple[str, str]


class Step(NamedTuple):
    kind: str
    inputs: list[str]
    output: str

    @property
    def id(self) -> str:
        return f"{self.kind}:{self.output}"


def lineage(session: Session, arguments: Arguments) -> Result:
    session.bounds = session.bounds.for_listing()
    manifest = session.reader.project.manifest
    models = {name for name in manifest.models if session.credential.allows("read", name)}
    tables = {*session.table_names(), *models}
    steps = list(_steps(session))
    # spec: read.lineage.table-argument
    if "table" in arguments:
        if arguments["table"] not in tables:
            raise guard.unknown_relation(arguments["table"])
        # The walk stays among the caller's tables, since a path through another would reveal it.
        links = [(name, step.output) for step in steps for name in step.inputs]
        links = [link for link in links if tables.issuperset(link)]
        kin = _reach(arguments["table"], links) | _reach(
            arguments["table"], [(b, a) for a, b in links]
        )
        steps = [step for step in steps if kin.intersection([step.output, *step.inputs])]
    else:
        kin = tables

    # spec: read.lineage.withheld-count
    withheld = {name for step in steps for name in (*step.inputs, step.output)} - tables
    # spec: read.lineage.withheld-count
    shown = [step for step in steps if step.output in kin]
    # spec: read.lineage.call
    edges = [(name, step.id) for step in shown for name in step.inputs if name in kin]
    edges += [(step.id, step.output) for step in shown]
    # spec: read.lineage.payload
    nodes = [{"id": name, "kind": "model" if name in models else "table"} for name in sorted(kin)]
    nodes += [{"id": step.id, "kind": "step", "step": step.kind} for step in shown]
    session.named.update(kin)
    answer = {
        "nodes": nodes,
        "edges": [{"from": source, "to": target} for source, target in edges],
        "withheld": len(withheld),
        **blocks(session, arguments, None)(len(nodes)),
    }
    return render_whole(answer, session.ceilings([]).response_bytes)


def _steps(session: Session) -> Iterator[Step]:
    manifest = session.reader.project.manifest
    known = graph.known_names(manifest, session.reader.relations)
    for model in manifest.models.values():
        yield Step(
            "build", graph.inputs_of(session.reader.parse(model.sql), manifest, known), model.id
        )
    passes = [job for job in manifest.jobs if job.kind == "synthesize"]
    for target in dict.fromkeys(job.target for job in passes if job.target):
        sources = {job.source for job in passes if job.source and job.target == target}
        yield Step("synthesize", sorted(sources), target)


def _reach(start: str, links: list[Edge]) -> set[str]:
    reached, frontier = set[str](), {start}
    while frontier:
        reached |= frontier
        frontier = {target for source, target in links if source in frontier} - reached
    return reached


LINEAGE = Tool(
    "Show which tables and models feed one another, and through which steps. Tables that you may "
    "not read are only counted, in `withheld`.",
    {"table": Argument("string", "Keep only what feeds this table or is fed by it."), **SHARED},
    lineage,
)
