"""The choices that shape a run, shared by `contextful-kit run` and plain pytest."""

from argparse import ArgumentTypeError
from dataclasses import dataclass

DEFAULT_SEED = 1
SHUFFLE_HELP = "run the checks in an order drawn from the seed"
THOROUGH_HELP = "try each guarantee on every path in every state, and draw many more requests"
MOST_PATIENCE = 1000
TRANSPORT_CHOICES = ("stdio", "http", "both")
TRANSPORT_HELP = "what carries the tool checks (default: stdio if the target has it)"


def patience(text: str) -> float:
    """Read the factor by which every deadline is multiplied."""
    if not 0 < float(text) <= MOST_PATIENCE:
        raise ArgumentTypeError(f"must be above 0 and at most {MOST_PATIENCE}")
    return float(text)


@dataclass(frozen=True)
class Settings:
    binary: str | None = None
    target: str | None = None
    url: str | None = None
    only: tuple[str, ...] = ()
    quick: bool = False
    thorough: bool = False
    strict: bool = False
    seed: int = DEFAULT_SEED
    shuffle: bool = False
    patience: float = 1
    preflight: bool = True
    transport: str | None = None
    reproductions: str | None = None
    """The folder in which each failure leaves what replays it."""

    @property
    def target_name(self) -> str:
        return self.binary or self.target or self.url or "reference"

    @property
    def judges_the_reference(self) -> bool:
        return self.binary is None and self.target is None and self.url is None

    @property
    def advisory_binds(self) -> bool:
        """The reference is held to advisory checks in every run."""
        return self.strict or self.judges_the_reference
