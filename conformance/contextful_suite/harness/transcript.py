"""What passed between a check and the target, and how to show it safely."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

KEPT_EXCHANGES = 24
SHOWN_CHARACTERS = 1200
# Replacing a shorter "secret" (a broken `mint` may print one letter) would shred the report.
SHORTEST_SECRET = 8
_TOKEN = re.compile(r"[\w+/=-]{64,}", re.ASCII)
_LONG_RUN = re.compile(r"(\S)\1{79,}+")


@dataclass
class Exchange:
    sent: str
    process: str
    read_stderr: Callable[[], str]
    received: str = ""


def last_line(stderr: str) -> str:
    """Where a command that gives up says why."""
    return stderr.strip().rpartition("\n")[2]


class Transcript:
    """The latest exchanges of the running check, and the secrets of the whole run."""

    def __init__(self) -> None:
        self.exchanges: deque[Exchange] = deque(maxlen=KEPT_EXCHANGES)
        self.optional_set_up: set[str] = set()
        """What the running check rests on that the target was free to refuse."""
        self._tokens: set[str] = set()
        self._other_secrets: set[str] = set()

    def conceal(self, secret: str) -> None:
        # Base64 padding is optional, so the target may echo a token without it.
        secret = secret.strip().rstrip("=")
        if len(secret) >= SHORTEST_SECRET:
            (self._tokens if _TOKEN.fullmatch(secret) else self._other_secrets).add(secret)

    def redact(self, text: str) -> str:
        """Put a number in each secret's place, so that a replay can tell them apart."""
        for number, secret in enumerate(_longest_first(self._tokens | self._other_secrets)):
            text = text.replace(secret, f"[secret-{number}]")
        return text

    def present(self, text: str, limit: int = SHOWN_CHARACTERS) -> str:
        """Make text fit for a terminal or a report: no secret, no control character, not long."""
        # A run has hundreds of tokens, so a long text is not searched for each of them.
        words = " ".join(_TOKEN.findall(text))
        letters = set(words)
        held = {token for token in self._tokens if token[0] in letters and token in words}
        for secret in _longest_first(held | self._other_secrets):
            text = text.replace(secret, "[redacted]")
        text = _LONG_RUN.sub(lambda run: f"[{run[1]} {len(run[0])} times]", text)
        return "\n".join(map(_printable, re.split(r"\r?\n", shortened(text, limit).strip())))


def shortened(text: str, limit: int) -> str:
    """Only for redacted text, since half a secret would no longer be found."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]} [{len(text) - 2 * half} characters left out] {text[-half:]}"


def _longest_first(secrets: set[str]) -> list[str]:
    return sorted(secrets, key=len, reverse=True)


def _printable(line: str) -> str:
    if line.isprintable():
        return line
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)
