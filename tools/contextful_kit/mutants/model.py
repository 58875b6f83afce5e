"""A mutant, whether derived from a tag or written as data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mutant:
    """One file of the reference package, with a fault. `file` is relative to the package."""

    name: str
    file: str
    line: int
    source: str
    further: tuple[tuple[str, str], ...] = ()
    """Each other file that the fault changes, with its source."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.name}"

    @property
    def label(self) -> str:
        """What the kill record calls it. No line number, so that unrelated edits leave it alone."""
        return f"{self.file}: {self.name}"
