"""Someone who holds a credential for a world, and reads it through a server."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from contextful_suite.harness.answers import Json
from contextful_suite.harness.client import Client, Connection, StdioClient, shake_hands
from contextful_suite.harness.errors import Blocked, TargetBroke
from contextful_suite.harness.process import Launch
from contextful_suite.harness.provisioner import strings
from contextful_suite.harness.stage import Stage
from contextful_suite.harness.transcript import Exchange, last_line

if TYPE_CHECKING:
    from mcp import StdioServerParameters

Perform = Callable[[str, Json], Json]


class Caller(Client):
    """Its server starts at the first call, and is shared by the checks that share its world."""

    def __init__(self, stage: Stage, perform: Perform, credential: str, invented: bool) -> None:
        self.credential = credential
        self._stage = stage
        self._perform = perform
        self._invented = invented

    def request(self, method: str, params: Any = None) -> Json:
        try:
            return self._stage.server(self, self._start).request(method, params)
        except TargetBroke:
            self.restart()
            raise

    def presenting(self, credential: str) -> "Caller":
        """A caller of the same world who presents other text as the credential."""
        self._stage.host.transcript.conceal(credential)
        return Caller(self._stage, self._perform, credential, self._invented)

    def restart(self) -> None:
        """Stop the server; the next call starts another."""
        self._stage.stop_server(self)

    def connect(
        self, *, initialize: bool = True, variables: Mapping[str, str] | None = None
    ) -> StdioClient:
        """Start a stdio server for this check alone, with its raw stream in reach."""
        server = StdioClient(self._stage.host, self.launch.adding(variables))
        self._stage.until_check_ends.callback(server.close)
        if initialize:
            self._shake_hands(server)
        return server

    def sdk_parameters(self) -> "StdioServerParameters":
        """What the official client needs: `async with mcp.Client(caller.sdk_parameters())`."""
        from mcp import StdioServerParameters

        launch = self._stage.host.complete(self.launch)
        session = Exchange("a session of the official MCP client", str(launch), str)
        self._stage.host.transcript.exchanges.append(session)
        command, *arguments = launch.command
        return StdioServerParameters(
            command=command, args=arguments, env=launch.environment(), cwd=launch.directory
        )

    @cached_property
    def launch(self) -> Launch:
        if "stdio" not in self._stage.abilities.transports:
            raise Blocked("the target has no transport `stdio`")
        answer = self._perform("serve", {"transport": "stdio", "credential": self.credential})
        command, directory = strings(answer, "command"), answer.get("directory")
        variables = answer.get("variables", {})
        if not (command and isinstance(directory, str) and isinstance(variables, dict)):
            raise Blocked("step `serve` must answer with `command`, `directory` and `variables`")
        self._stage.conceal_secrets(variables)
        return Launch(command, Path(directory), {k: str(v) for k, v in variables.items()})

    def _start(self) -> Connection:
        with self._stage.failing_once(self):
            server = StdioClient(self._stage.host, self.launch)
            self._shake_hands(server)
        return server

    def _shake_hands(self, server: StdioClient) -> None:
        try:
            shake_hands(server)
        except TargetBroke as error:
            # Start-up is where a server reads the declarations, and so where it refuses them.
            if self._invented or server.child.status == 1:
                cause = f"the server did not start: {error}\n{last_line(server.child.stderr())}"
                raise Blocked(cause, optional=self._invented) from None
            raise
