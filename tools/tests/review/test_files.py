"""`contextful-kit report`: the files that it writes."""

import ast
import csv
import json

import pytest
from contextful_kit import spec
from contextful_kit.cli import main
from contextful_kit.review.content import content
from contextful_kit.review.excerpts import span_of_test
from contextful_kit.review.prose import kinds_of_source

GUARD = "read.guard.table-function"
CLAUSES = spec.load()
INSPECTED = next(clause.id for clause in CLAUSES if clause.observed == "inspection")


def failure(text):
    exchanges = [{"sent": "SELECT 1", "answer": text}]
    case = {"name": "test_x.py::test_x", "outcome": "wrong-answer", "cause": text}
    return {"verdict": "fail", "tests": [case | {"exchanges": exchanges}]}


def matrix(folder, *reports):
    files = [folder / f"{number}.json" for number in range(len(reports))]
    for file, each in zip(files, reports, strict=True):
        # As Windows would save it.
        file.write_text(json.dumps(each, indent=1), encoding="utf-8-sig", newline="\r\n")
    assert main(["report", *map(str, files), "--csv", str(folder / "matrix.csv")]) == 0
    with (folder / "matrix.csv").open(encoding="utf-8-sig", newline="") as stream:
        return {row["id"]: row for row in csv.DictReader(stream)}


def test_the_matrix_sets_runs_side_by_side_and_passes_nothing_unjudged(tmp_path, report):
    current = report("x", {INSPECTED: {"verdict": "attested", "attestation": "see src/a.rs"}})
    older = report("x", {GUARD: {"statement": "Other words."}, INSPECTED: {"id": "a.b.c"}})

    rows = matrix(tmp_path, current, older)

    assert list(rows) == [clause.id for clause in CLAUSES]
    assert "test_guard_relations.py::test_" in rows[GUARD]["tests"]
    assert rows[GUARD]["code"].startswith("contextful_ref/")
    assert list(rows[GUARD].values())[-4:] == [
        *("pass", ""),
        *("reworded", "pass when it read: Other words."),
    ]
    assert list(rows[INSPECTED].values())[-4:] == ["attested", "see src/a.rs", "absent", ""]


def test_no_cell_of_the_matrix_is_a_formula(tmp_path, report):
    cells = {"=1+1": "'=1+1", "\t@A1": "' @A1", "-1": "'-1", "a;+1\n=2": "a;'+1 =2", "é-1": "é-1"}
    names = list(CLAUSES.requirements)[: len(cells)]

    rows = matrix(tmp_path, report("x", dict(zip(names, map(failure, cells), strict=True))))

    assert [rows[name]["note: x"] for name in names] == list(cells.values())


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("{", "is not JSON"),
        ("[]", "is not a report"),
        ('{"format_version": 9}', "has format 9"),
        ({GUARD: {"verdict": 3}}, ".verdict"),
        ({INSPECTED: {"id": GUARD}}, "more than one verdict"),
    ],
    ids=["cut short", "a list", "a later format", "a wrong type", "a repeated ID"],
)
def test_a_bad_report_is_named_and_the_old_page_stays(tmp_path, capsys, report, fault, complaint):
    text = fault if isinstance(fault, str) else json.dumps(report("x", fault))
    (tmp_path / "bad.json").write_text(text)
    (tmp_path / "page.html").write_text("old")

    code = main(["report", str(tmp_path / "bad.json"), "--html", str(tmp_path / "page.html")])

    message = capsys.readouterr().err
    assert (code, (tmp_path / "page.html").read_text()) == (2, "old")
    assert "bad.json" in message
    assert complaint in message


def test_a_report_is_never_overwritten_by_a_page(tmp_path):
    (tmp_path / "a.json").write_text("{}")

    assert main(["report", "--html", str(tmp_path / "a.json")]) == 2
    assert (tmp_path / "a.json").read_text() == "{}"


def test_every_clause_is_shown_once_and_every_test_whole():
    shown = content([])

    blocks = [block for document in shown["documents"] for block in document["blocks"]]
    assert [each["clause"] for each in blocks if "clause" in each] == list(CLAUSES.requirements)
    tests = [test for clause in shown["clauses"] for test in clause["tests"]]
    functions = {
        (file, node.name): (node.decorator_list[0].lineno, node.end_lineno)
        for file in {test["file"] for test in tests}
        for node in ast.walk(ast.parse(shown["files"][file]))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.decorator_list
    }
    for test in tests:
        first, last = functions[test["file"], test["name"].rpartition("::")[2]]
        assert test["span"][0] <= first, test
        assert test["span"][1] == last, test


@pytest.mark.parametrize(
    "body",
    [
        '''sql = 'ORDER BY "the ""key"""' ''',
        'pass  # three quotes: """',
        r'''sql = """a \""" b"""''',
        'sql = """\nSELECT 1\n"""',
        "sql = '''\nSELECT 1\n'''",
        """sql = '#' + '''\nSELECT \"\"\"\n'''""",
    ],
)
def test_a_test_ends_where_it_does_whatever_quotes_it_holds(body):
    source = f"@marker\ndef test_a():\n    {body}\n    assert sql\n\n\ndef test_b():\n    pass\n"

    assert span_of_test(source.split("\n"), "test_a", 1) == (
        1,
        ast.parse(source).body[0].end_lineno,
    )


def test_each_source_has_a_meaning_and_the_force_of_its_clauses():
    kinds = kinds_of_source()

    for clause in CLAUSES:
        kind = kinds.get(clause.source) or kinds[clause.source.split()[0]]
        assert kind["meaning"]
        assert (kind["force"] == "binding") == clause.binding


@pytest.mark.parametrize(
    ("verdict", "cases", "members", "why"),
    [
        ("not-run", [], {"only": ["read.respond.*"]}, "left out by --only"),
        (
            "not-run",
            [],
            {"only": ["read.guard.*"]},
            "its checks were left out, as by --profile or --fail-fast",
        ),
        ("not-run", [], {"diagnosis": {}}, "the run stopped, since the target could not be judged"),
        ("not-claimed", [], {}, "the target does not claim the profile sql"),
        ("not-run", [{"outcome": "not-run", "cause": "too slow"}], {}, "too slow"),
    ],
)
def test_a_clause_that_was_not_judged_says_why(tmp_path, report, verdict, cases, members, why):
    result = {"verdict": verdict, "tests": [{"name": "a.py::a"} | case for case in cases]}

    assert matrix(tmp_path, report("x", {GUARD: result}, **members))[GUARD]["note: x"] == why
