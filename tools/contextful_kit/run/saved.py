"""Reads the verdicts of an earlier run."""

from pathlib import Path
from typing import Literal

import msgspec

from contextful_kit.problems import KitError, read_text


class _Requirement(msgspec.Struct):
    id: str
    verdict: str


class _Report(msgspec.Struct):
    format_version: Literal[1]
    requirements: list[_Requirement]


def read_verdicts(place: Path) -> dict[str, str]:
    file = place / "report.json" if place.is_dir() else place
    try:
        report = msgspec.json.decode(read_text(file), type=_Report)
    except (msgspec.DecodeError, RecursionError) as error:
        raise KitError(f"{file} is not a report that this kit can read: {error}") from None
    return {each.id: each.verdict for each in report.requirements}
