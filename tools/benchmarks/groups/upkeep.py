"""Landing and folding beside DuckDB's own copy, and reads in a store that is far from tidy."""

import random
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import duckdb

from benchmarks import BenchmarkError, events
from benchmarks.markdown import table
from benchmarks.programs import Command
from benchmarks.project import Project
from benchmarks.settings import Settings
from benchmarks.stdio import StdioClient, launch

RUNS = 50
TABLES = 500

_COPY = "import duckdb, sys; duckdb.read_json(sys.argv[1]).write_parquet(sys.argv[2])"
_SECONDS_TO_GET_HOT = 5


def run(settings: Settings, folder: Path) -> str:
    rows, lines = events.write_events(folder, settings.rows), folder / "events.jsonl"
    duckdb.read_parquet(str(rows)).create_view("events")
    duckdb.execute("COPY events TO ? (FORMAT json)", [str(lines)])
    tidy, crowded, unfolded = (Project(folder / name) for name in ("tidy", "crowded", "unfolded"))

    copy = _timed(Command([sys.executable, "-c", _COPY, lines, folder / "copy.parquet"]).output)
    landing = _timed(lambda: tidy.add_table(lines, ["id"], fold=False))
    folding = _timed(lambda: tidy.verb("context", "compact", "events"))

    crowded.add_table(rows, ["id"])
    with (crowded.folder / "contextful.toml").open("a", encoding="utf-8") as manifest:
        manifest.writelines(f'\n[[pipeline.tables]]\nname = "t{n}"\n' for n in range(TABLES - 1))
    _land_in_runs(unfolded, rows, settings.rows // RUNS)
    base, *others = _lookups([tidy, unfolded, crowded], settings)

    landed = f"Landing {settings.rows:,} rows of JSON Lines"
    figures = {
        f"{landed}, against DuckDB's conversion of them to Parquet": (landing, copy),
        "Folding them, against that conversion": (folding, copy),
        f"Point lookup in {RUNS} unfolded runs, against one folded table": (others[0], base),
        f"Point lookup among {TABLES} declared tables, against one folded table": (others[1], base),
    }
    work = "Work, and what it is compared with"
    return "### Upkeep\n\n" + table(
        [work, "reference, ms", "comparison, ms", "reference ÷ comparison"],
        [[n, f"{a:,.2f}", f"{b:,.2f}", f"{a / b:.2f}"] for n, (a, b) in figures.items()],
    )


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def _land_in_runs(project: Project, rows: Path, size: int) -> None:
    part = project.folder / "events.parquet"
    for number in range(RUNS):
        duckdb.read_parquet(str(rows)).filter(f"id // {size} = {number}").write_parquet(str(part))
        if number == 0:
            never = f"fold_max_unfolded_runs = {RUNS + 1}\n"
            project.add_table(part, ["id"], declaration=never, fold=False)
        else:
            run = [f"--run-id=r{number}", "--site-id=benchmark"]
            project.verb("context", "land", "events", "--rows", part, *run)


def _lookups(projects: list[Project], settings: Settings) -> list[float]:
    with ExitStack() as stack:
        clients = [StdioClient(stack.enter_context(launch(p.stdio_server()))) for p in projects]
        seconds: list[list[float]] = [[] for _ in clients]
        keys = random.Random(0).sample(range(settings.rows), events.WARM_ROUNDS + settings.rounds)
        for place, key in enumerate(keys):
            if place == events.WARM_ROUNDS // 2:
                time.sleep(_SECONDS_TO_GET_HOT)
            for client, times in zip(clients, seconds, strict=True):
                elapsed, result = client.call("context.query", {"sql": events.point_lookup(key)})
                if [int(row[0]) for row in result["structuredContent"]["rows"]] != [key]:
                    raise BenchmarkError(f"the lookup of {key} gave {result}")
                times.append(elapsed)
    return [statistics.median(times[events.WARM_ROUNDS :]) * 1000 for times in seconds]
