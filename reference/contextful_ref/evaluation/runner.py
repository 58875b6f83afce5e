"""Lands a collection in a scratch store, and rates each way of ranking it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from contextful_ref.audit.chain import AuditChain
from contextful_ref.authority.credential import Credential, Subject
from contextful_ref.authority.grant import Grant
from contextful_ref.base.arrays import Scores
from contextful_ref.base.clock import DAY
from contextful_ref.base.errors import ContextfulError
from contextful_ref.evaluation.collection import Document, Query
from contextful_ref.evaluation.measures import DEPTH, Measures, mean, measure
from contextful_ref.inference.embedders import embed
from contextful_ref.inference.rerank import Reranker
from contextful_ref.ingest.embedding import with_vectors
from contextful_ref.ingest.fold import run_pass
from contextful_ref.ingest.land import Landing, land
from contextful_ref.manifest.blocks import Embed, Index, Manifest, Retrieve, Table
from contextful_ref.manifest.project import MANIFEST_NAME, Project
from contextful_ref.read.bounds import Bounds
from contextful_ref.read.ceilings import Declared
from contextful_ref.read.interruption import Interruption
from contextful_ref.read.reader import Reader
from contextful_ref.retrieval.ranking import Calibration, reciprocal_rank
from contextful_ref.retrieval.search import Retriever
from contextful_ref.store.identity import store_identity
from contextful_ref.store.state import Store
from contextful_ref.tools.retrieve import retrieve

_NAME = "evaluation"
_TEXT = ("title", "text")


@dataclass(frozen=True)
class Leg:
    """One way of ranking, as a call of the real retrieval path."""

    arguments: dict[str, Any] = field(default_factory=dict)
    calibration: Calibration = reciprocal_rank


def min_max(scores: Scores) -> Scores:
    spread = np.ptp(scores) if len(scores) else 0
    return (scores - scores.min()) / spread if spread else np.ones(len(scores))


CALIBRATIONS: dict[str, Calibration] = {"reciprocal-rank": reciprocal_rank, "min-max": min_max}

# spec: read.rank.tracked-measures
LEGS = {
    # An empty vector has no cosine with any row.
    "lexical": Leg({"query_embedding": []}),
    # No row reaches this floor, so only a positive cosine admits one.
    "vector": Leg({"min_score": 2**31}, np.zeros_like),
    "hybrid": Leg(),
}


def calibrated(name: str) -> dict[str, Leg]:
    """The challengers of the legs on which a calibration bears."""
    return {
        leg: replace(LEGS[leg], calibration=CALIBRATIONS[name]) for leg in ("lexical", "hybrid")
    }


def reranked(name: str) -> dict[str, Leg]:
    return {"hybrid": Leg({"rerank_with": name})}


@dataclass(frozen=True)
class _ScratchProject(Project):
    """Finds models and paces the endpoint as the real project does, but has its own store."""

    scratch: Path
    declared: Manifest

    @cached_property
    def store_root(self) -> Path:
        return self.scratch / "store"

    @cached_property
    def manifest(self) -> Manifest:
        return self.declared


class Evaluation:
    def __init__(
        self, scratch: Path, declaration: Path | None, embedder: str, reranker: str | None
    ) -> None:
        """Each model is tried at once, so that a faulty one fails before the corpus is embedded."""
        if declaration is None:
            declaration = scratch / MANIFEST_NAME
            declaration.touch()
        real = Project(_NAME, declaration.resolve().parent, declaration)
        if (model := real.manifest.embedders.get(embedder)) is None:
            raise ContextfulError(f"no embedder `{embedder}` is declared")
        if reranker is not None:
            Reranker(real, reranker, None).scores(_NAME, [_NAME])
        dimensions = embed(real, model, model.model, [_NAME]).shape[1]
        self._table = Table(
            _NAME,
            primary_key=("id",),
            columns={"embedding": f"float32[{dimensions}]"},
            embed=Embed(_TEXT, embedder),
            retrieve=Retrieve(_TEXT),
            indexes=(
                *(Index("fulltext", column) for column in _TEXT),
                Index("vector", "embedding", model=model.model, dim=dimensions),
            ),
        )
        manifest = Manifest(
            tables={_NAME: self._table},
            inference=real.manifest.inference,
            embedders={embedder: msgspec.structs.replace(model, checkpoints=())},
            rerankers=real.manifest.rerankers,
        )
        self._project = _ScratchProject(_NAME, real.directory, declaration, scratch, manifest)
        grant = Grant(actions=("read",), tables=(_NAME,))
        subject = Subject(zone="local:device")
        self._credential = Credential(_NAME, subject, (grant,), time.time_ns() + 365 * DAY)

    def land(self, documents: Sequence[Document]) -> None:
        project, rows = self._project, self._project.scratch / "documents.jsonl"
        with rows.open("wb") as file:
            file.writelines(msgspec.json.encode(each._asdict()) + b"\n" for each in documents)
        store_identity(project.store_root)
        store, prepare = Store(project.store_root), partial(with_vectors, project, self._table)
        landing = Landing(
            rows=rows,
            run_id=_NAME,
            node_id=_NAME,
            site_id=_NAME,
            clock=time.time_ns,
            prepare=prepare,
        )
        land(store, self._table, landing)
        run_pass(store, self._table, time.time_ns(), only_if_due=False)

    def rate(self, leg: Leg, queries: Sequence[Query]) -> Measures:
        return mean([measure(self._ask(leg, query), query.grades) for query in queries])

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self._project, AuditChain(self._project.scratch))

    def _ask(self, leg: Leg, query: Query) -> list[str]:
        # R-precision looks as deep as the query has relevant documents.
        depth = Declared(max_rows=max(DEPTH, len(query.grades)))
        reader = self._reader
        session = reader.session(self._credential, Bounds(), depth, Interruption())
        retriever = Retriever(self._project, reader.sidecars, reader.row_cache, leg.calibration)
        result = retrieve(session, {"query": query.text, **leg.arguments}, retriever).result
        answer = msgspec.json.decode(result.payload)
        return [row[answer["columns"].index("_row")]["id"] for row in answer["rows"]]
