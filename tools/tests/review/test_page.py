"""The page as a reviewer uses it, in each browser that is installed."""

import gzip
import json
import shlex
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from contextful_kit import spec
from contextful_kit.cli import main
from contextful_suite.harness.outcomes import Evidence

CLAUSES = spec.load()
GUARD = "read.guard.table-function"
SCOPE = "authority.grant.tenant-scope"
EXACT = "read.respond.truncation-is-exact"
INSPECTED = next(clause.id for clause in CLAUSES if clause.observed == "inspection")
ADVISORY = next(clause.id for clause in CLAUSES if clause.observable and not clause.binding)
EARLIER = next(each.id for each in CLAUSES if each.observable and each.source == "earlier revision")
MARKUP = '</script><!-- <img src=x onerror="document.title=1"> <b id="intruder">$data'
COMMAND = "builds/nightly/environment/bin/python implementations/servers/wrapped.py"
RERUN = f"contextful-kit run --binary '{COMMAND}' --only {GUARD}"
LONG = "SELECT " + ", ".join(map(str, range(200)))
EVIDENCE = {each.name: f"<i>{each.name}</i>" for each in fields(Evidence) if each.type is str}
TESTS = Path(__file__).parents[1]


def card(identifier):
    return f".clause[data-anchor='{identifier}']"


def listed(page, which=""):
    return page.all(f".clause{which}", "node.dataset.anchor")


def call(number, sql):
    return json.dumps({"jsonrpc": "2.0", "id": number, "params": sql})


def checked(outcome, *exchanges, **evidence):
    dialogue = [{"sent": sent, "answer": answer} for sent, answer in exchanges]
    return [{"name": "test_x.py::test_x", "outcome": outcome, "exchanges": dialogue, **evidence}]


def guarantee(entries, outcome, **evidence):
    return {"name": f"test_guarantees.py::test_x[{entries}]", "outcome": outcome, **evidence}


def written(folder, *reports):
    files = [folder / f"{number}.json" for number in range(len(reports))]
    for file, each in zip(files, reports, strict=True):
        file.write_text(json.dumps(each))
    assert main(["report", *map(str, files), "--html", str(folder / "page.html")]) == 0
    return (folder / "page.html").as_uri()


@pytest.fixture(scope="session")
def two_runs(report, tmp_path_factory):
    """A passes everything. B judged four clauses, and failed two of them."""
    long = call(9, LONG)
    passing = checked(
        "passed",
        (call(7, "SELECT 1"), "before"),
        (call(8, "SELECT 1"), "after"),
        (f"{long[:300]} [{len(long) - 600} characters left out] {long[-300:]}", "many"),
        (call(10, "SELECT 3"), "three"),
    )
    asked = [(call(20, "SELECT 0"), "no"), (call(21, "SELECT 1"), MARKUP), (call(22, LONG), "few")]
    cases = [
        guarantee("tenant-scope,select,later-runs-stdio", "passed"),
        guarantee("tenant-scope,cte,later-runs", "passed"),
        guarantee("tenant-scope,cte,folded", "wrong-answer", cause=MARKUP),
    ]
    results = {clause.id: {"verdict": "not-run"} for clause in CLAUSES} | {
        GUARD: {
            "verdict": "fail",
            "tests": checked("wrong-answer", *asked, **EVIDENCE),
            "rerun": RERUN,
        },
        SCOPE: {"verdict": "fail", "tests": cases},
        INSPECTED: {"verdict": "attested", "attestation": MARKUP},
        ADVISORY: {},
        EARLIER: {},
    }
    excuse = {"requirement": SCOPE, "test": cases[2]["name"], "reason": MARKUP}
    members = {"only": [GUARD], "expected_failures": [excuse], "objections": [MARKUP]}
    return written(
        tmp_path_factory.mktemp("page"),
        report("good", {GUARD: {"tests": passing}}, conclusion="Conforms: sql."),
        report(COMMAND, results, exit_code=1, conclusion=MARKUP, **members),
    )


@pytest.fixture(scope="session")
def real_run(tmp_path_factory):
    """The page of a failing run, and the lines that the run printed."""
    out = tmp_path_factory.mktemp("run")
    faulty = [sys.executable, str(TESTS.parents[1] / "fixtures/targets/never_truncated.py")]
    options = ["--binary", shlex.join(faulty), "--only", EXACT, "--jobs=1", "--patience=4"]
    command = [sys.executable, "-m", "contextful_kit", "run", *options, "--out", out]
    printed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    return (out / "report.html").as_uri(), printed.splitlines()


def test_the_first_screen_has_the_terminals_verdict_and_the_failure(page, real_run):
    address, printed = real_run

    page.open(address)

    assert page.text("main h1").startswith("Does not conform")
    assert page.text("main h1") in printed
    assert page.text("main").startswith(page.text("main h1"))
    assert f"1 of {len(CLAUSES)} clauses judged" in page.text(".run")
    assert page.box(card(EXACT))["bottom"] < page.evaluate("innerHeight")


def test_a_released_report_opens_with_its_standing(page, tmp_path):
    released = json.loads(gzip.decompress((TESTS / "released/report-1.json.gz").read_bytes()))

    page.open(written(tmp_path, released))

    assert page.text("main h1") == "Partial: sql."
    page.visit("read.protocol.tool-listing")
    assert page.all(".clause[open] .runs .item") != []


def test_expected_failures_stand_apart_and_a_long_command_is_no_heading(page, two_runs):
    page.open(two_runs)

    assert page.all("main h1") == ["Conforms: sql.", MARKUP]
    assert page.all("h2:has(+ .clause)") == ["Failed or blocked", "Failed, as the baseline expects"]
    assert listed(page) == [GUARD, SCOPE]
    assert page.all(".profiles th")[2:] == ["Agood", "Bpython wrapped.py"]
    page.click(".run + .run summary")
    assert page.text(".run + .run pre") == COMMAND
    assert page.all("img, #intruder") == []


def test_a_link_opens_its_clause_where_the_targets_words_stay_text(page, two_runs):
    page.open(f"{two_runs}#{GUARD}")

    assert page.all(".clause[open] .badges .badge") == ["A✓pass", "B✕fail"]
    assert MARKUP in page.all(".clause[open] .verbatim")
    shown = page.text(".clause[open] .runs")
    assert [text for text in EVIDENCE.values() if text not in shown] == []
    assert CLAUSES[GUARD].reason in page.text(".clause[open]")
    assert GUARD in page.text(".clause[open] .line.marked .comment")
    assert page.all("img, #intruder") == []

    page.visit(INSPECTED)
    assert page.all(".clause[open] .badges .badge")[1] == "B✎attested"
    assert page.text(".clause[open] blockquote") == MARKUP


@pytest.mark.parametrize("start", ["", "#/clauses?operation=read.guard"])
def test_back_returns_to_the_same_clause_open_and_in_place(page, two_runs, start):
    code = f"{card(GUARD)} a[href^='#/file?name=contextful_ref']"
    page.open(two_runs + start)
    page.click(f"{card(GUARD)} > summary")
    page.of(code, "node.scrollIntoView({block: 'center', inline: 'center'})")
    place = page.box(code)["y"]

    page.click(code)
    assert page.all(".sought") != []
    page.navigate("history.back()")

    assert listed(page, "[open]") == [GUARD]
    assert page.box(code)["y"] == pytest.approx(place, abs=1)
    assert page.of(code, "node === document.activeElement")
    page.navigate("history.forward()")
    assert 0 < page.box(".sought")["y"] < page.evaluate("innerHeight")


@pytest.mark.parametrize("start", [f"#{GUARD}", f"#/clauses?operation=read.guard&at={GUARD}"])
def test_the_address_names_the_clause_that_was_opened_last(page, two_runs, start):
    page.open(two_runs + start)
    second = listed(page, ":not([open])")[-1]

    page.click(f"{card(second)} > summary")
    copied = page.evaluate("location.href")
    page.click(f"{card(second)} > summary")
    assert page.evaluate("location.hash") == start

    page.open(copied)
    assert listed(page, "[open]") == [second]
    assert 0 <= page.box(card(second))["y"] < page.evaluate("innerHeight")


def test_a_runs_count_leads_to_that_runs_clauses(page, two_runs):
    count = ".run + .run a[href*='verdict=pass']"
    page.open(two_runs)
    assert page.all(count) == ["2 pass", "(1 of them advisory)"]

    page.click(count)

    assert set(listed(page)) == {ADVISORY, EARLIER}
    assert page.of("select[name=run]", "node.value") == "B"


def test_runs_differ_only_where_both_judged(page, two_runs):
    page.open(two_runs)
    assert "differ on 2 of the 4 clauses" in page.text("a[href$=differs]")

    page.click("a[href$=differs]")

    assert set(listed(page)) == {GUARD, SCOPE}


def test_a_failure_stands_beside_the_other_runs_answers_to_the_same_requests(page, two_runs):
    passing = ".clause[open] .runs > :first-child > .item"

    page.open(f"{two_runs}#{GUARD}")

    assert "same requests as run B" in page.text(passing)
    shown = dict(page.all(f"{passing} dt", "[node.textContent, node.nextSibling.textContent]"))
    assert shown["Sent 1 of 3"].startswith("The report does not hold this request")
    assert shown["Sent 2 of 3"] == call(7, "SELECT 1")
    assert (shown["Answer 1 of 2"], shown["Answer 2 of 2"]) == ("before", "after")
    assert shown["Answer"] == "many"
    assert page.text(f"{passing} .item") == "1 other request of this case"


def test_the_keyboard_copies_the_rerun_command(page, two_runs):
    page.open(f"{two_runs}#{GUARD}")
    for _ in range(20):
        page.press("Tab")
        if page.evaluate("document.activeElement.ariaLabel") == "Copy the rerun command":
            break

    page.press("Enter")

    assert page.text(".copyable [role=status]:not(:empty)") == "Copied"
    page.type(["/", "Control+v"])
    assert page.of("#search", "node.value") == RERUN


def test_a_closed_clause_shows_its_force_and_why_it_was_not_judged(page, two_runs):
    page.open(f"{two_runs}#/clauses")

    assert page.all(f"{card(ADVISORY)} .badge") == ["A✓advisory pass", "B✓advisory pass"]
    assert page.all(f"{card(EARLIER)} .badge") == ["A✓pass", "B✓pass"]
    assert page.all(f"{card(EXACT)} .note") == ["BNot judged: left out by --only."]
    assert page.text(f"{card(INSPECTED)} .note").startswith("No run can judge it, because")
    assert "binding: earlier revision" in page.all(f"{card(EARLIER)} .tag")
    page.visit(EARLIER)
    assert "Upstream's spec shortly before 0.23.0" in page.text(".clause[open] .body")


def test_the_keyboard_searches_and_opens_and_back_leaves_the_search(page, two_runs):
    page.open(two_runs)

    page.type(["/", *"harmless", "Enter", "Enter"])

    assert listed(page, "[open]") == listed(page)[:1]
    assert GUARD in listed(page)
    page.navigate("history.back()")
    assert page.text("main h1") == "Conforms: sql."


def test_a_search_takes_quotes_plurals_and_the_titles_of_decisions(page, two_runs):
    def found(search):
        page.visit(f"/clauses?q={search}")
        return set(listed(page))

    page.open(two_runs)

    assert GUARD in found('"table function"') == found("“table function”")
    assert found('"table function"') < found("table function")
    assert GUARD in found("`TableFunctionRefused`,")
    for singular, plural in [("ceiling", "ceilings"), ("policy", "policies"), ("index", "indexes")]:
        assert set() != found(singular) <= found(plural)
    decision = CLAUSES[GUARD].source
    assert found(CLAUSES.sources[decision]) >= {c.id for c in CLAUSES if c.source == decision}


def test_an_empty_search_gives_its_reason(page, two_runs):
    page.open(f"{two_runs}#/clauses?profile=memory")

    page.type(["/", *"harmless"])
    assert "The filters (profile: memory) hide" in page.text("[role=status]")
    page.click("[role=status] a")
    assert GUARD in listed(page)

    for query, reason in {
        "q=table xyzzy": "No clause mentions “xyzzy”.",
        "q=harmless gleaning": "Each word occurs, but no clause has them all.",
        "verdict=fail&run=A": "No clause passes the filters (verdict: fail).",
    }.items():
        page.visit(f"/clauses?{query}")
        assert page.text("[role=status]") == f"0 of {len(CLAUSES)} clauses. {reason}"


def test_the_theme_outlasts_a_reload(page, two_runs):
    background = "getComputedStyle(document.body).backgroundColor"
    page.open(two_runs)
    before = page.evaluate(background)

    page.click("#theme")
    page.reload()

    assert page.evaluate(background) != before


def test_a_test_a_file_and_a_decision_each_lead_back_to_the_clause(page, two_runs):
    page.open(f"{two_runs}#{GUARD}")
    page.click(".clause[open] .runs + section summary")
    links = [
        page.of(f".clause[open] a[href^='#/{view}']", "node.hash")
        for view in ("test?", "file?name=contextful_ref", "source?")
    ]

    for link in links:
        page.visit(link)
        assert GUARD in listed(page), link


@pytest.fixture(scope="session")
def no_run(tmp_path_factory):
    return written(tmp_path_factory.mktemp("page"))


@pytest.mark.parametrize("which", ["no_run", "two_runs"])
def test_every_view_fits_a_narrow_screen(page, request, which):
    page.open(request.getfixturevalue(which))

    views = ("/spec", "/clauses?profile=http", "/guarantees", "/tests", "/code", "/sources", "/")
    for fragment in (*views, GUARD):
        page.visit(fragment)
        assert page.text("h1") != "Not found"
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), fragment
    page.visit("no.such.clause")
    assert page.text("h1") == "Not found"


def test_the_table_of_guarantees_shows_each_pairs_worst_case(page, two_runs):
    page.open(f"{two_runs}#/guarantees?run=B")

    for label in ("select: pass", "lateral: not-run", "health: cannot occur. It takes no"):
        assert len(page.all(f"[aria-label^='tenant-scope, {label}']")) == 1
    page.click("[aria-label='tenant-scope, cte: fail']")
    assert page.text("[data-anchor=cell] pre") == MARKUP
    page.click("[aria-label=Tables] a:last-child")
    assert len(page.all("[aria-label='cte, later-runs: pass']")) == 1
