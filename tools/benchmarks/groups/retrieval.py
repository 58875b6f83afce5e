"""Hybrid search over invented documents, beside LanceDB in its own process."""

import json
import statistics
from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import BenchmarkError
from benchmarks.markdown import table
from benchmarks.programs import SCRIPTS, Command, progress, virtualenv
from benchmarks.project import Project
from benchmarks.settings import Settings
from benchmarks.stdio import Pipe, StdioClient, launch

PEER_PACKAGE = "lancedb==0.42.1"

Question = Mapping[str, Any]
Search = Callable[[Question], tuple[float, list[int]]]  # seconds, and the ids found

_TOP = 10
_WARM_ROUNDS = 20
_RECALL_ROUNDS = 50
_DECLARATION = """\
columns = { embedding = "float32[384]" }
available_time = { column = "published" }
content_hash_column = "id"
retrieve = { text = ["body"] }
indexes = [
  { kind = "fulltext", column = "body" },
  { kind = "vector", column = "embedding", model = "invented", dim = 384 },
]
"""


class Case(NamedTuple):
    """Documents fall evenly into 1,000 buckets, one published each day. A case admits the first."""

    name: str
    buckets: int | None
    by: str = "filter"


_CASES = (
    Case("Unfiltered", None),
    Case("Filter admits 50%", 500),
    Case("Filter admits 10%", 100),
    Case("Filter admits 1%", 10),
    Case("Filter admits 0.1%", 1),
    Case("Horizon admits 50%", 500, "horizon"),
    # Last, because the policy stays in the manifest.
    Case("Row policy admits 10%", 100, "policy"),
)


def run(settings: Settings, folder: Path) -> str:
    python = virtualenv("lancedb", PEER_PACKAGE) / "python"
    each = settings.rounds + _WARM_ROUNDS
    sizes = [str(settings.documents), str(each * len(_CASES))]
    Command([python, SCRIPTS / "generate_documents.py", folder, *sizes]).output()
    questions = json.loads((folder / "questions.json").read_bytes())
    progress("indexing in LanceDB")
    Command([python, SCRIPTS / "search_lancedb.py", "index", folder]).output()
    project = Project(folder / "project")
    project.add_table(folder / "documents.parquet", ["id"], declaration=_DECLARATION)

    rows = []
    with launch(Command([python, SCRIPTS / "search_lancedb.py", "search", folder])) as peer:
        for number, case in enumerate(_CASES):
            with launch(_server(project, case)) as pipe:
                searches = [_reference(StdioClient(pipe), case), _lancedb(peer, case)]
                asked = questions[number * each : (number + 1) * each]
                rows.append([case.name, *_figures(folder, case, searches, asked)])
                progress(" | ".join(rows[-1]))
    header = ["Work", "reference, ms", "LanceDB, ms", "reference ÷ LanceDB"]
    return (
        f"### Hybrid search over {settings.documents:,} documents\n\n"
        f"Top {_TOP}, beside `{PEER_PACKAGE}`. Medians of {settings.rounds} rounds. Recall is that"
        " of a search by vector alone, against the exact neighbours.\n\n"
        + table([*header, "reference, recall", "LanceDB, recall"], rows)
    )


def _server(project: Project, case: Case) -> Command:
    if case.by == "horizon" and case.buckets:
        last_day = date(2020, 1, 1) + timedelta(case.buckets - 1)
        return project.stdio_server("--horizon", f"{last_day}T12:00:00Z")
    if case.by == "policy":
        with (project.folder / "contextful.toml").open("a", encoding="utf-8") as manifest:
            manifest.write(f'policy.rows.predicate = "bucket < {case.buckets}"\n')
    return project.stdio_server()


def _reference(client: StdioClient, case: Case) -> Search:
    narrowed: dict[str, Any] = {}
    if case.by == "filter" and case.buckets:
        # A filter has no ranges, and a list has 256 values at most.
        column, count = (
            ("tenth", case.buckets // 100) if case.buckets >= 100 else ("bucket", case.buckets)
        )
        narrowed["filter"] = {column: list(range(count))}

    def search(question: Question) -> tuple[float, list[int]]:
        seconds, result = client.call("corpus.retrieve", {**question, **narrowed, "limit": _TOP})
        answer = result["structuredContent"]
        return seconds, [int(row[answer["columns"].index("_row")]["id"]) for row in answer["rows"]]

    return search


def _lancedb(pipe: Pipe, case: Case) -> Search:
    def search(question: Question) -> tuple[float, list[int]]:
        asked = [question["query"], question["query_embedding"], case.buckets]
        pipe.write(json.dumps(asked).encode() + b"\n")
        seconds, found = json.loads(pipe.read())
        return seconds, found

    return search


def _figures(
    folder: Path, case: Case, searches: Sequence[Search], questions: Sequence[Question]
) -> list[str]:
    admitted = np.load(folder / "buckets.npy") < (case.buckets or 1000)
    seconds: dict[Search, list[float]] = {search: [] for search in searches}
    for number, question in enumerate(questions):
        for search in searches[:: 1 if number % 2 else -1]:
            elapsed, found = search(question)
            if not found or not admitted[found].all():
                raise BenchmarkError(f"{case.name}: `{question['query']}` found the rows {found}")
            seconds[search].append(elapsed)
    ours, theirs = (statistics.median(seconds[search][_WARM_ROUNDS:]) for search in searches)

    ids = np.flatnonzero(admitted)
    probes = [{**question, "query": ""} for question in questions[:_RECALL_ROUNDS]]
    directions = np.array([probe["query_embedding"] for probe in probes], np.float32)
    cosines = directions @ np.load(folder / "vectors.npy")[ids].T
    nearest = ids[np.argsort(-cosines)[:, :_TOP]]
    recalls = [
        np.mean([np.isin(true, search(p)[1]) for p, true in zip(probes, nearest, strict=True)])
        for search in searches
    ]
    times = [f"{ours * 1000:,.2f}", f"{theirs * 1000:,.2f}", f"{ours / theirs:.2f}"]
    return [*times, *(f"{recall:.3f}" for recall in recalls)]
