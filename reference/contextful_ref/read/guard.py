"""Which statements a caller may run: one SELECT, over its own relations and open functions."""

from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path

from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.quoting import lowercase
from contextful_ref.read.syntax import Outline, Reference

Resolver = Callable[[str], str | None]
"""From a name as written to the relation registered under it, if there is one."""

# The list holds the functions whose result follows from their arguments, the clock or chance.
# Whatever else the engine has, or gains in an upgrade, is closed until someone adds it: that is
# how settings, view definitions, column statistics and the planner stay out of reach.
OPEN = frozenset(Path(__file__).with_name("functions.txt").read_text(encoding="utf-8").split())

_CATALOG_QUALIFIERS = {"information_schema", "pg_catalog", "system", "temp"}
_CATALOG_PREFIXES = ("duckdb_", "pg_", "pragma_")
_CATALOG_NAMES = {
    "information_schema",
    "sqlite_master",
    "sqlite_schema",
    "sqlite_temp_master",
    "sqlite_temp_schema",
}


def admit(statement: Outline, resolve: Resolver) -> list[str]:
    """Return the relations that an admitted statement touches."""
    require_one_select(statement)
    # spec: read.guard.table-function
    if statement.table_functions:
        raise Refusal(
            "TableFunctionRefused", f"`{statement.table_functions[0]}` is a table function"
        )
    touched = {_relation(reference, resolve) for reference in statement.references}
    # spec: read.guard.no-disclosing-function
    if closed := statement.functions - OPEN:
        raise _closed_function(min(closed))
    return sorted(touched)


def require_one_select(statement: Outline) -> None:
    if statement.error is not None:
        raise Refusal("StatementNotReadOnly", f"the text is not one SELECT: {statement.error}")
    # spec: read.guard.single-read-only-statement
    if len(statement.statements) != 1:
        count = len(statement.statements)
        raise Refusal("StatementNotReadOnly", f"the text holds {count} statements, not one")
    # spec: read.guard.catalogue-statements, read.guard.single-read-only-statement
    if statement.non_reading:
        part = statement.non_reading[0].split("_")[0]
        raise Refusal("StatementNotReadOnly", f"the statement holds a {part}, which is no SELECT")


def unknown_relation(name: str) -> Refusal:
    """The one answer for a table that is absent and for one that is not granted."""
    # spec: read.guard.unregistered-relation
    return Refusal("EnforceUnknownRelation", f"`{name}`")


def _relation(reference: Reference, resolve: Resolver) -> str:
    *qualifiers, name = reference.path
    # spec: read.guard.relation-allowlist
    if not qualifiers and (registered := resolve(name)) is not None:
        return registered
    # spec: read.guard.table-function
    if names_a_catalog(qualifiers, lowercase(name)):
        raise Refusal("TableFunctionRefused", f"`{reference}` is a system catalog")
    raise unknown_relation(str(reference))


def names_a_catalog(qualifiers: list[str], name: str) -> bool:
    if qualifiers:
        return not _CATALOG_QUALIFIERS.isdisjoint(map(lowercase, qualifiers))
    return name in _CATALOG_NAMES or name.startswith(_CATALOG_PREFIXES)


def _closed_function(name: str) -> ContextfulError:
    nearest = get_close_matches(name[:64], OPEN, n=1, cutoff=0.8)
    hint = f"; did you mean `{nearest[0]}`?" if nearest else ""
    return ContextfulError(f"the SQL engine: no function `{name}` is open to callers{hint}")
