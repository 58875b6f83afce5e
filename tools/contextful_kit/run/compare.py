"""`contextful-kit compare`: what changed between two reports."""

import argparse
from pathlib import Path

from contextful_kit.problems import counted, printable
from contextful_kit.run.saved import Result, read_report

_TITLES = (
    "Broke",
    "Broke, but only an advisory check",
    "Fixed",
    "Changed otherwise",
    "New in the spec",
    "Gone from the spec",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, help="a report.json, or its folder")
    parser.add_argument("new", type=Path)
    parser.set_defaults(run=compare)


def compare(arguments: argparse.Namespace) -> int:
    before, after = read_report(arguments.old), read_report(arguments.new)
    old, new = ({each.id: each for each in report.requirements} for report in (before, after))
    groups: dict[str, list[str]] = {title: [] for title in _TITLES}
    for name in {**new, **old}:
        if title := _change(old.get(name), new.get(name), after.strict):
            move = " -> ".join(run[name].verdict for run in (old, new) if name in run)
            groups[title].append(f"  {name}  {move}")
    for title, lines in groups.items():
        if lines:
            print(printable("\n".join([f"{title}:", *lines])))
    print(f"{counted(len(groups['Broke']), 'regression')}.")
    return 1 if groups["Broke"] else 0


def _change(old: Result | None, new: Result | None, strict: bool) -> str | None:
    if old is None or new is None:
        return "New in the spec" if old is None else "Gone from the spec"
    # A clause that has changed its source is judged by what binds now.
    if new.binding and _is_worse(old.binding_result or old.advisory_result, new.binding_result):
        return "Broke"
    if old.advisory_result == "pass" and new.advisory_result == "fail":
        return "Broke" if strict else "Broke, but only an advisory check"
    if strict and old.verdict == "pass" and new.verdict != "pass":
        return "Broke"
    if old.verdict == new.verdict:
        return None
    is_fixed = new.verdict == "pass" or old.binding_result != new.binding_result == "pass"
    return "Fixed" if is_fixed else "Changed otherwise"


def _is_worse(old: object, new: object) -> bool:
    failures = ("fail", "blocked")
    return (old == "pass" and new != "pass") or (old not in failures and new in failures)
