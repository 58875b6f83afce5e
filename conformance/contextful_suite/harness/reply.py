"""An HTTP response, read as far as a check asks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from contextful_kit import spec

from contextful_suite.harness.answers import (
    IDENTIFIER,
    Answer,
    Json,
    NotAdmitted,
    Refusal,
    leading_identifier,
    parse_json,
    read_reply,
)
from contextful_suite.harness.errors import TargetBroke, WrongAnswer
from contextful_suite.harness.jsonrpc import parse_message, verify_response
from contextful_suite.harness.respelling import READER
from contextful_suite.harness.shapes import words


@cache
def _specified() -> set[str]:
    clauses = spec.load().requirements.values()
    return {name for each in clauses for name in re.findall(f"`({IDENTIFIER})`", each.statement)}


@dataclass(frozen=True, repr=False)
class Reply:
    status: int
    headers: Mapping[str, str]
    """Found by name in any letter case."""
    body: bytes

    def __repr__(self) -> str:
        return f"status {self.status}: {self.text}"

    @property
    def text(self) -> str:
        return self.body.decode(errors="backslashreplace")

    @property
    def json(self) -> Any:
        try:
            return parse_json(self.body)
        except ValueError:
            raise WrongAnswer("a JSON body", repr(self)) from None

    @property
    def identifier(self) -> str | None:
        """The identifier in an error body. A binding check finds it anywhere in the JSON."""
        if "identifier" in self._error or self.status < 400 or not READER.respells:
            return self._error.get("identifier")
        try:
            texts = words(parse_json(self.body))
        except ValueError:
            return None
        found = {text for text in texts if re.fullmatch(IDENTIFIER, text)}
        leading = set(filter(None, map(leading_identifier, texts)))
        # Beside the identifier there may be a word of the same form, such as an error's class.
        for candidates in (found & _specified(), leading & _specified(), found, leading):
            if candidates:
                return candidates.pop() if len(candidates) == 1 else None
        return None

    @property
    def response(self) -> Json:
        """The JSON-RPC response, verified as on stdio."""
        if self.status == 500:
            raise TargetBroke("the target reported an internal error (status 500)")
        if self.status == 401:
            message = str(self._error.get("message", self.text))
            raise NotAdmitted(Refusal("admission", self.identifier, message, self._error, {}))
        if self.status != 200 and not isinstance(self._error.get("code"), int):
            raise WrongAnswer("a JSON-RPC response", repr(self))
        body = self.body
        # One clause forbids an event stream. The others are judged by the message inside it.
        if self.headers.get("content-type", "").startswith("text/event-stream"):
            body = b"".join(re.findall(rb"^data:(.*)", body, re.MULTILINE)[-1:])
        return verify_response(parse_message(body, "in an HTTP body"))

    @property
    def answer(self) -> Answer:
        """The answer to a tool call that must be admitted."""
        outcome = read_reply(self.response)
        if isinstance(outcome, Refusal):
            raise WrongAnswer("an answer", repr(outcome))
        return outcome

    @property
    def _error(self) -> Json:
        try:
            error = parse_json(self.body)["error"]
        except (ValueError, KeyError, TypeError):
            return {}
        return error if isinstance(error, dict) else {}
