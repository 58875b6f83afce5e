"""Judged collections, landed as plain text and searched through the MCP tool.

The measure is computed here, apart from `contextful-ref eval`, so that each checks the other.
"""

import csv
import gzip
import json
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from benchmarks import BenchmarkError
from benchmarks.markdown import table
from benchmarks.project import Project
from benchmarks.settings import Settings
from benchmarks.stdio import StdioClient, launch

MODEL = "Xenova/all-MiniLM-L6-v2"

_TOP = 10
_DECLARATION = f"""\
embed = {{ with = "mini", text = ["title", "text"] }}
retrieve = {{ text = ["title", "text"] }}
columns = {{ embedding = "float32[384]" }}
indexes = [
  {{ kind = "fulltext", column = "title" }},
  {{ kind = "fulltext", column = "text" }},
  {{ kind = "vector", column = "embedding", model = "{MODEL}", dim = 384 }},
]

[[embedder]]
name = "mini"
model = "{MODEL}"
"""


def run(settings: Settings, folder: Path) -> str:
    if not settings.quality:
        raise BenchmarkError("give each collection's folder with --quality")
    rows = [_judge(source, folder / str(n)) for n, source in enumerate(settings.quality)]
    return (
        f"### Retrieval quality\n\n`corpus.retrieve` with `{MODEL}` over title and text.\n\n"
        + table(["Collection", "Queries", "nDCG@10"], rows)
    )


def _judge(source: Path, folder: Path) -> list[str]:
    project = Project(folder)
    documents = folder / "documents.jsonl"
    with gzip.open(source / "corpus.jsonl.gz", "rt", encoding="utf-8-sig") as corpus:
        rows = (
            {"id": each["_id"], "title": each["title"], "text": each["text"]}
            for each in map(json.loads, filter(str.strip, corpus))
        )
        documents.write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    project.add_table(documents, ["id"], declaration=_DECLARATION)

    grades: dict[str, dict[str, int]] = defaultdict(dict)
    with (source / "qrels.tsv").open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if int(row["score"]) > 0:
                grades[row["query-id"]][row["corpus-id"]] = int(row["score"])
    scores = []
    with (
        (source / "queries.jsonl").open(encoding="utf-8-sig") as queries,
        launch(project.stdio_server()) as pipe,
    ):
        client = StdioClient(pipe)
        for query in map(json.loads, filter(str.strip, queries)):
            if judged := grades.get(query["_id"]):
                _, result = client.call("corpus.retrieve", {"query": query["text"], "limit": _TOP})
                answer = result["structuredContent"]
                found = [row[answer["columns"].index("_row")]["id"] for row in answer["rows"]]
                ideal = _gain(sorted(judged.values(), reverse=True)[:_TOP])
                scores.append(_gain(judged.get(name, 0) for name in found) / ideal)
    return [source.name, str(len(scores)), f"{statistics.mean(scores):.3f}"]


def _gain(grades: Iterable[int]) -> float:
    return sum(grade / math.log2(rank + 1) for rank, grade in enumerate(grades, 1))
