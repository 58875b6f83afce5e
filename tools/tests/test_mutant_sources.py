import ast
from pathlib import Path

import pytest
from contextful_kit.mutants import written
from contextful_kit.mutants.derive import MAX_PER_TAG, derive
from contextful_kit.spec import Requirement, Spec

SPEC = Spec({"a.b.c": Requirement("a.b.c", "Holds.", Path("spec.md"), 1)}, {}, {}, ())


def derived(source):
    """Return the mutants' sources, for the tag `#` in `source`."""
    line = [text.strip() for text in source.split("\n")].index("#") + 1
    return [mutant.source for mutant in derive("a.py", source, line)]


def normal(source):
    return ast.unparse(ast.parse(source))


@pytest.mark.parametrize(
    ("source", "likeliest"),
    [
        ("#\nif a > b:\n raise No()", "if False:\n raise No()"),
        ("if a: x()\n#\nelif b: y()", "if a: x()\nelif False: y()"),
        ("#\nif n := f(): g(n)", "if (n := f()) and False: g(n)"),
        ("#\nraise No()", "pass"),
        ("#\n# Why.\n\ncheck(a)", "pass"),
        ("#\nLIMIT = 50", "LIMIT = 51"),
        ("#\nx = a <= b", "x = a < b"),
        ("#\nx = a and b", "x = b"),
        ("#\nx = min(a, b)", "x = max(a, b)"),
        ("#\nx = mask(value, key)", "x = value"),
        ("#\nx = take(n + 1)", "x = n + 1"),
        ("#\nx = f'ORDER BY {a} DESC'", "x = f'ORDER BY {a} ASC'"),
        ("x = {\n'a': 1,\n#\n'b': 2,\n}", "x = {'a': 1}"),
        ("x = {\n'a': 1,\n#\n**more,\n}", "x = {'a': 1}"),
        ("x = [\n'a',\n#\n'b',\n]", "x = ['a']"),
        ("f(\na,\n#\nstrict=True,\n)", "f(a, strict=False)"),
        ("x = [a for a in b\n#\nif ok(a)]", "x = [a for a in b if False]"),
        ("#\n@cache\ndef mask(v): return 0", "@cache\ndef mask(v): return v"),
        ("#\nwith lock: a()", "if True: a()"),
        ("match a:\n #\n case 1: b()", "match a:\n case 1 if False: b()"),
    ],
)
def test_the_likeliest_fault_comes_first(source, likeliest):
    assert derived(source)[0] == normal(likeliest)


def test_only_the_tagged_statement_changes():
    mutants = derived("a = 1\n#\nb = f(2, 3, 4, 5, 6, 7)\nc = 3")

    assert len(set(mutants)) == len(mutants) == MAX_PER_TAG
    assert {(text.split("\n")[0], text.split("\n")[2]) for text in mutants} == {("a = 1", "c = 3")}


@pytest.mark.parametrize("source", ["a = 1\n#\n", "#\nimport os", "#\n'A docstring.'"])
def test_a_tag_above_nothing_that_can_break_offers_no_mutant(source):
    assert derived(source) == []


def load(tmp_path, text, name="a.b.yaml"):
    package = tmp_path / "package"
    package.mkdir()
    (package / "m.py").write_text("x = 0\ny = 0x10\nz = 0\n")
    (tmp_path / "outside.py").write_text("y\n")
    (tmp_path / name).write_text(text, encoding="utf-8-sig")
    return written.load(SPEC, tmp_path, package)


def entry(**changes):
    fields = {"requirement": "a.b.c", "name": "n", "file": "m.py", "old": "y", "new": "w"} | changes
    return "- " + "\n  ".join(f"{key}: {value}" for key, value in fields.items()) + "\n"


def test_a_written_mutant_replaces_its_text_as_typed(tmp_path):
    mutants, problems = load(tmp_path, entry(old="0x10", new="no"))

    [mutant] = mutants["a.b.c"]
    assert (mutant.line, mutant.source, problems) == (2, "x = 0\ny = no\nz = 0\n", [])


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"old": "gone"}, "occurs 0 times"),
        ({"old": "'= 0'"}, "occurs 3 times"),
        ({"new": "y"}, "changes nothing"),
        ({"new": "[a]"}, "must be text"),
        ({"file": "../outside.py"}, "no file inside"),
        ({"requirement": "a.b.d"}, "unknown requirement"),
        ({"extra": "1"}, "exactly the keys"),
    ],
)
def test_a_faulty_mutant_is_reported_at_its_line_and_spares_the_rest(tmp_path, changes, complaint):
    mutants, [problem] = load(tmp_path, entry(old="z") + entry(**changes))

    assert (len(mutants["a.b.c"]), problem.line) == (1, 6)
    assert complaint in problem.message


@pytest.mark.parametrize(
    ("text", "name", "complaint"),
    [
        ("a: 1", "a.b.yaml", "must be a list"),
        ("- [", "a.b.yaml", "while parsing"),
        (entry(), "other.yaml", "belongs in a.b.yaml"),
        (entry(), "a.b.yml", "name the file .yaml"),
    ],
)
def test_a_faulty_file_is_reported(tmp_path, text, name, complaint):
    mutants, [problem] = load(tmp_path, text, name)

    assert (mutants, complaint in problem.message) == ({}, True)
