"""A world as neutral data: declarations, the steps that fill it, and its callers."""

import random
import re
import string
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from contextful_kit import paths

from contextful_suite.harness.answers import Json
from contextful_suite.harness.errors import KitFault
from contextful_suite.harness.project import NODE, PEPPER, SITE
from contextful_suite.harness.yaml_files import read_shaped

WORLDS = paths.FIXTURES / "worlds"
_PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_T = TypeVar("_T")


class Record(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Generate(Record):
    """`count` copies of `row`, in which `${n}` counts up from `start`."""

    count: int
    row: Json
    start: int = 1

    def rows(self) -> list[Json]:
        return [fill(self.row, {"n": n}) for n in range(self.start, self.start + self.count)]


class Landing(Record):
    table: str
    rows: list[Json] = []
    generate: Generate | None = None
    run: str | None = None
    at: str | None = None
    types: dict[str, str] = {}
    site: str = SITE
    node: str = NODE
    requests: list[Json] = []
    author: dict[str, str] = {}


class KeySet(Record):
    keys: list[Any]
    column: str | None = None
    subject_hash: str | None = None


class Erasure(Record):
    subject: str | None = None
    key_set: KeySet | None = None
    tables: list[str] = []


class Tenant(Record):
    table: str
    value: str


class Grant(Record):
    tables: list[str]
    actions: list[str] | None = None
    templates: list[str] | None = None
    tenant: Tenant | None = None
    max_rows: int | None = None
    max_duration_ms: int | None = None
    max_response_bytes: int | None = None
    horizon: str | None = None


class Credential(Record):
    grants: Annotated[list[Grant], msgspec.Meta(min_length=1)]
    subject: dict[
        Literal["on_behalf_of", "agent", "host", "task", "zone", "incognito"], str | bool | None
    ] = {}
    lifetime_seconds: int = 3600
    age_seconds: int = 0
    audience: str | None = None
    owner: bool = False


class Attenuation(Record):
    actions: list[str] | None = None
    tables: list[str] | None = None
    expires: str | None = None
    horizon: str | None = None
    incognito: bool = False


class EpochScope(Record):
    audience: str | None = None
    tenant: str | None = None
    principal_class: Literal["delegated", "unattributed"] | None = None


class ListenerOptions(Record):
    max_in_flight: int | None = None
    result_cache_bytes: int | None = None
    audience: str | None = None
    pepper: str | None = None


class Blueprint(Record):
    about: str = ""
    invented: bool = False
    pepper: str = PEPPER
    seeded: dict[str, Literal["text", "integer"]] = {}
    stamped: list[str] = []
    shifted: list[str] = []
    marked: list[str] = []
    tables: dict[str, Json | None] = {}
    declarations: Json = {}
    steps: list[Annotated[dict[str, Json], msgspec.Meta(min_length=1, max_length=1)]] = []
    callers: dict[str, Credential] = {}
    listener: ListenerOptions = msgspec.field(default_factory=ListenerOptions)
    """How to start the listener that the world's callers share."""


class Twin(Record):
    """What one of two twin worlds has beyond their common file."""

    values: Json = {}
    tables: dict[str, Json | None] = {}
    steps: list[Json] = []


class _Declaration(Record):
    tables: dict[str, Json | None] | None = None
    declarations: Json | None = None


class _Collection(Record):
    table: str


class _Fold(_Collection):
    at: str | None = None


class _Build(Record):
    model: str
    at: str | None = None
    available_as_of: str | None = None


class _Hold(Record):
    model: str
    build: str | int = -1
    duration: str = "30d"
    at: str | None = None


class _Step(Record):
    declare: _Declaration | None = None
    land: Landing | None = None
    fold: _Fold | None = None
    collect: _Collection | None = None
    build: _Build | None = None
    hold: _Hold | None = None
    anchor: Record | None = None
    erase: Erasure | None = None


class _TwinInFile(Twin):
    steps: list[_Step] = []  # type: ignore[assignment]


class _WorldFile(Blueprint):
    """A file's steps are verified as it is read, while a mistake can still be given its line."""

    steps: list[_Step] = []  # type: ignore[assignment]
    twins: list[_TwinInFile] = []


def convert(data: Any, kind: type[_T], where: str) -> _T:
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise KitFault(f"{where}: {error}") from None


def checked(given: Json, kind: type[Record], where: str) -> Json:
    """The members of `given` that are not defaults, once they are known to fit `kind`."""
    members: Json = msgspec.to_builtins(convert(given, kind, where))
    return members


def read_world_file(name: str) -> Json:
    try:
        data: Json = read_shaped(WORLDS / f"{name}.yaml", _WorldFile, _is_placeholder)
    except ValueError as error:
        raise KitFault(str(error)) from None
    return data


def _is_placeholder(value: Any) -> bool:
    return isinstance(value, str) and bool(_PLACEHOLDER.fullmatch(value))


def twin_data(name: str, side: int) -> Json:
    """One twin's keys: the file's, with its own values filled in and its own steps last."""
    data = read_world_file(name)
    twin = convert(data.pop("twins", None), tuple[Twin, Twin], f"{name}: `twins`")[side]
    data["tables"] = {**data.get("tables", {}), **twin.tables}
    data["steps"] = data.get("steps", []) + twin.steps
    filled: Json = fill(data, twin.values)
    return filled


def draw_values(seeded: Mapping[str, str], seed: int) -> Json:
    """A value depends on the seed and its own name alone, so twin worlds can share it."""
    values: Json = {}
    for name, kind in seeded.items():
        chance = random.Random(f"{seed}/{name}")
        if kind == "integer":
            values[name] = chance.randrange(100_000_000, 1_000_000_000)
        else:
            values[name] = "".join(chance.choices(string.ascii_lowercase, k=12))
    return values


def fill(template: Any, values: Json) -> Any:
    """Put `values` in place of `${name}`. One that stands alone keeps its value's type."""
    if not values:
        return template
    if isinstance(template, dict):
        return {key: fill(member, values) for key, member in template.items()}
    if isinstance(template, list):
        return [fill(item, values) for item in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return values.get(whole[1], template)
    return _PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), template)
