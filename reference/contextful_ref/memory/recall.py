"""Claims by subject: those valid at one instant, in order of standing, through the gate."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from contextful_ref.base.errors import InvalidArguments, Refusal
from contextful_ref.base.quoting import literal
from contextful_ref.manifest.memory import CLAIMS, SHAPES
from contextful_ref.memory import calibration
from contextful_ref.memory.claims import TIERS
from contextful_ref.memory.evidence import Gate, served
from contextful_ref.memory.tables import Record, among, records, rows_of
from contextful_ref.read.arguments import Arguments
from contextful_ref.read.bounds import Bound, parse_bound
from contextful_ref.read.ceilings import Ceilings
from contextful_ref.read.relation import Relation
from contextful_ref.read.session import Session
from contextful_ref.read.timeline import moment_sql

# spec: read.recall.keyed-columns
COLUMNS = (*SHAPES[CLAIMS], "evidence_omitted", "confidence_label")
SAMPLE = (
    "isfinite(confidence) AND confidence BETWEEN 0 AND 1 AND predicate NOTNULL AND verdict NOTNULL"
)


@dataclass(frozen=True)
class Clocks:
    observed_at: Bound
    echo: dict[str, Any]

    @property
    def is_valid_sql(self) -> str:
        at = moment_sql(self.observed_at)
        # spec: read.recall.keyed, read.recall.keyed-date, read.recall.keyed-history
        return (
            f"(valid_from IS NULL OR valid_from <= {at}) AND (valid_to IS NULL OR valid_to > {at})"
        )


def set_clocks(session: Session, arguments: Arguments) -> Clocks:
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
    session.bounds = replace(bounds, as_of=as_of, valid_as_of=None)
    if bounds.available_as_of is not None:
        given["available_as_of"] = bounds.available_as_of
    # spec: read.horizon.recall-horizon, read.horizon.traverse-horizon
    present = time.time_ns() if bounds.horizon is None else bounds.horizon
    inclusive = {name: bound.inclusive for name, bound in given.items()}
    echo = {**{name: str(bound) for name, bound in given.items()}, "inclusive": inclusive}
    session.own_echo = {"contextful.bounds": echo} if given else {}
    return Clocks(observed or Bound(present), session.own_echo)


def recall(
    session: Session, claims: Relation, subjects: list[str], clocks: Clocks, limits: Ceilings
) -> tuple[list[Record], Gate]:
    """The claims to send, and one more if the row ceiling leaves any out."""
    tiers = f"list_position([{', '.join(map(literal, TIERS))}], tier)"
    # spec: read.recall.keyed-order
    order = f"{tiers} NULLS LAST, valid_from DESC NULLS LAST, claim_id"
    # spec: read.recall.keyed
    chosen = f"{among('subject', subjects)} AND {clocks.is_valid_sql}"
    sql = f"FROM {rows_of(claims, SHAPES[CLAIMS])} WHERE {chosen} ORDER BY {order}"
    gate = Gate(session, limits)
    passing = gate.passing(records(session, sql, [claims], limits))
    # spec: read.recall.keyed-window
    found = list(islice(passing, limits.rows.value + 1 if limits.rows else None))
    return list(_as_served(found, _fits(session, claims, limits) if found else {})), gate


def _as_served(claims: list[Record], fits: dict[str, calibration.Fit]) -> Iterator[Record]:
    for claim in claims:
        evidence, omitted = served(claim["evidence"])
        fit = fits.get(claim["predicate"]) if isinstance(claim["confidence"], float) else None
        yield claim | {
            "evidence": evidence,
            "evidence_omitted": omitted,
            # spec: read.synthesize.confidence-calibration
            "confidence": fit(claim["confidence"]) if fit else claim["confidence"],
            # spec: read.recall.confidence-label
            "confidence_label": "calibrated" if fit else "uncalibrated",
        }


def _fits(session: Session, claims: Relation, limits: Ceilings) -> dict[str, calibration.Fit]:
    name = session.reader.project.manifest.memory[claims.name].labels
    # spec: read.recall.confidence-label
    if name is None or not session.holds(name):
        return {}
    try:
        labels = session.relation(session.stored(name))
    except Refusal as refusal:
        if refusal.identifier != "StoreAvailableTimeUndeclared":
            raise
        return {}

    def fit() -> dict[str, calibration.Fit]:
        settled = rows_of(labels, ("prediction_id", "verdict", "_ingested_at"))
        settled = f"(SELECT * REPLACE (TRY_CAST(verdict AS BOOLEAN) AS verdict) FROM {settled})"
        sql = (
            f"SELECT predicate, confidence, verdict FROM {settled} "
            f"JOIN {rows_of(claims, SHAPES[CLAIMS])} ON CAST(prediction_id AS VARCHAR) = claim_id "
            f"WHERE {SAMPLE} ORDER BY _ingested_at, claim_id"
        )
        groups = calibration.by_predicate(records(session, sql, [claims, labels], limits))
        assessed = ((predicate, calibration.assess(each)[1]) for predicate, each in groups.items())
        return {predicate: fit for predicate, fit in assessed if fit}

    return session.reader.memo.get("fits", [claims, labels], fit)
