"""A Hypothesis backend whose draws depend on a seed and on nothing else.

Hypothesis's own backend also draws the constants of whichever modules have been imported so far,
so a check that is run again alone would meet other examples. It has no setting for that.
"""

import math
import struct
import sys
from random import Random
from typing import TYPE_CHECKING

from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, PrimitiveProvider

if TYPE_CHECKING:
    from hypothesis.internal.intervalsets import IntervalSet

_BITS = (4, 8, 16, 32, 53, 64, 128)
_EDGE_INTEGERS = [
    sign * 2**bits + step
    for bits in (0, 31, 32, 53, 63, 64)
    for sign in (1, -1)
    for step in (-1, 0)
]
_EDGE_FLOATS = [
    sign * each
    for each in (0.0, 0.1, 1.0, 5e-324, 1e-7, 2.0**53, 1e21, sys.float_info.max, math.inf, math.nan)
    for sign in (1, -1)
]
# What quoting, escaping, line framing, case folding and UTF-16 tend to get wrong.
_EDGE_CHARACTERS = "\0\t\n\r \"'\\%_/.\x7f\x85\xa0ßİ\u0301\u2028\u202e\ud800\udfff\ufeff\uffff😀"
_EDGE_SHARE = 0.2
_MEAN_EXTRA_LENGTH = 6


def seeded_backend(seed: int) -> str:
    """Register a backend that starts each property from this seed, and return its name."""

    class Seeded(_Provider):
        def __init__(self, conjecturedata: None, /) -> None:
            super().__init__(conjecturedata)
            self.random = Random(seed)

    name = f"contextful-{seed}"
    AVAILABLE_PROVIDERS[name] = Seeded
    return name


class _Provider(PrimitiveProvider):
    random: Random

    def draw_boolean(self, p: float = 0.5) -> bool:
        return self.random.random() < p

    def draw_integer(
        self,
        min_value: int | None = None,
        max_value: int | None = None,
        *,
        weights: dict[int, float] | None = None,
        shrink_towards: int = 0,
    ) -> int:
        if weights and self.draw_boolean(sum(weights.values())):
            return self.random.choices(list(weights), list(weights.values()))[0]
        reach = 2 ** self.random.choice(_BITS)
        low = min(max_value or 0, 0) - reach if min_value is None else min_value
        high = max(low, 0) + reach if max_value is None else max_value
        # A narrow range is mostly a choice among alternatives, of which none should be favoured.
        if high - low > 256 or None in (min_value, max_value):
            if self.draw_boolean(_EDGE_SHARE):
                edges = (low, high, *_EDGE_INTEGERS)
                return self.random.choice([each for each in edges if low <= each <= high])
            simplest = min(max(low, 0), high)
            low, high = max(low, simplest - reach), min(high, simplest + reach)
        return self.random.randint(low, high)

    def draw_float(
        self,
        *,
        min_value: float = -math.inf,
        max_value: float = math.inf,
        allow_nan: bool = True,
        smallest_nonzero_magnitude: float,
    ) -> float:
        def is_allowed(value: float) -> bool:
            if math.isnan(value):
                return allow_nan
            in_range = _signed(min_value) <= _signed(value) <= _signed(max_value)
            return in_range and not 0 < abs(value) < smallest_nonzero_magnitude

        edges = [min_value, max_value, *_EDGE_FLOATS]
        others = [
            struct.unpack("d", self.random.randbytes(8))[0],
            self.random.uniform(max(min_value, -1e6), min(max_value, 1e6)),
        ]
        chosen = edges if self.draw_boolean(_EDGE_SHARE) else others
        return self.random.choice([*filter(is_allowed, chosen)] or [*filter(is_allowed, edges)])

    def draw_string(
        self, intervals: "IntervalSet", *, min_size: int = 0, max_size: int = sys.maxsize
    ) -> str:
        if not intervals:
            return ""
        edges = [each for each in _EDGE_CHARACTERS if each in intervals]

        def character() -> str:
            if edges and self.draw_boolean(_EDGE_SHARE):
                return self.random.choice(edges)
            among = min(len(intervals), self.random.choice((2**7, 2**7, 2**16, 2**21)))
            return chr(intervals[self.random.randrange(among)])

        return "".join(character() for _ in range(self._length(min_size, max_size)))

    def draw_bytes(self, min_size: int = 0, max_size: int = sys.maxsize) -> bytes:
        return self.random.randbytes(self._length(min_size, max_size))

    def _length(self, least: int, most: int) -> int:
        return min(most, least + int(self.random.expovariate(1 / _MEAN_EXTRA_LENGTH)))


def _signed(value: float) -> tuple[float, float]:
    """Orders -0.0 before 0.0, as a strategy's bounds do."""
    return value, math.copysign(1, value)
