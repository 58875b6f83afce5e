"""A model's holds and its last attempt. Whoever changes them holds the table's fold lock."""

from pathlib import Path

from msgspec import Struct

from contextful_ref.base import disk, layout
from contextful_ref.base.clock import parse_instant
from contextful_ref.store.records import encode_record, read_record


class Attempt(Struct, frozen=True):
    build_id: str
    status: str


class Hold(Struct, frozen=True):
    principal: str
    placed_at: str
    expires_at: str


class _Journal(Struct):
    last_attempt: Attempt | None = None
    holds: dict[str, Hold] = {}


def last_attempt(root: Path, model: str) -> Attempt | None:
    return _read(root, model).last_attempt


def record_attempt(root: Path, model: str, attempt: Attempt) -> None:
    _write(root, model, _Journal(attempt, _read(root, model).holds))


def live_holds(root: Path, model: str, now: int) -> dict[str, Hold]:
    holds = _read(root, model).holds
    # spec: run.publish.hold
    return {build: hold for build, hold in holds.items() if parse_instant(hold.expires_at) > now}


def record_hold(root: Path, model: str, build_id: str, hold: Hold) -> None:
    journal = _read(root, model)
    _write(root, model, _Journal(journal.last_attempt, {**journal.holds, build_id: hold}))


def _path(model: str) -> str:
    return f"{layout.table_directory(model)}/.builds.json"


def _read(root: Path, model: str) -> _Journal:
    return read_record(root, _path(model), _Journal) or _Journal()


def _write(root: Path, model: str, journal: _Journal) -> None:
    disk.write_file(root / _path(model), encode_record(journal))
