"""What landing does for a table that declares when its values became public."""

from dataclasses import replace

from contextful_ref.base.clock import (
    MICROSECOND,
    SECOND,
    format_instant,
    parse_duration,
    parse_instant,
)
from contextful_ref.base.errors import Refusal
from contextful_ref.base.quoting import identifier, literal
from contextful_ref.base.types import BOOLEAN, TIMESTAMP, UTF8, Column, ColumnType
from contextful_ref.ingest.intake.batch import Batch, Field
from contextful_ref.ingest.intake.values import DATE_PATTERN, Conversion, from_text, matches
from contextful_ref.manifest.blocks import AvailableTime, Table
from contextful_ref.manifest.schema import ENGINE_OWNED, Columns
from contextful_ref.store.engine import one_row
from contextful_ref.store.records import Run
from contextful_ref.store.rows import instant_sql, row_key

_AUTHORS = ("_authored_by", "_authored_agent", "_taint")


def intake_types(table: Table) -> dict[str, ColumnType]:
    """Availability is first read as text, since a bare date means something else than midnight."""
    captured = {table.snapshot.captured_at: TIMESTAMP} if table.snapshot else {}
    return captured | ({table.available_time.column: UTF8} if table.available_time else {})


def with_availability(table: Table, batch: Batch, run_id: str) -> Batch:
    """The batch with an availability instant in every row, and the flags that say how it came."""
    declared = table.available_time
    if declared is None or not batch.row_count:
        return batch
    fields = {field.column.name: field for field in batch.fields}
    values = {name: f"({field.conversion.value})" for name, field in fields.items()}
    given = fields.get(declared.column)
    stated = _stated_instant(values.get(declared.column, "NULL"), declared.zone)
    instant = stated.value
    flags = {}
    if declared.lag is not None:
        # spec: store.available-time.lag-fill
        instant = f"coalesce({stated.value}, {_imputed_instant(table, declared, values)})"
        flags["_available_imputed"] = f"{stated.value} IS NULL"
    if declared.live_since is not None:
        began = instant_sql(parse_instant(declared.live_since))
        # spec: store.available-time.live-since
        flags["_available_reconstructed"] = f"{instant} < {began}"

    source = given.source if given else "NULL"
    column = Column(declared.column, TIMESTAMP)
    fields[column.name] = Field(column, source, Conversion(instant, stated.fits))
    for name, condition in flags.items():
        flag = Conversion(f"CASE WHEN {condition} THEN true END")
        fields[name] = Field(Column(name, BOOLEAN), source, flag)
    batch = replace(batch, fields=list(fields.values()))
    batch.check_values()
    # spec: store.available-time.undeclared
    if mismatch := batch.first_row(f"{instant} IS NULL", "NULL"):
        raise Refusal(
            "StoreAvailableTimeNull",
            f"run `{run_id}` of `{table.name}` needs `{declared.column}`, but {mismatch}",
        )
    return batch


def _stated_instant(value: str, zone: str) -> Conversion:
    text = f"CAST({value} AS VARCHAR)"
    exact = from_text(text, TIMESTAMP)
    # spec: store.available-time.declaration
    day_end = f"timezone({literal(zone)}, CAST(TRY_CAST(trim({text}) AS DATE) + 1 AS TIMESTAMP))"
    is_date = matches(f"trim({text})", DATE_PATTERN)
    return Conversion(f"(CASE WHEN {is_date} THEN {day_end} ELSE {exact.value} END)", exact.fits)


def _imputed_instant(table: Table, declared: AvailableTime, values: dict[str, str]) -> str:
    lag, valid = declared.lag, table.valid_time
    if lag is None or valid is None or not lag.classes:
        return "NULL"
    ends = (
        f"TRY_CAST({values.get(name or '', 'NULL')} AS TIMESTAMPTZ)"
        for name in (valid.to, valid.from_)
    )
    delays = (
        f"WHEN {literal(name)} THEN to_seconds({parse_duration(delay) // SECOND})"
        for name, delay in lag.classes.items()
    )
    row_class = f"CAST({values.get(lag.class_column, 'NULL')} AS VARCHAR)"
    return f"coalesce({', '.join(ends)}) + CASE {row_class} {' '.join(delays)} END"


def without_repeats(table: Table, batch: Batch, stored_rows: str | None) -> Batch:
    """The batch less the rows that only repeat their key's latest release."""
    hashed = table.content_hash_column
    if not (table.available_time and hashed and {hashed, *row_key(table)} <= batch.names):
        return batch
    key = ", ".join(map(identifier, row_key(table)[:-1]))
    facts = f"{key}, epoch_us({identifier(table.available_time.column)}) AS _at"
    facts += f", CAST({identifier(hashed)} AS VARCHAR) AS _hash"
    releases = f"SELECT {facts}, _row_seq FROM ({batch.select})"
    if stored_rows is not None:
        releases += f"""
            UNION ALL SELECT {facts}, -1 FROM ({stored_rows})
            QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY _at DESC) = 1"""
    # Which release is the latest depends on which were dropped before it, so the few keys
    # that repeat a hash at all are walked in order.
    suspects = batch.engine.execute(f"""
        SELECT row_number() OVER (figure ORDER BY _row_seq) = 1, _row_seq, _at, _hash
        FROM ({releases}) WINDOW figure AS (PARTITION BY {key})
        QUALIFY count(DISTINCT _hash) OVER figure < count(_hash) OVER figure
        ORDER BY {key}, _row_seq
    """)
    dropped = []
    latest_at, latest_hash = 0, None
    while rows := suspects.fetchmany(10_000):
        for is_first, position, at, digest in rows:
            # spec: store.available-time.vintage-hash
            if not is_first and digest is not None and digest == latest_hash:
                dropped.append(position)
            elif is_first or at >= latest_at:
                latest_at, latest_hash = at, digest
    return batch.without(dropped)


def first_landed_at(
    table: Table, batch: Batch, known: Columns, run: Run
) -> tuple[tuple[str, str], ...]:
    """When each column that the batch adds to the table first became known."""
    seen = {column.name for column in known}
    added = [c.name for c in run.columns if c.name not in seen]
    added = [name for name in added if name not in ENGINE_OWNED or name in _AUTHORS]
    if table.available_time is None or not (added and batch.row_count):
        return tuple((name, run.committed_at) for name in added)
    released = f"min(epoch_us({identifier(table.available_time.column)}))"
    # spec: read.horizon.late-columns
    earliest = (
        f"coalesce({released} FILTER ({identifier(name)} IS NOT NULL), {released})"
        if name in batch.names
        else released
        for name in added
    )
    instants = one_row(batch.engine, f"SELECT {', '.join(earliest)} FROM ({batch.select})")
    return tuple(
        (name, format_instant(at * MICROSECOND)) for name, at in zip(added, instants, strict=True)
    )
