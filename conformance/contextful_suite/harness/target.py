"""Which implementation is judged, and how to reach it."""

import os
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from contextful_kit import paths

from contextful_suite.harness.driver import PROFILES
from contextful_suite.harness.errors import BadTarget
from contextful_suite.harness.yaml_files import read_yaml

REFERENCE = paths.FIXTURES / "targets" / "reference" / "target.yaml"


class _TargetFile(msgspec.Struct, forbid_unknown_fields=True):
    adapter: Literal["binary", "provisioner"]
    command: str | list[str]
    variables: dict[str, str | int] = {}
    profiles: list[str] | None = None
    duckdb_dialect: bool = True
    transports: Annotated[list[Literal["stdio", "http"]], msgspec.Meta(min_length=1)] | None = None


@dataclass(frozen=True)
class Target:
    adapter: Literal["binary", "provisioner"]
    command: tuple[str, ...]
    directory: Path
    variables: dict[str, str] = field(default_factory=dict)
    profiles: tuple[str, ...] | None = None
    """None leaves the claim to the adapter."""
    duckdb_dialect: bool = True
    transports: tuple[str, ...] | None = None
    """None means all that the adapter has."""


def choose_target(binary: str | None, file: str | None) -> Target:
    if binary is not None and file is not None:
        raise BadTarget("give --binary or --target, not both")
    source = "--binary" if binary is not None else str(REFERENCE) if file is None else file
    try:
        if binary is not None:
            return Target("binary", _command(binary, Path.cwd()), Path.cwd())
        return _read_target(Path(source).absolute())
    except (ValueError, msgspec.ValidationError) as error:
        raise BadTarget(f"{source}: {error}") from None


def _read_target(path: Path) -> Target:
    given = msgspec.convert(read_yaml(path), _TargetFile)
    if unknown := [name for name in given.profiles or () if name not in PROFILES]:
        raise ValueError(f"unknown profile `{unknown[0]}`; the profiles are {', '.join(PROFILES)}")
    return Target(
        given.adapter,
        _command(given.command, path.parent),
        path.parent,
        {name: str(value) for name, value in given.variables.items()},
        None if given.profiles is None else tuple(given.profiles),
        given.duckdb_dialect,
        None if given.transports is None else tuple(given.transports),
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
