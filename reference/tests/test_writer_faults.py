"""Each writer, killed or out of space at one step after another.

By default every fifth step is tried, and two random moments. `FAULT_STRIDE=1` tries every step,
`FAULT_KILLS=N` tries N moments, and `FAULT_DISK` names a small, empty file system to fill.
"""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import count
from pathlib import Path

import pytest
from contextful_suite.checks.remembered import claim, shaped
from contextful_suite.harness.endpoint import ScriptedEndpoint
from tomli_w import dumps

STRIDE = int(os.environ.get("FAULT_STRIDE", "5"))
KILLS = int(os.environ.get("FAULT_KILLS", "2"))
DISK = os.environ.get("FAULT_DISK")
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
                "subject_id": "id",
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
    "erase": (("context", "erase", "--subject=n1", "--tables=notes"), IDS, ["n1", "n2"], ["n2"]),
    "claim": ((*WRITE, json.dumps(claim(object="Eve"))), LIVE, ["Dana"], ["Eve"]),
    "synthesis": (SYNTHESIZE, LIVE, ["Dana"], ["Dana", "Oslo"]),
}


@pytest.fixture
def run(verb):
    def offer(number):
        Path("rows.jsonl").write_text(json.dumps({"id": f"n{number}", "text": "a note"}))

    Path("contextful.toml").write_text(dumps(MANIFEST))
    offer(1)
    verb(*LAND, "r1")
    verb("build", "totals")
    verb("context", "compact", "notes")
    offer(2)
    verb(*LAND, "r2")
    offer(3)
    verb(*WRITE, json.dumps(claim()))
    return verb


class Trial:
    """Runs one writer again and again, each time in a fresh copy of the project."""

    def __init__(self, run, project, writer, fault, endpoint):
        self.run, self.project = run, project
        words, self.sql, self.old, self.new = WRITERS[writer]
        self.words = (*words, endpoint.url) if writer == "synthesis" else words
        command = [sys.executable, Path(__file__).with_name("faults.py"), fault, *self.words]
        self.forks = subprocess.Popen(command, stdin=-1, stdout=-1, text=True)
        self.faults = 0

    def state(self):
        return sorted(cell for (cell,) in json.loads(self.run("query", "--json", self.sql))["rows"])

    def meets_fault(self, point, statuses, copy=None, around=nullcontext):
        """Whether the writer was still at work. If so, nothing is torn, and a retry completes."""
        copy = copy or self.project.with_name("copy")
        os.chdir(self.project)
        shutil.rmtree(copy, ignore_errors=True)
        os.chdir(shutil.copytree(self.project, copy))
        with around():
            print(point, copy, file=self.forks.stdin, flush=True)
            status = int(self.forks.stdout.readline())

        assert status in (UNREACHED, *statuses)
        assert self.state() in ([self.new] if status in (0, UNREACHED) else [self.old, self.new])
        if status != UNREACHED:
            self.faults += 1
            self.run(*self.words)
            assert self.state() == self.new
            self.run("audit", "verify")
        return status != UNREACHED


@pytest.fixture(params=WRITERS)
def trial_of(request, run, tmp_path, record_property):
    trials = []
    with ScriptedEndpoint({"claims": [claim(predicate="city", object="Oslo")]}) as endpoint:

        def trial_of(fault):
            trials.append(Trial(run, tmp_path / "shop", request.param, fault, endpoint))
            return trials[-1]

        yield trial_of
    trials[0].forks.communicate()
    record_property("faults", trials[0].faults)


@pytest.mark.parametrize(("fault", "statuses"), [("kill", [-signal.SIGKILL]), ("full", [0, 1])])
def test_a_fault_at_any_step_leaves_the_old_state_or_the_new(trial_of, fault, statuses):
    trial = trial_of(fault)

    for step in count(1 % STRIDE, STRIDE):
        if not trial.meets_fault(step, statuses):
            break

    assert trial.faults > 0


def test_a_kill_at_a_random_moment_leaves_the_old_state_or_the_new(trial_of):
    trial, chance = trial_of("timed"), random.Random(0)

    # The range of moments settles a little above the writer's own duration.
    microseconds = 100_000
    while trial.faults < KILLS:
        struck = trial.meets_fault(chance.randrange(int(microseconds)), [-signal.SIGKILL])
        microseconds *= 1.03 if struck else 0.85


@pytest.mark.skipif(DISK is None, reason="needs FAULT_DISK")
def test_a_disk_that_really_fills_leaves_the_old_state_or_the_new(trial_of):
    trial, filler = trial_of("none"), Path(DISK, "filler")

    @contextmanager
    def nearly_full(blocks):
        disk = os.statvfs(DISK)
        filler.write_bytes(bytes((disk.f_bavail - blocks) * disk.f_frsize))
        yield
        filler.unlink()

    for blocks in count():
        if not trial.meets_fault(0, [1], Path(DISK, "copy"), partial(nearly_full, blocks)):
            break

    assert trial.faults > 0
