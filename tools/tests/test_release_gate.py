"""Baselines, required profiles, exports, comparisons and reproductions, as CI uses them."""

import dataclasses
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml
from contextful_kit import cli, paths, spec
from contextful_kit.run import exports, report
from contextful_kit.run.baseline import Baseline, Entry, read_baseline
from contextful_kit.run.gate import Gate
from contextful_kit.run.results import Results
from contextful_kit.run.verdicts import Ruling
from contextful_suite.harness.outcomes import Evidence, Kind, Outcome

EXACT = "read.respond.truncation-is-exact"
BROKEN = shlex.join([sys.executable, str(paths.FIXTURES / "targets/never_truncated.py")])
HOSTILE = "]]><b>|[x](http://example.org) @all\x1b\n# title"
ONE, TWO = (spec.Requirement(f"a.b.{n}", "Holds.", Path(), 1, profile="sql") for n in "xy")


def kit(folder, *arguments):
    words = [sys.executable, "-m", "contextful_kit", *map(str, arguments)]
    return subprocess.run(words, cwd=folder, capture_output=True, text=True)


def gate(kinds, entries=(), required=(), known=None, profiles=("sql",), clauses=(ONE, TWO)):
    """A run over two requirements with one check each, `t.py::check`."""
    outcomes = [
        Outcome("t.py::check", [each.id], kind, evidence=Evidence(received=HOSTILE))
        for each, kind in zip((ONE, TWO), kinds, strict=False)
    ]
    results = Results(outcomes, {ONE.id, TWO.id}, profiles=list(profiles))
    results.written = {(each.id, "t.py::check") for each in (ONE, TWO)}
    baseline = Baseline(1, [Entry(*each, "known") for each in entries], known)
    return Gate(Ruling(clauses, {ONE.id, TWO.id}, results, False), baseline, required)


@pytest.mark.parametrize(
    ("kinds", "entries", "code", "remark"),
    [
        ([Kind.WRONG_ANSWER, Kind.PASSED], [(ONE.id, "t.py::check")], 0, "1 expected failure"),
        ([Kind.WRONG_ANSWER, Kind.BLOCKED], [(ONE.id, "t.py::check")], 1, f"Regressions: {TWO.id}"),
        ([Kind.PASSED, Kind.PASSED], [(ONE.id, "t.py::check")], 1, "Now passing"),
        ([Kind.PASSED, Kind.PASSED], [(ONE.id, "t.py::other")], 1, "names no check"),
        ([Kind.PASSED, Kind.PASSED], [(ONE.id, "t.py::check[2]")], 1, "names no check"),
        ([Kind.PASSED, Kind.PASSED], [("a.b.gone", "t.py::check")], 1, "names no check"),
        ([Kind.PASSED], [(TWO.id, "t.py::check")], 0, "0 expected failures"),
        ([Kind.KIT_FAULT, Kind.PASSED], [(ONE.id, "t.py::check")], 2, "fails"),
    ],
)
def test_a_baseline_excuses_exactly_what_it_names(kinds, entries, code, remark):
    judged = gate(kinds, entries)

    assert judged.exit_code == code
    assert remark in "\n".join(judged.remarks())


def test_requirements_that_a_later_kit_added_are_told_apart():
    remarks = gate([Kind.WRONG_ANSWER] * 2, known=[ONE.id]).remarks()

    assert remarks[:2] == [f"Regressions: {ONE.id}", f"Failing, and new in this kit: {TWO.id}"]


@pytest.mark.parametrize("second", [[], [Kind.NOT_RUN], [Kind.NOT_CLAIMED]])
def test_a_required_profile_must_be_wholly_run(second):
    assert gate([Kind.PASSED, *second]).exit_code == 0
    assert gate([Kind.PASSED, *second], required=["sql"]).exit_code == 1
    assert gate([Kind.PASSED] * 2, required=["sql"]).exit_code == 0
    assert gate([Kind.PASSED] * 2, required=["sql"], profiles=["http"]).exit_code == 1


@pytest.mark.parametrize(
    ("second", "needs", "entries", "standing"),
    [
        (Kind.PASSED, (), [], "conforms"),
        (Kind.NOT_CLAIMED, (), [], "partial"),
        (Kind.NOT_CLAIMED, ("stdio",), [], "conforms"),
        (Kind.NOT_CLAIMED, ("time",), [], "conforms"),
        (Kind.NOT_CLAIMED, ("policy",), [], "partial"),
        (Kind.NOT_RUN, ("stdio",), [], "partial"),
        (Kind.WRONG_ANSWER, (), [], "does not conform"),
        (Kind.WRONG_ANSWER, (), [(TWO.id, "t.py::check")], "conforms except"),
    ],
)
def test_a_profile_is_said_to_conform_exactly_when_the_gate_passes_it(
    second, needs, entries, standing
):
    clauses = [ONE, dataclasses.replace(TWO, needs=needs)]
    judged = gate([Kind.PASSED, second], entries, ["sql"], None, ["sql", "policy"], clauses)
    passes = standing.startswith("conforms")

    assert judged.profiles()["sql"][0] == standing
    assert (judged.exit_code == 0) == passes
    assert ("Conforms: sql" in exports.summary(judged)) == passes
    assert ("read: sql" in exports.badge(judged)) == passes


def test_the_targets_text_stays_text_in_each_export():
    judged = gate([Kind.WRONG_ANSWER, Kind.PASSED])

    suite = ElementTree.fromstring(exports.junit(judged))
    row = exports.summary(judged).splitlines()[-1]

    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    assert "]]><b>" in suite.find("*/failure").text
    assert row.count("|") == 4
    assert [mark for mark in ("<b>", "[x]", "@all", "\x1b") if mark in row] == []
    assert "does not conform" in "".join(ElementTree.fromstring(exports.badge(judged)).itertext())


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    """The folder of a failing run, which wrote a baseline."""
    folder = tmp_path_factory.mktemp("failed")
    result = kit(folder, "run", "--binary", BROKEN, "--only", EXACT, "--write-baseline=known.yaml")
    assert result.returncode == 0, result.stdout
    return folder


def test_the_report_meets_its_schema_and_names_what_was_judged(failed):
    written = json.loads((failed / "contextful-report/report.json").read_text())
    schema = json.loads(Path(report.__file__).with_suffix(".schema.json").read_text())

    jsonschema.validate(written, schema)
    assert written["spec"]["digest"] == spec.load().digest
    assert "contextful" in written["target_identity"]
    assert {each["requirement"] for each in written["expected_failures"]} == {EXACT}


def test_a_fix_makes_the_baseline_stale_and_shows_in_a_comparison(failed, tmp_path):
    shutil.copytree(failed / "contextful-report", tmp_path / "contextful-report")

    fixed = kit(tmp_path, "run", "--failed", "--baseline", failed / "known.yaml")

    assert (fixed.returncode, "Now passing" in fixed.stdout) == (1, True)
    forward = kit(tmp_path, "compare", failed / "contextful-report", "contextful-report")
    backward = kit(tmp_path, "compare", "contextful-report", failed / "contextful-report")
    assert (forward.returncode, backward.returncode) == (0, 1)
    assert f"Fixed:\n  {EXACT}  fail -> pass" in forward.stdout
    assert f"Broke:\n  {EXACT}  pass -> fail" in backward.stdout


def test_a_baseline_saved_on_windows_reads_the_same(failed, tmp_path):
    text = (failed / "known.yaml").read_text()
    (tmp_path / "b.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")

    assert read_baseline(tmp_path / "b.yaml") == read_baseline(failed / "known.yaml")


def test_workers_give_the_verdicts_of_one_process(tmp_path):
    globs = ["read.guard.table-function", "read.protocol.ping", "read.embed.required-face"]
    globs += ["read.settle.predict-verb", "connector.infer.host-span", "read.embed.query-model"]
    reports = []
    for jobs in (1, 2):
        result = kit(tmp_path, "run", f"--jobs={jobs}", *(f"--only={each}" for each in globs))
        assert result.returncode == 0, result.stdout
        written = json.loads((tmp_path / "contextful-report/report.json").read_text())
        reports.append({r["id"]: (r["verdict"], len(r["tests"])) for r in written["requirements"]})

    assert reports[0] == reports[1]
    assert (tmp_path / "contextful-report/report.html").is_file()


def test_an_attested_clause_is_never_passed(tmp_path, capsys):
    assert cli.main(["list", "--checklist"]) == 0
    checklist = yaml.safe_load(capsys.readouterr().out)
    first, second, *_ = checklist["attestations"]
    checklist["attestations"][first] = "See store.rs."
    target = {"adapter": "binary", "command": [sys.executable, "-m", "contextful_ref"], **checklist}
    (tmp_path / "t.yaml").write_text(yaml.safe_dump(target))

    kit(tmp_path, "run", "--target=t.yaml", "--only=read.protocol.tool-listing")

    written = json.loads((tmp_path / "contextful-report/report.json").read_text())
    verdicts = {each["id"]: each["verdict"] for each in written["requirements"]}
    assert (verdicts[first], verdicts[second]) == ("attested", "inspection")


def test_list_selects_by_glob_and_profile(capsys):
    assert cli.main(["list", "read.embed.*", "--profile", "sql"]) == 0

    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert "read.embed.required-face" in listed
    assert "read.embed.query-model" not in listed


def test_spec_diff_names_each_change_with_its_tests(tmp_path, capsys):
    other = Path(shutil.copytree(paths.SPEC, tmp_path / "spec"))
    assert cli.main(["spec", "diff", str(other)]) == 0
    clause = spec.load(other)[EXACT]
    text = clause.file.read_text("utf-8").replace(clause.statement, "It is exact.")
    clause.file.write_text(text.replace("- `truncation-cause`", "- `why-cut`"), "utf-8")

    assert cli.main(["spec", "diff", str(other)]) == 1

    printed = capsys.readouterr().out
    assert f"Only in {other}:\n  read.respond.why-cut\n" in printed
    assert "Only in this kit:\n  read.respond.truncation-cause\n    test " in printed
    assert f"Reworded:\n  {EXACT}\n" in printed


@pytest.mark.parametrize(("binary", "status"), [("./a b; true", 1), ("", 2)])
def test_the_action_passes_its_inputs_as_words_and_keeps_the_status(tmp_path, binary, status):
    steps = yaml.safe_load((paths.SPEC.parent / "action.yml").read_text())["runs"]["steps"]
    stand_in = tmp_path / "contextful-kit/bin/contextful-kit"
    stand_in.parent.mkdir(parents=True)
    stand_in.write_text('#!/bin/sh\nprintf "[%s]" "$@" > summary.md\nexit 1\n')
    stand_in.chmod(0o755)
    (step,) = (each for each in steps if each.get("id") == "judge")
    given = dict.fromkeys(step["env"], "") | {"RUNNER_TEMP": ".", "GITHUB_STEP_SUMMARY": "job.md"}
    given |= {"BINARY": binary, "REQUIRED": "sql\ntime", "OUT": ".", "SEED": "7"}
    given |= {"STRICT": "true", "THOROUGH": "false"}

    result = subprocess.run(["bash", "-ec", step["run"]], cwd=tmp_path, env=os.environ | given)

    assert result.returncode == status
    if binary:
        words = f"[run][--out=.][--binary={binary}][--seed=7][--strict]"
        required = "[--require-profile=sql][--require-profile=time]"
        assert (tmp_path / "job.md").read_text() == words + required


def test_a_run_beside_a_target_file_judges_that_target_and_says_so(tmp_path):
    (tmp_path / "target.yaml").write_text(yaml.safe_dump({"adapter": "binary", "command": BROKEN}))

    result = kit(tmp_path, "run", "--only", EXACT)

    first, *_, last = result.stdout.splitlines()
    assert (result.returncode, first) == (1, "Judging target.yaml.")
    assert last.startswith("Judged target.yaml.")
