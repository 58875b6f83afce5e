"""The three ways of answering SQL that are timed side by side."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import duckdb

from benchmarks.answers import Answer
from benchmarks.network import LOOPBACK, HttpServer, free_port
from benchmarks.programs import SCRIPTS, Command, virtualenv
from benchmarks.project import Project
from benchmarks.stdio import StdioClient, launch

PEER_PACKAGE = "mcp-server-motherduck==1.1.0"
_ONE_CONNECTION = "--no-ephemeral-connections"

Timed = tuple[float, Answer]  # seconds, and what came back
Ask = Callable[[str], Timed]


class Contender(Protocol):
    @property
    def name(self) -> str: ...

    def session(self) -> AbstractContextManager[Ask]:
        """Stay running, and answer any number of statements."""

    def first_answer(self, sql: str) -> Timed:
        """Start a new process and answer one statement."""


@dataclass(frozen=True)
class McpServer:
    name: str
    command: Command
    tool: str
    peak_megabytes: list[int | None] = field(default_factory=list)
    """Of each session that has ended."""

    @contextmanager
    def session(self) -> Iterator[Ask]:
        with launch(self.command) as pipe:
            client = StdioClient(pipe)

            def ask(sql: str) -> Timed:
                seconds, result = client.call(self.tool, {"sql": sql})
                return seconds, Answer.from_json(json.loads(result["content"][0]["text"]))

            yield ask
            self.peak_megabytes.append(pipe.peak_megabytes())

    def first_answer(self, sql: str) -> Timed:
        started = time.perf_counter()
        with self.session() as ask:
            _, answer = ask(sql)
            return time.perf_counter() - started, answer


@dataclass(frozen=True)
class BareDuckDB:
    database: Path
    name: str = "bare DuckDB"

    @contextmanager
    def session(self) -> Iterator[Ask]:
        with duckdb.connect(self.database, read_only=True) as connection:

            def ask(sql: str) -> Timed:
                started = time.perf_counter()
                answer = Answer.from_engine(connection, sql)
                return time.perf_counter() - started, answer

            yield ask

    def first_answer(self, sql: str) -> Timed:
        command = Command([sys.executable, SCRIPTS / "first_answer.py", self.database, sql])
        started = time.perf_counter()
        with launch(command) as pipe:
            answer = Answer.from_json(json.loads(pipe.read()))
            return time.perf_counter() - started, answer


def reference(project: Project, *mint_flags: str) -> McpServer:
    return McpServer("reference", project.stdio_server(*mint_flags), "context.query")


def http_reference(project: Project, slots: int) -> HttpServer:
    command = project.http_server(f"{LOOPBACK}:0", slots)
    bearer = {"Authorization": f"Bearer {project.token()}"}
    return HttpServer("reference", command, "context.query", bearer)


def peer(folder: Path, tables: Sequence[Path]) -> McpServer:
    """The peer at its fastest: native tables, and one connection that stays open."""
    programs = virtualenv("peer", PEER_PACKAGE)
    # The peer pins an older DuckDB, which has to write its own file.
    database = _load(programs / "python", folder / "peer.duckdb", tables)
    flags = [_ONE_CONNECTION, "--max-rows=10000", "--max-chars=100000000"]
    command = Command(
        [programs / "mcp-server-motherduck", "--db-path", database, *flags],
        # Otherwise each start would ask the network for a newer version.
        variables={"FASTMCP_CHECK_FOR_UPDATES": "off"},
    )
    return McpServer("peer", command, "execute_query")


def http_peer(stdio: McpServer, *, concurrent: bool) -> HttpServer:
    """The peer with a session for each client, answering in plain JSON and not in events.

    In its fastest mode, simultaneous statements share one connection and get each other's rows.
    A `concurrent` peer therefore has its default, a connection for each statement.
    """
    words = [word for word in stdio.command.words if not (concurrent and word == _ONE_CONNECTION)]
    command = Command(
        [*words, "--transport=http", f"--host={LOOPBACK}", f"--port={free_port()}"],
        variables={**stdio.command.variables, "FASTMCP_JSON_RESPONSE": "true"},
    )
    return HttpServer(stdio.name, command, stdio.tool)


def bare(folder: Path, tables: Sequence[Path]) -> BareDuckDB:
    return BareDuckDB(_load(Path(sys.executable), folder / "bare.duckdb", tables))


def _load(python: Path, database: Path, tables: Sequence[Path]) -> Path:
    Command([python, SCRIPTS / "load_database.py", database, *tables]).output()
    return database
