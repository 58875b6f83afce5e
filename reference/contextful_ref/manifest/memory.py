"""The memory shapes, and how `[[table]]` and `[relation]` become keyed tables and edge types."""

from typing import Any

from msgspec import to_builtins

from contextful_ref.base.clock import parse_duration
from contextful_ref.base.declarations import convert, describe_unknown, malformed
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.manifest.blocks import MemoryTable, RelationBlock, RelationType, Table
from contextful_ref.manifest.rules import read_table

CLAIMS = "memory_facts"
ENTITIES = "memory_entities"
EDGES = "memory_edges"
PREDICTIONS = "predictions"
OUTCOMES = "outcomes"
DEAD_LETTER_SUFFIX = "_dead_letter"
# SQL finds two views beside each edges table.
OWNERS_SUFFIX = "__owners"
VIEW_SUFFIXES = (OWNERS_SUFFIX, "__closure")

# The first column of a shape is its key.
SHAPES = {
    CLAIMS: (
        "claim_id", "subject", "predicate", "object", "scope", "tier", "confidence", "valid_from",
        "valid_to", "evidence", "superseded_by", "grant_id", "agent",
    ),
    ENTITIES: ("entity_id", "kind", "name", "aliases"),
    EDGES: ("edge_id", "rel_type", "source_id", "target_id", "evidence"),
    "memory_episodes": ("episode_id", "source", "observed_at", "text", "evidence"),
    "memory_preferences": ("preference_id", "subject", "key", "value", "scope"),
    PREDICTIONS: (
        "prediction_id", "subject", "predicted_at", "horizon_secs", "deadline_at",
        "resolution_source", "comparator", "statement", "metric",
    ),
    OUTCOMES: (
        "prediction_id", "observed_at", "verdict", "resolution_source", "signal",
        "settling_citation", "metric",
    ),
}  # fmt: skip
INTERVAL = ("valid_from", "valid_to")
# Every other column of a shape is text.
COLUMN_TYPES = {
    "confidence": "float64",
    "horizon_secs": "int64",
    "verdict": "boolean",
    **dict.fromkeys((*INTERVAL, "observed_at", "predicted_at", "deadline_at"), "timestamp"),
}


# spec: read.declare.reserved-relations, read.declare.reserved-neutral
RESERVED_RELATIONS = (
    RelationType("supports"),
    RelationType("contradicts", direction="undirected"),
    RelationType("supersedes"),
    # spec: read.traverse.only-walkable
    RelationType("about", walkable=False),
    RelationType("derived_from"),
)


def read_memory_table(block: dict[str, Any], place: str) -> tuple[MemoryTable, Table]:
    # spec: read.declare.unknown-declaration
    memory = convert(block, MemoryTable, place)
    if memory.shape not in SHAPES:
        raise malformed(f"{place}, shape", describe_unknown(memory.shape, SHAPES))
    required = SHAPES[memory.shape]
    # spec: read.declare.canonical-column
    if missing := [name for name in required if name not in memory.columns]:
        raise Refusal(
            "MemoryShapeColumnMissing",
            f"`{memory.name}`, of shape {memory.shape}, lacks {', '.join(missing)}",
        )
    if memory.shape != CLAIMS and (memory.decay_half_life or memory.labels or memory.gleanings):
        raise malformed(place, "`decay_half_life`, `labels` and `gleanings` are for claims")
    try:
        if memory.decay_half_life is not None and not parse_duration(memory.decay_half_life):
            raise ContextfulError("`decay_half_life` must be positive")
    except ContextfulError as error:
        raise malformed(place, error) from None

    typed = required + INTERVAL if memory.shape == EDGES else required
    table = {
        "name": memory.name,
        # spec: read.declare.shape-key, read.declare.settlement-shapes
        "primary_key": [required[0]],
        "columns": {name: COLUMN_TYPES.get(name, "utf8") for name in typed},
        "content_hash_column": memory.content_hash_column,
        # spec: read.declare.availability
        "available_time": to_builtins(memory.available_time),
        "retrieve": {"text": list(required[1:4])} if memory.shape == CLAIMS else {},
    }
    return memory, read_table(table, place)


def read_relations(block: object, place: str) -> dict[str, RelationType]:
    relations = {each.name: each for each in RESERVED_RELATIONS}
    for declared in convert(block, RelationBlock, place).declared:
        # spec: read.declare.relation-traits
        relation = RelationType(declared) if isinstance(declared, str) else declared
        known = relations.setdefault(relation.name, relation)
        # A bare name may repeat a known type; one with traits may not contradict it.
        if known != relation and not isinstance(declared, str):
            raise malformed(place, f"`{relation.name}` is reserved, or declared twice")
    return relations
