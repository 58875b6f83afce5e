"""Each writer, killed or out of space at one step after another.

By default every fifth step is tried. `FAULT_STRIDE=1` tries them all.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from contextful_ref.cli import main
from contextful_suite.checks.remembered import claim, shaped
from contextful_suite.harness.endpoint import ScriptedEndpoint
from tomli_w import dumps

STRIDE = int(os.environ.get("FAULT_STRIDE", "5"))
UNREACHED = 100
MANIFEST = {
    "authoring_posture": "per_request",
    "site_id": "hq",
    "project": {"name": "shop"},
    "pipeline": {
        "tables": [
            {
                "name": "notes",
                "primary_key": ["id"],
                "retain_runs": "0s",
                "indexes": [{"kind": "fulltext", "column": "text"}],
            }
        ]
    },
    "table": [shaped("claims")],
    "model": [{"id": "totals", "sql": "SELECT count(*) AS n FROM notes", "publish": False}],
}
IDS, LIVE = "SELECT id FROM notes", "SELECT object FROM claims WHERE superseded_by IS NULL"
LAND = ("context", "land", "notes", "--rows", "rows.jsonl", "--site-id", "hq", "--run-id")
WRITE = ("memory", "write", "--into", "claims", "--claim")
SYNTHESIZE = ("memory", "synthesize", "--source=notes", "--into=claims", "--model=m", "--endpoint")
# For each writer: its words, a statement, and what that gives before and after.
WRITERS = {
    "land": ((*LAND, "r3"), IDS, ["n1", "n2"], ["n1", "n2", "n3"]),
    "fold": (("context", "compact", "notes"), IDS, ["n1", "n2"], ["n1", "n2"]),
    "build": (("build", "totals"), "SELECT n FROM totals", ["1"], ["2"]),
    "claim": ((*WRITE, json.dumps(claim(object="Eve"))), LIVE, ["Dana"], ["Eve"]),
    "synthesis": (SYNTHESIZE, LIVE, ["Dana"], ["Dana", "Oslo"]),
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(*words):
        capsys.readouterr()
        assert main(words) == 0, capsys.readouterr()
        return capsys.readouterr().out.strip()

    def offer(number):
        Path("rows.jsonl").write_text(json.dumps({"id": f"n{number}", "text": "a note"}))

    (tmp_path / "shop").mkdir()
    monkeypatch.chdir(tmp_path / "shop")
    Path("contextful.toml").write_text(dumps(MANIFEST))
    run("token", "policy", "init", "--audience", "contextful://shop")
    monkeypatch.setenv("CONTEXTFUL_ISSUER_PUBKEY", run("token", "keygen"))
    grant = ("--table=*", "--action=read", "--action=write", "--zone=on-prem:hq")
    monkeypatch.setenv("CONTEXTFUL_TOKEN", run("token", "mint", "--on-behalf-of=user://a", *grant))
    offer(1)
    run(*LAND, "r1")
    run("build", "totals")
    run("context", "compact", "notes")
    offer(2)
    run(*LAND, "r2")
    offer(3)
    run(*WRITE, json.dumps(claim()))
    return run


@pytest.mark.parametrize("fault", ["kill", "full"])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_fault_leaves_the_old_state_or_the_new_and_a_retry_works(
    run, tmp_path, monkeypatch, record_property, writer, fault
):
    words, sql, old, new = WRITERS[writer]

    def state():
        return sorted(cell for (cell,) in json.loads(run("query", "--json", sql))["rows"])

    with ScriptedEndpoint({"claims": [claim(predicate="city", object="Oslo")]}) as endpoint:
        words = (*words, endpoint.url) if writer == "synthesis" else words
        command = [sys.executable, Path(__file__).with_name("faults.py"), fault, *words]
        with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as forks:
            for step in count(1 % STRIDE, STRIDE):
                monkeypatch.chdir(shutil.copytree(tmp_path / "shop", tmp_path / str(step)))
                print(step, Path.cwd(), file=forks.stdin, flush=True)
                status = int(forks.stdout.readline())

                assert status in (UNREACHED, *([-signal.SIGKILL] if fault == "kill" else [0, 1]))
                assert state() in ([new] if status in (0, UNREACHED) else [old, new])
                if status == UNREACHED:
                    break
                run(*words)
                assert state() == new

    assert step > 1
    record_property("faults", step // STRIDE)
