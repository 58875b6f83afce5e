"""A judged collection in BEIR's layout: documents, queries, and grades."""

import csv
import gzip
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from contextful_ref.base.errors import ContextfulError

Grades = dict[str, int]
"""The relevant documents of one query, by id. Higher is better."""

_GRADE_COLUMNS = ["query-id", "corpus-id", "score"]


class _Entry(msgspec.Struct):
    id: str | int = msgspec.field(name="_id")
    text: str
    title: str | None = None


class Document(NamedTuple):
    id: str
    title: str
    text: str


class Query(NamedTuple):
    text: str
    grades: Grades


class Collection(NamedTuple):
    documents: list[Document]
    queries: list[Query]
    """Those with a relevant document, in the file's order."""


def read_collection(folder: Path) -> Collection:
    documents = _read_entries(_find(folder, "corpus.jsonl", "corpus.jsonl.gz"))
    queries = _read_entries(_find(folder, "queries.jsonl", "queries.jsonl.gz"))
    path = _find(folder, "qrels.tsv", "qrels/test.tsv")
    grades = _read_grades(path)
    if unknown := grades.keys() - queries.keys():
        raise ContextfulError(f"{path} judges the query {min(unknown)!r}, which has no text")
    # Published collections judge a few absent documents, which count as missed.
    if not any(name in documents for each in grades.values() for name in each):
        raise ContextfulError(f"{path} calls no document of the corpus relevant")
    judged = [Query(query.text, grades[name]) for name, query in queries.items() if name in grades]
    return Collection(list(documents.values()), judged)


def _find(folder: Path, *names: str) -> Path:
    for name in names:
        if (folder / name).is_file():
            return folder / name
    raise ContextfulError(f"{folder} holds no {' or '.join(names)}")


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    opener = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield from ((number, line) for number, line in enumerate(file, 1) if line.strip())
    except (UnicodeDecodeError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ContextfulError(f"{path} cannot be read as UTF-8 text: {error}") from None


def _read_entries(path: Path) -> dict[str, Document]:
    entries: dict[str, Document] = {}
    for number, line in _lines(path):
        try:
            entry = msgspec.json.decode(line, type=_Entry)
        except msgspec.DecodeError as error:
            raise ContextfulError(f"{path}, line {number}: {error}") from None
        if (name := str(entry.id)) in entries:
            raise ContextfulError(f"{path}, line {number}: the id {name!r} is repeated")
        entries[name] = Document(name, entry.title or "", entry.text)
    return entries


def _read_grades(path: Path) -> dict[str, Grades]:
    rows = ((number, _cells(line)) for number, line in _lines(path))
    _, header = next(rows, (0, []))
    if [name.lower() for name in header] != _GRADE_COLUMNS:
        raise ContextfulError(f"{path} must begin with {', '.join(_GRADE_COLUMNS)}, between tabs")
    grades: dict[str, Grades] = defaultdict(dict)
    for number, cells in rows:
        try:
            query, document, score = cells
            if int(score) > 0:
                grades[query][document] = int(score)
        except ValueError:
            raise ContextfulError(
                f"{path}, line {number}: expected two ids and a whole number, between tabs"
            ) from None
    return grades


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter="\t"))]
