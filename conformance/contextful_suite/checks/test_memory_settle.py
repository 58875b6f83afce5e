"""read.settle: predictions, the observations that settle them, and the calibration report."""

import pytest

from contextful_suite import advisory, requirement
from contextful_suite.checks.remembered import (
    CLAIM_TYPES,
    CLAIMS,
    OUTCOMES,
    PREDICTIONS,
    claim_row,
    shaped,
)

START, DEADLINE = "2024-01-01T00:00:00Z", "2024-01-02T00:00:00Z"
PAGE = "https://example.org/result"
METRIC = {"resolution_source": "metric", "comparator": "> 0", "metric": "prices:acme"}
INSTANTS = dict.fromkeys(("predicted_at", "deadline_at"), "timestamp")


def without_nulls(members):
    return {name: value for name, value in members.items() if value is not None}


def registration(id="p1", **members):
    stated = {"prediction_id": id, "subject": "acme", "predicted_at": START}
    return without_nulls(
        {**stated, "deadline_at": DEADLINE, "resolution_source": "manual", **members}
    )


def observation(id="p1", **members):
    stated = {"prediction_id": id, "observed_at": DEADLINE, "verdict": True}
    return without_nulls(
        {**stated, "resolution_source": "manual", "settling_citation": PAGE, **members}
    )


class Desk:
    """A project with the three tables, and a writer's credential."""

    def __init__(self, cli):
        self.cli = cli
        cli.declare(
            table=[shaped(CLAIMS), shaped(PREDICTIONS, "predictions"), shaped(OUTCOMES, "outcomes")]
        )
        self.token = cli.mint(action=["read", "write"], on_behalf_of="user://forecaster")

    def predict(self, id="p1", **members):
        stated = registration(id, **members)
        return self.cli.memory(self.token, "predict", into=PREDICTIONS, registration=stated)

    def refused_prediction(self, id="p1", **members):
        options = {"into": PREDICTIONS, "registration": registration(id, **members)}
        return self.cli.memory_refusal(self.token, "predict", **options).identifiers

    def observe(self, id="p1", **members):
        """The label rows."""
        stated = observation(id, **members)
        table = self.cli.memory(self.token, "observe", into=OUTCOMES, observation=stated).json
        return [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]

    def refused_observation(self, id="p1", token=None, **members):
        options = {"into": OUTCOMES, "observation": observation(id, **members)}
        return self.cli.memory_refusal(token or self.token, "observe", **options)

    def stored(self, table, cells):
        return self.cli.query(f'SELECT {cells} FROM "{table}" ORDER BY prediction_id').rows

    def settle(self, samples):
        """Land a claim, a prediction and an outcome for each (predicate, confidence, verdict)."""
        numbered = {f"c{n:02}": sample for n, sample in enumerate(samples)}
        claims = [claim_row(id, predicate=p, confidence=c) for id, (p, c, _) in numbered.items()]
        outcomes = [{**observation(id), "verdict": v} for id, (_, _, v) in numbered.items()]
        self.cli.land(CLAIMS, claims, types=CLAIM_TYPES)
        self.cli.land(PREDICTIONS, map(registration, [*numbered, "unclaimed"]), types=INSTANTS)
        outcomes.append(observation("unclaimed"))
        self.cli.land(OUTCOMES, outcomes, types={"observed_at": "timestamp"})

    def report(self, token=None):
        return self.cli.memory(token or self.token, "calibration", table=CLAIMS, json=True).json


@pytest.fixture
def desk(cli):
    return Desk(cli)


@requirement("read.settle.registration#1,2,3")
def test_a_registration_has_one_term_and_one_source(desk):
    for fault in (
        {"horizon_secs": 60},
        {"watch": True},
        {"deadline_at": None},
        {"deadline_at": None, "horizon_secs": 60, "watch": True},
        {"resolution_source": "oracle"},
        {"resolution_source": "metric"},
        {"comparator": "> 0"},
    ):
        assert "OutcomeRegistrationInvalid" in desk.refused_prediction(**fault)

    desk.predict("p1", deadline_at=None, horizon_secs=60, resolution_source="adjudicator")
    desk.predict("p2", deadline_at=None, watch=True, **METRIC)
    assert desk.stored(PREDICTIONS, "prediction_id") == [["p1"], ["p2"]]


@requirement("read.settle.comparator-external#1,2")
def test_a_comparator_is_kept_as_text_and_settles_nothing(desk):
    stated = {**METRIC, "comparator": "  1 = 1 OR (( "}
    desk.predict(**stated)

    labels = desk.observe(verdict=None, resolution_source="metric", metric=METRIC["metric"])

    assert desk.stored(PREDICTIONS, "comparator") == [[stated["comparator"]]]
    assert [label for label in labels if label["verdict"] is not None] == []
    settled = desk.observe(verdict=False, resolution_source="metric", metric=METRIC["metric"])
    assert [label["verdict"] for label in settled] == [False]


@requirement("read.settle.predict-verb")
def test_a_registration_is_stored_and_can_be_settled(desk):
    desk.predict()

    assert desk.stored(PREDICTIONS, "prediction_id, subject") == [["p1", "acme"]]
    assert len(desk.observe()) == 1


@requirement("read.settle.predict-verb")
@advisory("upstream code")
def test_predicting_needs_write_and_prints_the_id(desk):
    options = {"into": PREDICTIONS, "registration": registration("p0")}
    desk.cli.memory_refusal(desk.cli.mint(), "predict", **options)

    assert "prediction_id: p1" in desk.predict().lines


@requirement("read.settle.statement-bound#1,2")
def test_a_statement_has_4096_bytes_and_is_part_of_the_registration(desk):
    assert "OutcomeStatementTooLong" in desk.refused_prediction(statement="é" * 2048 + "x")

    desk.predict(statement="é" * 2048)
    assert "OutcomeRegistrationConflict" in desk.refused_prediction(statement="other")


@requirement("read.settle.metric-reference#1,2")
def test_only_a_metric_names_a_series_with_both_its_parts(desk):
    faults = [{**METRIC, "metric": each} for each in ("prices", ":acme", "prices:")]

    for fault in (*faults, {"metric": "prices:acme"}):
        assert "OutcomeMetricReferenceInvalid" in desk.refused_prediction(**fault)
    desk.predict(**METRIC)


@requirement("read.settle.deadline-date#1,2")
def test_a_date_is_the_midnight_that_ends_it(desk):
    desk.predict(deadline_at="2024-01-01")

    assert desk.stored(PREDICTIONS, f"deadline_at = TIMESTAMPTZ '{DEADLINE}'") == [[True]]
    desk.predict(deadline_at=DEADLINE)


@requirement("read.settle.registration-conflict")
def test_an_id_cannot_be_registered_differently(desk):
    desk.predict()

    for change in ({"subject": "other"}, {"deadline_at": "2024-01-03T00:00:00Z"}):
        assert "OutcomeRegistrationConflict" in desk.refused_prediction(**change)
    assert desk.stored(PREDICTIONS, "subject") == [["acme"]]


@requirement("read.settle.observe-verb")
def test_an_observation_is_stored_and_its_label_printed(desk):
    desk.predict("p1")
    desk.predict("p2")
    desk.observe("p1")

    (label,) = desk.observe("p2", verdict=False)

    assert (label["prediction_id"], label["subject"], label["verdict"]) == ("p2", "acme", False)
    assert desk.stored(OUTCOMES, "prediction_id, verdict") == [["p1", True], ["p2", False]]


@requirement("read.settle.prediction-unregistered")
def test_an_absent_or_unreadable_prediction_cannot_be_observed(desk):
    desk.predict()
    blind = desk.cli.mint(action=["read", "write"], table=OUTCOMES)

    assert "OutcomePredictionUnregistered" in desk.refused_observation("p9").identifiers
    assert "OutcomePredictionUnregistered" in desk.refused_observation(token=blind).identifiers
    assert desk.cli.query(f'SELECT 1 FROM "{OUTCOMES}"').rows == []


@requirement("read.settle.source-mismatch#1,2")
def test_a_verdict_repeats_the_registered_source_and_series(desk):
    desk.predict(**METRIC)
    right = {"resolution_source": "metric", "metric": METRIC["metric"]}

    for fault in (
        {"resolution_source": None},
        {"metric": None},
        {"metric": "prices:other", "verdict": None},
    ):
        assert "OutcomeSourceMismatch" in desk.refused_observation(**right | fault).identifiers
    changed = desk.refused_observation(**right | {"resolution_source": "adjudicator"})
    assert "OutcomeSourceMismatch" in changed.identifiers
    assert "adjudicator" in changed.stderr
    assert len(desk.observe(**right)) == 1


@requirement("read.settle.settling-citation#1,2")
@pytest.mark.parametrize("source", ["manual", "adjudicator"])
def test_a_judged_verdict_cites_a_web_page(desk, source):
    desk.predict(resolution_source=source)

    for citation in (None, "ftp://example.org/result"):
        refusal = desk.refused_observation(resolution_source=source, settling_citation=citation)
        assert "OutcomeCitationMissing" in refusal.identifiers
    page = PAGE if source == "manual" else PAGE.replace("https", "http")
    (label,) = desk.observe(resolution_source=source, settling_citation=page)
    assert label["settling_citation"] == page


@requirement("read.settle.outcome-settled#1,2")
def test_an_outcome_is_replaced_only_until_it_has_a_verdict(desk):
    desk.predict()
    desk.observe(verdict=None)
    desk.observe(verdict=True)

    assert "OutcomeAlreadySettled" in desk.refused_observation(verdict=False).identifiers
    assert desk.stored(OUTCOMES, "verdict") == [[True]]


@requirement("read.settle.restated-landing")
def test_a_repeated_prediction_or_observation_prints_the_same_and_commits_nothing(desk):
    first = desk.predict().stdout, desk.observe()
    runs = [desk.stored(table, "_run_id") for table in (PREDICTIONS, OUTCOMES)]

    assert (desk.predict().stdout, desk.observe()) == first
    assert [desk.stored(table, "_run_id") for table in (PREDICTIONS, OUTCOMES)] == runs


@requirement("read.settle.verb-attribution")
def test_predict_and_observe_need_a_credential_and_store_its_principal(desk):
    cli = desk.cli
    cli.refusal(*cli.memory_words("predict", into=PREDICTIONS, registration=registration()))
    desk.predict()
    cli.refusal(*cli.memory_words("observe", into=OUTCOMES, observation=observation()))
    desk.observe()

    for table in (PREDICTIONS, OUTCOMES):
        assert desk.stored(table, "_authored_by") == [["user://forecaster"]]


@requirement("read.settle.grace-window")
def test_labels_run_from_the_prediction_to_a_day_after_its_deadline(desk):
    instants = ["2023-12-31T23:59:59Z", START, "2024-01-03T00:00:00Z", "2024-01-03T00:00:01Z"]
    desk.cli.land(PREDICTIONS, map(registration, instants), types=INSTANTS)

    assert [len(desk.observe(at, observed_at=at)) for at in instants] == [0, 1, 1, 0]


@requirement("read.settle.unlabelled-outcomes")
def test_a_self_rating_and_a_watch_are_stored_without_a_label(desk):
    desk.predict("p1")
    desk.predict("p2", deadline_at=None, watch=True)

    assert desk.observe("p1", signal="self-rated") == []
    assert desk.observe("p2") == []
    assert desk.stored(OUTCOMES, "prediction_id") == [["p1"], ["p2"]]


@requirement("read.settle.label-join")
def test_labels_come_from_what_the_reader_sees_now(desk):
    desk.settle([("cfo", 0.9, True), ("cfo", 0.8, False)])

    assert desk.report()["joined"] == 2
    for tables in ([CLAIMS, PREDICTIONS], [CLAIMS, OUTCOMES]):
        assert desk.report(desk.cli.mint(table=tables))["joined"] == 0
    moved = registration(
        "c00", predicted_at="2024-06-01T00:00:00Z", deadline_at="2024-07-01T00:00:00Z"
    )
    desk.cli.land(PREDICTIONS, [moved], types=INSTANTS)
    assert desk.report()["joined"] == 1


@requirement("read.settle.calibration-report")
def test_each_predicate_gets_its_scores(desk):
    cfo = [(0.95, True), (0.91, False), (0.85, True), (0.15, False), (0.6, True)]
    desk.settle([*(("cfo", *sample) for sample in cfo), ("ceo", 0.5, False)])

    groups = {group["predicate"]: group for group in desk.report()["groups"]}

    assert {name: group["samples"] for name, group in groups.items()} == {"cfo": 5, "ceo": 1}
    assert groups["cfo"]["brier"] == pytest.approx(sum((p - y) ** 2 for p, y in cfo) / 5)
    assert groups["cfo"]["ece"] == pytest.approx((0.86 + 0.15 + 0.15 + 0.4) / 5)
    assert (groups["cfo"]["held_out"], groups["ceo"]["held_out"]) == (1, 0)
    assert groups["cfo"]["held_out_raw_brier"] == pytest.approx(0.16)


@requirement("read.settle.calibration-verb")
def test_only_labels_with_a_verdict_and_a_claim_are_matched(desk):
    desk.settle([("cfo", 0.9, True), ("cfo", 0.8, False), ("cfo", 0.7, None)])

    report = desk.report()

    assert report["joined"] == 2
    assert [group["samples"] for group in report["groups"]] == [2]
