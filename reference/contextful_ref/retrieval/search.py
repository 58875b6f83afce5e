"""One ranked read, from checked arguments to the projection."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from contextful_ref.base.clock import DAY, format_instant
from contextful_ref.base.errors import InvalidArguments, Refusal
from contextful_ref.base.words import content_tokens, relevance_floor
from contextful_ref.inference import rerank
from contextful_ref.manifest.memory import CLAIMS
from contextful_ref.memory.evidence import Gate, served
from contextful_ref.memory.tables import shape_of
from contextful_ref.read.arguments import Arguments, strings
from contextful_ref.read.bounds import check_horizon, parse_bound
from contextful_ref.read.projection import Result, render
from contextful_ref.read.relation import Relation
from contextful_ref.read.session import Session
from contextful_ref.read.tool import blocks
from contextful_ref.retrieval import memory_ranking, ranking
from contextful_ref.retrieval.arm import Arm, Question
from contextful_ref.retrieval.filters import read_conditions
from contextful_ref.retrieval.meaning import query_vectors
from contextful_ref.retrieval.ranking import Calibration, Candidates

Hit = dict[str, Any]

# From a column of the answer to the stored column that fills it, if a table has that.
# spec: read.retrieve.reserved-columns-project-null
_CARRIED = {
    "_run_id": "_run_id",
    "_ingested_at": "_ingested_at",
    "_authored_by": "_authored_by",
    "_provenance": "_provenance",
    "_modality": "_modality",
    "_lang": "_lang",
    "_prompt_hash": "_prompt_hash",
    "_kind": "kind",
}
_JUDGED = ("_table", "_row", "_snippet", "_score", "_vscore", "_in_window", "_date_basis")
_SEPARATOR = " — "


def search(
    session: Session, arguments: Arguments, calibration: Calibration = ranking.reciprocal_rank
) -> Result:
    since, reranker = _since(session, arguments), None
    # spec: read.rank.rerank-opt-in
    if (name := arguments.get("rerank_with")) is not None:
        reranker = rerank.Reranker(session.reader.project, name, session.bounds.horizon)
    conditions = read_conditions(arguments.get("filter"), arguments.get("kinds"))
    touched = [session.stored(name) for name in _arm_names(session, arguments)]
    relations = [session.relation(stored) for stored in touched]
    limits = session.ceilings(touched)
    assert limits.rows is not None
    anchor = session.bounds.as_of.last if session.bounds.as_of else time.time_ns()
    tokens = content_tokens(arguments["query"])
    question = Question(tokens, conditions, limits.rows.value, since, anchor)
    gate = Gate(session, limits)
    # spec: read.retrieve.excluded-arm
    arms = [Arm(session, each, limits, question, gate) for each in relations if _has_rows(each)]

    report: dict[str, Any] = {}
    vectors = query_vectors(session, arguments, arms, report)
    parts = [
        arm.candidates(n, vector) for n, (arm, vector) in enumerate(zip(arms, vectors, strict=True))
    ]
    gathered = Candidates.joined(parts) if parts else ranking.none()
    kept = cleared = gathered
    # spec: read.retrieve.dedup-is-gated
    if (floor := relevance_floor(tokens, arguments.get("min_score"))) is not None:
        cleared = gathered.keep(ranking.clears_floor(gathered, floor))
        kept = cleared.keep(cleared.is_latest_copy)
    ranked = memory_ranking.in_order(arms, kept, calibration)
    wanted = max(question.limit, rerank.WINDOW if reranker else 0)
    hits = _hits(arms, kept.take(ranked[:wanted]))
    if reranker is not None:
        # spec: read.cache.reranker-key
        hits = _reranked(reranker, arguments["query"], hits)[: question.limit]
        report["reranker"] = reranker.identity
        session.check_deadline(limits)

    # spec: read.rank.retrieval-block
    report |= {
        "window": question.window,
        "floor": floor,
        "since": None if since is None else format_instant(since),
        "candidates_prefloor": len(gathered),
        "deduped": len(cleared) - len(kept),
        "candidates": len(kept),
        # spec: read.respond.match-count
        "matched": int(np.count_nonzero(kept.tokens_matched)),
        "padded": 0,
    }
    if any(arm.underfilled for arm in arms):
        report["underfilled"] = True
    beside = blocks(session, arguments, limits.rows, session.withheld(relations, limits))

    def with_report(delivered: int) -> dict[str, Any]:
        # spec: read.rank.delivered-counts
        counts = {
            "returned": delivered,
            "in_window": sum(h["_in_window"] for h in hits[:delivered]),
        }
        recalled = {}
        # spec: read.recall.recall-block-presence
        if any(
            shape_of(session.reader.project.manifest, each.name) == CLAIMS for each in relations
        ):
            sent = [hit["claim"] for hit in hits[:delivered] if hit["claim"]]
            recalled, session.claims = gate.block(sent), [each["claim_id"] for each in sent]
        # spec: read.rank.absent-block
        return {**beside(delivered), **recalled, "contextful.retrieval": report | counts}

    # spec: read.recall.evidence-omitted-column
    columns = [*_JUDGED, *_CARRIED, "evidence_omitted"]
    if session.bounds.horizon is not None:
        columns.remove("_ingested_at")
    # spec: read.rank.internal-score-stays-internal
    rows: list[Sequence[Any]] = [[hit.get(name) for name in columns] for hit in hits]
    # A further candidate stands in for the row that shows a cut; it is never sent.
    further = rows[-1:] or [[]] if len(ranked) > question.limit == len(rows) else []
    return render(columns, [*rows, *further], limits, with_report)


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
        session.named.update(unavailable)
        raise Refusal("RetrieveTableUnavailable", ", ".join(f"`{name}`" for name in unavailable))
    names = sorted(set(listed)) or session.table_names()
    # spec: read.retrieve.ranked-call
    return [name for name in names if name.startswith(arguments.get("prefix", ""))]


def _has_rows(relation: Relation) -> bool:
    return relation.stored.files.row_count > 0 and not relation.restriction.excluded


def _reranked(reranker: rerank.Reranker, query: str, hits: list[Hit]) -> list[Hit]:
    window = hits[: rerank.WINDOW]
    # spec: read.rank.rerank-input
    scores = reranker.scores(query, [hit["_snippet"] or "" for hit in window])
    # spec: read.rank.rerank
    order = sorted(range(len(window)), key=lambda n: (not window[n]["_in_window"], -scores[n]))
    return [window[n] for n in order] + hits[len(window) :]


def _hits(arms: list[Arm], chosen: Candidates) -> list[Hit]:
    """The chosen rows as the caller's relations show them, in order."""
    cells = {}
    for number in set(chosen.arm.tolist()):
        arm = arms[number]
        carried = (name for name in _CARRIED.values() if name in arm.roles.visible)
        columns = list(dict.fromkeys((*arm.roles.shown, *arm.roles.snippet, *carried)))
        cells[number] = arm.cells(chosen.place[chosen.arm == number], columns)
    hits = []
    judged = (chosen.arm, chosen.place, chosen.tokens_matched, chosen.cosine, chosen.in_window)
    for number, place, matched, cosine, in_window in zip(
        *(a.tolist() for a in judged), strict=True
    ):
        arm, row = arms[number], cells[number].get(place)
        if row is None:
            continue
        omitted = None
        if claim := memory_ranking.claim_at(arm, place):
            row["evidence"], omitted = served(claim["evidence"])
        pieces = [row[name] for name in arm.roles.snippet if row[name] is not None]
        hits.append(
            {
                "claim": claim,
                "evidence_omitted": omitted,
                "_table": arm.relation.name,
                "_row": {name: row[name] for name in arm.roles.shown},
                "_snippet": _SEPARATOR.join(pieces) if arm.roles.snippet else None,
                "_score": None if arm.roles.scores_null else matched,
                "_vscore": None if cosine != cosine else cosine,
                "_in_window": in_window,
                "_date_basis": arm.date_basis(place),
                **{name: row.get(stored) for name, stored in _CARRIED.items()},
            }
        )
    return hits
