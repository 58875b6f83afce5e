"""Rows that cite their sources, as claims, edges and dead letters do, go when a source goes."""

from collections.abc import Collection, Iterator

from contextful_ref.erasure.doomed import ErasureSet
from contextful_ref.memory.evidence import key_digest_sql
from contextful_ref.memory.tables import is_memory

_CITATIONS = (
    """'[{"table": "VARCHAR", "run": "VARCHAR", "seq": "BIGINT", "key_digest": "VARCHAR"}]'"""
)


def citing_rows(doomed: ErasureSet, changed: Collection[str]) -> Iterator[tuple[str, str]]:
    manifest, store = doomed.manifest, doomed.store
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
        f"SELECT {key_digest_sql(table, doomed.pepper())} FROM {doomed.every_version(table.name)} "
        f"WHERE {doomed.includes(table.name)}"
        for table in map(manifest.table, changed)
        if table.primary_key
    )
    for name in citing:
        cited = f"unnest(try(from_json(evidence, {_CITATIONS}))) AS cited"
        rows = f"SELECT _run_id AS run, _row_seq AS seq, {cited} FROM {doomed.every_version(name)}"
        # spec: disclosure.erase.cascade
        by_row = (
            "(cited.table, cited.run, cited.seq) IN (SELECT owner, _run_id, _row_seq FROM doomed)"
        )
        by_key = f"cited.key_digest IN ({digests})" if digests else "false"
        yield name, f"SELECT run, seq FROM ({rows}) WHERE {by_row} OR {by_key}"
