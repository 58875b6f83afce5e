"""What the command line chose."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    rounds: int
    scale: float
    chinook: Path | None
    vintages: Path | None = None
    documents: int = 50_000
    quality: tuple[Path, ...] = ()
    soak_minutes: float = 20
    rows: int = 1_000_000

    @property
    def slow_rounds(self) -> int:
        """Rounds for work that takes long: a start-up, or an analytic query."""
        return max(3, self.rounds // 20)
