"""`context.query` and `context.execute_query`: a caller's own SQL, and the operator's templates."""

from contextful_ref.errors import Refusal
from contextful_ref.read import guard, parameters
from contextful_ref.read.projection import render
from contextful_ref.read.session import Session
from contextful_ref.tools.arguments import LIMIT, SHARED, Argument, Arguments
from contextful_ref.tools.tool import Tool, blocks


def query(session: Session, arguments: Arguments) -> bytes:
    sql = arguments["sql"]
    typed = arguments.get("parameters", {})
    statement = session.reader.parse(sql)
    # spec: read.guard.statement-provenance, read.register.reads-write-nothing
    names = guard.admit(statement, session.resolve)
    bindings = parameters.bind_query(statement, typed)
    # spec: read.register.join-route
    touched = [session.stored(name) for name in names]
    limits = session.ceilings(touched)
    columns, rows = session.fetch(sql, [*map(session.relation, touched)], limits, bindings)
    # spec: read.respond.query-internals-parameters
    beside = blocks(session, arguments, limits.rows, sql=sql, parameters=typed)
    return render(columns, rows, limits, beside)


def execute_query(session: Session, arguments: Arguments) -> bytes:
    template = session.reader.templates.get(arguments["id"])
    # spec: authority.grant.template-not-allowed
    if template is None or not session.credential.allows_template(arguments["id"]):
        raise Refusal("GrantTemplateNotAllowed", f"the credential lists no `{arguments['id']}`")
    bindings = template.bind(arguments.get("arguments", {}))
    # spec: authority.grant.template-tables
    touched = [session.reader.relations.stored(name) for name in template.tables]
    limits = session.ceilings(touched, template)
    sql = template.declared.sql
    relations = [*map(session.relation, touched)]
    columns, rows = session.fetch(sql, relations, limits, bindings, template)
    return render(columns, rows, limits, blocks(session, arguments, limits.rows, sql=sql))


QUERY = Tool(
    "Run one read-only SELECT, in DuckDB's dialect, over the tables that context.describe lists. "
    'Double-quote a name that holds a slash: FROM "shop/orders". 64-bit integers, count(*) among '
    "them, come back as strings. `truncated` tells whether rows were left out.",
    {
        "sql": Argument("string", "One SELECT, with no table functions.", required=True),
        "parameters": Argument(
            "object",
            'Values for $name placeholders: {"name": {"type": "string", "value": "x"}}. '
            f"The types are {', '.join(parameters.SCHEMAS)}.",
        ),
        **LIMIT,
        **SHARED,
    },
    query,
)

EXECUTE_QUERY = Tool(
    "Run a query template by its id. Each template that you may use is also a tool of its own.",
    {
        "id": Argument("string", "The template's id.", required=True),
        "arguments": Argument("object", "A value for each of its parameters, by name."),
        **LIMIT,
        **SHARED,
    },
    execute_query,
)
