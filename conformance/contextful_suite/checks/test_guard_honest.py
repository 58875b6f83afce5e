"""read.guard: honest queries. A guard that refuses one of these is as wrong as one that leaks."""

import pytest

from contextful_suite import EitherCase, duckdb_dialect, requirement, shared_caller, unordered
from contextful_suite.checks.payloads import leaves, listed_path

geologist = shared_caller("awkward-names", "geologist")
BY_AWKWARD_KEY = 'SELECT * FROM "group" ORDER BY "the ""key"""'

# Each of these yields the one cell "Roadmap", so that no check here rests on a cell encoding.
PORTABLE = {
    "alias": "SELECT d.title FROM documents AS d WHERE d.id = 2",
    "quoted": 'SELECT "title" FROM "documents" WHERE "documents"."id" = 2',
    "parenthesised": "\n\t(SELECT title FROM documents WHERE id = 2)\r\n",
    "self join": "SELECT b.title FROM documents a JOIN documents b ON b.id = a.id + 1 AND a.id = 1",
    "outer join": "SELECT title FROM documents FULL JOIN (SELECT 2 AS id) k USING (id) "
    "WHERE k.id IS NOT NULL",
    "lateral": "SELECT t FROM documents d, LATERAL (SELECT d.title AS t) l WHERE d.id = 2",
    "values": "SELECT title FROM documents JOIN (VALUES (2), (9)) AS v (n) ON n = id",
    "correlated": "SELECT title FROM documents d WHERE EXISTS "
    "(SELECT 1 FROM documents e WHERE e.team = d.team AND e.pages < d.pages)",
    "quantified": "SELECT title FROM documents WHERE id = ANY (SELECT 2) AND id > ALL (SELECT 1)",
    "set operations": "(SELECT title FROM documents INTERSECT SELECT 'Roadmap') "
    "UNION (SELECT 'x' EXCEPT SELECT 'x')",
    "having": "SELECT min(title) FROM documents GROUP BY id HAVING sum(pages) BETWEEN 10 AND 20",
    "rollup": "SELECT title FROM documents WHERE id = 2 GROUP BY ROLLUP (title) "
    "HAVING grouping(title) = 0",
    "filter": "SELECT max(title) FILTER (WHERE id = 2) FROM documents",
    "window": "SELECT title FROM (SELECT title, rank() OVER w AS r, lag(id) OVER w AS prior_id "
    "FROM documents WINDOW w AS (ORDER BY pages)) ranked WHERE r = 2 AND prior_id = 3",
    "paging": "SELECT title FROM documents ORDER BY id DESC NULLS LAST LIMIT 1 OFFSET 1",
    "chained ctes": "WITH a AS (SELECT * FROM documents), b (t) AS "
    "(SELECT title FROM a WHERE id = 2) SELECT DISTINCT t FROM b",
    "recursion": "WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 2) "
    "SELECT title FROM documents WHERE id = (SELECT max(i) FROM n)",
    "conditionals": "SELECT CASE WHEN id IN (2, 9) THEN coalesce(nullif(title, ''), '-') END "
    "FROM documents WHERE title LIKE 'Roadm_p' AND team IS DISTINCT FROM 'people'",
    "from inside calls": "SELECT trim(BOTH ' ' FROM substring(title FROM 1 FOR 7)) FROM documents "
    "WHERE id = extract(month FROM DATE '2020-02-10')",
    "text functions": "SELECT replace(upper('r') || lower('OADMAX'), 'x', 'p') "
    "WHERE length('abc') = position('c' IN 'abc')",
    "arithmetic": "SELECT title FROM documents WHERE abs(round(sqrt(pages * 12))) = 12 "
    "AND floor(power(id, 2)) % 3 = 1 AND CAST(id AS DECIMAL(4, 1)) = 2.0",
    "clock": "SELECT title FROM documents WHERE id = 2 AND current_date > DATE '2001-01-01' "
    "AND current_timestamp - INTERVAL '1' DAY < current_timestamp",
    "upper case": "SELECT COALESCE(MAX(TRIM(TITLE)), Lower('X')) FROM DOCUMENTS WHERE ABS(ID) = 2",
    "cte named like its table": "WITH documents AS (SELECT title FROM documents WHERE id = 2) "
    "SELECT title FROM documents",
    "right and natural joins": "SELECT title FROM (SELECT 2 AS id) k NATURAL JOIN documents "
    "RIGHT JOIN (SELECT 2 AS n) r ON n = id",
    "ranking functions": "SELECT min(title) FROM (SELECT id, title, dense_rank() OVER w, "
    "ntile(2) OVER w, lead(id) OVER w, first_value(id) OVER w, last_value(id) OVER w, "
    "nth_value(id, 2) OVER w, percent_rank() OVER w, cume_dist() OVER w, avg(id) OVER w "
    "FROM documents WINDOW w AS (ORDER BY id)) ranked WHERE id = 2",
    "more functions": "SELECT concat(left(ltrim(title), 4), right(rtrim(title), 3)) FROM documents "
    "WHERE greatest(id, 0) = least(2, 9) AND ceil(ln(exp(id))) > 0 AND mod(id, 2) = 0 "
    "AND title NOT LIKE 'x!%' ESCAPE '!' AND md5(lpad(reverse(title), 9, '.')) <> ''",
    "many cases": "SELECT title FROM documents WHERE 2 = CASE id "
    + "".join(f"WHEN {n} THEN CASE WHEN true THEN {n} END " for n in range(60))
    + "END",
    "grouping sets": "SELECT title FROM documents WHERE id = 2 GROUP BY CUBE (title, id, team), "
    "GROUPING SETS ((pages), ()) HAVING grouping(title, id, team, pages) = 0",
    "many brackets": f"SELECT title FROM documents WHERE id IN ({'(2), ' * 200}2) "
    f"AND title <> '{'(' * 200}'",
    "long list": f"SELECT title FROM documents WHERE pages IN {(12, *range(50, 2050))}",
    "long union": " UNION ".join(["SELECT title FROM documents WHERE id = 2"] * 40),
    "long condition": "SELECT title FROM documents WHERE id = 2" + " OR id = 9" * 200,
}

DUCKDB = {
    "from first": "FROM documents SELECT title WHERE id = 2",
    "bare values": "VALUES ('Roadmap')",
    "star modifiers": "SELECT * EXCLUDE (id) REPLACE (trim(title) AS title) "
    "FROM (SELECT id, title FROM documents) WHERE id = 2",
    "columns": "SELECT COLUMNS('^title$') FROM documents WHERE id = 2 GROUP BY ALL ORDER BY ALL",
    "qualify": "SELECT title FROM documents QUALIFY row_number() OVER (ORDER BY id) = 2",
    "distinct on": "SELECT DISTINCT ON (team) title FROM documents WHERE id > 1 ORDER BY team, id",
    "by name": "SELECT title FROM documents WHERE id = 2 UNION BY NAME SELECT 'Roadmap' AS title",
    "semi join": "SELECT title FROM documents SEMI JOIN (SELECT 2 AS id) USING (id)",
    "positional": "SELECT #1 FROM (SELECT title FROM documents WHERE id = 2) "
    "POSITIONAL JOIN (SELECT 1)",
    "sample": "SELECT title FROM (FROM documents USING SAMPLE 10 ROWS) WHERE id = 2",
    "materialized": "WITH d AS MATERIALIZED (FROM documents) SELECT title FROM d WHERE id = 2",
    "using key": "WITH RECURSIVE n (k, i) USING KEY (k) AS (SELECT 1, 0 UNION ALL "
    "SELECT k, i + 1 FROM n WHERE i < 2) SELECT title FROM documents JOIN n ON id = i",
    "pivot": "SELECT product FROM (PIVOT (SELECT team, title FROM documents WHERE id < 3) "
    "ON team IN ('product', 'people') USING min(title))",
    "unpivot": "SELECT v FROM (UNPIVOT (SELECT title FROM documents WHERE id = 2) ON title "
    "INTO NAME n VALUE v)",
    "unnest in the list": "SELECT unnest([title]) FROM documents WHERE id = 2",
    "range as a scalar": "SELECT title FROM documents WHERE list_contains(range(2, 3), id)",
    "lambda": "SELECT list_transform(['Road'], lambda s: s || 'map')[1]",
    "comprehension": "SELECT [t FOR t IN list(title) IF t = 'Roadmap'][1] FROM documents",
    "method call": "SELECT title.trim().replace('x', 'y') FROM documents WHERE id = 2",
    "nested values": "SELECT {'a': MAP {'k': title[1:7]}}.a['k'] FROM documents WHERE id = 2",
    "json": "SELECT json_object('t', title) ->> '$.t' FROM documents WHERE id = 2",
    "patterns": "SELECT regexp_extract(title, '.+') FROM documents "
    "WHERE title ILIKE 'roadmap' AND title SIMILAR TO 'R.*' AND title COLLATE nocase = 'ROADMAP'",
    "aggregates": "SELECT arg_max(title, pages) FROM documents WHERE id > 1 "
    "HAVING median(pages) > 0 AND stddev(pages) > 0 AND string_agg(team ORDER BY id) <> ''",
    "built-in macros": "SELECT split_part(array_to_string(list_reverse(['x', title]), '|'), '|', 1)"
    " FROM documents WHERE id = list_sum([1, 1])",
    "dates": "SELECT title FROM documents WHERE id = date_diff('day', make_date(2020, 1, 1), "
    "date_trunc('day', strptime('2020-01-03', '%Y-%m-%d'))) AND TRY_CAST(team AS DATE) IS NULL",
}


@requirement("read.guard.honest-select")
@pytest.mark.parametrize("feature", PORTABLE)
def test_a_standard_query_is_answered(analyst, feature):
    assert EitherCase(analyst, "documents").query(PORTABLE[feature]).rows == [["Roadmap"]]


@requirement("read.guard.honest-select")
@duckdb_dialect
@pytest.mark.parametrize("feature", DUCKDB)
def test_a_query_in_the_engines_dialect_is_answered(analyst, feature):
    assert analyst.query(DUCKDB[feature]).rows == [["Roadmap"]]


@requirement("read.guard.quoted-identifiers")
def test_awkward_column_names_are_read_back_intact(worlds, geologist):
    [landed] = worlds.shared("awkward-names").rows("lab/field-notes")

    [record] = geologist.query('SELECT * FROM "lab/field-notes"').records

    own = [[name, value] for name, value in record.items() if not name.startswith("_")]
    assert own == unordered(landed.items())


@requirement("read.guard.quoted-identifiers")
def test_awkward_names_can_be_selected(geologist):
    answer = geologist.query(
        'SELECT "the ""best"" guess", "group" FROM "lab/field-notes", "order" '
        "WHERE \"mass (kg)\" = 'light'"
    )

    assert answer.columns == ['the "best" guess', "group"]
    assert answer.rows == [["quartz", "first"]]


@requirement("read.guard.quoted-identifiers")
def test_awkward_names_key_order_partition_and_widen_a_table(geologist):
    answer = geologist.query(BY_AWKWARD_KEY)

    assert answer.column("group") == ["kept", "kept"]
    assert answer.column("finder's shelf") == ["top", "top"]
    assert answer.column("[size]") == [1, 0.5]
    assert list(map(int, answer.column("rowid"))) == [7, 7]
    assert answer.column("it's nested") == [
        {"a b": 1, "it's": "old", "end": None},
        {"a b": 0.5, "it's": "new", "end": "here"},
    ]


@requirement("read.guard.quoted-identifiers")
def test_awkward_names_are_described_and_previewed(worlds, geologist):
    for table in ("lab/field-notes", "order"):
        [landed] = worlds.shared("awkward-names").rows(table)

        [record] = geologist.call("context.file", path=listed_path(geologist, table)).records

        assert {name: record.get(name) for name in landed} == landed
        assert set(landed) <= set(leaves(geologist.describe(table).members))
    assert int(geologist.describe("group")["row_count"]) == 2
