"""Recall, cards and walks with the evidence gate on, and a lookup beside MCP's memory server."""

import json
import random
import statistics
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from benchmarks import BenchmarkError
from benchmarks.markdown import table
from benchmarks.programs import BUILD, Command
from benchmarks.project import Project
from benchmarks.settings import Settings
from benchmarks.stdio import StdioClient, launch

PEER_PACKAGE = "@modelcontextprotocol/server-memory@2026.8.31"
SUBJECTS = 10_000
ROWS_FOR_EACH_CLAIM = 10

Call = tuple[str, Mapping[str, Any]]

_WARM_ROUNDS = 20
_CITE = "{{'table': 'notes', 'run': 'first', 'seq': {}}}".format
_ENTITIES = """SELECT 'e' || i AS entity_id, 'company' AS kind, 'Firm ' || i AS name,
    '["F' || i || '"]' AS aliases FROM range({}) t(i)""".format
# `$size` is the number of claims, of edges, and of the rows that they cite.
_TABLES = {
    "claims": ("memory_facts", f"""
        SELECT 'c' || i AS claim_id, if(i = 0, 'cited', 'Firm ' || i % ($size // 10)) AS subject,
            'p' || i // ($size // 10) AS predicate, 'value ' || i AS object, NULL::TEXT AS scope,
            'derived' AS tier, 0.9::DOUBLE AS confidence, TIMESTAMPTZ '2020-01-01' AS valid_from,
            NULL::TIMESTAMPTZ AS valid_to, NULL::TEXT AS superseded_by,
            'g' AS grant_id, 'a' AS agent,
            to_json(list_transform(range(if(i = 0, 4096, 2)),
                lambda n: {_CITE("(hash(i, n) % $size)::BIGINT")}))::TEXT AS evidence
        FROM range($size) t(i)"""),
    "edges": ("memory_edges", f"""
        SELECT 'g' || i AS edge_id, 'supports' AS rel_type, 'e' || i % ($size // 4) AS source_id,
            'e' || hash(i) % ($size // 4) AS target_id,
            to_json([{_CITE("i")}])::TEXT AS evidence
        FROM range($size) t(i)"""),
    "entities": ("memory_entities", _ENTITIES(SUBJECTS)),
    "crowd": ("memory_entities", _ENTITIES(SUBJECTS * 10)),
}  # fmt: skip


def _lookup(entities: str, number: int, **more: str) -> Call:
    return "memory.explain", {"table": entities, "reference": f"Firm {number}", **more}


# Each piece of work: its call for a subject's number, and text that a right answer holds.
_WORK: dict[str, tuple[Callable[[int], Call], str]] = {
    "Recall 10 claims": (
        lambda n: ("memory.recall", {"table": "claims", "subject": f"Firm {n}"}),
        '"value {}"',
    ),
    "Explain, with its claims": (partial(_lookup, "entities", claims="claims"), '"value {}"'),
    "Walk 3 hops": (
        lambda n: ("memory.traverse", {"table": "edges", "seed": f"e{n}", "hops": 3}),
        '"g{}"',
    ),
    "Recall one claim with 4,096 citations": (
        lambda _: ("memory.recall", {"table": "claims", "subject": "cited"}),
        ",3840,",
    ),
    "Look up one of 10,000 entities": (partial(_lookup, "entities"), '"e{}"'),
    "Look up one of 100,000 entities": (partial(_lookup, "crowd"), '"e{}"'),
}


def run(settings: Settings, folder: Path) -> str:
    numbers = random.Random(1).choices(range(1, SUBJECTS), k=settings.rounds + _WARM_ROUNDS)
    rows = []
    claims = max(settings.rows // ROWS_FOR_EACH_CLAIM, 10 * SUBJECTS)
    with launch(_project(folder, claims).stdio_server()) as pipe:
        client = StdioClient(pipe)
        for work, (call, expected) in _WORK.items():
            rows.append([work, _median(client, call, expected, numbers), ""])
    for row, size in zip(rows[-2:], (SUBJECTS, SUBJECTS * 10), strict=True):
        with launch(_peer(folder, size)) as pipe:
            row[2] = _median(
                StdioClient(pipe),
                lambda n: ("open_nodes", {"names": [f"Firm {n}"]}),
                '"F{}"',
                numbers[: _WARM_ROUNDS + settings.slow_rounds],
            )
    return f"### Memory\n\n{claims:,} claims and edges, beside `{PEER_PACKAGE}`.\n\n" + table(
        ["Work", "reference, ms", "server-memory, ms"], rows
    )


def _median(
    client: StdioClient, call: Callable[[int], Call], expected: str, numbers: list[int]
) -> str:
    seconds = []
    for number in numbers:
        elapsed, result = client.call(*call(number))
        if expected.format(number) not in result["content"][0]["text"]:
            raise BenchmarkError(f"{call(number)} gave {str(result)[:500]}")
        seconds.append(elapsed)
    return f"{statistics.median(seconds[_WARM_ROUNDS:]) * 1000:,.2f}"


def _project(folder: Path, size: int) -> Project:
    project = Project(folder / "project")
    notes = f"SELECT i AS id, 'note ' || i AS text FROM range({size}) t(i)"
    duckdb.execute(f"COPY ({notes}) TO ? (FORMAT parquet)", [str(folder / "notes.parquet")])
    project.add_table(folder / "notes.parquet", ["id"])
    for name, (shape, sql) in _TABLES.items():
        file = folder / f"{name}.parquet"
        select = sql.replace("$size", str(size))
        duckdb.execute(f"COPY ({select}) TO ? (FORMAT parquet)", [str(file)])
        with (project.folder / "contextful.toml").open("a", encoding="utf-8") as manifest:
            manifest.write(f'\n[[table]]\nname = "{name}"\nshape = "{shape}"\n')
            manifest.write(f"columns = {json.dumps(duckdb.read_parquet(str(file)).columns)}\n")
        project.verb("context", "land", name, "--rows", file, "--run-id=first", "--site-id=here")
        project.verb("context", "compact", name)
    return project


def _peer(folder: Path, size: int) -> Command:
    prefix, graph = BUILD / "server-memory", folder / f"graph-{size}.jsonl"
    Command(["npm", "install", "--silent", "--prefix", prefix, PEER_PACKAGE]).output()
    entities = (
        {"type": "entity", "name": f"Firm {n}", "entityType": "company", "observations": [f"F{n}"]}
        for n in range(size)
    )
    graph.write_text("\n".join(map(json.dumps, entities)), encoding="utf-8")
    server = prefix / "node_modules/.bin/mcp-server-memory"
    return Command([server], variables={"MEMORY_FILE_PATH": str(graph)})
