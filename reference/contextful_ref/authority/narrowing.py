"""The rule that no appended block adds a right. Anyone can append one, so admission applies it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf

from contextful_ref.authority.credential import Subject
from contextful_ref.authority.grant import CEILINGS, Grant, earliest_horizon, matches
from contextful_ref.authority.profile import Document
from contextful_ref.base.errors import Refusal
from contextful_ref.base.quoting import lowercase
from contextful_ref.policy.predicates import SUBJECT_MEMBERS

# Comparing two blocks takes quadratic time, and a holder chooses what both of them hold.
MOST_NARROWED_ENTRIES = 2048


@dataclass(frozen=True)
class Rights:
    """What a credential amounts to after some number of its blocks."""

    subject: Subject
    grants: tuple[Grant, ...]
    expires: int  # Unix seconds
    holder: str | None


def issued_rights(authority: Document) -> Rights:
    return Rights(
        subject=Subject(**authority["sub"]),
        grants=tuple(Grant.from_json(grant) for grant in authority["grants"]),
        expires=authority["exp"],
        holder=authority.get("cnf", {}).get("jkt"),
    )


def rights_by_block(issued: Rights, blocks: Sequence[Document]) -> list[Rights]:
    """The rights of each generation, from the issuer's block to the last."""
    generations = [issued]
    entries = 0
    for block in blocks:
        parent = generations[-1]
        grants = []
        for written in block.get("grants", ()):
            grant = _narrowed_grant(parent.grants, written)
            grants.append(grant)
            entries += 1 + len(grant.actions) + len(grant.tables) + len(grant.templates)
            _check_budget(entries)
        if grants:
            _check_ceilings_kept(parent.grants, grants)
            _check_horizon_kept(parent.grants, grants)
            _check_templates_confined(parent.grants, grants)
            # A scope on any one grant also closes request ledgers to the whole credential.
            if _scoped(parent.grants) and not _scoped(grants):
                raise _tenant_dropped()
        generations.append(
            Rights(
                subject=_narrowed_subject(parent.subject, block.get("sub", {})),
                # spec: authority.attenuate.narrowing
                grants=tuple(grants) or parent.grants,
                expires=_narrowed_expiry(parent.expires, block.get("exp", parent.expires)),
                holder=_narrowed_holder(parent.holder, block.get("cnf", {}).get("jkt")),
            )
        )
    return generations


def within(pattern: str, patterns: Sequence[str]) -> bool:
    """Whether one of `patterns` matches all that `pattern` does. No prefix holds a `*`."""
    return any(matches(wider, pattern) for wider in patterns)


def widens(dimension: str) -> Refusal:
    return Refusal("AttenuationWidens", f"the child's {dimension} would go beyond its parent's")


def _narrowed_grant(parents: Sequence[Grant], written: Document) -> Grant:
    """A child's grant must lie within a single parent's, and inherits from that one."""
    stated = Grant.from_json(written)
    _check_budget(len(stated.tables) + len(stated.templates))
    omitted = [
        name
        for name in ("actions", "tables", "templates", "horizon", *CEILINGS)
        if written.get(name) is None
    ]
    nearest: list[Refusal] = []  # the faults against the parent that it misses by least
    for parent in parents:
        child = replace(stated, **{name: getattr(parent, name) for name in omitted})
        faults = list(_faults(parent, child))
        if not faults:
            return child
        if not nearest or len(faults) < len(nearest):
            nearest = faults
    raise nearest[0] if nearest else widens("actions")


def _faults(parent: Grant, child: Grant) -> Iterator[Refusal]:
    if not set(child.actions) <= set(parent.actions):
        yield widens("actions")
    # spec: authority.attenuate.widens
    if not all(within(pattern, parent.tables) for pattern in child.tables):
        yield widens("tables")
    if "*" not in parent.templates and not set(child.templates) <= set(parent.templates):
        yield widens("templates")
    # spec: authority.attenuate.tenant-dropped
    if parent.tenant is not None and child.tenant != parent.tenant:
        yield _tenant_dropped()
    for ceiling in CEILINGS:
        if _least(ceiling, [child]) > _least(ceiling, [parent]):
            yield widens(ceiling)


def _scoped(grants: Sequence[Grant]) -> bool:
    return any(grant.tenant for grant in grants)


def _tenant_dropped() -> Refusal:
    return Refusal("AttenuationTenantDropped", "a child must keep its parent's tenant scope")


def _check_horizon_kept(parents: Sequence[Grant], children: Sequence[Grant]) -> None:
    """The earliest horizon binds the whole credential, whichever grant carries it."""
    before, after = earliest_horizon(parents), earliest_horizon(children)
    if before is not None and (after is None or after > before):
        raise widens("horizon")


def _check_ceilings_kept(parents: Sequence[Grant], children: Sequence[Grant]) -> None:
    """Where grants overlap the least ceiling rules, so leaving a grant out could lift one."""
    grants = (*parents, *children)
    tables = {name for grant in grants for name in grant.tables}
    templates = {name for grant in grants for name in grant.templates}
    reads = [partial(Grant.covers, action="read", table=name) for name in tables]
    reads += [partial(Grant.lists_template, template_id=name) for name in templates]
    for allows in reads:
        before, after = list(filter(allows, parents)), list(filter(allows, children))
        for ceiling in CEILINGS:
            if after and _least(ceiling, after) > _least(ceiling, before):
                raise widens(ceiling)


def _check_templates_confined(parents: Sequence[Grant], children: Sequence[Grant]) -> None:
    """A template reads a table under whichever grant covers it, and under its own if none does.

    A child that gives up a table could thus shed that table's scope or ceilings.
    """
    runners = [child for child in children if child.templates and "read" in child.actions]
    kept = [name for child in children if "read" in child.actions for name in child.tables]
    for parent in parents:
        given_up = [name for name in parent.tables if not within(name, kept)]
        if "read" not in parent.actions or not given_up:
            continue
        scope = parent.tenant
        exposed = scope and within(lowercase(scope.table), [lowercase(name) for name in given_up])
        for runner in runners:
            if exposed and runner.tenant != scope:
                raise _tenant_dropped()
            for ceiling in CEILINGS:
                if _least(ceiling, [runner]) > _least(ceiling, [parent]):
                    raise widens(ceiling)


def _least(ceiling: str, grants: Sequence[Grant]) -> float:
    stated = (getattr(grant, ceiling) for grant in grants)
    return min((value for value in stated if value is not None), default=inf)


def _narrowed_subject(parent: Subject, stated: Document) -> Subject:
    # Row policies and zones read every member, so a new value for any of them could open rows.
    for member in SUBJECT_MEMBERS:
        if member in stated and stated[member] != getattr(parent, member):
            raise Refusal("AuthoritySubjectRebound", f"a child cannot change `{member}`")
    if parent.incognito and stated.get("incognito") is False:
        raise Refusal("AttenuationWidens", "a child cannot turn `incognito` off")
    # spec: authority.identify.incognito
    return replace(parent, incognito=parent.incognito or stated.get("incognito", False))


def _narrowed_expiry(parent: int, child: int) -> int:
    # spec: authority.attenuate.expiry-extended
    if child > parent:
        raise Refusal("AttenuationExpiryExtended", "the child would outlive its parent")
    return child


def _narrowed_holder(parent: str | None, child: str | None) -> str | None:
    if parent is not None and child not in (None, parent):
        raise Refusal("AttenuationWidens", "a child cannot be bound to another holder's key")
    return child if parent is None else parent


def _check_budget(entries: int) -> None:
    if entries > MOST_NARROWED_ENTRIES:
        raise Refusal(
            "ProfileEvaluationBudget",
            f"appended blocks may list {MOST_NARROWED_ENTRIES} grants and names at most",
        )
