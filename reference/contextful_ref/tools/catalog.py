"""The closed set of tools: what `tools/list` shows a credential, and what `tools/call` runs."""

import hashlib
from typing import Any

from contextful_ref.audit.reads import REFUSED, SERVED, read_attributes
from contextful_ref.authority.credential import Credential
from contextful_ref.base.errors import ContextfulError, InvalidArguments, Refusal
from contextful_ref.frontier.verification import MAX_ATTEMPTS, overtaken
from contextful_ref.manifest.blocks import Template
from contextful_ref.read import footprint, parameters
from contextful_ref.read.arguments import (
    BUDGETS,
    CLOCKS,
    PIN,
    ZONE,
    Arguments,
    checked,
    object_schema,
)
from contextful_ref.read.bounds import read_bounds
from contextful_ref.read.ceilings import Declared
from contextful_ref.read.interruption import Interruption
from contextful_ref.read.projection import Result
from contextful_ref.read.reader import Reader
from contextful_ref.read.session import Session
from contextful_ref.read.tool import Tool
from contextful_ref.tools import (
    describe,
    files,
    lineage,
    memory,
    query,
    reference,
    retrieve,
    subscribe,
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
    "corpus.retrieve": retrieve.RETRIEVE,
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
        session = Session(reader, credential, bounds, requested, stop)
        try:
            session.admit(arguments.get("zone"))
            outcome: Result | ContextfulError = _within_limit(tool.run(session, arguments))
        except MemoryError:
            outcome = footprint.exhausted()
        except ContextfulError as error:
            outcome = error
        # Failures are redone too: one can quote an erased cell, or come of a part's removal.
        if frontier.has_moved():
            continue
        # spec: disclosure.record.read-entry, disclosure.record.refused-read
        _record(session, called, arguments, outcome if isinstance(outcome, Result) else None)
        # The entry may have waited for an erasure's own, so the look that counts comes last.
        if frontier.has_moved():
            continue
        if isinstance(outcome, ContextfulError):
            raise outcome
        return outcome.payload
    raise overtaken()


def _within_limit(result: Result) -> Result:
    if len(result.payload) > MAX_ANSWER_BYTES:
        raise Refusal(
            "ReadResponseTooLarge",
            f"an answer has {MAX_ANSWER_BYTES} bytes at most; ask for fewer rows or shorter cells",
        )
    return result


def _record(session: Session, tool: str, arguments: Arguments, result: Result | None) -> None:
    """Write the call's audit entry. If that fails, its refusal goes out in place of the answer."""
    further: dict[str, Any] = {}
    tables = sorted(session.named)
    # spec: disclosure.record.bound-entry
    if result is not None and (echo := session.own_echo or session.bounds.echo()):
        text = arguments.get("sql") or arguments.get("query") or arguments.get("id") or tool
        further = {
            "bounds": echo["contextful.bounds"],
            "snapshots": {name: each.snapshot_id for name, each in session.snapshots.items()},
            "query_digest": session.reader.query_texts.store(text, tables),
            "response_digest": "sha256:" + hashlib.sha256(result.payload).hexdigest(),
        }
    # spec: read.recall.usage-ledger
    if result is not None and session.claims:
        further["memory.claims"] = session.claims
    outcome, rows = (REFUSED, 0) if result is None else (SERVED, result.row_count)
    entry = read_attributes(tool, session.credential, tables, rows, outcome, **further)
    # spec: disclosure.record.unpersisted-entry
    session.reader.audit.append(entry)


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
