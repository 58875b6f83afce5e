"""The choices that shape a run. Each is declared here, for `contextful-kit run` and for pytest."""

from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from dataclasses import Field, dataclass, field, fields
from typing import Any, Literal

DEFAULT_SEED = 1
MOST_PATIENCE = 1000

Parser = Literal["kit", "pytest"]


def patience(text: str) -> float:
    """Read the factor by which every deadline is multiplied."""
    if not 0 < float(text) <= MOST_PATIENCE:
        raise ArgumentTypeError(f"must be above 0 and at most {MOST_PATIENCE}")
    return float(text)


def _option(default: object, help: str, flags: dict[Parser, str] | None = None, **how: Any) -> Any:
    """`flags` names the option in each parser that has it. By default it is `--NAME` in both."""
    if isinstance(default, bool):
        how["action"] = "store_false" if default else "store_true"
    return field(default=default, metadata={"flags": flags, "argparse": {"help": help, **how}})


@dataclass(frozen=True)
class Settings:
    binary: str | None = _option(None, "a command that takes upstream's verbs", metavar="CMD")
    target: str | None = _option(None, "a target file", metavar="FILE")
    url: str | None = _option(
        None, "a running deployment, read with the token in CONTEXTFUL_TOKEN", metavar="URL"
    )
    only: tuple[str, ...] = _option(
        (), "requirement IDs; repeatable", metavar="GLOB", action="append"
    )
    quick: bool = _option(False, "leave out the checks marked slow")
    thorough: bool = _option(
        False, "try each guarantee on every path in every state, and draw many more requests"
    )
    strict: bool = _option(
        False,
        "let advisory checks fail the run",
        {"kit": "--strict", "pytest": "--strict-advisory"},
    )
    seed: int = _option(DEFAULT_SEED, "varies the worlds' values", metavar="N", type=int)
    shuffle: bool = _option(False, "run the checks in an order drawn from the seed")
    patience: float = _option(1, "multiplies the 10 s deadline", metavar="X", type=patience)
    preflight: bool = _option(
        True, "go on even if the target cannot serve", {"pytest": "--no-preflight"}
    )
    transport: str | None = _option(
        None,
        "what carries the tool checks (default: stdio if the target has it)",
        choices=("stdio", "http", "both"),
    )
    reproductions: str | None = _option(
        None,
        "where each failure leaves a script that replays it",
        {"pytest": "--reproductions"},
        metavar="DIR",
    )

    @classmethod
    def declare(cls, parser: Parser, add: Callable[..., object]) -> None:
        for option, flag in _flags(parser):
            default = [] if option.default == () else option.default
            add(flag, default=default, **option.metadata["argparse"])

    @classmethod
    def read(cls, parser: Parser, parsed: Namespace) -> "Settings":
        given = {
            option.name: getattr(parsed, flag.removeprefix("--").replace("-", "_"))
            for option, flag in _flags(parser)
        }
        given["only"] = tuple(given["only"])
        return cls(**given)

    def arguments(self, parser: Parser) -> Iterator[tuple[str, ...]]:
        """Each option that differs from its default, as a flag and any value."""
        for option, flag in _flags(parser):
            value = getattr(self, option.name)
            if value != option.default:
                for each in value if isinstance(value, tuple) else [value]:
                    yield (flag,) if isinstance(each, bool) else (flag, str(each))

    @property
    def target_name(self) -> str:
        return self.binary or self.target or self.url or "reference"

    @property
    def judges_the_reference(self) -> bool:
        return self.binary is None and self.target is None and self.url is None

    @property
    def advisory_binds(self) -> bool:
        """The reference is held to advisory checks in every run."""
        return self.strict or self.judges_the_reference


def _flags(parser: Parser) -> Iterator[tuple["Field[Any]", str]]:
    for option in fields(Settings):
        flags = option.metadata["flags"] or {parser: f"--{option.name}"}
        if parser in flags:
            yield option, flags[parser]
