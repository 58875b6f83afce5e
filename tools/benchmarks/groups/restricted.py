"""`context.query` under a tenant scope and a mask, beside the same restriction written in SQL."""

import hashlib
import random
from collections.abc import Mapping
from pathlib import Path

from benchmarks import contenders, events
from benchmarks.contenders import Ask
from benchmarks.events import TENANTS, WARM_ROUNDS, Work
from benchmarks.markdown import timing_table
from benchmarks.programs import progress
from benchmarks.project import PEPPER, Project
from benchmarks.settings import Settings
from benchmarks.timing import race, sessions, settle

_POLICY = 'partition_by = ["tenant"]\npolicy.columns.note = { strategy = "hash" }\n'
_TENANT = "tenant-0"
_WIDEST_SPAN = 10_000 * TENANTS

_WORK: dict[str, Work] = {
    "`SELECT 1`": events.constant,
    "Point lookup": events.point_lookup,
    "1,000 masked rows": events.page(1000 * TENANTS),
    "10,000 masked rows": events.page(_WIDEST_SPAN),
    "Aggregate over the tenant's rows": events.aggregate,
}


def run(settings: Settings, folder: Path) -> str:
    rows = events.write_events(folder, settings.rows)
    project = Project(folder / "project")
    project.add_table(rows, primary_key=["id"], declaration=_POLICY)
    scoped = contenders.reference(project, "--tenant", f"events={_TENANT}")
    bare = contenders.bare(folder, [rows])
    field = (scoped, contenders.peer(folder, [rows]), bare)
    chance = random.Random(0)

    def restricted(asks: Mapping[str, Ask]) -> dict[str, Ask]:
        return {name: ask if name == scoped.name else _by_hand(ask) for name, ask in asks.items()}

    def statements(write: Work, count: int) -> list[str]:
        own_rows = range(0, settings.rows - _WIDEST_SPAN, TENANTS)
        return [write(number) for number in chance.choices(own_rows, k=count)]

    progress("timing start-up")
    starters = restricted({each.name: each.first_answer for each in field})
    lookups = statements(events.point_lookup, 1 + settings.slow_rounds)
    medians = {"Start-up to first answer": race(starters, lookups, judge=bare.name, warm=1)}
    with sessions(field) as plain:
        askers = restricted(plain)
        settle(askers, statements(events.point_lookup, WARM_ROUNDS))
        for work, write in _WORK.items():
            progress(f"timing {work}")
            rounds = statements(write, WARM_ROUNDS + settings.rounds)
            medians[work] = race(askers, rounds, judge=bare.name, warm=WARM_ROUNDS)
    project.require_audited(
        len(lookups) + WARM_ROUNDS + len(_WORK) * (WARM_ROUNDS + settings.rounds)
    )
    return (
        "### Restricted queries over stdio\n\n"
        f"{settings.rows:,} rows, one tenant of {TENANTS}, and one hashed column."
        f" Medians of {settings.rounds} rounds.\n\n" + timing_table(medians)
    )


def _by_hand(ask: Ask) -> Ask:
    """Give a contender that has no policies the filter and the mask as part of its SQL."""
    key = PEPPER.encode().ljust(hashlib.sha256().block_size, b"\0")
    inner = (bytes(byte ^ 0x36 for byte in key) + b"hash\0").hex()
    outer = bytes(byte ^ 0x5C for byte in key).hex()
    hmac = f"sha256(unhex('{outer}') || unhex(sha256(unhex('{inner}') || encode(note))))"
    view = f"SELECT * REPLACE (left({hmac}, 32) AS note) FROM events WHERE tenant = '{_TENANT}'"
    return lambda sql: ask(sql.replace("FROM events", f"FROM ({view})"))
