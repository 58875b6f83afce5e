"""How often rows hold a question's tokens, and how close their vectors are to its own.

A row that a sidecar describes is measured from the sidecar's copy, which spares reading and
splitting its text. Any other row is read through the caller's relation. Both give the same figures.
"""

from functools import reduce

import numpy as np

from contextful_ref.base.arrays import Marks, Positions, Scores, Vectors
from contextful_ref.base.words import Terms, spellings, terms
from contextful_ref.retrieval.roles import Roles
from contextful_ref.retrieval.row_set import RowSet, Scan
from contextful_ref.sidecars.fulltext import FullText
from contextful_ref.sidecars.vectors import VectorIndex

# Single precision leaves this much between vectors that are exactly perpendicular.
_DIGITS = 6


class Matcher:
    def __init__(
        self, row_set: RowSet, roles: Roles, tokens: list[str], vector: Vectors | None, scan: Scan
    ) -> None:
        self._row_set, self._roles, self._scan = row_set, roles, scan
        self._tokens, self._vector = tokens, vector
        forms = [(form, n) for n, token in enumerate(tokens) for form in spellings(token)]
        self._forms = terms([form for form, _ in forms])
        self._token_of = np.eye(len(tokens))[[n for _, n in forms]]

    def lexical(self, places: Positions) -> tuple[Scores, Scores]:
        """Each row's count of each token, and its length in words."""
        frequencies, length = np.zeros((len(places), len(self._tokens))), np.zeros(len(places))
        if not (self._tokens and self._roles.scored and len(places)):
            return frequencies, length
        copies, copied = self._text_copies(places)
        for postings, entries in copies:
            # The figures of a row with no entry are replaced below.
            counts, lengths = postings.counts(self._forms, entries)
            frequencies += counts @ self._token_of
            length += lengths
        if not copied.all():
            documents = self._row_set.documents(places[~copied], self._scan)
            lengths = np.array([len(document.terms) for document in documents])
            counts = self._count(np.concatenate([each.terms for each in documents]), lengths)
            for number, token in enumerate(self._tokens):
                # spec: read.retrieve.script-split-matching
                if not token.isascii():
                    counts[:, number] = [document.text.count(token) for document in documents]
            frequencies[~copied], length[~copied] = counts, lengths
        return frequencies, length

    def cosines(self, places: Positions) -> Scores:
        vector, cosines = self._vector, np.full(len(places), np.nan)
        if vector is None or self._roles.vector is None:
            return cosines
        unmeasured = np.ones(len(places), np.bool_)
        for sidecar, entry_of, _ in self._row_set.joined:
            copy = sidecar.content
            exact = copy.index.storage != "f16" and copy.index.dim == len(vector)
            if isinstance(copy, VectorIndex) and exact:
                held = unmeasured & (entry_of[places] >= 0)
                cosines[held] = copy.cosines(entry_of[places[held]], vector)
                unmeasured &= ~held
        if unmeasured.any():
            stored = (
                each.vector for each in self._row_set.documents(places[unmeasured], self._scan)
            )
            cosines[unmeasured] = [
                np.nan if each is None or each.shape != vector.shape else each @ vector
                for each in stored
            ]
        return np.asarray(cosines.round(_DIGITS) + 0.0)  # and never -0.0

    def _text_copies(self, places: Positions) -> tuple[list[tuple[FullText, Positions]], Marks]:
        """The sidecars that hold all the scored text, these rows' entries, and who has one."""
        copies = {
            sidecar.content.index.column: (sidecar.content, entry_of)
            for sidecar, entry_of, _ in self._row_set.joined
            if isinstance(sidecar.content, FullText)
            and sidecar.content.index.tokenizer != "cjk"
            and len(sidecar.content)
        }
        if not (copies.keys() >= set(self._roles.scored) and all(map(str.isascii, self._tokens))):
            return [], np.zeros(len(places), np.bool_)
        needed = [(copies[name][0], copies[name][1].take(places)) for name in self._roles.scored]
        return needed, reduce(np.logical_and, [entries >= 0 for _, entries in needed])

    def _count(self, sequence: Terms, lengths: Positions) -> Scores:
        """Count the tokens in several texts, whose terms `sequence` holds end to end."""
        matches = np.flatnonzero(np.isin(sequence, self._forms))
        found, form = np.nonzero(sequence[matches, None] == self._forms)
        text = np.searchsorted(np.cumsum(lengths), matches[found], side="right")
        shape = (len(lengths), len(self._forms))
        counts = np.bincount(text * shape[1] + form, minlength=shape[0] * shape[1])
        return np.asarray(counts.reshape(shape) @ self._token_of)
