"""Turns one TOML table into a block, refusing keys that are unknown or not enforced."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, TypeVar, get_args, get_origin

import msgspec

from contextful_ref.base.errors import ContextfulError

T = TypeVar("T")

Positive = Annotated[int, msgspec.Meta(gt=0, le=2**63 - 1)]


class Block(msgspec.Struct, frozen=True, kw_only=True):
    """A TOML table whose every key is known."""


# Keys of the contract that the reference does not act on. Ignoring one could release rows that
# its author meant to hold back, so each refuses the manifest.
UNENFORCED: dict[str, Collection[str]] = {
    "manifest": ("acl_sweep", "role_grants", "subject_map"),
    "pipeline": ("class", "policy", "redaction", "visibility"),
    "Policy": ("redistribution",),
    "Table": (
        "allowed_lateness", "redaction", "replicate", "retain_versions",
        "visibility",
    ),
}  # fmt: skip


def malformed(place: str, problem: object) -> ContextfulError:
    return ContextfulError(f"declaration malformed: {place}: {problem}")


def refuse_unenforced(keys: Iterable[str], owner: str, place: str) -> None:
    for key in keys:
        if key in UNENFORCED.get(owner, ()):
            raise ContextfulError(
                f"declaration unsupported: {place}: this server does not enforce `{key}`, "
                "and will not run as though it did"
            )


def describe_unknown(key: str, known: Collection[str]) -> str:

    nearest = get_close_matches(key.lower(), known, n=1)
    hint = (
        f"did you mean `{nearest[0]}`?" if nearest else f"the keys are {', '.join(sorted(known))}"
    )
    return f"unknown key `{key}`; {hint}"


def convert(value: object, shape: type[T], place: str) -> T:
    _check_keys(value, shape, place)
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise malformed(place, str(error).replace("`$.", "`")) from None


def _check_keys(value: object, shape: Any, place: str) -> None:
    """Check the keys of every block that `value` holds, wherever `shape` puts one."""
    if not (isinstance(value, dict | list) and _may_hold_block(shape)):
        return
    if get_origin(shape) is dict and isinstance(value, dict):
        for key, member in value.items():
            _check_keys(member, get_args(shape)[1], f"{place}.{key}")
    elif get_origin(shape) is tuple and isinstance(value, list):
        for member in value:
            _check_keys(member, get_args(shape)[0], place)
    elif isinstance(shape, type) and issubclass(shape, Block) and isinstance(value, dict):
        _check_block(value, shape, place)
    else:
        for option in get_args(shape):
            _check_keys(value, option, place)


def _check_block(block: dict[str, Any], shape: type[Block], place: str) -> None:
    refuse_unenforced(block, shape.__name__, place)
    known = _members(shape)
    for key, member in block.items():
        # spec: store.declare.table-block
        if key not in known:
            keys = [*known, *UNENFORCED.get(shape.__name__, ())]
            raise malformed(place, describe_unknown(key, keys))
        _check_keys(member, known[key], f"{place}, {key}")


@cache
def _may_hold_block(shape: Any) -> bool:
    is_block = isinstance(shape, type) and issubclass(shape, Block)
    return is_block or any(map(_may_hold_block, get_args(shape)))


@cache
def _members(shape: type[Block]) -> dict[str, Any]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(shape)}
