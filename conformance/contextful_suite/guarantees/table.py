"""The table of guarantees by paths by states, and the cases that cover it."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal

from contextful_kit import paths

from contextful_suite.harness.answers import Json
from contextful_suite.harness.blueprint import Record
from contextful_suite.harness.yaml_files import read_record

CONTROL = "every-row"


class Entry(Record, kw_only=True):
    """What a guarantee, a path or a state brings to a case."""

    about: str
    name: str = ""
    tags: list[str] = []
    needs: list[str] = []
    traits: list[str] = []
    grant: Json = {}
    arguments: Json = {}
    over: Literal["http"] | None = None


class Guarantee(Entry):
    subject: Json = {}
    tenant: str | None = None
    column: str | None = None
    is_ordered: bool = False
    is_inherent: bool = False
    in_more_states: bool = False
    withdrawal: Literal["expiry", "denylist", "epoch"] | None = None
    credential: Literal["bearer", "bound", "child"] = "bearer"


class Path(Entry):
    read: str = "statement"
    sql: str = ""
    parameters: Json = {}
    shows: str | None = None
    advisory: str | None = None
    is_duckdb: bool = False


class State(Entry):
    storage: Literal["later-runs", "unfolded", "folded"] = "later-runs"
    calls: int = 1
    change: Literal["commit", "erasure", "expiry", "another"] | None = None


class Rule(Record):
    pair: tuple[list[str], list[str]]
    because: str
    except_first: list[str] = []
    except_second: list[str] = []

    def covers(self, one: Entry, other: Entry) -> bool:
        return _chosen(one, self.pair[0], self.except_first) and _chosen(
            other, self.pair[1], self.except_second
        )


def _chosen(entry: Entry, words: list[str], spared: list[str]) -> bool:
    own = {entry.name, *entry.tags}
    # `all` stands for the guarantees or the paths, never for the states.
    is_all = "all" in words and not isinstance(entry, State)
    return (is_all or not own.isdisjoint(words)) and own.isdisjoint(spared)


@dataclass(frozen=True, eq=False)
class Case:
    guarantee: Guarantee
    path: Path
    state: State

    def __str__(self) -> str:
        return ",".join(each.name for each in self.entries)

    @property
    def entries(self) -> tuple[Entry, Entry, Entry]:
        return self.guarantee, self.path, self.state

    @cached_property
    def needs(self) -> frozenset[str]:
        return frozenset(name for each in self.entries for name in each.needs)

    @cached_property
    def traits(self) -> frozenset[str]:
        return frozenset(name for each in self.entries for name in each.traits)

    @property
    def is_over_http(self) -> bool:
        return any(each.over for each in self.entries)

    def merged(self, member: Literal["grant", "arguments"]) -> dict[str, Any]:
        return {key: v for each in self.entries for key, v in getattr(each, member).items()}


class Table(Record, dict=True):
    guarantees: dict[str, Guarantee]
    paths: dict[str, Path]
    states: dict[str, State]
    cannot: list[Rule]
    advisory: list[Rule]

    def __post_init__(self) -> None:
        for name, entry in (*self.guarantees.items(), *self.paths.items(), *self.states.items()):
            entry.name = name

    @property
    def usual_state(self) -> State:
        return next(iter(self.states.values()))

    def every_pair(self) -> Iterator[tuple[Entry, Entry]]:
        yield from itertools.product(self.guarantees.values(), self.paths.values())
        yield from itertools.product(self.guarantees.values(), self.states.values())
        yield from itertools.product(self.states.values(), self.paths.values())

    def why_not(self, one: Entry, other: Entry) -> str | None:
        """Why a guarantee or a state cannot meet a path, or a guarantee a state."""
        if not isinstance(other, State):
            return next((rule.because for rule in self.cannot if rule.covers(one, other)), None)
        for rule in self.cannot:
            if one.name in rule.pair[0] and other.name in rule.pair[1]:
                return rule.because
        paths = self.paths.values()
        is_apart = all(self.why_not(one, path) or self.why_not(other, path) for path in paths)
        return "No path on which the guarantee applies has this state." if is_apart else None

    def advisory_source(self, case: Case) -> str | None:
        rules = [rule for rule in self.advisory if rule.covers(case.guarantee, case.path)]
        return rules[0].because if rules else case.path.advisory

    @cached_property
    def triples(self) -> list[Case]:
        """Every case that can occur."""
        guarantees, paths = self.guarantees.values(), self.paths.values()
        states = self.states.values()
        barred = {
            (one.name, other.name) for one, other in self.every_pair() if self.why_not(one, other)
        }
        return [
            Case(guarantee, path, state)
            for guarantee, state, path in itertools.product(guarantees, states, paths)
            if (guarantee.name, path.name) not in barred
            if (guarantee.name, state.name) not in barred
            if (state.name, path.name) not in barred
        ]

    @cached_property
    def pairs(self) -> list[Case]:
        """Each pair that can occur, beside the plainest third.

        A path meets each state with no restriction, and most of them with several at once."""
        met = set()
        chosen = []
        for case in self.triples:
            guarantee, state = case.guarantee, case.state
            is_first_path = (guarantee.name, state.name) not in met
            met.add((guarantee.name, state.name))
            is_cheap = state.change in (None, "another") and "composite" not in state.traits
            crosses = guarantee.name == CONTROL or (guarantee.in_more_states and is_cheap)
            if is_first_path or crosses or state is self.usual_state:
                chosen.append(case)
        return chosen

    def simpler(self, case: Case) -> Iterator[Case]:
        """The cases that leave out the path, the state or both, the plainest first."""
        alike = [each for each in self.pairs if each.guarantee is case.guarantee]
        plainest = alike[0].path
        for path, state in (
            (plainest, self.usual_state),
            (case.path, self.usual_state),
            (plainest, case.state),
        ):
            if not (path is case.path and state is case.state):
                yield from (each for each in alike if each.path is path and each.state is state)


@cache
def load() -> Table:
    return read_record(paths.FIXTURES / "guarantees.yaml", Table)
