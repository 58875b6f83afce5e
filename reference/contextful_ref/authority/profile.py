"""The token profile: which facts a block may hold, and the JSON document that they spell."""

import json
from typing import Any

from contextful_ref.authority.blocks import Fact, Term
from contextful_ref.base.errors import Refusal
from contextful_ref.policy.predicates import SUBJECT_MEMBERS

PROFILE_VERSION = 1
LAST_SECOND = 253_402_300_799  # the end of the year 9999, past which RFC 3339 has no spelling

MOST_FACTS = 1000

Document = dict[str, Any]

# A verifier supplies these; a token that stated one could vouch for itself.
_RESERVED = ("time", "audience", "resource", "request")
_TERM_TYPES: dict[str, tuple[type, ...]] = {
    "profile": (int,),
    "iss": (str,),
    "aud": (str,),
    "jti": (str,),
    "iat": (int,),
    "exp": (int,),
    "alg": (str,),
    "cnf": (str,),
    "owner": (str,),
    "sub": (str, str),
    "incognito": (bool,),
    "att": (str, str),
    "grant": (int, str),
    "rev": (str, int),
}
_REQUIRED = ("iss", "jti", "iat", "exp", "alg", "rev")
_LATER_BLOCK_FACTS = ("grant", "exp", "sub", "incognito", "cnf")


def describe(blocks: list[list[Fact]]) -> Document:
    """Return `{"authority": ..., "blocks": [...]}`, refusing whatever is outside the profile."""
    if sum(map(len, blocks)) > MOST_FACTS:
        raise Refusal("ProfileEvaluationBudget", f"the credential has over {MOST_FACTS} facts")
    first, *later = blocks
    if [fact.terms for fact in first if fact.name == "profile"] != [(PROFILE_VERSION,)]:
        raise Refusal(
            "ProfileVersionUnsupported", f"the credential is not of profile {PROFILE_VERSION}"
        )
    authority = _document(first, tuple(_TERM_TYPES))
    for name in _REQUIRED:
        if name not in authority:
            raise _unrecognized(f"lacks the fact `{name}`")
    return {
        "authority": {"sub": {}, "att": {}, "grants": []} | authority,
        "blocks": [_document(block, _LATER_BLOCK_FACTS) for block in later],
    }


def _document(facts: list[Fact], permitted: tuple[str, ...]) -> Document:
    document: Document = {}
    grants: dict[Term, Document] = {}
    for fact in facts:
        _check_shape(fact, permitted)
        match fact.name, fact.terms:
            case "sub" | "att", (str(member), value) if member in SUBJECT_MEMBERS:
                _set_once(document.setdefault(fact.name, {}), member, value)
            case "incognito", (flag,):
                _set_once(document.setdefault("sub", {}), "incognito", flag)
            case "grant", (index, str(text)):
                _set_once(grants, index, _grant(text))
            case "rev", (identifier, epoch):
                _set_once(document, "rev", {"id": identifier, "epoch": epoch})
            case "cnf", (thumbprint,):
                _set_once(document, "cnf", {"jkt": thumbprint})
            case "iat" | "exp", (int(second),) if not 0 <= second <= LAST_SECOND:
                raise _unrecognized(f"has an `{fact.name}` outside the years 1970 to 9999")
            case name, (value,):
                _set_once(document, name, value)
            case _:
                raise _unrecognized(f"names the unknown subject member {fact.terms[0]!r}")
    if grants.keys() != set(range(len(grants))):
        raise _unrecognized("does not number its grants 0, 1, 2 and so on")
    if grants:
        document["grants"] = [grants[index] for index in sorted(grants)]
    return document


def _check_shape(fact: Fact, permitted: tuple[str, ...]) -> None:
    if fact.name in _RESERVED:
        raise Refusal("ProfileReservedFact", f"only a verifier may state `{fact.name}`")
    if fact.name not in permitted or tuple(map(type, fact.terms)) != _TERM_TYPES[fact.name]:
        raise _unrecognized(f"holds a fact {fact.name!r} that the profile does not define")


def _grant(text: str) -> Document:
    try:
        grant = json.loads(text)
    except (ValueError, RecursionError):
        grant = None
    if not isinstance(grant, dict):
        raise _unrecognized("holds a grant that is not a JSON object")
    return grant


def _set_once(document: dict[Any, Any], key: Term, value: object) -> None:
    if key in document:
        raise _unrecognized(f"states {key!r} twice")
    document[key] = value


def _unrecognized(fault: str) -> Refusal:
    return Refusal("ProfileElementUnrecognized", f"the credential {fault}")
