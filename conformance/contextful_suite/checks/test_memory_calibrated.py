"""read.synthesize: when recall reports a fitted confidence in place of the stated one."""

import pytest

from contextful_suite import advisory, needs, requirement
from contextful_suite.checks.remembered import CLAIM_TYPES, CLAIMS, OUTCOMES, claim_row, shaped


def reported(worlds, groups):
    """Recall claims made from (stated confidence, verdict) pairs, each group under its predicate.

    Gives, for each predicate and stated confidence, the confidence and the label that came back.
    """
    samples = {
        f"{predicate}-{place:02}": (predicate, *sample)
        for predicate, group in groups.items()
        for place, sample in enumerate(group)
    }
    claims = [
        claim_row(claim_id, predicate=predicate, object=claim_id, confidence=stated)
        for claim_id, (predicate, stated, _) in samples.items()
    ]
    verdicts = [
        {"prediction_id": claim_id, "verdict": verdict}
        for claim_id, (_, _, verdict) in samples.items()
        if verdict is not None
    ]
    world = worlds.own(
        tables={"notes": {}, "verdicts": {}},
        declarations={"table": [shaped(CLAIMS, labels="verdicts")]},
    )
    world.land("notes", [{"id": 1}], run="r1")
    world.land(CLAIMS, claims, types=CLAIM_TYPES)
    world.land("verdicts", verdicts)
    answer = world.credential(tables=["*"]).call("memory.recall", table=CLAIMS, subject="acme")
    return {
        samples[row["claim_id"]][:2]: (row["confidence"], row["confidence_label"])
        for row in answer.records
    }


@requirement("read.synthesize.confidence-calibration#1,2")
def test_a_predicate_is_calibrated_only_where_its_own_outcomes_improve_on_it(worlds):
    # These outcomes give the same result whichever of them a target holds out.
    found = reported(
        worlds,
        {
            "boastful": [(0.9, False)] * 20,
            "backwards": [(0.2, True), (0.8, False)] * 10,
            "perfect": [(1.0, True)] * 20,
            "hopeless": [(0.0, False)] * 20,
            "unsettled": [(0.9, None)],
            "timid": [(0.0, True)] * 20,
            "certain": [(1.0, False)] * 20,
            "rising": [(0.4, False), (0.6, True), (0.6, True)] * 10,
            "sagging": [(0.1, True), (0.2, True), *[(0.9, False)] * 5] * 5,
        },
    )

    assert found["boastful", 0.9] == (pytest.approx(0, abs=0.1), "calibrated")
    assert found["backwards", 0.2] == (pytest.approx(0.5, abs=0.25), "calibrated")
    assert found["backwards", 0.8] == found["backwards", 0.2]
    assert found["perfect", 1.0] == (1.0, "uncalibrated")
    assert found["hopeless", 0.0] == (0.0, "uncalibrated")
    assert found["unsettled", 0.9] == (0.9, "uncalibrated")
    for group, fitted in {
        ("timid", 0.0): 1,
        ("certain", 1.0): 0,
        ("rising", 0.4): 0,
        ("rising", 0.6): 1,
    }.items():
        assert found[group] == (pytest.approx(fitted, abs=0.1), "calibrated"), group
    assert found["sagging", 0.1] == found["sagging", 0.2] == found["sagging", 0.9]


@requirement("read.recall.confidence-label#1,2", "read.synthesize.confidence-calibration#1,2")
def test_a_fit_follows_each_commit_of_its_own_two_tables(worlds):
    second = "memory/second"
    world = worlds.own(
        tables={"notes": {}, "verdicts": {"primary_key": ["prediction_id"]}, "rulings": {}},
        declarations={
            "table": [shaped(second, labels="rulings"), shaped(CLAIMS, labels="verdicts")]
        },
    )
    caller, names = world.credential(tables=["*"]), [f"c{n}" for n in range(20)]

    def settle(verdict):
        world.land("verdicts", [{"prediction_id": name, "verdict": verdict} for name in names])

    def recalled(table):
        (row,) = caller.call("memory.recall", table=table, subject="acme").records
        return round(row["confidence"]), row["confidence_label"]

    # The settled claims are about another subject, and have been retired.
    ended = {"valid_to": "2021-01-01T00:00:00Z", "superseded_by": "open"}
    world.land("notes", [{"id": 1}])
    for table in (CLAIMS, second):
        world.land(table, [claim_row("open")], types=CLAIM_TYPES)
    world.land("rulings", [{"prediction_id": "another", "verdict": False}])
    settle(False)
    seen = [recalled(CLAIMS)]
    world.land(CLAIMS, [claim_row(name, "other", **ended) for name in names], types=CLAIM_TYPES)
    seen += [recalled(CLAIMS)]
    unlabelled = recalled(second)
    settle(True)

    assert seen == [(1, "uncalibrated"), (0, "calibrated")]
    assert (recalled(CLAIMS), unlabelled) == ((1, "calibrated"), (1, "uncalibrated"))


def labelled_by(worlds, verdicts, tables=None, shapes=()):
    """Of twenty claims: a way to refute them in `verdicts`, and a way to read their labels."""
    world = worlds.own(
        tables={"notes": {}, **(tables or {})},
        declarations={"table": [shaped(CLAIMS, labels=verdicts), *shapes]},
    )
    names = [f"c{n}" for n in range(20)]
    world.land("notes", [{"id": 1}])
    world.land(CLAIMS, [claim_row(name) for name in names], types=CLAIM_TYPES)
    caller = world.credential(tables=["*"])

    def settle(**options):
        rows = [{"prediction_id": name, "verdict": False} for name in names]
        world.land(verdicts, rows, **options)

    def labels(**clocks):
        answer = caller.call("memory.recall", table=CLAIMS, subject="acme", **clocks)
        return set(answer.column("confidence_label"))

    return settle, labels


@requirement("read.recall.confidence-label#1,2")
@pytest.mark.parametrize("is_shaped", [False, pytest.param(True, marks=needs("cli"))])
def test_outcomes_calibrate_from_the_commit_of_their_rows(worlds, is_shaped):
    declared = (
        {"shapes": [shaped(OUTCOMES, "outcomes")]} if is_shaped else {"tables": {OUTCOMES: {}}}
    )
    settle, labels = labelled_by(worlds, OUTCOMES, **declared)

    settle(at="2024-01-01T02:00:00Z")

    assert labels() == labels(as_of_ingest="2024-01-01T02:00:00Z") == {"calibrated"}
    assert labels(as_of_ingest="2024-01-01T01:00:00Z") == {"uncalibrated"}


@requirement("read.recall.confidence-label#2")
@needs("policy")
def test_verdicts_that_a_mask_drops_calibrate_nothing(worlds):
    masked = {"policy": {"columns": {"verdict": {"strategy": "drop"}}}}
    settle, labels = labelled_by(worlds, "verdicts", {"verdicts": masked})

    settle()

    assert labels() == {"uncalibrated"}


@requirement("read.synthesize.confidence-calibration")
@advisory("upstream code")
def test_the_fit_is_a_step_function_judged_on_every_fifth_sample(worlds):
    low, high = [(0.5, False)] * 3 + [(0.5, True)], [(0.7, True)] * 3 + [(0.7, False)]
    unsettled = [(0.1, None), (0.6, None), (0.9, None)]

    found = reported(
        worlds,
        {
            "stepped": [*low, (0.5, False), *high, (0.7, True), *unsettled],
            "overfitted": [(0.9, False)] * 4 + [(0.9, True)],
        },
    )

    steps = [found["stepped", stated][0] for stated in (0.1, 0.5, 0.6, 0.7, 0.9)]
    assert steps == [0.25, 0.25, 0.25, 0.75, 0.75]
    assert found["overfitted", 0.9] == (0.9, "uncalibrated")
