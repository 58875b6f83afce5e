"""Positions and frontiers, where collection has taken the runs that they speak of."""

import json
from pathlib import Path

import pytest
from contextful_ref.cli import main

MANIFEST = """
[[pipeline.tables]]
name = "t"
retain_rows = {column = "_ingested_at", age = "30d"}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CONTEXTFUL_TOKEN", raising=False)
    monkeypatch.setenv("CONTEXTFUL_NODE_ID", "n")
    main(["init", "shop", "--authoring-posture", "per_request"])
    with Path("contextful.toml").open("a") as manifest:
        manifest.write(MANIFEST)
    Path("rows.jsonl").write_text('{"id": 1}')


@pytest.fixture
def context(capsys):
    def run(verb, *words):
        capsys.readouterr()
        main(["context", verb, "t", *words])
        return capsys.readouterr()

    return run


def land(run, day):
    stamps = ["--run-id", run, "--site-id", "hq", "--now", f"2090-{day}T00:00:00Z"]
    assert main(["context", "land", "t", "--rows", "rows.jsonl", *stamps]) == 0


def fold(*days):
    for day in days:
        assert main(["context", "compact", "t", "--now", f"2090-{day}T00:00:00Z"]) == 0


def notified(output):
    assert not output.err
    return [json.loads(line) for line in output.out.splitlines()]


def test_the_last_collected_run_stays_a_position_through_folds_of_no_run(context):
    land("r1", "01-01")
    land("r2", "01-01")
    fold("01-02", "03-01", "04-01")
    assert notified(context("subscribe", "--after", "t=r2/n")) == []

    land("r3", "04-01")
    resumed = notified(context("subscribe", "--after", "t=r2/n"))
    overtaken = context("subscribe", "--after", "t=r1/n")

    assert [each["run_id"] for each in resumed] == ["r3"]
    assert "SubscriptionPositionUnavailable" in overtaken.err
    assert "`r2/n`" in overtaken.err


def test_the_frontier_of_a_run_dated_in_collected_history_still_covers_it(context):
    land("r1", "01-01")
    fold("01-05", "01-20")
    land("late", "01-03")

    [notification] = notified(context("subscribe"))
    files = context("files", "--as-of", notification["frontier"]["as_of"])

    assert notification["committed_at"] == "2090-01-03T00:00:00Z"
    assert "/runs/late/" in files.out


def test_two_positions_for_one_table_are_refused(context):
    land("r1", "01-01")
    land("r2", "01-01")

    output = context("subscribe", "--after", "t=r1/n", "--after", "t=r2/n")

    assert not output.out
    assert "two positions" in output.err
