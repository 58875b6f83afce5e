"""`context.query` over stdio, on one keyed table of a million rows."""

import random
from pathlib import Path

from benchmarks import contenders, events
from benchmarks.events import WARM_ROUNDS, Work
from benchmarks.markdown import timing_table
from benchmarks.programs import progress
from benchmarks.project import Project
from benchmarks.settings import Settings
from benchmarks.timing import race, sessions, settle

_WORK: dict[str, Work] = {
    "`SELECT 1`": events.constant,
    "Point lookup": events.point_lookup,
    "1,000 rows": events.page(1000),
    "10,000 rows": events.page(10_000),
    "Aggregate over all rows": events.aggregate,
}


def run(settings: Settings, folder: Path) -> str:
    rows = events.write_events(folder, settings.rows)
    project = Project(folder / "project")
    project.add_table(rows, primary_key=["id"])
    bare = contenders.bare(folder, [rows])
    servers = (contenders.reference(project), contenders.peer(folder, [rows]))
    field = (*servers, bare)
    chance = random.Random(0)

    def statements(write: Work, count: int) -> list[str]:
        return [write(number) for number in chance.sample(range(settings.rows - 10_000), count)]

    progress("timing start-up")
    starters = {each.name: each.first_answer for each in field}
    lookups = statements(events.point_lookup, 1 + settings.slow_rounds)
    medians = {"Start-up to first answer": race(starters, lookups, judge=bare.name, warm=1)}
    with sessions(field) as askers:
        settle(askers, statements(events.point_lookup, WARM_ROUNDS))
        for work, write in _WORK.items():
            progress(f"timing {work}")
            rounds = statements(write, WARM_ROUNDS + settings.rounds)
            medians[work] = race(askers, rounds, judge=bare.name, warm=WARM_ROUNDS)
    peaks = (f"{each.name} {each.peak_megabytes[-1] or 'unknown'}" for each in servers)
    return (
        "### Queries over stdio\n\n"
        f"{settings.rows:,} rows. Medians of {settings.rounds} rounds,"
        f" and of {settings.slow_rounds} start-ups. Peak memory, MB: {', '.join(peaks)}.\n\n"
        + timing_table(medians)
    )
