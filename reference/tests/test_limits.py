"""Input past a limit is refused, under a cap on memory, and the server goes on."""

import sys
from functools import reduce
from pathlib import Path

import duckdb
import pytest

LEVELS = range(40)
ALIASES = "SELECT 1 AS a0, " + ", ".join(f"a{n} + a{n} AS a{n + 1}" for n in LEVELS)
INLINED = ", ".join(f"t{n + 1} AS NOT MATERIALIZED (FROM t{n} UNION ALL FROM t{n})" for n in LEVELS)
CASES = reduce(lambda inner, _: f"CASE {inner} WHEN 1 THEN 1 WHEN 2 THEN 2 END", LEVELS, "1")
NUMBERS = "(SELECT unnest(range(2000)) AS n)"
GREEDY = {
    "SELECT repeat('x', 3000000000)": "more memory",
    "SELECT len(range(1000000000))": "more memory",
    f"SELECT sum(length(repeat('x', 30000000 + n))) FROM {NUMBERS}": "more memory",
    "SELECT repeat('x', unnest([70000000]))": "ReadResponseTooLarge",
    f"SELECT repeat('x', 35000 + n) FROM {NUMBERS}": "ReadResponseTooLarge",
    ALIASES: "grows to over",
    f"WITH t0 AS (SELECT 1), {INLINED} SELECT count(*) FROM t40": "grows to over",
    f"SELECT {CASES}": "grows to over",
    f"SELECT 1 FROM {NUMBERS} GROUP BY CUBE ({', '.join(f'n + {n}' for n in range(15))})": "grows",
    "SELECT " + "(" * 5000: "nests brackets",
    "SELECT '" + "x" * 300_000 + "'": "the limit is",
}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")


def test_a_greedy_statement_is_refused_and_its_neighbours_are_answered(start_server):
    server = start_server(f"--max-memory-bytes={600 * 2**20}")

    for sql, cause in GREEDY.items():
        server.send("context.query", sql=sql)
        server.send("context.query", sql="SELECT 1")
        refusal, neighbour = sorted([server.receive(), server.receive()], key=lambda a: a != str(a))

        assert cause in refusal, sql
        assert neighbour["rows"] == [[1]]
        # What the statement took is free again.
        assert server.call("context.query", sql="SELECT length(repeat('x', 1e8::INT))")["rows"]


def test_ordinary_statements_that_resemble_greedy_ones_are_admitted(start_server):
    server = start_server()
    steps = ", ".join(f"t{n + 1} AS (SELECT greatest(x, x) AS x FROM t{n})" for n in LEVELS)
    branches = " ".join(f"WHEN {n} THEN {n}" for n in range(500))
    statements = [
        f"WITH t0 AS (SELECT 1 AS x), {steps} FROM t40",
        f"SELECT CASE 1 + 0 {branches} END",
        f"SELECT DISTINCT 1 FROM {NUMBERS} GROUP BY CUBE (n, n + 1, n + 2, n + 3)",
    ]

    assert [server.call("context.query", sql=sql)["rows"] for sql in statements] == [[[1]]] * 3


def test_a_table_larger_than_the_memory_still_reads(verb, start_server):
    with Path("contextful.toml").open("a") as manifest:
        manifest.write('[[pipeline.tables]]\nname = "wide"\nprimary_key = ["id"]\n')
    rows = "SELECT n AS id, repeat(md5(n::TEXT), 32) AS body FROM range(700000) AS numbers (n)"
    duckdb.sql(rows).write_parquet("wide.parquet")
    verb("context", "land", "wide", "--rows=wide.parquet", "--run-id=r1", "--site-id=hq")
    server = start_server(f"--max-memory-bytes={640 * 2**20}")

    # Unfolded, so that every row passes through the search for its key's latest version.
    answer = server.call("context.query", sql="SELECT sum(length(body)) FROM wide")

    assert answer["rows"] == [[str(700_000 * 1024)]]
    server.process.communicate()
    assert list(Path(".contextful").glob("spill-*")) == []
