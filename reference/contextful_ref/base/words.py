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


# spec: read.retrieve.token-cap
MAX_TOKENS = 12
# spec: read.retrieve.token-length-floor
_SHORTEST_TOKEN = 2
# spec: read.retrieve.plural-suffix-floor
_SHORTEST_WITH_PLURAL = 4
_STOP_WORDS = frozenset({
    "a", "an", "and", "are", "as", "at", "be", "but", "by", "did", "do", "does", "for", "from",
    "had", "has", "have", "how", "i", "in", "is", "it", "its", "of", "on", "or", "that", "the",
    "their", "there", "these", "this", "to", "was", "we", "were", "what", "when", "where", "which",
    "who", "why", "will", "with",
})  # fmt: skip


def content_tokens(query: str) -> list[str]:
    # spec: read.retrieve.content-tokens
    kept = (
        word for word in words(query) if len(word) >= _SHORTEST_TOKEN and word not in _STOP_WORDS
    )
    return list(dict.fromkeys(kept))[:MAX_TOKENS]


def spellings(token: str) -> list[str]:
    """The whole words that count as `token`."""
    # spec: read.retrieve.script-split-matching
    if token.isascii() and len(token) >= _SHORTEST_WITH_PLURAL:
        return [token, token + "s", token + "es"]
    return [token]


def relevance_floor(tokens: list[str], min_score: int | None) -> int | None:
    if not tokens:
        return None
    # spec: read.retrieve.relevance-floor
    return min_score if min_score is not None else 1 if len(tokens) <= 2 else 2
