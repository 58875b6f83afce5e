"""Real restatements: every past date must read as a plain-Python computation says."""

import csv
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from benchmarks import BenchmarkError
from benchmarks.groups.sweep import DECLARATION
from benchmarks.markdown import table
from benchmarks.project import Project
from benchmarks.settings import Settings
from benchmarks.stdio import StdioClient, launch

Figures = dict[tuple[str, str], float]

_SAMPLE = ("GDPC1", "2016-04-01")
_SAMPLE_DATES = ("2016-07-28", "2016-07-29", "2016-08-26", "2016-09-29")
_FIGURES = "SELECT series, period::DATE, value FROM vintages"
_JOIN = """
SELECT f.series, f.period::DATE, v.value
FROM (SELECT series, period, $at AS decided FROM vintages) f
ASOF JOIN vintages v ON f.series = v.series AND f.period = v.period AND f.decided >= v.published
"""


def run(settings: Settings, folder: Path) -> str:
    if settings.vintages is None:
        raise BenchmarkError("give the folder of vintages.csv with --vintages")
    source = settings.vintages / "vintages.csv"
    with source.open(encoding="utf-8-sig", newline="") as file:
        releases = sorted(csv.DictReader(file), key=lambda row: row["published"])
    dates = sorted({row["published"] for row in releases})
    project = Project(folder / "project")
    types = {"period": "timestamp", "value": "float64"}
    project.add_table(source, ["series"], types, declaration=DECLARATION, fold=False)

    lines = []
    with launch(project.stdio_server()) as pipe:
        client = StdioClient(pipe)

        def read(sql: str, **arguments: Any) -> Figures:
            answer = client.call("context.query", {"sql": sql, **arguments})[1]["structuredContent"]
            return {(series, period): value for series, period, value in answer["rows"]}

        for state in ("as landed", "folded"):
            for day in dates:
                known = (row for row in releases if row["published"] <= day)
                expected = {(row["series"], row["period"]): float(row["value"]) for row in known}
                at = {"at": {"type": "timestamp", "value": _end_of(day)}}
                if read(_FIGURES, available_as_of=_end_of(day)) != expected:
                    raise BenchmarkError(f"the read at {day} is wrong, {state}")
                if read(_JOIN, parameters=at) != expected:
                    raise BenchmarkError(f"the join at {day} is wrong, {state}")
            sample = [
                read(_FIGURES, available_as_of=_end_of(d)).get(_SAMPLE) for d in _SAMPLE_DATES
            ]
            lines.append([state, str(len(dates)), *(str(value or "nothing") for value in sample)])
            project.verb("context", "compact", "vintages")
    return (
        "### US macroeconomic vintages\n\n"
        "At each publication date, a bounded read and an `ASOF JOIN` equal the computation."
        f" The last columns are `{_SAMPLE[0]}` for {_SAMPLE[1]}.\n\n"
        + table(["Table", "Dates", *_SAMPLE_DATES], lines)
    )


def _end_of(day: str) -> str:
    """The instant at which a figure dated `day` counts as published."""
    return f"{date.fromisoformat(day) + timedelta(1)}T00:00:00Z"
