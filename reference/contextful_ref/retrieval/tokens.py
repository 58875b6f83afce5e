"""The words of a question that count, and the forms in which text matches them."""

from contextful_ref.sidecars.words import words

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
