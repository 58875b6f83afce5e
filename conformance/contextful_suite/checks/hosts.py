"""Statements with many places for a relation. sqlglot, a second parser, finds the places."""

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
]
ENGINE_HOSTS = [
    "SELECT [1, 2][1], {'a': 1}, 1 IS NULL, ARRAY(SELECT max(id) FROM documents)",
    "SELECT * REPLACE (1 AS id) FROM (SELECT id FROM documents) QUALIFY rank() OVER () = 1",
    "SELECT DISTINCT ON (id + 1) list(id ORDER BY id + 1) FROM documents GROUP BY id",
    "SELECT lag(id, 1, 1) OVER (ORDER BY id) FROM documents",
]


def parsed(sql):
    from sqlglot import parse_one

    return parse_one(sql, dialect="duckdb")


def places(tree):
    from sqlglot import exp

    def is_place(node):
        is_table = isinstance(node, exp.Table) and node.name == "documents"
        return is_table or node == exp.Literal.number(1)

    return [node for node in tree.walk() if is_place(node)]


def with_relation(tree, position, relation):
    """The statement's text, with `relation` read at one place. Its ids must be 1, 2 and 3."""
    return _with_relation(tree, position, relation).sql(dialect="duckdb")


def nested(hosts):
    """Each host is read, with no effect on the answer, at a place of the one before it."""
    (host, position), *inner = hosts
    # SQL has no window inside the definition of another.
    inner = [each for each in inner if " OVER " not in host or " OVER " not in each[0]]
    if not inner:
        return parsed(host)
    is_read = f"(SELECT count(*) FROM ({nested(inner).sql(dialect='duckdb')}) AS inner_host) >= 0"
    return _with_relation(parsed(host), position, f"(SELECT id FROM documents WHERE {is_read})")


def _with_relation(tree, position, relation):
    from sqlglot import exp

    variant = tree.copy()
    place = places(variant)[position % len(places(variant))]
    if isinstance(place, exp.Table):
        source = parsed(f"SELECT 1 FROM {relation} AS {place.alias_or_name}")
        place.replace(source.find(exp.From).this)
    else:
        place.replace(parsed(f"SELECT min(id) FROM {relation} AS source").subquery())
    return variant
