"""The choices that shape a run, shared by `contextful-kit run` and plain pytest."""

from dataclasses import dataclass

DEFAULT_SEED = 1


@dataclass(frozen=True)
class Settings:
    binary: str | None = None
    target: str | None = None
    only: tuple[str, ...] = ()
    quick: bool = False
    strict: bool = False
    seed: int = DEFAULT_SEED
    patience: float = 1
    preflight: bool = True

    @property
    def advisory_binds(self) -> bool:
        """The reference is held to advisory checks in every run."""
        return self.strict or (self.binary is None and self.target is None)
