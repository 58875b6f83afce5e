"""A pass: new source rows go to the model in batches, and each batch commits before the next."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

import msgspec

from contextful_ref.base import disk
from contextful_ref.base.clock import format_instant
from contextful_ref.base.errors import Refusal
from contextful_ref.manifest.memory import CLAIMS, DEAD_LETTER_SUFFIX, EDGES, ENTITIES
from contextful_ref.memory import citing
from contextful_ref.memory.batches import Batch, PassCursor, batched, source_rows
from contextful_ref.memory.claim_writes import PendingClaims, check_storable, dead_letter
from contextful_ref.memory.claims import StatedClaim, evidence_cell
from contextful_ref.memory.entities import Directory, Entity, directory_of
from contextful_ref.memory.extraction import Answer, CandidateEdge, Chat, Exhausted, Extractor
from contextful_ref.memory.tables import Record, Statements, among, tables_of_shape
from contextful_ref.memory.writer import Writer, now
from contextful_ref.read import guard


@dataclass
class Report:
    runs: dict[str, None] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    """Why candidates became dead letters."""


class Pass:
    def __init__(self, writer: Writer, source: str, target: str, chat: Chat, model: str) -> None:
        writer.require_shape(target, CLAIMS)
        writer.require("write", target)
        writer.require("read", source)
        self._writer, self._source, self._target = writer, source, target
        cache = writer.project.extractions_directory
        self._extractor = Extractor(chat, model, sorted(writer.manifest.relations), cache)
        self._edges_table = next(iter(tables_of_shape(writer.manifest, EDGES)), None)
        self.report = Report()

    def run(self) -> Report:
        writer = self._writer
        with disk.locked(writer.state_path(self._source, self._target, suffix=".pass")):
            if (source := writer.relation(self._source)) is None:
                raise guard.unknown_relation(self._source)
            cursor = PassCursor(writer, self._source, self._target)
            rows = source_rows(writer, source, cursor)
            # spec: read.respond.engine-composed-ceiling
            ceiling = writer.session.ceilings([source.stored], face=False).rows
            for batch in batched(islice(rows, ceiling.value if ceiling else None)):
                self._take(batch)
                # spec: read.synthesize.pass-cursor
                cursor.advance(batch)
            # Rows that a ceiling left, or a zone withheld, wait for the next pass.
            if next(rows, None) is None and not source.restriction.excluded:
                cursor.finish(source.stored.state.commit_seq)
        return self.report

    def _take(self, batch: Batch) -> None:
        writer, extractor = self._writer, self._extractor
        gleanings = writer.manifest.memory[self._target].gleanings
        try:
            first, gleaned = extractor.extract(batch.prompt, gleanings)
        except Exhausted as failure:
            letter = self._letter("extract", failure, failure.response, batch)
            letter["detail"] = failure.reason
            with writer.locked(self._target):
                # spec: read.synthesize.dead-letter
                writer.commit(self._target + DEAD_LETTER_SUFFIX, [letter], batch.taint)
            raise
        with writer.locked(self._target):
            extractor.remember()
            self._commit(batch, first, gleaned)
        self.report.runs.update(dict.fromkeys(each.run for each in batch.citations))
        self.report.counts["truncated"] += sum(row.is_cut for row in batch.rows)

    def _commit(self, batch: Batch, first: Answer, gleaned: Answer) -> None:
        directory, at, counts = self._directory(), now(), self.report.counts
        resolved, edges, letters = [], [], []
        for answer in (first, gleaned):
            candidates: list[StatedClaim | CandidateEdge] = [*answer.claims, *answer.edges]
            for candidate in candidates:
                try:
                    if isinstance(candidate, CandidateEdge):
                        edges.append(self._edge(directory, candidate))
                    else:
                        resolved.append((_resolved(directory, candidate), answer is gleaned))
                except Refusal as refusal:
                    text = msgspec.json.encode(candidate).decode()
                    letters.append(self._letter("resolve", refusal, text, batch))
                    self.report.reasons[refusal.identifier] += 1

        pending = PendingClaims(self._writer, self._target, [claim for claim, _ in resolved])
        pending.letters += letters
        for claim, is_gleaned in resolved:
            revision = pending.add(claim, at, direct=False, gleaned=is_gleaned)
            counts["landed" if revision.landed else "restated"] += 1
            counts["retired"] += len(revision.retired)
        counts["dead-lettered"] += len(letters)
        # Should the pass die between these commits, its retry restates what is already stored.
        self._commit_edges(edges, batch, at)
        pending.commit(batch.taint)

    def _directory(self) -> Directory:
        writer = self._writer
        name = next(iter(tables_of_shape(writer.manifest, ENTITIES)), None)
        if name is None or (entities := writer.relation(name)) is None:
            return Directory()
        limits = writer.session.ceilings([entities.stored])
        return directory_of(Statements(writer.session, limits), entities)

    def _edge(self, directory: Directory, edge: CandidateEdge) -> Record:
        # spec: read.declare.undeclared-relation
        if edge.rel_type not in self._writer.manifest.relations:
            raise Refusal("MemoryUndeclaredRelation", f"`{edge.rel_type}` is not declared")
        ends = []
        for mention in (edge.source, edge.target):
            # spec: read.resolve-entity.edge-endpoint
            if (entity := _entity(directory, mention)) is None:
                raise Refusal("MemoryEdgeEndpointUnresolved", f"`{mention}` is no known entity")
            ends.append(entity.entity_id)
        if self._edges_table is not None:
            self._writer.require("write", self._edges_table)
        digest = hashlib.sha256(msgspec.json.encode([edge.rel_type, *ends])).hexdigest()
        return {
            "edge_id": f"e-{digest[:24]}",
            "rel_type": edge.rel_type,
            "source_id": ends[0],
            "target_id": ends[1],
        }

    def _commit_edges(self, edges: list[Record], batch: Batch, at: int) -> None:
        writer, table = self._writer, self._edges_table
        if table is None or not edges:
            return
        stored = writer.stored(table, among("source_id", {edge["source_id"] for edge in edges}))
        current = {row["edge_id"]: row for row in stored if row.get("valid_to") is None}
        # The model names no rows for an edge, so it rests on the whole batch.
        cited = citing.stamped(batch.citations, citing.sources(writer, batch.citations))
        instant = format_instant(at)
        fresh = {"evidence": evidence_cell(cited), "valid_from": instant, "valid_to": None}
        changed = {}
        for edge in (each for each in edges if each["edge_id"] not in current):
            # spec: read.declare.relation-traits
            if writer.manifest.relations[edge["rel_type"]].cardinality == "one":
                for edge_id, row in list(current.items()):
                    if (row["source_id"], row["rel_type"]) == (edge["source_id"], edge["rel_type"]):
                        changed[edge_id] = current.pop(edge_id) | {"valid_to": instant}
            changed[edge["edge_id"]] = current[edge["edge_id"]] = edge | fresh
        # spec: read.synthesize.stored-edges
        writer.commit(table, list(changed.values()), batch.taint)

    def _letter(self, stage: str, refusal: Refusal, response: str, batch: Batch) -> Record:
        template = self._extractor.template_hash
        return dead_letter(
            stage, refusal.identifier, refusal.detail, response, batch.citations, template
        )


def _entity(directory: Directory, mention: str) -> Entity | None:
    matches = directory.matches(mention)
    # spec: read.resolve-entity.ambiguous-mention
    if len(matches) > 1:
        ids = ", ".join(sorted(each.entity_id for each in matches))
        raise Refusal("MemoryEntityAmbiguous", f"`{mention}` fits {ids}")
    return matches[0] if matches else None


def _resolved(directory: Directory, claim: StatedClaim) -> StatedClaim:
    check_storable(claim)
    entity = _entity(directory, claim.subject)
    # spec: read.resolve-entity.canonical-subject
    return msgspec.structs.replace(claim, subject=entity.name) if entity and entity.name else claim
