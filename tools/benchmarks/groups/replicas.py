"""Two replicas over one store behind nginx, one of which is killed under load."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from benchmarks import BenchmarkError, events
from benchmarks.network import LOOPBACK, HttpServer
from benchmarks.project import Project
from benchmarks.settings import Settings

_ROOT = Path(__file__).resolve().parents[3]
_CLIENTS = 8


def run(settings: Settings, folder: Path) -> str:
    project = Project(folder / "project")
    project.add_table(events.write_events(folder), primary_key=["id"])
    single = project.http_server(f"{LOOPBACK}:0", 2 * _CLIENTS)
    python, _, _, *verb = single.words
    wrapper = [_ROOT / "fixtures/targets/replicated.py", _ROOT / "examples/nginx.conf"]
    command = replace(single, words=[python, *wrapper, *verb])
    bearer = {"Authorization": f"Bearer {project.token()}"}
    server = HttpServer("nginx", command, "context.query", bearer)

    with server.running() as running:
        victim = int(re.findall(r"replica (\d+)", running.log.read_text())[0])

        def look_up(first: int) -> float:
            slowest = 0.0
            with server.client(running.port) as client:
                for number in range(first, first + settings.rounds):
                    if number == settings.rounds // 2:
                        os.kill(victim, signal.SIGKILL)
                    seconds, answer = client.ask(events.point_lookup(number))
                    if int(answer.rows[0][0]) != number:
                        raise BenchmarkError(f"row {number} came back as {answer.rows}")
                    slowest = max(slowest, seconds)
            return slowest

        with ThreadPoolExecutor(_CLIENTS) as threads:
            firsts = range(0, _CLIENTS * settings.rounds, settings.rounds)
            slowest = max(threads.map(look_up, firsts))
    project.require_audited(reads := _CLIENTS * settings.rounds)
    return (
        "### Two replicas behind nginx\n\n"
        f"One was killed half-way through {reads:,} lookups from {_CLIENTS} clients. Every lookup"
        f" got its row, the slowest in {slowest * 1000:,.0f} ms, and the audit chain verified."
    )
