"""What a writer's citations turn out to point at, when a claim is stored."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from contextful_ref.base.quoting import identifier, literal, lowercase
from contextful_ref.memory.claims import Citation
from contextful_ref.memory.evidence import cited_key, key_digest_sql
from contextful_ref.memory.tables import Record, among, rows_of
from contextful_ref.memory.writer import Writer
from contextful_ref.read.relation import Relation

Row = tuple[str, str, int]


@dataclass(frozen=True)
class Source:
    key_digest: str | None
    taint: str | None
    is_live: bool
    """False for a version that a later one, which the writer reads, has replaced."""


def sources(writer: Writer, citations: Iterable[Citation]) -> dict[Row, Source]:
    """The cited rows that the writer can find."""
    cited: dict[tuple[str, str], set[int]] = defaultdict(set)
    for each in citations:
        cited[each.table, each.run].add(each.seq)
    return {
        (table, run, sequence): source
        for (table, run), sequences in cited.items()
        if (relation := writer.relation(table)) is not None
        for sequence, source in _of_run(writer, relation, run, sequences)
    }


def _of_run(
    writer: Writer, relation: Relation, run_id: str, wanted: set[int]
) -> Iterator[tuple[int, Source]]:
    stored, restriction = relation.stored, relation.restriction
    altered = set(map(lowercase, restriction.altered))
    digest = "NULL"
    # spec: read.recall.evidence-key-masked
    if (
        stored.table.primary_key
        and stored.state.has_rows
        and altered.isdisjoint(map(lowercase, cited_key(stored.table)))
    ):
        # spec: read.recall.evidence-key
        digest = key_digest_sql(stored.table, writer.session.pepper())

    def find(within: Relation) -> list[Record]:
        key = cited_key(stored.table) if digest != "NULL" else ()
        columns = ("_run_id", "_row_seq", "_taint", *key)
        return writer.records(
            f"SELECT _row_seq, _taint, {digest} AS digest FROM {rows_of(within, columns)} "
            f"WHERE _run_id = {literal(run_id)} AND _row_seq IN ({','.join(map(str, wanted))})",
            within,
        )

    for row in find(relation):
        wanted = wanted - {int(row["_row_seq"])}
        yield int(row["_row_seq"]), Source(row["digest"], row["_taint"], True)
    if not wanted or digest == "NULL":
        return
    # What is left may be earlier versions, which only the run's own part still holds.
    runs = tuple(each for each in stored.state.runs if each.run_id == run_id)
    as_landed = stored.of_runs(runs, every_version=True)
    earlier = find(writer.session.relation(as_landed))
    chosen = among(digest, [row["digest"] for row in earlier])
    sql = f"SELECT {digest} AS digest FROM {identifier(relation.name)} WHERE {chosen}"
    current = {row["digest"] for row in writer.records(sql, relation)} if earlier else set()
    for row in earlier:
        if row["digest"] in current:
            yield int(row["_row_seq"]), Source(row["digest"], row["_taint"], False)


def stamped(citations: Iterable[Citation], found: dict[Row, Source]) -> list[Citation]:
    """The citations with the engine's own digests, and none that a writer supplied."""
    # spec: read.recall.evidence-no-value, read.revise.citation-absent
    return [
        Citation(*c.row, found[c.row].key_digest if c.row in found else None) for c in citations
    ]
