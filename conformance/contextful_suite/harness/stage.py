"""One run's hold on its target: the driver, the scratch folder and the live servers."""

import itertools
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from contextful_suite.harness.answers import Json
from contextful_suite.harness.binary import BinaryDriver
from contextful_suite.harness.client import Connection
from contextful_suite.harness.driver import OPTIONAL_STEPS, Abilities, Driver
from contextful_suite.harness.errors import Blocked, TargetBroke
from contextful_suite.harness.process import Host, Launch
from contextful_suite.harness.provisioner import ProvisionerDriver
from contextful_suite.harness.target import Target
from contextful_suite.harness.transcript import Exchange

MOST_IDLE_SERVERS = 8
_SECRET_WORDS = ("KEY", "PASSWORD", "PEPPER", "SECRET", "TOKEN")


class Stage:
    def __init__(self, target: Target, seed: int, patience: float = 1) -> None:
        self.target = target
        self.seed = seed
        self.host = Host(patience, target.variables)
        self.conceal_secrets(target.variables)
        self.until_check_ends = ExitStack()
        self._scratch = Path(tempfile.mkdtemp(prefix="contextful-")).resolve()
        self._folders = itertools.count(1)
        self._servers: dict[object, Connection] = {}
        self._failures: dict[object, tuple[Blocked, list[Exchange]]] = {}
        self._driver: Driver = (
            BinaryDriver(self.host, target.command)
            if target.adapter == "binary"
            else ProvisionerDriver(self.host, Launch(target.command, target.directory))
        )

    @cached_property
    def abilities(self) -> Abilities:
        try:
            return self._driver.hello()
        except (Blocked, TargetBroke) as error:
            raise Blocked(f"step `hello` failed: {error}") from None

    @property
    def profiles(self) -> tuple[str, ...]:
        return self.abilities.profiles if self.target.profiles is None else self.target.profiles

    def conceal_secrets(self, variables: Mapping[str, object]) -> None:
        for name, value in variables.items():
            if any(word in name.upper() for word in _SECRET_WORDS):
                self.host.transcript.conceal(str(value))

    def new_folder(self, name: str) -> Path:
        folder = self._scratch / f"{next(self._folders)}-{name}"
        folder.mkdir()
        return folder

    def perform(self, step: str, world: Path, fields: Json, *, invented: bool = False) -> Json:
        """Carry out a step. Its exchange is kept for the report only if it fails."""
        optional = invented or step in OPTIONAL_STEPS
        exchanges = self.host.transcript.exchanges
        before = list(exchanges)
        exchanges.clear()
        if step not in self.abilities.steps:
            raise Blocked(f"the target has no step `{step}`", optional=optional)
        try:
            answer = self._driver.perform(step, world, fields)
        except (Blocked, TargetBroke) as error:
            raise Blocked(f"step `{step}` failed: {error}", optional=optional) from None
        exchanges.clear()
        exchanges.extend(before)
        return answer

    @contextmanager
    def failing_once(self, set_up: object) -> Iterator[None]:
        """Guard a piece of set-up: after one failure, later checks get its cause and no retry."""
        exchanges = self.host.transcript.exchanges
        if set_up in self._failures:
            error, evidence = self._failures[set_up]
            exchanges.extend(evidence)
            raise Blocked(str(error), optional=error.optional)
        try:
            yield
        except Blocked as error:
            self._failures[set_up] = (error, list(exchanges)[-1:])
            raise

    def server(self, owner: object, start: Callable[[], Connection]) -> Connection:
        """Return the owner's server, starting it if need be, and note it as the latest used."""
        server = self._servers.pop(owner, None) or start()
        self._servers[owner] = server
        return server

    def stop_server(self, owner: object) -> None:
        self._failures.pop(owner, None)
        if server := self._servers.pop(owner, None):
            server.close()

    def end_check(self) -> None:
        """Release what the check owned, and dead or long-unused servers; they restart if asked."""
        self.until_check_ends.close()
        recent = list(self._servers)[-MOST_IDLE_SERVERS:]
        for owner, server in list(self._servers.items()):
            if owner not in recent or not server.alive:
                self.stop_server(owner)

    def close(self) -> None:
        try:
            for owner in list(self._servers):
                self.stop_server(owner)
            self._driver.close()
        finally:
            self.host.close()
            shutil.rmtree(self._scratch, ignore_errors=True)
