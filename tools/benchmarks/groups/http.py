"""`context.query` over HTTP: one client's latency, and many clients' throughput."""

import math
import random
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import contenders, events
from benchmarks.answers import require_equal
from benchmarks.contenders import Ask
from benchmarks.events import WARM_ROUNDS, Work
from benchmarks.markdown import table, timing_table
from benchmarks.network import HttpClient, HttpServer, decode_answer
from benchmarks.programs import progress
from benchmarks.project import Project
from benchmarks.settings import Settings
from benchmarks.timing import race, settle

CLIENTS = 16
# The servers take turns, so that the machine's drift falls on both.
BURSTS = 4

_WORK: dict[str, Work] = {
    "`SELECT 1`": events.constant,
    "Point lookup": events.point_lookup,
    "1,000 rows": events.page(1000),
}


@dataclass
class _Load:
    """What one server did with point lookups from some number of clients at once."""

    server: HttpServer
    port: int
    clients: int
    seconds: float = 0
    latencies: list[float] = field(default_factory=list)

    def burst(self, statements: Sequence[str], judge: Ask) -> None:
        """Each client sends its next statement as soon as it has an answer."""

        def work(client: HttpClient, share: Sequence[str]) -> list[tuple[float, bytes]]:
            return [client.send(sql) for sql in share]

        shares = [statements[number :: self.clients] for number in range(self.clients)]
        with ExitStack() as running, ThreadPoolExecutor(self.clients) as threads:
            clients = [running.enter_context(self.server.client(self.port)) for _ in shares]
            started = time.perf_counter()
            replies = list(threads.map(work, clients, shares))
            self.seconds += time.perf_counter() - started
        # Checked off the clock, since the client shares its cores with the server.
        for share, received in zip(shares, replies, strict=True):
            for sql, (seconds, body) in zip(share, received, strict=True):
                require_equal(self.server.name, sql, judge(sql)[1], decode_answer(body))
                self.latencies.append(seconds)

    def row(self) -> list[str]:
        ordered = sorted(self.latencies)
        return [
            self.server.name,
            str(self.clients),
            f"{len(ordered):,}",
            f"{len(ordered) / self.seconds:,.0f}",
            f"{statistics.median(ordered) * 1000:,.2f}",
            f"{ordered[math.ceil(0.99 * len(ordered)) - 1] * 1000:,.2f}",
        ]


def run(settings: Settings, folder: Path) -> str:
    rows = events.write_events(folder, settings.rows)
    project = Project(folder / "project")
    project.add_table(rows, primary_key=["id"])
    bare = contenders.bare(folder, [rows])
    peer = contenders.peer(folder, [rows])
    reference = contenders.http_reference(project, 2 * CLIENTS)
    servers = (reference, contenders.http_peer(peer, concurrent=False))
    chance = random.Random(0)

    def statements(write: Work, count: int) -> list[str]:
        return [write(number) for number in chance.sample(range(settings.rows - 10_000), count)]

    with ExitStack() as running:
        ports = [(server, running.enter_context(server.listening())) for server in servers]
        judge = running.enter_context(bare.session())

        def connected(stack: ExitStack) -> dict[str, Ask]:
            asks = {each.name: stack.enter_context(each.client(port)).ask for each, port in ports}
            return {**asks, bare.name: judge}

        # The peer closes a connection that idles for as long as the settling takes.
        with ExitStack() as connections:
            settle(connected(connections), statements(events.point_lookup, WARM_ROUNDS))
        medians = {}
        with ExitStack() as connections:
            askers = connected(connections)
            for work, write in _WORK.items():
                progress(f"timing {work}")
                rounds = statements(write, WARM_ROUNDS + settings.rounds)
                medians[work] = race(askers, rounds, judge=bare.name, warm=WARM_ROUNDS)

        progress("timing throughput")
        concurrent_peer = contenders.http_peer(peer, concurrent=True)
        crowded = [ports[0], (concurrent_peer, running.enter_context(concurrent_peer.listening()))]
        for server, port in crowded:
            _Load(server, port, CLIENTS).burst(statements(events.point_lookup, 4 * CLIENTS), judge)
        loads = [_Load(server, port, 1) for server, port in ports]
        loads += [_Load(server, port, CLIENTS) for server, port in crowded]
        for _ in range(BURSTS):
            lookups = statements(events.point_lookup, CLIENTS * math.ceil(settings.rounds / BURSTS))
            for load in loads:
                load.burst(lookups, judge)
    project.require_audited(sum(len(load.latencies) for load in loads if load.server is reference))
    header = ["Server", "Clients", "Requests", "Requests a second", "Median, ms", "p99, ms"]
    return (
        "### Queries over HTTP\n\n"
        f"One client on a kept-alive connection. Medians of {settings.rounds} rounds.\n\n"
        + timing_table(medians)
        + "\n\nPoint lookups, each client sending again as soon as it is answered.\n\n"
        + table(header, [load.row() for load in loads])
    )
