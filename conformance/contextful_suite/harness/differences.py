"""The first place at which two JSON values differ."""

from dataclasses import dataclass

from contextful_suite.harness.answers import Answer
from contextful_suite.harness.matchers import exactly, unordered
from contextful_suite.harness.values import DEEPEST, describe

Steps = tuple[object, ...]
_MOST_ITEMS = 3


@dataclass(frozen=True)
class Difference:
    steps: Steps
    """The keys and indexes that lead to it."""
    expected: str
    received: str

    def path(self, root: str = "$") -> str:
        return root + "".join(
            f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{describe(step)}]"
            for step in self.steps
        )


def first_difference(
    expected: object, received: object, steps: Steps = (), *, is_exact: bool = False
) -> Difference:
    """Of two values that are known to be unequal."""
    if isinstance(expected, Answer) and isinstance(received, Answer):
        expected, received = expected.payload, received.payload
    if isinstance(expected, exactly):
        expected, is_exact = expected.expected, True
    if isinstance(expected, unordered) and isinstance(received, list):
        return _in_items(steps, *expected.missing_and_surplus(received))
    if isinstance(expected, set | frozenset) and isinstance(received, set | frozenset):
        missing, surplus = expected - received, received - expected
        return _in_items(steps, sorted(missing, key=describe), sorted(surplus, key=describe))
    due, seen = _parts(expected), _parts(received)
    is_alike = isinstance(expected, dict) == isinstance(received, dict)
    if due is not None and seen is not None and is_alike and len(steps) < DEEPEST:
        for step in {**due, **seen}:
            if step not in due or step not in seen:
                sides = (
                    describe(side[step]) if step in side else "nothing" for side in (due, seen)
                )
                return Difference((*steps, step), *sides)
            if (exactly(due[step]) if is_exact else due[step]) != seen[step]:
                return first_difference(due[step], seen[step], (*steps, step), is_exact=is_exact)
    return Difference(steps, describe(expected), describe(received))


def _parts(value: object) -> dict[object, object] | None:
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    return dict(value) if isinstance(value, dict) else None


def _in_items(steps: Steps, missing: list[object], surplus: list[object]) -> Difference:
    lacked, extra = _some(missing), _some(surplus)
    if missing and surplus:
        return Difference(steps, f"{lacked} among the items", f"{extra} instead")
    if missing:
        return Difference(steps, f"{lacked} among the items", "no such item")
    return Difference(steps, "no further item", f"also {extra}")


def _some(items: list[object]) -> str:
    more = f" and {len(items) - _MOST_ITEMS} more" if len(items) > _MOST_ITEMS else ""
    return ", ".join(map(describe, items[:_MOST_ITEMS])) + more
