"""The `[[table]]` blocks that give a table a memory shape, and the `[relation]` block."""

from typing import Literal

from contextful_ref.base.declarations import Block
from contextful_ref.manifest.time_blocks import AvailableTime

CLAIMS = "memory_facts"
ENTITIES = "memory_entities"
EDGES = "memory_edges"
PREDICTIONS = "predictions"
OUTCOMES = "outcomes"
DEAD_LETTER_SUFFIX = "_dead_letter"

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


class MemoryTable(Block, frozen=True):
    name: str
    shape: str
    columns: tuple[str, ...]
    decay_half_life: str | None = None
    labels: str | None = None
    # spec: read.declare.gleanings-range, read.declare.gleanings-default
    gleanings: Literal[0, 1] = 0
    content_hash_column: str | None = None
    available_time: AvailableTime | None = None


class RelationType(Block, frozen=True):
    name: str
    direction: Literal["directed", "undirected"] = "directed"
    cardinality: Literal["one", "many"] = "many"
    walkable: bool = True
    parent: bool = False
    """Whether an edge of this type leads from a place to the one that encloses it."""


class RelationBlock(Block, frozen=True):
    declared: tuple[str | RelationType, ...] = ()


# spec: read.declare.reserved-relations, read.declare.reserved-neutral
RESERVED_RELATIONS = (
    RelationType("supports"),
    RelationType("contradicts", direction="undirected"),
    RelationType("supersedes"),
    # spec: read.traverse.only-walkable
    RelationType("about", walkable=False),
    RelationType("derived_from"),
)
