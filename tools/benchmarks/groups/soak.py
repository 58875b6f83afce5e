"""Mixed load on one `serve` for many minutes: are its answers right, and its resources flat?"""

import json
import random
import re
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx

from benchmarks import BenchmarkError, events
from benchmarks.markdown import table
from benchmarks.network import LOOPBACK, HttpServer, Running
from benchmarks.project import Project
from benchmarks.settings import Settings

_SLOTS = 16
_ROWS_IN_A_RUN = 100
_STRETCHES = 4
_ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"


class _Load:
    """Each public method is one kind of client, which a thread repeats."""

    def __init__(self, project: Project, port: int) -> None:
        self.statuses: Counter[int] = Counter()
        self.landed = 1
        self._project, self._port = project, port
        self._token = project.token("--ttl=3600")
        self._client = httpx.Client(base_url=f"http://{LOOPBACK}:{port}", trust_env=False)
        self._heard, self._after = 0, dict[str, str]()
        self._lock = threading.Lock()

    def look_up(self) -> None:
        number = random.randrange(events.ROWS)
        answer = self._call(sql=events.point_lookup(number))
        _expect(answer["rows"][0][0] == str(number), answer)

    def aggregate(self) -> None:
        answer = self._call(sql=events.aggregate(random.randrange(events.ROWS)))
        _expect(sum(int(row[1]) for row in answer["rows"]) == events.ROWS - 1, answer)

    def count(self) -> None:
        acknowledged = self.landed
        ((rows,),) = self._call(sql="SELECT count(*)::INTEGER FROM ticks")["rows"]
        _expect(rows % _ROWS_IN_A_RUN == 0 and rows >= acknowledged * _ROWS_IN_A_RUN, rows)

    def subscribe(self) -> None:
        answer = self._call("context.subscribe", tables=["ticks"], after=self._after)
        self._after = answer["after"]
        for message in answer["messages"]:
            self._heard += 1
            _expect(message["frontier"]["commit_seq"] == self._heard, message)

    def commit(self) -> None:
        rows = _write_ticks(self._project.folder, self.landed)
        run = ["--rows", str(rows), f"--run-id=r{self.landed}", "--site-id=benchmark"]
        self._project.verb("context", "land", "ticks", *run)
        self.landed += 1

    def revoke(self) -> None:
        token = self._project.token("--ttl=3600")
        _expect(self._post(_message(sql="SELECT 1"), token).status_code == 200, "not admitted")
        report = self._project.verb(
            "token", "verify", f"--token={token}", f"--public-key={self._project.pin}"
        )
        with (self._project.folder / "denylist").open("a", encoding="utf-8") as denylist:
            print(json.loads(report)["rev_ids"][-1], file=denylist)
        _expect(self._post(_message(sql="SELECT 1"), token).status_code == 401, "still admitted")

    def overrun_a_deadline(self) -> None:
        answer = self._call(sql=_ENDLESS, max_duration_ms=30)
        _expect(answer["error"]["identifier"] == "ReadDurationExceeded", answer)

    def hang_up(self) -> None:
        with socket.create_connection((LOOPBACK, self._port)) as connection:
            connection.sendall(self._framed(_ENDLESS))
            time.sleep(random.uniform(0, 0.05))

    def send_slowly(self) -> None:
        """Half of these stop sending, and wait to be thrown out."""
        request, stalls = self._framed("SELECT 1"), random.random() < 0.5
        with socket.create_connection((LOOPBACK, self._port), 60) as connection:
            for start in range(0, len(request) - 200 * stalls, 200):
                connection.sendall(request[start : start + 200])
                time.sleep(0.3)
            self._note(int(connection.makefile("rb").readline().split()[1]), 200, 408, 503)

    def crowd(self) -> None:
        with ThreadPoolExecutor(2 * _SLOTS) as threads:
            list(threads.map(lambda _: self.aggregate(), range(2 * _SLOTS)))

    def _framed(self, sql: str) -> bytes:
        body = _message(sql=sql)
        head = f"POST /mcp HTTP/1.1\r\nhost: soak\r\nauthorization: Bearer {self._token}\r\n"
        return f"{head}content-length: {len(body)}\r\n\r\n".encode() + body

    def _call(self, tool: str = "context.query", **arguments: Any) -> Any:
        return self._post(_message(tool, **arguments), self._token).json()["result"][
            "structuredContent"
        ]

    def _post(self, body: bytes, token: str) -> httpx.Response:
        for _ in range(100):
            headers = {"authorization": f"Bearer {token}"}
            reply = self._client.post("/mcp", content=body, headers=headers, timeout=60)
            self._note(reply.status_code, 200, 401, 503)
            if reply.status_code != 503:
                return reply
            _expect("every slot is taken" in reply.text, reply.text)
            time.sleep(0.2)
        raise BenchmarkError("every slot stayed taken")

    def _note(self, status: int, *allowed: int) -> None:
        _expect(status in allowed, f"status {status}")
        with self._lock:
            self.statuses[status] += 1


def run(settings: Settings, folder: Path) -> str:
    project = Project(folder / "project")
    project.add_table(events.write_events(folder), primary_key=["id"])
    project.add_table(_write_ticks(project.folder, 0), primary_key=["id"], fold=False)
    (project.folder / "denylist").touch()
    command = project.http_server(f"{LOOPBACK}:0", _SLOTS, "--denylist=denylist")
    with HttpServer("reference", command, "").running() as server:
        idle, load = _resources(server), _Load(project, server.port)
        samples = _apply(load, server, settings.soak_minutes * 60)
        _expect("Traceback" not in (log := server.log.read_text()), log)
    project.require_audited(load.statuses[200])
    size = len(samples) // _STRETCHES
    rows = [["Idle, before any call", *map(str, idle)]]
    for number in range(_STRETCHES):
        stretch = zip(*samples[number * size : (number + 1) * size], strict=True)
        rows.append([f"Quarter {number + 1}, highest", *(str(max(each)) for each in stretch)])
    answers = ", ".join(f"{n:,} of status {status}" for status, n in sorted(load.statuses.items()))
    return (
        f"### {settings.soak_minutes:g} minutes of mixed load\n\n"
        f"{load.landed:,} commits. Answers: {answers}.\n\n"
        + table(["When", "Resident, MB", "Threads", "File descriptors"], rows)
    )


def _apply(load: _Load, server: Running, seconds: float) -> list[tuple[int, int, int]]:
    pauses = {
        load.look_up: 0.03,
        load.aggregate: 0.5,
        load.count: 0.3,
        load.subscribe: 0.3,
        load.commit: 4,
        load.revoke: 15,
        load.overrun_a_deadline: 1,
        load.hang_up: 1,
        load.send_slowly: 0.1,
        load.crowd: 20,
    }
    over, samples = threading.Event(), list[tuple[int, int, int]]()

    def repeat(work: Callable[[], None], pause: float) -> None:
        try:
            while not over.wait(pause):
                work()
        finally:
            over.set()

    with ThreadPoolExecutor(len(pauses)) as threads:
        clients = threads.map(repeat, pauses, pauses.values())
        try:
            while len(samples) < 200 and not over.wait(seconds / 200):
                samples.append(_resources(server))
        finally:
            over.set()
        list(clients)
    return samples


def _resources(server: Running) -> tuple[int, int, int]:
    process = Path(f"/proc/{server.pid}")
    status = dict(re.findall(r"(\w+):\s+(\d+)", (process / "status").read_text()))
    return int(status["VmRSS"]) // 1000, int(status["Threads"]), len([*process.glob("fd/*")])


def _write_ticks(folder: Path, number: int) -> Path:
    ids = range(number * _ROWS_IN_A_RUN, (number + 1) * _ROWS_IN_A_RUN)
    (folder / "ticks.jsonl").write_text("".join(f'{{"id": {each}}}\n' for each in ids))
    return folder / "ticks.jsonl"


def _message(tool: str = "context.query", **arguments: Any) -> bytes:
    call = {"method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    return json.dumps({"jsonrpc": "2.0", "id": 1, **call}).encode()


def _expect(condition: bool, seen: object) -> None:
    if not condition:
        raise BenchmarkError(f"under load, a client got: {str(seen)[-2000:]}")
