"""The traceability matrix as CSV: a row for each requirement, two columns for each run."""

import csv
import io
from pathlib import Path

from contextful_kit import ledger, spec
from contextful_kit.output import save
from contextful_kit.review.excerpts import short_name
from contextful_kit.review.runs import Result, columns
from contextful_kit.run.saved import Report
from contextful_kit.trace.links import gather

HEADINGS = ("id", "profile", "source", "force", "observed", "statement", "tests", "code", "killed")
_FORMULA_OPENERS = ("=", "+", "-", "@")
_NOTE_LENGTH = 1000  # far below the 32,767 characters at which Excel spills a cell into new rows


def write_matrix(reports: list[Report], file: Path) -> None:
    whole, links, kills = spec.load(), gather(), ledger.KILLS.load()
    runs = columns(reports, whole)
    rows = [[*HEADINGS, *(f"{kind}: {run.label}" for run in runs for kind in ("verdict", "note"))]]
    for clause in whole:
        tests = (f"{short_name(each.file)}::{each.test}" for each in links.tests[clause.id])
        row = [
            clause.id,
            clause.profile,
            clause.source,
            "binding" if clause.binding else "advisory",
            clause.observed,
            clause.statement,
            " ".join(dict.fromkeys(tests)),
            " ".join(f"{short_name(tag.file)}:{tag.line}" for tag in links.tags[clause.id]),
            kills.get(clause.id, ""),
        ]
        for result in (run.results[clause.id] for run in runs):
            row += [result.verdict, _note(result)[:_NOTE_LENGTH]]
        rows.append(row)

    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_inert, row) for row in rows)
    # Excel reads UTF-8 only after a byte order mark.
    save(file, text.getvalue().encode("utf-8-sig", "backslashreplace"))


def _note(result: Result) -> str:
    if result.former_verdict:
        return f"{result.former_verdict} when it read: {result.statement}"
    if result.attestation:
        return result.attestation
    for case in result.tests:
        if case.outcome != "passed" and case.expected:
            return f"expected {case.expected}, received {case.received}"
        if case.outcome != "passed" and (case.cause or case.check):
            return case.cause or case.check
    return result.why


def _inert(text: str) -> str:
    """Return one line that a spreadsheet shows and does not evaluate."""
    line = "".join(c if c.isprintable() else " " for c in text)
    # Where the list separator is a semicolon, a spreadsheet starts a new cell at each one.
    return ";".join(
        f"'{part}" if part.lstrip(' "').startswith(_FORMULA_OPENERS) else part
        for part in line.split(";")
    )
