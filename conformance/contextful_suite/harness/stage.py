"""One run's hold on its target: the driver, the scratch folder and the live servers."""

import itertools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Protocol, TypeVar, cast

from contextful_suite.harness.answers import Json
from contextful_suite.harness.binary import BinaryDriver
from contextful_suite.harness.claim import Claim, profiles_needing
from contextful_suite.harness.deployment import Deployment
from contextful_suite.harness.driver import TRANSPORTS, Abilities, Driver
from contextful_suite.harness.errors import Blocked, KitFault, LeftOut, TargetBroke
from contextful_suite.harness.process import Host, Launch
from contextful_suite.harness.project import Issuer, Project
from contextful_suite.harness.provisioner import ProvisionerDriver
from contextful_suite.harness.target import Target
from contextful_suite.harness.transcript import Exchange

MOST_IDLE_SERVERS = 24
_SECRET_WORDS = ("KEY", "PASSWORD", "PEPPER", "SECRET", "TOKEN")
_MEMORY_FOLDER = "/dev/shm"
_ROOM_FOR_WORLDS_BYTES = 2**30


class Server(Protocol):
    @property
    def alive(self) -> bool: ...
    def close(self) -> None: ...


_S = TypeVar("_S", bound=Server)


def _make_scratch(in_memory: bool) -> Path:
    if in_memory and "TMPDIR" not in os.environ:
        with suppress(OSError):
            if shutil.disk_usage(_MEMORY_FOLDER).free >= _ROOM_FOR_WORLDS_BYTES:
                return Path(tempfile.mkdtemp(prefix="contextful-", dir=_MEMORY_FOLDER)).resolve()
    return Path(tempfile.mkdtemp(prefix="contextful-")).resolve()


class Stage:
    def __init__(self, target: Target, seed: int, patience: float = 1) -> None:
        self.target = target
        self.seed = seed
        self.host = Host(patience, target.variables)
        self.host.claim = Claim(lambda: self.profiles)
        self.conceal_secrets(target.variables)
        self.chosen_transport: str | None = None
        self.check_left_its_transport = False
        self.check_met_an_invention = False
        """Whether the running check has used a world that declares what upstream lacks."""
        self.until_check_ends = ExitStack()
        self.until_run_ends = ExitStack()
        self.identity: str | None = None
        """How the target names itself in a handshake."""
        self.scratch = _make_scratch(target.worlds_in_memory)
        # Checks kill the target's processes, which then cannot remove their temporary files.
        self._litter = self.host.temporary_folder = tempfile.mkdtemp(prefix="contextful-")
        self._folders = itertools.count(1)
        self._issuer: Issuer | None = None
        self._servers: dict[object, Server] = {}
        self._failures: dict[object, tuple[Blocked, list[Exchange]]] = {}
        self.deployment = Deployment(self.host, target.url) if target.url else None
        self._driver: Driver = self.deployment or (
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

    @property
    def transports(self) -> list[str]:
        """The target's transports, the preferred one first."""
        allowed = self.target.transports or TRANSPORTS
        return [
            name for name in TRANSPORTS if name in self.abilities.transports and name in allowed
        ]

    @property
    def transport(self) -> str:
        """What carries the calls of a caller that is fixed to neither transport."""
        return self.chosen_transport or next(iter(self.transports), "stdio")

    def require(self, transport: str) -> None:
        """Leave the running check out if it needs a transport that the target does not claim."""
        if transport not in TRANSPORTS:
            raise KitFault(f"no transport `{transport}`; there are {', '.join(TRANSPORTS)}")
        claimed = transport == "http" and "http" in self.profiles
        if transport not in self.transports:
            cause = f"the target has no transport `{transport}`"
            raise Blocked(cause) if claimed or transport == self.transport else LeftOut(cause)
        if transport != self.transport:
            if transport == "http" and not claimed:
                raise LeftOut("the target does not claim the profile http")
            self.check_left_its_transport = True

    def conceal_secrets(self, variables: Mapping[str, object]) -> None:
        for name, value in variables.items():
            if any(word in name.upper() for word in _SECRET_WORDS):
                self.host.transcript.conceal(str(value))

    def new_folder(self, name: str) -> Path:
        folder = self.scratch / f"{next(self._folders)}-{name}"
        folder.mkdir()
        return folder

    def new_project(self) -> Project:
        """An empty folder in which to run the target's verbs."""
        if (command := self.abilities.command) is None:
            raise Blocked("the target claims the profile cli, but its `hello` names no `command`")
        self._issuer = self._issuer or Issuer(self.host, command, self.new_folder("issuer"))
        return Project(self.host, command, self.new_folder("project"), self._issuer)

    def perform(self, step: str, world: Path, fields: Json, *, invented: bool = False) -> Json:
        """Carry out a step. Its exchange is kept for the report only if it fails."""
        self.host.claim.check_step(step, fields)
        optional = invented or not profiles_needing(step)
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

    def release(self, world: Path, url: str) -> None:
        """Tell a provisioner that keeps its own listeners that one is no longer needed."""
        if "release" in self.abilities.steps:
            with suppress(Blocked):
                self.perform("release", world, {"url": url})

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

    @contextmanager
    def aside(self) -> Iterator[None]:
        """What is tried within leaves no trace in the running check's evidence or standing."""
        exchanges = self.host.transcript.exchanges
        evidence, met_an_invention = list(exchanges), self.check_met_an_invention
        yield
        exchanges.clear()
        exchanges.extend(evidence)
        self.check_met_an_invention = met_an_invention

    def server(self, owner: object, start: Callable[[], _S]) -> _S:
        """Return the owner's server, starting it if need be, and note it as the latest used."""
        server = self._servers.pop(owner, None) or start()
        self._servers[owner] = server
        return cast(_S, server)

    def stop_server(self, owner: object) -> None:
        self._failures.pop(owner, None)
        if server := self._servers.pop(owner, None):
            server.close()

    def end_check(self) -> None:
        """Release what the check owned, and dead or long-unused servers; they restart if asked."""
        self.until_check_ends.close()
        self.host.transcript.optional_set_up.clear()
        self.check_left_its_transport = self.check_met_an_invention = False
        recent = list(self._servers)[-MOST_IDLE_SERVERS:]
        for owner, server in list(self._servers.items()):
            if owner not in recent or not server.alive:
                self.stop_server(owner)

    def close(self) -> None:
        try:
            for owner in list(self._servers):
                self.stop_server(owner)
            self.until_run_ends.close()
            self._driver.close()
        finally:
            self.host.close()
            for folder in (self.scratch, self._litter):
                shutil.rmtree(folder, ignore_errors=True)
