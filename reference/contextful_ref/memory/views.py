"""Ownership and nearness, offered to SQL as views beside each edges table."""

import time

from contextful_ref.base.quoting import identifier, literal, lowercase
from contextful_ref.manifest.blocks import Manifest
from contextful_ref.manifest.memory import EDGES, INTERVAL, OWNERS_SUFFIX, SHAPES
from contextful_ref.memory.recall import Clocks
from contextful_ref.memory.tables import among, rows_of
from contextful_ref.read.as_of_join import View
from contextful_ref.read.bounds import Bound
from contextful_ref.read.relation import Relation
from contextful_ref.read.session import Session


def edge_view(session: Session, written: str, edges: Relation) -> View:
    present = session.bounds.available_as_of or Bound(time.time_ns())
    columns = rows_of(edges, (*SHAPES[EDGES], *INTERVAL, "_ingested_at"))
    live = f"(FROM {columns} WHERE {Clocks(present, {}).is_valid_sql})"
    is_owners = lowercase(written).endswith(OWNERS_SUFFIX)
    sql = _owners(live) if is_owners else _closure(session.manifest, live)
    stamped = edges.with_stamps().sql
    return View(written, f"WITH {identifier(edges.name)} AS ({stamped}) FROM ({sql})", edges)


def _owners(edges: str) -> str:
    # spec: read.resolve-entity.ownership-answer
    newest_first = "max(_ingested_at) DESC, target_id"
    return (
        "SELECT source_id AS artifact, target_id AS principal, "
        f"row_number() OVER (PARTITION BY source_id ORDER BY {newest_first})::INTEGER AS position "
        f"FROM {edges} WHERE rel_type = {literal('owned_by')} GROUP BY source_id, target_id"
    )


def _closure(manifest: Manifest, edges: str) -> str:
    parents = among("rel_type", [name for name, each in manifest.relations.items() if each.parent])
    # spec: read.resolve-entity.nearness-unmapped
    links = f"(SELECT source_id, target_id FROM {edges} WHERE {parents})"
    itself = (
        f"SELECT place, place FROM (SELECT unnest([source_id, target_id]) AS place FROM {links})"
    )
    # spec: read.resolve-entity.nearness-closure
    upward = f"SELECT place, target_id FROM _near JOIN {links} ON source_id = ancestor"
    return f"WITH RECURSIVE _near(place, ancestor) AS ({itself} UNION {upward}) FROM _near"
