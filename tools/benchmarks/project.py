"""A Contextful project, set up through the reference's verbs as an operator would do it."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks import BenchmarkError
from benchmarks.programs import Command, progress

PEPPER = "benchmark"

_REFERENCE = (sys.executable, "-m", "contextful_ref")
_AUDIENCE = "contextful://benchmark"


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir()
        self.verb("init", "benchmark", "--authoring-posture", "per_request")
        self.verb("token", "policy", "init", "--audience", _AUDIENCE)
        self.pin = self.verb("token", "keygen")

    def verb(self, *words: str | Path) -> str:
        return Command([*_REFERENCE, *words], self.folder).output()

    def add_table(
        self,
        rows: Path,
        primary_key: Sequence[str] = (),
        types: Mapping[str, str] | None = None,
        *,
        declaration: str = "",
        fold: bool = True,
    ) -> None:
        """Declare a table named after the file, land the file as one run, and fold it.

        `declaration` is TOML that continues the table's block.
        """
        table = rows.stem
        progress(f"landing {rows.name}")
        with (self.folder / "contextful.toml").open("a", encoding="utf-8") as manifest:
            manifest.write(f"\n[[pipeline.tables]]\nname = {json.dumps(table)}\n")
            if primary_key:
                manifest.write(f"primary_key = {json.dumps(primary_key)}\n")
            manifest.write(declaration)
        run = ["--rows", str(rows.resolve()), "--run-id", "first", "--site-id", "benchmark"]
        type_flags = [f"--type={column}={name}" for column, name in (types or {}).items()]
        self.verb("context", "land", table, *run, *type_flags)
        if fold:
            self.verb("context", "compact", table)

    def token(self, *flags: str, tables: Sequence[str] = ("*",)) -> str:
        subject = ["--agent", "agent://benchmark", "--zone", "on-prem:benchmark"]
        return self.verb("token", "mint", *subject, *(f"--table={name}" for name in tables), *flags)

    def stdio_server(self, *flags: str, tables: Sequence[str] = ("*",)) -> Command:
        """The command that serves a caller whose credential is minted with these flags."""
        return self._server(["mcp"], CONTEXTFUL_TOKEN=self.token(*flags, tables=tables))

    def http_server(self, address: str, slots: int, *flags: str) -> Command:
        return self._server(["serve", "--http", address, "--max-in-flight", str(slots), *flags])

    def require_audited(self, reads: int) -> None:
        """Figures that claim to include the audit must come with its entries."""
        entries = json.loads(self.verb("audit", "verify"))["seq"]
        if entries < reads:
            raise BenchmarkError(f"the audit chain has {entries} entries for {reads} reads")

    def _server(self, words: Sequence[str], **variables: str) -> Command:
        return Command(
            [*_REFERENCE, *words, "--public-key", self.pin, "--audience", _AUDIENCE],
            self.folder,
            {"CONTEXTFUL_PEPPER": PEPPER, **variables},
        )
