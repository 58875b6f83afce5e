"""Someone who holds a credential for a world, and reads it through a server."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from contextful_suite.harness.answers import Answer, Json, Refusal, read_reply
from contextful_suite.harness.client import GREETING, Client, StdioClient, shake_hands
from contextful_suite.harness.errors import Blocked, TargetBroke, WrongAnswer
from contextful_suite.harness.holder import Holder
from contextful_suite.harness.jsonrpc import parse_message, query_message, request_message
from contextful_suite.harness.process import Launch
from contextful_suite.harness.servers import Servers
from contextful_suite.harness.stamps import Stamps
from contextful_suite.harness.transcript import Exchange, last_line
from contextful_suite.model.store import Access

if TYPE_CHECKING:
    from mcp import StdioServerParameters


@dataclass(frozen=True, repr=False)
class Caller(Client):
    """Its server starts at the first call, and is shared by the checks that share its world."""

    servers: Servers
    stamps: Stamps
    credential: str
    access: Access = field(compare=False)
    holder: Holder | None = None
    owner: bool = False
    fixed_transport: str | None = None

    @property
    def transport(self) -> str:
        # The driver has no step for the local proof that stdio would ask of a bound credential.
        return self.fixed_transport or ("http" if self.holder else self.servers.stage.transport)

    def request(self, method: str, params: Any = None) -> Json:
        self.stamps.check_request(params)
        try:
            server: Client = (
                self.servers.shared_listener().client(self)
                if self.transport == "http"
                else self.servers.stage.server(self._session, self._start)
            )
            return server.request(method, params)
        except TargetBroke:
            self.restart()
            raise

    def over(self, transport: str) -> "Caller":
        """The same caller on `stdio` or `http`, whichever the run uses."""
        self.servers.stage.require(transport)
        return replace(self, fixed_transport=transport)

    def presenting(self, credential: str) -> "Caller":
        """A caller of the same world who presents other text as the credential."""
        self.servers.stage.host.transcript.conceal(credential)
        return replace(self, credential=credential)

    def restart(self) -> None:
        """Stop the server; the next call starts another."""
        self.end_session()
        if self.transport == "http":
            self.servers.stop_listener()

    def end_session(self) -> None:
        self.servers.stage.stop_server(self._session)

    def admission_refusal(self, sql: str) -> Refusal:
        """Send a statement under a credential that must be turned away, on either transport."""
        if self.transport == "http":
            return self.refusal(sql)
        server = self.connect(initialize=False)
        server.send(request_message("initialize", GREETING, 0))
        server.notify("notifications/initialized")
        server.send(call := query_message(sql))
        output = server.finish()
        for line in filter(str.strip, output.stdout.split("\n")):
            if (response := parse_message(line.encode(), "on stdout")).get("id") == call["id"]:
                if isinstance(reply := read_reply(response), Answer):
                    raise WrongAnswer("a refusal", f"an answer: {reply!r}")
                return reply
        identifier = next(iter(output.identifiers), None)
        printed = {"stdout": output.stdout, "stderr": output.stderr}
        return Refusal("admission", identifier, last_line(output.stderr), {}, printed)

    def connect(
        self, *, initialize: bool = True, variables: Mapping[str, str] | None = None
    ) -> StdioClient:
        """Start a stdio server for this check alone, with its raw stream in reach."""
        server = self._open(self.launch.adding(variables))
        self.servers.stage.until_check_ends.callback(server.close)
        if initialize:
            self._shake_hands(server)
        return server

    def sdk_parameters(self) -> "StdioServerParameters":
        """What the official client needs: `async with mcp.Client(caller.sdk_parameters())`."""
        host = self.servers.stage.host
        launch = host.complete(self.launch)

        from mcp import StdioServerParameters

        session = Exchange("a session of the official MCP client", str(launch), str)
        host.transcript.exchanges.append(session)
        command, *arguments = launch.command
        return StdioServerParameters(
            command=command, args=arguments, env=launch.environment(), cwd=launch.directory
        )

    @property
    def launch(self) -> Launch:
        return self.servers.stdio_launch(self.credential, self.owner)

    @property
    def _session(self) -> object:
        return (self.servers, self.credential, self.owner)

    def _open(self, launch: Launch) -> StdioClient:
        watch = self.servers.canaries.watch(self.credential)
        server = StdioClient(self.servers.stage.host, launch, watch, self.stamps.take_off)
        server.check_message = self.servers.reduction.check_message
        return server

    def _start(self) -> StdioClient:
        with self.servers.stage.failing_once(self._session):
            server = self._open(self.launch)
            self._shake_hands(server)
        return server

    def _shake_hands(self, server: StdioClient) -> None:
        try:
            shake_hands(server)
        except TargetBroke as error:
            # Start-up is where a server reads the declarations, and so where it refuses them.
            if self.servers.invented or server.child.status == 1:
                cause = f"the server did not start: {error}\n{last_line(server.child.stderr())}"
                raise Blocked(cause, optional=self.servers.invented) from None
            raise
