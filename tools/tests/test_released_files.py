"""What commit b26932c wrote still opens. Only the paths of its machine were taken out."""

import gzip
import json
from pathlib import Path

import pytest
from contextful_kit import cli
from contextful_kit.run.baseline import read_baseline
from contextful_kit.trace import markers

ADVISORY = "read.protocol.tool-listing"
PASSING = "read.respond.truncation-is-exact"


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


def test_each_entry_of_a_released_baseline_still_names_a_check(tmp_path):
    entries = read_baseline(released("baseline-1.yaml", tmp_path)).expected_failures
    written = {(each.requirement, each.check) for each in markers.scan()[0]}

    assert len(entries) == 5
    assert {(each.requirement, each.test.partition("[")[0]) for each in entries} <= written


def test_an_entry_follows_its_check_into_another_file(tmp_path):
    file = released("baseline-1.yaml", tmp_path)
    entries = read_baseline(file).expected_failures
    home = entries[0].test.partition("::")[0]
    file.write_text(file.read_text().replace(f"{home}::", "test_elsewhere.py::"))

    assert "test_elsewhere.py" in file.read_text()
    assert read_baseline(file).expected_failures == entries
