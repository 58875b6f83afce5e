"""Which tables each model reads, once its statements have passed the read guard."""

from collections.abc import Callable, Iterable
from graphlib import CycleError, TopologicalSorter

from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.quoting import lowercase
from contextful_ref.manifest.blocks import Manifest, Model
from contextful_ref.manifest.rules import name_collision
from contextful_ref.policy.declarations import Policy
from contextful_ref.read import guard
from contextful_ref.read.relation import Relations
from contextful_ref.read.syntax import Outline

Parser = Callable[[str], Outline]


def known_names(manifest: Manifest, relations: Relations) -> dict[str, str]:
    return {lowercase(name): name for name in (*relations.names(), *manifest.models)}


def inputs_of(statement: Outline, manifest: Manifest, known: dict[str, str]) -> list[str]:
    """The tables whose values can enter a statement's result, adjustment factors included."""
    written = (lowercase(str(reference)) for reference in statement.references)
    named = {known[name] for name in written if name in known}
    clocks = (manifest.table(name).available_time for name in named)
    return sorted(named | {each.adjustment.table for each in clocks if each and each.adjustment})


def check_models(
    manifest: Manifest, relations: Relations, parse: Parser, chosen: Iterable[Model]
) -> None:
    known = known_names(manifest, relations)
    for model in chosen:
        state = relations.state(model.id)
        # spec: run.model.model-id
        if state.landed and not state.is_model:
            raise name_collision(model.id)
        # spec: run.model.sql, run.model.validate-statements
        for sql in (model.sql, *(test.sql for test in model.test)):
            statement = parse(sql)
            # A table that is neither declared nor landed may yet land before the build.
            guard.admit(statement, lambda name: known.get(lowercase(name), _plausible(name)))
            if statement.placeholders:
                raise ContextfulError(f"a statement of model `{model.id}` has a placeholder")
            for name in inputs_of(statement, manifest, known):
                _check_unrestricted(manifest, relations, model, name)
    inputs = {name: inputs_of(parse(m.sql), manifest, known) for name, m in manifest.models.items()}
    try:
        # spec: run.model.model-cycle
        TopologicalSorter(inputs).prepare()
    except CycleError as cycle:
        raise Refusal("ModelCycle", " feeds ".join(map("`{}`".format, cycle.args[1]))) from None


def _plausible(name: str) -> str | None:
    return None if "." in name or guard.names_a_catalog([], lowercase(name)) else name


def _check_unrestricted(manifest: Manifest, relations: Relations, model: Model, name: str) -> None:
    """A build reads its inputs whole, so it would carry rows out from under their policy."""
    table = manifest.table(name)
    authored = any(c.name.startswith("_authored_") for c in relations.state(name).columns)
    # spec: run.model.restricted-input
    if table.class_ or table.policy != Policy() or (authored and manifest.principals):
        raise Refusal("ModelInputRestricted", f"`{model.id}` reads `{name}`, which is restricted")
