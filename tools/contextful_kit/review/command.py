"""`contextful-kit report`: finished runs as a page to browse, or as a spreadsheet."""

import argparse
from pathlib import Path

from contextful_kit.problems import KitError, printable


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "reports",
        nargs="*",
        type=Path,
        metavar="REPORT.json",
        help="several are shown side by side; with none, the spec and its links stand alone",
    )
    add("--html", metavar="FILE", type=Path, help="write one self-contained page")
    add("--csv", metavar="FILE", type=Path, help="write the matrix, a row for each requirement")
    parser.set_defaults(run=report)


def report(arguments: argparse.Namespace) -> int:
    from contextful_kit.review.matrix import write_matrix
    from contextful_kit.review.page import write_page
    from contextful_kit.run.saved import read_report

    wanted = [(arguments.html, write_page), (arguments.csv, write_matrix)]
    outputs = [(file, write) for file, write in wanted if file]
    if not outputs:
        raise KitError("say what to write: --html FILE, --csv FILE or both")
    taken = {file.resolve() for file in arguments.reports}
    for file, _ in outputs:
        # `report --html a.json b.json` is an easy slip, and would destroy the first report.
        if file.resolve() in taken or file.suffix.lower() == ".json":
            raise KitError(f"will not write to {file}: it names a report or the other output")
        taken.add(file.resolve())

    reports = [read_report(file) for file in arguments.reports]
    for file, write in outputs:
        write(reports, file)
        print(printable(f"Wrote {file}"))
    return 0
