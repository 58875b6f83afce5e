"""`contextful-kit spec diff`: this spec beside another version of it, or beside upstream's."""

import argparse
from pathlib import Path

from contextful_kit import spec
from contextful_kit.problems import KitError, counted, printable
from contextful_kit.trace.links import gather


def configure(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(metavar="VERB", required=True)
    diff = verbs.add_parser("diff", help="exit with 1 if another folder's clauses differ")
    diff.add_argument("folder", type=Path, metavar="DIR", help="files named like 20-read.md")
    diff.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    ours, theirs = spec.load(), spec.read(arguments.folder)
    if not len(theirs):
        raise KitError(f"no clause in {arguments.folder} can be read; try `lint --spec`")
    # Our clauses are in our own words, so only another version of ours can be said to reword one.
    comparable = [each for each in theirs if each.profile and each.id in ours]
    groups = {
        f"Only in {arguments.folder}": [each.id for each in theirs if each.id not in ours],
        "Only in this kit": [each.id for each in ours if each.id not in theirs],
        "Reworded": [each.id for each in comparable if each.digest != ours[each.id].digest],
    }
    tests = gather([]).tests
    for title, names in groups.items():
        lines = [f"{title}:"] if names else []
        for name in names:
            lines.append(f"  {name}")
            if title == "Reworded":
                lines += [
                    f"    here   {ours[name].statement}",
                    f"    there  {theirs[name].statement}",
                ]
            lines += [f"    test   {each.file.name}::{each.test}" for each in tests[name]]
        if lines:
            print(printable("\n".join(lines)))
    differences = sum(map(len, groups.values()))
    print(f"{counted(differences, 'difference')}.")
    return 1 if differences else 0
