"""The `init` verb: a commented target file, and a provisioner to fill in."""

import argparse
import json
import os
import shlex
from pathlib import Path
from string import Template

from contextful_kit.problems import KitError, printable, read_text

TARGET_FILE = "target.yaml"
_PROVISIONER = "provisioner.py"
_TEMPLATES = Path(__file__).with_name("templates")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", nargs="?", type=Path, default=Path(), help="default: here")
    add("--binary", metavar="CMD", help="a command with upstream's verbs; it needs no provisioner")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    folder: Path = arguments.folder
    files = {folder / name: text for name, text in _contents(arguments.binary).items()}
    if taken := [file for file in files if os.path.lexists(file)]:
        raise KitError(f"{taken[0]} exists, so nothing was written; name another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in files.items():
            file.write_text(text, encoding="utf-8")
            print(printable(f"Wrote {file}"))
    except OSError as error:
        raise KitError(f"cannot write in {folder}: {error.strerror}") from None
    doctor = ["contextful-kit", "doctor", "--target", str(folder / TARGET_FILE)]
    print(printable(f"Next: {shlex.join(doctor)}"))
    return 0


def _contents(binary: str | None) -> dict[str, str]:
    if binary is None:
        return {
            TARGET_FILE: _target_file("provisioner", ["${python}", _PROVISIONER]),
            _PROVISIONER: read_text(_TEMPLATES / _PROVISIONER),
        }
    from contextful_suite.harness.errors import BadTarget
    from contextful_suite.harness.target import choose_target

    try:
        # With its paths made absolute, as the file may be written to another folder.
        return {TARGET_FILE: _target_file("binary", list(choose_target(binary, None).command))}
    except BadTarget as error:
        raise KitError(str(error)) from None


def _target_file(adapter: str, command: list[str]) -> str:
    template = Template(read_text(_TEMPLATES / TARGET_FILE))
    return template.substitute(adapter=adapter, command=json.dumps(command, ensure_ascii=False))
