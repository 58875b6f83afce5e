"""Parses kept for reuse by statements that differ in their constants alone.

A pattern proposes which parts of a text are literals. A part may vary only once the engine's own
tree has shown a constant at exactly that place; any other, such as `FROM 'file'`, must be the same.
"""

import re
from collections.abc import Callable
from copy import copy
from typing import NamedTuple

from contextful_ref.read.syntax import Outline

_SHAPES_KEPT = 256
_LONGEST_KEPT_TEXT = 8192
# Comments, escapes and dollar quotes change what a quote means, so such a text is kept whole.
_UNUSUAL = re.compile(r"--|/\*|\\|\$\w*\$|[^\n\r\t -~]")
_LITERAL = re.compile(r"""'[^']*'|"[^"]*"|(?<![\w.])\d{1,18}(?![\w.])""")


class _Known(NamedTuple):
    outline: Outline
    literals: list[str]
    places: list[int | None]
    """Where each literal stands in the tree; None for one that is no constant there."""


class Parses:
    def __init__(self, parse: Callable[[str], Outline]) -> None:
        self._parse = parse
        self._known: dict[str, _Known] = {}

    def get(self, text: str) -> Outline:
        if len(text) > _LONGEST_KEPT_TEXT:
            return self._parse(text)
        is_usual = not _UNUSUAL.search(text)
        found = list(_LITERAL.finditer(text)) if is_usual else []
        literals = [each[0] for each in found]
        shape = _LITERAL.sub(_kind, text) if is_usual else text
        if (known := self._known.get(shape)) and (reused := _reused(known, text, literals)):
            return reused
        outline = self._parse(text)
        # A join on availability is rewritten from its tree, which must then be the text's own.
        spans = set() if outline.as_of_joins else outline.constant_spans
        places = [each.start() if each.span() in spans else None for each in found]
        if len(self._known) >= _SHAPES_KEPT:
            self._known = {}
        self._known[shape] = _Known(outline, literals, places)
        return outline


def _kind(literal: re.Match[str]) -> str:
    return "0" if literal[0].isdecimal() else "''" if literal[0][0] == "'" else literal[0]


def _reused(known: _Known, text: str, literals: list[str]) -> Outline | None:
    replaced = {}
    for old, new, place in zip(known.literals, literals, known.places, strict=True):
        if place is not None:
            replaced[place] = new.strip("'")
        elif new != old:
            return None
    outline = copy(known.outline)
    outline.text, outline.replaced_constants = text, replaced
    return outline
