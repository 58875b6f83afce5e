"""How one check ended, as plain data that can travel inside a pytest report."""

from dataclasses import dataclass, field
from enum import StrEnum

import msgspec

OPTIONAL_SET_UP = "optional set-up"


class Kind(StrEnum):
    PASSED = "passed"
    WRONG_ANSWER = "wrong-answer"
    TARGET_BROKE = "target-broke"
    BLOCKED = "blocked"
    KIT_FAULT = "kit-fault"
    NOT_RUN = "not-run"
    NOT_CLAIMED = "not-claimed"

    @property
    def is_failure(self) -> bool:
        return self not in (Kind.PASSED, Kind.NOT_RUN, Kind.NOT_CLAIMED)


@dataclass(frozen=True)
class Evidence:
    """Why a check did not pass, or its last exchanges if it did.

    Every text is already redacted and safe to print."""

    cause: str = ""
    check: str = ""
    expected: str = ""
    received: str = ""
    exchanges: list[tuple[str, str]] = field(default_factory=list)
    process: str = ""
    stderr: str = ""
    reproduction: str = ""

    def fields(self) -> list[tuple[str, str]]:
        """The labelled texts of a failure block."""
        dialogue = [
            labelled
            for sent, answer in self.exchanges
            for labelled in (("sent", sent), ("answer", answer))
        ]
        labelled = [
            ("cause", self.cause),
            *dialogue,
            ("check", self.check),
            ("expected", self.expected),
            ("received", self.received),
            ("process", self.process),
            ("stderr", self.stderr),
            ("replay", self.reproduction),
        ]
        return [(label, text) for label, text in labelled if text]


@dataclass(frozen=True)
class Outcome:
    test: str
    requirements: list[str]
    kind: Kind
    advisory: str | None = None
    """The source, if the check is marked advisory or lacked set-up that is optional."""
    evidence: Evidence = field(default_factory=Evidence)


@dataclass(frozen=True)
class Bulletin:
    """What the plugin attaches to a pytest report, as `report.contextful`."""

    outcome: Outcome
    profiles: list[str] | None = None
    """The target's claim, once it is known."""
    diagnosis: Evidence | None = None
    """Set when the target is past judging, and the run stops here."""
    identity: str | None = None


def read_bulletin(report: object) -> Bulletin | None:
    """Return what a pytest report says of a check's ending, if that phase ended the check."""
    encoded = getattr(report, "contextful", None)
    return None if encoded is None else msgspec.json.decode(encoded, type=Bulletin)


def format_block(title: str, fields: list[tuple[str, str]]) -> str:
    indent = "\n" + " " * 12
    return "\n".join(
        [title, *(f"  {label:<9} {indent.join(t.splitlines())}" for label, t in fields)]
    )
