"""Committed text files that hold one line for each requirement: its ID, then a value."""

import fcntl
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from contextful_kit import paths
from contextful_kit.problems import read_text


@dataclass(frozen=True)
class Ledger:
    file: Path
    purpose: str

    def load(self) -> dict[str, str]:
        text = read_text(self.file) if self.file.exists() else ""
        rows = (line.strip().partition(" ") for line in text.splitlines())
        return {name: value.strip() for name, _, value in rows if name[:1] not in ("", "#")}

    def update(self, changes: Mapping[str, str | None]) -> None:
        """Merge `changes` into the file, in which `None` removes a line."""
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with self.file.open("a", encoding="utf-8", newline="\n") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX)  # runs over different selections may overlap
            merged = sorted({**self.load(), **changes}.items())
            stream.truncate(0)
            stream.write(f"# {self.purpose}\n")
            stream.writelines(f"{name}  {value}\n" for name, value in merged if value)


DIGESTS = Ledger(
    paths.SPEC / "digests.lock",
    "Written by `contextful-kit trace --accept`: the wording that each clause's tags vouch for.",
)
KILLS = Ledger(
    paths.FIXTURES / "mutants" / "killed.txt",
    "Written by `contextful-kit mutants`: for each requirement, a mutant that its own test killed.",
)
