"""`context.reference`: whether a cited row can still be read, and if not, why."""

from functools import partial

from contextful_ref.base.errors import InvalidArguments
from contextful_ref.base.quoting import identifier
from contextful_ref.frontier.verification import Frontier
from contextful_ref.read.projection import render
from contextful_ref.read.relation import Relation
from contextful_ref.read.session import Session, asking_for
from contextful_ref.store import request_ledger
from contextful_ref.tools.tool import SHARED, Answer, Argument, Arguments, Tool, blocks


def resolve(session: Session, arguments: Arguments, frontier: Frontier) -> Answer:
    name, run, seq = arguments["table"], arguments["run"], arguments["seq"]
    with asking_for([name]):
        # spec: read.reference.admission
        stored = session.stored(name)
        if name.endswith(request_ledger.SUFFIX):
            raise InvalidArguments("the rows of a request ledger cannot be cited")
    relation, limits = session.relation(stored), session.ceilings([stored])
    # spec: read.reference.call
    sql = f"SELECT 1 FROM {identifier(name)} WHERE _run_id = $run AND _row_seq = $seq LIMIT 1"
    # spec: read.reference.admission
    found = session.fetch(sql, [relation], limits._replace(rows=None), {"run": run, "seq": seq})
    # spec: read.reference.available-verdict
    if found.rows and not relation.restriction.altered:
        reason = "available"
    # spec: read.reference.index-visibility
    elif _is_restricted(session, relation):
        reason = "unreadable"
    else:
        # spec: read.reference.erased-verdict
        reason = "erased" if frontier.lists(name, run, seq) else "missing"
    beside = blocks(session, arguments, limits.rows, sql=sql)
    # spec: read.reference.call
    result = render(["available", "reason"], [(reason == "available", reason)], limits, beside)
    return Answer(result, session.bounds.echo())


def _is_restricted(session: Session, relation: Relation) -> bool:
    restriction = relation.restriction
    return bool(
        session.closed_to_owner_reads(relation.stored)
        or restriction.excluded
        or restriction.hides_rows
        or restriction.replacements
        # The index would tell of rows that lay beyond the horizon.
        or session.bounds.horizon is not None
        # An emptied table has no restriction to show for its policy.
        or (not relation.stored.state.has_rows and _declares_restriction(relation))
    )


def _declares_restriction(relation: Relation) -> bool:
    policy = relation.stored.table.policy
    return bool(policy.columns or policy.zone.column)


REFERENCE = Tool(
    "Tell whether one cited row is `available`, `erased`, `missing`, or `unreadable` to you. "
    "No cell of the row is returned.",
    {
        "table": Argument("string", "The cited table.", required=True),
        "run": Argument("string", "The row's _run_id.", required=True),
        "seq": Argument("integer", "The row's _row_seq, as a number.", required=True),
        **SHARED,
    },
    lambda reader: partial(resolve, frontier=reader.frontier),
)
