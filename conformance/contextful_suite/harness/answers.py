"""A JSON-RPC response read as an answer or a refusal.

Only the shape that every answer must have is verified up front. The rest is verified when a
check asks for it, so that one wrong member fails the clause that owns it and no other.
"""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NoReturn

from contextful_suite.harness.errors import WrongAnswer
from contextful_suite.harness.respelling import LOOKED_FOR, READER, respell

Json = dict[str, Any]

IDENTIFIER = r"[A-Z][a-z0-9]+(?:[A-Z][a-z0-9]*)+"
# MCP's own SDKs put the code in front of a JSON-RPC error's message.
_LEADING_IDENTIFIER = re.compile(rf"\s*(?:MCP error -?\d+: )?({IDENTIFIER})\b")


def parse_json(text: str | bytes) -> Any:
    """Parse strict UTF-8 JSON, or raise ValueError."""

    def reject(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not JSON")

    try:
        return json.loads(text if isinstance(text, str) else text.decode(), parse_constant=reject)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def show(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _sought(kind: str, name: str) -> str:
    is_told = READER.respells and name in LOOKED_FOR
    return f"{kind} `{name}`" + (f", or {LOOKED_FOR[name]}" if is_told else "")


class _WholeText(str):
    """It spells the payload up to three times, so a failure shows the reply that it came from."""

    reply: object

    @classmethod
    def of(cls, reply: object, *parts: object) -> str:
        text = cls(show(parts))
        text.reply = reply
        return text

    def __repr__(self) -> str:
        return repr(self.reply)


class _Record(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise WrongAnswer(_sought("a column", name), f"only {show(list(self))}")


@dataclass(frozen=True, repr=False)
class Answer:
    """An admitted call. Index it for a member of the payload: `answer["contextful.bounds"]`."""

    payload: Json
    """As it came. Indexing, `columns` and `rows` read `members` instead."""
    result: Json = field(default_factory=dict, compare=False)
    tool: str = field(default="", compare=False)
    arguments: Json = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        is_description = self.tool == "context.describe"
        if "rows" in self.payload and not is_description and not self._is_projection():
            raise WrongAnswer("named columns, and rows as long as `columns`", show(self.payload))

    def _is_projection(self) -> bool:
        columns, rows = self.payload.get("columns"), self.payload["rows"]
        return (
            isinstance(columns, list)
            and all(isinstance(name, str) for name in columns)
            and isinstance(rows, list)
            and all(isinstance(row, list) and len(row) == len(columns) for row in rows)
        )

    @property
    def members(self) -> Json:
        """The payload, which a binding check reads in upstream's names and nesting."""
        return self._respelt if READER.respells else self.payload

    @cached_property
    def _respelt(self) -> Json:
        return respell(self.payload, self.tool, self.arguments)

    def __contains__(self, member: str) -> bool:
        return member in self.members

    def __getitem__(self, member: str) -> Any:
        if member not in self:
            raise WrongAnswer(_sought("a member", member), f"only {show(list(self.payload))}")
        return self.members[member]

    def __repr__(self) -> str:
        return show(self.payload)

    @property
    def columns(self) -> Any:
        return self["columns"]

    @property
    def rows(self) -> Any:
        return self["rows"]

    @property
    def truncated(self) -> bool:
        truncated = self["truncated"]
        if not isinstance(truncated, bool):
            raise WrongAnswer("`truncated` as a boolean", show(truncated))
        return truncated

    @property
    def records(self) -> list[Json]:
        """The rows keyed by column name, for answers whose column order is free."""
        columns = self.columns
        return [_Record(zip(columns, row, strict=True)) for row in self.rows]

    @property
    def cell(self) -> Any:
        """The only cell of the only row."""
        if len(self.rows) != 1 or len(self.columns) != 1:
            raise WrongAnswer("one row of one cell", show(self.rows))
        return self.rows[0][0]

    def column(self, name: str) -> list[Any]:
        if name not in self.columns:
            raise WrongAnswer(_sought("a column", name), f"only {show(self.payload['columns'])}")
        position = self.columns.index(name)
        return [row[position] for row in self.rows]

    @property
    def text(self) -> str:
        """All that came back, to search for what must not be disclosed."""
        # In a text block the payload is escaped twice, which would hide some of what it spells.
        return _WholeText.of(self, self.payload, self.result)


@dataclass(frozen=True, repr=False)
class Refusal:
    """A refused call, in any of the three error forms, or a credential that was turned away."""

    form: Literal["typed", "text", "protocol", "admission"]
    identifier: str | None
    message: str
    error: Json
    """The typed error object, or JSON-RPC's; empty in the text form."""
    result: Json

    @property
    def code(self) -> Any:
        return self.error.get("code")

    @property
    def text(self) -> str:
        """All that came back, to search for what must not be disclosed."""
        return _WholeText.of(self, self.message, self.result or self.error)

    def __repr__(self) -> str:
        return f"a refusal: {self.message}"


class NotAdmitted(WrongAnswer):
    """A listener turned the credential away, so there is no JSON-RPC response."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__("an admitted credential", repr(refusal))
        self.refusal = refusal


def read_reply(response: Json, tool: str = "", arguments: Json | None = None) -> Answer | Refusal:
    """Read the response to a `tools/call`."""
    if "error" in response:
        return read_protocol_error(response["error"])
    result = response["result"]
    if not isinstance(result, dict) or not isinstance(result.get("content"), list):
        raise WrongAnswer("a tool result with a `content` list", show(result))
    text = "\n".join(
        str(block["text"])
        for block in result["content"]
        if isinstance(block, dict) and "text" in block
    )
    payload = result.get("structuredContent") or _object_in(text)
    if result.get("isError") is True:
        error = payload.get("error") if isinstance(payload, dict) else None
        if not isinstance(error, dict):
            return Refusal("text", leading_identifier(text), text, {}, result)
        message = str(error.get("message", text))
        identifier = error.get("identifier") or leading_identifier(message)
        return Refusal("typed", identifier, message, error, result)
    if not isinstance(payload, dict):
        raise WrongAnswer("a tool result that holds a JSON object", show(result))
    return Answer(payload, result, tool, arguments or {})


def read_protocol_error(error: Json) -> Refusal:
    message = str(error.get("message", ""))
    return Refusal("protocol", leading_identifier(message), message, error, {})


def _object_in(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        return None


def leading_identifier(text: str) -> str | None:
    match = _LEADING_IDENTIFIER.match(text)
    return match[1] if match else None
