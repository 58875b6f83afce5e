"""Predictions, the observations that settle them, and the labels that follow from both."""

from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec

from contextful_ref.base.clock import SECOND, format_instant, parse_instant, whole_microseconds
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.manifest.memory import CLAIMS, OUTCOMES, PREDICTIONS, SHAPES
from contextful_ref.memory import calibration
from contextful_ref.memory.recall import SAMPLE
from contextful_ref.memory.tables import Record, among, rows_of, tables_of_shape
from contextful_ref.memory.writer import Writer
from contextful_ref.read.bounds import parse_bound
from contextful_ref.read.relation import Relation

# spec: read.settle.statement-bound
MAX_STATEMENT_BYTES = 4096
# spec: read.settle.grace-window
GRACE_SECONDS = 86_400
LABEL_COLUMNS = (
    "prediction_id", "subject", "resolution_source", "verdict", "signal", "settling_citation",
    "lead_time_s",
)  # fmt: skip

_SOURCES = ("metric", "adjudicator", "manual")
Text = Annotated[str, msgspec.Meta(pattern=r"\S")]


class Registration(msgspec.Struct, forbid_unknown_fields=True):
    prediction_id: Text
    subject: Text
    predicted_at: str
    resolution_source: str
    horizon_secs: Annotated[int, msgspec.Meta(ge=0, le=2**32)] | None = None
    deadline_at: str | None = None
    watch: bool | None = None
    comparator: str | None = None
    statement: str | None = None
    metric: str | None = None


class Observation(msgspec.Struct, forbid_unknown_fields=True):
    prediction_id: str
    observed_at: str
    verdict: bool | None = None
    resolution_source: str | None = None
    signal: str | None = None
    settling_citation: str | None = None
    metric: str | None = None


def registration_row(text: str) -> Record:
    try:
        stated = msgspec.json.decode(text, type=Registration)
        predicted = parse_instant(stated.predicted_at)
        # spec: read.settle.deadline-date
        bound = parse_bound("deadline_at", stated.deadline_at)
    except (ValueError, ContextfulError) as error:
        raise _invalid(str(error)) from None
    forms = (stated.horizon_secs is not None, bound is not None, bool(stated.watch))
    is_metric = stated.resolution_source == "metric"
    # spec: read.settle.registration
    if sum(forms) != 1:
        raise _invalid("give exactly one of `horizon_secs`, `deadline_at` and `watch`")
    # spec: read.settle.registration
    if stated.resolution_source not in _SOURCES or is_metric != (stated.comparator is not None):
        raise _invalid(
            f"the source is one of {', '.join(_SOURCES)}; only `metric` has a comparator"
        )
    if len((stated.statement or "").encode()) > MAX_STATEMENT_BYTES:
        raise Refusal("OutcomeStatementTooLong", f"the limit is {MAX_STATEMENT_BYTES} bytes")
    # spec: read.settle.metric-reference
    if stated.metric is not None and not (is_metric and all(stated.metric.partition(":"))):
        raise Refusal("OutcomeMetricReferenceInvalid", "a `metric` source names `table:series`")
    # spec: read.declare.settlement-shapes
    deadline = None if stated.horizon_secs is None else predicted + stated.horizon_secs * SECOND
    deadline = bound.instant if bound else deadline
    # spec: read.settle.comparator-external
    row = {name: getattr(stated, name) for name in SHAPES[PREDICTIONS]}
    return row | {"predicted_at": _stored(predicted), "deadline_at": _stored(deadline)}


def predict(writer: Writer, table: str, row: Record) -> None:
    writer.require_shape(table, PREDICTIONS)
    writer.require("write", table)
    with writer.locked(table):
        earlier = _stored_row(writer, table, row)
        # spec: read.settle.registration-conflict
        if earlier is not None and earlier != row:
            raise Refusal("OutcomeRegistrationConflict", f"`{row['prediction_id']}` is registered")
        # spec: read.settle.restated-landing
        if earlier is None:
            # spec: read.settle.predict-verb
            writer.commit(table, [row])


def observe(writer: Writer, table: str, text: str) -> list[Record]:
    """Store an observation, and return its label if it has one."""
    writer.require_shape(table, OUTCOMES)
    writer.require("write", table)
    try:
        stated = msgspec.json.decode(text, type=Observation)
    except ValueError as error:
        raise ContextfulError(f"the observation is malformed: {error}") from None
    row = msgspec.structs.asdict(stated)
    row["observed_at"] = _stored(parse_instant(stated.observed_at))
    chosen = among("prediction_id", [stated.prediction_id])
    with writer.locked(table):
        predictions = tables_of_shape(writer.manifest, PREDICTIONS)[:1]
        registered = [each for name in predictions for each in writer.stored(name, chosen)]
        # spec: read.settle.prediction-unregistered
        if not registered:
            raise Refusal("OutcomePredictionUnregistered", f"`{stated.prediction_id}` is unknown")
        _check_source(registered[0], stated)
        earlier = _stored_row(writer, table, row)
        # spec: read.settle.outcome-settled
        if earlier and earlier != row and earlier["verdict"] is not None:
            raise Refusal("OutcomeAlreadySettled", f"`{stated.prediction_id}` has its verdict")
        # spec: read.settle.restated-landing, read.settle.observe-verb
        if earlier != row:
            writer.commit(table, [row])
    labels, relations = _labels(writer, table)
    return writer.records(f"FROM {labels} WHERE {chosen}", *relations) if relations else []


def calibration_report(writer: Writer, table: str) -> dict[str, Any]:
    writer.require_shape(table, CLAIMS)
    writer.require("read", table)
    outcomes = writer.manifest.memory[table].labels or ""
    if outcomes not in (shaped := tables_of_shape(writer.manifest, OUTCOMES)):
        outcomes = next(iter(shaped), "")
    labels, relations = _labels(writer, outcomes)
    pairs = []
    if relations and (claims := writer.relation(table)):
        # spec: read.settle.calibration-verb
        joined = f"{labels} JOIN {rows_of(claims, SHAPES[CLAIMS])} ON prediction_id = claim_id"
        sql = (
            f"SELECT predicate, confidence, verdict FROM {joined} WHERE {SAMPLE} ORDER BY claim_id"
        )
        pairs = writer.records(sql, claims, *relations)
    groups = [
        {"shape": CLAIMS, "predicate": predicate, **calibration.assess(samples)[0]}
        for predicate, samples in calibration.by_predicate(pairs).items()
    ]
    return {"joined": len(pairs), "groups": groups}


def _check_source(registered: Record, stated: Observation) -> None:
    has_verdict = stated.verdict is not None
    source, series = registered["resolution_source"], registered["metric"]
    # spec: read.settle.source-mismatch
    if has_verdict and stated.resolution_source != source:
        given = stated.resolution_source or "no source"
        raise Refusal("OutcomeSourceMismatch", f"registered as {source}, but settled by {given}")
    # spec: read.settle.source-mismatch
    if stated.metric != series and (has_verdict or stated.metric is not None):
        raise Refusal(
            "OutcomeSourceMismatch", f"the {source} is of `{series}`, not `{stated.metric}`"
        )
    # spec: read.settle.settling-citation
    if has_verdict and source != "metric" and not _is_web_address(stated.settling_citation):
        raise Refusal("OutcomeCitationMissing", f"a {source} verdict cites an http or https URL")


def _is_web_address(text: str | None) -> bool:
    try:
        address = urlsplit(text or "")
    except ValueError:
        return False
    return address.scheme in ("http", "https") and bool(address.hostname)


def _labels(writer: Writer, outcomes: str) -> tuple[str, list[Relation]]:
    """A subquery of the labels, and its relations; no relations if the reader lacks either."""
    names = [*tables_of_shape(writer.manifest, PREDICTIONS)[:1], outcomes]
    # spec: read.settle.label-join
    relations = [relation for name in names if (relation := writer.relation(name))]
    if len(relations) < 2:
        return "", []
    # spec: read.settle.grace-window
    in_time = f"observed_at BETWEEN predicted_at AND deadline_at + to_seconds({GRACE_SECONDS})"
    # spec: read.settle.unlabelled-outcomes
    independent = "signal IS DISTINCT FROM 'self-rated'"
    sql = f"""(
        SELECT prediction_id, subject, p.resolution_source, verdict, signal, settling_citation,
               epoch(observed_at) - epoch(predicted_at) AS lead_time_s
        FROM {rows_of(relations[0], SHAPES[PREDICTIONS])} AS p
        JOIN {rows_of(relations[1], SHAPES[OUTCOMES])} USING (prediction_id)
        WHERE {in_time} AND {independent})"""
    return sql, relations


def _stored_row(writer: Writer, table: str, row: Record) -> Record | None:
    """The row under the same id, even if the writer cannot read it, as it must not replace it."""
    found = writer.stored(table, among("prediction_id", [row["prediction_id"]]), unrestricted=True)
    if not found:
        return None
    cells = {name: found[0][name] for name in row}
    # The engine spells an instant in its own way, which must not count as a difference.
    instants = [name for name in cells if name.endswith("_at") and cells[name]]
    return cells | {name: _stored(parse_instant(cells[name])) for name in instants}


def _stored(instant: int | None) -> str | None:
    return None if instant is None else format_instant(whole_microseconds(instant))


def _invalid(problem: str) -> Refusal:
    return Refusal("OutcomeRegistrationInvalid", problem)
