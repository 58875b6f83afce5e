"""`contextful-kit compare`: what changed between two reports."""

import argparse
from pathlib import Path

from contextful_kit.problems import counted, printable
from contextful_kit.run.saved import read_verdicts


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, help="a report.json, or its folder")
    parser.add_argument("new", type=Path)
    parser.set_defaults(run=compare)


def compare(arguments: argparse.Namespace) -> int:
    old, new = read_verdicts(arguments.old), read_verdicts(arguments.new)
    changed = [name for name in new if name in old and old[name] != new[name]]
    broke = [name for name in changed if old[name] == "pass"]
    groups = {
        "Broke": broke,
        "Fixed": [name for name in changed if new[name] == "pass"],
        "Changed otherwise": [name for name in changed if "pass" not in (old[name], new[name])],
        "New in the spec": [name for name in new if name not in old],
        "Gone from the spec": [name for name in old if name not in new],
    }
    for title, names in groups.items():
        if names:
            moves = (" -> ".join(filter(None, (old.get(n), new.get(n)))) for n in names)
            lines = (f"  {name}  {move}" for name, move in zip(names, moves, strict=True))
            print(printable("\n".join([f"{title}:", *lines])))
    print(f"{counted(len(broke), 'regression')}.")
    return 1 if broke else 0
