"""What a store holds right now, cheap to ask for and never stale."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

from contextful_ref.base import layout
from contextful_ref.base.clock import parse_instant
from contextful_ref.base.disk import locked_for_reading, publishing, read_generation
from contextful_ref.base.errors import Refusal
from contextful_ref.manifest.schema import NEVER_LANDED, Columns, merge_schemas
from contextful_ref.store.records import Pointer, Run, Schema, Snapshot, read_record, unreadable

T = TypeVar("T")
C = TypeVar("C", Run, Snapshot)


@dataclass(frozen=True, eq=False)
class TableState:
    """One table at one moment. It compares and hashes by identity, so it keys caches cheaply."""

    columns: Columns = NEVER_LANDED
    runs: tuple[Run, ...] = ()  # every run still kept, folded or not, in commit order
    snapshots: tuple[Snapshot, ...] = ()  # the pointer's chain, newest first

    @property
    def landed(self) -> bool:
        return bool(self.runs or self.snapshots)

    @cached_property
    def has_rows(self) -> bool:
        """Whether some run or snapshot that is still kept holds a row."""
        return any(commit.row_count for commit in (*self.snapshots, *self.runs))

    @property
    def snapshot(self) -> Snapshot | None:
        return self.snapshots[0] if self.snapshots else None

    @property
    def is_model(self) -> bool:
        return bool(self.snapshots and self.snapshots[0].build)

    @property
    def published_builds(self) -> list[Snapshot]:
        return [each for each in self.snapshots if each.build and each.build.published]

    @cached_property
    def first_landed_at(self) -> dict[str, int]:
        """When each column first became known. The earliest commit to record one fixes it."""
        commits = (*reversed(self.unfolded), *self.snapshots[:1])
        return {name: parse_instant(at) for each in commits for name, at in each.first_landed_at}

    @property
    def commit_seq(self) -> int:
        newest = (*self.runs[-1:], *self.snapshots[:1])
        return max((commit.commit_seq for commit in newest), default=0)

    @property
    def last_run(self) -> str | None:
        """The position of the newest run, even if it has been collected."""
        if self.runs:
            return self.runs[-1].position
        return self.snapshot.last_run if self.snapshot else None

    @cached_property
    def history_start(self) -> Snapshot | None:
        """The oldest snapshot, once something before it has been collected."""
        if not self.snapshots:
            return None
        oldest = self.snapshots[-1]
        runs_kept = len(self.runs) - len(self.runs_after(oldest))
        collected = oldest.parent is not None or runs_kept < len(oldest.includes_runs)
        return oldest if collected else None

    @cached_property
    def unfolded(self) -> tuple[Run, ...]:
        return self.runs_after(self.snapshot)

    def runs_after(self, snapshot: Snapshot | None) -> tuple[Run, ...]:
        folded_through = snapshot.commit_seq if snapshot else 0
        # spec: store.fold.includes-runs
        return tuple(run for run in self.runs if run.commit_seq > folded_through)


NOT_LANDED = TableState()


@dataclass(frozen=True)
class _Cached(Generic[T]):
    generation: bytes
    value: T


class Store:
    """A view of the store at `root`, which any number of threads may share."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._tables = f"{root}/tables"
        # Each entry is replaced whole and checked against the disk on use, so a race between
        # threads costs a rescan at worst.
        self._states: dict[str, _Cached[TableState]] = {}
        self._names: _Cached[list[str]] | None = None

    def table_names(self) -> list[str]:
        """The landed tables, sorted."""
        self._names = seen = _refresh(
            self._names,
            f"{self._tables}/{layout.GENERATION}",
            lambda: sorted(_find_tables(self._tables, "")),
        )
        return list(seen.value)

    def state(self, name: str) -> TableState:
        """The table's state: the same object for as long as nothing changes."""
        known = self._states.get(name)
        if known is None and not layout.is_table_name(name):
            return NOT_LANDED
        seen = _refresh(
            known,
            f"{self._tables}/{name}/{layout.GENERATION}",
            lambda: _keep_if_same(known.value if known else NOT_LANDED, _scan(self.root, name)),
        )
        # Callers choose the names, so those that name nothing are not remembered.
        if seen is not known and (known or seen.value.landed):
            self._states[name] = seen
        return seen.value

    def landed_state(self, name: str) -> TableState:
        state = self.state(name)
        # spec: store.lay-out.unknown-table
        if not state.landed:
            raise Refusal("StoreUnknownTable", f"nothing has landed in `{name}`")
        return state

    def forget(self) -> None:
        """Make every process reread the files, as it must after they were restored by hand."""
        tables = Path(self._tables)
        if tables.is_dir():
            for directory in (tables, *(tables / name for name in _find_tables(self._tables, ""))):
                with publishing(directory / layout.GENERATION):
                    pass


def _refresh(known: _Cached[T] | None, generation_path: str, scan: Callable[[], T]) -> _Cached[T]:
    if known and known.generation and known.generation == read_generation(generation_path):
        return known
    while True:
        with locked_for_reading(generation_path) as generation:
            value = scan()
        # With no generation file there was no lock, and a first writer may have come meanwhile.
        if generation or not read_generation(generation_path):
            return _Cached(generation, value)


def _keep_if_same(old: TableState, new: TableState) -> TableState:
    if all(getattr(old, field.name) == getattr(new, field.name) for field in fields(new)):
        return old
    # Caches hold on to earlier states, which must not each have a copy of the whole history.
    return TableState(
        new.columns, _reusing(old.runs, new.runs), _reusing(old.snapshots, new.snapshots)
    )


def _reusing(old: tuple[C, ...], new: tuple[C, ...]) -> tuple[C, ...]:
    """`new`, made of the objects of `old` wherever they are equal."""
    known = {each.commit_seq: each for each in old}
    return tuple(
        known[each.commit_seq] if known.get(each.commit_seq) == each else each for each in new
    )


def subdirectories(path: Path | str) -> list[str]:
    try:
        with os.scandir(path) as entries:
            return [entry.name for entry in entries if entry.is_dir()]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _find_tables(tables: str, prefix: str) -> Iterator[str]:
    for child in subdirectories(f"{tables}/{prefix}"):
        name = prefix + child
        if layout.is_table_name(name):
            directory = f"{tables}/{name}"
            marks = (f"{directory}/{mark}" for mark in (layout.SCHEMA, layout.POINTER))
            # The schema file follows the commit, so a killed first landing can lack it.
            if any(map(os.path.isfile, marks)) or _has_run(directory):
                yield name
            yield from _find_tables(tables, f"{name}/")


def _has_run(directory: str) -> bool:
    return any(Path(directory, layout.RUNS).glob(f"*/*/{layout.MANIFEST}"))


def _scan(root: Path, name: str) -> TableState:
    directory = layout.table_directory(name)
    snapshots = tuple(_read_chain(root, directory))
    runs = tuple(sorted(_read_runs(root, directory), key=lambda run: run.commit_seq))
    commits = (*snapshots[:1], *runs)
    # A file system that ignores case finds a table under names that are not its own.
    if not commits or (commits[0].table != name and commits[0].table.lower() == name.lower()):
        return NOT_LANDED
    if snapshots and snapshots[0].build:
        held = _read_held(root, directory, snapshots[-1].snapshot_id)
        return TableState(snapshots[0].columns, (), (*snapshots, *held))
    _check_sequence(directory, snapshots[0].commit_seq if snapshots else 0, runs)
    # Every commit carries its columns, so a run and the columns that it adds appear together.
    schema = read_record(root, f"{directory}/{layout.SCHEMA}", Schema)
    columns = schema.fields if schema else ()
    for added in dict.fromkeys(commit.columns for commit in commits):
        # spec: store.reconcile.first-sight
        columns = merge_schemas(columns, added)
    return TableState(columns, runs, snapshots)


def _check_sequence(directory: str, folded_through: int, runs: tuple[Run, ...]) -> None:
    """A run whose manifest is lost looks uncommitted, but leaves a gap before any later one."""
    unfolded = {run.commit_seq for run in runs if run.commit_seq > folded_through}
    for expected, number in enumerate(sorted(unfolded), folded_through + 1):
        if number != expected:
            raise unreadable(f"{directory}/{layout.RUNS}", f"commit {expected} has no manifest")


def _read_runs(root: Path, directory: str) -> Iterator[Run]:
    runs = f"{directory}/{layout.RUNS}"
    for run_id in subdirectories(root / runs):
        for node_id in subdirectories(f"{root}/{runs}/{run_id}"):
            place = f"{runs}/{run_id}/{node_id}"
            run = read_record(root, f"{place}/{layout.MANIFEST}", Run)
            # spec: store.lay-out.uncommitted-run
            if run is None:
                continue
            if run.directory.lower() != place.lower():
                raise unreadable(f"{place}/{layout.MANIFEST}", "it describes another run")
            yield run


def _read_held(root: Path, directory: str, before: str) -> Iterator[Snapshot]:
    """The builds that a hold kept while later ones, which linked them, were collected."""
    for name in sorted(subdirectories(root / directory / layout.SNAPSHOTS), reverse=True):
        path = f"{directory}/{layout.SNAPSHOTS}/{name}/{layout.MANIFEST}"
        if name < before and "." not in name and (snapshot := read_record(root, path, Snapshot)):
            yield snapshot


def _read_chain(root: Path, directory: str) -> Iterator[Snapshot]:
    # spec: store.lay-out.table-pointer
    pointer = read_record(root, f"{directory}/{layout.POINTER}", Pointer)
    if pointer is None:
        if (root / directory / layout.COLLECTED).exists():
            raise unreadable(f"{directory}/{layout.POINTER}", "it is missing")
        return
    snapshot_id: str | None = pointer.snapshot_id
    while snapshot_id is not None:
        place = f"{directory}/{layout.SNAPSHOTS}/{snapshot_id}"
        snapshot = read_record(root, f"{place}/{layout.MANIFEST}", Snapshot)
        if snapshot is None and snapshot_id != pointer.snapshot_id:
            return  # the rest of the chain was collected
        if snapshot is None or snapshot.directory.lower() != place.lower():
            raise unreadable(f"{place}/{layout.MANIFEST}", "it is missing or misplaced")
        yield snapshot
        snapshot_id = snapshot.parent
