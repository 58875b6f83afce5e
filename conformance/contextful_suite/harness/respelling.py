"""Puts an answer into upstream's names and nesting, where no binding statement fixes them.

Each part is told by what it holds. No value is invented, dropped or corrected, and a part that
cannot be told stays as it came. A name that a binding statement gives is never supplied.
"""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

Json = dict[str, Any]
Columns = dict[str, list[Any]]
Test = Callable[[Any], bool]

LOOKED_FOR = {
    "_table": "one column that names a table",
    "_row": "one column of objects, or else columns that do not begin with `_`",
    "_snippet": "one further column of text",
    "_run_id": "one column that names a run",
    "_ingested_at": "one column with the instant of a landing",
    "_authored_by": "one column that names a principal",
    "table": "one column that names a table",
    "path": "one further column of text",
    "confidence_label": "one column of `calibrated` and `uncalibrated`",
    "tables": "one list or map whose entries name tables",
    "columns": "in a description, one list or map whose entries have types",
    "row_count": "one whole number beside the size and the limits",
}

# A column under one of upstream's names is never taken for another part.
_OF_A_HIT = {name for name in LOOKED_FOR if name.startswith("_")}
_OF_A_HIT |= {"_score", "_vscore", "_in_window", "_date_basis", "evidence_omitted", "_provenance"}
_OF_A_HIT |= {"_modality", "_lang", "_prompt_hash", "_kind", "_site_id", "_taint"}
_STATED_OF_A_TABLE = {"bytes", "estimated_tokens", "limits", "lexicon"}
_RECALL, _INTERNALS = "contextful.recall", "contextful.internals"
_TYPE = re.compile(
    r"(?i)(u|big|small|tiny|huge)?(int|utf8|text|str|varchar|bool|float|double|real|decimal|num"
    r"|date|time|json|null|binary|blob|list|struct|map|vec|fixed)"
)


@dataclass
class Reader:
    """What the running check may be shown, and the names by which a part can be told."""

    respells: bool = True
    tables: set[str] = field(default_factory=set)
    runs: set[str] = field(default_factory=set)
    instants: set[datetime | None] = field(default_factory=set)

    def note_declared(self, tables: Iterable[str], declarations: Json) -> None:
        self.tables.update(tables)
        for blocks in (declarations.get("table", []), declarations.get("model", [])):
            for block in blocks if _holds(blocks, dict) else ():
                self.tables.add(str(block.get("name", block.get("id"))))

    def note_landing(self, table: str, run: str, at: str | None) -> None:
        self.tables.add(table)
        self.runs.add(run)
        self.instants |= {_instant(at)} - {None}


READER = Reader()
"""One for the process, which runs one check at a time."""


def respell(payload: Json, tool: str, arguments: Json) -> Json:
    """A respelt copy; the payload itself is left as it came."""
    if tool == "context.describe" and arguments.get("table") is not None:
        return _blocks(_with_columns(_with_row_count(payload)))
    return _blocks(_BY_TOOL.get(tool, dict)(payload))


# Telling a part


def _is_table(cell: Any) -> bool:
    return isinstance(cell, str) and cell in READER.tables


def _is_run(cell: Any) -> bool:
    return isinstance(cell, str) and cell in READER.runs


def _is_type(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_TYPE.match(cell))


def _instant(cell: Any) -> datetime | None:
    try:
        return datetime.fromisoformat(cell)
    except (TypeError, ValueError):
        return None


def _holds(value: Any, kind: Any) -> Any:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _best(parts: Json, score: Callable[[Any], float]) -> str | None:
    """The name of the part that scores highest and above zero, unless a different one ties."""
    scores = {name: score(part) for name, part in parts.items()}
    best = [name for name in parts if 0 < scores[name] == max(scores.values())]
    return best[0] if best and all(parts[name] == parts[best[0]] for name in best) else None


def _count(test: Test) -> Callable[[list[Any]], float]:
    return lambda cells: sum(map(test, cells))


def _others(parts: Json, known: Iterable[str]) -> Json:
    skipped = set(known)
    return {n: p for n, p in parts.items() if n not in skipped and not n.startswith("contextful.")}


def _name(parts: Json, name: str, score: Callable[[Any], float], known: Iterable[str] = ()) -> Json:
    """Give `name`, if no part has it, to the best of those that are not `known`."""
    found = None if name in parts else _best(_others(parts, known), score)
    return {name if each == found else each: part for each, part in parts.items()}


def _columns_of(records: list[Json]) -> Columns:
    names = dict.fromkeys(name for record in records for name in record)
    return {name: [record.get(name) for record in records] for name in names}


def _projection(columns: Columns) -> Json:
    return {"columns": [*columns], "rows": [[*row] for row in zip(*columns.values(), strict=True)]}


def _by_column(change: Callable[[Columns], Columns], *due: str) -> Callable[[Json], Json]:
    """Respell a projection. Without rows nothing can be told, and each column `due` is empty."""

    def respelt(payload: Json) -> Json:
        names, rows = payload.get("columns"), payload.get("rows")
        if not (names and _holds(names, str) and _holds(rows, list)):
            return payload
        if len({*names}) < len(names) or any(len(row) != len(names) for row in payload["rows"]):
            return payload
        columns = {name: [row[n] for row in payload["rows"]] for n, name in enumerate(names)}
        return payload | _projection(change(columns) if rows else columns | {n: [] for n in due})

    return respelt


def _entries(value: Any, key: str, test: Test) -> list[Json]:
    """A list or a map as a list of objects, with what passes `test` under `key`."""
    if isinstance(value, dict):
        value = [
            {"": name, **(each if isinstance(each, dict) else {"value": each})}
            for name, each in value.items()
        ]
    elif _holds(value, str):
        value = [{"": each} for each in value]
    if not _holds(value, dict):
        return []
    return _name_in_each(value, key, _count(test))


def _name_in_each(
    entries: list[Json], name: str, score: Callable[[Any], float], known: Iterable[str] = ()
) -> list[Json]:
    columns = _columns_of(entries)
    names = dict(zip(columns, _name(columns, name, score, known), strict=True))
    return [{names[key]: value for key, value in entry.items()} for entry in entries]


# The tools


def _hits(columns: Columns) -> Columns:
    if not {"_row", "_table", "_run_id"} <= columns.keys():
        columns = _with_row(_with_provenance_spread(columns))
    rows = columns.get("_row", [])

    def quoted(cells: list[Any]) -> int:
        return sum(map(_overlap, cells, rows))

    def naming(test: Test) -> Callable[[list[Any]], float]:
        """A snippet may happen to be such a name, but it also quotes more of its row."""
        return lambda cells: (named := _count(test)(cells)) and named + 1 / (2 + quoted(cells))

    def snippet(cells: list[Any]) -> float:
        """Text that quotes the rows, then any text, then nulls, then numbers written as text."""
        if not _holds(cells, str | None):
            return 0
        return 1 if "".join(filter(None, cells)).isdigit() else 2 + any(cells) + quoted(cells)

    for name, score in {
        "_table": naming(_is_table),
        "_run_id": naming(_is_run),
        "_ingested_at": _count(lambda cell: _instant(cell) in READER.instants),
        "_authored_by": _count(lambda cell: bool(re.fullmatch(r"(user|agent)://\S+", str(cell)))),
        "_snippet": snippet,
    }.items():
        columns = _name(columns, name, score, _OF_A_HIT)
    return columns | ({"_row": [*map(_claim, rows)]} if rows else {})


def _overlap(cell: Any, row: Any) -> int:
    """How many letters of a cell are in words that the row has too."""
    if not isinstance(cell, str) or not isinstance(row, dict):
        return 0
    text = " ".join(each for each in row.values() if isinstance(each, str))
    return sum(len(word) for word in re.findall(r"\w+", cell) if word in text)


def _with_provenance_spread(columns: Columns) -> Columns:
    """An object that names the run, as a column for each of its members."""
    spread: Columns = {}
    for name, cells in columns.items():
        is_origin = name != "_row" and _holds(cells, dict) and _is_origin(cells, columns)
        members = _columns_of(cells).items() if is_origin else ()
        spread |= {f"{name}.{key}": each for key, each in members} or {name: cells}
    return spread


def _is_origin(cells: list[Json], columns: Columns) -> bool:
    """It names a run, and the table unless a column beside it does and another holds the row."""
    if not all(any(map(_is_run, cell.values())) for cell in cells):
        return False
    if not any(all(map(_is_table, each)) for each in columns.values()):
        return all(any(map(_is_table, cell.values())) for cell in cells)
    objects = [each for each in columns.values() if _holds(each, dict) and each is not cells]
    return any(not any(map(_is_run, each[0].values())) for each in objects)


def _with_row(columns: Columns) -> Columns:
    others = _others(columns, _OF_A_HIT)
    plain = {name: cells for name, cells in others.items() if not name.startswith("_")}
    marked = [cells for name, cells in others.items() if name not in plain]
    is_flat = "_table" in columns or any(_is_table(cells[0]) for cells in marked)
    is_flat = is_flat and not any(_holds(cells, dict) for cells in marked)
    if "_row" in columns or not plain or not is_flat or _is_one_object(plain):
        return _name(columns, "_row", lambda cells: _holds(cells, dict), _OF_A_HIT)
    rows = [dict(zip(plain, row, strict=True)) for row in zip(*plain.values(), strict=True)]
    return {name: cells for name, cells in columns.items() if name not in plain} | {"_row": rows}


def _is_one_object(columns: Columns) -> bool:
    return len(columns) == 1 and all(_holds(cells, dict) for cells in columns.values())


def _files(columns: Columns) -> Columns:
    def length(cells: list[Any]) -> float:
        """A path has a folder or an ending, which a digest or an instant beside it may lack."""
        return _holds(cells, str) and sum(len(c) + 1000 * ("/" in c) for c in cells)

    columns = _name(columns, "table", _count(_is_table), ["path"])
    return _name(columns, "path", length, ["table"])


def _claim(row: Any) -> Any:
    if isinstance(row, dict) and "claim_id" in row and "evidence" in row:
        return row | {"evidence": _as_text(row["evidence"])}
    return row


def _as_text(evidence: Any) -> Any:
    return json.dumps(evidence) if isinstance(evidence, list) else evidence


def _claims(columns: Columns) -> Columns:
    if "evidence" in columns:
        columns = columns | {"evidence": [*map(_as_text, columns["evidence"])]}
    return _name(columns, "confidence_label", _count(("calibrated", "uncalibrated").__contains__))


_recall = _by_column(_claims, "confidence_label")


def _card(payload: Json) -> Json:
    card, claims = dict(payload), payload.get("claims")
    if isinstance(entity := payload.get("entity"), dict):
        card["entity"] = _entity(entity)
    if _holds(claims, dict):
        beside = {name: payload[name] for name in ("truncated", _RECALL) if name in payload}
        claims = _projection(_columns_of(payload["claims"])) | beside
    if isinstance(claims, dict):
        card["claims"] = _blocks(_recall(claims))
    return card


def _entity(entity: Json) -> Json:
    """Its id, kind and name are all text, so only the statement's own words can tell them."""
    stated = {"entity_id": "id", "kind": "kind", "name": "name"}
    known = [*stated, "aliases"]
    entity = _name(entity, "aliases", lambda part: isinstance(part, list), known)
    for name, word in stated.items():
        worded = [key for key in entity if key.lower().endswith(word) and key not in known]
        entity = _name(entity, name, lambda _: 1, entity.keys() - worded)
    if len(left := [name for name in stated if name not in entity]) == 1:
        entity = _name(entity, left[0], lambda part: isinstance(part, str), known)
    return entity


def _listing(payload: Json) -> Json:
    lists = {n: p for n, p in _others(payload, ()).items() if isinstance(p, list | dict)}
    entries = {name: _entries(part, "table", _is_table) for name, part in lists.items()}
    found = "tables" if "tables" in lists else None
    found = found or _best(entries, lambda each: sum("table" in entry for entry in each))
    found = found or _best(lists, lambda part: not any(lists.values()))
    if found is None or (lists[found] and not entries[found]):
        return payload
    return {n: p for n, p in payload.items() if n != found} | {"tables": entries[found]}


def _with_row_count(payload: Json) -> Json:
    if "row_count" in payload:
        return payload
    members = _others(payload, _STATED_OF_A_TABLE)
    for outer, part in [*members.items()]:
        members |= {f"{outer}.{n}": p for n, p in part.items()} if isinstance(part, dict) else {}
    numbers = {
        name: cell
        for name, cell in members.items()
        if re.fullmatch(r"\d{1,19}", str(cell))
        and not re.search("(?i)max|limit|ceiling|drop|col", name)
    }
    # Between several numbers, only the statement's own words can decide.
    worded = {n: cell for n, cell in numbers.items() if re.search("(?i)row|count|record", n)}
    found = _best(worded or numbers, lambda _: 1)
    if found is None:
        return payload
    return {n: p for n, p in payload.items() if n != found} | {"row_count": numbers[found]}


def _with_columns(payload: Json) -> Json:
    def distinct(cells: list[Any]) -> float:
        """Engine columns, where they are listed, tell the names from other text."""
        return _holds(cells, str) and len({*cells}) + ("_run_id" in cells)

    def described(part: Any) -> list[Json]:
        if _holds(part, str) and "_run_id" in part:
            return [{"name": name} for name in part]
        entries = [] if _holds(part, str) else _entries(part, "type", _is_type)
        if not all("type" in entry for entry in entries):
            return []
        return _name_in_each(entries, "name", distinct, ["type", "hint"])

    members = _others(payload, _STATED_OF_A_TABLE)
    if "columns" in members:
        members = {"columns": members["columns"]}
    lists = {name: described(part) for name, part in members.items()}
    found = _best(lists, lambda entries: sum("name" in entry for entry in entries))
    if found is None:
        return payload
    return {n: p for n, p in payload.items() if n != found} | {"columns": lists[found]}


def _blocks(payload: Json) -> Json:
    if isinstance(block := payload.get(_RECALL), dict):
        counts = _counts(block)
        kept = {} if block.get("suppressed", counts) == counts else {"sent": block["suppressed"]}
        payload = payload | {_RECALL: kept | block | {"suppressed": counts}}
    if isinstance(block := payload.get(_INTERNALS), dict):
        untimed = [key for key in block if not re.search("(?i)ms$|milli|elapsed|duration", key)]
        payload = payload | {_INTERNALS: _name(block, "elapsed_ms", lambda _: 1, untimed)}
    return payload


def _counts(value: Any) -> Json:
    """Each identifier with its count: as a key at any depth, or side by side in one entry."""
    if not isinstance(value, dict | list):
        return {}
    members = value if isinstance(value, dict) else dict(enumerate(value))
    names = [each for each in members.values() if re.fullmatch(r"Memory\w+", str(each))]
    numbers = {key: each for key, each in members.items() if str(each).isdigit()}
    counts = {str(key): each for key, each in numbers.items() if str(key).startswith("Memory")}
    if len(names) == len(numbers) == 1:
        counts |= zip(names, numbers.values(), strict=True)
    for each in members.values():
        counts |= _counts(each)
    return counts


_BY_TOOL: dict[str, Callable[[Json], Json]] = {
    "corpus.retrieve": _by_column(_hits, "_table", "_row", "_snippet"),
    "context.files": _by_column(_files, "table", "path"),
    "context.describe": _listing,
    "memory.recall": _recall,
    "memory.explain": _card,
}
