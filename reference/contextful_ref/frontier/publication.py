"""Switches a store to an erasure's staged files, whatever moment its process dies at.

The erasure's audit entry is the commit. Just before it, the new frontier is written, which makes
every reader wait. Whoever then finds the journal looks for the entry: if it is in the chain the
staged files go in, and if not the earlier frontier comes back. Each step can be repeated, and none
needs a key.
"""

import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from contextful_ref.audit.chain import AuditChain
from contextful_ref.audit.entries import Link
from contextful_ref.audit.files import AuditFiles
from contextful_ref.audit.queries import keep_only
from contextful_ref.base import disk, layout
from contextful_ref.frontier.record import Record, incomplete
from contextful_ref.store import erasure_files
from contextful_ref.store.records import encode_record


class Journal(Struct, frozen=True, kw_only=True):
    """What is left to do once the files are staged. It names nothing that is being erased."""

    project_directory: str  # relative to the store root
    extractions_directory: str  # likewise
    tables: list[str]
    rewritten: dict[str, list[str]]  # each changed run or snapshot, and the files that it keeps
    kept_queries: list[str]
    entry: Link = Link(0, "")


def stage_file(root: Path, path: str, content: bytes) -> None:
    disk.write_file(staged_path(root, path), content)


def staged_path(root: Path, path: str) -> Path:
    staged = root / erasure_files.STAGED / path
    disk.make_directories(staged.parent)
    return staged


def discard_staged(root: Path) -> None:
    if (root / erasure_files.STAGED).exists():
        shutil.rmtree(root / erasure_files.STAGED)
    for directory in (root, root / erasure_files.DIRECTORY):
        for draft in directory.glob(".*.draft"):
            draft.unlink()


def publish(
    root: Path,
    journal: Journal,
    chain: AuditChain,
    attributes: Mapping[str, object],
    frontier_at: Callable[[Link], Record],
) -> Record:
    records = []

    def prepare(entry: Link) -> None:
        records.append(frontier_at(entry))
        stage_file(root, erasure_files.KEPT_FRONTIER, encode_record(records[0]))
        prepared = msgspec.structs.replace(journal, entry=entry)
        disk.write_file(root / erasure_files.PREPARED, encode_record(prepared))
        # spec: disclosure.erase.atomic-publication
        disk.write_file(root / erasure_files.FRONTIER, encode_record(records[0]))

    with disk.locked(root / erasure_files.PUBLICATION_LOCK):
        try:
            chain.append_prepared(attributes, prepare)
        finally:
            settle(root)
    return records[0]


def settle(root: Path) -> None:
    """Finish a committed erasure, or undo one that is not. The publication lock is held."""
    if journal := _read_journal(root / erasure_files.PREPARED):
        if _audit_files(root, journal).holds(journal.entry):
            (root / erasure_files.PREPARED).replace(root / erasure_files.COMMITTED)
        else:
            restore_frontier(root)
            (root / erasure_files.PREPARED).unlink()
        disk.sync(root / erasure_files.DIRECTORY)
    if journal := _read_journal(root / erasure_files.COMMITTED):
        _apply(root, journal)
        (root / erasure_files.COMMITTED).unlink()
        disk.sync(root / erasure_files.DIRECTORY)


def restore_frontier(root: Path) -> None:
    """Publish the frontier that the tables stand at."""
    if (kept := erasure_files.content_of(root / erasure_files.KEPT_FRONTIER)) is not None:
        disk.write_file(root / erasure_files.FRONTIER, kept)
    else:
        (root / erasure_files.FRONTIER).unlink(missing_ok=True)
        disk.sync(root)


def _read_journal(path: Path) -> Journal | None:
    content = erasure_files.content_of(path)
    try:
        return None if content is None else msgspec.json.decode(content, type=Journal)
    except msgspec.DecodeError:
        raise incomplete(f"the erasure's journal, {path.name}, is damaged") from None


def _audit_files(root: Path, journal: Journal) -> AuditFiles:
    return AuditFiles(Path(os.path.normpath(root / journal.project_directory)))


def _apply(root: Path, journal: Journal) -> None:
    staged = root / erasure_files.STAGED
    # Parts go in before the manifests that name them.
    for path in sorted(staged.rglob("*"), key=lambda path: path.name == layout.MANIFEST):
        if path.is_file():
            place = root / path.relative_to(staged)
            path.replace(place)
            disk.sync(place.parent)
    for table in journal.tables:
        with disk.publishing(root / layout.table_directory(table) / layout.GENERATION):
            pass
    for directory, kept in journal.rewritten.items():
        # spec: disclosure.erase.physical-removal
        _remove_all_but(root / directory, {root / directory / name for name in kept})
    keep_only(_audit_files(root, journal), journal.kept_queries)
    # A cached answer of the model can quote any row of its batch.
    # spec: disclosure.erase.cascade
    shutil.rmtree(root / journal.extractions_directory, ignore_errors=True)
    shutil.rmtree(staged, ignore_errors=True)


def _remove_all_but(directory: Path, kept: set[Path]) -> None:
    """Folders go too, since a partition's is named after a value."""
    for path in list(directory.iterdir()):
        if path.is_dir():
            _remove_all_but(path, kept)
            if not any(path.iterdir()):
                path.rmdir()
        elif path not in kept:
            path.unlink()
    disk.sync(directory)


def settle_if_needed(root: Path) -> None:
    """Wait for an erasure that is being published, or deal with one whose process died."""
    if erasure_files.is_unsettled(root):
        with disk.locked(root / erasure_files.PUBLICATION_LOCK):
            settle(root)
