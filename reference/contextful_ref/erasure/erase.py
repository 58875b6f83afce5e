"""One erasure, from its request to its frontier."""

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import msgspec

from contextful_ref.audit.chain import AuditChain
from contextful_ref.audit.entries import Link
from contextful_ref.audit.files import AuditFiles
from contextful_ref.audit.reads import caller_attributes
from contextful_ref.audit.signing import Signer
from contextful_ref.audit.verify import verify_chain
from contextful_ref.authority.credential import Credential
from contextful_ref.base.clock import format_instant
from contextful_ref.base.errors import Refusal
from contextful_ref.erasure.builds import derived_builds
from contextful_ref.erasure.cascade import cascade
from contextful_ref.erasure.erasure_set import ErasureSet, extended_index
from contextful_ref.erasure.rewrite import Rewriter
from contextful_ref.erasure.selectors import Selection, unsupported
from contextful_ref.erasure.traces import ErasedValues, sweep_leftovers
from contextful_ref.frontier import publication
from contextful_ref.frontier.exclusion import erasing
from contextful_ref.frontier.publication import Journal
from contextful_ref.frontier.record import Record, digest
from contextful_ref.frontier.verification import verified_frontier, verified_index
from contextful_ref.manifest.project import Project
from contextful_ref.store import erasure_files
from contextful_ref.store.engine import workspace
from contextful_ref.store.identity import store_identity
from contextful_ref.store.state import Store


class Erased(NamedTuple):
    frontier: Record
    emptied_builds: dict[str, list[str]]


@dataclass(frozen=True)
class _Staged:
    journal: Journal
    counts: dict[str, int]
    index_digest: str
    emptied_builds: dict[str, list[str]]


def erase(
    project: Project,
    select: Callable[[Store], Selection],
    credential: Credential | None,
    signer: Signer,
) -> Erased:
    """Erase under `credential`, or as the owner if that is None."""
    root = _existing_root(project)
    with erasing(root):
        publication.discard_staged(root)
        store = Store(root)
        # Chosen under the lock, so that no table can appear between the choice and the erasure.
        selection = select(store)
        try:
            staged = _stage(project, store, selection, credential, signer)
            frontier = _commit(project, selection, staged, credential, signer)
            return Erased(frontier, staged.emptied_builds)
        finally:
            if not erasure_files.is_unsettled(root):
                publication.discard_staged(root)


def recover(project: Project, pins: str | None) -> Record | None:
    """Leave nothing half published, and give the frontier that then stands."""
    root = _existing_root(project)
    with erasing(root):
        publication.discard_staged(root)
        if (kept := erasure_files.content_of(root / erasure_files.KEPT_FRONTIER)) is not None:
            verified_index(root, kept, pins)
            # spec: disclosure.erase.recovery
            publication.restore_frontier(root)
        content = verified_frontier(root, pins).content
    return None if content is None else msgspec.json.decode(content, type=Record)


def _existing_root(project: Project) -> Path:
    if not project.store_root.is_dir():
        raise unsupported(f"there is no store at {project.store_root}")
    return project.store_root


def _check_granted(credential: Credential | None, tables: Iterable[str]) -> None:
    if credential is None:
        return
    for table in tables:
        grants = credential.covering("forget", table)
        # spec: disclosure.erase.privilege
        if not grants:
            raise Refusal("ErasureUngranted", f"the credential may not `forget` in `{table}`")
        # spec: disclosure.erase.unsupported-scope
        if credential.horizon is not None or all(grant.tenant for grant in grants):
            raise unsupported("a `forget` grant with a tenant scope or a horizon erases nothing")


def _stage(
    project: Project,
    store: Store,
    selection: Selection,
    credential: Credential | None,
    signer: Signer,
) -> _Staged:
    _check_granted(credential, selection.tables)
    earlier = verified_frontier(store.root, ",".join(map(str, signer.pins)))
    with workspace() as engine:
        erasure = ErasureSet(engine, store, project)
        for match in selection.matches:
            erasure.add_match(match)
        cascade(erasure)
        erased = erasure.counts()
        _check_granted(credential, erased)
        counts = dict.fromkeys(selection.tables, 0) | erased

        sweep_leftovers(store, project.directory)
        rewriter, values = Rewriter(erasure), ErasedValues(erasure, selection)
        for table in erased:
            rewriter.remove_rows(table)
        for table in counts:
            values.stage_ledgers(table)
        emptied: dict[str, list[str]] = {}
        for build in derived_builds(store, counts, erasure.first_commits()):
            rewriter.empty_build(build)
            emptied.setdefault(build.table, []).append(build.snapshot_id)
        journal = Journal(
            project_directory=os.path.relpath(project.directory, store.root),
            extractions_directory=os.path.relpath(project.extractions_directory, store.root),
            tables=sorted({*erased, *emptied}),
            rewritten=rewriter.rewritten,
            kept_queries=values.queries_to_keep(AuditFiles(project.directory), {*counts, *emptied}),
        )
        # spec: read.reference.erased-verdict
        index = msgspec.json.encode(extended_index(earlier.index, erasure.ranges()))
    publication.stage_file(store.root, erasure_files.INDEX, index)
    return _Staged(journal, dict(sorted(counts.items())), digest(index), emptied)


def _commit(
    project: Project,
    selection: Selection,
    staged: _Staged,
    credential: Credential | None,
    signer: Signer,
) -> Record:
    record = Record(
        store_id=store_identity(project.store_root),
        transaction_id=str(uuid4()),
        subject_hash=selection.subject_hash,
        executed_at=format_instant(time.time_ns()),
        tables=tuple(staged.counts),
        affected_counts=staged.counts,
        audit_seq=0,
        audit_hash="",
        index_digest=staged.index_digest,
    )
    # spec: disclosure.erase.row-free-audit
    attributes: dict[str, object] = {
        "contextful.tool": "context.erase",
        # spec: disclosure.record.erasures-view
        "contextful.erasure.transaction_id": record.transaction_id,
        # spec: disclosure.record.erasures-view
        "contextful.erasure.subject_hash": record.subject_hash,
        "contextful.erasure.affected_counts": record.affected_counts,
        "contextful.erasure.executed_at": record.executed_at,
        "contextful.erasure.emptied_builds": staged.emptied_builds,
    }
    if credential is not None:
        credential.recheck()
        attributes |= caller_attributes(credential)

    def frontier_at(entry: Link) -> Record:
        placed = msgspec.structs.replace(record, audit_seq=entry.seq, audit_hash=entry.entry_hash)
        return placed.signed(signer)

    audit = AuditFiles(project.directory)
    # A first signature vouches for every entry, so a broken chain gets none.
    if not audit.is_unstarted() and audit.read_tip().signature is None:
        verify_chain(audit)
    chain = AuditChain(project.directory, signer, anchor=True)
    return publication.publish(project.store_root, staged.journal, chain, attributes, frontier_at)
