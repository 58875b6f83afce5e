"""Turns memory blocks into ordinary keyed tables, and gathers the allowed relation types."""

from typing import Any

from msgspec import to_builtins

from contextful_ref.base.clock import parse_duration
from contextful_ref.base.declarations import convert, describe_unknown, malformed
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.manifest import memory_blocks
from contextful_ref.manifest.blocks import Table
from contextful_ref.manifest.memory_blocks import (
    CLAIMS,
    EDGES,
    SHAPES,
    MemoryTable,
    RelationBlock,
    RelationType,
)
from contextful_ref.manifest.rules import read_table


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

    typed = required + memory_blocks.INTERVAL * (memory.shape == EDGES)
    table = {
        "name": memory.name,
        # spec: read.declare.shape-key, read.declare.settlement-shapes
        "primary_key": [required[0]],
        "columns": {name: memory_blocks.COLUMN_TYPES.get(name, "utf8") for name in typed},
        "content_hash_column": memory.content_hash_column,
        # spec: read.declare.availability
        "available_time": to_builtins(memory.available_time),
        "retrieve": {"text": list(required[1:4])} if memory.shape == CLAIMS else {},
    }
    return memory, read_table(table, place)


def read_relations(block: object, place: str) -> dict[str, RelationType]:
    relations = {each.name: each for each in memory_blocks.RESERVED_RELATIONS}
    for declared in convert(block, RelationBlock, place).declared:
        # spec: read.declare.relation-traits
        relation = RelationType(declared) if isinstance(declared, str) else declared
        if relations.setdefault(relation.name, relation) != relation and declared is relation:
            raise malformed(place, f"`{relation.name}` is reserved, or declared twice")
    return relations
