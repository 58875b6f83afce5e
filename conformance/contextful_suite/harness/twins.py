"""Two worlds that differ only in what a caller may not see, and so must answer it alike."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from contextful_suite.harness.answers import Answer, Json, Refusal, show
from contextful_suite.harness.blueprint import twin_data
from contextful_suite.harness.client import Client
from contextful_suite.harness.errors import WrongAnswer
from contextful_suite.harness.world import World, Worlds

# What the contract discloses about hidden rows, as members or columns, and what a clock decides.
DISCLOSED = frozenset({"rows_dropped", "_row_seq", "_commit_seq", "elapsed_ms"})


@dataclass(frozen=True)
class Probe:
    """One call. An argument that is a function is called with each twin's caller."""

    tool: str
    arguments: Json
    refused: bool = False
    """Which outcome is due, so that two worlds cannot agree merely by refusing everything."""
    discloses: tuple[str, ...] = ()
    """Further members or columns that may differ for this call."""
    view: Callable[[Answer], Any] | None = None
    """What to compare, where only part of an answer is protected."""

    def ask(self, caller: Client) -> Answer | Refusal:
        arguments = {
            name: value(caller) if callable(value) else value
            for name, value in self.arguments.items()
        }
        return (caller.call_refusal if self.refused else caller.call)(self.tool, **arguments)


class Twins:
    """The two read-only worlds of a file that has the key `twins`."""

    def __init__(self, worlds: Worlds, name: str) -> None:
        self.worlds = [
            worlds.shared(f"{name}-{side + 1}", partial(twin_data, name, side)) for side in (0, 1)
        ]

    def agree(self, caller: str, probes: Iterable[Probe]) -> None:
        """Fail unless each probe has one outcome in both worlds, free of their hidden values."""
        for probe in probes:
            expected, received = (self._observe(world, caller, probe) for world in self.worlds)
            if received != expected and not self._only_wording_varies(caller, probe, expected):
                compared = json.loads(expected), json.loads(received)
                raise WrongAnswer(f"the twin world's outcome: {expected}", received, compared)

    def _only_wording_varies(self, caller: str, probe: Probe, before: str) -> bool:
        """A message that changes by itself, as with a request's number in it, tells nothing."""
        if not probe.refused or self._observe(self.worlds[0], caller, probe) == before:
            return False
        refusals = [probe.ask(world.caller(caller)) for world in self.worlds]
        return len({each.identifier for each in refusals if isinstance(each, Refusal)}) == 1

    def _observe(self, world: World, caller: str, probe: Probe) -> str:
        outcome = probe.ask(world.caller(caller))
        for name, value in world.values.items():
            if name.startswith("hidden") and str(value) in outcome.text:
                raise WrongAnswer(f"no trace of the hidden value {value}", repr(outcome))
        seen: Any
        if isinstance(outcome, Refusal):
            seen = [outcome.form, outcome.identifier, outcome.message, outcome.error]
        elif probe.view:
            seen = probe.view(outcome)
        else:
            seen = _protected(outcome, DISCLOSED.union(probe.discloses))
        return _canonical(seen).replace(show(str(world.directory))[1:-1], "[world]")


def _protected(answer: Answer, disclosed: frozenset[str]) -> Json:
    payload = dict(answer.members)
    if "rows" in answer and answer.tool != "context.describe":
        # The order of rows, and of a landed file's columns, is left free.
        rows = [
            sorted(
                _canonical([name, _without(cell, disclosed)])
                for name, cell in zip(answer.columns, row, strict=True)
                if name not in disclosed
            )
            for row in answer.rows
        ]
        payload |= {"columns": sorted(answer.columns), "rows": sorted(rows)}
    protected: Json = _without(payload, disclosed)
    return protected


def _without(value: Any, disclosed: frozenset[str]) -> Any:
    if isinstance(value, dict):
        return {key: _without(v, disclosed) for key, v in value.items() if key not in disclosed}
    return [_without(item, disclosed) for item in value] if isinstance(value, list) else value


def _canonical(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
