"""Declarations and rows for the checks of memory."""

import json

CLAIMS, ENTITIES, EDGES = "memory/claims", "memory/entities", "memory/edges"
EPISODES, PREFERENCES = "memory/episodes", "memory/preferences"
PREDICTIONS, OUTCOMES = "memory/predictions", "memory/outcomes"

COLUMNS = {
    "memory_facts": "claim_id subject predicate object scope tier confidence valid_from valid_to "
    "evidence superseded_by grant_id agent",
    "memory_entities": "entity_id kind name aliases",
    "memory_edges": "edge_id rel_type source_id target_id evidence",
    "memory_episodes": "episode_id source observed_at text evidence",
    "memory_preferences": "preference_id subject key value scope",
    "predictions": "prediction_id subject predicted_at horizon_secs deadline_at "
    "resolution_source comparator statement metric",
    "outcomes": "prediction_id observed_at verdict resolution_source signal settling_citation "
    "metric",
}
# For `types=`, when such rows are landed.
CLAIM_TYPES = {"confidence": "float64", "valid_from": "timestamp", "valid_to": "timestamp"}
EDGE_TYPES = {"valid_from": "timestamp", "valid_to": "timestamp"}
WRITER = {"actions": ["read", "write"], "tables": ["*"]}


def shaped(name, shape="memory_facts", **keys):
    """One `[[table]]` block: `declarations={"table": [shaped(CLAIMS)]}`."""
    return {"name": name, "shape": shape, "columns": COLUMNS[shape].split(), **keys}


def cite(seq=0, table="notes", run="r1"):
    return {"table": table, "run": run, "seq": seq}


def claim(subject="acme", predicate="cfo", object="Dana", **members):
    """A claim as a writer or a model states it."""
    stated = {"subject": subject, "predicate": predicate, "object": object}
    return {**stated, "confidence": 0.9, "evidence": [cite()], **members}


def claim_row(claim_id, subject="acme", evidence=None, **cells):
    """A claim as it is stored, to be landed."""
    return {
        **dict.fromkeys(COLUMNS["memory_facts"].split()),
        **claim(subject),
        "claim_id": claim_id,
        "tier": "derived",
        "valid_from": "2020-01-01T00:00:00Z",
        "evidence": json.dumps([cite()] if evidence is None else evidence),
        **cells,
    }


def worded(text):
    """The cells of a claim that a search must match, however few of its columns are scored."""
    return {"subject": text, "object": text}


def edge_row(edge_id, source, target, rel_type="supports", evidence=None, **cells):
    return {
        "edge_id": edge_id,
        "rel_type": rel_type,
        "source_id": source,
        "target_id": target,
        "evidence": json.dumps([cite()] if evidence is None else evidence),
        "valid_from": "2020-01-01T00:00:00Z",
        "valid_to": None,
        **cells,
    }


def entity_row(entity_id, name, *aliases, kind="company"):
    return {"entity_id": entity_id, "kind": kind, "name": name, "aliases": json.dumps(aliases)}
