"""Comparisons for the places where Python's `==` is looser or stricter than the contract."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

from contextful_suite.harness.values import describe
from contextful_suite.model.store import instant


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
        self.expected = expected

    def __eq__(self, received: object) -> bool:
        return _canonical(received) == _canonical(self.expected)

    def __repr__(self) -> str:
        return describe(self.expected)


class unordered:
    """Equal to a list of the same items in any order, repeats counted."""

    def __init__(self, expected: Iterable[Any]) -> None:
        self._expected = list(expected)

    def __eq__(self, received: object) -> bool:
        return isinstance(received, list) and Counter(map(_canonical, received)) == Counter(
            map(_canonical, self._expected)
        )

    def __repr__(self) -> str:
        return f"{describe(self._expected)} in any order"

    def missing_and_surplus(self, received: list[Any]) -> tuple[list[Any], list[Any]]:
        return _without(self._expected, received), _without(received, self._expected)


def _without(items: list[Any], others: list[Any]) -> list[Any]:
    spellings = {_canonical(item): item for item in items}
    left = Counter(map(_canonical, items)) - Counter(map(_canonical, others))
    return [spellings[item] for item in left.elements()]


class same_instant:
    """Equal to any ISO 8601 text for the same instant. Text with no offset is in UTC."""

    def __init__(self, expected: str) -> None:
        self._expected = expected

    @staticmethod
    def _value(text: str) -> Hashable:
        # `datetime` stops at microseconds.
        finer = re.search(r"[.,]\d{6}(\d+)", text)
        return instant(text), finer[1].rstrip("0") if finer else ""

    def __eq__(self, received: object) -> bool:
        try:
            return isinstance(received, str) and self._value(received) == self._value(
                self._expected
            )
        except ValueError:
            return False

    def __repr__(self) -> str:
        return f"the instant {self._expected}"


class _echoed_instant(same_instant):
    def __eq__(self, received: object) -> bool:
        return super().__eq__(received) and bool(re.search(r"\.\d{9}(Z|\+00:?00)$", str(received)))

    def __repr__(self) -> str:
        return f"{super().__repr__()}, in UTC with nine fractional digits"


def echo_of(bounds: dict[str, Any]) -> dict[str, object]:
    """Equal to the `contextful.bounds` that has these instants and flags."""
    return {
        name: _echoed_instant(value) if isinstance(value, str) else exactly(value)
        for name, value in bounds.items()
    }
