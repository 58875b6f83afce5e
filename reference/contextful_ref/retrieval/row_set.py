"""What a caller's relation yields, as arrays: one scan that later calls reuse while it holds.

The row set decides which rows exist for the caller. A sidecar's entry counts only where the row set
has joined it to such a row.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from contextful_ref.base.arrays import Marks, Positions, Scores, Vectors, unit
from contextful_ref.base.lru import Lru
from contextful_ref.base.quoting import identifier
from contextful_ref.base.words import Terms, terms, words
from contextful_ref.ingest.intake.values import DATE_PATTERN, RFC_3339, matches
from contextful_ref.manifest.index_rules import id_column
from contextful_ref.read.relation import Relation
from contextful_ref.read.sidecars import Opened
from contextful_ref.retrieval.roles import Roles

Scan = Callable[[str], list[NDArray[Any]]]

# A row's commit and its place in it, as one integer.
_ROW_SEQ_BITS = 40
KEY = f"(_commit_seq << {_ROW_SEQ_BITS} | _row_seq)"
_DOCUMENTS_KEPT = 20_000
_FILTERS_KEPT = 32
_ROWS_IN_A_BATCH = 100_000
# spec: read.retrieve.candidate-window
NEWEST_FIRST = "_ingested_at DESC, _run_id DESC, _row_seq DESC"


class Document(NamedTuple):
    """A row's scored text and its vector, as the relation gave them."""

    text: str
    terms: Terms
    vector: Vectors | None


class Joined(NamedTuple):
    """How a sidecar's entries and the row set's rows correspond; -1 where they do not."""

    sidecar: Opened
    entry_of: Positions
    place_of: Positions


@dataclass
class Selection:
    """The rows that pass one filter."""

    marks: Marks
    places: Positions
    by_sidecar: dict[str, tuple[Positions, Marks]] = field(default_factory=dict)

    def entries(self, joined: Joined) -> tuple[Positions, Marks]:
        """The sidecar's entries for these rows, and the same as marks over all its entries."""
        if joined.sidecar.ids_sql not in self.by_sidecar:
            # spec: read.retrieve.prescan-admits
            admitted = (joined.place_of >= 0) & np.append(self.marks, False)[joined.place_of]
            self.by_sidecar[joined.sidecar.ids_sql] = np.flatnonzero(admitted), admitted
        return self.by_sidecar[joined.sidecar.ids_sql]


class RowSet:
    """Rows are placed newest first, so an arm's window is the start of its selection."""

    def __init__(
        self,
        relation: Relation,
        roles: Roles,
        sidecars: Sequence[Opened],
        scan: Scan,
        narrowed_to: tuple[str, int] | None,
    ) -> None:
        """With no sidecar only a window can matter, and `narrowed_to` is its filter and size."""
        self._name = identifier(relation.name)
        self._roles = roles
        found = scan(_row_set_sql(relation, roles, sidecars, narrowed_to))
        self.keys: Positions = found[0]
        self.identifier_rank: Positions = found[1]
        self.is_latest_copy: Marks = found[2]
        self.ingested: Scores = found[3]
        self.published: Scores = found[4]
        """In microseconds; NaN where the cell is null, and infinite where it is no instant."""
        self.joined = [_joined(*pair) for pair in zip(sidecars, found[5:], strict=True)]
        self.models: set[str] | None = None
        self._by_key = np.argsort(self.keys)
        self._sorted_keys = self.keys[self._by_key]
        self._documents: Lru[int, Document] = Lru(_DOCUMENTS_KEPT)
        everything = np.ones(len(self.keys), np.bool_)
        self.whole = Selection(everything, np.arange(len(self.keys)))
        self._selections: Lru[str, Selection] = Lru(_FILTERS_KEPT)

    def __len__(self) -> int:
        return len(self.keys)

    def select(self, condition: str, scan: Scan) -> Selection:
        def selection() -> Selection:
            (keys,) = scan(f"SELECT {KEY} FROM {self._name} WHERE {condition}")
            marks = np.zeros(len(self), np.bool_)
            marks[self.places(keys)] = True
            return Selection(marks, np.flatnonzero(marks))

        return self._selections.get_or_make(condition, selection)

    def rows_condition(self, places: Positions) -> str:
        """SQL that picks these rows. The engine skips ahead by the plain column."""
        keys = self.keys[places]
        return f"_row_seq IN ({_listed(keys % 2**_ROW_SEQ_BITS)}) AND {KEY} IN ({_listed(keys)})"

    def batches(self) -> Iterator[str]:
        """SQL conditions that between them pick every row, a bounded number at a time."""
        for start in range(0, len(self), _ROWS_IN_A_BATCH):
            keys = self._sorted_keys[start : start + _ROWS_IN_A_BATCH]
            yield f"{KEY} BETWEEN {keys[0]} AND {keys[-1]}"

    def documents(self, places: Positions, scan: Scan) -> list[Document]:
        known = {place: self._documents.get(place) for place in places.tolist()}
        if unread := [place for place, document in known.items() if document is None]:
            for place, document in self._read_documents(np.array(unread), scan):
                known[place] = document
                self._documents.put(place, document)
        return [known[place] or _VANISHED for place in places.tolist()]

    def _read_documents(self, places: Positions, scan: Scan) -> Iterator[tuple[int, Document]]:
        roles = self._roles
        text = f"concat_ws(' ', '', {', '.join(['NULL', *map(identifier, roles.scored)])})"
        vector = f"TRY_CAST({identifier(roles.vector) if roles.vector else 'NULL'} AS FLOAT[])"
        whole = f"CASE WHEN list_count({vector}) = len({vector}) THEN {vector} END"
        keys, texts, vectors = scan(
            f"SELECT {KEY}, {text}, coalesce({whole}, []::FLOAT[]) FROM {self._name} "
            f"WHERE {self.rows_condition(places)}"
        )
        for place, body, numbers in zip(self.places(keys).tolist(), texts, vectors, strict=True):
            direction = unit(np.asarray(numbers)) if len(numbers) else None
            yield place, Document(body.lower(), terms(words(body)), direction)

    def places(self, keys: Positions) -> Positions:
        found = np.searchsorted(self._sorted_keys, keys).clip(max=len(self) - 1)
        return np.asarray(self._by_key[found])


# A row can expire between the scan and the read of its text.
_VANISHED = Document("", terms([]), None)


def commit_seq_of(keys: Positions) -> Positions:
    return keys >> _ROW_SEQ_BITS


def _listed(numbers: Positions) -> str:
    return ",".join(map(str, np.unique(numbers).tolist()))


def _joined(sidecar: Opened, entry_of: Positions) -> Joined:
    place_of = np.full(len(sidecar.available), -1)
    held = np.flatnonzero(entry_of >= 0)
    place_of[entry_of[held]] = held
    return Joined(sidecar, entry_of, place_of)


def _row_set_sql(
    relation: Relation,
    roles: Roles,
    sidecars: Sequence[Opened],
    narrowed_to: tuple[str, int] | None,
) -> str:
    is_latest = "true"
    if roles.content_hash is not None:
        hashed = identifier(roles.content_hash)
        newest = f"row_number() OVER (PARTITION BY {hashed} ORDER BY {NEWEST_FIRST}) = 1"
        # spec: read.retrieve.row-key-dedup
        is_latest = f"({hashed} IS NULL OR {newest})"
    rows = f"SELECT *, {is_latest} AS _is_latest FROM {identifier(relation.name)}"
    if narrowed_to is not None:
        condition, window = narrowed_to
        rows = f"FROM ({rows}) WHERE {condition} ORDER BY {NEWEST_FIRST} LIMIT {window}"

    snapshot, joins = relation.stored.files.snapshot, []
    for number, sidecar in enumerate(sidecars):
        key = identifier(id_column(relation.stored.table))
        # A row that landed after the fold is not the one that the entry describes.
        # spec: store.index.candidate-ids, read.retrieve.stale-hit-dropped
        same_row = (
            f"CAST(_row.{key} AS VARCHAR) = _ids{number}._id "
            f"AND _row._commit_seq <= {snapshot.commit_seq if snapshot else 0}"
        )
        ids = f"(SELECT entry AS _entry, id AS _id FROM {sidecar.ids_sql}) AS _ids{number}"
        joins.append(f"LEFT JOIN {ids} ON {same_row}")
    cells = [
        KEY,
        "row_number() OVER (ORDER BY _run_id, CAST(_row_seq AS VARCHAR))",
        "_is_latest",
        "epoch_us(_ingested_at)::DOUBLE",
        _publication_sql(relation, roles.publication),
        *(f"coalesce(_ids{number}._entry, -1)" for number in range(len(sidecars))),
    ]
    joined = f"({rows}) AS _row {' '.join(joins)}"
    return f"SELECT {', '.join(cells)} FROM {joined} ORDER BY {NEWEST_FIRST}"


def _publication_sql(relation: Relation, name: str) -> str:
    cell = identifier(name)
    instant = f"CAST({cell} AS TIMESTAMPTZ)"
    if any(column.name == name and column.type.kind == "utf8" for column in relation.columns):
        well_formed = matches(cell, f"{DATE_PATTERN}|{RFC_3339}")
        # spec: read.rank.ordering-casts-first
        instant = f"CASE WHEN {well_formed} THEN TRY_CAST(upper({cell}) AS TIMESTAMPTZ) END"
    return f"coalesce(epoch_us({instant})::DOUBLE, if({cell} IS NULL, 'nan', 'inf')::DOUBLE)"
