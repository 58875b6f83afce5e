"""The JSON files that commit runs and snapshots."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from contextful_ref.base import layout
from contextful_ref.base.clock import parse_instant
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.types import Column
from contextful_ref.manifest.blocks import Contract

FORMAT_VERSION = 2

T = TypeVar("T")


class Part(Struct, frozen=True, omit_defaults=True):
    name: str
    crc32: int | None = None

    def __post_init__(self) -> None:
        if {"", ".", ".."} & set(self.name.split("/")):
            raise ValueError(f"part `{self.name}` lies outside its directory")


class Commit(Struct, frozen=True, kw_only=True):
    """What runs and snapshots share. `columns` are those of the parts, as they were written."""

    format_version: int = FORMAT_VERSION
    table: str
    commit_seq: int
    row_count: int
    part_bytes: int
    parts: tuple[Part, ...]
    columns: tuple[Column, ...]
    ledger: Part | None = None  # under the table's `requests/`
    first_landed_at: tuple[tuple[str, str], ...] = ()
    """Column and instant, for each column that this commit, or one folded into it, brought."""

    @property
    def directory(self) -> str:
        raise NotImplementedError

    @property
    def paths(self) -> list[str]:
        """The parts, relative to the store root."""
        return [f"{self.directory}/{part.name}" for part in self.parts]

    @property
    def ledgers(self) -> list[str]:
        """The ledger file, if there is one, relative to the store root."""
        if self.ledger is None:
            return []
        return [f"{layout.table_directory(self.table)}/{layout.REQUESTS}/{self.ledger.name}"]


class Run(Commit, frozen=True, kw_only=True):
    run_id: str
    node_id: str
    committed_at: str
    replace_frontier: bool = False
    ledger_digest: str | None = None
    batch_digest: str | None = None  # set at collection, when the parts can no longer tell

    def __post_init__(self) -> None:
        parse_instant(self.committed_at)

    @property
    def instant(self) -> int:
        return parse_instant(self.committed_at)

    @property
    def position(self) -> str:
        return f"{self.run_id}/{self.node_id}"

    @property
    def directory(self) -> str:
        return f"{layout.table_directory(self.table)}/{layout.RUNS}/{self.run_id}/{self.node_id}"


class Build(Struct, frozen=True, kw_only=True):
    """What a model's snapshot records of how it was built."""

    published: bool
    horizon: str | None = None
    watermark: dict[str, Any] | None = None
    inputs: tuple[str, ...] = ()
    contract: Contract | None = None
    unique_key: tuple[str, ...] = ()


class Snapshot(Commit, frozen=True, kw_only=True):
    """The fold of every run up to `commit_seq`."""

    snapshot_id: str
    parent: str | None
    created_at: str
    includes_runs: tuple[str, ...]
    last_run: str | None = None  # the position of the run at `commit_seq`, which outlasts that run
    primary_key: tuple[str, ...]
    order_by: str
    build: Build | None = None

    def __post_init__(self) -> None:
        parse_instant(self.created_at)
        if self.parent is not None and self.parent >= self.snapshot_id:
            raise ValueError("a snapshot's parent is older than it")

    @property
    def instant(self) -> int:
        return parse_instant(self.created_at)

    @property
    def directory(self) -> str:
        return f"{layout.table_directory(self.table)}/{layout.SNAPSHOTS}/{self.snapshot_id}"


class Pointer(Struct, frozen=True):
    snapshot_id: str


class Schema(Struct, frozen=True):
    fields: tuple[Column, ...]


class _Versioned(Struct):
    format_version: int | float | str = FORMAT_VERSION


def unreadable(path: str, cause: object) -> Refusal:
    # spec: store.lay-out.manifest-unreadable
    return Refusal("StoreManifestUnreadable", f"{path}: {cause}")


def read_record(root: Path, path: str, shape: type[T]) -> T | None:
    """Read the record at `path` under the store root, or `None` if there is no such file."""
    try:
        # A scan reads every run's record, and `pathlib` would double its time.
        with open(f"{root}/{path}", "rb", buffering=0) as file:  # noqa: PTH123
            content = file.read()
        version = msgspec.json.decode(content, type=_Versioned).format_version
        # spec: store.lay-out.format-newer
        if int(str(version).partition(".")[0]) > FORMAT_VERSION:
            raise Refusal(
                "StoreManifestFormatNewer",
                f"{path} has format {version}; this build reads up to {FORMAT_VERSION}",
            )
        return msgspec.json.decode(content, type=shape)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except Refusal:
        raise
    except OSError as error:
        raise unreadable(path, error.strerror) from None
    except (msgspec.DecodeError, ValueError, RecursionError, ContextfulError) as error:
        raise unreadable(path, error) from None


def encode_record(record: Struct) -> bytes:
    return msgspec.json.encode(record) + b"\n"
