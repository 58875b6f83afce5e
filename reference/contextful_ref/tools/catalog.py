"""The closed set of tools: what `tools/list` shows a credential, and what `tools/call` runs."""

import hashlib
from functools import partial
from typing import Any

from contextful_ref.audit.queries import QueryTexts
from contextful_ref.audit.reads import REFUSED, SERVED, read_attributes
from contextful_ref.authority.credential import Credential
from contextful_ref.base.errors import ContextfulError, InvalidArguments, Refusal
from contextful_ref.frontier.verification import MAX_ATTEMPTS, overtaken
from contextful_ref.manifest.blocks import Template
from contextful_ref.read import footprint, parameters
from contextful_ref.read.bounds import read_bounds
from contextful_ref.read.ceilings import Declared
from contextful_ref.read.interruption import Interruption
from contextful_ref.read.reader import Reader
from contextful_ref.read.session import Session, asking_for
from contextful_ref.tools import describe, files, lineage, memory, query, reference, subscribe
from contextful_ref.tools.tool import (
    BUDGETS,
    CLOCKS,
    PIN,
    SHARED,
    ZONE,
    Answer,
    Argument,
    Arguments,
    Handler,
    Tool,
    checked,
    object_schema,
)


def _bind_retrieve(reader: Reader) -> Handler:
    # Ranking needs numpy, whose import a server that only answers SQL should not wait for.
    from contextful_ref.retrieval.search import Retriever
    from contextful_ref.tools.retrieve import retrieve

    return partial(retrieve, retriever=Retriever(reader.project, reader.sidecars, reader.row_cache))


_RETRIEVE = Tool(
    "Find the rows that best match a question, by words and by meaning, across the tables that you "
    "may read. A low score proves no absence: to show that nothing matches, count with SQL.",
    {
        "query": Argument("string", "The question; empty to browse the newest.", required=True),
        "prefix": Argument("string", "Search only tables whose names begin with this."),
        "tables": Argument("array", "Search only these tables."),
        "filter": Argument("object", "From a column to a value, or a list of values.", loose=True),
        "kinds": Argument("array", "Keep rows whose `kind` is one of these.", loose=True),
        "since": Argument("string", "Rank rows published from this date or instant first."),
        "min_score": Argument("integer", "How many of the question's words a row must hold."),
        "limit": Argument("integer", "Return at most this many rows.", default=10),
        "query_embedding": Argument("array", "The question as a vector.", items="number"),
        # spec: read.retrieve.rerank-argument
        "rerank_with": Argument("string", "A declared reranker, to reorder the first 50 rows."),
        "query_embedding_model": Argument("string", "The model that made that vector."),
        **SHARED,
    },
    _bind_retrieve,
)

# spec: authority.resist.read-only-face, authority.profile.introspection-surface
BUILT_IN = {
    "context.describe": describe.DESCRIBE,
    "context.query": query.QUERY,
    "context.reference": reference.REFERENCE,
    "context.lineage": lineage.LINEAGE,
    "context.execute_query": query.EXECUTE_QUERY,
    "context.files": files.FILES,
    "context.file": files.FILE,
    "context.subscribe": subscribe.SUBSCRIBE,
    "corpus.retrieve": _RETRIEVE,
    "memory.recall": memory.RECALL,
    # spec: read.register.tool-set
    "memory.traverse": memory.TRAVERSE,
    "memory.explain": memory.EXPLAIN,
}

MAX_ANSWER_BYTES = 64 * 2**20
# What a template's own tool takes beside its parameters.
_TEMPLATE_SHARED = CLOCKS | PIN | ZONE | BUDGETS
# spec: read.protocol.tool-annotations
_ANNOTATIONS = {"readOnlyHint": True, "openWorldHint": False}


def list_tools(reader: Reader, credential: Credential) -> list[dict[str, Any]]:
    entries = [_built_in_entry(name, tool) for name, tool in BUILT_IN.items()]
    for template in reader.templates.values():
        # spec: authority.grant.template-allowlist
        if credential.allows_template(template.declared.id):
            # spec: read.register.template-projection
            entries.append(_template_entry(template.declared))
    return [entry | {"annotations": _ANNOTATIONS} for entry in entries]


def call_tool(
    reader: Reader, credential: Credential, name: str, given: Arguments, stop: Interruption
) -> bytes:
    called = name
    if name in reader.templates:
        name, given = "context.execute_query", _as_execute_query(reader, name, given)
    # spec: read.protocol.unknown-tool
    if name not in BUILT_IN:
        raise InvalidArguments(f"no tool `{name[:128]}`")
    tool = BUILT_IN[name]
    arguments = checked(tool.arguments, given)
    requested = Declared(*map(arguments.get, ("limit", "max_duration_ms", "max_response_bytes")))
    bounds = read_bounds(arguments, credential.horizon)
    for _ in range(MAX_ATTEMPTS):
        frontier = reader.current_frontier()
        run = tool.bind(reader)
        session = reader.session(credential, bounds, requested, stop)
        try:
            session.admit(arguments.get("zone"))
            outcome: Answer | ContextfulError = _within_limit(run(session, arguments))
        except MemoryError:
            outcome = footprint.exhausted()
        except ContextfulError as error:
            outcome = error
        # Failures are redone too: one can quote an erased cell, or come of a part's removal.
        if frontier.has_moved():
            continue
        entry = _audit_entry(session, called, arguments, outcome, reader.query_texts)
        # If this fails, its refusal goes out in place of the answer.
        # spec: disclosure.record.read-entry, disclosure.record.refused-read
        # spec: disclosure.record.unpersisted-entry
        reader.audit.append(entry)
        # The entry may have waited for an erasure's own, so the look that counts comes last.
        if frontier.has_moved():
            continue
        if isinstance(outcome, ContextfulError):
            raise outcome
        return outcome.result.payload
    raise overtaken()


def _within_limit(answer: Answer) -> Answer:
    if len(answer.result.payload) > MAX_ANSWER_BYTES:
        advice = "ask for fewer rows or shorter cells"
        with asking_for(answer.tables):
            raise Refusal(
                "ReadResponseTooLarge", f"an answer has {MAX_ANSWER_BYTES} bytes at most; {advice}"
            )
    return answer


def _audit_entry(
    session: Session,
    tool: str,
    arguments: Arguments,
    outcome: Answer | ContextfulError,
    query_texts: QueryTexts,
) -> dict[str, object]:
    tables = sorted(session.opened.union(outcome.tables))
    if isinstance(outcome, ContextfulError):
        return read_attributes(tool, session.credential, tables, 0, REFUSED)
    result = outcome.result
    further: dict[str, Any] = {}
    # spec: disclosure.record.bound-entry
    if outcome.echo:
        text = arguments.get("sql") or arguments.get("query") or arguments.get("id") or tool
        further = {
            "bounds": outcome.echo["contextful.bounds"],
            "snapshots": session.snapshot_ids,
            "query_digest": query_texts.store(text, tables),
            "response_digest": "sha256:" + hashlib.sha256(result.payload).hexdigest(),
        }
    # spec: read.recall.usage-ledger
    if outcome.claims:
        further["memory.claims"] = outcome.claims
    return read_attributes(tool, session.credential, tables, result.row_count, SERVED, **further)


def _as_execute_query(reader: Reader, template_id: str, given: Arguments) -> Arguments:
    shared = _TEMPLATE_SHARED.keys() - dict(reader.templates[template_id].declared.parameters)
    return {
        "id": template_id,
        "arguments": {name: value for name, value in given.items() if name not in shared},
        **{name: given.get(name) for name in shared},
    }


def _built_in_entry(name: str, tool: Tool) -> dict[str, Any]:
    properties = {name: argument.schema() for name, argument in tool.arguments.items()}
    required = [name for name, argument in tool.arguments.items() if argument.required]
    # spec: read.protocol.tool-listing
    schema = object_schema(properties, required)
    return {"name": name, "description": tool.description, "inputSchema": schema}


def _template_entry(template: Template) -> dict[str, Any]:
    shared = {name: argument.schema() for name, argument in _TEMPLATE_SHARED.items()}
    own = {name: parameters.SCHEMAS[type_name] for name, type_name in template.parameters}
    entry: dict[str, Any] = {
        "name": template.id,
        "description": f"Run the query template `{template.id}`.",
        "inputSchema": object_schema(shared | own, list(own)),
    }
    if template.max_rows is not None:
        entry["limits"] = {"max_rows": template.max_rows}
    return entry
