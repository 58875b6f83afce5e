"""How one world's servers start: the driver's `serve` step, for either transport."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from contextful_suite.harness.answers import Json
from contextful_suite.harness.blueprint import Blueprint
from contextful_suite.harness.canaries import Canaries
from contextful_suite.harness.errors import Blocked
from contextful_suite.harness.listener import MAX_IN_FLIGHT, Listener
from contextful_suite.harness.process import Launch, describe_exit
from contextful_suite.harness.provisioner import strings
from contextful_suite.harness.reduction import Reduction
from contextful_suite.harness.stage import Stage
from contextful_suite.harness.stamps import Stamps


class Servers:
    def __init__(
        self, stage: Stage, world: Path, blueprint: Blueprint, canaries: Canaries, stamps: Stamps
    ) -> None:
        self.stage = stage
        self.canaries = canaries
        self.stamps = stamps
        self.reduction = Reduction(stage.host.claim)
        self.invented = blueprint.invented
        self._shared_options = msgspec.to_builtins(blueprint.listener)
        self._world = world
        self._pepper = blueprint.pepper

    def stdio_launch(self, credential: str, owner: bool) -> Launch:
        claim = {"owner": True} if owner else {}
        return self._launch(self._serve("stdio", credential=credential, **claim))

    def shared_listener(self) -> Listener:
        """The one listener that all of the world's callers use."""
        self.stage.require("http")

        def start() -> Listener:
            with self.stage.failing_once(self):
                return self.start_listener(**self._shared_options)

        return self.stage.server(self, start)

    def stop_listener(self) -> None:
        self.stage.stop_server(self)

    def start_listener(
        self, variables: Mapping[str, str] | None = None, **options: Any
    ) -> Listener:
        answer = self._serve("http", **{"max_in_flight": MAX_IN_FLIGHT, **options})
        if "url" in answer:
            listener = self._adopt(str(answer["url"]))
        else:
            listener = self._start(self._launch(answer).adding(variables))
        listener.watch, listener.take_off = self.canaries.watch_request, self.stamps.take_off
        listener.check_message = self.reduction.check_message
        return listener

    def _start(self, launch: Launch) -> Listener:
        try:
            return Listener.start(self.stage.host, launch)
        except Blocked as error:
            # Upstream is not known to take this flag on `serve`, and may call it bad usage.
            is_assumed = "--issuer-key" in launch.command and describe_exit(2) in str(error)
            raise Blocked(str(error), optional=self.invented or is_assumed) from None

    def _adopt(self, url: str) -> Listener:
        listener = Listener(self.stage.host, url)
        listener.until_closed.callback(self.stage.release, self._world, url)
        return listener

    def _serve(self, transport: str, **given: Any) -> Json:
        self.stage.require(transport)
        fields = {"transport": transport, "pepper": self._pepper, **given}
        self.stage.host.transcript.conceal(fields["pepper"])
        return self.stage.perform("serve", self._world, fields, invented=self.invented)

    def _launch(self, answer: Json) -> Launch:
        command, directory = strings(answer, "command"), answer.get("directory")
        variables = answer.get("variables", {})
        if not (command and isinstance(directory, str) and isinstance(variables, dict)):
            raise Blocked("step `serve` must answer with `command`, `directory` and `variables`")
        self.stage.conceal_secrets(variables)
        return Launch(command, Path(directory), {k: str(v) for k, v in variables.items()})
