"""Parses kept by their exact text, since a dashboard or an agent repeats its statements."""

from collections.abc import Callable

from contextful_ref.base.lru import Lru
from contextful_ref.read.syntax import Outline

MAX_TEXTS = 256
# A tree is many times the size of its text.
MAX_TEXT_LENGTH = 8192


class ParseCache:
    def __init__(self, parse: Callable[[str], Outline]) -> None:
        self._parse = parse
        self._outlines: Lru[str, Outline] = Lru(MAX_TEXTS)

    def get(self, text: str) -> Outline:
        if len(text) > MAX_TEXT_LENGTH:
            return self._parse(text)
        return self._outlines.get_or_make(text, lambda: self._parse(text))
