"""A sidecar on disk: a few arrays, the ids of its entries, and a manifest that vouches for them."""

from pathlib import Path

import msgspec

from contextful_ref.base import disk
from contextful_ref.manifest.blocks import Index, Table
from contextful_ref.manifest.index_rules import id_column
from contextful_ref.store.records import Snapshot

IDS = "ids.parquet"
_MANIFEST = "sidecar.json"


class Sidecar(msgspec.Struct, frozen=True):
    index: Index
    id_column: str
    availability: str | None
    checksums: dict[str, int]


def describe(table: Table, index: Index, checksums: dict[str, int]) -> Sidecar:
    released = table.available_time.column if table.available_time else None
    return Sidecar(index, id_column(table), released, checksums)


def seal(table: Table, index: Index, folder: Path) -> None:
    paths = sorted(folder.iterdir())
    for path in paths:
        disk.sync(path)
    sidecar = describe(table, index, {path.name: disk.checksum(path) for path in paths})
    disk.write_file(folder / _MANIFEST, msgspec.json.encode(sidecar))


def read_manifest(table: Table, index: Index, folder: Path) -> Sidecar | None:
    """The sidecar in `folder`, if there is one and it was built for this very declaration."""
    try:
        found = msgspec.json.decode((folder / _MANIFEST).read_bytes(), type=Sidecar)
    except (OSError, msgspec.DecodeError):
        return None
    return found if found == describe(table, index, found.checksums) else None


def is_intact(sidecar: Sidecar, folder: Path) -> bool:
    try:
        return all(disk.checksum(folder / name) == crc for name, crc in sidecar.checksums.items())
    except OSError:
        return False


def are_missing(root: Path, table: Table, snapshot: Snapshot | None) -> bool:
    """Whether a snapshot with rows lacks a sidecar that its table declares."""
    if snapshot is None or not snapshot.row_count:
        return False
    folder = root / snapshot.directory
    return not all(read_manifest(table, each, folder / each.directory) for each in table.indexes)
