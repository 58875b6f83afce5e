"""`context.query` over stdio, on one keyed table of a million rows."""

import random
from collections.abc import Callable
from pathlib import Path

import duckdb

from benchmarks import contenders
from benchmarks.markdown import timing_table
from benchmarks.programs import progress
from benchmarks.project import Project
from benchmarks.settings import Settings
from benchmarks.timing import race, sessions, settle

ROWS = 1_000_000
WARM_ROUNDS = 10

_EVENTS = f"""
    SELECT i AS id,
           'tenant-' || i % 50 AS tenant,
           ['view', 'click', 'order', 'refund', 'review'][(hash(i) % 5)::INTEGER + 1] AS kind,
           (hash(i, 1) % 100000)::INTEGER AS cents,
           (hash(i, 2) % 1000) / 1000 AS score,
           'note ' || hash(i, 3) AS note
    FROM range({ROWS}) AS numbers(i)
"""
_SELECT = "SELECT id, tenant, kind, cents, score, note FROM events"


def _point_lookup(number: int) -> str:
    return f"{_SELECT} WHERE id = {number}"


def _page(size: int) -> Callable[[int], str]:
    return lambda start: f"{_SELECT} WHERE id >= {start} AND id < {start + size} ORDER BY id"


def _aggregate(number: int) -> str:
    return (
        "SELECT kind, count(*) AS events, sum(cents) AS cents FROM events"
        f" WHERE id <> {number} GROUP BY kind ORDER BY kind"
    )


# Each takes a number that is new in every round, so that no cache of texts or results can answer.
_WORK: dict[str, Callable[[int], str]] = {
    "`SELECT 1`": lambda number: f"SELECT {number} AS n",
    "Point lookup": _point_lookup,
    "1,000 rows": _page(1000),
    "Aggregate over 1M rows": _aggregate,
}


def run(settings: Settings, folder: Path) -> str:
    events = folder / "events.parquet"
    duckdb.execute(f"COPY ({_EVENTS}) TO ? (FORMAT parquet)", [str(events)])
    project = Project(folder / "project")
    project.add_table(events, primary_key=["id"])
    bare = contenders.bare(folder, [events])
    field = (contenders.reference(project), contenders.peer(folder, [events]), bare)
    chance = random.Random(0)

    def statements(write: Callable[[int], str], count: int) -> list[str]:
        return [write(number) for number in chance.sample(range(ROWS - 10_000), count)]

    progress("timing start-up")
    starters = {each.name: each.first_answer for each in field}
    lookups = statements(_point_lookup, 1 + settings.slow_rounds)
    medians = {"Start-up to first answer": race(starters, lookups, judge=bare.name, warm=1)}
    with sessions(field) as askers:
        settle(askers, statements(_point_lookup, WARM_ROUNDS))
        for work, write in _WORK.items():
            progress(f"timing {work}")
            rounds = statements(write, WARM_ROUNDS + settings.rounds)
            medians[work] = race(askers, rounds, judge=bare.name, warm=WARM_ROUNDS)
    return (
        "### Queries over stdio\n\n"
        f"Medians of {settings.rounds} rounds, and of {settings.slow_rounds} start-ups.\n\n"
        + timing_table(medians)
    )
