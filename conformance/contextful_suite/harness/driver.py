"""The steps that build a world, and what an adapter must offer to carry them out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from contextful_suite.harness.answers import Json

PROTOCOL = 1
TRANSPORTS = ("stdio", "http")
PROFILES = ("sql", "policy", "http", "time", "retrieval", "memory", "cli")
ZONE = "on-prem:hq"
"""The zone of every credential that a target without `policy` is asked for."""


@dataclass(frozen=True)
class Abilities:
    steps: tuple[str, ...]
    transports: tuple[str, ...]
    profiles: tuple[str, ...]
    command: tuple[str, ...] | None
    """The words that stand for `contextful`, if the target has upstream's verbs."""


class Driver(Protocol):
    def hello(self) -> Abilities: ...

    def perform(self, step: str, world: Path, fields: Json) -> Json:
        """Carry out one step in a world's folder. Raise Blocked or TargetBroke if it fails."""

    def close(self) -> None: ...
