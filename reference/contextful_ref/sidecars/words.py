"""How text becomes terms. A term is kept as a 64-bit digest, so no index spells a stored word."""

import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Terms = NDArray[np.uint64]

# spec: store.index.tokenizer
_WORD = re.compile(r"[^\W_]+")
_CJK = re.compile(
    "([\u1100-\u11ff\u3005-\u3007\u3040-\u30ff\u3130-\u318f\u31f0-\u31ff\u3400-\u4dbf"
    "\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af]+)"
)


def words(text: str, tokenizer: str | None = None) -> list[str]:
    found = _WORD.findall(text.lower())
    # spec: store.index.tokenizer
    if tokenizer != "cjk" or text.isascii():
        return found
    return [piece for word in found for piece in _pairs(word)]


def _pairs(word: str) -> Iterable[str]:
    for place, stretch in enumerate(_CJK.split(word)):
        if place % 2 and len(stretch) > 1:
            yield from (stretch[start : start + 2] for start in range(len(stretch) - 1))
        elif stretch:
            yield stretch


@lru_cache(2**17)
def term(word: str) -> int:
    return int.from_bytes(hashlib.blake2b(word.encode(), digest_size=8).digest())


def terms(pieces: list[str]) -> Terms:
    return np.fromiter(map(term, pieces), np.uint64, len(pieces))
