"""Query templates: checked once against the manifest, then bound for each call."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.quoting import lowercase
from contextful_ref.manifest.blocks import Template
from contextful_ref.manifest.project import Project
from contextful_ref.read import guard
from contextful_ref.read.engine import Connection, Engine, UnconfinedEngine
from contextful_ref.read.parameters import Bindings, is_numbered, typed_value
from contextful_ref.read.relation import Relations
from contextful_ref.read.syntax import Outline

_BUILT_IN_PREFIXES = ("context.", "corpus.", "memory.")


class CheckedTemplate(NamedTuple):
    declared: Template
    statement: Outline
    tables: list[str]

    def bind(self, arguments: Mapping[str, Any]) -> Bindings:
        declared = dict(self.declared.parameters)
        # spec: read.guard.template-binding
        if unknown := arguments.keys() - declared.keys():
            raise self._rejected(f"has no parameter `{min(unknown)}`")
        numbered = is_numbered(self.statement.placeholders)
        bindings = {}
        for number, (name, type_name) in enumerate(declared.items(), 1):
            value = typed_value(type_name, arguments.get(name))
            if value is None:
                raise self._rejected(f"needs `{name}`, of type {type_name}")
            bindings[str(number) if numbered else name] = value
        return bindings

    def _rejected(self, problem: str) -> Refusal:
        return Refusal("TemplateArgumentRejected", f"template `{self.declared.id}` {problem}")


def check_templates(project: Project, engine: Engine | None = None) -> dict[str, CheckedTemplate]:
    """Check every template, whoever may call it, and return them by id."""
    if not project.manifest.templates:
        return {}
    connection = (engine or UnconfinedEngine(project.store_root)).connect()
    tables = {lowercase(name): name for name in Relations(project).names()}
    return {each.id: _check(each, connection, tables) for each in project.manifest.templates}


def _check(template: Template, connection: Connection, tables: dict[str, str]) -> CheckedTemplate:
    def refusal(identifier: str, problem: str) -> Refusal:
        return Refusal(identifier, f"template `{template.id}` {problem}")

    foreign = "TemplateNamesForeignRelation"
    # spec: read.guard.template-relation-shape
    if template.id.startswith(_BUILT_IN_PREFIXES):
        raise refusal(foreign, "takes its id from the built-in tools' namespace")
    statement = connection.parse(template.sql)
    # spec: read.guard.template-declaration
    if len(statement.statements) > 1:
        raise refusal("TemplateMultiStatement", "holds more than one statement")
    try:
        guard.require_one_select(statement)
    except ContextfulError as error:
        raise ContextfulError(f"template `{template.id}`: {error}") from None

    named = {each: tables.get(lowercase(str(each))) for each in statement.references}
    outside = [str(each) for each, table in named.items() if not table or len(each.path) > 1]
    # spec: read.guard.template-relation-shape
    if strangers := statement.table_functions + outside:
        raise refusal(foreign, f"reads `{strangers[0]}`, which is no table of the store")

    names = [name for name, _ in template.parameters]
    by_position = is_numbered(statement.placeholders) and len(statement.placeholders) == len(names)
    if not by_position and statement.placeholders != set(names):
        raise refusal("TemplateArgumentRejected", "has placeholders that are not its parameters")
    return CheckedTemplate(template, statement, sorted(set(filter(None, named.values()))))
