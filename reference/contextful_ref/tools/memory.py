"""`memory.recall`, `memory.explain` and `memory.traverse`."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from contextful_ref.base.errors import InvalidArguments
from contextful_ref.manifest.memory import CLAIMS, EDGES, ENTITIES, INTERVAL, SHAPES
from contextful_ref.memory import traversal
from contextful_ref.memory.entities import directory_of
from contextful_ref.memory.evidence import Gate, served
from contextful_ref.memory.recall import COLUMNS, Clocks, recall
from contextful_ref.memory.tables import Record, Statements, among, rows_of, shaped
from contextful_ref.read.bounds import Bound, parse_bound
from contextful_ref.read.ceilings import Ceiling, Ceilings
from contextful_ref.read.projection import render, render_whole
from contextful_ref.read.relation import Relation
from contextful_ref.read.session import Session
from contextful_ref.tools.tool import (
    LIMIT,
    SHARED,
    Answer,
    Argument,
    Arguments,
    Tool,
    blocks,
    strings,
)

_EDGE_COLUMNS = (*SHAPES[EDGES], *INTERVAL)


def _with_clocks(session: Session, arguments: Arguments) -> tuple[Session, Clocks]:
    """Apply a memory tool's bounds, under their own names or those that other tools use."""
    bounds, given = session.bounds, {}
    for name, common in (("observed_at", "valid_as_of"), ("as_of_ingest", "as_of")):
        if name in arguments and common in arguments:
            raise InvalidArguments(f"`{name}` and `{common}` are one bound; give either")
        spelled = name if name in arguments else common
        if bound := parse_bound(spelled, arguments.get(spelled)):
            given[spelled] = bound
    observed = given.get("observed_at") or given.get("valid_as_of")
    # Validity is a claim's own; the tables that it cites need declare none.
    # spec: read.recall.keyed-clocks, read.traverse.clocks
    as_of = given.get("as_of_ingest") or bounds.as_of
    session = session.at(replace(bounds, as_of=as_of, valid_as_of=None))
    if bounds.available_as_of is not None:
        given["available_as_of"] = bounds.available_as_of
    # spec: read.horizon.recall-horizon, read.horizon.traverse-horizon
    present = time.time_ns() if bounds.horizon is None else bounds.horizon
    inclusive = {name: bound.inclusive for name, bound in given.items()}
    echo = {**{name: str(bound) for name, bound in given.items()}, "inclusive": inclusive}
    return session, Clocks(observed or Bound(present), {"contextful.bounds": echo} if given else {})


def recall_claims(session: Session, arguments: Arguments) -> Answer:
    session, clocks = _with_clocks(session, arguments)
    # spec: read.recall.keyed-not-claims
    claims = shaped(session, arguments["table"], CLAIMS, "MemoryRecallNotClaims")
    statements = Statements(session, session.ceilings([claims.stored]))
    return _recalled(statements, arguments, claims, [arguments["subject"]], clocks)


def _recalled(
    statements: Statements,
    arguments: Arguments,
    claims: Relation,
    subjects: list[str],
    clocks: Clocks,
) -> Answer:
    session, limits = statements.session, statements.limits
    found, gate = recall(statements, claims, subjects, clocks)
    fixed = session.withheld([claims], limits) | clocks.echo
    beside = blocks(session, arguments, limits.rows, fixed, sql="\n".join(statements.texts))
    rows = [[claim[name] for name in COLUMNS] for claim in found]
    result = render(
        COLUMNS, rows, limits, lambda sent: {**beside(sent), **gate.block(found[:sent])}
    )
    # spec: read.recall.usage-ledger
    delivered = [claim["claim_id"] for claim in found[: result.row_count]]
    return Answer(result, clocks.echo, claims=delivered)


def explain(session: Session, arguments: Arguments) -> Answer:
    session, clocks = _with_clocks(session, arguments)
    # spec: read.resolve-entity.card-not-entities
    entities = shaped(session, arguments["table"], ENTITIES, "MemoryExplainNotEntities")
    limits = session.ceilings([entities.stored])
    statements = Statements(session, limits)
    matches = directory_of(statements, entities).matches(arguments["reference"])
    entity = matches[0] if len(matches) == 1 else None
    card: dict[str, Any] = {
        # spec: read.resolve-entity.knowledge-card
        "entity": entity and entity._asdict(),
        # spec: read.resolve-entity.card-candidates
        "candidates": [] if entity else sorted(each.entity_id for each in matches),
    }
    row_count = int(entity is not None)
    delivered: Sequence[str] = ()
    # spec: read.resolve-entity.card-authorization
    if entity and "claims" in arguments and session.holds(arguments["claims"]):
        claims = shaped(session, arguments["claims"], CLAIMS, "MemoryRecallNotClaims")
        limits = session.ceilings([entities.stored, claims.stored])
        # spec: read.resolve-entity.card-claims
        subjects = [entity.entity_id, entity.name or entity.entity_id]
        inner = Statements(session, _less(limits, card))
        recalled = _recalled(inner, {}, claims, subjects, clocks)
        statements.texts += inner.texts
        card["claims"] = msgspec.Raw(recalled.result.payload)
        row_count += recalled.result.row_count
        delivered = recalled.claims
    fixed = session.withheld([entities], limits) | clocks.echo
    card |= blocks(session, arguments, None, fixed, sql="\n".join(statements.texts))(row_count)
    result = render_whole(card, limits.response_bytes)._replace(row_count=row_count)
    return Answer(result, clocks.echo, claims=delivered)


def _less(limits: Ceilings, card: dict[str, Any]) -> Ceilings:
    """The ceilings that are left for a card's claims."""
    if (budget := limits.response_bytes) is None:
        return limits
    left = budget.value - len(msgspec.json.encode(card | {"claims": 0}))
    return limits._replace(response_bytes=Ceiling(left, budget.source))


def traverse(session: Session, arguments: Arguments) -> Answer:
    session, clocks = _with_clocks(session, arguments)
    # One relation serves every hop, so all read the same state.
    # spec: read.traverse.call, read.traverse.engine
    edges = shaped(session, arguments["table"], EDGES, "MemoryTraverseNotEdges")
    limits = session.ceilings([edges.stored])
    types = traversal.walkable_types(session.manifest.relations, strings(arguments, "rel_types"))
    # spec: read.declare.relation-traits
    undirected = [each.name for each in types if each.direction == "undirected"]
    statements = Statements(session, limits)
    gate = Gate(statements)

    def edges_at(nodes: list[str]) -> Iterable[Record]:
        rows = f"FROM {rows_of(edges, _EDGE_COLUMNS)} WHERE"
        outward = f"{rows} {among('source_id', nodes)}"
        inward = f"{rows} {among('target_id', nodes)} AND {among('rel_type', undirected)}"
        followed = among("rel_type", [each.name for each in types])
        whole = "edge_id NOTNULL AND source_id NOTNULL AND target_id NOTNULL"
        # spec: read.traverse.fan-out
        order = "valid_from DESC NULLS LAST, edge_id"
        # spec: read.traverse.call
        wanted = f"{followed} AND {whole} AND {clocks.is_valid_sql}"
        sql = f"FROM ({outward} UNION {inward}) WHERE {wanted}"
        # spec: read.traverse.enforced-edges
        return gate.passing(statements.records(f"{sql} ORDER BY {order}", [edges]))

    walk = traversal.walk(arguments["seed"], arguments["hops"], undirected, edges_at)
    columns = (*_EDGE_COLUMNS, "hop")
    shown = (edge | {"evidence": served(edge["evidence"])[0]} for edge in walk.edges)
    fixed = session.withheld([edges], limits) | clocks.echo | {"edges_omitted": walk.omitted}
    beside = blocks(session, arguments, limits.rows, fixed, sql="\n".join(statements.texts))
    rows = [[edge[name] for name in columns] for edge in shown]
    return Answer(render(columns, rows, limits, beside), clocks.echo)


_CLOCKS = {
    "observed_at": Argument(
        "string", "The instant or date at which to judge validity; now by default."
    ),
    "as_of_ingest": Argument("string", "Read what had been committed by this instant or date."),
}

RECALL = Tool(
    "Recall the claims about one subject, the best-founded first. A claim is shown only if you can "
    "read every row that it cites.",
    {
        "table": Argument("string", "A claims table.", required=True),
        # spec: read.recall.keyed-arguments
        "subject": Argument("string", "The subject, spelled exactly.", required=True),
        **_CLOCKS,
        **LIMIT,
        **SHARED,
    },
    lambda _: recall_claims,
)

EXPLAIN = Tool(
    "Find the entity that a name or alias means and, given `claims`, what is believed of it. An "
    "ambiguous name gives `candidates`.",
    {
        "table": Argument("string", "An entities table.", required=True),
        "reference": Argument("string", "A name or an alias.", required=True),
        "claims": Argument("string", "A claims table to recall from."),
        **_CLOCKS,
        **SHARED,
    },
    lambda _: explain,
)

TRAVERSE = Tool(
    "Walk the edges around an entity, breadth first. If `edges_omitted` is not 0, the walk is "
    "incomplete. For owners and places, query `<table>__owners` or `<table>__closure` in SQL.",
    {
        "table": Argument("string", "An edges table.", required=True),
        "seed": Argument("string", "The id of the entity to start from.", required=True),
        "rel_types": Argument("array", "The relation types to follow; by default all walkable."),
        # spec: read.traverse.clocks
        "hops": Argument("integer", f"How far to go, {traversal.MAX_HOPS} at most.", default=1),
        **_CLOCKS,
        **LIMIT,
        **SHARED,
    },
    lambda _: traverse,
)
