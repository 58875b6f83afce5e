"""The closed set of tools: what `tools/list` shows a credential, and what `tools/call` runs."""

from typing import Any

from contextful_ref.audit.reads import REFUSED, SERVED, read_attributes
from contextful_ref.authority.credential import Credential
from contextful_ref.errors import ContextfulError, InvalidArguments
from contextful_ref.manifest.blocks import Template
from contextful_ref.read import parameters
from contextful_ref.read.ceilings import Declared
from contextful_ref.read.interruption import Interruption
from contextful_ref.read.reader import Reader
from contextful_ref.read.session import Session
from contextful_ref.tools import describe, files, query
from contextful_ref.tools.arguments import BUDGETS, ZONE, Arguments, checked, object_schema
from contextful_ref.tools.tool import Tool

# spec: authority.resist.read-only-face, authority.profile.introspection-surface
BUILT_IN = {
    "context.describe": describe.DESCRIBE,
    "context.query": query.QUERY,
    "context.execute_query": query.EXECUTE_QUERY,
    "context.files": files.FILES,
    "context.file": files.FILE,
}

# What a template's own tool takes beside its parameters.
_TEMPLATE_SHARED = ZONE | BUDGETS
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
    session = Session(reader, credential, requested, stop)

    def record(outcome: str, rows: int) -> None:
        # If this fails, its refusal goes out in place of the answer.
        # spec: disclosure.record.unpersisted-entry
        reader.audit.append(
            read_attributes(called, credential, sorted(session.named), rows, outcome)
        )

    try:
        session.admit(arguments.get("zone"))
        result = tool.run(session, arguments)
    except ContextfulError:
        # spec: disclosure.record.refused-read
        record(REFUSED, 0)
        raise
    # spec: disclosure.record.read-entry
    record(SERVED, result.row_count)
    return result.payload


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
