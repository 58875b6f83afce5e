"""One ranked read, from the question to its hits."""

import math
from typing import Any, NamedTuple

import numpy as np

from contextful_ref.base.arrays import Positions
from contextful_ref.base.clock import format_instant
from contextful_ref.base.words import relevance_floor
from contextful_ref.inference import rerank
from contextful_ref.manifest.project import Project
from contextful_ref.memory.evidence import Gate, served
from contextful_ref.memory.tables import Statements
from contextful_ref.read.ceilings import Ceilings
from contextful_ref.read.relation import Relation
from contextful_ref.read.row_cache import RowCache
from contextful_ref.read.session import Session
from contextful_ref.read.sidecars import Sidecars
from contextful_ref.retrieval import ranking
from contextful_ref.retrieval.arm import Arm
from contextful_ref.retrieval.meaning import query_vectors
from contextful_ref.retrieval.question import Question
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
_COMPUTED = ("_table", "_row", "_snippet", "_score", "_vscore", "_in_window", "_date_basis")
_SEPARATOR = " — "
# spec: read.recall.evidence-omitted-column
COLUMNS = (*_COMPUTED, *_CARRIED, "evidence_omitted")


class Retriever(NamedTuple):
    """What ranked reads share: where models are found, their caches, and how scores are fused."""

    project: Project
    sidecars: Sidecars
    row_cache: RowCache
    calibration: Calibration = ranking.reciprocal_rank


class Found(NamedTuple):
    hits: list[Hit]
    has_more: bool
    report: dict[str, Any]
    gate: Gate


def search(
    retriever: Retriever,
    session: Session,
    relations: list[Relation],
    limits: Ceilings,
    question: Question,
    reranker: rerank.Reranker | None,
) -> Found:
    gate = Gate(Statements(session, limits))
    caches = retriever.sidecars, retriever.row_cache
    # spec: read.retrieve.excluded-arm
    arms = [
        Arm(session, each, limits, question, gate, *caches) for each in relations if _has_rows(each)
    ]
    report: dict[str, Any] = {}
    vectors = query_vectors(retriever.project, question, arms, report)
    parts = [
        arm.candidates(n, vector) for n, (arm, vector) in enumerate(zip(arms, vectors, strict=True))
    ]
    gathered = Candidates.joined(parts) if parts else ranking.none()
    kept = cleared = gathered
    # spec: read.retrieve.dedup-is-gated
    if (floor := relevance_floor(question.tokens, question.min_score)) is not None:
        cleared = gathered.keep(ranking.clears_floor(gathered, floor))
        kept = cleared.keep(cleared.is_latest_copy)
    ranked = _in_order(arms, kept, retriever.calibration)
    wanted = max(question.limit, rerank.WINDOW if reranker else 0)
    hits = _hits(arms, kept.take(ranked[:wanted]))
    if reranker is not None:
        # spec: read.cache.reranker-key
        hits = _reranked(reranker, question.text, hits)[: question.limit]
        report["reranker"] = reranker.identity
        session.check_deadline(limits)

    # spec: read.rank.retrieval-block
    report |= {
        "window": question.window,
        "floor": floor,
        "since": None if question.since is None else format_instant(question.since),
        "candidates_prefloor": len(gathered),
        "deduped": len(cleared) - len(kept),
        "candidates": len(kept),
        # spec: read.respond.match-count
        "matched": int(np.count_nonzero(kept.tokens_matched)),
        "padded": 0,
    }
    if any(arm.underfilled for arm in arms):
        report["underfilled"] = True
    return Found(hits, len(ranked) > question.limit, report, gate)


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
    for at in range(len(chosen)):
        number, place = chosen.arm.item(at), chosen.place.item(at)
        arm, row = arms[number], cells[number].get(place)
        if row is None:
            continue
        omitted = None
        if claim := arm.claim_at(place):
            row["evidence"], omitted = served(claim["evidence"])
        matched, cosine = chosen.tokens_matched.item(at), chosen.cosine.item(at)
        pieces = [row[name] for name in arm.roles.snippet if row[name] is not None]
        hits.append(
            {
                "claim": claim,
                "evidence_omitted": omitted,
                "_table": arm.relation.name,
                "_row": {name: row[name] for name in arm.roles.shown},
                "_snippet": _SEPARATOR.join(pieces) if arm.roles.snippet else None,
                "_score": None if arm.roles.scores_null else matched,
                "_vscore": None if math.isnan(cosine) else cosine,
                "_in_window": chosen.in_window.item(at),
                "_date_basis": arm.date_basis(place),
                **{name: row.get(stored) for name, stored in _CARRIED.items()},
            }
        )
    return hits


def _in_order(arms: list[Arm], candidates: Candidates, calibration: Calibration) -> Positions:
    """The order of `ranking`, with what claims add to it: decay and tiers."""
    weights, standings = np.ones(len(candidates)), np.full(len(candidates), -1)
    for number, arm in enumerate(arms):
        if arm.claims is not None:
            own = candidates.arm == number
            keys = arm.keys(candidates.place[own])
            weights[own], standings[own] = arm.claims.weights(keys), arm.claims.standings(keys)
    order = ranking.order(candidates, calibration, weights)
    if not any(arm.claims for arm in arms):
        return order
    # Claims change places among themselves, and leave other rows where they are.
    slots = np.flatnonzero(standings[order] >= 0)
    claims = order[slots]
    # spec: read.recall.tier-order
    order[slots] = claims[np.lexsort((standings[claims], ~candidates.in_window[claims]))]
    return order
