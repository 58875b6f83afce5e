"""Running other programs, and the virtualenvs that keep their packages apart from ours."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import BenchmarkError

SCRIPTS = Path(__file__).resolve().parent / "scripts"
BUILD = Path(__file__).resolve().parents[2] / "build" / "benchmarks"

# Either server would obey these, and so measure something else than what the table says.
_SERVER_SETTINGS = ("CONTEXTFUL_", "MCP_", "FASTMCP_", "MOTHERDUCK_")


@dataclass(frozen=True)
class Command:
    words: Sequence[str | Path]
    folder: Path | None = None
    variables: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return shlex.join(map(str, self.words))

    @property
    def environment(self) -> dict[str, str]:
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.upper().startswith(_SERVER_SETTINGS)
        }
        return {**inherited, **self.variables}

    def output(self) -> str:
        finished = subprocess.run(
            self.words, cwd=self.folder, env=self.environment, capture_output=True, encoding="utf-8"
        )
        if finished.returncode:
            raise BenchmarkError(
                f"`{self}` exited {finished.returncode}:\n{finished.stdout}{finished.stderr}"
            )
        return finished.stdout.strip()


def virtualenv(name: str, *requirements: str) -> Path:
    """Return the `bin` folder of a virtualenv that has these packages, making it if need be."""
    folder = BUILD / "virtualenvs" / name
    # Written last, so that an interrupted install is done again.
    receipt = folder / "installed.txt"
    wanted = "\n".join([sys.version, *requirements])
    if not receipt.exists() or receipt.read_text(encoding="utf-8") != wanted:
        progress(f"installing {' '.join(requirements)}")
        Command([sys.executable, "-m", "venv", "--clear", folder]).output()
        Command([folder / "bin/python", "-m", "pip", "install", "--quiet", *requirements]).output()
        receipt.write_text(wanted, encoding="utf-8")
    return folder / "bin"


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
