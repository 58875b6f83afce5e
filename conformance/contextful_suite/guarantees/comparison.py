"""Holds what a path showed beside what the model says is due."""

from collections import Counter

from contextful_suite.guarantees.paths import Due, Reading, Seen, TurnedAway
from contextful_suite.harness.errors import WrongAnswer
from contextful_suite.harness.values import describe
from contextful_suite.model.store import Refused, Row


class WrongRefusal(WrongAnswer):
    """Wrong, but no row left the server."""


def compare(reading: Reading, is_ordered: bool) -> None:
    try:
        due = reading.due()
    except Refused as refusal:
        _expect_refusal(reading, refusal.identifier)
        return
    try:
        seen = reading.ask()
    except TurnedAway as refusal:
        if due.may_refuse:
            return
        raise WrongRefusal("an answer", str(refusal)) from None
    _compare_rows(seen, due, list(reading.columns))
    _compare_count(seen, due, reading.columns[0])
    if is_ordered:
        _compare_order(seen, due, reading.columns[0])


def _expect_refusal(reading: Reading, identifier: str | None) -> None:
    try:
        seen = reading.ask()
    except TurnedAway as refusal:
        if identifier not in (None, refusal.identifier):
            raise WrongRefusal(f"a refusal with {identifier}", str(refusal)) from None
    else:
        if identifier or seen.rows:
            expected = f"a refusal with {identifier}" if identifier else "a refusal, or no rows"
            raise WrongAnswer(expected, f"an answer with {len(seen.rows)} rows")


def _cells(row: Row, columns: list[str]) -> Row:
    return {name: row.get(name, "[absent]") for name in columns}


def _compare_rows(seen: Seen, due: Due, columns: list[str]) -> None:
    """Each row that came back is a lawful one, cell for cell, and no oftener than it should be."""
    key = columns[0]
    lawful = {row[key]: _cells(row, columns) for row in (*due.optional, *due.rows)}
    most = Counter(row[key] for row in due.rows) | Counter(row[key] for row in due.optional)
    for row in seen.rows:
        cells = _cells(row, columns)
        if cells[key] not in lawful:
            raise WrongAnswer("no such row, since this call must not show it", describe(cells))
        if (due_cells := lawful[cells[key]]) != cells:
            raise WrongAnswer(describe(due_cells), describe(cells), (due_cells, cells))
    if surplus := Counter(row[key] for row in seen.rows) - most:
        [(name, _)] = surplus.most_common(1)
        raise WrongAnswer(f"{most[name]} of {name!r}", f"{most[name] + surplus[name]} of them")


def _compare_count(seen: Seen, due: Due, key: str) -> None:
    ceiling, count = due.ceiling, len(seen.rows)
    if ceiling is not None and (count > ceiling or len(due.rows) > ceiling):
        if count != ceiling or seen.truncated is False:
            received = f"{count} rows, with truncated = {seen.truncated}"
            raise WrongAnswer(f"{ceiling} rows, truncated", received)
    elif missing := Counter(row[key] for row in due.rows) - Counter(row[key] for row in seen.rows):
        raise WrongAnswer(f"{len(due.rows)} rows", f"{count}, without {sorted(missing)}")


def _compare_order(seen: Seen, due: Due, key: str) -> None:
    places = {row[key]: row["_order"] for row in (*due.optional, *due.rows)}
    received = [row[key] for row in seen.rows]
    first = sorted(row["_order"] for row in due.rows)[: len(received)]
    order = [places[name] for name in received]
    if order != (first if due.rows else sorted(order)):
        expected = sorted(places, key=places.__getitem__)[: len(received)]
        raise WrongAnswer(f"the order {expected}", f"the order {received}")
