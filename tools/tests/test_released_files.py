"""What commit b26932c wrote still opens. Only the paths of its machine were taken out."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from contextful_kit import cli, spec
from contextful_kit.run.baseline import (
    FORMER_NAMES,
    Baseline,
    Entry,
    by_check,
    present_checks,
    read_baseline,
    write_baseline,
)
from contextful_kit.run.execute import ATTACHED_CHECKS
from contextful_kit.run.gate import Gate
from contextful_kit.run.results import Results
from contextful_kit.run.verdicts import Ruling
from contextful_kit.trace import markers
from contextful_suite.harness.outcomes import Kind, Outcome

ADVISORY = "read.protocol.tool-listing"
PASSING = "read.respond.truncation-is-exact"
ENGINE, KEYED = "read.traverse.engine", "read.recall.keyed"
HOLD, RETENTION = "run.publish.hold", "store.fold.retention"
WALK = "test_memory_traverse.py::test_{}_edge_is_gone_from_the_next_walk"
SPLIT = Entry(ENGINE, WALK.format("a_replaced_or_erased"), "known")
REPLACED, ERASED = WALK.format("a_replaced"), WALK.format("an_erased")
# The requirement of each released check that has stopped naming it, and left no successor there.
DROPPED = [
    "read.recall.keyed",
    "read.recall.keyed",
    "read.recall.keyed-clocks",
    "read.recall.keyed-not-claims",
    "read.recall.ranked-arm",
    "read.revise.malformed-request",
    "store.index.fulltext-by-fold",
    "store.index.fulltext-by-fold",
]


def released(name, folder):
    packed = Path(__file__).with_name("released") / f"{name}.gz"
    (folder / name).write_bytes(gzip.decompress(packed.read_bytes()))
    return folder / name


def compared(folder, name, **members):
    """Compare the released report with a later one, in which one requirement has changed."""
    old = released("report-1.json", folder)
    report = json.loads(old.read_text())
    report["strict"] = members.pop("strict", False)
    next(each for each in report["requirements"] if each["id"] == name).update(members)
    (folder / "new.json").write_text(json.dumps(report))
    return cli.main(["compare", str(old), str(folder / "new.json")])


def test_a_released_report_has_no_regression_against_itself(tmp_path, capsys):
    assert compared(tmp_path, PASSING) == 0
    assert capsys.readouterr().out == "0 regressions.\n"


def test_a_binding_failure_behind_an_advisory_one_is_a_regression(tmp_path, capsys):
    results = {"verdict": "fail", "binding_result": "fail", "advisory_result": "fail"}

    assert compared(tmp_path, ADVISORY, binding=True, **results) == 1
    assert f"Broke:\n  {ADVISORY}  advisory -> fail" in capsys.readouterr().out


@pytest.mark.parametrize(("strict", "status"), [(False, 0), (True, 1)])
def test_a_new_advisory_failure_is_a_regression_only_in_a_strict_run(
    tmp_path, capsys, strict, status
):
    results = {"verdict": "advisory", "binding_result": "pass", "advisory_result": "fail"}

    assert compared(tmp_path, PASSING, strict=strict, **results) == status
    assert f"{PASSING}  pass -> advisory" in capsys.readouterr().out


def test_a_released_report_makes_a_page(tmp_path):
    report, page = released("report-1.json", tmp_path), tmp_path / "page.html"

    assert cli.main(["report", str(report), "--html", str(page)]) == 0
    assert PASSING in page.read_text()


@pytest.fixture(scope="module")
def cases():
    return collected()


def collected(*flags):
    """Every case of the suite, as a report names it."""
    words = [sys.executable, "-m", "pytest", "--collect-only", "-q", "--assert=plain"]
    listing = subprocess.check_output([*words, *flags, markers.CHECKS, ATTACHED_CHECKS], text=True)
    found = (line.partition("::") for line in listing.splitlines())
    return {f"{Path(file).name}::{name}" for file, _, name in found if name}


def test_each_entry_of_a_released_baseline_still_names_a_check(tmp_path, cases):
    expected = by_check(read_baseline(released("baseline-1.yaml", tmp_path)))

    assert len(expected) == 5
    assert {test for _, test in expected} <= cases


def test_an_entry_follows_its_check_into_another_file(tmp_path):
    file = released("baseline-1.yaml", tmp_path)
    expected = by_check(read_baseline(file))
    file.write_text(file.read_text().replace("test_respond_rows.py::", "test_elsewhere.py::"))

    assert "test_elsewhere.py" in file.read_text()
    assert by_check(read_baseline(file)) == expected


def test_each_released_check_leads_to_present_checks_of_its_own_requirement(tmp_path, cases):
    """If this fails after a rename, add the former name to former_names.yaml."""
    lines = released("checks-1.tsv", tmp_path).read_text().splitlines()
    entries = [Entry(*line.split("\t"), "known") for line in lines]
    expected = by_check(Baseline(1, entries))

    assert {test for _, test in expected} - cases == set()
    assert {(name, test.partition("[")[0]) for name, test in expected} - written() == set()
    assert sorted(each.requirement for each in entries if not present_checks(each)) == DROPPED


def test_a_released_case_keeps_its_transport_under_transport_both():
    anchor = "test_rank_timeframe.py::test_the_anchor_is_as_of_or_else_now"
    coerced = "test_guard_parameters.py::test_a_parameter_is_never_coerced"
    entries = [
        Entry("read.retrieve.since", f"{anchor}[http]", "known"),
        Entry("read.guard.query-binding", f"{coerced}[stdio-string-value2]", "known"),
    ]
    tests = {test for _, test in by_check(Baseline(1, entries))}

    assert tests == {
        *(f"{anchor}[http-{state}]" for state in ("unindexed", "folded", "folded-then-landed")),
        f"{coerced}[stdio-string-value3]",
    }
    assert tests <= collected("--transport=both")


def test_a_former_name_leads_to_present_names_and_is_not_used_again(cases):
    former = yaml.safe_load(FORMER_NAMES.read_text())
    names = {each.partition("::")[2] for each in cases}
    functions = {each.partition("[")[0] for each in names}

    assert set(former["renamed"].values()) - functions == set()
    assert set(former["renamed"]) & functions == set()
    for name, successors in former["replaced"].items():
        assert set(successors) <= names, name
        assert name not in names or successors == [name], name


def written():
    found = [*markers.scan()[0], *markers.scan(ATTACHED_CHECKS)[0]]
    return {(each.requirement, each.check) for each in found}


def ruling(*outcomes):
    """A run of these (requirement, test, kind), beside a check that passes."""
    outcomes = [Outcome(test, [name], kind) for name, test, kind in outcomes]
    outcomes.append(Outcome("t.py::check", [PASSING], Kind.PASSED))
    names = {PASSING, ENGINE, HOLD, RETENTION, KEYED}
    clauses = [spec.Requirement(name, "Holds.", Path(), 1, profile="sql") for name in names]
    return Ruling(clauses, names, Results(outcomes, written=written()), False)


@pytest.mark.parametrize(
    ("replaced", "erased", "remark"),
    [
        (Kind.WRONG_ANSWER, Kind.WRONG_ANSWER, "passes, with 2 expected failures"),
        (Kind.PASSED, Kind.WRONG_ANSWER, "passes, with 1 expected failure"),
        (Kind.PASSED, Kind.NOT_RUN, "passes, with 0 expected failures"),
        (Kind.PASSED, Kind.PASSED, f"remove it from the baseline: {ENGINE}, {SPLIT.test}"),
        (Kind.PASSED, Kind.NOT_CLAIMED, "Now passing"),
    ],
)
def test_the_entry_of_a_split_check_stands_until_every_part_passes(replaced, erased, remark):
    run = ruling((ENGINE, REPLACED, replaced), (ENGINE, ERASED, erased))

    assert remark in "\n".join(Gate(run, Baseline(1, [SPLIT])).remarks())


def test_an_entry_excuses_no_part_of_its_check_that_went_to_another_requirement():
    former, held, spared = (
        f"test_run_publish.py::test_a_{name}"
        for name in (
            "held_build_outlives_its_retention_until_the_hold_expires",
            "held_build_outlives_its_retention",
            "pass_spares_only_the_held_build_and_only_until_the_hold_expires",
        )
    )
    run = ruling((HOLD, held, Kind.WRONG_ANSWER), (RETENTION, spared, Kind.WRONG_ANSWER))
    gate = Gate(run, Baseline(1, [Entry(HOLD, former, "known")]))

    assert gate.remarks() == [
        f"Regressions: {RETENTION}",
        "The gate fails, with 1 expected failure.",
    ]


def test_the_entry_of_a_check_that_left_its_requirement_is_ignored():
    entry = Entry(KEYED, "test_memory_twins.py::test_each_memory_tool_takes_both_budgets", "known")

    assert Gate(ruling(), Baseline(1, [entry])).exit_code == 0


@pytest.mark.parametrize(
    ("outcomes", "kept"),
    [
        ([(ENGINE, REPLACED, Kind.PASSED), (ENGINE, ERASED, Kind.WRONG_ANSWER)], ERASED),
        ([(ENGINE, REPLACED, Kind.PASSED)], ERASED),
        ([], SPLIT.test),
    ],
)
def test_a_rewritten_baseline_gives_the_reason_to_the_parts_that_have_not_passed(
    tmp_path, outcomes, kept
):
    write_baseline(tmp_path / "new.yaml", ruling(*outcomes), Baseline(1, [SPLIT]))

    assert read_baseline(tmp_path / "new.yaml").expected_failures == [Entry(ENGINE, kept, "known")]
