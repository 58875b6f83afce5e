"""Minting: a subject and its grants, signed into a Biscuit."""

import json
import uuid
from collections.abc import Sequence

import biscuit_auth

from contextful_ref.authority.blocks import Fact
from contextful_ref.authority.credential import Subject
from contextful_ref.authority.grant import Grant
from contextful_ref.authority.issuance_policy import IssuancePolicy, check_audience
from contextful_ref.authority.keys import algorithm_of, pin_of
from contextful_ref.authority.profile import LAST_SECOND, PROFILE_VERSION, Document
from contextful_ref.base.clock import SECOND
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.policy.zones import session_zone

_ACTIONS_NEEDING_A_PRINCIPAL = frozenset({"write", "execute"})


def mint(
    key: biscuit_auth.PrivateKey,
    policy: IssuancePolicy,
    subject: Subject,
    grants: Sequence[Grant],
    *,
    now: int,
    lifetime_seconds: int | None = None,
    audience: str | None = None,
    epoch: int = 0,
    holder: str | None = None,
    owned_store: str | None = None,
) -> str:
    _check_subject(subject, grants)
    for grant in grants:
        check_tenant(grant)
    # spec: authority.issue.default-audience
    audience = policy.default_audience if audience is None else audience
    check_audience(audience)
    issued = now // SECOND
    # spec: authority.issue.ceiling
    expires = issued + policy.lifetime(lifetime_seconds)
    if issued < 0 or expires > LAST_SECOND:
        raise ContextfulError("a credential must live within the years 1970 to 9999")
    token_id = str(uuid.uuid4())
    facts = [
        Fact("profile", (PROFILE_VERSION,)),
        Fact("iss", (pin_of(key),)),
        Fact("aud", (audience,)),
        Fact("jti", (token_id,)),
        Fact("iat", (issued,)),
        Fact("exp", (expires,)),
        Fact("alg", (algorithm_of(key),)),
        Fact("rev", (f"rev://{token_id}", epoch)),
        Fact("incognito", (subject.incognito,)),
        # spec: authority.identify.subject-tuple
        *(Fact("sub", member) for member in subject.members().items()),
        *(Fact("att", attestation) for attestation in subject.attestations().items()),
        *grant_facts([grant.to_json() for grant in grants]),
    ]
    if holder is not None:
        facts.append(Fact("cnf", (holder,)))
    if owned_store is not None:
        facts.append(Fact("owner", (owned_store,)))
    builder = biscuit_auth.BiscuitBuilder()
    add_facts(builder, facts)
    return builder.build(key).to_base64()


def grant_facts(grants: Sequence[Document]) -> list[Fact]:
    return [
        Fact("grant", (index, json.dumps(grant, separators=(",", ":"))))
        for index, grant in enumerate(grants)
    ]


def add_facts(
    builder: biscuit_auth.BiscuitBuilder | biscuit_auth.BlockBuilder, facts: Sequence[Fact]
) -> None:
    for fact in facts:
        # Values travel as parameters, so none can be read as Datalog.
        parameters = {f"term{index}": term for index, term in enumerate(fact.terms)}
        placeholders = ", ".join(f"{{{name}}}" for name in parameters)
        builder.add_fact(biscuit_auth.Fact(f"{fact.name}({placeholders})", parameters))


def check_tenant(grant: Grant) -> None:
    # A scope that misses its table would leave the table that was meant wide open.
    if grant.tenant and ("*" in grant.tenant.table or not grant.reaches(grant.tenant.table)):
        raise Refusal(
            "GrantTenantUnbindable",
            f"the tenant scope names {grant.tenant.table!r}, which is not a table of its grant",
        )


def _check_subject(subject: Subject, grants: Sequence[Grant]) -> None:
    effects = _ACTIONS_NEEDING_A_PRINCIPAL & {name for grant in grants for name in grant.actions}
    # spec: authority.issue.principal-required
    if effects and subject.on_behalf_of is None:
        raise Refusal(
            "IssuancePrincipalRequired", f"a credential to {min(effects)} needs --on-behalf-of"
        )
    # spec: authority.issue.zone-wildcard
    if "*" in (subject.zone or ""):
        raise Refusal("IssuanceZoneWildcard", f"{subject.zone!r} is a pattern; name one zone")
    session_zone(subject.zone, subject.incognito)
