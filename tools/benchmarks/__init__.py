"""Benchmarks and real-data checks, which reach the reference only through its command line.

`run.py` is the entry. A module in `groups/` is one table of the output; `scripts/` holds programs
that run in a process, and often a virtualenv, of their own.
"""


class BenchmarkError(Exception):
    """A failed step or a wrong answer. Either makes the run's figures worthless."""
