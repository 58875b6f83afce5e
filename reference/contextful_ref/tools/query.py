"""`context.query` and `context.execute_query`: a caller's own SQL, and the operator's templates."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from contextful_ref.base.clock import parse_duration
from contextful_ref.base.errors import ContextfulError, InvalidArguments, Refusal
from contextful_ref.base.quoting import lowercase
from contextful_ref.memory import views
from contextful_ref.read import guard, parameters
from contextful_ref.read.as_of_join import Parser, View
from contextful_ref.read.cache import Outcome, ResultCache
from contextful_ref.read.parameters import Bindings
from contextful_ref.read.projection import render
from contextful_ref.read.relation import Relation
from contextful_ref.read.restriction import tenant_column
from contextful_ref.read.scope import check_scope
from contextful_ref.read.session import Session, asking_for
from contextful_ref.read.syntax import Outline
from contextful_ref.read.templates import CheckedTemplate
from contextful_ref.tools.tool import LIMIT, SHARED, Answer, Argument, Arguments, Tool, blocks


def query(session: Session, arguments: Arguments, parse: Parser, cache: ResultCache) -> Answer:
    typed = arguments.get("parameters", {})
    statement = parse(arguments["sql"])
    with asking_for(map(str, statement.references)):
        # spec: read.guard.statement-provenance, read.register.reads-write-nothing
        names = guard.admit(statement, partial(_table_behind, session))
    with asking_for(names):
        bindings = parameters.bind_query(statement, typed)
        # spec: read.respond.query-internals-parameters
        return _answer(session, arguments, cache, statement, names, bindings, parameters=typed)


def _table_behind(session: Session, written: str) -> str | None:
    return session.resolve(written) or session.edges_behind(written)


def execute_query(
    session: Session,
    arguments: Arguments,
    templates: Mapping[str, CheckedTemplate],
    cache: ResultCache,
) -> Answer:
    template = templates.get(arguments["id"])
    # spec: authority.grant.template-not-allowed
    if template is None or not session.credential.allows_template(arguments["id"]):
        raise Refusal("GrantTemplateNotAllowed", f"the credential lists no `{arguments['id']}`")
    bindings = template.bind(arguments.get("arguments", {}))
    session = session.running(template)
    return _answer(session, arguments, cache, template.statement, template.tables, bindings)


def _answer(
    session: Session,
    arguments: Arguments,
    cache: ResultCache,
    statement: Outline,
    names: list[str],
    bindings: Bindings,
    **internals: Any,
) -> Answer:
    # spec: read.register.join-route
    touched = [session.stored(name) for name in names]
    relations = [session.relation(stored) for stored in touched]
    for relation in relations:
        _check_tenant(session, relation, statement, bindings)
    limits = session.ceilings(touched)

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
        derived = _edge_views(session, statement, relations)
        # spec: read.recall.plain-sql
        columns, rows = session.fetch(sql, [*relations, *joined, *derived], limits, bindings)
        outcome = Outcome(columns, rows, session.withheld(relations, limits))
        if lifetime:
            cache.put(key, len(statement.text) + len(values), outcome, lifetime)
    # spec: authority.mask.pepper-secret
    beside = blocks(
        session, arguments, limits.rows, outcome.blocks, sql=statement.text, **internals
    )
    return Answer(render(outcome.columns, outcome.rows, limits, beside), session.bounds.echo())


def _with_as_of_joins(
    session: Session, arguments: Arguments, statement: Outline, relations: list[Relation]
) -> tuple[str, list[View]]:
    try:
        max_ages = {name: parse_duration(age) for name, age in arguments.get("max_age", {}).items()}
    except (ContextfulError, TypeError):
        raise InvalidArguments("`max_age` must map each table to a duration such as 120d") from None
    if not statement.as_of_joins and not max_ages:
        return statement.text, []
    return session.join_as_of(statement, relations, max_ages)


def _edge_views(session: Session, statement: Outline, relations: list[Relation]) -> list[View]:
    by_name = {relation.name: relation for relation in relations}
    return [
        views.edge_view(session, written, by_name[table])
        for written in {lowercase(str(each)) for each in statement.references}
        if (table := session.edges_behind(written)) in by_name
    ]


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
    lambda reader: partial(query, parse=reader.parse, cache=reader.results),
)

EXECUTE_QUERY = Tool(
    "Run a query template by its id. Each template that you may use is also a tool of its own.",
    {
        "id": Argument("string", "The template's id.", required=True),
        "arguments": Argument("object", "A value for each of its parameters, by name."),
        **LIMIT,
        **SHARED,
    },
    lambda reader: partial(execute_query, templates=reader.templates, cache=reader.results),
)
