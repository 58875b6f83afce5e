"""The manual's commands, run as a reader would paste them."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from contextful_kit.cli import main

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(sys.executable).parent
# These need a model server or a second terminal, or only show which arguments a verb takes.
NOT_RUN = re.compile(r"--endpoint|--follow|\[--|\[DIR\]|FOLDER")
NEW_PROJECT = "contextful-ref init shop --authoring-posture per_request\n"
TICKETS = """
printf '[[pipeline.tables]]\\nname = "tickets"\\nsubject_id = "customer"\\n' >> contextful.toml
printf 'customer\\nada\\n' > tickets.csv
contextful-ref context land tickets --rows tickets.csv --run-id r1 --site-id hq
TOKEN=$(contextful-ref token mint --on-behalf-of user://analyst --zone on-prem:hq --table tickets)
"""
# A whole run takes minutes, so here each has one check, and a gate on whole profiles must fail.
SHORT_RUNS = """
contextful-kit() {
  case "$*" in
    run*--require-profile*) command contextful-kit "$@" --only read.protocol.ping || [ $? = 1 ] ;;
    run*--shard*) command contextful-kit "$@" --only '*.ping' --only '*.request-id' ;;
    merge*) command contextful-kit "$@" || [ $? = 1 ] ;;
    run*) command contextful-kit "$@" --only read.protocol.ping ;;
    *) command contextful-kit "$@" ;;
  esac
}
pytest() { command pytest "$@" --only read.protocol.ping -k ping -p no:cacheprovider; }
ln -s "$(command -v contextful-ref)" contextful
ln -s contextful server
"""
A_BASELINE = "contextful-kit run --write-baseline conformance.yaml\n"
TWO_REPORTS = """
contextful-kit run
cp contextful-report/report.json ours.json
cp ours.json theirs.json
"""


def blocks(page, language="sh"):
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands(page):
    """What `pip install` would bring is there; `./check package` tries that step."""
    script = "".join(block for block in blocks(page) if not NOT_RUN.search(block))
    return re.sub(r"^pip install.*\n", "", script, flags=re.MULTILINE)


def listening():
    """The reference's project, served in the background until the script ends."""
    waited = "until curl -s http://127.0.0.1:8080/health; do kill -0 $!; sleep 0.1; done"
    served = commands("http").replace(" &\n", f' &\ntrap "kill $!" EXIT\n{waited}\n')
    return commands("reference") + served


def attached():
    page = commands("implementing").replace("TOKEN=...", "TOKEN=$TOKEN")
    return SHORT_RUNS + listening() + page.replace("https://host", "http://127.0.0.1:8080")


@pytest.mark.parametrize(
    ("script", "shown"),
    [
        pytest.param(commands("reference") + commands("audit"), "24.9", id="reference, audit"),
        pytest.param(commands("access"), "EnforceScopeDenied", id="access"),
        pytest.param(NEW_PROJECT + commands("credentials"), "agent://analyst", id="credentials"),
        pytest.param(commands("store"), "folded", id="store"),
        pytest.param(commands("time"), "figures", id="time"),
        pytest.param(commands("models"), "totals", id="models"),
        pytest.param(commands("memory"), '"Dana"', id="memory"),
        pytest.param(commands("reference") + TICKETS + commands("erasure"), "erased", id="erasure"),
        pytest.param(attached(), "Partial", id="http, implementing"),
        pytest.param(
            SHORT_RUNS + A_BASELINE + commands("gating"),
            "policy",
            id="gating",
        ),
        pytest.param(SHORT_RUNS + TWO_REPORTS + commands("reviewing"), "matrix", id="reviewing"),
        pytest.param("mkdir src\n" + commands("tracing"), "no problems", id="tracing"),
        pytest.param(SHORT_RUNS + commands("writing-checks"), "passed", id="writing checks"),
        pytest.param(
            commands("retrieval"),
            "folded",
            id="retrieval",
            marks=pytest.mark.skipif("CI" not in os.environ, reason="downloads a model"),
        ),
    ],
)
def test_the_manual_s_commands_succeed(tmp_path, script, shown):
    for name in ("examples", "conformance", "pyproject.toml"):
        (tmp_path / name).symlink_to(ROOT / name)
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("CONTEXTFUL_", "PYTEST"))}
    path = os.pathsep.join([str(PROGRAMS), os.environ["PATH"]])
    with socket.create_server(("127.0.0.1", 0)) as spare:
        script = script.replace(":8080", f":{spare.getsockname()[1]}")

    result = subprocess.run(
        ["bash", "-ec", script],
        cwd=tmp_path,
        env={**inherited, "HOME": str(tmp_path), "PATH": path, "no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
    )

    assert result.returncode == 0, result.stdout + result.stderr
    assert shown in result.stdout


def test_each_flag_that_the_manual_gives_a_verb_of_the_kit_exists(capsys):
    manual = "\n".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    uses = re.findall(r"(?:contextful-kit|\./kit) ([a-z]+) ([^`#\n]*--[^`#\n]*)", manual)

    assert len(uses) > 10
    for verb, words in uses:
        with pytest.raises(SystemExit):
            main([verb, "--help"])
        known = re.findall(r"--[a-z-]+", capsys.readouterr().out)
        assert set(re.findall(r"--[a-z-]+", words)) <= set(known), verb


@pytest.mark.skipif(not shutil.which("actionlint"), reason="no actionlint on PATH")
def test_the_action_and_the_manual_s_use_of_it_pass_actionlint(tmp_path):
    (use,) = (yaml.safe_load(block) for block in blocks("gating", "yaml") if "uses:" in block)
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    # It reads only workflows, so the action's own steps stand in one, with the same inputs.
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    jobs = {
        name: {"runs-on": "ubuntu-latest", "steps": steps}
        for name, steps in (("use", use), ("own", action["runs"]["steps"]))
    }
    workflow = tmp_path / ".github/workflows/gate.yml"
    for folder in (workflow.parent, tmp_path / ".git", tmp_path / "contextful-kit"):
        folder.mkdir(parents=True)
    workflow.write_text(yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": jobs}))
    shutil.copy(ROOT / "action.yml", tmp_path / "contextful-kit")

    result = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)

    assert (result.returncode, result.stdout) == (0, "")
