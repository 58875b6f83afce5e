"""Stages each run and snapshot that holds an erased row as it will be without it."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import PurePosixPath
from typing import TypeVar

from msgspec.structs import replace

from contextful_ref.base import disk, layout
from contextful_ref.erasure.erasure_set import ErasureSet
from contextful_ref.frontier.publication import stage_file, staged_path
from contextful_ref.manifest.schema import Columns
from contextful_ref.sidecars.files import are_missing
from contextful_ref.store import integrity
from contextful_ref.store.engine import one_row, write_part
from contextful_ref.store.records import Commit, Part, Run, Snapshot, encode_record
from contextful_ref.store.replay import run_digest
from contextful_ref.store.rows import scan_sql

C = TypeVar("C", bound=Commit)


class Rewriter:
    def __init__(self, erasure: ErasureSet) -> None:
        self._erasure = erasure
        self._root = erasure.store.root
        self.rewritten: dict[str, list[str]] = {}
        """Each changed directory and the files that stay in it. Publication removes all others."""

    def remove_rows(self, table: str) -> None:
        state = self._erasure.store.state(table)
        for run in state.runs:
            if cleaned := self._without_erased(run):
                # With the original digest a retry is still known as one, and lands nothing.
                digest = run_digest(self._erasure.engine, self._erasure.store, run)
                self._stage(replace(cleaned, batch_digest=digest))
        for snapshot in state.snapshots:
            if folded := self._without_erased(snapshot):
                self._stage(folded)
                if snapshot is state.snapshot:
                    self._stage_sidecars(folded, state.columns)

    def empty_build(self, snapshot: Snapshot) -> None:
        """The manifest stays, so the chain of snapshots and the model's columns do."""
        withdrawn = snapshot.build and replace(snapshot.build, published=False)
        # spec: disclosure.erase.physical-removal
        emptied = replace(snapshot, parts=(), row_count=0, part_bytes=0, build=withdrawn)
        self._stage(emptied)

    def _stage_sidecars(self, snapshot: Snapshot, columns: Columns) -> None:
        """Build the current snapshot's sidecars anew, so that the other rows can still be found."""
        table = self._erasure.manifest.table(snapshot.table)
        # An index that no fold has built yet might be refused, and must not stop an erasure.
        if not table.indexes or not snapshot.row_count or are_missing(self._root, table, snapshot):
            return
        # Imported late, since it loads numpy.
        from contextful_ref.sidecars.build import build_sidecars

        staged = staged_path(self._root, f"{snapshot.directory}/{layout.MANIFEST}").parent
        places = (
            (staged / part.name, self._root / snapshot.directory / part.name)
            for part in snapshot.parts
        )
        parts = [new if new.exists() else old for new, old in places]
        rows = scan_sql(self._root, (str(part.relative_to(self._root)) for part in parts))
        build_sidecars(self._erasure.engine, table, columns, rows, staged)
        self.rewritten[snapshot.directory] += [
            path.relative_to(staged).as_posix()
            for index in table.indexes
            for path in (staged / index.directory).iterdir()
        ]

    def _stage(self, commit: Commit) -> None:
        # Only parts and the manifest stay in the directory, so its sidecars go with the rows.
        stage_file(self._root, f"{commit.directory}/{layout.MANIFEST}", encode_record(commit))
        self.rewritten[commit.directory] = [layout.MANIFEST, *(part.name for part in commit.parts)]

    def _without_erased(self, commit: C) -> C | None:
        engine, is_erased = self._erasure.engine, self._erasure.includes(commit.table)
        integrity.verify(self._root, [commit])
        numbers = _unused_numbers(commit)
        parts, rows, size = [], 0, 0
        for part, path in zip(commit.parts, commit.paths, strict=True):
            scan, file = scan_sql(self._root, [path]), self._root / path
            counts = f"SELECT count(*), count(*) FILTER (NOT {is_erased}) FROM {scan}"
            total, kept = one_row(engine, counts)
            # A run keeps even an empty part: one with none would stop displacing earlier runs.
            if kept == 0 and not isinstance(commit, Run):
                continue
            if kept < total:
                # A new name, so that nothing that was cached about the old file applies to it.
                name = str(PurePosixPath(part.name).with_name(layout.part_name(next(numbers))))
                file = staged_path(self._root, f"{commit.directory}/{name}")
                # spec: disclosure.erase.physical-removal
                write_part(engine, _in_file_order(scan, f"NOT {is_erased}"), file, kept)
                part = Part(name, disk.checksum(file))
            parts.append(part)
            rows += kept
            size += file.stat().st_size
        if rows == commit.row_count:
            return None
        return replace(commit, parts=tuple(parts), row_count=rows, part_bytes=size)


def _in_file_order(scan: str, condition: str) -> str:
    """A join may shuffle rows, and lookups rely on a snapshot's order."""
    numbered = f"SELECT *, row_number() OVER () AS _position FROM {scan}"
    return f"SELECT * EXCLUDE (_position) FROM ({numbered}) WHERE {condition} ORDER BY _position"


def _unused_numbers(commit: Commit) -> Iterator[int]:
    used = (re.search(r"(\d+)\.parquet$", part.name) for part in commit.parts)
    return count(max((int(number[1]) for number in used if number), default=0) + 1)
