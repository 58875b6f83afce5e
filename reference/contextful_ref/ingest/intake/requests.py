"""The requests that a run made, as rows for its table's ledger."""

from dataclasses import dataclass
from pathlib import Path

from contextful_ref.base.errors import ContextfulError
from contextful_ref.base.quoting import identifier, literal
from contextful_ref.ingest.intake.batch import Batch, Hints
from contextful_ref.ingest.intake.formats import read_batch
from contextful_ref.manifest.schema import types_by_name
from contextful_ref.store.engine import Cursor, write_part
from contextful_ref.store.replay import rows_digest
from contextful_ref.store.request_ledger import COLUMNS


@dataclass(frozen=True)
class Requests:
    engine: Cursor
    select: str
    digest: str

    def write(self, path: Path) -> None:
        write_part(self.engine, f"SELECT * EXCLUDE (_row_seq) FROM ({self.select})", path)


def read_requests(engine: Cursor, path: Path, run_id: str) -> Requests | None:
    """Stage and check the file in a workspace of its own. `None` if it has no rows."""
    batch = read_batch(engine, path, Hints(types_by_name(COLUMNS), {}))
    if not batch.row_count:
        return None
    _check(batch, path, run_id)
    values = {column.name: "NULL" for column in COLUMNS}
    values |= {column.name: identifier(column.name) for column in batch.columns}
    values |= {"run_id": literal(run_id), "batch_seq": f"coalesce({values['batch_seq']}, 0)"}
    typed = (f"CAST({values[c.name]} AS {c.type.sql}) AS {identifier(c.name)}" for c in COLUMNS)
    select = f"SELECT {', '.join(typed)}, _row_seq FROM ({batch.select})"
    return Requests(engine, select, rows_digest(engine, f"({select})", COLUMNS))


def _check(batch: Batch, path: Path, run_id: str) -> None:
    values = {field.column.name: field.conversion.value for field in batch.fields}
    known = types_by_name(COLUMNS)
    for name in values:
        if name not in known:
            raise ContextfulError(
                f"{path}: a ledger has no column {name!r}; it has {', '.join(known)}"
            )
    if mismatch := batch.first_row(f"({values.get('request_id', 'NULL')}) IS NULL", "NULL"):
        raise ContextfulError(f"each request needs a `request_id`, but {mismatch}")
    if (stated := values.get("run_id")) and (
        mismatch := batch.first_row(f"({stated}) <> {literal(run_id)}", stated)
    ):
        raise ContextfulError(f"the requests are those of run `{run_id}`, but {mismatch}")
