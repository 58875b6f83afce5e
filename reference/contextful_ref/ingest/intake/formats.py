"""Chooses the reader for a file."""

from pathlib import Path

from contextful_ref.base.errors import ContextfulError
from contextful_ref.ingest.intake.batch import Batch, Hints
from contextful_ref.ingest.intake.delimited import read_csv
from contextful_ref.ingest.intake.jsonl import read_jsonl
from contextful_ref.ingest.intake.parquet import read_parquet
from contextful_ref.store.engine import Cursor

_READERS = {".csv": read_csv, ".tsv": read_csv, ".parquet": read_parquet}


def read_batch(engine: Cursor, path: Path, hints: Hints) -> Batch:
    """Stage the file's rows and check their types. Any other suffix means JSON Lines."""
    if not path.is_file():
        # Readers pass over the file more than once, which a pipe does not allow.
        raise ContextfulError(
            f"{path} " + ("is not a regular file" if path.exists() else "does not exist")
        )
    batch = _READERS.get(path.suffix.lower(), read_jsonl)(engine, path, hints)
    batch.check_values()
    return batch
