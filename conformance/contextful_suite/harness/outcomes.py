"""How one check ended, as plain data that can travel inside a pytest report."""

import re
from dataclasses import dataclass, field
from enum import StrEnum

import msgspec

OPTIONAL_SET_UP = "optional set-up"
WORTH_A_REFERENCE = 100
"""A shorter text is quicker to read again than to look up."""
_PAYLOAD = re.compile(r"(an? \w+: |[\w.]+ = |)(.*)", re.DOTALL)
_CUT = re.compile(r" \[\d+ characters left out\] ")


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
    difference: str = ""
    """`PATH: expected X, received Y`, for the first place at which the two differ."""
    values: str = ""
    """What the names in a failed assertion stood for, one to a line."""
    optional_set_up: str = ""
    """What the target accepted, and could have refused to make the check advisory."""

    def fields(self) -> list[tuple[str, str]]:
        """The labelled texts of a failure block."""
        dialogue = [
            labelled
            for sent, answer in self.exchanges
            for labelled in (("sent", sent), ("answer", answer))
        ]
        is_whole = self.difference.endswith(f", received {self.received}")
        values = map(self._unless_answered, self.values.splitlines())
        labelled = [
            ("cause", self.cause),
            *dialogue,
            ("check", self.check),
            ("differs", self.difference),
            ("expected", "" if is_whole else self.expected),
            ("received", "" if is_whole else self._unless_answered(self.received)),
            ("where", "\n".join(values)),
            ("note", self._note()),
            ("process", self.process),
            ("stderr", self.stderr),
            ("replay", self.reproduction),
        ]
        return [(label, text) for label, text in labelled if text]

    def _unless_answered(self, text: str) -> str:
        """Point to a payload that one of the answers already shows."""
        label, payload = _PAYLOAD.findall(text)[0]
        # Of a text that was cut, the answer need show only what is left.
        parts = [_bare(part) for part in _CUT.split(payload)]
        for back, (_, answer) in enumerate(reversed(self.exchanges)):
            if len(payload) >= WORTH_A_REFERENCE and all(part in _bare(answer) for part in parts):
                return f"{label}as in {'an earlier' if back else 'the last'} answer above"
        return text

    def _note(self) -> str:
        return self.optional_set_up and (
            f"The target accepted optional set-up: {self.optional_set_up}. "
            "Had it refused, this check would be advisory."
        )


def _bare(text: str) -> str:
    """Without the spaces and escapes in which two spellings of one JSON value differ."""
    return re.sub(r"[\s\\]", "", text)


@dataclass(frozen=True)
class Outcome:
    test: str
    requirements: list[str]
    kind: Kind
    advisory: str | None = None
    """The source, if the check is marked advisory or lacked set-up that is optional."""
    evidence: Evidence = field(default_factory=Evidence)


@dataclass(frozen=True)
class CheckReport:
    """What the plugin attaches to a pytest report, as `report.contextful`."""

    outcome: Outcome
    profiles: list[str] | None = None
    """The target's claim, once it is known."""
    diagnosis: Evidence | None = None
    """Set when the target is past judging, and the run stops here."""
    identity: str | None = None


def read_check_report(report: object) -> CheckReport | None:
    """Return what a pytest report says of a check's ending, if that phase ended the check."""
    encoded = getattr(report, "contextful", None)
    return None if encoded is None else msgspec.json.decode(encoded, type=CheckReport)


def format_block(title: str, fields: list[tuple[str, str]]) -> str:
    indent = "\n" + " " * 12
    return "\n".join(
        [title, *(f"  {label:<9} {indent.join(t.splitlines())}" for label, t in fields)]
    )
