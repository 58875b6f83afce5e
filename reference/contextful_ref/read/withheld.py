"""The restriction block: what the zone, and only the zone, kept out of a read."""

from collections.abc import Callable, Sequence
from typing import Any

from contextful_ref.base.quoting import lowercase
from contextful_ref.read.engine import Fetched
from contextful_ref.read.relation import Relation


def restriction_block(
    relations: Sequence[Relation], zone: str, incognito: bool, fetch: Callable[[str], Fetched]
) -> dict[str, Any]:
    entries = []
    for relation in sorted(relations, key=lambda each: each.name):
        restriction = relation.restriction
        nulled = [
            name for name in restriction.zone_nulled if lowercase(name) not in relation.hidden
        ]
        dropped = 0
        if restriction.zone_conditions:
            # spec: read.respond.whole-relation-count
            dropped = int(fetch(relation.dropped_count_sql).rows[0][0])
        # spec: read.respond.restriction-block
        if restriction.excluded or dropped or nulled:
            entries.append(
                {
                    "table": relation.name,
                    "excluded": restriction.excluded,
                    "rows_dropped": dropped,
                    "columns_masked": () if restriction.excluded else nulled,
                }
            )
    block = {"zone": zone, "incognito": incognito, "tables": entries}
    return {"contextful.restriction": block} if entries else {}
