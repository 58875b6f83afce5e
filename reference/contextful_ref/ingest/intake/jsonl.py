"""JSON Lines, typed by what each value is and never by what a string looks like."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import duckdb

from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.quoting import literal
from contextful_ref.base.types import (
    BOOLEAN,
    FLOAT64,
    INT64,
    JSON,
    NULL,
    UTF8,
    Column,
    ColumnType,
    incompatible,
    widen,
)
from contextful_ref.ingest.intake.batch import (
    MAX_COLUMNS,
    MAX_LINE_BYTES,
    Batch,
    Field,
    Hints,
    stage,
    staged_names,
)
from contextful_ref.ingest.intake.values import Conversion, from_json
from contextful_ref.store.engine import Cursor, first_line, one_row
from contextful_ref.store.rows import path_sql

_INFERRED = {
    "NULL": NULL,
    "BOOLEAN": BOOLEAN,
    "BIGINT": INT64,
    "UBIGINT": INT64,
    "DOUBLE": FLOAT64,
    "VARCHAR": UTF8,
    "ARRAY": JSON,
    "OBJECT": JSON,
}
_MAX_INT64 = 2**63 - 1


def read_jsonl(engine: Cursor, path: Path, hints: Hints) -> Batch:
    if not path.stat().st_size:
        engine.execute("CREATE TEMP TABLE staged (c0 BOOLEAN)")
        return Batch(engine, [], 0, partial(_locate, path))
    try:
        return _read(engine, path, hints)
    except duckdb.InvalidInputException as error:
        raise _bad_line(path, first_line(error)) from None


def _read(engine: Cursor, path: Path, hints: Hints) -> Batch:
    # The engine's own inference samples, coerces and reads dates into strings. So a first pass
    # takes the kind of every value, and a second stages the rows under types that lose nothing.
    options = _reader_options(path)
    lines = f"read_json_objects({path_sql(path)}, {options})"
    kinds = _kinds_by_key(engine, path, lines)
    sources = staged_names(kinds)
    given = {name: _given_type(name, hints) for name in sources}
    types = {name: given[name] or _infer(engine, path, lines, name, kinds[name]) for name in given}
    # A value that is not plainly of its column's type is staged as JSON, to be checked.
    plain = {name for name in sources if _is_plain(types[name], kinds[name])}
    staging = {name: types[name].sql if name in plain else "JSON" for name in sources}
    # Integers are staged wider than int64, so that one beyond it is found and not refused.
    staging |= {name: "HUGEINT" for name in plain if types[name] == INT64}
    if sources:
        columns = ", ".join(f"{literal(name)}: '{sql}'" for name, sql in staging.items())
        rows = f"read_json({path_sql(path)}, columns = {{{columns}}}, records = true, "
        rows += f"{options}) AS line({', '.join(sources.values())})"
        staged = stage(engine, f"FROM {rows}")
    else:
        staged = stage(engine, f"SELECT true FROM {lines}")

    fields = []
    for name, source in sources.items():
        wanted = types[name]
        if wanted == NULL or not kinds[name]:
            conversion = Conversion("NULL")
        elif name not in plain:
            conversion = from_json(source, wanted)
        elif wanted == INT64 and given[name]:
            conversion = Conversion(source, f"{source} <= {_MAX_INT64}")
        else:
            conversion = Conversion(source)
            if wanted == INT64 and _exceeds_int64(engine, source):
                wanted = FLOAT64
        fields.append(Field(Column(name, wanted), source, conversion))
    return Batch(engine, fields, staged, partial(_locate, path))


def _reader_options(path: Path) -> str:
    # The engine sizes its buffers by the longest line that it is told to expect.
    longest = min(path.stat().st_size + 1, MAX_LINE_BYTES)
    return (
        f"format = 'newline_delimited', maximum_object_size = {longest}, "
        "compression = 'uncompressed', hive_partitioning = false"
    )


def _kinds_by_key(engine: Cursor, path: Path, lines: str) -> dict[str, set[str]]:
    """The JSON kinds that each key takes, with the keys in the order that lines hold them."""
    shapes = f"""
        SELECT DISTINCT starts_with(json, '{{') AS is_object,
            json_keys(json) AS keys, json_type(json, '$.*') AS kinds
        FROM {lines}"""
    # Each line may have a shape of its own, so the engine splits them into single members.
    # A line with no keys still gives one row, whose key is null.
    engine.execute(f"""
        SELECT DISTINCT is_object AND list_unique(keys) = len(keys),
            unnest(range(greatest(len(keys), 1))), unnest(keys), unnest(kinds)
        FROM ({shapes})""")
    members: list[tuple[int, str, str]] = []
    keys: set[str] = set()
    while len(keys) <= MAX_COLUMNS and (member := engine.fetchone()):
        is_valid, place, key, kind = member
        if not is_valid:
            raise _bad_line(path, "each line holds one object")
        if key is not None:
            members.append((place, key, kind))
            keys.add(key)
    found: dict[str, set[str]] = {}
    for _, key, kind in sorted(members):
        # A key goes to the end each time, and so keeps the last place that it has in any line.
        found[key] = found.pop(key, set()) | ({kind} - {"NULL"})
    return found


def _given_type(name: str, hints: Hints) -> ColumnType | None:
    # spec: store.reconcile.typed-landing
    if name in hints.declared:
        return hints.declared[name]
    stored = hints.stored.get(name, NULL)
    # JSON cannot spell these types, so they carry over. Timestamps and int32 do not, by contract.
    # spec: store.reconcile.stored-type
    if stored.is_nested or stored.is_vector or stored.kind in ("binary", "date", "decimal"):
        return stored
    return None


def _infer(engine: Cursor, path: Path, lines: str, name: str, kinds: set[str]) -> ColumnType:
    inferred = NULL
    try:
        for kind in sorted(kinds):
            inferred = widen(inferred, _INFERRED[kind], name)
    except Refusal as refusal:
        (position,) = one_row(
            engine,
            f"""SELECT max(earliest) FROM (
                SELECT json_type(json, '$.*')[list_position(json_keys(json), {literal(name)})] kind,
                    min(ordinality) - 1 AS earliest
                FROM {lines} WITH ORDINALITY GROUP BY kind HAVING kind <> 'NULL')""",
        )
        raise incompatible(f"{refusal.detail}; see {_locate(path, position)}") from None
    return inferred


def _is_plain(wanted: ColumnType, kinds: set[str]) -> bool:
    found = {_INFERRED[kind] for kind in kinds}
    if wanted == FLOAT64:
        return found <= {INT64, FLOAT64}
    return wanted == JSON or found == {wanted}


def _exceeds_int64(engine: Cursor, source: str) -> bool:
    return bool(one_row(engine, f"SELECT max({source}) > {_MAX_INT64} FROM staged")[0])


def _numbered_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as file:
        lines = iter(lambda: file.readline(MAX_LINE_BYTES + 1), b"")
        yield from ((number, line) for number, line in enumerate(lines, start=1) if line.strip())


def _locate(path: Path, position: int) -> str:
    number, _ = next(islice(_numbered_lines(path), position, None), (position + 1, b""))
    return f"line {number} of {path}"


def _bad_line(path: Path, fallback: str) -> ContextfulError:
    """Find the line at fault. The engine reads in parallel and skips blanks, so it cannot say."""
    for number, line in _numbered_lines(path):
        try:
            if len(line) > MAX_LINE_BYTES:
                raise ValueError(f"it is longer than {MAX_LINE_BYTES} bytes")
            members = json.loads(line.decode("utf-8-sig"), object_pairs_hook=tuple)
            if not isinstance(members, tuple):
                raise ValueError("it is not a JSON object")
            if len(dict(members)) < len(members):
                raise ValueError("it repeats a key")
            json.dumps(members, ensure_ascii=False).encode()  # fails on half a surrogate pair
        except json.JSONDecodeError as error:
            problem = f"it is not one JSON object ({error.msg}, column {error.pos + 1})"
        except UnicodeError:
            problem = "it is not UTF-8 text"
        except (ValueError, RecursionError) as error:
            problem = str(error)
        else:
            continue
        return ContextfulError(f"line {number} of {path}: {problem}")
    return ContextfulError(f"{path}: {fallback}")
