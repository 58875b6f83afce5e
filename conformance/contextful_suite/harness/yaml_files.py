"""Reads the YAML that people write into typed records, and says where a mistake is."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

import msgspec
import yaml
from contextful_kit.problems import place, suggestion

_T = TypeVar("_T")
_MERGE = "tag:yaml.org,2002:merge"
Trail = tuple[Any, ...]
"""The keys and list positions that lead from the top of a file to one value."""


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Leaves instants as the text that was written, since their spelling is under test."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._flattened: set[yaml.Node] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Refuse a repeated key, whose first value YAML would drop in silence."""
        # Once flattened, a mapping also holds the merged keys that its own may override.
        if node not in self._flattened:
            self._flattened.add(node)
            seen = set()
            for key, _ in node.value:
                if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
                    if (key.tag, key.value) in seen:
                        problem = f"the key `{key.value}` is given twice"
                        raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                    seen.add((key.tag, key.value))
        super().flatten_mapping(node)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


class _Mistake(NamedTuple):
    trail: Trail
    value: Any
    message: str


def read_yaml(path: Path) -> Any:
    """Return the file's content, or raise ValueError with the cause."""
    try:
        return yaml.load(path.read_text(encoding="utf-8-sig"), _Loader)
    except OSError as error:
        raise ValueError(error.strerror) from None
    except UnicodeDecodeError:
        raise ValueError("the file is not UTF-8 text; save it as UTF-8") from None
    except LookupError:  # how PyYAML meets such as `!!bool x`
        raise ValueError("a value is not of the type that its `!!` tag names") from None
    except yaml.YAMLError as error:
        raise ValueError(
            " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        ) from None


def read_record(path: Path, kind: type[_T]) -> _T:
    """Return the file as a `kind`, or raise ValueError with `file:line: cause` for each mistake."""
    return msgspec.convert(read_shaped(path, kind), kind)


def read_shaped(path: Path, kind: Any, excused: Callable[[Any], object] = lambda _: False) -> Any:
    """As `read_record`, but return plain data. An `excused` value may stand in for any type."""
    try:
        data = read_yaml(path)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if mistakes := [each for each in _mistakes(data, kind, ()) if not excused(each.value)]:
        lines = [f"{locate(path, each.trail)}: {each.message}" for each in mistakes]
        raise ValueError("\n".join(lines))
    return data


def locate(path: Path, trail: Trail) -> str:
    """Return `file:line` for a value of a file that has been read, or for its nearest parent."""
    node: Any = yaml.compose(path.read_text(encoding="utf-8-sig"), _Loader)
    line = node.start_mark.line if node else 0
    for turn in trail:
        if isinstance(node, yaml.SequenceNode):
            start = node = node.value[turn]
        elif entries := [entry for entry in node.value if entry[0].value == str(turn)]:
            start, node = entries[0]
        else:
            break
        line = start.start_mark.line
    return place(path.absolute(), line + 1)


def unknown(noun: str, word: object, known: Sequence[str]) -> str:
    ending = suggestion(str(word), known) or f"; the {noun}s are {', '.join(known)}"
    return f"unknown {noun} `{word}`{ending}"


def _mistakes(data: Any, kind: Any, trail: Trail) -> list[_Mistake]:
    """The innermost values that do not fit. msgspec names one only, and not its mapping key."""
    try:
        msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        cause = re.sub(r" - at `.*", "", str(error))
        name = next((f"`{turn}`: " for turn in reversed(trail) if isinstance(turn, str)), "")
        return list(_within(data, kind, trail)) or [_Mistake(trail, data, name + cause)]
    return []


def _within(data: Any, kind: Any, trail: Trail) -> Iterator[_Mistake]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        yield from _within(data, arguments[0], trail)
    elif origin in (Union, UnionType):
        for choice in arguments:
            if choice is not NoneType:
                yield from _within(data, choice, trail)
    elif origin is Literal:
        yield _Mistake(trail, data, unknown("value", data, [str(each) for each in arguments]))
    elif origin is list and isinstance(data, list):
        for position, item in enumerate(data):
            yield from _mistakes(item, arguments[0], (*trail, position))
    elif origin is dict and isinstance(data, dict):
        for key, value in data.items():
            yield from _mistakes(key, arguments[0], (*trail, key))
            yield from _mistakes(value, arguments[1], (*trail, key))
    elif isinstance(kind, type) and issubclass(kind, msgspec.Struct) and isinstance(data, dict):
        fields = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
        for key, value in data.items():
            if key in fields:
                yield from _mistakes(value, fields[key], (*trail, key))
            elif kind.__struct_config__.forbid_unknown_fields:
                yield _Mistake((*trail, key), key, unknown("key", key, list(fields)))
