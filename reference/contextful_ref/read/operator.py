"""One statement run for the operator, who already holds the store's files."""

from contextful_ref.authority.credential import Subject
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.quoting import lowercase
from contextful_ref.manifest.project import Project
from contextful_ref.policy.zones import LOCAL
from contextful_ref.read import ceilings
from contextful_ref.read.ceilings import Declared, Limits
from contextful_ref.read.engine import Connection, EngineLimits, UnconfinedEngine
from contextful_ref.read.projection import render
from contextful_ref.read.relation import Relation, Relations, restriction_block
from contextful_ref.read.restriction import Viewer
from contextful_ref.store import request_ledger

_INCOGNITO = Viewer(Subject(), LOCAL, zone_only=True)


def run_statement(project: Project | None, sql: str, limit: int | None, incognito: bool) -> bytes:
    engine_limits = EngineLimits(project.directory / ".contextful") if project else None
    # spec: read.guard.statement-provenance
    connection = UnconfinedEngine(limits=engine_limits).connect()
    statements = connection.count_statements(sql)
    # spec: read.query.one-statement
    if statements != 1:
        raise Refusal("QueryNotOneStatement", f"the text holds {statements} statements")
    named = []
    if project is not None:
        # spec: read.query.incognito
        viewer = _INCOGNITO if incognito or project.manifest.zone.incognito_default else None
        named = _register_tables(Relations(project), viewer, connection, sql)
    declared: dict[str, list[Limits]] = {
        # spec: read.query.limit-truncates
        "request": [Declared(limit)],
        # spec: read.query.raw-row-ceiling
        "table": [relation.stored.table.policy.limits for relation in named],
    }
    limits = ceilings.least(declared)._replace(duration_ms=None, response_bytes=None)
    withheld = restriction_block(named, LOCAL, True, connection.fetch)
    columns, rows = connection.fetch(sql, most=limits.rows.value + 1 if limits.rows else None)
    return render(columns, rows, limits, lambda delivered: withheld).payload


def _register_tables(
    relations: Relations, viewer: Viewer | None, connection: Connection, sql: str
) -> list[Relation]:
    """Register the project's tables and ledgers, and return those that `sql` names."""
    statement = connection.parse(sql)
    written = {lowercase(reference.path[-1]) for reference in statement.references}
    # Only a plain SELECT shows in its tree every table that it can reach.
    opaque = statement.error or statement.table_functions or statement.non_reading
    named = []
    for table in relations.names():
        for name in (table, table + request_ledger.SUFFIX):
            is_named = lowercase(name) in written
            if not is_named and not (opaque and name == table):
                continue
            try:
                stored = relations.stored(table)
                stored = stored if name == table else relations.ledger(stored)
                relation = relations.compose(stored, viewer)
                # spec: read.query.project-relations
                connection.register(name, relation.sql)
                if is_named:
                    named.append(relation)
            except ContextfulError:
                # One damaged table must not stop the operator from looking at the others.
                if is_named:
                    raise
    return named
