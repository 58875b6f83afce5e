"""`memory.recall`, `memory.explain` and `memory.traverse`."""

from collections.abc import Iterable
from typing import Any

import msgspec

from contextful_ref.manifest.memory import CLAIMS, EDGES, ENTITIES, INTERVAL, SHAPES
from contextful_ref.memory import traversal
from contextful_ref.memory.entities import directory_of
from contextful_ref.memory.evidence import Gate, served
from contextful_ref.memory.recall import COLUMNS, Clocks, recall, set_clocks
from contextful_ref.memory.tables import Record, among, records, rows_of, shaped
from contextful_ref.read.arguments import LIMIT, SHARED, Argument, Arguments, strings
from contextful_ref.read.ceilings import Ceiling, Ceilings
from contextful_ref.read.projection import Result, render, render_whole
from contextful_ref.read.relation import Relation
from contextful_ref.read.session import Session
from contextful_ref.read.tool import Tool, blocks

_EDGE_COLUMNS = (*SHAPES[EDGES], *INTERVAL)


def recall_claims(session: Session, arguments: Arguments) -> Result:
    clocks = set_clocks(session, arguments)
    # spec: read.recall.keyed-not-claims
    claims = shaped(session, arguments["table"], CLAIMS, "MemoryRecallNotClaims")
    limits = session.ceilings([claims.stored])
    return _recalled(session, arguments, claims, [arguments["subject"]], clocks, limits)


def _recalled(
    session: Session,
    arguments: Arguments,
    claims: Relation,
    subjects: list[str],
    clocks: Clocks,
    limits: Ceilings,
) -> Result:
    found, gate = recall(session, claims, subjects, clocks, limits)
    fixed = session.withheld([claims], limits) | clocks.echo
    beside = blocks(session, arguments, limits.rows, fixed, sql="\n".join(session.statements))
    rows = [[claim[name] for name in COLUMNS] for claim in found]
    result = render(
        COLUMNS, rows, limits, lambda sent: {**beside(sent), **gate.block(found[:sent])}
    )
    # spec: read.recall.usage-ledger
    session.claims = [claim["claim_id"] for claim in found[: result.row_count]]
    return result


def explain(session: Session, arguments: Arguments) -> Result:
    clocks = set_clocks(session, arguments)
    # spec: read.resolve-entity.card-not-entities
    entities = shaped(session, arguments["table"], ENTITIES, "MemoryExplainNotEntities")
    limits = session.ceilings([entities.stored])
    matches = directory_of(session, entities, limits).matches(arguments["reference"])
    entity = matches[0] if len(matches) == 1 else None
    card: dict[str, Any] = {
        # spec: read.resolve-entity.knowledge-card
        "entity": entity and entity._asdict(),
        # spec: read.resolve-entity.card-candidates
        "candidates": [] if entity else sorted(each.entity_id for each in matches),
    }
    row_count = int(entity is not None)
    # spec: read.resolve-entity.card-authorization
    if entity and "claims" in arguments and session.holds(arguments["claims"]):
        claims = shaped(session, arguments["claims"], CLAIMS, "MemoryRecallNotClaims")
        limits = session.ceilings([entities.stored, claims.stored])
        # spec: read.resolve-entity.card-claims
        subjects = [entity.entity_id, entity.name or entity.entity_id]
        inner = _recalled(session, {}, claims, subjects, clocks, _less(limits, card))
        card["claims"] = msgspec.Raw(inner.payload)
        row_count += inner.row_count
    fixed = session.withheld([entities], limits) | clocks.echo
    card |= blocks(session, arguments, None, fixed, sql="\n".join(session.statements))(row_count)
    return render_whole(card, limits.response_bytes)._replace(row_count=row_count)


def _less(limits: Ceilings, card: dict[str, Any]) -> Ceilings:
    """The ceilings that are left for a card's claims."""
    if (budget := limits.response_bytes) is None:
        return limits
    left = budget.value - len(msgspec.json.encode(card | {"claims": 0}))
    return limits._replace(response_bytes=Ceiling(left, budget.source))


def traverse(session: Session, arguments: Arguments) -> Result:
    clocks = set_clocks(session, arguments)
    # One relation serves every hop, so all read the same state.
    # spec: read.traverse.call, read.traverse.engine
    edges = shaped(session, arguments["table"], EDGES, "MemoryTraverseNotEdges")
    limits = session.ceilings([edges.stored])
    types = traversal.walkable_types(
        session.reader.project.manifest.relations, strings(arguments, "rel_types")
    )
    # spec: read.declare.relation-traits
    undirected = [each.name for each in types if each.direction == "undirected"]
    gate = Gate(session, limits)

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
        return gate.passing(records(session, f"{sql} ORDER BY {order}", [edges], limits))

    walk = traversal.walk(arguments["seed"], arguments["hops"], undirected, edges_at)
    columns = (*_EDGE_COLUMNS, "hop")
    shown = (edge | {"evidence": served(edge["evidence"])[0]} for edge in walk.edges)
    fixed = session.withheld([edges], limits) | clocks.echo | {"edges_omitted": walk.omitted}
    beside = blocks(session, arguments, limits.rows, fixed, sql="\n".join(session.statements))
    return render(columns, [[edge[name] for name in columns] for edge in shown], limits, beside)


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
    recall_claims,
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
    explain,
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
    traverse,
)
