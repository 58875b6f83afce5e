"""The kit on a Python that biscuit-python has no wheel for. `./check pythons` uses a real one."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from contextful_suite.harness.target import REFERENCE

PROGRAMS = Path(sys.executable).parent
WITHOUT_BISCUIT = """
import runpy, sys
sys.modules["biscuit_auth"] = None
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""
# One of its checks appends a block to a token, which takes the package. It is advisory.
APPENDS_A_BLOCK = "authority.identify.incognito"


@pytest.fixture
def run(tmp_path):
    def run(package, *words):
        command = [sys.executable, "-c", WITHOUT_BISCUIT, package, *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    "words",
    [
        ["run"],
        ["run", "--target", REFERENCE],
        ["run", "--binary", shlex.join([sys.executable, "-m", "contextful_ref"])],
        ["doctor", "--binary", PROGRAMS / "contextful-ref"],
        ["mutants", "--only", "read.protocol.ping"],
    ],
)
def test_the_kit_says_what_its_reference_lacks(run, words):
    done = run("contextful_kit", *words)

    (line,) = done.stderr.splitlines()
    assert "needs the package biscuit-python" in line
    assert "Python 3.11 to 3.13" in line
    assert done.returncode == 2


def test_the_reference_says_what_it_lacks_and_does_nothing(run, tmp_path):
    done = run("contextful_ref", "init", "shop", "--authoring-posture=per_request")

    (line,) = done.stderr.splitlines()
    assert "needs the package biscuit-python" in line
    assert done.returncode == 69
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("mode", "verdict"), [([], "pass"), (["--strict"], "not-run")])
def test_a_check_that_needs_the_package_is_not_run(run, tmp_path, mode, verdict):
    server = tmp_path / "server"
    server.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m contextful_ref "$@"\n')
    server.chmod(0o755)
    words = ["--binary", server, "--only", APPENDS_A_BLOCK, "--jobs=1", "--patience=3", *mode]

    done = run("contextful_kit", "run", *words)

    report = json.loads((tmp_path / "contextful-report/report.json").read_text())
    (judged,) = (each for each in report["requirements"] if each["id"] == APPENDS_A_BLOCK)
    (left_out,) = (each for each in judged["tests"] if "biscuit-python" in json.dumps(each))
    assert left_out["outcome"] == "not-run"
    assert (judged["verdict"], done.returncode) == (verdict, 0)
