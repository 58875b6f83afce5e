"""Which interpreter a checkout is set up with, when `python3` will not do."""

import os
import shutil
import sys
from pathlib import Path

import bootstrap
import pytest

THIS_PYTHON = sys.executable
# The folder that a manager is told to fill is its argument after --prefix, or in --install-dir.
CONDA = f'mkdir -p "$5/bin" && ln -s "{THIS_PYTHON}" "$5/bin/python3.13"'
UV = f'into="${{5#*=}}/cpython/bin"; mkdir -p "$into" && ln -s "{THIS_PYTHON}" "$into/python3.13"'


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """A machine whose only Python is unsupported, and can make no virtual environment."""
    monkeypatch.setattr(sys, "executable", program(tmp_path / "bin/python3", "exit 1"))
    for name in ("ln", "mkdir"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path / "shims"), str(tmp_path / "bin")]))
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("PYENV_ROOT", "UV_PYTHON_INSTALL_DIR", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(bootstrap, "HOME", tmp_path)
    monkeypatch.setattr(bootstrap, "FETCHED", tmp_path / "fetched")


def test_a_supported_python_is_used_without_a_word(monkeypatch, capfd):
    monkeypatch.setattr(sys, "executable", THIS_PYTHON)

    assert bootstrap.interpreter() == THIS_PYTHON
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "place",
    [
        "bin/python3.13",
        "bin/python3.11",
        ".pyenv/versions/3.12.1/bin/python3.12",
        ".local/share/uv/python/cpython-3.13.1/bin/python3.13",
        "fetched/conda-forge/bin/python3.13",
    ],
)
def test_an_installed_python_is_found_behind_a_dead_shim(tmp_path, capfd, place):
    program(tmp_path / "shims/python3.13", "exit 127")
    program(tmp_path / "bin/micromamba", f'mkdir "{tmp_path}/asked"')
    python = program(tmp_path / place, f'exec "{THIS_PYTHON}" "$@"')

    assert bootstrap.interpreter() == python
    assert f"Using {python}" in capfd.readouterr().err
    assert not (tmp_path / "asked").exists()


@pytest.mark.parametrize(
    ("managers", "folder"),
    [
        ({"micromamba": CONDA, "uv": UV}, "conda-forge"),
        ({"conda": CONDA}, "conda-forge"),
        ({"uv": UV}, "cpython"),
        ({"conda": f"{CONDA}; exit 1", "uv": UV}, "cpython"),
    ],
)
def test_a_python_is_fetched_by_the_first_manager_that_can(tmp_path, capfd, managers, folder):
    for name, script in managers.items():
        program(tmp_path / "bin" / name, f"echo progress; {script}")

    assert Path(bootstrap.interpreter()) == tmp_path / "fetched" / folder / "bin/python3.13"
    assert capfd.readouterr().out == ""


def test_the_bootstrap_says_what_to_install_when_no_python_can_be_had(tmp_path, capfd):
    program(tmp_path / "bin/micromamba", f"{CONDA}; exit 1")

    with pytest.raises(SystemExit) as ending:
        bootstrap.interpreter()

    assert ending.value.code == 2
    assert "found no Python 3.11 to 3.13" in capfd.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "fetched").exists()
