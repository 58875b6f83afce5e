"""Entities: matching a mention to at most one of them, and adding to them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from contextful_ref.base.errors import Refusal
from contextful_ref.manifest.memory import ENTITIES, SHAPES
from contextful_ref.memory.tables import Statements, rows_of
from contextful_ref.read.relation import Relation


class Entity(NamedTuple):
    entity_id: str
    kind: str | None
    name: str | None
    aliases: tuple[str, ...]

    @property
    def spellings(self) -> set[str]:
        return {each.lower() for each in (self.name, *self.aliases) if each}


class Directory:
    def __init__(self, entities: Iterable[Entity] = ()) -> None:
        self.by_id = {entity.entity_id: entity for entity in entities}
        self._by_spelling: dict[str, list[Entity]] = defaultdict(list)
        for entity in self.by_id.values():
            for spelling in entity.spellings:
                self._by_spelling[spelling].append(entity)

    def __len__(self) -> int:
        return len(self.by_id)

    def matches(self, mention: str) -> list[Entity]:
        """One entity if the mention resolves; several if it is ambiguous."""
        mention = mention.strip()
        alike = self._by_spelling.get(mention.lower(), [])
        # spec: read.resolve-entity.mention-match
        exact = [entity for entity in alike if entity.name == mention]
        return exact if len(exact) == 1 else alike

    def merged(self, stated: Entity) -> Entity:
        """What an upsert of `stated` stores."""
        given = (stated.entity_id, stated.kind, stated.name, *stated.aliases)
        fields = [(each or "").strip() for each in given]
        entity_id, kind, name, *aliases = fields
        # spec: read.resolve-entity.upsert-fields
        if not all(fields):
            raise Refusal("MemoryEntityFieldEmpty", "an id, kind, name or alias is blank")
        for spelling in (name, *aliases):
            holders = self._by_spelling.get(spelling.lower(), [])
            # spec: read.resolve-entity.alias-conflict
            if others := [each.entity_id for each in holders if each.entity_id != entity_id]:
                raise Refusal("MemoryEntityAliasConflict", f"`{spelling}` names `{others[0]}`")
        # spec: read.resolve-entity.upsert-merge
        kept = list(self.by_id[entity_id].aliases if entity_id in self.by_id else ())
        for alias in aliases:
            if alias.lower() not in map(str.lower, kept):
                kept.append(alias)
        return Entity(entity_id, kind, name, tuple(kept))


def directory_of(statements: Statements, entities: Relation) -> Directory:
    def read() -> Directory:
        sql = f"FROM {rows_of(entities, SHAPES[ENTITIES])} WHERE entity_id IS NOT NULL"
        return Directory(
            Entity(row["entity_id"], row["kind"], row["name"], _aliases(row["aliases"]))
            for row in statements.records(sql, [entities])
        )

    # spec: read.resolve-entity.graph-index
    return statements.session.cached("entities", [entities], read)


def _aliases(cell: str | None) -> tuple[str, ...]:
    try:
        return msgspec.json.decode(cell or "", type=tuple[str, ...])
    except msgspec.DecodeError:
        return ()
