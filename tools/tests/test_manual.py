"""The manual's walkthroughs, run as a reader would paste them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# These need a download, a model server, or a second terminal.
NOT_SELF_CONTAINED = re.compile(r"pip install|--endpoint|--follow| &$", re.MULTILINE)
NEW_PROJECT = "contextful-ref init shop --authoring-posture per_request\n"


def commands(page):
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return "".join(block for block in blocks if not NOT_SELF_CONTAINED.search(block))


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
    ],
)
def test_the_commands_succeed(tmp_path, script, shown):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("CONTEXTFUL_")}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    result = subprocess.run(
        ["bash", "-ec", script],
        cwd=tmp_path,
        env={**inherited, "HOME": str(tmp_path), "PATH": path},
        capture_output=True,
        text=True,
    )

    assert result.returncode == 0, result.stderr
    assert shown in result.stdout
