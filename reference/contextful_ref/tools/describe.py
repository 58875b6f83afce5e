"""`context.describe`: which tables a caller holds, and what one of them looks like."""

import hashlib
import math
import re
from typing import Any

import msgspec

from contextful_ref.base.quoting import identifier, lowercase
from contextful_ref.manifest.blocks import UNICODE, Index
from contextful_ref.read.ceilings import Declared
from contextful_ref.read.projection import Result, render_whole
from contextful_ref.read.restriction import zone_admits
from contextful_ref.read.session import Session, asking_for
from contextful_ref.tools.tool import SHARED, Answer, Argument, Arguments, Tool, blocks

# spec: read.register.size-estimate
_BYTES_PER_TOKEN = 4


def describe(session: Session, arguments: Arguments) -> Answer:
    if "table" in arguments:
        with asking_for([arguments["table"]]):
            return Answer(_describe_table(session, arguments), session.bounds.echo())
    session = session.at(session.bounds.for_listing())
    return Answer(_list_tables(session, arguments), session.bounds.echo())


def _list_tables(session: Session, arguments: Arguments) -> Result:
    manifest = session.manifest
    tables = [
        {
            "table": table.name,
            "kind": "memory" if table.name in manifest.memory else "data",
            "description": table.agent_description,
            # spec: read.register.describe-zone
            "zone_admitted": zone_admits(table, session.zone),
        }
        for table in map(manifest.table, session.table_names())
    ]
    listing = {"session_zone": session.zone, "tables": tables}
    beside = blocks(session, arguments, None)(len(tables))
    # spec: read.register.duration-no-statement
    return render_whole({**listing, **beside}, session.ceilings([]).response_bytes)


def _describe_table(session: Session, arguments: Arguments) -> Result:
    stored = session.stored(arguments["table"])
    relation = session.relation(stored)
    table, columns, hints = stored.table, relation.columns, stored.table.column_hints
    limits = session.ceilings([stored])

    whole_row = "_row"
    while any(lowercase(column.name) == whole_row for column in columns):
        whole_row += "_"
    sql = (
        f"SELECT count(*), coalesce(sum(strlen(to_json({whole_row}))), 0) "
        f"FROM {identifier(table.name)} AS {whole_row}"
    )
    [(row_count, size)] = session.fetch(sql, [relation], limits).rows
    schema = "\n".join(f"{column.name}:{column.type.described}" for column in columns)

    description: dict[str, Any] = {
        "table": table.name,
        # spec: read.register.describe-payload
        "row_count": row_count,
        "bytes": int(size),
        "estimated_tokens": math.ceil(int(size) / _BYTES_PER_TOKEN),
        "schema_fingerprint": hashlib.sha256(schema.encode()).hexdigest(),
        "description": table.agent_description,
        "hint": table.agent_hint,
        "columns": [
            # spec: read.register.column-hints
            _without_nulls(name=each.name, type=each.type.described, hint=hints.get(each.name))
            for each in columns
        ],
        "indexes": [
            _index_entry(index)
            for index in table.indexes
            if lowercase(index.column) not in relation.hidden
        ],
        "partition_by": table.partition_by,
        "zone": table.policy.zone.allow,
        "session_zone": session.zone,
        # spec: read.register.describe-zone
        "zone_admitted": not relation.restriction.excluded,
        # spec: read.register.lexicon-surface
        "lexicon": _lexicon(session),
        "example_queries": [
            example
            for example in table.example_queries
            if relation.hidden.isdisjoint(re.findall(r"\w+", lowercase(example)))
        ],
    }
    declared = {name: getattr(table.policy.limits, name) for name in Declared._fields}
    # spec: read.register.advertised-is-enforced, read.register.budget-advertisement
    if advertised := _without_nulls(**declared):
        description["limits"] = advertised
    description |= blocks(session, arguments, None, sql=sql)(1)
    return render_whole(description, limits.response_bytes)


def _index_entry(index: Index) -> dict[str, Any]:
    tokenizer = index.tokenizer or (UNICODE if index.kind == "fulltext" else None)
    return _without_nulls(**msgspec.structs.asdict(index) | {"tokenizer": tokenizer})


def _lexicon(session: Session) -> dict[str, Any]:
    lexicon = msgspec.to_builtins(session.manifest.lexicon)
    return {name: lexicon[name] for name in ("numeric_identifiers", "badges") if lexicon.get(name)}


def _without_nulls(**members: Any) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}


DESCRIBE = Tool(
    "List the tables that you may read or, given `table`, describe one: its columns, row count, "
    "size, limits and example queries. Call this first.",
    {"table": Argument("string", "The table to describe; omit it to list them all."), **SHARED},
    lambda _: describe,
)
