"""Runs that share their checks among workers, when a worker or the whole run ends early."""

import os
import shlex
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and a named pipe")

CHECK = """
import os
from contextful_suite import requirement

@requirement("read.protocol.ping")
def test_first():
    if {is_fatal}:
        os._exit(9)

@requirement("read.protocol.ping")
def test_second():
    pass
"""
RUN = """
import pathlib
from contextful_kit.run.execute import run_checks
from contextful_suite.harness.settings import Settings

settings = Settings(binary="true", preflight=False)
results = run_checks(["read.protocol.ping"], settings, checks=pathlib.Path.cwd(), jobs=2)
print(*results.faults, *sorted(f"{each.test} {each.kind}" for each in results.outcomes), sep="\\n")
"""


def test_the_checks_of_a_worker_that_dies_are_not_run_and_the_kit_is_blamed(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    for number in range(6):
        (tmp_path / f"test_{number}.py").write_text(CHECK.format(is_fatal=number == 2))

    printed = subprocess.check_output([sys.executable, "-c", RUN], cwd=tmp_path, text=True)

    fault, *outcomes = printed.splitlines()
    assert fault.startswith("a worker of the kit's ended early")
    kinds = dict(line.split() for line in outcomes)
    assert len(kinds) == 12
    assert kinds["test_2.py::test_first"] == kinds["test_2.py::test_second"] == "not-run"


@pytest.mark.parametrize(("send", "name"), [(os.kill, "SIGTERM"), (os.killpg, "SIGINT")])
def test_no_workers_child_or_file_outlives_an_interrupted_run(tmp_path, monkeypatch, send, name):
    os.mkfifo(tmp_path / "alive")
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    stubborn = shlex.join(["sh", "-c", f"exec 3>{tmp_path}/alive; echo >&3; sleep 60 & sleep 60"])
    only = ["--only=read.protocol.*", "--only=read.cache.*"]
    run = subprocess.Popen(
        [sys.executable, "-m", "contextful_kit", "run", "--binary", stubborn, "--jobs=2", *only],
        cwd=tmp_path,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )

    with (tmp_path / "alive").open("rb", buffering=0) as alive:
        assert alive.read(1) + alive.read(1) == b"\n\n"  # from two workers' children
        send(run.pid, getattr(signal, name))
        assert run.wait() == 130
        os.set_blocking(alive.fileno(), False)
        alive.read()  # what a further worker's child wrote
        assert alive.read() == b""  # None would mean that a process still holds the other end.
    assert list((tmp_path / "scratch").iterdir()) == []
