"""Shortens an exchange by what it says twice, or by its framing."""

import json
import re
from contextlib import suppress
from typing import Any

from contextful_suite.harness.answers import parse_json, show
from contextful_suite.harness.matchers import exactly

SAME_AS_STRUCTURED = "[the same as structuredContent]"
_TEXT_MEMBER = re.compile(r'("text"\s*:\s*)("(?:[^"\\]++|\\.)*+")')
_MISSHAPEN = (LookupError, TypeError, ValueError, RecursionError)


def _message_in(text: str) -> Any:
    """The JSON that follows any HTTP head."""
    return parse_json(text[text.index("{") :])


def without_second_copy(answer: str) -> str:
    """Leave out a text block that spells the structured content. One that differs is kept."""

    def shorten(member: re.Match[str]) -> str:
        with suppress(*_MISSHAPEN):
            if parse_json(json.loads(member[2])) == structured:
                return member[1] + show(SAME_AS_STRUCTURED)
        return member[0]

    with suppress(*_MISSHAPEN):
        structured = exactly(_message_in(answer)["result"]["structuredContent"])
        return _TEXT_MEMBER.sub(shorten, answer)
    return answer


def method_of(sent: str) -> object:
    with suppress(*_MISSHAPEN):
        return _message_in(sent)["method"]
    return None


def unframed(text: str) -> str:
    """A tool call as its name and arguments, and its result as the payload. All else as it is."""
    with suppress(*_MISSHAPEN):
        message = _message_in(text)
        if "result" in message:
            return show(message["result"]["structuredContent"])
        return f"{message['params']['name']} {show(message['params']['arguments'])}"
    return text
