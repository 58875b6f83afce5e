"""Follows an erasure from the rows that were asked for to the rows that depend on them."""

from collections.abc import Collection, Iterator

from contextful_ref.base.errors import Refusal
from contextful_ref.erasure.erasure_set import ErasureSet
from contextful_ref.memory.evidence import key_digest_sql
from contextful_ref.memory.tables import is_memory

# spec: disclosure.erase.cascade
MAX_LEVELS = 16
_CITATIONS = (
    """'[{"table": "VARCHAR", "run": "VARCHAR", "seq": "BIGINT", "key_digest": "VARCHAR"}]'"""
)

Dependents = Iterator[tuple[str, str]]
"""Each table that may lose rows next, and a SELECT of `_run_id` and `_row_seq` for those rows."""


def _shared_rows(erasure: ErasureSet, changed: Collection[str]) -> Dependents:
    """A row that others refer to goes with the last of them."""
    for table in erasure.manifest.tables.values():
        referrers = [
            each for each in table.referenced_by if erasure.store.state(each.table).has_rows
        ]
        if not any(each.table in changed for each in referrers):
            continue
        if table.erasure_column is None or not erasure.store.state(table.name).has_rows:
            continue
        released, in_use = [], []
        for each in referrers:
            keys = f"SELECT {erasure.text_of(each.table, each.column)} FROM"
            is_erased = erasure.includes(each.table)
            released.append(f"{keys} {erasure.every_version(each.table)} WHERE {is_erased}")
            # spec: disclosure.erase.shared-references
            in_use.append(f"{keys} {erasure.current(each.table)} WHERE NOT {is_erased}")
        orphaned = f"({' UNION '.join(released)}) EXCEPT ({' UNION '.join(in_use)})"
        key = erasure.text_of(table.name, table.erasure_column)
        rows = erasure.every_version(table.name)
        yield table.name, f"SELECT _run_id, _row_seq FROM {rows} WHERE {key} IN ({orphaned})"


def _citing_rows(erasure: ErasureSet, changed: Collection[str]) -> Dependents:
    """Rows that cite their sources, as claims, edges and dead letters do, go with a source."""
    manifest, store = erasure.manifest, erasure.store
    citing = [
        name
        for name in store.table_names()
        if is_memory(manifest, name) and store.state(name).has_rows
        if any(column.name == "evidence" for column in store.state(name).columns)
    ]
    if not (citing and changed):
        return
    # A cited version may have been folded away, so that only its key's digest still leads here.
    digests = " UNION ALL ".join(
        f"SELECT {key_digest_sql(table, erasure.pepper())} "
        f"FROM {erasure.every_version(table.name)} WHERE {erasure.includes(table.name)}"
        for table in map(manifest.table, changed)
        if table.primary_key
    )
    for name in citing:
        cited = f"unnest(try(from_json(evidence, {_CITATIONS}))) AS cited"
        rows = f"SELECT _run_id AS run, _row_seq AS seq, {cited} FROM {erasure.every_version(name)}"
        # spec: disclosure.erase.cascade
        by_row = (
            "(cited.table, cited.run, cited.seq) IN (SELECT owner, _run_id, _row_seq FROM erased)"
        )
        by_key = f"cited.key_digest IN ({digests})" if digests else "false"
        yield name, f"SELECT run, seq FROM ({rows}) WHERE {by_row} OR {by_key}"


def cascade(erasure: ErasureSet) -> None:
    changed = set(erasure.counts())
    for _ in range(MAX_LEVELS + 1):
        changed = _next_level(erasure, changed)
        if not changed:
            return
    # spec: disclosure.erase.cascade-unbounded
    raise Refusal(
        "ErasureCascadeUnbounded",
        f"after {MAX_LEVELS} levels, rows of `{min(changed)}` still depend on erased ones",
    )


def _next_level(erasure: ErasureSet, changed: Collection[str]) -> set[str]:
    found = [
        (table, rows)
        for table, rows in (*_shared_rows(erasure, changed), *_citing_rows(erasure, changed))
        # spec: disclosure.erase.surviving-citations
        if erasure.manifest.table(table).on_erase != "survive"
    ]
    # A whole level is found before any of it is added, so that depth does not depend on order.
    for number, (_, rows) in enumerate(found):
        erasure.engine.execute(f"CREATE OR REPLACE TEMP TABLE level_{number} AS {rows}")
    return {
        table
        for number, (table, _) in enumerate(found)
        if erasure.add(table, f"(_run_id, _row_seq) IN (FROM level_{number})")
    }
