"""What a run found, before anything is concluded from it."""

from dataclasses import dataclass, field

from contextful_suite.harness.outcomes import Evidence, Outcome


@dataclass
class Results:
    outcomes: list[Outcome] = field(default_factory=list)
    tested: set[str] = field(default_factory=set)
    """Every requirement that has a check, chosen or not."""
    written: set[tuple[str, str]] = field(default_factory=set)
    """Each requirement with each of its checks, as `file::function`."""
    attestations: dict[str, str] = field(default_factory=dict)
    identity: str | None = None
    profiles: list[str] | None = None
    diagnosis: Evidence | None = None
    faults: list[str] = field(default_factory=list)
    """Faults of the kit outside any one check, such as a file that cannot be imported."""
