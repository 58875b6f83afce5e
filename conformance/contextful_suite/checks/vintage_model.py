"""What a vintage table must read as, in plain Python. Days and commits are small integers."""

from typing import NamedTuple


class Release(NamedTuple):
    series: str
    period: int
    published: int
    value: int


def read(runs, *, valid=None, available=None, first=False):
    """The releases that a read of `runs`, each a list of releases in landing order, returns."""
    corrected = {release[:3]: release for run in runs for release in run}
    figures = {}
    for release in sorted(corrected.values(), reverse=first):
        if available is None or release.published <= available:
            figures[release.series, release.period] = release
    return [each for each in figures.values() if valid is None or each.period <= valid]
