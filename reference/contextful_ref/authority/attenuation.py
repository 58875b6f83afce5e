"""Derives a weaker credential from a stronger one, with no key."""

from collections.abc import Sequence
from dataclasses import replace

from biscuit_auth import BlockBuilder

from contextful_ref.authority import narrowing
from contextful_ref.authority.blocks import Fact
from contextful_ref.authority.grant import CEILINGS, Grant
from contextful_ref.authority.issuance import add_facts, check_tenant, grant_facts
from contextful_ref.authority.verification import open_as_declared, verify
from contextful_ref.policy.zones import session_zone


def attenuate(token: str, wanted: Grant, expires: int | None, incognito: bool) -> str:
    """Append a block. Whatever `wanted` leaves empty, the child inherits."""
    biscuit, pin = open_as_declared(token)
    parent = verify(token, [pin], None).credential
    facts = []
    if wanted != Grant():
        grants = _narrow_all(parent.grants, wanted)
        # An empty list of templates has to be spelt out, or it would be inherited.
        facts += grant_facts([{"templates": []} | grant.to_json() for grant in grants])
    if expires is not None:
        facts.append(Fact("exp", (expires,)))
    if incognito:
        facts.append(Fact("incognito", (True,)))
    block = BlockBuilder("")
    add_facts(block, facts)
    # spec: authority.attenuate.offline
    child = biscuit.append(block).to_base64()
    # Admission would refuse a child that widens. It is kinder to say so now.
    subject = verify(child, [pin], None).credential.subject
    session_zone(subject.zone, subject.incognito)
    return child


def _narrow_all(parents: Sequence[Grant], wanted: Grant) -> list[Grant]:
    """The part of each parent that was asked for. To ask for what none has is refused."""
    narrowed = [_narrow(parent, wanted) for parent in parents]
    with_actions = [grant for grant in narrowed if grant.actions]
    children = [grant for grant in with_actions if grant.tables or grant.templates] or with_actions
    for dimension in ("actions", "tables", "templates"):
        granted = {name for child in children for name in getattr(child, dimension)}
        if not set(getattr(wanted, dimension)) <= granted:
            raise narrowing.widens(dimension)
    if wanted.tenant is not None:
        scoped = [child for child in children if child.tenant == wanted.tenant]
        check_tenant(scoped[0] if scoped else Grant(tenant=wanted.tenant))
    # A tenant scope stays on the credential even when its grant has nothing left to give.
    return children + [grant for grant in narrowed if grant.tenant and grant not in children]


def _narrow(parent: Grant, wanted: Grant) -> Grant:
    grant = replace(
        parent,
        actions=_common(parent.actions, wanted.actions),
        tables=_common(parent.tables, wanted.tables),
        templates=_common(parent.templates, wanted.templates),
        horizon=wanted.horizon or parent.horizon,
        **{name: value for name in CEILINGS if (value := getattr(wanted, name)) is not None},
    )
    if wanted.tenant is not None and grant.reaches(wanted.tenant.table):
        return replace(grant, tenant=wanted.tenant)
    return grant


def _common(held: tuple[str, ...], wanted: tuple[str, ...]) -> tuple[str, ...]:
    if not wanted:
        return held
    common = [name for name in wanted if narrowing.within(name, held)]
    narrower = [name for name in held if narrowing.within(name, wanted)]
    return tuple(dict.fromkeys(common + narrower))
