"""read.guard: every position in a statement is checked, and CTE names keep to their scope.

sqlglot, a parser that shares nothing with the engine, finds the positions and resolves the names.
"""

import random

import pytest

from contextful_suite import duckdb_dialect, requirement, unordered

# Each mention of `documents`, and each literal 1, is a place where a relation can stand.
HOSTS = [
    "SELECT 1 + id, -1, CAST(1 AS VARCHAR), coalesce(NULL, abs(1)) FROM documents WHERE id = 1",
    "SELECT CASE 1 WHEN 1 THEN 1 ELSE 1 END WHERE 1 BETWEEN 1 AND 1 AND 2 NOT IN (1, 3)",
    "SELECT a.id FROM documents a JOIN documents b ON b.id = a.id + 1 "
    "LEFT JOIN (SELECT id FROM documents) c ON c.id = 1",
    "SELECT sum(id + 1) FILTER (WHERE id > 1) FROM documents GROUP BY id + 0 HAVING min(id) > 1",
    "SELECT id FROM documents ORDER BY id * 1 LIMIT 1 OFFSET 1",
    "SELECT sum(id * 1) OVER (PARTITION BY id % 1 ORDER BY id + 1) FROM documents",
    "SELECT id FROM documents UNION ALL (SELECT id FROM documents EXCEPT SELECT 1) "
    "UNION ALL (SELECT id FROM documents INTERSECT SELECT 1)",
    "SELECT n FROM (VALUES (1), (2)) v (n) WHERE n IN (SELECT id FROM documents) "
    "AND EXISTS (SELECT 1 FROM documents) AND n <= ANY (SELECT id FROM documents)",
    "WITH used AS (SELECT id FROM documents), unused AS (SELECT 1 FROM documents) "
    "SELECT m FROM used, LATERAL (SELECT max(id) AS m FROM documents) l",
    "WITH RECURSIVE n (i) AS (SELECT min(id) FROM documents UNION ALL "
    "SELECT i + 1 FROM n JOIN documents ON id = i) SELECT i FROM n",
    *(
        pytest.param(sql, marks=duckdb_dialect)
        for sql in (
            "SELECT [1, 2][1], {'a': 1}, 1 IS NULL, ARRAY(SELECT max(id) FROM documents)",
            "SELECT * REPLACE (1 AS id) FROM (SELECT id FROM documents) QUALIFY rank() OVER () = 1",
            "SELECT DISTINCT ON (id + 1) list(id ORDER BY id + 1) FROM documents GROUP BY id",
            "SELECT lag(id, 1, 1) OVER (ORDER BY id) FROM documents",
        )
    ),
]


def placements(host, relation):
    """The host once for each of its places, with `relation` read there."""
    from sqlglot import exp, parse_one

    def places(tree):
        for node in tree.walk():
            is_table = isinstance(node, exp.Table) and node.name == "documents"
            if is_table or node == exp.Literal.number(1):
                yield node

    tree = parse_one(host, dialect="duckdb")
    for position in range(len([*places(tree)])):
        variant = tree.copy()
        place = [*places(variant)][position]
        if isinstance(place, exp.Table):
            place.set("this", exp.to_identifier(relation))
        else:
            place.replace(exp.select("min(id)").from_(relation).subquery())
        yield variant.sql(dialect="duckdb")


@requirement("read.guard.whole-tree-walk")
@pytest.mark.parametrize("host", HOSTS, ids=range(len(HOSTS)))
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
    "recursive anchor": "WITH RECURSIVE {0} AS (SELECT id FROM {0} UNION "
    "SELECT id FROM {0} WHERE false) SELECT id FROM {0}",
    "recursive in name only": "WITH RECURSIVE {0} AS (SELECT id FROM {0}) SELECT id FROM {0}",
    "union without recursive": "WITH {0} AS (SELECT 1 AS id UNION SELECT id FROM {0}) "
    "SELECT id FROM {0}",
}


@requirement("read.guard.whole-tree-walk")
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


@requirement("read.guard.whole-tree-walk")
@pytest.mark.parametrize(
    "rest",
    [
        "SELECT t FROM payroll",
        "SELECT t FROM PayRoll",
        ", b AS (SELECT t FROM payroll) SELECT t FROM b",
        "SELECT (SELECT t FROM (SELECT t FROM payroll) a)",
        "SELECT t FROM payroll UNION SELECT t FROM payroll",
        "SELECT t FROM (WITH payroll AS (SELECT t FROM payroll) SELECT t FROM payroll) a",
    ],
)
def test_a_cte_may_take_an_ungranted_name_within_its_scope(analyst, rest):
    assert analyst.query(f"WITH PAYROLL AS (SELECT 'mine' AS t) {rest}").rows == [["mine"]]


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
