"""The issuance policy: the audience and the longest life that a project's credentials get."""

import json
import tomllib
from dataclasses import dataclass
from pathlib import Path

from contextful_ref.base.errors import ContextfulError, Refusal

POLICY_FILE = Path(".contextful/issuance.toml")
# spec: authority.issue.policy-init
DEFAULT_LIFETIME_SECONDS = 3600
LONGEST_LIFETIME_SECONDS = 86_400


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
