"""`contextful-kit run` as a user runs it."""

import json
import os
import shlex
import signal
import subprocess
import sys

import pytest
from contextful_kit import paths, spec

KIT = [sys.executable, "-c", "from contextful_kit.cli import main; raise SystemExit(main())", "run"]
EXACT_TRUNCATION = "read.respond.truncation-is-exact"


def kit(folder, *arguments):
    return subprocess.run([*KIT, *arguments], cwd=folder, capture_output=True, text=True)


def verdicts(folder):
    report = json.loads((folder / "contextful-report/report.json").read_text())
    return {each["id"]: each["verdict"] for each in report["requirements"]}


def test_the_reference_is_judged_whatever_pytest_settings_the_folder_has(tmp_path, monkeypatch):
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --no-such-flag\n")
    monkeypatch.setenv("PYTEST_ADDOPTS", "--collect-only")

    result = kit(tmp_path, "--only", EXACT_TRUNCATION)

    found = verdicts(tmp_path)
    assert result.returncode == 0, result.stdout
    assert list(found) == [requirement.id for requirement in spec.load()]
    assert [name for name in found if found[name] == "pass"] == [EXACT_TRUNCATION]
    assert "Partial" in result.stdout
    assert " checks, 0 not passing" in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["contextful-report", "pytest.ini"]


def test_a_wrapper_that_breaks_one_behaviour_fails_that_clause(tmp_path):
    wrapper = shlex.join([sys.executable, str(paths.FIXTURES / "targets/never_truncated.py")])
    bystander = "read.guard.table-function"

    result = kit(tmp_path, "--binary", wrapper, "--only", EXACT_TRUNCATION, "--only", bystander)

    assert result.returncode == 1
    assert [verdicts(tmp_path)[name] for name in (EXACT_TRUNCATION, bystander)] == ["fail", "pass"]
    assert f"FAIL {EXACT_TRUNCATION}" in result.stdout
    assert spec.load()[EXACT_TRUNCATION].statement in result.stdout
    rerun = ["contextful-kit", "run", "--binary", wrapper, "--only", EXACT_TRUNCATION]
    assert shlex.join(rerun) in result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--binary", "./absent", "--only", "read.guard.*"], "could not be started"),
        (["--binary", ""], "the command is empty"),
        (["--binary", "'unclosed"], "No closing quotation"),
        (["--target", "absent.yaml"], "absent.yaml: No such file"),
        (["--only", "read.gaurd.*"], "read.gaurd.*"),
        (["--out", f"{os.devnull}/report"], "cannot write the report"),
        (["--patience", "nan"], "must be above 0"),
    ],
)
def test_a_run_that_cannot_begin_says_why_once(tmp_path, arguments, cause):
    result = kit(tmp_path, *arguments)

    assert result.returncode == 2
    assert (result.stdout + result.stderr).count(cause) == 1
    assert "Traceback" not in result.stdout + result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals and a named pipe")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_no_child_or_scratch_file_outlives_an_interrupted_run(tmp_path, monkeypatch, name):
    os.mkfifo(tmp_path / "alive")
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    stubborn = shlex.join(["sh", "-c", f"exec 3>{tmp_path}/alive; sleep 60 & sleep 60"])
    run = subprocess.Popen(
        [*KIT, "--binary", stubborn, "--only", EXACT_TRUNCATION],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )

    with (tmp_path / "alive").open("rb", buffering=0) as alive:
        run.send_signal(getattr(signal, name))
        assert run.wait() == 130
        os.set_blocking(alive.fileno(), False)
        assert alive.read() == b""  # None would mean that a process still holds the other end.
    assert list((tmp_path / "scratch").iterdir()) == []


def test_a_run_removes_the_temporary_files_that_its_target_leaves(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    untidy = shlex.join(["sh", "-c", f"mktemp > {tmp_path}/left; exit 1"])

    kit(tmp_path, "--binary", untidy, "--only", "read.protocol.ping")

    assert (tmp_path / "left").read_text().startswith(str(tmp_path / "scratch"))
    assert list((tmp_path / "scratch").iterdir()) == []
