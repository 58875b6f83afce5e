"""`contextful-kit report`: the files that it writes, and the page as a browser shows it."""

import ast
import csv
import json
import shutil

import pytest
from contextful_kit import spec
from contextful_kit.cli import main
from contextful_kit.review.content import content
from contextful_kit.review.page import write_page

GUARD = "read.guard.table-function"
MARKUP = '</script><!-- <img src=x onerror="document.title=1"> <b id="intruder">$data'
CLAUSES = spec.load()
INSPECTED = next(clause.id for clause in CLAUSES if clause.observed == "inspection")
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)


def report(target, results=None):
    requirements = [
        {"id": clause.id, "verdict": "pass", "statement": clause.statement}
        | (results or {}).get(clause.id, {})
        for clause in CLAUSES
    ]
    return {
        "format_version": 1,
        "kit_version": "0.1.0",
        "target": target,
        "exit_code": 0,
        "profiles": {},
        "requirements": requirements,
    }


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


def test_the_matrix_sets_runs_side_by_side_and_passes_nothing_that_they_did_not_judge(tmp_path):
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


def test_no_cell_of_the_matrix_is_a_formula(tmp_path):
    cells = {"=1+1": "'=1+1", "\t@A1": "' @A1", "-1": "'-1", "a;+1\n=2": "a;'+1 =2", "é-1": "é-1"}
    names = list(CLAUSES.requirements)[: len(cells)]

    rows = matrix(tmp_path, report("x", dict(zip(names, map(failure, cells), strict=True))))

    assert [rows[name]["note: x"] for name in names] == list(cells.values())


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("{", "is not JSON"),
        ("[]", "is not a report"),
        ('{"format_version": 9}', "has format 9"),
        (json.dumps(report("x", {GUARD: {"verdict": 3}})), ".verdict"),
        (json.dumps(report("x", {INSPECTED: {"id": GUARD}})), "more than one verdict"),
    ],
    ids=["cut short", "a list", "a later format", "a wrong type", "a repeated ID"],
)
def test_a_bad_report_is_named_and_the_old_page_stays(tmp_path, capsys, text, complaint):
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


@pytest.fixture(scope="module")
def browser():
    if BROWSER is None:
        pytest.skip("no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture(scope="module")
def address(browser, tmp_path_factory):
    file = tmp_path_factory.mktemp("review") / "page.html"
    results = {GUARD: failure(MARKUP), INSPECTED: {"verdict": "attested", "attestation": MARKUP}}
    write_page([report("good"), report(MARKUP, results)], file)
    return file.as_uri()


@pytest.fixture
def page(browser):
    """A narrow tab, which fails its test on any script error or request for another file."""
    tab = browser.new_page(viewport={"width": 360, "height": 700}, offline=True)
    troubles = []
    tab.on("pageerror", lambda error: troubles.append(error))
    tab.on("console", lambda message: troubles.append(message.text))
    tab.on("request", lambda each: each.is_navigation_request() or troubles.append(each.url))
    yield tab
    tab.close()
    assert troubles == []


def visit(page, fragment):
    """Follow a link within the page, and wait until its view is drawn."""
    page.evaluate(
        "(to) => new Promise((done) => { onhashchange = () => done(); location.hash = to; })",
        fragment,
    )


def test_a_link_opens_its_clause_where_the_targets_words_stay_text(page, address):
    page.goto(f"{address}#{GUARD}")

    card = page.locator(".clause[open]")
    assert card.locator(".badges .badge").all_text_contents() == ["A✓pass", "B✕fail"]
    assert card.locator(".verbatim").all_text_contents() == [MARKUP, "SELECT 1", MARKUP]
    assert CLAUSES[GUARD].reason in card.inner_text()
    assert GUARD in card.locator(".line.marked .comment").first.inner_text()
    assert page.locator("img, #intruder").count() == 0

    visit(page, INSPECTED)
    assert card.locator(".badges .badge").all_text_contents()[1] == "B✎attested"
    assert card.locator("blockquote").inner_text() == MARKUP


def test_the_keyboard_searches_filters_and_opens(page, address):
    page.goto(f"{address}#/clauses?verdict=differs")
    assert page.locator(".clause").count() == 1

    page.keyboard.press("/")
    page.keyboard.type("harmless")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")

    assert page.locator(".clause").count() == 1
    assert CLAUSES[GUARD].reason in page.locator(".clause[open] .body").inner_text()


def test_a_test_a_file_and_a_decision_each_lead_back_to_the_clause(page, address):
    page.goto(f"{address}#{GUARD}")
    page.locator(".clause[open] section:has(> h3:text-is('Tests')) details").first.evaluate(
        "(details) => { details.open = true; }"
    )
    links = [
        page.locator(f".clause[open] a[href^='#/{view}']").first.get_attribute("href")
        for view in ("test?", "file?name=contextful_ref", "source?")
    ]

    for link in links:
        visit(page, link)
        assert page.locator(f".clause[data-anchor='{GUARD}']").count() == 1, link


def test_every_view_fits_a_narrow_screen_with_no_report(page, tmp_path):
    assert main(["report", "--html", str(tmp_path / "spec.html")]) == 0
    page.goto((tmp_path / "spec.html").as_uri())

    for fragment in ("/spec", "/clauses?profile=http", "/tests", "/code", "/sources", GUARD, "/"):
        visit(page, fragment)
        assert page.locator("h1").inner_text() != "Not found"
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, fragment
    visit(page, "no.such.clause")
    assert page.locator("h1").inner_text() == "Not found"


def test_the_table_of_guarantees_shows_each_pairs_worst_case(page, tmp_path):
    def case(entries, outcome, **evidence):
        return {"name": f"test_guarantees.py::test_x[{entries}]", "outcome": outcome, **evidence}

    cases = [
        case("tenant-scope,select,later-runs-stdio", "passed"),
        case("tenant-scope,cte,later-runs", "passed"),
        case("tenant-scope,cte,folded", "wrong-answer", cause=MARKUP),
    ]
    results = {"authority.grant.tenant-scope": {"verdict": "fail", "tests": cases}}
    write_page([report("x", results)], tmp_path / "page.html")

    page.goto((tmp_path / "page.html").as_uri() + "#/guarantees")

    for label in ("select: pass", "lateral: not-run", "health: cannot occur. It takes no"):
        assert page.get_by_label(f"tenant-scope, {label}").count() == 1
    page.get_by_label("tenant-scope, cte: fail").press("Enter")
    assert page.locator("[data-anchor=cell] pre").first.inner_text() == MARKUP
    page.get_by_role("link", name="paths by states").click()
    page.get_by_label("cte, later-runs: pass").wait_for()
