"""One table read through each tool, for a rule that every tool must keep.

The world needs a template `all_<table>`.
"""

from contextlib import suppress

import pytest

from contextful_suite import needs
from contextful_suite.harness.errors import LeftOut

CACHE_BYTES = 100_000


def statements(table):
    """Ad hoc, as a template by both routes, and as the count of a description."""
    return {
        "context.query": {"sql": f"SELECT * FROM {table}"},
        "context.execute_query": {"id": f"all_{table}"},
        f"all_{table}": {},
        "context.describe": {"table": table},
    }


def searches(table):
    return {"corpus.retrieve": {"query": "", "tables": [table]}}


def citations(table):
    return {"context.reference": {"table": table, "run": "r1", "seq": 0}}


_READS = [statements, pytest.param(searches, marks=needs("retrieval"))]
each_read = pytest.mark.parametrize("reads", _READS)
each_read_or_citation = pytest.mark.parametrize("reads", [*_READS, citations])


def answers(caller, calls, **shared):
    """Each tool with its answer."""
    return [(tool, caller.call(tool, **own, **shared)) for tool, own in calls.items()]


def refusals(caller, calls, **shared):
    return [(tool, caller.call_refusal(tool, **own, **shared)) for tool, own in calls.items()]


def described_count(description):
    return int(description["row_count"])


def row_counts(caller, calls, **shared):
    """How many rows each tool finds."""
    return {
        tool: described_count(answer) if tool == "context.describe" else len(answer.rows)
        for tool, answer in answers(caller, calls, **shared)
    }


def records_by_tool(caller, calls, **shared):
    """The table's rows, from each tool that returns them."""
    return {
        tool: answer.column("_row") if tool == "corpus.retrieve" else answer.records
        for tool, answer in answers(caller, calls, **shared)
        if tool != "context.describe"
    }


def described_columns(caller, table, **arguments):
    return {column["name"] for column in caller.describe(table, **arguments)["columns"]}


def beside(other, table):
    """Statements that read both tables, by their `id`, with `table` in each place."""
    return [
        f"SELECT 1 FROM {table} JOIN {other} USING (id)",
        f"SELECT 1 FROM {other} JOIN {table} USING (id)",
        f"SELECT id FROM {other} WHERE id IN (SELECT id FROM {table})",
        f"WITH kept AS (SELECT id FROM {table}) SELECT 1 FROM {other}, kept",
        f"SELECT id FROM {other} UNION ALL SELECT id FROM {table}",
        f"SELECT 1 FROM {table} AS {other}",
        f"SELECT 1 FROM (WITH {table} AS (SELECT id FROM {other}) SELECT id FROM {table}) AS own, "
        f"{table}",
    ]


def places(table, columns, other):
    """Statements that each return those columns of every row of `table`, and nothing else.

    `other` must have a row under the call's bounds."""
    own = f"SELECT {columns} FROM {table}"
    return {
        "alone": own,
        "other case": f"SELECT {columns} FROM {table.upper()} AS aliased",
        "right of a join": f"SELECT {columns} FROM (SELECT DISTINCT 1 FROM {other}) o, {table}",
        "subquery": f"SELECT * FROM ({own}) AS held WHERE EXISTS (SELECT 1 FROM {other})",
        "CTE": f"WITH held AS ({own}) SELECT * FROM held",
        "second arm": f"{own} WHERE false UNION ALL {own}",
    }


def caching_reader(world):
    """Only a listener has a result cache, so it is used if the target has one."""
    reader = world.credential(tables=["*"], templates=["*"])
    with suppress(LeftOut):
        return world.listen(result_cache_bytes=CACHE_BYTES).client(reader)
    return reader
