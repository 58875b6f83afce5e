"""Which implementation is judged, and how to reach it."""

import os
import shlex
import shutil
import sys
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from contextful_kit import paths

from contextful_suite.harness.deployment import deployment_token, deployment_url
from contextful_suite.harness.driver import PROFILES
from contextful_suite.harness.errors import BadTarget
from contextful_suite.harness.yaml_files import locate, read_record, unknown

REFERENCE = paths.FIXTURES / "targets" / "reference" / "target.yaml"


class _TargetFile(msgspec.Struct, forbid_unknown_fields=True):
    adapter: Literal["binary", "provisioner"]
    command: str | list[str]
    variables: dict[str, str | int] = {}
    profiles: list[str] | None = None
    attestations: dict[str, str] = {}
    duckdb_dialect: bool = True
    worlds_in_memory: bool = False
    transports: Annotated[list[Literal["stdio", "http"]], msgspec.Meta(min_length=1)] | None = None


@dataclass(frozen=True)
class Target:
    adapter: Literal["binary", "provisioner", "attached"]
    command: tuple[str, ...]
    directory: Path
    variables: dict[str, str] = field(default_factory=dict)
    profiles: tuple[str, ...] | None = None
    """None leaves the claim to the adapter."""
    duckdb_dialect: bool = True
    transports: tuple[str, ...] | None = None
    """None means all that the adapter has."""
    attestations: dict[str, str] = field(default_factory=dict)
    """The implementer's evidence for clauses that no test can judge."""
    worlds_in_memory: bool = False
    url: str = ""
    """Where an attached deployment listens."""


def choose_target(binary: str | None, file: str | None, url: str | None = None) -> Target:
    if sum(given is not None for given in (binary, file, url)) > 1:
        raise BadTarget("give only one of --binary, --target and --url")
    if url is not None:
        deployment_url(url)
        deployment_token()
        return Target("attached", (), Path.cwd(), url=url)
    try:
        if binary is not None:
            target = Target("binary", _command(binary, Path.cwd()), Path.cwd())
        else:
            target = _read_target(REFERENCE if file is None else Path(file).absolute())
    except ValueError as error:
        raise BadTarget(str(error) if binary is None else f"--binary: {error}") from None
    if find_spec("biscuit_auth") is None and _is_the_kits_own_reference(target.command):
        raise BadTarget(
            "the reference server needs the package biscuit-python, which Python "
            f"{sys.version_info.major}.{sys.version_info.minor} here lacks. It has wheels for "
            "Python 3.11 to 3.13: install the kit on one of those, or use ./kit in a checkout, "
            "which finds or fetches one. Other servers can be judged from here, with --binary, "
            "--target or --url."
        )
    return target


def _is_the_kits_own_reference(command: tuple[str, ...]) -> bool:
    """A reference that is installed elsewhere has its own packages, as any other server does."""
    program = Path(shutil.which(command[0]) or command[0])
    if os.path.realpath(program.parent) != os.path.realpath(Path(sys.executable).parent):
        return False
    return (
        program.name == "contextful-ref"
        or command[1:3] == ("-m", "contextful_ref")
        or any(Path(word).is_relative_to(REFERENCE.parent.parent) for word in command[1:2])
    )


def _read_target(path: Path) -> Target:
    given = read_record(path, _TargetFile)
    for position, name in enumerate(given.profiles or ()):
        if name not in PROFILES:
            where = locate(path, ("profiles", position))
            raise ValueError(f"{where}: {unknown('profile', name, PROFILES)}")
    try:
        command = _command(given.command, path.parent)
    except ValueError as error:
        raise ValueError(f"{locate(path, ('command',))}: {error}") from None
    return Target(
        given.adapter,
        command,
        path.parent,
        {name: str(value) for name, value in given.variables.items()},
        None if given.profiles is None else tuple(given.profiles),
        given.duckdb_dialect,
        None if given.transports is None else tuple(given.transports),
        given.attestations,
        given.worlds_in_memory,
    )


def _command(given: str | list[str], base: Path) -> tuple[str, ...]:
    words = shlex.split(given) if isinstance(given, str) else given
    if not words:
        raise ValueError("the command is empty")
    return tuple(_anchor(word, base) for word in words)


def _anchor(word: str, base: Path) -> str:
    """Verbs run in a world's folder, so a relative path has to be made absolute first."""
    if word == "${python}":
        return sys.executable
    if "/" not in word and "." not in word:
        return word
    # Not `resolve`: a virtual environment's interpreter is a link that must not be followed.
    path = base / Path(os.path.expanduser(word))  # noqa: PTH111 (Path's own raises on "~name")
    return str(path) if os.path.exists(path) else word  # noqa: PTH110 (Path's own raises if long)
