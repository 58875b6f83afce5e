"""An admitted credential, as the rest of the server sees it. Nothing here knows of Biscuit."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from contextful_ref.authority.grant import Grant, earliest_horizon
from contextful_ref.base.clock import format_instant
from contextful_ref.base.errors import Refusal
from contextful_ref.policy.predicates import SUBJECT_MEMBERS

# spec: authority.identify.value-hygiene
LONGEST_MEMBER_BYTES = 256

# Surrogates are how Python carries command-line bytes that are not UTF-8.
_NOT_PRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


@dataclass(frozen=True)
class Subject:
    on_behalf_of: str | None = None
    agent: str | None = None
    host: str | None = None
    task: str | None = None
    zone: str | None = None
    incognito: bool = False

    def __post_init__(self) -> None:
        for member, value in self.members().items():
            fault = _fault_in(value)
            # spec: authority.identify.malformed-value
            if fault:
                raise Refusal("AuthoritySubjectMalformed", f"`{member}` {fault}")

    def members(self) -> dict[str, str]:
        """The members that are set, by name. The incognito flag is not among them."""
        values = {name: getattr(self, name) for name in SUBJECT_MEMBERS}
        return {name: value for name, value in values.items() if value is not None}

    def attestations(self) -> dict[str, str]:
        """The issuer vouches for the principal alone; the rest is what the requester said."""
        # spec: authority.identify.attestation
        return {
            name: "verified" if name == "on_behalf_of" else "asserted" for name in self.members()
        }


@dataclass(frozen=True)
class Credential:
    token_id: str
    subject: Subject
    grants: tuple[Grant, ...]
    expires_at: int  # nanoseconds since the epoch, like every instant
    epoch: int = 0  # the revocation epoch in which it was minted
    revocation_id: str = ""  # of its last block, so no two members of a family share one
    check_revocation: Callable[[], None] = field(default=lambda: None, compare=False, repr=False)

    @property
    def horizon(self) -> int | None:
        return earliest_horizon(self.grants)

    def covering(self, action: str, table: str) -> tuple[Grant, ...]:
        """The grants that each, on its own, allow this action on this table."""
        # spec: authority.profile.scoped-session
        return tuple(grant for grant in self.grants if grant.covers(action, table))

    def allows(self, action: str, table: str) -> bool:
        return bool(self.covering(action, table))

    def template_grants(self, template_id: str) -> tuple[Grant, ...]:
        return tuple(grant for grant in self.grants if grant.lists_template(template_id))

    def allows_template(self, template_id: str) -> bool:
        return bool(self.template_grants(template_id))

    def recheck(self) -> None:
        """Refuse a credential that has lapsed or been withdrawn since its admission."""
        self.check_expiry()
        self.check_revocation()

    def check_expiry(self, at: int | None = None) -> None:
        """Refuse a credential that has lapsed by now, or by the instant `at`."""
        now = time.time_ns() if at is None else at
        # spec: authority.verify.expired
        if self.expires_at < now:
            raise Refusal(
                "AuthorityExpired", f"the credential expired at {format_instant(self.expires_at)}"
            )


def _fault_in(value: str) -> str | None:
    if not value:
        return "is empty"
    if _NOT_PRINTABLE.search(value):
        return "holds a control character, or bytes that are not UTF-8"
    if len(value.encode()) > LONGEST_MEMBER_BYTES:
        return f"is longer than {LONGEST_MEMBER_BYTES} bytes"
    if value != value.strip():
        return "starts or ends with white space"
    return None
