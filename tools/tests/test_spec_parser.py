import hashlib
import shutil

import pytest
from contextful_kit import paths, spec
from contextful_kit.cli import main
from contextful_kit.problems import KitError

HEAD = "---\ncontract: read\nowns: [guard]\n---\n# Reading\n\n## guard\n\nWhat may\nrun.\n\n"
FIRST_LINE = 12
CLASSES = "Profile: sql. Source: decision read-surface-admits. Observed: wire."


def clause(subject="one", statement="It holds.", reason="because it must", classes=CLASSES):
    return f"- `{subject}` — {statement}\n  *{reason}*\n  {classes}\n"


@pytest.fixture
def folder(tmp_path):
    shutil.copy(paths.SPEC / "sources.toml", tmp_path)
    return tmp_path


def write(folder, text, name="20-read.md"):
    (folder / name).write_bytes(text.encode())
    return folder


def problems(folder):
    return [(problem.line, problem.message) for problem in spec.read(folder).problems]


def test_a_clause_yields_all_of_its_parts(folder):
    statement = "A `Tier` of {{read.guard.two}} raises `TableFunctionRefused`."
    body = clause(statement=statement) + "  Advisory: At any depth.\n"
    body += clause(
        "two", classes="Profile: cli. Source: inferred. Observed: inspection, because X."
    )
    body += "\n#### Scenarios\n\n- `read.guard.one`: WHEN asked, THEN refused.\n"

    whole = spec.load(write(folder, HEAD + body))

    one, two = whole
    assert (one.id, one.statement, one.reason) == ("read.guard.one", statement, "because it must")
    assert (one.file.name, one.line, one.advisory_note) == ("20-read.md", 12, "At any depth.")
    assert (one.errors, one.pointers) == (("TableFunctionRefused",), ("read.guard.two",))
    assert [scenario.text for scenario in one.scenarios] == ["WHEN asked, THEN refused."]
    assert one.digest == hashlib.sha256(statement.encode()).hexdigest()[:8]
    assert (one.profile, one.binding, one.observable) == ("sql", True, True)
    assert (two.binding, two.observable, two.observed_reason) == (False, False, "because X")
    assert whole.operations["read.guard"].lede == "What may run."
    assert whole.problems == ()


def test_a_file_saved_on_windows_reads_the_same(folder):
    plain = list(spec.load(write(folder, HEAD + clause())))

    write(folder, "\ufeff" + (HEAD + clause()).replace("\n", " \r\n"))

    assert list(spec.load(folder)) == plain


def test_upstreams_grammar_needs_none_of_our_lines(tmp_path):
    body = "- `one` — Keys are {{type:core::read::Page}}.\n  *A-read#some-slug*\n- `two` — Holds.\n"
    body += "\n#### Scenarios\n\n- `read.guard.two`: `tests/fixtures/two.json`\n"
    body += "\nunsettled: why? owner: someone affects: read.guard\n"

    whole = spec.load(write(tmp_path, HEAD + body))

    assert [(each.id, each.reason) for each in whole] == [
        ("read.guard.one", "A-read#some-slug"),
        ("read.guard.two", ""),
    ]
    assert whole.problems == ()


def test_examples_and_shapes_hold_no_clauses(folder):
    body = (
        clause() + "\n```\n## fenced\n- `a` — {{no.such.thing}}\n```\n## Shapes\n- `rows` — List.\n"
    )

    whole = spec.load(write(folder, HEAD + body))

    assert ([each.id for each in whole], whole.problems) == (["read.guard.one"], ())


@pytest.mark.parametrize(
    ("body", "offset", "complaint"),
    [
        (clause() + clause(), 3, "duplicate ID read.guard.one"),
        (clause().replace("—", "-"), 0, "malformed clause"),
        (clause("Upper"), 0, "malformed clause"),
        (clause("x" * 41), 0, "malformed clause"),
        (clause().replace("- `", "* `"), 0, "malformed clause"),
        (clause() + "  - `nested` — Lost.\n", 3, "malformed clause"),
        (clause(statement="Wraps\n  onto a second line."), 1, "a clause is one line"),
        (clause() + f"  {CLASSES}\n", 3, "a clause is one line"),
        (clause() + "#### Scenarios\n- `late` — Lost.\n", 4, "under Scenarios"),
        ("- `one` — Holds.\n  *because*\n", 0, "no `Profile:"),
        (clause(classes=CLASSES.replace("sql", "sequel")), 0, "unknown profile"),
        (clause(classes=CLASSES.replace("admits", "admit")), 0, "did you mean decision read-"),
        (clause(classes=CLASSES.replace("wire", "radio")), 0, "Observed is 'radio'"),
        (clause(classes=CLASSES.replace("wire", "inspection")), 0, "needs `, because"),
        ("```\n" + clause(), 0, "never closed"),
        ("## Guard Rules\n", 0, "neither `Shapes` nor an operation"),
    ],
)
def test_a_fault_that_could_change_a_verdict_stops_the_load(folder, body, offset, complaint):
    with pytest.raises(spec.SpecError) as raised:
        spec.load(write(folder, HEAD + body))

    [problem] = raised.value.problems
    assert problem.line == FIRST_LINE + offset
    assert complaint in problem.message


@pytest.mark.parametrize(
    ("body", "offset", "complaint"),
    [
        (clause(statement="See {{read.guard.on}}."), 0, "did you mean read.guard.one?"),
        (clause(statement="word " * 41), 0, "41 words"),
        (clause(reason="because" + " word" * 31), 0, "31 words"),
        (f"- `one` — Holds.\n  {CLASSES}\n", 0, "no `*because"),
        ("".join(clause(f"c{n}") for n in range(31)), 90, "over 30 clauses"),
        ("#### Scenarios\n- `read.guard.x`: WHEN a, THEN b\n", 1, "unknown clause"),
        (clause() + "#### Scenarios\n- `read.guard.one`: it works\n", 4, "malformed scenario"),
        ("## extra\n\nLede.\n", -11, "`owns` lists"),
    ],
)
def test_a_blemish_is_reported_but_loads(folder, body, offset, complaint):
    [problem] = spec.load(write(folder, HEAD + body)).problems

    assert problem.line == FIRST_LINE + offset
    assert complaint in problem.message


def test_a_clause_at_every_limit_is_clean(folder):
    body = clause("x" * 40, "word " * 40, "because" + " word" * 30)

    assert problems(write(folder, HEAD + body)) == []


@pytest.mark.parametrize("text", ["", "# Title\n", "---\n[\n---\n", "---\nowns: []\n---\n"])
def test_bad_front_matter_is_named(folder, text):
    [(line, message)] = problems(write(folder, text))

    assert (line, "front matter" in message) == (1, True)


def test_lint_reports_every_files_problems_in_one_run(folder, capsys):
    write(folder, HEAD + clause(statement="{{a.b.c}}") + "- `broken`\n")
    write(folder, HEAD + clause(), "21-again.md")
    (folder / "22-wide.md").write_text(HEAD, encoding="utf-16")

    code = main(["lint", "--spec", str(folder)])

    *lines, total = capsys.readouterr().out.replace(f"{folder}/", "").splitlines()
    assert (code, total) == (1, "5 problems")
    assert [line.partition(": ")[0] for line in lines] == [
        "20-read.md:12",
        "20-read.md:15",
        "21-again.md:7",
        "21-again.md:12",
        "22-wide.md:1",
    ]


def test_lint_reads_a_draft_in_place_of_its_namesake(folder, tmp_path_factory, capsys):
    write(folder, HEAD + "- `broken`\n")
    draft = write(tmp_path_factory.mktemp("drafts"), HEAD + clause()) / "20-read.md"

    assert main(["lint", "--spec", str(folder), str(draft)]) == 0
    assert capsys.readouterr().out == "1 requirement, no problems\n"


@pytest.mark.parametrize(
    ("glob", "hint"),
    [
        ("read.guard.onw", "read.guard.one"),
        ("read.guard", "read.guard.*"),
        ("one", "read.guard.one"),
    ],
)
def test_a_glob_that_matches_nothing_gets_a_suggestion(folder, glob, hint):
    whole = spec.load(write(folder, HEAD + clause()))

    with pytest.raises(KitError) as raised:
        whole.select(["read.*", glob])

    assert hint in str(raised.value).partition("did you mean")[2]


def test_our_own_spec_is_clean():
    assert spec.load().problems == ()
