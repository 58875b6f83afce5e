"""A Contextful project, set up through the reference's verbs as an operator would do it."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.programs import Command, progress

_REFERENCE = (sys.executable, "-m", "contextful_ref")
_AUDIENCE = "contextful://benchmark"


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir()
        self.verb("init", "benchmark", "--authoring-posture", "per_request")
        self.verb("token", "policy", "init", "--audience", _AUDIENCE)
        self._pin = self.verb("token", "keygen")

    def verb(self, *words: str | Path) -> str:
        return Command([*_REFERENCE, *words], self.folder).output()

    def add_table(
        self, rows: Path, primary_key: Sequence[str] = (), types: Mapping[str, str] | None = None
    ) -> None:
        """Declare a table named after the file, land the file as one run, and fold it."""
        table = rows.stem
        progress(f"landing {rows.name}")
        with (self.folder / "contextful.toml").open("a", encoding="utf-8") as manifest:
            manifest.write(f"\n[[pipeline.tables]]\nname = {json.dumps(table)}\n")
            if primary_key:
                manifest.write(f"primary_key = {json.dumps(primary_key)}\n")
        run = ["--rows", str(rows.resolve()), "--run-id", "first", "--site-id", "benchmark"]
        type_flags = [f"--type={column}={name}" for column, name in (types or {}).items()]
        self.verb("context", "land", table, *run, *type_flags)
        self.verb("context", "compact", table)

    def stdio_server(self) -> Command:
        """The command that serves a caller who may read every table."""
        subject = ["--agent", "agent://benchmark", "--zone", "on-prem:benchmark"]
        token = self.verb("token", "mint", *subject, "--table", "*")
        return Command(
            [*_REFERENCE, "mcp", "--public-key", self._pin, "--audience", _AUDIENCE],
            self.folder,
            {"CONTEXTFUL_TOKEN": token},
        )
