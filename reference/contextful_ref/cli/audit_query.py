"""SQL over the chain: the relations `audit_reads`, `audit_erasures` and `audit_queries`."""

import json

from contextful_ref.audit.files import AuditFiles
from contextful_ref.audit.queries import stored_queries
from contextful_ref.audit.verify import VerifiedChain, verify_chain
from contextful_ref.base.errors import Refusal
from contextful_ref.base.quoting import identifier, literal
from contextful_ref.read import ceilings
from contextful_ref.read.engine import UnconfinedEngine
from contextful_ref.read.projection import render
from contextful_ref.store.rows import path_sql

# Each column's attribute, after `contextful.`, and its type.
_READ_COLUMNS = {
    # spec: disclosure.record.reads-view
    "read_at": ("read.at", "TIMESTAMPTZ"),
    # spec: disclosure.record.reads-view
    "on_behalf_of": ("subject.on_behalf_of", "VARCHAR"),
    # spec: disclosure.record.reads-view
    "agent": ("subject.agent", "VARCHAR"),
    "table_name": ("tables", "VARCHAR[]"),
    "policy": ("policy", "VARCHAR"),
    "outcome": ("read.outcome", "VARCHAR"),
    # spec: disclosure.record.reads-view-types
    "row_count": ("result.rows", "BIGINT"),
    # spec: disclosure.record.reads-view-types
    "claims": ("memory.claims", "VARCHAR[]"),
    "tool": ("tool", "VARCHAR"),
    "credential": ("credential", "VARCHAR"),
    "query_digest": ("query_digest", "VARCHAR"),
}
_ERASURE_COLUMNS = {
    "transaction_id": ("erasure.transaction_id", "VARCHAR"),
    "subject_hash": ("erasure.subject_hash", "VARCHAR"),
    "affected_counts": ("erasure.affected_counts", "JSON"),
    "executed_at": ("erasure.executed_at", "TIMESTAMPTZ"),
}


def query_chain(files: AuditFiles, sql: str, limit: int | None) -> bytes:
    """Run one statement over a chain that has just been verified, and give its projection."""
    connection = UnconfinedEngine().connect()
    if (statements := connection.count_statements(sql)) != 1:
        raise Refusal("QueryNotOneStatement", f"the text holds {statements} statements")
    for name, view in _views(files, verify_chain(files)).items():
        connection.register(name, view)
    limits = ceilings.least({"request": [ceilings.Declared(limit)]})
    limits = limits._replace(duration_ms=None, response_bytes=None)
    columns, rows = connection.fetch(sql, most=limits.rows.value + 1 if limits.rows else None)
    return render(columns, rows, limits, lambda delivered: {}).payload


def _views(files: AuditFiles, chain: VerifiedChain) -> dict[str, str]:
    reads = _entries_sql(files, chain, _READ_COLUMNS)
    erasures = _entries_sql(files, chain, _ERASURE_COLUMNS)
    return {
        # spec: disclosure.record.reads-view
        "audit_reads": "SELECT * REPLACE (unnest(table_name) AS table_name) "
        f"FROM ({reads}) WHERE outcome IS NOT NULL",
        # spec: disclosure.record.erasures-view
        "audit_erasures": f"FROM ({erasures}) WHERE transaction_id IS NOT NULL",
        "audit_queries": _queries_sql(files),
    }


def _queries_sql(files: AuditFiles) -> str:
    texts = [
        {"query_digest": key, "query": each.text} for key, each in stored_queries(files).items()
    ]
    shape = literal('[{"query_digest": "VARCHAR", "query": "VARCHAR"}]')
    return f"SELECT unnest(from_json({literal(json.dumps(texts))}, {shape}), recursive := true)"


def _entries_sql(
    files: AuditFiles, chain: VerifiedChain, columns: dict[str, tuple[str, str]]
) -> str:
    members = {name: identifier(f"contextful.{key}") for name, (key, _) in columns.items()}
    shape = ", ".join(f"{members[name]} {sql}" for name, (_, sql) in columns.items())
    if chain.segments:
        paths = ", ".join(path_sql(files.segment(number)) for number in chain.segments)
        # Every line up to the end has been verified. Those past it may be half written.
        lines = (
            f"read_json([{paths}], format = 'newline_delimited', hive_partitioning = false, "
            f"columns = {{seq: 'BIGINT', attributes: {literal(f'STRUCT({shape})')}}}, "
            "records = true, ignore_errors = true)"
        )
    else:
        lines = f"(SELECT NULL::BIGINT AS seq, NULL::STRUCT({shape}) AS attributes)"
    values = ", ".join(f"attributes.{member} AS {name}" for name, member in members.items())
    return f"SELECT {values}, seq FROM {lines} WHERE seq <= {chain.end.seq}"
