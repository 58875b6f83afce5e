"""CSV with a header line. Every cell is read as text, then typed by all of its column."""

import csv
import re
from pathlib import Path

import duckdb

from contextful_ref.base.errors import ContextfulError
from contextful_ref.base.quoting import literal
from contextful_ref.base.types import (
    BOOLEAN,
    DATE,
    FLOAT64,
    INT64,
    NULL,
    TIMESTAMP,
    UTF8,
    Column,
    ColumnType,
    decimal_type,
)
from contextful_ref.ingest.intake.batch import (
    MAX_LINE_BYTES,
    Batch,
    Field,
    Hints,
    stage,
    staged_names,
)
from contextful_ref.ingest.intake.values import (
    DATE_PATTERN,
    EXPORTED_INSTANT,
    Conversion,
    from_text,
    matches,
)
from contextful_ref.store.engine import Cursor, first_line, one_row
from contextful_ref.store.rows import path_sql

_SEPARATORS = ",;\t|"
_MOSTLY = 0.9
_MAX_INFERRED_SCALE = 9  # more places than this come from printing a float

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY_FORMS = (
    r"\d\d?/\d\d?/(\d\d|\d{4})|\d\d?[.-]\d\d?[.-]\d{4}|\d{4}[/.-]\d\d?[/.-]\d\d?"
    rf"|\d\d?[ -]{_MONTH}[ -]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
_AMOUNT = r"(\d+|\d{1,3}([,.'’\x{a0}\x{202f}]\d{3})+)([.,]\d+)?"
# A cell takes the first shape that it matches. Leading zeros or a plus sign make it a code.
_SHAPES = {
    "integer": r"0|-?[1-9]\d*",
    "fraction": r"-?(0|[1-9]\d*)?\.\d+",
    "exponent": r"-?\d(\.\d+[eE][+-]?|[eE][+-])\d+|-?(inf|Infinity)|NaN|nan",
    "boolean": r"(?i:true|false)",
    "date": DATE_PATTERN,
    "instant": EXPORTED_INSTANT,
    "code": r"\+?\d+|\d{1,3}(\.\d{1,3}){3}",
    "local date": rf"({_DAY_FORMS})(,?[T ]\d\d?:\d\d.*)?",
    "local number": rf"[-+−(]?([$€£¥] ?)?-?{_AMOUNT}([\s\x{{a0}}]?[$€£¥%])?[-)]?|[０-９．，－]+",
    "placeholder": r"(?i:null|none|n/?a|#n/a|#[a-z/0]+[!?]|\\n|-|\.|\?)",
}
_NUMBERS = {"integer", "fraction", "exponent"}
_DATES = {"date", "instant"}
_ADVICE = {
    "local date": "write dates as YYYY-MM-DD, since day and month are never guessed",
    "local number": "write numbers as -1234.5, with no grouping or unit",
    "placeholder": "leave the cell empty where a value is missing",
}


def read_csv(engine: Cursor, path: Path, hints: Hints) -> Batch:
    separator, header, skipped = _read_header(path)
    sources = staged_names(name.strip() for name in header)
    # Nothing is left to the engine's sniffer, which may skip lines or take `#` for a comment.
    columns = ", ".join(f"c{place}: 'VARCHAR'" for place in range(len(header)))
    # Where the header has a space after each separator, the same space in a row is no data.
    spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    cells = "nullif(ltrim(COLUMNS(*)), '')" if spaced else "*"
    filled = " OR ".join(f"c{place} IS NOT NULL" for place in range(len(header)))
    try:
        staged = stage(engine, f"""
            SELECT {cells}
            FROM read_csv({path_sql(path)}, columns = {{{columns}}},
                auto_detect = false, header = true, skip = {skipped}, delim = {literal(separator)},
                quote = '"', escape = '"', strict_mode = true,
                max_line_size = {MAX_LINE_BYTES}, buffer_size = {2 * MAX_LINE_BYTES},
                compression = 'none', hive_partitioning = false)
            WHERE {filled}
        """)  # fmt: skip
    except duckdb.InvalidInputException as error:
        raise _unreadable(path, error) from None

    batch = Batch(engine, [], staged, lambda position: f"data row {position + 1} of {path}")
    for name, source in sources.items():
        wanted = _column_type(batch, name, source, hints)
        conversion = Conversion("NULL") if wanted == NULL else from_text(source, wanted)
        batch.fields.append(Field(Column(name, wanted), source, conversion))
    return batch


def _read_header(path: Path) -> tuple[str, list[str], int]:
    """The separator, the column names, and the number of blank lines above them."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            skipped = 0
            while (line := file.readline(MAX_LINE_BYTES)).isspace():
                skipped += 1
            # A header with no separator is one column, or a title above a table that has one.
            sample = line if set(line) & set(_SEPARATORS) else file.readline(MAX_LINE_BYTES)
        separator = max(_SEPARATORS, key=re.sub(r'"[^"]*"', "", sample).count)
        header = next(csv.reader([line], delimiter=separator, strict=True))
    except UnicodeError:
        raise ContextfulError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except csv.Error as error:
        raise ContextfulError(f"{path}: the header line is malformed: {error}") from None
    if not header or not all(name.strip() for name in header):
        raise ContextfulError(
            f"{path}: the first line must name every column; remove any title above the header "
            "and any separator after its last name"
        )
    return separator, header, skipped


def _unreadable(path: Path, error: Exception) -> ContextfulError:
    # The engine's message goes on to suggest reader options, which the user cannot set.
    lines = str(error).partition("\nPossible ")[0].strip().splitlines()
    place = re.search(r"on Line: (\d+)", lines[0])
    if place is None:
        return ContextfulError(f"{path}: {first_line(error)} Are its line endings mixed?")
    return ContextfulError(f"line {place[1]} of {path} does not fit the header: {lines[-1][:200]}")


def _column_type(batch: Batch, name: str, source: str, hints: Hints) -> ColumnType:
    if name in hints.declared:
        return hints.declared[name]
    # Text has no types of its own, so a stored one carries over unless it has room to widen.
    stored = hints.stored.get(name, NULL)
    if stored not in (NULL, INT64) and stored.kind != "decimal":
        return stored
    cell = f"trim({source})"
    tests = " ".join(
        f"WHEN {matches(cell, form)} THEN '{shape}'" for shape, form in _SHAPES.items()
    )
    shape_of = f"CASE {tests} ELSE 'text' END"
    found = f"SELECT {shape_of}, count(*) FROM staged WHERE {cell} <> '' GROUP BY 1"
    counts: dict[str, int] = dict(batch.engine.execute(found).fetchall())
    shapes = set(counts)
    if not shapes:
        return NULL
    if shapes <= _NUMBERS:
        return FLOAT64 if "exponent" in shapes else _exact_number_type(batch.engine, cell)
    if shapes <= _DATES:
        return DATE if shapes == {"date"} else TIMESTAMP
    if shapes == {"boolean"}:
        return BOOLEAN
    # Dates or numbers that would silently become text are the producer's to settle.
    values = shapes - {"placeholder"}
    if values and (values <= {*_NUMBERS, "local number"} or values <= {*_DATES, "local date"}):
        doubt = next(shape for shape in _ADVICE if shape in shapes)
        place = batch.first_row(f"{shape_of} = '{doubt}'", source)
        raise ContextfulError(
            f"column `{name}` is ambiguous: {place}; {_ADVICE[doubt]}, "
            f"or keep the text with --type '{name}=text'"
        )
    typed_cells = sum(counts[shape] for shape in shapes & (_NUMBERS | _DATES))
    if "text" in shapes and typed_cells >= _MOSTLY * sum(counts.values()):
        place = batch.first_row(f"{cell} <> '' AND {shape_of} = 'text'", source)
        batch.warnings.append(f"column `{name}` lands as text only because {place}")
    return UTF8


def _exact_number_type(engine: Cursor, cell: str) -> ColumnType:
    whole_digits, scale, all_int64 = one_row(
        engine,
        f"""SELECT max(length(ltrim(split_part({cell}, '.', 1), '-'))),
            max(length(split_part({cell}, '.', 2))),
            bool_and(TRY_CAST({cell} AS BIGINT) IS NOT NULL)
        FROM staged WHERE {cell} <> ''""",
    )
    if scale == 0 and all_int64:
        return INT64
    if scale > _MAX_INFERRED_SCALE:
        return FLOAT64
    return decimal_type(whole_digits, scale) or UTF8
