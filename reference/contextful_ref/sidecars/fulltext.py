"""The full-text sidecar: postings for finding entries, and each entry's terms in order."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from contextful_ref.base.arrays import Positions, Scores, best, distinct
from contextful_ref.base.words import Terms, spellings, terms, words
from contextful_ref.manifest.blocks import Index

_K1 = 1.2
_B = 0.75

_Postings = tuple[NDArray[Any], NDArray[Any]]
"""The entries that hold a term, ascending, and how often each does."""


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
    # With the term in the high bits and the entry in the low, one sort makes every posting list.
    pairs, frequencies = np.unique(sequence.astype(np.uint64) << 32 | entries, return_counts=True)
    starts = np.searchsorted(pairs, np.arange(len(vocabulary) + 1, dtype=np.uint64) << 32)
    np.save(folder / "vocabulary.npy", vocabulary)
    np.save(folder / "starts.npy", starts)
    np.save(folder / "postings.npy", pairs.astype(np.uint32))
    np.save(folder / "frequencies.npy", frequencies.astype(np.uint32))
    np.save(folder / "offsets.npy", offsets)
    np.save(folder / "sequence.npy", sequence)


class FullText:
    """Entries are numbered by availability, so those known at any instant are the first so many."""

    def __init__(self, folder: Path, index: Index) -> None:
        def load(name: str) -> NDArray[Any]:
            return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))

        self.index = index
        self._vocabulary, self._starts = load("vocabulary"), load("starts")
        self._postings, self._frequencies = load("postings"), load("frequencies")
        self._offsets, self._sequence = load("offsets"), load("sequence")
        self._lengths = np.diff(self._offsets).astype(np.float32)

    def __len__(self) -> int:
        return len(self._lengths)

    def counts(self, wanted: Terms, entries: Positions) -> tuple[NDArray[Any], NDArray[Any]]:
        """How often each entry holds each term, and how many terms it has in all."""
        counts, sought = np.zeros((len(entries), len(wanted))), entries.astype(np.uint32)
        for number, (holders, frequencies) in enumerate(self._lists(wanted, len(self))):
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
        lists = list(self._occurrences(tokens, known))
        holders = np.array([len(entries) for entries, _ in lists])
        entries = np.concatenate([entries for entries, _ in lists], dtype=np.intp)
        frequencies = np.concatenate([counts for _, counts in lists], dtype=np.float32)
        # spec: read.horizon.rank-statistics
        mean_length = int(self._offsets[known]) / max(known, 1)
        relative = self._lengths.take(entries) / max(mean_length, 1e-9)
        gain = bm25_gain(holders, known).astype(np.float32).repeat(holders)
        scores = np.zeros(known, np.float32)
        # spec: read.retrieve.fulltext-probe
        np.add.at(scores, entries, bm25_weight(frequencies, relative, gain))
        if skipped is not None:
            entries = entries[~skipped.take(entries)]
        # An entry stands here once for each token that it holds, so this many include the best.
        if len(entries) > (enough := size * len(lists)):
            theirs = scores.take(entries)
            entries = entries[theirs >= np.partition(theirs, -enough)[-enough]]
        matching = distinct(entries)
        return matching[best(scores.take(matching), size)]

    def _occurrences(self, tokens: Sequence[str], known: int) -> Iterator[_Postings]:
        forms = [spellings(token) for token in tokens]
        found = iter(self._lists(terms([form for each in forms for form in each]), known))
        for token, own in zip(tokens, forms, strict=True):
            lists = list(islice(found, len(own)))
            lists = [each for each in lists if len(each[0])] or lists[:1]
            if len(pieces := words(token, self.index.tokenizer)) > 1:
                yield self._phrase(terms(pieces), known)
            elif len(lists) == 1:
                yield lists[0]
            else:
                entries, frequencies = map(np.concatenate, zip(*lists, strict=True))
                totals = np.bincount(entries, frequencies)
                merged = np.flatnonzero(totals)
                yield merged, totals[merged]

    def _lists(self, wanted: Terms, known: int) -> list[_Postings]:
        # A term that the vocabulary lacks starts and ends at the same place.
        starts = self._starts.take(self._vocabulary.searchsorted(wanted)).tolist()
        ends = self._starts.take(self._vocabulary.searchsorted(wanted, "right")).tolist()
        lists = []
        for start, end in zip(starts, ends, strict=True):
            # spec: read.horizon.statistics-timeline
            if known < len(self):
                end = start + int(self._postings[start:end].searchsorted(np.uint32(known)))
            lists.append((self._postings[start:end], self._frequencies[start:end]))
        return lists

    def _phrase(self, pieces: Terms, known: int) -> _Postings:
        entries = min((each[0] for each in self._lists(pieces, known)), key=len).astype(np.int64)
        sequence, lengths = self._terms_of(entries)
        owners = np.repeat(np.arange(len(entries)), lengths)
        found = np.flatnonzero(sequence[: max(0, len(sequence) - len(pieces) + 1)] == pieces[0])
        for step, piece in enumerate(pieces[1:], 1):
            is_same_entry = owners[found + step] == owners[found]
            # spec: read.retrieve.fulltext-probe
            found = found[(sequence[found + step] == piece) & is_same_entry]
        frequencies = np.bincount(owners[found], minlength=len(entries))
        return entries[frequencies > 0], frequencies[frequencies > 0]


def bm25_gain(holders: NDArray[Any], total: int) -> Scores:
    """The most that a term can weigh when `holders` of `total` texts hold it."""
    return np.asarray(np.log1p((total - holders + 0.5) / (holders + 0.5)) * (_K1 + 1))


def bm25_weight(frequency: NDArray[Any], relative_length: NDArray[Any], gain: NDArray[Any]) -> Any:
    # spec: read.rank.three-legs
    return gain * frequency / (frequency + (_K1 * (1 - _B) + _K1 * _B * relative_length))
