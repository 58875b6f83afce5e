"""`context.query` and `context.execute_query`: a caller's own SQL, and the operator's templates."""

from functools import partial
from typing import Any

from contextful_ref.base.clock import parse_duration
from contextful_ref.base.errors import ContextfulError, InvalidArguments, Refusal
from contextful_ref.base.quoting import lowercase
from contextful_ref.memory import views
from contextful_ref.read import guard, parameters
from contextful_ref.read.arguments import LIMIT, SHARED, Argument, Arguments
from contextful_ref.read.as_of_join import View, join_on_availability
from contextful_ref.read.cache import Outcome
from contextful_ref.read.parameters import Bindings
from contextful_ref.read.projection import Result, render
from contextful_ref.read.relation import Relation
from contextful_ref.read.restriction import tenant_column
from contextful_ref.read.scope import check_scope
from contextful_ref.read.session import Session
from contextful_ref.read.syntax import Outline
from contextful_ref.read.tool import Tool, blocks


def query(session: Session, arguments: Arguments) -> Result:
    typed = arguments.get("parameters", {})
    statement = session.reader.parse(arguments["sql"])
    session.named.update(map(str, statement.references))
    # spec: read.guard.statement-provenance, read.register.reads-write-nothing
    names = guard.admit(statement, partial(views.resolve, session))
    session.named = set(names)
    bindings = parameters.bind_query(statement, typed)
    # spec: read.respond.query-internals-parameters
    return _answer(session, arguments, statement, names, bindings, parameters=typed)


def execute_query(session: Session, arguments: Arguments) -> Result:
    template = session.reader.templates.get(arguments["id"])
    # spec: authority.grant.template-not-allowed
    if template is None or not session.credential.allows_template(arguments["id"]):
        raise Refusal("GrantTemplateNotAllowed", f"the credential lists no `{arguments['id']}`")
    bindings = template.bind(arguments.get("arguments", {}))
    session.template = template
    return _answer(session, arguments, template.statement, template.tables, bindings)


def _answer(
    session: Session,
    arguments: Arguments,
    statement: Outline,
    names: list[str],
    bindings: Bindings,
    **internals: Any,
) -> Result:
    # spec: read.register.join-route
    touched = [session.stored(name) for name in names]
    relations = [session.relation(stored) for stored in touched]
    for relation in relations:
        _check_tenant(session, relation, statement, bindings)
    limits = session.ceilings(touched)

    cache = session.reader.results
    outcome = None
    if lifetime := cache.lifetime(statement, [stored.table for stored in touched]):
        values = repr([(name, str(each.type), each.object) for name, each in bindings.items()])
        key = (
            # spec: read.cache.result-key, read.cache.cache-behind-enforcement
            session.credential,
            tuple(relation.restriction for relation in relations),
            # spec: read.cache.frontier-invalidates
            tuple(touched),
            session.bounds,
            tuple(relation.timeline for relation in relations),
            statement.text,
            values,
            repr(arguments.get("max_age")),
            limits.rows and limits.rows.value,
        )
        outcome = cache.get(key)
        internals["cache"] = "hit" if outcome else "miss"
    if outcome is None:
        sql, joined = _with_as_of_joins(session, arguments, statement, relations)
        derived = views.named_in(session, statement, relations)
        # spec: read.recall.plain-sql
        columns, rows = session.fetch(sql, [*relations, *joined, *derived], limits, bindings)
        outcome = Outcome(columns, rows, session.withheld(relations, limits))
        if lifetime:
            cache.put(key, len(statement.text) + len(values), outcome, lifetime)
    # spec: authority.mask.pepper-secret
    beside = blocks(
        session, arguments, limits.rows, outcome.blocks, sql=statement.text, **internals
    )
    return render(outcome.columns, outcome.rows, limits, beside)


def _with_as_of_joins(
    session: Session, arguments: Arguments, statement: Outline, relations: list[Relation]
) -> tuple[str, list[View]]:
    try:
        max_ages = {name: parse_duration(age) for name, age in arguments.get("max_age", {}).items()}
    except (ContextfulError, TypeError):
        raise InvalidArguments("`max_age` must map each table to a duration such as 120d") from None
    if not statement.as_of_joins and not max_ages:
        return statement.text, []
    with session.reader.pool.connection("parser") as connection:
        return join_on_availability(
            statement,
            relations,
            lambda relation: session.relation(relation.stored, every_vintage=True),
            max_ages,
            connection,
        )


def _check_tenant(
    session: Session, relation: Relation, statement: Outline, bindings: Bindings
) -> None:
    tenants = session.viewer(relation.name).tenants
    if tenants is not None:
        column = tenant_column(relation.stored.table)
        # Against a masked column, a literal is no tenant's name.
        if lowercase(column) not in map(lowercase, relation.restriction.masked):
            check_scope(statement, bindings, relation.name, column, tenants)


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
        "max_age": Argument(
            "object",
            'From the right table of an ASOF JOIN to the oldest match to keep: {"gdp": "120d"}.',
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
