"""`trace`, `show` and `mutants` as commands, in a checkout whose reference is a few lines long."""

import os
import shutil
import subprocess
import sys

import pytest
from contextful_kit import paths

SUBJECTS = ("caught", "missed", "crashed", "hung", "failing", "written")
CLAUSE = """- `{0}` — The {0} verb answers.
  *because it is asked*
  Profile: cli. Source: this project. Observed: cli.
"""
REFERENCE = """import sys
import time

def caught():
    # spec: toy.verb.caught
    return min(1, 2)

def missed():
    # spec: toy.verb.missed
    return True

def crashed():
    # spec: toy.verb.crashed
    divisor = True
    return 1 / divisor

def hung():
    # spec: toy.verb.hung
    done = True
    while not done:
        time.sleep(1)

def failing():
    # spec: toy.verb.failing
    return 3

def written():
    # spec: toy.verb.written
    from math import pi
    return pi

def run():
    print(globals()[sys.argv[1]]())
"""
CHECKS = """from contextful_suite import requirement

@requirement("toy.verb.caught")
def test_caught(cli):
    assert cli.succeed("caught").lines == ["1"]
    assert cli.succeed("missed").lines == ["True"]

@requirement("toy.verb.missed")
def test_missed(cli):
    assert cli.succeed("missed").lines

@requirement("toy.verb.crashed")
def test_crashed(cli):
    assert cli.succeed("crashed").lines == ["1.0"]

@requirement("toy.verb.hung")
def test_hung(cli):
    assert cli.succeed("hung").lines == ["None"]

@requirement("toy.verb.failing")
def test_failing(cli):
    assert cli.succeed("failing").lines == ["0"]

@requirement("toy.verb.written")
def test_written(cli):
    assert cli.succeed("written").stdout.startswith("3.14")
"""
MUTANT = """- requirement: toy.verb.written
  name: answers the wrong constant
  file: cli.py
  old: import pi
  new: import e as pi
"""


class Checkout:
    SPEC = "spec/10-toy.md"
    SOURCE = "reference/contextful_ref/cli.py"
    TESTS = "conformance/contextful_suite/checks/test_toy.py"

    def __init__(self, root):
        self.root = root
        ignore = shutil.ignore_patterns("checks")
        for folder, source in {
            "tools/contextful_kit": paths.SUITE.parent.parent / "tools" / "contextful_kit",
            "conformance/contextful_suite": paths.SUITE,
            "fixtures/targets": paths.FIXTURES / "targets",
        }.items():
            shutil.copytree(source, root / folder, ignore=ignore)
        head = "---\ncontract: toy\nowns: [verb]\n---\n# Toy\n\n## verb\n\nLede.\n\n"
        for name, text in {
            self.SPEC: head + "".join(map(CLAUSE.format, SUBJECTS)),
            "spec/sources.toml": '[guide]\nmemory = "Memory"\n',
            self.SOURCE: REFERENCE,
            "reference/contextful_ref/__init__.py": "",
            "reference/contextful_ref/__main__.py": "from .cli import run\nrun()\n",
            self.TESTS: CHECKS,
            "fixtures/mutants/toy.verb.yaml": MUTANT,
        }.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text, encoding="utf-8")

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def edit(self, name, old, new):
        assert old in self.read(name)
        (self.root / name).write_text(self.read(name).replace(old, new, 1), encoding="utf-8")

    def kit(self, *words):
        path = os.pathsep.join(str(self.root / each) for each in ("tools", "conformance"))
        done = subprocess.run(
            [sys.executable, "-m", "contextful_kit", *words],
            cwd=self.root,
            env=os.environ | {"PYTHONPATH": path},
            capture_output=True,
            text=True,
            timeout=120,
        )
        return done.returncode, done.stdout + done.stderr


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_only_a_wrong_answer_to_the_requirements_own_passing_test_is_a_kill(checkout):
    (checkout.root / "fixtures/mutants/killed.txt").write_text(
        "toy.verb.missed  once\na.b.c  gone\n"
    )

    code, output = checkout.kit("mutants", "--patience", "0.3")

    blocks = {text.split()[0]: text for text in output.split(" toy.verb.")[1:]}
    assert code == 1
    assert "use `max` in `min(1, 2)`\n  by test_toy.py::test_caught" in blocks["caught"]
    assert "`False` for `True`: survived" in blocks["missed"]
    assert "`False` for `True`: proves nothing: target-broke" in blocks["crashed"]
    assert "proves nothing: target-broke (the target hung" in blocks["hung"]
    assert "does not pass on the unmutated reference" in blocks["failing"]
    assert checkout.read("fixtures/mutants/killed.txt").splitlines()[1:] == [
        "toy.verb.caught  cli.py: use `max` in `min(1, 2)`",
        "toy.verb.written  cli.py: answers the wrong constant",
    ]
    assert checkout.read(Checkout.SOURCE) == REFERENCE


def test_the_remembered_kill_is_tried_first_and_other_records_stay(checkout):
    record = ["toy.verb.caught  cli.py: write `0` for `1`", "toy.verb.hung  as it was"]
    (checkout.root / "fixtures/mutants/killed.txt").write_text("\n".join(record))

    code, output = checkout.kit("mutants", "--only", "*.caught")

    assert (code, "(1 tried)" in output) == (0, True)
    assert checkout.read("fixtures/mutants/killed.txt").splitlines()[1:] == record


def test_a_drawn_mutant_is_caught_by_any_test_that_passes_without_it(checkout):
    checkout.edit(Checkout.SOURCE, "    # spec: toy.verb.hung\n", "")

    refusal = checkout.kit("mutants", "--sample", "999")[1]
    code, output = checkout.kit("mutants", "--sample", refusal.split("only ")[1].split()[0])

    assert code == 0
    assert "`False` for `True`\n  by test_toy.py::test_caught" in output
    assert "`4` for `3`\n  under toy.verb.failing" in output
    assert "SURVIVED cli.py:6: `min(None, 2)`" in output, "a crash is no catch"


def test_collateral_names_the_other_requirements_that_a_mutant_fails(checkout):
    (checkout.root / "fixtures/mutants/killed.txt").write_text("toy.verb.missed  any\n")

    code, output = checkout.kit("mutants", "--collateral", "1")

    assert code == 0
    assert output.startswith("1   toy.verb.missed\n")
    assert output.endswith("toy.verb.caught\n\nThe median mutant fails 1 other requirements\n")


def test_a_rewording_is_stale_until_it_is_accepted_by_name(checkout):
    assert "out of date for 6 requirements" in checkout.kit("trace", "--check")[1]
    assert checkout.kit("trace", "--accept")[0] == 0
    checkout.edit(Checkout.SPEC, "The caught verb answers.", "The caught verb is silent.")

    assert checkout.kit("trace", "--accept")[0] == 1
    code, output = checkout.kit("trace", "--check")
    assert code == 1
    assert f"{Checkout.SOURCE}:5: stale tag" in output
    assert f"{Checkout.TESTS}:3: stale tag" in output

    assert checkout.kit("trace", "--accept", "toy.verb.caught")[0] == 0
    assert checkout.kit("trace", "--check")[0] == 0


def test_check_reports_each_kind_of_broken_link_in_one_run(checkout):
    checkout.kit("trace", "--accept")
    checkout.edit(Checkout.SOURCE, "toy.verb.missed", "toy.verb.mised")
    checkout.edit(Checkout.SOURCE, "import pi", "import tau")
    checkout.edit(Checkout.TESTS, "toy.verb.hung", "toy.verb.hang")
    checkout.edit(Checkout.SPEC, "Observed: cli", "Observed: inspection, because it hides")

    code, output = checkout.kit("trace", "--check")

    assert code == 1
    assert "cli.py:9: unknown requirement toy.verb.mised; did you mean toy.verb.missed?" in output
    assert "unknown requirement toy.verb.hang" in output
    assert "toy.verb.missed has a test, but no tag" in output
    assert "toy.verb.caught has a test, yet is classed inspection" in output
    assert "toy.verb.yaml:1: 'answers the wrong constant' no longer applies" in output
    assert "toy.verb.hung has no test" in output
    assert output.endswith("\n6 problems\n")


def test_an_implementers_own_tags_are_checked_by_their_digests(checkout):
    (checkout.root / "lib.rs").write_text(
        "// spec: toy.verb.hung\n// spec: toy.verb.caught@00000000\n"
    )

    code, output = checkout.kit("trace", "--check", "--source", "lib.rs")

    assert (code, output.startswith("lib.rs:2: stale tag")) == (1, True)
    assert output.endswith("\n1 problem\n")


def test_trace_and_show_lead_from_a_requirement_to_its_lines(checkout):
    for words in (["trace", "--only", "*.caught"], ["show", "toy.verb.caught"]):
        code, output = checkout.kit(*words)

        assert code == 0
        assert f"{Checkout.TESTS}:3  test_caught" in output
        assert f"{Checkout.SOURCE}:5" in output
        assert "missed" not in output


def test_a_mistyped_id_gets_a_suggestion_and_no_verdict(checkout):
    code, output = checkout.kit("show", "toy.verb.cuaght")

    assert (code, output.endswith("did you mean toy.verb.caught?\n")) == (2, True)
