"""Random predicates of the row-policy grammar, each with its truth on every row.

The truth is worked out here, in SQL's three-valued logic, with None for null.
"""

import operator
import re
from typing import NamedTuple

from hypothesis import strategies as st

ROWS = [
    {"word": "red", "other word": "red", "size": 3, "flag": True},
    {"word": " Red ", "other word": "it's", "size": 5, "flag": False},
    {"word": "it's", "other word": None, "size": 0, "flag": None},
    {"word": None, "other word": "user://reader", "size": None, "flag": True},
    {"word": "", "other word": "RED", "size": 12, "flag": False},
    {"word": None, "other word": None, "size": None, "flag": None},
]
SUBJECT = {"on_behalf_of": "user://reader", "agent": None, "task": "red"}

_OR, _AND, _NOT, _ATOM = range(4)
_EQUALITIES = {"=": operator.eq, "<>": operator.ne}
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_FUNCTIONS = {"lower": str.lower, "upper": str.upper, "trim": str.strip, "length": len}


class Term(NamedTuple):
    text: str
    values: tuple
    """Its value on each of `ROWS`."""
    tightness: int = _ATOM

    def within(self, tightness):
        """Parentheses only where precedence needs them, so that precedence is put to the test."""
        return self.text if self.tightness >= tightness else f"({self.text})"


def _unless_null(function, *terms):
    rows = zip(*(term.values for term in terms), strict=True)
    return tuple(None if None in values else function(*values) for values in rows)


def _column(name):
    return Term(f'"{name}"' if " " in name else name, tuple(row[name] for row in ROWS))


def _literal(value):
    text = "'{}'".format(value.replace("'", "''")) if isinstance(value, str) else str(value).lower()
    return Term(text, (value,) * len(ROWS))


def _member(name):
    return Term(f"subject.{name}", (SUBJECT[name],) * len(ROWS))


def _call(function, term):
    return Term(f"{function}({term.text})", _unless_null(_FUNCTIONS[function], term))


def _coalesce(first, second):
    pairs = zip(first.values, second.values, strict=True)
    values = tuple(other if one is None else one for one, other in pairs)
    return Term(f"coalesce({first.text}, {second.text})", values)


def _compare(left, sign, right):
    values = _unless_null((_EQUALITIES | _ORDERINGS)[sign], left, right)
    return Term(f"{left.text} {sign} {right.text}", values)


def _among(column, negated, literals):
    listed = [literal.values[0] for literal in literals]
    text = f"{column.text} {'NOT ' * negated}IN ({', '.join(each.text for each in literals)})"
    return Term(text, _unless_null(lambda value: (value in listed) != negated, column))


def _like(column, negated, pattern):
    expression = re.compile(pattern.replace("%", ".*").replace("_", "."))
    values = _unless_null(lambda value: bool(expression.fullmatch(value)) != negated, column)
    return Term(f"{column.text} {'NOT ' * negated}LIKE '{pattern}'", values)


def _is_null(column, negated):
    values = tuple((value is None) != negated for value in column.values)
    return Term(f"{column.text} IS {'NOT ' * negated}NULL", values)


def _not(term):
    return Term(f"NOT {term.within(_NOT)}", _unless_null(operator.not_, term), _NOT)


def _join(left, word, right):
    decisive, tightness = (True, _OR) if word == "OR" else (False, _AND)
    values = tuple(
        decisive if decisive in pair else None if None in pair else not decisive
        for pair in zip(left.values, right.values, strict=True)
    )
    return Term(f"{left.within(tightness)} {word} {right.within(tightness)}", values, tightness)


def _any_of(*choices):
    return st.sampled_from(choices)


def predicates():
    text_columns, size = _any_of("word", "other word").map(_column), st.just(_column("size"))
    strings = _any_of("red", "RED", "it's", "").map(_literal)
    integers = _any_of(0, 3, 5, 12).map(_literal)
    booleans = st.booleans().map(_literal)
    plain = text_columns | strings | _any_of(*SUBJECT).map(_member)
    texts = (
        plain
        | st.builds(_call, _any_of("lower", "upper", "trim"), text_columns)
        | st.builds(_coalesce, text_columns, plain)
    )
    numbers = size | integers | st.builds(_call, st.just("length"), texts)
    tests = st.one_of(
        st.builds(_compare, text_columns, _any_of(*_EQUALITIES), texts),
        st.builds(_compare, numbers, _any_of(*_EQUALITIES, *_ORDERINGS), size | integers),
        st.builds(_compare, st.just(_column("flag")), _any_of(*_EQUALITIES), booleans),
        st.builds(_among, text_columns, st.booleans(), st.lists(strings, min_size=1, max_size=3)),
        st.builds(_among, size, st.booleans(), st.lists(integers, min_size=1, max_size=3)),
        st.builds(_like, text_columns, st.booleans(), _any_of("r%", "%ed%", "_ED", "%")),
        st.builds(_is_null, text_columns | size, st.booleans()),
        booleans,
    )

    def combined(parts):
        parts = parts | parts.map(_not)
        return st.builds(_join, parts, _any_of("AND", "OR"), parts)

    return combined(tests | combined(tests))
