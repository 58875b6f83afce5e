"""The full-text sidecar: postings for finding entries, and each entry's terms in order."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from contextful_ref.manifest.index_blocks import Index
from contextful_ref.retrieval.ranking import Positions, best, bm25_weight
from contextful_ref.retrieval.tokens import spellings
from contextful_ref.sidecars.words import Terms, terms, words

_ARRAYS = ("vocabulary", "starts", "postings", "frequencies", "offsets", "sequence")


def build(folder: Path, index: Index, texts: Iterable[str]) -> None:
    numbers: dict[str, int] = defaultdict(count().__next__)
    in_order, ends = array("I"), array("q", [0])
    for text in texts:
        # spec: store.index.fulltext-by-fold
        in_order.extend(map(numbers.__getitem__, words(text, index.tokenizer)))
        ends.append(len(in_order))
    vocabulary, renumbered = np.unique(terms(list(numbers)), return_inverse=True)
    sequence = renumbered.astype(np.uint32)[np.frombuffer(in_order, np.uint32)]
    offsets = np.frombuffer(ends, np.int64)
    entries = np.repeat(np.arange(len(offsets) - 1, dtype=np.uint64), np.diff(offsets))
    pairs, frequencies = np.unique(sequence.astype(np.uint64) << 32 | entries, return_counts=True)
    starts = np.searchsorted(pairs, np.arange(len(vocabulary) + 1, dtype=np.uint64) << 32)
    postings, frequencies = pairs.astype(np.uint32), frequencies.astype(np.uint32)
    arrays: tuple[NDArray[Any], ...] = (
        vocabulary,
        starts,
        postings,
        frequencies,
        offsets,
        sequence,
    )
    for name, content in zip(_ARRAYS, arrays, strict=True):
        np.save(folder / f"{name}.npy", content)


class FullText:
    """Entries are numbered by availability, so those known at any instant are the first so many."""

    def __init__(self, folder: Path, index: Index) -> None:
        self.index = index
        loaded = (np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in _ARRAYS)
        self._vocabulary, self._starts, self._postings, self._frequencies, *forward = loaded
        self._offsets, self._sequence = forward
        self._lengths = np.diff(self._offsets).astype(np.float32)

    def __len__(self) -> int:
        return len(self._lengths)

    def counts(self, wanted: Terms, entries: Positions) -> tuple[NDArray[Any], NDArray[Any]]:
        """How often each entry holds each term, and how many terms it has in all."""
        counts, sought = np.zeros((len(entries), len(wanted))), entries.astype(np.uint32)
        for number, term in enumerate(wanted):
            holders, frequencies = self._list(term, len(self))
            if len(holders):
                places = holders.searchsorted(sought)
                held = holders.take(places, mode="clip") == sought
                counts[:, number] = frequencies.take(places, mode="clip") * held
        return counts, self._lengths[entries]

    def _terms_of(self, entries: Positions) -> tuple[Terms, Positions]:
        """The entries' terms, one entry after another, and how many each has."""
        starts, ends = self._offsets[entries], self._offsets[entries + 1]
        spans = [self._sequence[a:b] for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]
        return self._vocabulary.take(np.concatenate([self._sequence[:0], *spans])), ends - starts

    def search(
        self, tokens: Sequence[str], known: int, size: int, skipped: NDArray[np.bool_] | None
    ) -> Positions:
        """The best of the first `known` entries by BM25, with statistics from those alone."""
        scores = np.zeros(known, np.float32)
        # spec: read.horizon.rank-statistics
        mean_length = int(self._offsets[known]) / max(known, 1)
        for token in tokens:
            entries, frequencies = self._occurrences(token, known)
            entries, frequencies = entries.astype(np.intp), frequencies.astype(np.float32)
            relative = self._lengths.take(entries) / max(mean_length, 1e-9)
            # spec: read.retrieve.fulltext-probe
            np.add.at(scores, entries, bm25_weight(frequencies, relative, len(entries), known))
        if skipped is not None:
            scores[skipped[:known]] = 0
        matching = np.flatnonzero(scores > 0)
        return matching[best(scores[matching], size)]

    def _occurrences(self, token: str, known: int) -> tuple[NDArray[Any], NDArray[Any]]:
        pieces = words(token, self.index.tokenizer)
        if len(pieces) > 1:
            return self._phrase(terms(pieces), known)
        lists = [self._list(term, known) for term in terms(spellings(token))]
        lists = [each for each in lists if len(each[0])] or lists[:1]
        if len(lists) == 1:
            return lists[0]
        entries, frequencies = map(np.concatenate, zip(*lists, strict=True))
        totals = np.bincount(entries, frequencies)
        merged = np.flatnonzero(totals)
        return merged, totals[merged]

    def _list(self, term: np.uint64, known: int) -> tuple[NDArray[Any], NDArray[Any]]:
        place = int(self._vocabulary.searchsorted(term))
        start = end = 0
        if place < len(self._vocabulary) and self._vocabulary[place] == term:
            start, end = self._starts[place : place + 2].tolist()
        # spec: read.horizon.statistics-timeline
        end = start + int(self._postings[start:end].searchsorted(np.uint32(known)))
        return self._postings[start:end], self._frequencies[start:end]

    def _phrase(self, pieces: Terms, known: int) -> tuple[NDArray[Any], NDArray[Any]]:
        entries = min((self._list(piece, known)[0] for piece in pieces), key=len).astype(np.int64)
        sequence, lengths = self._terms_of(entries)
        owners = np.repeat(np.arange(len(entries)), lengths)
        found = np.flatnonzero(sequence[: max(0, len(sequence) - len(pieces) + 1)] == pieces[0])
        for step, piece in enumerate(pieces[1:], 1):
            # spec: read.retrieve.fulltext-probe
            found = found[
                (sequence[found + step] == piece) & (owners[found + step] == owners[found])
            ]
        frequencies = np.bincount(owners[found], minlength=len(entries))
        return entries[frequencies > 0], frequencies[frequencies > 0]
