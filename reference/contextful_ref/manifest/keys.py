"""Turns one TOML table into a block, refusing keys that are unknown or not enforced."""

from collections.abc import Collection, Iterable
from typing import Any, TypeVar, get_args

import msgspec

from contextful_ref.errors import ContextfulError
from contextful_ref.manifest.blocks import Block, Policy, ProjectBlock, Table

T = TypeVar("T")

# Keys of the contract that the reference does not act on. Ignoring one could release rows that
# its author meant to hold back, so each refuses the manifest.
UNENFORCED: dict[object, Collection[str]] = {
    "manifest": (
        "acl_sweep", "model", "principal", "relation", "role_grants", "subject_map", "table",
    ),
    "pipeline": ("class", "policy", "redaction", "visibility"),
    ProjectBlock: ("zone",),
    Policy: ("columns", "redistribution", "rows", "zone"),
    Table: (
        "allowed_lateness", "available_time", "class", "content_hash_column", "erasure_key",
        "indexes", "on_erase", "redaction", "referenced_by", "replicate", "retain_versions",
        "retrieve", "snapshot", "subject_id", "valid_time", "visibility",
    ),
}  # fmt: skip


def malformed(place: str, problem: object) -> ContextfulError:
    return ContextfulError(f"declaration malformed: {place}: {problem}")


def refuse_unenforced(keys: Iterable[str], owner: object, place: str) -> None:
    for key in keys:
        if key in UNENFORCED.get(owner, ()):
            raise ContextfulError(
                f"declaration unsupported: {place}: this server does not enforce `{key}`, "
                "and will not run as though it did"
            )


def describe_unknown(key: str, known: Collection[str]) -> str:
    from difflib import get_close_matches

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
    if not (isinstance(value, dict) and isinstance(shape, type) and issubclass(shape, Block)):
        return
    refuse_unenforced(value, shape, place)
    known = shape.__annotations__
    for key, member in value.items():
        # spec: store.declare.table-block
        if key not in known:
            raise malformed(place, describe_unknown(key, [*known, *UNENFORCED.get(shape, ())]))
        for option in (known[key], *get_args(known[key])):
            _check_keys(member, option, f"{place}, {key}")
