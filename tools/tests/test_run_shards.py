"""A run that is split with --shard and joined by `merge`, or cut short by --fail-fast."""

import json
import shutil
import subprocess
import sys

import pytest
from contextful_kit import paths
from contextful_kit.run import saved
from contextful_suite.harness.outcomes import Evidence

# The miniature server fails the first two, whose checks are in different files.
CLAUSES = [f"read.protocol.{name}" for name in ("ping", "utf-8", "request-id", "line-framing")]
MINIATURE = [
    sys.executable,
    "-S",
    str(paths.FIXTURES / "targets/miniature.py"),
    "behaves",
    "always",
]


def kit(folder, *words):
    command = [sys.executable, "-m", "contextful_kit", *map(str, words)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def run(folder, *words):
    only = [f"--only={name}" for name in CLAUSES]
    return kit(folder, "run", "--target=broken.yaml", "--jobs=1", "--patience=3", *only, *words)


def outcomes(report):
    return {
        each["id"]: (each["verdict"], {test["name"]: test["outcome"] for test in each["tests"]})
        for each in json.loads((report / "report.json").read_text())["requirements"]
    }


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    """A folder with the reports `whole`, `1` and `2`, of a target that fails two clauses."""
    folder = tmp_path_factory.mktemp("split")
    (folder / "broken.yaml").write_text(json.dumps({"adapter": "binary", "command": MINIATURE}))
    run(folder, "--out=whole")
    for number in (1, 2):
        run(folder, f"--shard={number}/2", f"--out={number}")
    return folder


def test_merged_shards_give_the_whole_runs_verdicts_and_replays(split, tmp_path):
    merged = kit(split, "merge", "2", "1/report.json", "--out", tmp_path)

    assert merged.returncode == 1
    assert outcomes(split / "1") != outcomes(tmp_path) == outcomes(split / "whole")
    (replay, *_) = sorted(tmp_path.glob("reproductions/*/replay.py"))
    assert str(replay) in (tmp_path / "report.json").read_text()
    assert "Does not conform: 2 requirements" in merged.stdout


def test_a_merge_of_shards_applies_the_release_gate(split, tmp_path):
    known = tmp_path / "known.yaml"
    written = kit(split, "merge", "1", "2", "--out", tmp_path, "--write-baseline", known)
    required = kit(
        split, "merge", "1", "2", "--out", tmp_path, "--baseline", known, "--require-profile=sql"
    )

    assert (written.returncode, required.returncode) == (0, 1)
    assert "not judged" in required.stdout


@pytest.mark.parametrize(
    ("places", "cause"),
    [
        (["1"], "missing: 2/2"),
        (["1", "1"], "are both shard 1/2"),
        (["1", "whole"], "not the report of a run with --shard"),
        (["1", "absent"], "No such file"),
    ],
)
def test_anything_but_every_shard_once_has_no_verdict(split, tmp_path, places, cause):
    shutil.copy(split / "whole/report.json", tmp_path)

    merged = kit(split, "merge", *places, "--out", tmp_path)

    assert (merged.returncode, list(tmp_path.iterdir())) == (2, [])
    assert cause in merged.stderr


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"seed": 1', '"seed": 2', "--seed"), ('"kit_version": "', '"kit_version": "9', "version")],
)
def test_shards_of_different_runs_are_not_merged(split, tmp_path, old, new, cause):
    other = tmp_path / "report.json"
    other.write_text((split / "2/report.json").read_text().replace(old, new))

    merged = kit(split, "merge", "1", other, "--out", tmp_path / "out")

    assert merged.returncode == 2
    assert f"{cause} differs" in merged.stderr


@pytest.mark.parametrize("words", [["--shard=3/2"], ["--shard=1/2", "--require-profile=sql"]])
def test_a_shard_that_makes_no_sense_is_refused(split, words):
    refused = run(split, *words)

    assert (refused.returncode, "shard" in refused.stderr) == (2, True)


def test_fail_fast_stops_at_the_first_failure(split, tmp_path):
    stopped = run(split, "--fail-fast", "--out", tmp_path)

    verdicts = [outcomes(tmp_path)[name][0] for name in CLAUSES]
    assert stopped.returncode == 1
    assert verdicts[:2] == ["not-run", "fail"]


def test_a_saved_report_keeps_every_part_of_the_evidence():
    assert set(saved.Evidence.__struct_fields__) == set(vars(Evidence()))
