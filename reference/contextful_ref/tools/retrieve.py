"""`corpus.retrieve`: the rows that best answer a question in plain words."""

import time
from typing import Any

from contextful_ref.base.clock import DAY
from contextful_ref.base.errors import InvalidArguments, Refusal
from contextful_ref.inference.rerank import Reranker
from contextful_ref.manifest.memory import CLAIMS
from contextful_ref.memory.tables import Record
from contextful_ref.read.bounds import check_horizon, parse_bound
from contextful_ref.read.projection import render
from contextful_ref.read.session import Session, asking_for
from contextful_ref.retrieval.question import Question, read_conditions
from contextful_ref.retrieval.search import COLUMNS, Hit, Retriever, search
from contextful_ref.tools.tool import Answer, Arguments, blocks, strings


def retrieve(session: Session, arguments: Arguments, retriever: Retriever) -> Answer:
    since, reranker = _since(session, arguments), None
    # spec: read.rank.rerank-opt-in
    if (name := arguments.get("rerank_with")) is not None:
        reranker = Reranker(retriever.project, name, session.bounds.horizon)
    conditions = read_conditions(arguments.get("filter"), arguments.get("kinds"))
    touched = [session.stored(name) for name in _arm_names(session, arguments)]
    relations = [session.relation(stored) for stored in touched]
    limits = session.ceilings(touched)
    assert limits.rows is not None
    question = Question(
        text=arguments["query"],
        conditions=conditions,
        limit=limits.rows.value,
        since=since,
        anchor=session.bounds.as_of.last if session.bounds.as_of else time.time_ns(),
        min_score=arguments.get("min_score"),
        embedding=arguments.get("query_embedding"),
        embedding_model=arguments.get("query_embedding_model"),
    )
    found = search(retriever, session, relations, limits, question, reranker)
    hits, report = found.hits, found.report
    beside = blocks(session, arguments, limits.rows, session.withheld(relations, limits))

    def with_report(delivered: int) -> dict[str, Any]:
        # spec: read.rank.delivered-counts
        counts = {
            "returned": delivered,
            "in_window": sum(h["_in_window"] for h in hits[:delivered]),
        }
        recalled = {}
        # spec: read.recall.recall-block-presence
        if any(session.manifest.shape_of(each.name) == CLAIMS for each in relations):
            recalled = found.gate.block(_claims(hits[:delivered]))
        # spec: read.rank.absent-block
        return {**beside(delivered), **recalled, "contextful.retrieval": report | counts}

    columns = list(COLUMNS)
    if session.bounds.horizon is not None:
        columns.remove("_ingested_at")
    # spec: read.rank.internal-score-stays-internal
    rows = [[hit.get(name) for name in columns] for hit in hits]
    if found.has_more and len(rows) == question.limit:
        # A row beyond the ceiling shows the cut. It is never sent, so a copy will do.
        rows.append(rows[-1] if rows else [])
    result = render(columns, rows, limits, with_report)
    delivered = [claim["claim_id"] for claim in _claims(hits[: result.row_count])]
    return Answer(result, session.bounds.echo(), claims=delivered)


def _claims(hits: list[Hit]) -> list[Record]:
    return [hit["claim"] for hit in hits if hit["claim"]]


def _since(session: Session, arguments: Arguments) -> int | None:
    bound = parse_bound("since", arguments.get("since"))
    if bound is None:
        return None
    # A timeframe opens as its day begins, where a bound would cover the day.
    # spec: read.retrieve.since
    since = bound.instant if bound.inclusive else bound.instant - DAY
    check_horizon("since", since, session.bounds.horizon)
    return since


def _arm_names(session: Session, arguments: Arguments) -> list[str]:
    listed = strings(arguments, "tables")
    if "tables" in arguments and not listed:
        raise InvalidArguments("`tables` must name one table or more")
    # spec: read.retrieve.table-list
    if unavailable := [name for name in dict.fromkeys(listed) if not session.holds(name)]:
        detail = ", ".join(f"`{name}`" for name in unavailable)
        with asking_for(unavailable):
            raise Refusal("RetrieveTableUnavailable", detail)
    names = sorted(set(listed)) or session.table_names()
    # spec: read.retrieve.ranked-call
    return [name for name in names if name.startswith(arguments.get("prefix", ""))]
