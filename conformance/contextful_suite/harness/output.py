"""What a finished command left behind."""

import re
from dataclasses import dataclass
from typing import Any

from contextful_suite.harness.answers import IDENTIFIER, parse_json
from contextful_suite.harness.errors import TargetBroke, WrongAnswer
from contextful_suite.harness.process import Child, describe_exit
from contextful_suite.harness.transcript import Exchange

# An internal fault by sysexits.h, and a Rust panic. From 126 up, a shell reports that it could
# not run the command or that a signal ended it.
_CRASH_STATUSES = {70, 101, *range(126, 256)}
_CRASH_TEXT = re.compile(r"^Traceback \(most recent call last\):|^thread '.*panicked at", re.M)


@dataclass(frozen=True)
class Output:
    status: int
    stdout: str
    stderr: str

    @classmethod
    def of(cls, child: Child, exchange: Exchange) -> "Output":
        """Wait for `child` to exit. A crash is raised here, so it never passes for a refusal."""
        stdout = child.wait().decode(errors="replace")
        assert child.status is not None
        output = cls(child.status, stdout, child.stderr())
        exchange.received += f"exit status {output.status}\n{stdout}"
        if output.status not in range(256) or output.status in _CRASH_STATUSES:
            raise TargetBroke(f"the target crashed: it {describe_exit(output.status)}")
        if output.status and _CRASH_TEXT.search(output.stderr):
            raise TargetBroke("the target crashed: it printed a traceback")
        return output

    @property
    def lines(self) -> list[str]:
        return self.stdout.splitlines()

    @property
    def json(self) -> Any:
        try:
            return parse_json(self.stdout)
        except ValueError:
            raise WrongAnswer("one JSON value on stdout", self.stdout or "nothing") from None

    @property
    def identifiers(self) -> list[str]:
        """Each `Identifier:` printed. There may be a prefix, and `compact` reports on stdout."""
        return re.findall(rf"\b({IDENTIFIER}):", f"{self.stderr}\n{self.stdout}")
