"""A server's network face: the tools over HTTP, and the requests and sockets beneath them."""

import itertools
import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Protocol
from urllib.parse import SplitResult

from contextful_suite.harness.answers import Json
from contextful_suite.harness.canaries import TakeOff, Watch, as_it_came, unwatched
from contextful_suite.harness.client import PROTOCOL_VERSION, Client
from contextful_suite.harness.errors import Blocked, KitFault, LeftOut, TargetBroke
from contextful_suite.harness.holder import Holder
from contextful_suite.harness.jsonrpc import encode, query_message, request_message, verify_id
from contextful_suite.harness.output import Output
from contextful_suite.harness.process import Child, Host, Launch
from contextful_suite.harness.reply import Reply
from contextful_suite.harness.transcript import Exchange, last_line
from contextful_suite.harness.web import describe, fetch, loopback_url
from contextful_suite.harness.wire import Wire, noting_connection

MAX_IN_FLIGHT = 32
_ANNOUNCEMENT = re.compile(rb"listening on (\w+://\S+)\s")
_MCP_HEADERS = {
    "content-type": "application/json",
    "accept": "application/json, text/event-stream",
    "mcp-protocol-version": PROTOCOL_VERSION,
}

Headers = Mapping[str, str | None]


class Presenter(Protocol):
    @property
    def credential(self) -> str: ...
    @property
    def holder(self) -> Holder | None: ...


Who = Presenter | str | None
"""A caller, a credential's text, or nobody."""


class Listener:
    def __init__(
        self,
        host: Host,
        url: str,
        child: Child | None = None,
        parse: Callable[[str], SplitResult] = loopback_url,
    ) -> None:
        parts = parse(url)
        self.origin = f"{parts.scheme}://{parts.netloc}"
        self.path = parts.path or "/mcp"
        self.url = self.origin + self.path
        self.address = (str(parts.hostname), parts.port or 0)
        self.until_closed = ExitStack()
        self._host = host
        self._child = child
        self._broken = False
        self.watch: Watch = unwatched
        self.take_off: TakeOff = as_it_came
        self.check_message = host.claim.check_message
        self.session: dict[str, str] = {}
        """The header of a session, for a deployment that wrongly demands one."""

    @classmethod
    def start(cls, host: Host, launch: Launch) -> "Listener":
        """Start a server and wait until it says where it listens."""
        child = host.start(launch)
        start = Exchange("the listener's start", str(child.launch), child.stderr)
        host.transcript.exchanges.append(start)
        try:
            url = child.await_output(_ANNOUNCEMENT, "`listening on URL`")
            return cls(host, url.decode(errors="replace"), child)
        except (Blocked, TargetBroke) as error:
            child.kill()
            cause = f"the listener did not start: {error}\n{last_line(child.stderr())}"
            raise Blocked(cause) from None

    @property
    def alive(self) -> bool:
        return not self._broken and (self._child is None or self._child.status is None)

    @property
    def child(self) -> Child:
        """The process, for `signal(number)` and `stderr()`."""
        if self._child is None:
            raise LeftOut("the target's listener is not a process that the kit started")
        return self._child

    def client(self, who: Who) -> "HttpClient":
        return HttpClient(self, who)

    def query(self, who: Who, sql: str, headers: Headers | None = None, **arguments: Any) -> Reply:
        return self.post(who, query_message(sql, **arguments), headers)

    def post(self, who: Who, message: Any, headers: Headers | None = None) -> Reply:
        """Post bytes, text or JSON as an MCP client would. A header given as None is left out."""
        self.check_message(message)
        body = encode(message)
        return self.send("POST", self.path, who, _merge(_MCP_HEADERS | self.session, headers), body)

    def send(
        self,
        method: str,
        path: str,
        who: Who = None,
        headers: Headers | None = None,
        body: bytes = b"",
    ) -> Reply:
        """Send any well-formed request."""
        if not path.startswith("/"):
            raise KitFault(f"a request's path starts with `/`, unlike `{path}`")
        fields = self._fields(method, path, who, headers, body)
        exchange = self._record(_render(method, path, fields, body))
        inspect = self.watch(exchange.sent)
        note = noting_connection(self.address)
        note("send", _render(method, path, {**self._framing(body), **fields}, body))
        try:
            reply = fetch(method, self.origin + path, fields, body, self._host.seconds)
        except TargetBroke:
            self._broken = True
            note("receive")
            raise
        exchange.received = describe(reply)
        note("receive", f"{reply.status} {reply.text}")
        note("hang_up")
        inspect(exchange.received)
        return replace(reply, body=self.take_off(reply.body))

    def framed(self, who: Who, message: Any, headers: Headers | None = None) -> bytes:
        """The bytes that `post` would send, for a socket."""
        self.check_message(message)
        return self.rendered("POST", self.path, who, _merge(_MCP_HEADERS, headers), encode(message))

    def rendered(
        self,
        method: str,
        path: str,
        who: Who = None,
        headers: Headers | None = None,
        body: bytes = b"",
    ) -> bytes:
        """The bytes that `send` would send, for a socket."""
        given = _merge(self._framing(body), headers)
        return _render(method, path, self._fields(method, path, who, given, body), body)

    def socket(self) -> Wire:
        wire = Wire(self.address, self._host.seconds, self._record(b""), self.watch, self.take_off)
        self.until_closed.callback(wire.close)
        return wire

    def begin(self, who: Who, sql: str, **arguments: Any) -> Wire:
        """Send a statement on a socket of its own, and do not wait for the answer."""
        wire = self.socket()
        wire.send(self.framed(who, query_message(sql, **arguments)))
        return wire

    def finish(self, seconds: float = 0) -> Output:
        """Wait for the exit after a signal, `seconds` longer than for an exchange."""
        self.child.seconds += seconds
        return Output.of(self.child, self._record(b"the listener's exit"))

    def close(self) -> None:
        self._broken = True
        if self._child:
            self._child.kill()
        self.until_closed.close()

    def _framing(self, body: bytes) -> dict[str, str]:
        return {"host": self.origin.partition("//")[2], "content-length": str(len(body))}

    def _fields(
        self, method: str, path: str, who: Who, headers: Headers | None, body: bytes
    ) -> dict[str, str]:
        admission = {}
        if who is not None:
            caller = _Bearer(who) if isinstance(who, str) else who
            self._host.transcript.conceal(caller.credential)
            scheme = "DPoP" if caller.holder else "Bearer"
            admission["authorization"] = f"{scheme} {caller.credential}".rstrip()
            if caller.holder:
                admission["dpop"] = caller.holder.proof(body, method=method, target=path)
        merged = _merge(admission, headers)
        return {name: value for name, value in merged.items() if value is not None}

    def _record(self, sent: bytes) -> Exchange:
        process = str(self._child.launch) if self._child else self.url
        stderr = self._child.stderr if self._child else str
        exchange = Exchange(sent.decode(errors="backslashreplace"), process, stderr)
        self._host.transcript.exchanges.append(exchange)
        return exchange


class HttpClient(Client):
    """The tools, under one credential. The transport keeps no session, so there is no handshake."""

    _ids = itertools.count(1)

    def __init__(self, listener: Listener, who: Who) -> None:
        self._listener = listener
        self._who = who

    def request(self, method: str, params: Any = None) -> Json:
        request_id = next(self._ids)
        reply = self._listener.post(self._who, request_message(method, params, request_id))
        return verify_id(reply.response, request_id)


@dataclass(frozen=True)
class _Bearer:
    credential: str
    holder: Holder | None = None


def _merge(defaults: Headers, given: Headers | None) -> Headers:
    return {**defaults, **{name.lower(): value for name, value in (given or {}).items()}}


def _render(method: str, path: str, fields: Mapping[str, str], body: bytes) -> bytes:
    lines = [f"{method} {path} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
    return encode("\r\n".join([*lines, "", ""])) + body
