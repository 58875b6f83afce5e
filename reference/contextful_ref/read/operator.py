"""One statement run for the operator, who already holds the store's files."""

from contextful_ref.errors import ContextfulError, Refusal
from contextful_ref.manifest.project import Project
from contextful_ref.quoting import fold
from contextful_ref.read import ceilings
from contextful_ref.read.ceilings import Declared, Limits
from contextful_ref.read.engine import Connection, Engine
from contextful_ref.read.projection import render
from contextful_ref.read.relation import Relations


def run_statement(project: Project | None, sql: str, limit: int | None) -> bytes:
    # spec: read.guard.statement-provenance
    connection = Engine(confined_to=None).connect()
    statements = connection.count_statements(sql)
    # spec: read.query.one-statement
    if statements != 1:
        raise Refusal("QueryNotOneStatement", f"the text holds {statements} statements")
    declared: dict[str, list[Limits]] = {
        # spec: read.query.limit-truncates
        "request": [Declared(limit)],
        # spec: read.query.raw-row-ceiling
        "table": _register_tables(project, connection, sql) if project else [],
    }
    limits = ceilings.least(declared)._replace(duration_ms=None, response_bytes=None)
    columns, rows = connection.fetch(sql, most=limits.rows.value + 1 if limits.rows else None)
    return render(columns, rows, limits, lambda delivered: {})


def _register_tables(project: Project, connection: Connection, sql: str) -> list[Limits]:
    """Register the project's tables, and return the limits of those that `sql` names."""
    statement = connection.parse(sql)
    named = {fold(reference.path[-1]) for reference in statement.references}
    # Only a plain SELECT shows in its tree every table that it can reach.
    opaque = statement.error or statement.table_functions or statement.non_reading
    relations = Relations(project)
    limits: list[Limits] = []
    for name in relations.names():
        if fold(name) in named:
            limits.append(project.manifest.table(name).policy.limits)
        elif not opaque:
            continue
        try:
            # spec: read.query.project-relations
            connection.register(name, relations.compose(relations.stored(name)).sql)
        except ContextfulError:
            # One damaged table must not stop the operator from looking at the others.
            if fold(name) in named:
                raise
    return limits
