"""Requests that land with a run, through replays, folds and collection."""

import json
from pathlib import Path

import duckdb
import pytest
from contextful_ref.cli import main
from contextful_ref.store.request_ledger import COLUMNS, ledger_sql
from contextful_ref.store.state import Store

ROOT = Path(".contextful/context/shop")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CONTEXTFUL_TOKEN", raising=False)
    main(["init", "shop", "--authoring-posture", "per_request"])
    Path("rows.jsonl").write_text('{"id": 1}')


def land(run, *requests):
    Path("requests.jsonl").write_text("\n".join(map(json.dumps, requests)))
    files = ["--rows", "rows.jsonl", "--requests", "requests.jsonl"]
    stamps = ["--run-id", run, "--site-id", "hq", "--now", "2030-01-01T00:00:00Z"]
    return main(["context", "land", "t", *files, *stamps])


def ledger(columns="run_id, request_id"):
    with duckdb.connect() as engine:
        rows = ledger_sql(ROOT, Store(ROOT).state("t"))
        return engine.execute(f"SELECT {columns} FROM ({rows}) ORDER BY ALL").fetchall()


def test_a_ledger_has_the_same_columns_with_and_without_rows():
    columns = ", ".join(f"typeof(any_value({column.name}))" for column in COLUMNS)
    assert land("r1") == 0
    assert ledger() == []
    empty = ledger(columns)

    request = {"request_id": "q", "status_code": 200, "started_at": "1970-01-01T01:00:05+01:00"}
    assert land("r2", request) == 0
    assert ledger(columns) == empty
    assert ledger("batch_seq, status_code, epoch(started_at), method") == [(0, 200, 5, None)]


def test_requests_outlive_their_runs():
    land("r1", {"request_id": "a"})
    main(["context", "compact", "t", "--now", "2030-01-01T01:00:00Z"])
    land("r2", {"request_id": "b"}, {"request_id": "c"})
    main(["context", "compact", "t", "--now", "2030-01-01T02:00:00Z"])
    main(["context", "compact", "t", "--now", "2030-06-01T00:00:00Z"])

    assert Store(ROOT).state("t").runs == ()
    assert len(list((ROOT / "tables/t/requests").iterdir())) == 1
    assert land("r1", {"request_id": "a"}) == 0
    assert land("r1", {"request_id": "other"}) == 1
    assert ledger() == [("r1", "a"), ("r2", "b"), ("r2", "c")]


@pytest.mark.parametrize(
    ("request_row", "named"),
    [
        ({"method": "GET"}, "request_id"),
        ({"request_id": "a", "url": "x"}, "'url'"),
        ({"request_id": "a", "status_code": "fine"}, "status_code"),
        ({"request_id": "a", "run_id": "r0"}, "r0"),
    ],
)
def test_a_bad_request_refuses_the_whole_run(capsys, request_row, named):
    assert land("r1", request_row) == 1
    assert named in capsys.readouterr().err
    assert not Store(ROOT).state("t").landed


def test_requests_of_a_run_that_failed_to_commit_are_never_read(monkeypatch):
    def full_disk(path, content):
        raise OSError("no space")

    land("r1")
    with monkeypatch.context() as patch:
        patch.setattr("contextful_ref.base.disk.write_file", full_disk)
        assert land("r2", {"request_id": "lost"}) == 1
    assert land("r3") == 0
    assert ledger() == []
