"""The operator's changes to entities and edges."""

import msgspec

from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.manifest.memory import EDGES, ENTITIES
from contextful_ref.memory.entities import Entity, directory_of
from contextful_ref.memory.secrets import refuse_secrets
from contextful_ref.memory.tables import Statements, among, tables_of_shape
from contextful_ref.memory.writer import Writer


def upsert_entity(writer: Writer, table: str, stated: Entity) -> tuple[Entity, bool]:
    """Store an entity, and tell whether it is new."""
    # spec: read.resolve-entity.entity-upsert
    if tables_of_shape(writer.manifest, ENTITIES)[:1] != [table]:
        raise ContextfulError(f"`{table}` is not the first declared table of shape {ENTITIES}")
    for action in ("write", "read"):
        # spec: read.resolve-entity.entity-upsert
        writer.require(action, table)
    # spec: read.resolve-entity.upsert-availability
    if writer.manifest.table(table).available_time is not None:
        raise Refusal("MemoryEntityAvailabilityDeclared", f"`{table}` declares `available_time`")
    refuse_secrets(name=stated.name, aliases=" ".join(stated.aliases))
    with writer.locked(table):
        session = writer.session
        entities = session.relation(session.stored(table))
        limits = session.ceilings([entities.stored], face=False)
        directory = directory_of(Statements(session, limits), entities)
        # spec: read.resolve-entity.upsert-whole-table
        if entities.restriction.excluded or (limits.rows and len(directory) > limits.rows.value):
            raise Refusal("MemoryEntityTableTruncated", f"the credential reads part of `{table}`")
        entity = directory.merged(stated)
        earlier = writer.stored(table, among("entity_id", [entity.entity_id]))
        row = entity._asdict() | {"aliases": msgspec.json.encode(entity.aliases).decode()}
        writer.commit(table, [(earlier[0] if earlier else {}) | row])
    return entity, not earlier


def rename_relation(writer: Writer, old: str, new: str) -> dict[str, int]:
    """Retype the stored edges, and count them by table."""
    if new not in writer.manifest.relations:
        raise Refusal("MemoryUndeclaredRelation", f"declare `{new}` before renaming edges to it")
    tables = tables_of_shape(writer.manifest, EDGES)
    for table in tables:
        writer.require("write", table)
        writer.require("read", table)
    renamed = {}
    for table in tables:
        with writer.locked(table):
            edges = writer.stored(table, among("rel_type", {old} - {new}))
            # spec: read.declare.relation-rename
            writer.commit(table, [edge | {"rel_type": new} for edge in edges])
        renamed[table] = len(edges)
    return renamed
