"""Minting: a subject and its grants are signed into a Biscuit, within the project's policy."""

import json
import tomllib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import biscuit_auth

from contextful_ref.authority.blocks import Fact
from contextful_ref.authority.credential import Subject
from contextful_ref.authority.grant import Grant
from contextful_ref.authority.keys import algorithm_of, pin_of
from contextful_ref.authority.profile import LAST_SECOND, PROFILE_VERSION, Document
from contextful_ref.base.clock import SECOND
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.policy.zones import session_zone

POLICY_FILE = Path(".contextful/issuance.toml")
# spec: authority.issue.policy-init
DEFAULT_LIFETIME_SECONDS = 3600
LONGEST_LIFETIME_SECONDS = 86_400

_ACTIONS_NEEDING_A_PRINCIPAL = frozenset({"write", "execute"})


@dataclass(frozen=True)
class IssuancePolicy:
    default_audience: str
    max_lifetime_secs: int

    def __post_init__(self) -> None:
        check_audience(self.default_audience)
        if type(self.max_lifetime_secs) is not int or self.max_lifetime_secs < 1:
            raise ContextfulError("max_lifetime_secs must be a positive whole number")
        if self.max_lifetime_secs > LONGEST_LIFETIME_SECONDS:
            raise Refusal(
                "IssuanceLifetimeAboveCeiling",
                f"max_lifetime_secs may be {LONGEST_LIFETIME_SECONDS} at most",
            )

    def lifetime(self, requested_seconds: int | None) -> int:
        if requested_seconds is None:
            return self.max_lifetime_secs
        # spec: authority.issue.above-ceiling
        if requested_seconds > self.max_lifetime_secs:
            raise Refusal(
                "IssuanceLifetimeAboveCeiling",
                f"{requested_seconds} s is longer than the {self.max_lifetime_secs} s"
                f" that {POLICY_FILE} allows",
            )
        return requested_seconds


def check_audience(audience: object) -> None:
    if not isinstance(audience, str) or not audience.strip() or not audience.isprintable():
        raise ContextfulError("an audience must be printable text, such as contextful://shop")


def create_policy(policy: IssuancePolicy) -> None:
    # A JSON string of printable characters is also a TOML string.
    audience = json.dumps(policy.default_audience, ensure_ascii=False)
    text = f"default_audience = {audience}\nmax_lifetime_secs = {policy.max_lifetime_secs}\n"
    POLICY_FILE.parent.mkdir(exist_ok=True)
    try:
        # spec: authority.issue.policy-exists
        with POLICY_FILE.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise Refusal("IssuancePolicyExists", f"{POLICY_FILE} exists; edit it instead") from None


def load_policy() -> IssuancePolicy:
    try:
        settings = tomllib.loads(POLICY_FILE.read_text(encoding="utf-8-sig"))
        if settings.keys() != {"default_audience", "max_lifetime_secs"}:
            raise ContextfulError(
                f"needs exactly default_audience and max_lifetime_secs, but has {sorted(settings)}"
            )
        return IssuancePolicy(**settings)
    except FileNotFoundError:
        raise ContextfulError(
            f"{POLICY_FILE} is absent from this directory; run `token policy init --audience AUD`"
        ) from None
    except (ValueError, ContextfulError) as error:
        raise ContextfulError(f"{POLICY_FILE}: {error}") from None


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
