"""A failure's reproduction, run by plain Python, meets the same wrong answer."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from contextful_suite.harness.project import PEPPER

# The reference, with one name in its answers misspelt.
MISSPELLING = """
import sys
from contextful_ref import cli
from contextful_ref.base import errors
from contextful_ref.face import results

word = sys.argv.pop(1)
refuse, succeed = errors.Refusal.__init__, results.success
errors.Refusal.__init__ = lambda self, name, *rest: refuse(self, name.replace(word, "Wrong"), *rest)
results.success = lambda payload: succeed(payload.replace(word.encode(), b"Wrong"))
cli.run()
"""


@pytest.mark.parametrize(
    ("requirement", "word", "flags", "event"),
    [
        ("read.guard.unregistered-relation", "UnknownRelation", [], "read"),
        ("read.guard.unregistered-relation", "UnknownRelation", ["--transport=http"], "receive"),
        ("read.rank.rerank-horizon", "b2021", [], "endpoint"),
        ("store.lay-out.manifest-unreadable", "ManifestUnreadable", [], "change"),
    ],
)
def test_a_replay_meets_the_wrong_answer(tmp_path, requirement, word, flags, event):
    (tmp_path / "server.py").write_text(MISSPELLING)
    binary = shlex.join([sys.executable, "./server.py", word])
    run = ["run", "--binary", binary, "--only", requirement, "--strict", "--patience=3", *flags]
    subprocess.run([sys.executable, "-m", "contextful_kit", *run], cwd=tmp_path)
    folder = min((tmp_path / "contextful-report/reproductions").iterdir())
    text = (folder / "events.json").read_text()

    replayed = subprocess.run(
        [sys.executable, "-I", "-S", folder / "replay.py"],
        env={**os.environ, "TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )

    events = json.loads(text)
    assert event in {each["do"] for each in events}
    variables = [each["variables"] for each in events if each["do"] == "start"]
    assert all(
        each.get("CONTEXTFUL_TOKEN", "[secret-").startswith("[secret-") for each in variables
    )
    assert PEPPER not in text
    assert replayed.returncode == 0, replayed.stderr
    lines = replayed.stdout.splitlines()
    assert [line for line in lines if line.startswith("could not")] == []
    assert any("Wrong" in line for line in lines if line.startswith(("< ", "stderr ")))
