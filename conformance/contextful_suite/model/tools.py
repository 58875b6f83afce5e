"""What each tool makes of a caller's relations. Rows that have an order carry it as `_order`."""

import json
from contextlib import suppress

from contextful_suite.model.relation import admit, admit_credential, arrival, masked, relation
from contextful_suite.model.store import Access, Json, Refused, Row, Store, instant

LEDGER = "__requests"
_TIERS = ("curated", "derived", "researched")


def ceiling(store: Store, access: Access, name: str, call: Json) -> int | None:
    """The most rows that one answer may hold."""
    limits = store.tables.get(name, {}).get("policy", {}).get("limits", {})
    declared = [each.get("max_rows") for each in (*access.covering(name), limits)]
    return min((n for n in (*declared, call.get("limit")) if n is not None), default=None)


def template(store: Store, access: Access, name: str, call: Json) -> list[Row]:
    """A template over one table, which the caller need not be granted."""
    admit_credential(access)
    if not any(grant.get("templates") for grant in access.grants):
        raise Refused("GrantTemplateNotAllowed")
    return relation(store, through_template(access, name), name, call)


def through_template(access: Access, name: str) -> Access:
    allowing = [grant | {"tables": [name]} for grant in access.grants if grant.get("templates")]
    return access if access.covering(name) else Access(access.subject, allowing)


def ledger(store: Store, access: Access, name: str) -> list[Row]:
    admit_credential(access)
    if not access.covering(name):
        raise Refused("EnforceUnknownRelation")
    policy = store.tables.get(name, {}).get("policy", {})
    if "rows" in policy or any("tenant" in grant for grant in access.grants):
        raise Refused("LedgerNotTenantScoped")
    if access.horizon:
        raise Refused(None)
    requests = {name: store.rows[name + LEDGER]}
    zoned = {name: {"policy": {"zone": policy["zone"]}} if "zone" in policy else {}}
    return relation(Store(zoned, requests), access, name, {})


def retrieve(store: Store, access: Access, name: str, call: Json) -> list[Row]:
    """The rows of one arm, for a query that each row's text matches alike."""
    _admit_arm(access, name)
    conditions = call.get("filter", {}) | ({"kind": call["kinds"]} if "kinds" in call else {})
    rows = [
        row
        for row in relation(store, access, name, call)
        if all(row[c] in (v if isinstance(v, list) else [v]) for c, v in conditions.items())
    ]
    if column := store.tables[name].get("content_hash_column"):
        rows = list({row[column]: row for row in sorted(rows, key=arrival)}.values())
    return [row | {"_order": -_cosine(row.get("embedding"), call)} for row in rows]


def _admit_arm(access: Access, name: str) -> None:
    admit_credential(access)
    if not access.covering(name):
        raise Refused("RetrieveTableUnavailable")


def _cosine(vector: list[float] | None, call: Json) -> float:
    """Of vectors of length 1."""
    return sum(a * b for a, b in zip(vector or [], call.get("query_embedding", []), strict=False))


def citable(store: Store, access: Access, name: str, call: Json) -> list[Row]:
    """The rows that a citation resolves to. Where any cell is masked, the whole row counts so."""
    table = admit(store, access, name, call)
    if any(masked(table, access, row) != row for row in store.rows[name]):
        return []
    return relation(store, access, name, call)


def _gated(store: Store, access: Access, rows: list[Row], call: Json) -> list[Row]:
    """The claims or edges whose every citation resolves."""
    resolving = set()
    for source in {each["table"] for row in rows for each in json.loads(row["evidence"])}:
        with suppress(Refused):
            cited = citable(store, access, source, call)
            resolving |= {(source, row["_run_id"], row["_row_seq"]) for row in cited}

    def passes(citations: list[Json]) -> bool:
        return all((c["table"], c["run"], c["seq"]) in resolving for c in citations)

    return [row for row in rows if passes(json.loads(row["evidence"]))]


def recall(store: Store, access: Access, name: str, call: Json) -> list[Row]:
    """By subject: the highest tier first, and then the newest."""
    claims = [r for r in relation(store, access, name, call) if r["subject"] == call["subject"]]
    return [
        row | {"_order": (_TIERS.index(row["tier"]), -instant(row["valid_from"]).timestamp())}
        for row in _gated(store, access, claims, call)
    ]


def ranked_recall(store: Store, access: Access, name: str, call: Json) -> list[Row]:
    """By relevance: the highest tier first, and within a tier as the scores fall."""
    _admit_arm(access, name)
    return [row | {"_order": row["_order"][0]} for row in recall(store, access, name, call)]


def walk(store: Store, access: Access, name: str, call: Json) -> list[Row]:
    """One hop from `seed`."""
    edges = [row for row in relation(store, access, name, call) if row["source_id"] == call["seed"]]
    return _gated(store, access, edges, call)
