"""Random histories of a vintage table and its model, read under random bounds.

A failure is shrunk, and reported as the script of steps that replays it.
"""

import itertools
import time
from datetime import UTC, datetime, timedelta

import hypothesis
from hypothesis import stateful
from hypothesis import strategies as some

from contextful_suite import requirement
from contextful_suite.checks import properties
from contextful_suite.harness.errors import WrongAnswer
from contextful_suite.model.relation import relation
from contextful_suite.model.store import UNRESTRICTED

HORIZON = 3
SHRINKING_SECONDS = 30
TABLES_AT_A_TIME = 12

TABLE = {
    "primary_key": ["series"],
    "columns": {"period": "timestamp", "value": "int32"},
    "valid_time": {"from": "period"},
    "available_time": {"column": "published"},
    "content_hash_column": "value",
}
CONTRACT = {"version": "1.0.0", "columns": [{"name": "value", "type": "int32"}]}

days = some.integers(1, 4)
bounds = some.none() | days
figures = some.tuples(some.sampled_from("ab"), some.integers(1, 2), days)


class OutOfTime(BaseException):
    """Not an Exception, so that Hypothesis stops shrinking."""


def day(number):
    return number and f"2023-01-{number:02}T00:00:00Z"


def fresh_tables(world):
    """Names of unused tables, each with a model. Declaring restarts servers, so it is batched."""
    models = []
    for start in itertools.count(0, TABLES_AT_A_TIME):
        names = [f"t{number}" for number in range(start, start + TABLES_AT_A_TIME)]
        for name in names:
            sql = f"SELECT value FROM {name}"
            models.append({"id": f"{name}_built", "sql": sql, "contract": CONTRACT})
        world.declare(dict.fromkeys(names, TABLE), {"model": models})
        yield from names


def explore(world, seed, examples):
    tables = fresh_tables(world)
    start = datetime(2024, 2, 1, tzinfo=UTC)
    instants = (f"{start + timedelta(seconds=n):%Y-%m-%dT%H:%M:%SZ}" for n in itertools.count())
    failures = []

    class History(stateful.RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            if failures and time.monotonic() > failures[0][0] + SHRINKING_SECONDS:
                raise OutOfTime
            self.table = next(tables)
            self.values = itertools.count(1)
            self.batches, self.commits, self.builds, self.script = [], [], {}, []

        def step(self, action, *arguments, **keywords):
            keywords = {name: value for name, value in keywords.items() if value is not None}
            words = [*map(repr, arguments), *(f"{k}={v!r}" for k, v in keywords.items())]
            self.script.append(f"{action.__name__}({', '.join(words)})")
            return action(*arguments, **keywords)

        def expect(self, table, horizon=None, built=None, **arguments):
            caller = self.step(world.credential, tables=["*"], horizon=day(horizon))
            rows = (
                relation(world.store, caller.access, table, arguments) if built is None else built
            )
            answer = self.step(caller.query, f"SELECT value FROM {table}", **arguments)
            received, expected = answer.column("value"), sorted(row["value"] for row in rows)
            if sorted(received) != expected:
                changes = [s for s in self.script[:-2] if not s.startswith(("credential", "query"))]
                script = "\n".join(changes + self.script[-2:])
                failures.append((time.monotonic(), f"{expected}, after\n{script}", repr(received)))
                raise AssertionError

        @stateful.initialize(batch=some.lists(figures, min_size=1, max_size=5))
        def begin(self, batch):
            self.land(batch)

        @stateful.rule(batch=some.lists(figures, min_size=1, max_size=3))
        def land(self, batch):
            # Each value is new, so no row is dropped as a repeat, and many are restatements.
            rows = [
                {"series": series, "period": day(period), "published": day(published)}
                | {"value": next(self.values)}
                for series, period, published in batch
            ]
            self.batches.append(batch)
            self.commits.append(next(instants))
            self.step(world.land, self.table, rows, at=self.commits[-1])

        @stateful.rule()
        def fold(self):
            self.step(world.fold, self.table, at=next(instants))

        @stateful.rule(available=bounds)
        def build(self, available):
            model, bound = f"{self.table}_built", day(available)
            build = self.step(world.build_model, model, at=next(instants), available_as_of=bound)
            self.builds[build] = relation(
                world.store, UNRESTRICTED, self.table, {"available_as_of": bound}
            )

        @stateful.rule(
            reads=some.lists(
                some.tuples(some.integers(0, 3), bounds, bounds, some.booleans(), some.booleans()),
                min_size=3,
                max_size=6,
            )
        )
        def read(self, reads):
            for runs_back, valid, available, first, under_horizon in reads:
                commit = self.commits[max(0, len(self.commits) - runs_back - 1)]
                # Under a horizon before the whole of its first batch, a table has no columns.
                earliest = min(published for _, _, published in self.batches[0])
                is_usable = max(earliest, available or 0) <= HORIZON
                horizon = HORIZON if under_horizon and is_usable else None
                self.expect(
                    self.table,
                    horizon,
                    as_of=commit if runs_back else None,
                    valid_as_of=day(valid),
                    available_as_of=day(available),
                    vintage="first" if first else None,
                )

        @stateful.invariant()
        def every_build_still_reads_as_it_was_built(self):
            model = f"{self.table}_built"
            for build, rows in self.builds.items():
                self.expect(model, built=rows, pin={model: build})

    settings = properties.settings(seed, examples, stateful_step_count=8)
    try:
        stateful.run_state_machine_as_test(hypothesis.seed(seed)(History), settings=settings)
    except (OutOfTime, AssertionError):
        if not failures:
            raise
    if failures:
        _, expected, received = min(failures, key=lambda failure: len(failure[1]))
        raise WrongAnswer(expected, received)


@requirement("store.available-time.vintage-rows")
def test_random_histories_read_as_the_model_says(worlds, seed):
    explore(worlds.own(), seed, examples=6)
