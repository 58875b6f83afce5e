"""The read tools as a check calls them, over whichever transport."""

from abc import ABC, abstractmethod
from typing import Any

from contextful_suite.harness.answers import (
    Answer,
    Json,
    NotAdmitted,
    Refusal,
    read_protocol_error,
    read_reply,
    show,
)
from contextful_suite.harness.errors import WrongAnswer
from contextful_suite.harness.stdio import StdioConnection

PROTOCOL_VERSION = "2025-06-18"
MOST_PAGES = 100
GREETING = {
    "protocolVersion": PROTOCOL_VERSION,
    "capabilities": {},
    "clientInfo": {"name": "contextful-kit", "version": "1"},
}


def shake_hands(connection: StdioConnection) -> None:
    connection.request("initialize", GREETING)
    connection.notify("notifications/initialized")


class Client(ABC):
    @abstractmethod
    def request(self, method: str, params: Any = None) -> Json:
        """Send any JSON-RPC request, and return the whole response."""

    def result(self, method: str, params: Any = None) -> Any:
        """Send any JSON-RPC request that must succeed, and return its `result`."""
        response = self.request(method, params)
        if "error" in response:
            raise WrongAnswer("a result", repr(read_protocol_error(response["error"])))
        return response["result"]

    def listed_tools(self) -> list[Json]:
        """The entries of every page of `tools/list`."""
        listed: list[Json] = []
        params = None
        for _ in range(MOST_PAGES):
            result = self.result("tools/list", params)
            page = result.get("tools") if isinstance(result, dict) else None
            if not isinstance(page, list) or not all(
                isinstance(tool, dict) and isinstance(tool.get("name"), str) for tool in page
            ):
                raise WrongAnswer("a list of named `tools`", show(result))
            listed += page
            if result.get("nextCursor") is None:
                return listed
            params = {"cursor": result["nextCursor"]}
        raise WrongAnswer("a last page of tools", f"a `nextCursor` on each of {MOST_PAGES} pages")

    def tools(self) -> dict[str, Json]:
        """The listed tools by name, in the order listed."""
        return {tool["name"]: tool for tool in self.listed_tools()}

    def attempt(self, tool: str, /, **arguments: Any) -> Answer | Refusal:
        """Call a tool where the contract allows either outcome."""
        try:
            response = self.request("tools/call", {"name": tool, "arguments": arguments})
            return read_reply(response, tool, arguments)
        except NotAdmitted as error:
            return error.refusal

    def call(self, tool: str, /, **arguments: Any) -> Answer:
        """Call a tool that must answer."""
        reply = self.attempt(tool, **arguments)
        if isinstance(reply, Refusal):
            raise WrongAnswer("an answer", repr(reply))
        return reply

    def call_refusal(self, tool: str, /, **arguments: Any) -> Refusal:
        """Call a tool that must refuse."""
        reply = self.attempt(tool, **arguments)
        if isinstance(reply, Answer):
            raise WrongAnswer("a refusal", f"an answer: {reply!r}")
        return reply

    def query(self, sql: str, **arguments: Any) -> Answer:
        """Send a statement that must be admitted."""
        return self.call("context.query", sql=sql, **arguments)

    def refusal(self, sql: str, **arguments: Any) -> Refusal:
        """Send a statement that must be refused."""
        return self.call_refusal("context.query", sql=sql, **arguments)

    def describe(self, table: str | None = None, **arguments: Any) -> Answer:
        named = {} if table is None else {"table": table}
        return self.call("context.describe", **named, **arguments)


class StdioClient(StdioConnection, Client):
    """A server process that belongs to one check: the tools, and the raw stream beneath them."""
