"""One table's part in a ranked read: its window, what its sidecars add, and how well they match."""

import math
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from contextful_ref.base.arrays import Marks, Positions, Scores, Vectors, best, distinct
from contextful_ref.base.clock import DAY, MICROSECOND, ceil_microseconds
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.quoting import identifier
from contextful_ref.manifest.index_rules import id_column
from contextful_ref.manifest.memory import CLAIMS
from contextful_ref.memory.evidence import Gate
from contextful_ref.memory.tables import Record
from contextful_ref.read.ceilings import Ceilings
from contextful_ref.read.relation import Relation
from contextful_ref.read.row_cache import RowCache, Rows, Source
from contextful_ref.read.session import Session
from contextful_ref.read.sidecars import Opened, Sidecars
from contextful_ref.retrieval.matching import Matcher
from contextful_ref.retrieval.memory_arms import STAMPS, LiveClaims
from contextful_ref.retrieval.question import Question, conditions_sql
from contextful_ref.retrieval.ranking import Candidates
from contextful_ref.retrieval.roles import roles_of
from contextful_ref.retrieval.row_set import KEY, Joined, RowSet, Selection, commit_seq_of
from contextful_ref.sidecars.fulltext import FullText
from contextful_ref.sidecars.vectors import VectorIndex

# spec: read.retrieve.adaptive-over-fetch
MAX_ROUNDS = 4
# spec: read.retrieve.sidecar-oversampling
_SMALLEST_PROBE = 64
_OVERSAMPLING = 4
# Rows that landed since the fold are in no sidecar; this many of them are compared directly.
_MAX_UNFOLDED = 10_000


class Arm:
    def __init__(
        self,
        session: Session,
        relation: Relation,
        limits: Ceilings,
        question: Question,
        gate: Gate,
        sidecars: Sidecars,
        row_cache: RowCache,
    ) -> None:
        self.relation = relation
        self.roles = session.cached("roles", [relation], lambda: roles_of(relation))
        embed, horizon = relation.stored.table.embed, session.bounds.horizon
        self.embedder = session.manifest.embedders[embed.with_] if embed else None
        self.checkpoint = None
        # spec: read.horizon.embedder-route
        if self.embedder and self.embedder.checkpoints and horizon is not None:
            self.checkpoint = self.embedder.checkpoint_before(horizon)
            own = self.checkpoint.column if self.checkpoint else None
            self.roles = replace(self.roles, vector=own if own in self.roles.visible else None)
        self.underfilled = False
        self._session, self._limits, self._question = session, limits, question
        self._sidecars, self._row_cache = sidecars, row_cache
        # spec: read.horizon.local-rank
        self._view = relation.with_stamps()
        if not set(STAMPS).isdisjoint(relation.restriction.masked):
            raise ContextfulError(f"`{relation.name}` masks an engine column that ranking needs")
        condition = conditions_sql(question.conditions, self.roles.visible)
        self._condition = condition or "false"
        self.claims = None
        declared = session.manifest.memory.get(relation.name)
        # spec: read.recall.ranked-arm
        if declared is not None and declared.shape == CLAIMS:
            self.claims = LiveClaims(declared, question.anchor, gate)
            self._condition = self.claims.choose(
                session, relation, limits, self._condition, question.window
            )
        self._row_set = self._scanned()
        self._selection = self._selected()

    def candidates(self, number: int, vector: Vectors | None) -> Candidates:
        """The arm's candidates, as arm `number`, compared with a unit `vector` if there is one."""
        row_set, question = self._row_set, self._question
        matcher = Matcher(row_set, self.roles, question.tokens, vector, self._scan)
        # spec: read.retrieve.gain-never-loss
        window = self._selection.places[: question.window]
        # spec: read.retrieve.sidecar-generates-candidates
        places = distinct(np.concatenate([window, *self._probes(matcher, vector)]))
        frequencies, length = matcher.lexical(places)
        published = row_set.published[places]
        return Candidates(
            arm=np.full(len(places), number),
            place=places,
            frequencies=frequencies,
            tokens_matched=(frequencies > 0).sum(axis=1),
            length=length,
            has_text=np.full(len(places), not self.roles.scores_null),
            # spec: read.rank.caller-embedding
            cosine=matcher.cosines(places),
            is_latest_copy=row_set.is_latest_copy[places],
            in_window=self._in_window(published),
            instant=np.where(np.isfinite(published), published, row_set.ingested[places]),
            identifier_rank=row_set.identifier_rank[places],
        )

    def cells(self, places: Positions, columns: list[str]) -> dict[int, dict[str, Any]]:
        """Read chosen rows through the caller's relation, by their places."""
        rows = self._cached_rows(places, columns)
        if rows is None:
            rows = self._rows(columns, self._row_set.rows_condition(places))
        return {place: dict(zip(columns, row, strict=True)) for place, row in rows.items()}

    def _cached_rows(self, places: Positions, columns: list[str]) -> Rows | None:
        row_set = self._row_set
        # A call with a deadline must not pay for copying rows that it did not ask for.
        if not row_set.joined or self._limits.duration_ms is not None:
            return None
        source = Source(
            len(row_set),
            len(columns),
            lambda: self._text_bytes(columns),
            lambda: (self._rows(columns, each) for each in row_set.batches()),
        )
        # A row set is made from one relation, so its rows are never stale or another caller's.
        return self._row_cache.get((weakref.ref(row_set), *columns), source, places.tolist())

    def _rows(self, columns: list[str], chosen: str) -> Rows:
        cells = ", ".join([KEY, *map(identifier, columns)])
        sql = f"SELECT {cells} FROM {identifier(self.relation.name)} WHERE {chosen}"
        # spec: authority.compose.vector-arm
        fetched = self._session.fetch(sql, [self._view], self._limits._replace(rows=None))
        places = self._row_set.places(np.array([int(row[0]) for row in fetched.rows], np.int64))
        return {at: row for at, (_, *row) in zip(places.tolist(), fetched.rows, strict=True)}

    def _text_bytes(self, columns: list[str]) -> int:
        text = f"concat({', '.join(f'{identifier(name)}::TEXT' for name in columns)})"
        sql = f"SELECT coalesce(sum(strlen({text})), 0) FROM {identifier(self.relation.name)}"
        return int(self._scan(sql)[0][0])

    def keys(self, places: Positions) -> Positions:
        return self._row_set.keys[places]

    def claim_at(self, place: int) -> Record | None:
        return self.claims.by_key[self._row_set.keys.item(place)] if self.claims else None

    def date_basis(self, place: int) -> str:
        published = self._row_set.published.item(place)
        # spec: read.rank.window-anchor-tolerance
        if math.isfinite(published):
            return self.roles.publication
        return "null" if math.isnan(published) else "uncastable"

    def check_model(self, model: str) -> None:
        """Vectors of different models share no space, so their cosine would be noise."""
        row_set, name = self._row_set, identifier(self.relation.name)
        if row_set.models is None:
            named = "embedding_model" in self.roles.visible
            sql = f"SELECT DISTINCT embedding_model::TEXT FROM {name} WHERE embedding_model NOTNULL"
            is_open = named and self.roles.vector and "embedding_model" not in self.roles.altered
            row_set.models = set(self._scan(sql)[0]) if is_open else set()
        stored = {self.checkpoint.model} if self.checkpoint else row_set.models
        # spec: read.embed.query-model
        if len(self._selection.places) and (others := stored - {model}):
            raise Refusal(
                "ReadEmbeddingModelMismatch",
                f"the query's model is `{model}`, but `{self.relation.name}` has `{min(others)}`",
            )

    def _scan(self, sql: str) -> list[Any]:
        with self._session.connection([self._view], self._limits) as connection:
            return connection.arrays(sql)

    def _scanned(self) -> RowSet:
        relation, sidecars = self.relation, list(self._usable_sidecars())
        narrowed_to = None if sidecars else (self._condition, self._question.window)
        return self._session.cached(
            ("row set", narrowed_to, self.roles.vector),
            [relation],
            lambda: RowSet(relation, self.roles, sidecars, self._scan, narrowed_to),
        )

    def _usable_sidecars(self) -> Iterator[Opened]:
        stored, roles = self.relation.stored, self.roles
        snapshot, visible = stored.files.snapshot, roles.visible
        for index in stored.table.indexes if snapshot else ():
            needed = {index.column, id_column(stored.table)}
            serves = index.column == roles.vector or (index.kind == "fulltext" and roles.scored)
            # An index knows stored values, so its hits would tell what a mask hides.
            # spec: read.retrieve.sidecar-falls-back
            if snapshot and serves and needed <= visible and roles.altered.isdisjoint(needed):
                opened = self._sidecars.get(stored.table, snapshot, index)
                if opened is not None:
                    yield opened

    def _selected(self) -> Selection:
        if self._condition == "true" or not self._row_set.joined or not len(self._row_set):
            return self._row_set.whole
        return self._row_set.select(self._condition, self._scan)

    def _probes(self, matcher: Matcher, vector: Vectors | None) -> Iterator[Positions]:
        size = max(_OVERSAMPLING * self._question.limit, _SMALLEST_PROBE)
        # spec: read.retrieve.filter-matches-nothing
        for joined in self._row_set.joined if len(self._selection.places) else ():
            content = joined.sidecar.content
            if isinstance(content, FullText) and self._question.tokens:
                yield self._probe_text(joined, content, size)
                if len(unfolded := self._unfolded()):
                    matched = np.count_nonzero(matcher.lexical(unfolded)[0], axis=1)
                    yield _best_matches(unfolded, matched, size)
            if vector is None or len(vector) != content.index.dim:
                continue
            if isinstance(content, VectorIndex):
                yield self._probe_vectors(joined, content, vector, size)
                if len(unfolded := self._unfolded()):
                    yield _best_matches(unfolded, matcher.cosines(unfolded), size)

    def _unfolded(self) -> Positions:
        files = self.relation.stored.files
        if not (files.runs and files.snapshot):
            return np.arange(0)
        places = self._selection.places
        later = places[commit_seq_of(self._row_set.keys[places]) > files.snapshot.commit_seq]
        return later[:_MAX_UNFOLDED]

    def _probe_text(self, joined: Joined, postings: FullText, size: int) -> Positions:
        bound = self._session.bounds.available_as_of
        # spec: read.horizon.rank-statistics
        known = joined.sidecar.known_by(bound.last if bound else None)
        # Rows that the caller sees but has filtered out need take up no place in a round.
        filtered_out = None
        if self._selection is not self._row_set.whole:
            _, admitted = self._selection.entries(joined)
            filtered_out = (joined.place_of >= 0) & ~admitted
        # spec: read.retrieve.sidecar-oversampling
        size *= _OVERSAMPLING if self.relation.restriction.hides_rows else 1
        tokens = self._question.tokens
        return self._rounds(joined, lambda n: postings.search(tokens, known, n, filtered_out), size)

    def _probe_vectors(
        self, joined: Joined, graph: VectorIndex, vector: Vectors, size: int
    ) -> Positions:
        relation = self.relation
        narrowed = relation.restriction.hides_rows or relation.timeline.conditions
        # spec: read.retrieve.filtered-traversal
        if narrowed or self._selection is not self._row_set.whole:
            entries, admitted = self._selection.entries(joined)
            return joined.place_of[graph.nearest_among(vector, size, entries, admitted)]
        return self._rounds(joined, lambda count: graph.nearest(vector, count), size)

    def _rounds(self, joined: Joined, probe: Callable[[int], Positions], size: int) -> Positions:
        """Probe an index that knows nothing of the caller, doubling while too few hits are read."""
        for _ in range(MAX_ROUNDS):
            hits = joined.place_of[probe(size)]
            # spec: read.retrieve.stale-hit-dropped
            readable = hits[hits >= 0]
            if len(readable) >= self._question.limit or len(hits) < size:
                return readable
            # spec: read.retrieve.adaptive-over-fetch
            size *= 2
        # spec: read.retrieve.under-fill-reported
        self.underfilled = True
        return readable

    def _in_window(self, published: Scores) -> Marks:
        question = self._question
        # spec: read.retrieve.since
        if question.since is None:
            return np.ones(len(published), np.bool_)
        # spec: read.rank.window-anchor-tolerance
        latest = (question.anchor + DAY) // MICROSECOND
        # spec: read.retrieve.since
        return np.asarray((published >= ceil_microseconds(question.since)) & (published <= latest))


def _best_matches(places: Positions, scores: Scores, size: int) -> Positions:
    is_match = scores > 0
    return places[is_match][best(scores[is_match], size)]
