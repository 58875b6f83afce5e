"""Follows an erasure from the rows that were asked for to the rows that depend on them."""

from collections.abc import Callable, Collection, Iterator

from contextful_ref.base.errors import Refusal
from contextful_ref.erasure.citations import citing_rows
from contextful_ref.erasure.doomed import ErasureSet

# spec: disclosure.erase.cascade
MAX_LEVELS = 16

Dependence = Callable[[ErasureSet, Collection[str]], Iterator[tuple[str, str]]]
"""Given the tables that just lost rows: each table that may follow, and a SELECT of its
`_run_id` and `_row_seq` for the rows that do."""


def _shared_rows(doomed: ErasureSet, changed: Collection[str]) -> Iterator[tuple[str, str]]:
    for table in doomed.manifest.tables.values():
        referrers = [
            each for each in table.referenced_by if doomed.store.state(each.table).has_rows
        ]
        if not any(each.table in changed for each in referrers):
            continue
        if table.erasure_column is None or not doomed.store.state(table.name).has_rows:
            continue
        released, in_use = [], []
        for each in referrers:
            keys = f"SELECT {doomed.text_of(each.table, each.column)} FROM"
            is_doomed = doomed.includes(each.table)
            released.append(f"{keys} {doomed.every_version(each.table)} WHERE {is_doomed}")
            # spec: disclosure.erase.shared-references
            in_use.append(f"{keys} {doomed.current(each.table)} WHERE NOT {is_doomed}")
        orphaned = f"({' UNION '.join(released)}) EXCEPT ({' UNION '.join(in_use)})"
        key = doomed.text_of(table.name, table.erasure_column)
        rows = doomed.every_version(table.name)
        yield table.name, f"SELECT _run_id, _row_seq FROM {rows} WHERE {key} IN ({orphaned})"


# Every way in which a row depends on another.
DEPENDENCES: tuple[Dependence, ...] = (_shared_rows, citing_rows)


def cascade(doomed: ErasureSet) -> None:
    changed = set(doomed.counts())
    for _ in range(MAX_LEVELS + 1):
        changed = _next_level(doomed, changed)
        if not changed:
            return
    # spec: disclosure.erase.cascade-unbounded
    raise Refusal(
        "ErasureCascadeUnbounded",
        f"after {MAX_LEVELS} levels, rows of `{min(changed)}` still depend on erased ones",
    )


def _next_level(doomed: ErasureSet, changed: Collection[str]) -> set[str]:
    found = [
        (table, rows)
        for dependence in DEPENDENCES
        for table, rows in dependence(doomed, changed)
        # spec: disclosure.erase.surviving-citations
        if doomed.manifest.table(table).on_erase != "survive"
    ]
    # A whole level is found before any of it is added, so that depth does not depend on order.
    for number, (_, rows) in enumerate(found):
        doomed.engine.execute(f"CREATE OR REPLACE TEMP TABLE level_{number} AS {rows}")
    return {
        table
        for number, (table, _) in enumerate(found)
        if doomed.add(table, f"(_run_id, _row_seq) IN (FROM level_{number})")
    }
