"""The folder that a run leaves behind."""

import json
import shutil
from pathlib import Path
from typing import Any

from contextful_kit.output import save
from contextful_kit.problems import KitError
from contextful_kit.run import exports
from contextful_kit.run.gate import Gate
from contextful_kit.run.saved import REPORT

REPRODUCTIONS = "reproductions"
_EXPORTS = {"junit.xml": exports.junit, "summary.md": exports.summary, "badge.svg": exports.badge}


def clear(folder: Path) -> None:
    """An interrupted run must not leave an older verdict."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in (REPORT, "report.html", *_EXPORTS):
            (folder / name).unlink(missing_ok=True)
        for events in folder.glob(f"{REPRODUCTIONS}/*/events.json"):
            shutil.rmtree(events.parent)
    except OSError as error:
        raise KitError(f"cannot write the report in {folder}: {error.strerror}") from None


def write(folder: Path, gate: Gate, report: dict[str, Any]) -> None:
    texts = {name: export(gate) for name, export in _EXPORTS.items()}
    for name, text in {REPORT: json.dumps(report, indent=1) + "\n", **texts}.items():
        save(folder / name, text.encode())
