"""How text is split for lexical search, the same way when it is indexed and when it is asked.

Any text is split into words. A query's tokens are those of its words that are worth matching. A
term is a word's 64-bit digest: indexes hold only terms, so that none spells a stored word.
"""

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


def words(text: str, tokenizer: str | None = None) -> list[str]:
    found = _WORD.findall(text.lower())
    # spec: store.index.tokenizer
    if tokenizer != "cjk" or text.isascii():
        return found
    return [piece for word in found for piece in _bigrams(word)]


def _bigrams(word: str) -> Iterable[str]:
    """CJK text has no spaces, so each pair of neighbouring characters stands for a word."""
    for index, stretch in enumerate(_CJK.split(word)):
        is_cjk = index % 2 == 1
        if is_cjk and len(stretch) > 1:
            yield from (stretch[start : start + 2] for start in range(len(stretch) - 1))
        elif stretch:
            yield stretch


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
    """How many of a query's tokens a row must match."""
    if not tokens:
        return None
    # spec: read.retrieve.relevance-floor
    default = 1 if len(tokens) <= 2 else 2
    # spec: read.retrieve.relevance-floor
    return default if min_score is None else min_score


@lru_cache(2**17)
def term(word: str) -> int:
    return int.from_bytes(hashlib.blake2b(word.encode(), digest_size=8).digest())


def terms(pieces: list[str]) -> Terms:
    return np.fromiter(map(term, pieces), np.uint64, len(pieces))
