"""Comparisons for the places where Python's `==` is looser or stricter than the contract."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any


def _canonical(value: Any) -> Hashable:
    # JSON has one number type, so 2 and 2.0 stay equal; `true` and 1 do not.
    if isinstance(value, dict):
        return frozenset((key, _canonical(member)) for key, member in value.items())
    if isinstance(value, list | tuple):
        return tuple(_canonical(item) for item in value)
    return ("boolean" if isinstance(value, bool) else "scalar", value)


class exactly:
    """Equal to the same JSON value. Plain `==` would take `true` for 1."""

    def __init__(self, expected: Any) -> None:
        self._expected = expected

    def __eq__(self, received: object) -> bool:
        return _canonical(received) == _canonical(self._expected)

    def __repr__(self) -> str:
        return repr(self._expected)


class unordered:
    """Equal to a list of the same items in any order, repeats counted."""

    def __init__(self, expected: Iterable[Any]) -> None:
        self._expected = list(expected)

    def __eq__(self, received: object) -> bool:
        return isinstance(received, list) and Counter(map(_canonical, received)) == Counter(
            map(_canonical, self._expected)
        )

    def __repr__(self) -> str:
        return f"{self._expected!r} in any order"
