"""A running deployment, of which the kit has only a URL and one credential."""

import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import SplitResult, quote, urlsplit

from contextful_suite.harness.answers import Json, Refusal
from contextful_suite.harness.client import GREETING, Client
from contextful_suite.harness.driver import PROFILES, Abilities
from contextful_suite.harness.errors import BadTarget, Blocked, KitFault, WrongAnswer
from contextful_suite.harness.jsonrpc import request_message
from contextful_suite.harness.listener import Listener
from contextful_suite.harness.process import Host
from contextful_suite.harness.transcript import SHORTEST_SECRET
from contextful_suite.harness.web import is_loopback

TOKEN_VARIABLE = "CONTEXTFUL_TOKEN"


def deployment_url(url: str) -> SplitResult:
    """A refused URL is never repeated, as it may hold a password."""
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or not re.fullmatch(r"[!-~]+", url):
        raise BadTarget("--url must be such as https://host/mcp")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise BadTarget(f"--url takes no user, query or fragment; the token is {TOKEN_VARIABLE}")
    if parts.scheme == "http" and not is_loopback(str(parts.hostname)):
        raise BadTarget("--url needs https:// beyond loopback, or the token would travel in clear")
    return parts


def deployment_token() -> str:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not token:
        raise BadTarget(f"--url needs a bearer credential in {TOKEN_VARIABLE}")
    if not re.fullmatch(r"[!-~]+", token):
        raise BadTarget(f"{TOKEN_VARIABLE} must be one word of ASCII, without `Bearer`")
    if len(token.rstrip("=")) < SHORTEST_SECRET:
        raise BadTarget(f"{TOKEN_VARIABLE} is too short to be kept out of a report")
    return token


class Deployment:
    """It stands in the driver's place with no step, so no check can build or change a world."""

    def __init__(self, host: Host, url: str) -> None:
        self.token = deployment_token()
        # An echo of the token may come back escaped as JSON or as part of a URL.
        bare = self.token.rstrip("=")
        for spelling in (bare, bare.replace("/", "\\/"), quote(bare, safe="")):
            host.transcript.conceal(spelling)
        self._conceal = host.transcript.conceal
        self.listener = Listener(host, url, parse=deployment_url)
        self.caller = self.listener.client(self.token)

    def admitted_caller(self) -> Client:
        try:
            self._join_session()
            listing = self.caller.attempt("context.describe")
        except WrongAnswer as error:
            raise Blocked(f"{self.listener.url} is no MCP endpoint: {error}") from None
        # A server that lacks the tool is no Contextful server, and that is a verdict.
        if isinstance(listing, Refusal) and not self.lacks("context.describe"):
            raise Blocked(f"the credential in {TOKEN_VARIABLE} met {listing!r}")
        return self.caller

    def lacks(self, tool: str) -> bool:
        with suppress(WrongAnswer):
            return tool not in self.caller.tools()
        return False

    def _join_session(self) -> None:
        """One clause forbids sessions. The others should not all fail for the want of one."""
        greeted = self.listener.post(self.token, request_message("initialize", GREETING))
        if session := greeted.headers.get("mcp-session-id"):
            self._conceal(session)
            self.listener.session = {"mcp-session-id": session}
            self.listener.post(
                self.token, {"jsonrpc": "2.0", "method": "notifications/initialized"}
            )

    def tables(self) -> list[str]:
        """The names that `context.describe` lists; none if the listing has another shape."""
        listing = self.caller.describe().payload
        with suppress(LookupError, TypeError):
            return [each["table"] for each in listing["tables"] if isinstance(each["table"], str)]
        return []

    def hello(self) -> Abilities:
        # What a deployment claims is unknown, so what cannot be run is not-run, never not-claimed.
        return Abilities((), ("http",), PROFILES, None)

    def perform(self, step: str, world: Path, fields: Json) -> Json:
        raise KitFault(f"a running deployment takes no step, so not `{step}`")

    def close(self) -> None:
        self.listener.close()
