"""Interleaved timing: in every round each contender answers the same statement."""

import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from benchmarks.answers import require_equal
from benchmarks.contenders import Ask, Contender

Medians = dict[str, float]  # seconds, by contender

_SETTLING_SECONDS = 5


@contextmanager
def sessions(contenders: Sequence[Contender]) -> Iterator[dict[str, Ask]]:
    with ExitStack() as running:
        yield {each.name: running.enter_context(each.session()) for each in contenders}


def settle(askers: Mapping[str, Ask], statements: Sequence[str]) -> None:
    """Ask the statements, then wait out any work that they started in the background.

    The reference copies often-read tables into memory. Meanwhile it would slow all contenders.
    """
    for sql in statements:
        for ask in askers.values():
            ask(sql)
    time.sleep(_SETTLING_SECONDS)


def race(askers: Mapping[str, Ask], statements: Sequence[str], *, judge: str, warm: int) -> Medians:
    """Time one round for each statement, not counting the first `warm` rounds.

    Every answer has to equal that of the contender named `judge`.
    """
    names = list(askers)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for number, sql in enumerate(statements):
        # Rotating the order spreads the machine's drift, and the cost of going first, evenly.
        first = number % len(names)
        timed = {name: askers[name](sql) for name in names[first:] + names[:first]}
        for name, (elapsed, answer) in timed.items():
            require_equal(name, sql, timed[judge][1], answer)
            seconds[name].append(elapsed)
    return {name: statistics.median(samples[warm:]) for name, samples in seconds.items()}
