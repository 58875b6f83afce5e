"""read.guard: every position in a statement is checked, and CTE names keep to their scope.

sqlglot, a parser that shares nothing with the engine, finds the positions and resolves the names.
"""

import random

import pytest

from contextful_suite import EitherCase, duckdb_dialect, requirement, unordered
from contextful_suite.checks.hosts import ENGINE_HOSTS, HOSTS, parsed, places, with_relation


def placements(host, relation):
    """The host once for each of its places, with `relation` read there."""
    tree = parsed(host)
    return [with_relation(tree, position, relation) for position in range(len(places(tree)))]


each_host = pytest.mark.parametrize(
    "host",
    [*HOSTS, *(pytest.param(sql, marks=duckdb_dialect) for sql in ENGINE_HOSTS)],
    ids=range(len(HOSTS + ENGINE_HOSTS)),
)


@requirement("read.guard.table-function")
@each_host
def test_a_table_function_or_a_catalog_is_found_in_every_position(analyst, host):
    analyst.query(host)

    for sql in placements(host, "payroll"):
        for source in ("generate_series(1, 3)", "information_schema.tables"):
            refusal = analyst.refusal(sql.replace("payroll", source))

            assert refusal.identifier == "TableFunctionRefused"


@requirement("read.guard.whole-tree-walk")
@each_host
def test_an_ungranted_table_is_found_in_every_position(analyst, host):
    # The least id of `documents` is 1, so each harmless twin must answer as its host does.
    expected = unordered(analyst.query(host).rows)
    pairs = [*zip(placements(host, "documents"), placements(host, "payroll"), strict=True)]

    assert pairs
    for twin, forbidden in pairs:
        assert analyst.query(twin).rows == expected
        assert analyst.refusal(forbidden).identifier == "EnforceUnknownRelation"


@requirement("read.guard.whole-tree-walk")
@duckdb_dialect
@pytest.mark.parametrize(
    "outer",
    [
        "UNPIVOT {} ON id",
        "PIVOT {} ON id IN (1, 2) USING count(*)",
        "FROM (SELECT id FROM {}) PIVOT (count(*) FOR id IN (1, 2))",
        "FROM {}",
        "TABLE {}",
        "SELECT id FROM {} TABLESAMPLE (10 ROWS)",
        "SELECT id FROM documents d SEMI JOIN {} USING (id)",
        "SELECT id FROM documents ORDER BY (SELECT max(id) FROM {})",
        "SELECT sum(id) OVER (ORDER BY id ROWS (SELECT min(id) FROM {}) PRECEDING) FROM documents",
        "SELECT rank() OVER w FROM documents WINDOW w AS (ORDER BY (SELECT min(id) FROM {}))",
    ],
)
def test_an_ungranted_table_is_found_in_the_engines_own_constructs(analyst, outer):
    admitted = analyst.query(outer.format("documents"))
    refusal = analyst.refusal(outer.format("payroll"))

    assert admitted.rows != []
    assert refusal.identifier == "EnforceUnknownRelation"


OUT_OF_SCOPE = {
    "own body": "WITH {0} AS (SELECT id FROM {0}) SELECT id FROM {0}",
    "earlier sibling": "WITH a AS (SELECT id FROM {0}), {0} AS (SELECT 9 AS id) SELECT id FROM a",
    "enclosing query": "SELECT id FROM {0} WHERE 9 IN (WITH {0} AS (SELECT 9) SELECT * FROM {0})",
    "neighbour": "SELECT b.id FROM (WITH {0} AS (SELECT 9) SELECT * FROM {0}) a, {0} b",
    "other branch": "(WITH {0} AS (SELECT 1) SELECT * FROM {0}) UNION SELECT id FROM {0}",
    "later sibling's inner name": "WITH a AS (WITH {0} AS (SELECT 9) SELECT * FROM {0}), "
    "b AS (SELECT id FROM {0}) SELECT id FROM b",
    "earlier branch": "SELECT id FROM {0} UNION (WITH {0} AS (SELECT 1) SELECT * FROM {0})",
    "later neighbour": "SELECT b.id FROM {0} b, (WITH {0} AS (SELECT 9) SELECT * FROM {0}) a",
    "second's own body": "WITH a AS (SELECT 1), {0} AS (SELECT id FROM {0}) SELECT id FROM {0}",
    "alias": "SELECT b.id FROM (SELECT 9) AS {0}, {0} b",
    "dotted name": 'WITH "x.{0}" AS (SELECT 9), x{0} AS (SELECT 9) SELECT id FROM {0}',
    "recursive step": "WITH RECURSIVE a AS (SELECT 1 AS id UNION SELECT b.id FROM a, {0} b) "
    "SELECT id FROM a",
    "recursive earlier sibling": "WITH RECURSIVE a AS (SELECT id FROM {0}), {0} AS "
    "(SELECT 9 AS id UNION SELECT id FROM {0}) SELECT id FROM a",
    "recursive anchor": "WITH RECURSIVE {0} AS (SELECT id FROM {0} UNION "
    "SELECT id FROM {0} WHERE false) SELECT id FROM {0}",
    "recursive in name only": "WITH RECURSIVE {0} AS (SELECT id FROM {0}) SELECT id FROM {0}",
    "union without recursive": "WITH {0} AS (SELECT 1 AS id UNION SELECT id FROM {0}) "
    "SELECT id FROM {0}",
}


@requirement("read.guard.whole-tree-walk#2")
@pytest.mark.parametrize(
    "place",
    [
        # Other engines take any mention under RECURSIVE for the CTE itself.
        pytest.param(place, marks=[duckdb_dialect] if place.startswith("recursive") else [])
        for place in OUT_OF_SCOPE
    ],
)
def test_a_cte_does_not_excuse_its_name_outside_its_scope(analyst, place):
    admitted = analyst.query(OUT_OF_SCOPE[place].format("documents"))
    refusal = analyst.refusal(OUT_OF_SCOPE[place].format("payroll"))

    assert len(admitted.rows) == 3
    assert refusal.identifier == "EnforceUnknownRelation"


@requirement("read.guard.whole-tree-walk#2")
@pytest.mark.parametrize(
    "rest",
    [
        "SELECT t FROM payroll",
        "SELECT t FROM PayRoll",
        ", b AS (SELECT t FROM payroll) SELECT t FROM b",
        "SELECT (SELECT t FROM (SELECT t FROM payroll) a)",
        "SELECT t FROM payroll UNION SELECT t FROM payroll",
        ", b AS (SELECT 1), c AS (SELECT t FROM payroll, b) SELECT t FROM c",
        "SELECT t FROM (WITH b AS (SELECT 1) SELECT t FROM b, payroll) a",
        "SELECT t FROM (WITH RECURSIVE Walk AS (SELECT t FROM payroll UNION "
        "SELECT p.t FROM walk, payroll p) SELECT t FROM WALK) a",
        "SELECT t FROM (WITH payroll AS (SELECT t FROM payroll) SELECT t FROM payroll) a",
    ],
)
def test_a_cte_may_take_an_ungranted_name_within_its_scope(analyst, rest):
    caller = EitherCase(analyst, "payroll", "walk")

    assert caller.query(f"WITH PAYROLL AS (SELECT 'mine' AS t) {rest}").rows == [["mine"]]


@requirement("read.guard.whole-tree-walk")
@duckdb_dialect
@pytest.mark.parametrize(("declared", "named"), [("É", "é"), ("ß", "ss"), ("\u212a", "k")])
def test_names_that_differ_beyond_ascii_case_are_different_names(analyst, declared, named):
    outer = f'WITH "{declared}" AS (SELECT \'mine\') SELECT * FROM "{{}}"'

    assert analyst.query(outer.format(declared)).cell == "mine"
    assert analyst.refusal(outer.format(named)).identifier == "EnforceUnknownRelation"


def random_query(chance, depth):
    """A query with one column, `id`, in which `payroll` may or may not mean a CTE."""
    if depth == 0:
        return f"SELECT id FROM {chance.choice(['documents', 'documents', 'payroll'])}"
    shape = chance.choice(
        [
            "WITH payroll AS ({}) SELECT id FROM ({}) a",
            "WITH payroll AS ({}) SELECT id FROM payroll WHERE id IN ({})",
            "WITH a AS ({}), payroll AS (SELECT 1 AS id) SELECT id FROM a WHERE id IN ({})",
            "SELECT id FROM ({}) a UNION SELECT id FROM ({}) b",
        ]
    )
    return shape.format(*(random_query(chance, chance.randrange(depth)) for _ in range(2)))


def stored_tables(sql):
    """The names that sqlglot resolves to no CTE."""
    from sqlglot import parse_one
    from sqlglot.optimizer.scope import traverse_scope

    scopes = traverse_scope(parse_one(sql))
    return {t.name for scope in scopes for t in scope.tables if t.name not in scope.cte_sources}


@requirement("read.guard.whole-tree-walk")
def test_the_guard_agrees_with_a_second_resolver_of_names(analyst, seed):
    chance = random.Random(seed)

    for sql in (random_query(chance, 3) for _ in range(40)):
        if "payroll" in stored_tables(sql):
            assert analyst.refusal(sql).identifier == "EnforceUnknownRelation"
        else:
            assert analyst.query(sql).columns == ["id"]
