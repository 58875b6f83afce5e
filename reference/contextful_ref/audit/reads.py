"""What the entry of a read says."""

import time
from collections.abc import Iterable

from contextful_ref.authority.credential import Credential
from contextful_ref.base.clock import format_instant

SERVED = "served"
REFUSED = "refused"

# A refused call can name anything. Every real relation's name fits, a ledger's included.
LONGEST_NAME = 300
MOST_REFUSED_TABLES = 64


def read_attributes(
    tool: str,
    credential: Credential,
    tables: Iterable[str],
    rows: int,
    outcome: str,
    **extra: object,
) -> dict[str, object]:
    """The attributes of one read. Each of `extra` that is not None joins as `contextful.NAME`."""
    names = sorted({_shortened(name) for name in tables})
    # The tables of a served read exist, and leaving one out would hide a disclosure.
    listed = names if outcome == SERVED else names[:MOST_REFUSED_TABLES]
    attributes: dict[str, object] = {
        # spec: disclosure.record.read-attributes
        "contextful.tool": _shortened(tool),
        **caller_attributes(credential),
        # spec: disclosure.record.read-attributes, disclosure.record.refused-read
        "contextful.tables": listed,
        # spec: disclosure.record.read-attributes
        "contextful.result.rows": rows,
        "contextful.read.at": format_instant(time.time_ns()),
        # spec: disclosure.record.refused-read
        "contextful.read.outcome": outcome,
    }
    if len(listed) < len(names):
        attributes["contextful.tables_omitted"] = len(names) - len(listed)
    for name, detail in extra.items():
        if detail is not None:
            attributes[f"contextful.{name.removeprefix('contextful.')}"] = detail
    return attributes


def caller_attributes(credential: Credential) -> dict[str, object]:
    attributes: dict[str, object] = {
        # spec: disclosure.record.read-attributes
        "contextful.credential": credential.token_id,
    }
    attestations = credential.subject.attestations()
    for member, value in credential.subject.members().items():
        attributes[f"contextful.subject.{member}"] = value
        attributes[f"contextful.subject.attestation.{member}"] = attestations[member]
    return attributes


def _shortened(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[:LONGEST_NAME]}…"
