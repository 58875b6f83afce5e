"""A grant: some actions on some tables, with the templates and ceilings that go with them."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

from contextful_ref.base.clock import parse_instant
from contextful_ref.base.errors import Refusal
from contextful_ref.base.quoting import lowercase

ACTIONS = ("read", "write", "execute", "admin", "forget", "read-individual")
CEILINGS = ("max_rows", "max_duration_ms", "max_response_bytes")
LARGEST_CEILING = 2**63 - 1


# Each narrows a grant. To ignore one would hand out more than the issuer meant.
UNENFORCED_RESTRICTIONS = ("aggregate", "row_restriction")


@dataclass(frozen=True)
class Tenant:
    table: str
    value: str

    def __post_init__(self) -> None:
        if re.search("[\0\ud800-\udfff]", self.table + self.value):
            raise Refusal("GrantTenantUnbindable", "a tenant scope must be UTF-8 text with no NUL")


@dataclass(frozen=True)
class Grant:
    actions: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    templates: tuple[str, ...] = ()
    tenant: Tenant | None = None
    max_rows: int | None = None
    max_duration_ms: int | None = None
    max_response_bytes: int | None = None
    horizon: str | None = None

    def __post_init__(self) -> None:
        if self.horizon is not None:
            parse_instant(self.horizon)
        for action in self.actions:
            # spec: authority.grant.unknown-action
            if action not in ACTIONS:
                raise Refusal(
                    "GrantActionUnknown", f"{action!r} is not one of {', '.join(ACTIONS)}"
                )
        for pattern in self.tables:
            # spec: authority.grant.malformed-pattern
            if not pattern or "*" in pattern[:-1]:
                raise Refusal(
                    "GrantPatternMalformed",
                    f"{pattern!r} is not a table name, a prefix with a final `*`, or `*`",
                )

    def covers(self, action: str, table: str) -> bool:
        # spec: authority.grant.actions, authority.grant.aggregate
        if action not in self.actions:
            return False
        return any(matches(pattern, table) for pattern in self.tables)

    def tenant_of(self, table: str) -> str | None:
        """The tenant to which this grant confines a table, if it confines that one."""
        if self.tenant is not None and lowercase(self.tenant.table) == lowercase(table):
            return self.tenant.value
        return None

    def reaches(self, table: str) -> bool:
        """Whether a pattern matches the table in any letter case, or a template might read it."""
        return bool(self.templates) or any(
            matches(lowercase(pattern), lowercase(table)) for pattern in self.tables
        )

    def lists_template(self, template_id: str) -> bool:
        if "read" not in self.actions:
            return False
        # spec: authority.grant.template-allowlist
        return template_id in self.templates or "*" in self.templates

    def to_json(self) -> dict[str, Any]:
        """Leave out whatever is unset: an absent ceiling limits nothing."""
        # spec: authority.grant.fields
        optional = {name: value for name, value in asdict(self).items() if value not in (None, ())}
        return {"actions": self.actions, "tables": self.tables} | optional

    @classmethod
    def from_json(cls, written: dict[str, Any]) -> Self:
        stated = {name: value for name, value in written.items() if value is not None}
        known = {field.name for field in fields(cls)}
        for name, value in stated.items():
            if name in UNENFORCED_RESTRICTIONS:
                raise Refusal(
                    "ProfileRestrictionUnevaluated",
                    f"a grant carries `{name}`, which this server does not enforce",
                )
            if name not in known or not _has_its_type(name, value):
                raise Refusal(
                    "ProfileElementUnrecognized",
                    f"a grant cannot have {json.dumps({name: value})[:200]}",
                )
        values: dict[str, Any] = {name: _frozen(value) for name, value in stated.items()}
        return cls(**values)


def earliest_horizon(grants: Iterable[Grant]) -> int | None:
    # spec: read.horizon.credential-horizon
    return min((parse_instant(grant.horizon) for grant in grants if grant.horizon), default=None)


def matches(pattern: str, table: str) -> bool:
    # spec: authority.grant.pattern-forms, authority.grant.star
    if pattern.endswith("*"):
        return table.startswith(pattern[:-1])
    return table == pattern


def _frozen(value: object) -> object:
    if isinstance(value, dict):
        return Tenant(**value)
    return tuple(value) if isinstance(value, list) else value


def _has_its_type(name: str, value: object) -> bool:
    if name == "tenant":
        return (
            isinstance(value, dict)
            and value.keys() == {"table", "value"}
            and all(isinstance(text, str) for text in value.values())
        )
    if name == "horizon":
        return isinstance(value, str)
    if name in CEILINGS:
        return type(value) is int and 0 <= value <= LARGEST_CEILING
    return isinstance(value, list) and all(isinstance(entry, str) for entry in value)
