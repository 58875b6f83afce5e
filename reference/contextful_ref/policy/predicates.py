"""The language of row policies: a small part of SQL, parsed here and written out again.

The engine never sees a predicate's own text, so nothing outside the grammar can reach it.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, NoReturn

from contextful_ref.base.errors import Refusal
from contextful_ref.base.quoting import identifier, literal

# spec: authority.filter-rows.predicate-size
MAX_BYTES = 4096
# spec: authority.filter-rows.membership-list
MAX_LIST_ITEMS = 512
MAX_NESTING = 64

SUBJECT_MEMBERS = ("on_behalf_of", "agent", "host", "task", "zone")
# spec: authority.filter-rows.grammar
_COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")
_FUNCTIONS = ("coalesce", "length", "lower", "trim", "upper")
_KEYWORDS = ("and", "false", "in", "is", "like", "not", "null", "or", "true")
_TOKEN = re.compile(
    r"""(?P<string>'(?:[^']|'')*')
      | (?P<quoted>"(?:[^"\x00]|"")+")
      | (?P<number>-?[0-9]+(?:\.[0-9]+)?(?!\w))
      | (?P<member>(?i:subject)\.\w+)
      | (?P<word>[^\W\d]\w*)
      | (?P<symbol><>|<=|>=|\S)""",
    re.VERBOSE,
)


class Predicate(NamedTuple):
    pieces: tuple[str, ...]
    """SQL fragments, among which `subject.<member>` stands for a value."""
    columns: frozenset[str]

    def sql(self, members: Mapping[str, str]) -> str:
        """The condition for one subject. It is null, never an error, on a row that it fails on."""
        # spec: authority.filter-rows.subject-relation
        values = {f"subject.{name}": literal(value) for name, value in members.items()}
        absent = {f"subject.{name}": "NULL" for name in SUBJECT_MEMBERS}
        return f"try({' '.join((absent | values).get(piece, piece) for piece in self.pieces)})"


@lru_cache(4096)
def parse_predicate(text: str) -> Predicate:
    return _Parser(text).parse()


def parse_condition(text: str) -> Predicate:
    """A predicate about the subject alone."""
    condition = parse_predicate(text)
    # spec: authority.filter-rows.outside-grammar
    if condition.columns:
        _refuse(text, f"a condition on the subject names the column `{min(condition.columns)}`")
    return condition


def _refuse(text: str, problem: str) -> NoReturn:
    raise Refusal("EnforcePredicateOutsideGrammar", f"{problem}, in `{text[:120]}`")


class _Parser:
    """Recursive descent. The pieces keep their order, so precedence is left to SQL."""

    def __init__(self, text: str) -> None:
        if len(text.encode()) > MAX_BYTES:
            _refuse(text, f"a predicate has {MAX_BYTES} bytes at most")
        self._text = text
        self._tokens = [(match.lastgroup, match[0]) for match in _TOKEN.finditer(text)][::-1]
        self._pieces: list[str] = []
        self._columns: set[str] = set()

    def parse(self) -> Predicate:
        self._predicate(0)
        if self._tokens:
            self._expected("AND, OR or the end")
        return Predicate(tuple(self._pieces), frozenset(self._columns))

    def _predicate(self, depth: int) -> None:
        self._term(depth)
        while self._take("and", "or"):
            self._term(depth)

    def _term(self, depth: int) -> None:
        if self._take("not"):
            self._term(self._deeper(depth))
        elif self._take("("):
            self._predicate(self._deeper(depth))
            self._require(")")
        else:
            self._test(depth)

    def _test(self, depth: int) -> None:
        kind = self._operand(depth)
        if self._take(*_COMPARISONS):
            self._operand(depth)
        elif kind == "column":
            self._column_test()
        elif kind != "boolean":
            self._expected("a comparison")

    def _column_test(self) -> None:
        if self._take("is"):
            self._take("not")
            self._require("null")
            return
        self._take("not")
        if self._take("like"):
            if self._literal() != "string":
                self._expected("a string after LIKE")
            return
        if not self._take("in"):
            self._expected("a comparison, IN, LIKE or IS")
        self._require("(")
        for _ in range(MAX_LIST_ITEMS):
            if not self._literal():
                self._expected("a literal")
            if self._take(")"):
                return
            self._require(",")
        _refuse(self._text, f"a list has {MAX_LIST_ITEMS} items at most")

    def _operand(self, depth: int) -> str:
        if kind := self._literal():
            return kind
        kind, text = self._next()
        if kind == "member" and text.lower().removeprefix("subject.") in SUBJECT_MEMBERS:
            self._emit(text.lower())
            return "member"
        if kind == "word" and text.lower() in _FUNCTIONS and self._next(1)[1] == "(":
            self._call(text.lower(), self._deeper(depth))
            return "call"
        if kind != "quoted" and (kind != "word" or text.lower() in _KEYWORDS):
            self._expected("a column, a literal or a member of the subject")
        name = text[1:-1].replace('""', '"') if kind == "quoted" else text
        self._columns.add(name)
        self._emit(identifier(name))
        return "column"

    def _call(self, function: str, depth: int) -> None:
        self._emit(function)
        self._require("(")
        self._operand(depth)
        while function in ("coalesce", "trim") and self._take(","):
            self._operand(depth)
        self._require(")")

    def _literal(self) -> str | None:
        if self._take("true", "false"):
            return "boolean"
        kind, text = self._next()
        if kind not in ("string", "number"):
            return None
        self._emit(literal(text[1:-1].replace("''", "'")) if kind == "string" else text)
        return kind

    def _next(self, ahead: int = 0) -> tuple[str | None, str]:
        return self._tokens[-1 - ahead] if len(self._tokens) > ahead else (None, "")

    def _emit(self, sql: str) -> None:
        self._tokens.pop()
        self._pieces.append(sql)

    def _take(self, *words: str) -> bool:
        word = self._next()[1].lower()
        if word in words:
            self._emit(word)
        return word in words

    def _require(self, word: str) -> None:
        if not self._take(word):
            self._expected(f"`{word}`")

    def _deeper(self, depth: int) -> int:
        if depth >= MAX_NESTING:
            _refuse(self._text, f"a predicate nests {MAX_NESTING} deep at most")
        return depth + 1

    def _expected(self, wanted: str) -> NoReturn:
        found = f"`{self._next()[1][:40]}`" if self._tokens else "the end"
        _refuse(self._text, f"expected {wanted} but found {found}")
