"""Claims by subject: those valid at one instant, in order of standing, through the gate."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from contextful_ref.base.errors import Refusal
from contextful_ref.base.quoting import literal
from contextful_ref.manifest.memory import CLAIMS, SHAPES
from contextful_ref.memory import calibration
from contextful_ref.memory.claims import TIERS
from contextful_ref.memory.evidence import Gate, served
from contextful_ref.memory.tables import Record, Statements, among, rows_of
from contextful_ref.read.bounds import Bound
from contextful_ref.read.relation import Relation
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


def recall(
    statements: Statements, claims: Relation, subjects: list[str], clocks: Clocks
) -> tuple[list[Record], Gate]:
    """The claims to send, and one more if the row ceiling leaves any out."""
    tiers = f"list_position([{', '.join(map(literal, TIERS))}], tier)"
    # spec: read.recall.keyed-order
    order = f"{tiers} NULLS LAST, valid_from DESC NULLS LAST, claim_id"
    # spec: read.recall.keyed
    chosen = f"{among('subject', subjects)} AND {clocks.is_valid_sql}"
    sql = f"FROM {rows_of(claims, SHAPES[CLAIMS])} WHERE {chosen} ORDER BY {order}"
    gate, limits = Gate(statements), statements.limits
    passing = gate.passing(statements.records(sql, [claims]))
    # spec: read.recall.keyed-window
    found = list(islice(passing, limits.rows.value + 1 if limits.rows else None))
    return list(_as_served(found, _fits(statements, claims) if found else {})), gate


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


def _fits(statements: Statements, claims: Relation) -> dict[str, calibration.Fit]:
    session = statements.session
    name = session.manifest.memory[claims.name].labels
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
        groups = calibration.by_predicate(statements.records(sql, [claims, labels]))
        assessed = ((predicate, calibration.assess(each)[1]) for predicate, each in groups.items())
        return {predicate: fit for predicate, fit in assessed if fit}

    return session.cached("fits", [claims, labels], fit)
