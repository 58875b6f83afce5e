"""Mutants written as data, for clauses whose tagged code offers no fault to derive."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import msgspec
import yaml

from contextful_kit import paths
from contextful_kit.mutants.model import Mutant
from contextful_kit.problems import KitError, Problem, read_text
from contextful_kit.spec import Spec

FOLDER = paths.FIXTURES / "mutants"
FIELDS = ("requirement", "name", "file", "old", "new")

# libyaml is ten times faster, but not every build of PyYAML has it.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Edit(msgspec.Struct, forbid_unknown_fields=True):
    file: str
    old: str
    new: str


def load(
    spec: Spec, folder: Path = FOLDER, package: Path = paths.REFERENCE
) -> tuple[dict[str, list[Mutant]], list[Problem]]:
    """Return the mutants that apply to `package`, by requirement, and why the others do not."""
    mutants: dict[str, list[Mutant]] = defaultdict(list)
    problems = [Problem(file, 1, "name the file .yaml") for file in folder.glob("*.yml")]
    for file in sorted(folder.glob("*.yaml")):
        try:
            entries = _entries(file)
        except (yaml.YAMLError, KitError) as error:
            mark = getattr(error, "problem_mark", None)
            problems.append(
                Problem(file, mark.line + 1 if mark else 1, " ".join(str(error).split()))
            )
            continue
        for entry in entries:
            try:
                fields = _fields(entry, spec, file.stem)
                edit = Edit(fields["file"], fields["old"], fields["new"])
                mutants[fields["requirement"]].append(edited(fields["name"], [edit], package))
            except KitError as error:
                problems.append(Problem(file, entry.start_mark.line + 1, str(error)))
    return dict(mutants), problems


def _entries(file: Path) -> list[yaml.Node]:
    # Nodes keep their line, and their text as typed: `old: 1` and `new: false` are source code.
    root = yaml.compose(read_text(file), _LOADER)
    if root is None:
        return []
    if not isinstance(root, yaml.SequenceNode):
        raise KitError("the file must be a list of mutants")
    return list(root.value)


def _fields(entry: yaml.Node, spec: Spec, operation: str) -> dict[str, str]:
    pairs = entry.value if isinstance(entry, yaml.MappingNode) else []
    if sorted(str(key.value) for key, _ in pairs) != sorted(FIELDS):
        raise KitError(f"a mutant has exactly the keys {', '.join(FIELDS)}")
    fields = {key.value: value.value for key, value in pairs}
    for key, value in fields.items():
        if not isinstance(value, str):
            raise KitError(f"`{key}` must be text; put it in quotes")
    requirement = fields["requirement"]
    if requirement not in spec:
        raise KitError(f"unknown requirement {requirement}{spec.hint(requirement)}")
    if spec[requirement].operation != operation:
        raise KitError(f"this mutant belongs in {spec[requirement].operation}.yaml")
    return fields


def edited(name: str, edits: Sequence[Edit], package: Path) -> Mutant:
    """The package with these edits made in turn. The first says where the mutant is."""
    name = " ".join(name.split())
    sources: dict[str, str] = {}
    lines = []
    for edit in edits:
        file = (package / edit.file).resolve()
        if not file.is_relative_to(package.resolve()) or not file.is_file():
            raise KitError(f"{name!r}: {edit.file} is no file inside {package.name}/")
        relative = file.relative_to(package.resolve()).as_posix()
        source = sources.get(relative) or read_text(file)
        if (matches := source.count(edit.old)) != 1:
            raise KitError(
                f"{name!r} no longer applies: `old` occurs {matches} times in {relative}, not once"
            )
        if edit.old == edit.new:
            raise KitError(f"{name!r} changes nothing")
        lines.append(source.count("\n", 0, source.index(edit.old)) + 1)
        sources[relative] = source.replace(edit.old, edit.new)
    (relative, source), *further = sources.items()
    return Mutant(name, relative, lines[0], source, tuple(further))
