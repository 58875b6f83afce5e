"""Where an answer will be processed, and the allow-sets that say where rows may go."""

import re
from collections.abc import Collection

from contextful_ref.base.errors import ContextfulError, Refusal

UNDECLARED = "undeclared"
LOCAL = "local:device"
# spec: authority.place.fail-closed
FAIL_CLOSED_PAIR = (LOCAL, "on-prem:*")
# spec: authority.place.allow-set-entries
MAX_ENTRIES = 32

# spec: authority.place.zone-string
_CATEGORIES = ("on-prem", "private-cloud", "public-cloud")
# spec: authority.place.identifier-length
_IDENTIFIER = re.compile(r"[A-Za-z0-9._-]{1,128}")


def parse_zone(text: str | None) -> str:
    zone = (text or "").strip()
    category, _, name = zone.partition(":")
    if zone == LOCAL or (category in _CATEGORIES and _IDENTIFIER.fullmatch(name)):
        return zone
    # spec: authority.place.undeclared
    return UNDECLARED


def session_zone(signed: str | None, incognito: bool) -> str:
    # spec: authority.place.incognito
    zone = LOCAL if incognito and signed is None else parse_zone(signed)
    # spec: authority.place.incognito-widening
    if incognito and not admits(FAIL_CLOSED_PAIR, zone):
        raise Refusal(
            "EnforceIncognitoWidening", f"an incognito session cannot be in zone `{signed}`"
        )
    return zone


def check_assertion(asserted: str, zone: str) -> None:
    # spec: authority.place.asserted-zone, authority.place.caller-zone
    if zone == UNDECLARED or asserted.strip() != zone:
        raise Refusal(
            "EnforceZoneAssertionWidens",
            f"the credential signs zone `{zone}`, and the call asserts `{asserted}`",
        )


def matching_entries(zone: str) -> tuple[str, ...]:
    """Every allow-set entry that matches `zone`."""
    if zone == UNDECLARED:
        return ("*",)
    return ("*", zone) if zone == LOCAL else ("*", zone.partition(":")[0] + ":*", zone)


def admits(allow: Collection[str], zone: str) -> bool:
    # spec: authority.place.disjunctive
    return any(entry.strip() in matching_entries(zone) for entry in allow)


def within_pair(allow: Collection[str]) -> bool:
    return all(entry.strip() == LOCAL or entry.strip().startswith("on-prem:") for entry in allow)


def check_allow_set(allow: Collection[str]) -> None:
    if len(allow) > MAX_ENTRIES:
        raise ContextfulError(f"an allow-set has {MAX_ENTRIES} entries at most")
    # spec: authority.place.allow-set-entry
    wildcards = {"*", *(f"{category}:*" for category in _CATEGORIES)}
    for entry in allow:
        # spec: authority.place.unparsed-pattern
        if entry.strip() not in wildcards and parse_zone(entry) == UNDECLARED:
            raise Refusal(
                "EnforceZonePatternUnparsed",
                f"`{entry}` is not a zone, a category such as `on-prem:*`, or `*`",
            )
