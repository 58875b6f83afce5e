"""The result cache on each route to a statement, and across each change to a table."""

import pytest

from contextful_suite import (
    Answer,
    duckdb_dialect,
    requirement,
    shared_world,
    tool_message,
    unordered,
)
from contextful_suite.checks.caching import (
    BUDGET,
    PEOPLE,
    TEXTS,
    hits,
    starts_afresh,
    state_of,
    twice,
)

cached = shared_world("cached")


@pytest.fixture
def listener(cached):
    return cached.listen(result_cache_bytes=BUDGET)


@requirement("read.cache.result-key", "read.cache.cache-behind-enforcement")
def test_a_ceiling_or_a_zone_applies_on_each_route_after_a_wider_call(cached, listener):
    def client(**grant):
        return listener.client(cached.credential(tables=["*"], templates=["*"], **grant))

    def by_each_route(caller, sql, template, **arguments):
        return [
            caller.query(sql, **arguments).rows,
            caller.call("context.execute_query", id=template, **arguments).rows,
            caller.call(template, **arguments).rows,
        ]

    for _ in range(2):
        for caller, count in ((client(), 2), (client(max_rows=1), 1)):
            assert [len(rows) for rows in by_each_route(caller, TEXTS, "all_notes")] == [count] * 3
        for zone, rows in (
            ("on-prem:hq", [["Ada", "", "high"]]),
            ("private-cloud:eu", [["Ada", "", None]]),
            ("public-cloud:far", []),
        ):
            caller = client(subject={"zone": zone, "on_behalf_of": "user://reader"})
            assert by_each_route(caller, PEOPLE, "all_people") == [rows] * 3


@requirement("read.cache.result-key")
def test_values_that_are_equal_in_some_language_have_results_of_their_own(cached, listener):
    reader = listener.client(cached.caller("reader"))
    sql = "SELECT CAST($v AS VARCHAR) FROM notes WHERE id = 1"
    values = [
        *(("integer", number) for number in (0, 1, -1, -2, 2**53, 2**53 + 1)),
        *(("boolean", truth) for truth in (False, True)),
        *(("float", number) for number in (1.0, 1.5, 1.5000001)),
        *(("string", text) for text in ("1", "a", "A", "a ", "x" * 300 + "a", "x" * 300 + "b")),
        *(("timestamp", f"2024-01-01T00:00:00{end}") for end in ("Z", ".5Z", "+02:00")),
    ]

    for kind, value in values:
        assert starts_afresh(reader, sql, parameters={"v": {"type": kind, "value": value}}), value
    pair = "SELECT $a, $b FROM notes WHERE id = 1"
    for a, b in (("x", "y"), ("y", "x"), ("x", "z"), ("z", "y"), ("xy", ""), ("", "xy")):
        for named in ({"a": a, "b": b}, {"b": a, "a": b}):
            parameters = {name: {"type": "string", "value": v} for name, v in named.items()}

            assert reader.query(pair, parameters=parameters).rows == [[named["a"], named["b"]]]
    for ending in "ab":
        assert reader.query(f"SELECT /* {'x' * 2000} */ '{ending}' FROM notes").rows[0] == [ending]
    for name in ("total", "Total"):
        assert reader.query(f'SELECT count(*) AS "{name}" FROM notes').columns == [name]


@requirement("read.cache.cache-is-opt-in", "read.cache.volatile-bypasses")
def test_what_bars_caching_does_so_from_any_place_in_a_statement(cached, listener):
    reader = listener.client(cached.caller("reader"))
    tables = [
        "WITH other AS (SELECT 1 FROM {}) SELECT count(*) FROM notes, other",
        "SELECT count(*) FROM notes UNION ALL SELECT count(*) FROM {}",
        "SELECT (SELECT count(*) FROM {}) FROM notes",
        "SELECT count(*) FROM notes a, archive b, {} c",
        "SELECT count(*) FROM notes LEFT JOIN {} AS archive ON true",
    ]
    calls = [
        "SELECT CASE WHEN id > 0 THEN 1 ELSE random() END FROM notes",
        "SELECT abs(id), coalesce(id, abs(random())) FROM notes",
        "SELECT id FROM notes WHERE id IN (1, random())",
    ]

    for sql in (*(each.format(table) for each in tables for table in ("plain", "diary")), *calls):
        assert twice(reader, sql) == ["no hit"] * 2, sql


@requirement("read.cache.volatile-bypasses")
@duckdb_dialect
def test_a_volatile_function_is_found_under_each_spelling(cached, listener):
    reader = listener.client(cached.caller("reader"))

    for sql in (
        "SELECT count(*) FROM notes GROUP BY random()",
        "SELECT count(*) FILTER (WHERE random() < 2) FROM notes",
        "SELECT row_number() OVER (PARTITION BY random()) FROM notes",
        "SELECT r FROM notes, (VALUES (random())) AS drawn (r)",
        'SELECT "random"() FROM notes',
        "SELECT main.random() FROM notes",
        "SELECT list_transform([1], lambda x: x + random()) FROM notes",
        "SELECT {'drawn': [random()]} FROM notes",
        "SELECT * REPLACE (random() AS id) FROM notes",
        "SELECT id FROM notes QUALIFY max(random()) OVER () < 2",
        "SELECT id FROM notes LIMIT CAST(random() AS INTEGER) + 5",
    ):
        # A refusal caches nothing either.
        replies = [reader.attempt("context.query", sql=sql, internals=True) for _ in range(2)]
        assert "hit" not in [state_of(each) for each in replies if isinstance(each, Answer)], sql


@requirement("read.cache.hit-identical")
def test_a_cached_answer_equals_the_uncached_one_on_each_route_and_for_each_shape(cached, listener):
    subject = {"zone": "private-cloud:eu", "on_behalf_of": "user://reader"}
    visitor = cached.credential(tables=["*"], templates=["*"], subject=subject)
    big = "CAST(9007199254740993 AS BIGINT), CAST('NaN' AS DOUBLE), DATE '2024-01-01'"

    for message in (
        tool_message("all_people"),
        tool_message("context.execute_query", id="all_people", limit=3),
        tool_message("context.execute_query", id="all_notes", limit=1),
        tool_message("context.query", sql=f"{PEOPLE} WHERE false"),
        tool_message("context.query", sql="SELECT count(*) FROM archive, people"),
        tool_message("context.query", sql=f"SELECT {big} FROM people"),
        tool_message(
            "context.query", sql="SELECT repeat('x', 3000) FROM notes", max_response_bytes=5000
        ),
    ):
        miss, *later = (listener.post(visitor, message) for _ in range(3))

        assert miss.answer.columns
        assert [each.body for each in later] == [miss.body] * 2


@requirement("read.cache.frontier-invalidates")
def test_each_later_commit_and_fold_ends_the_cache_hits_of_each_caller_and_route(worlds):
    sql = "SELECT name, shelf FROM stock"
    world = worlds.own(
        tables={
            name: {"result_cache": "1h", "primary_key": ["name"]} for name in ("stock", "stock2")
        },
        declarations={"query_templates": [{"id": "shelves", "sql": sql}]},
    )
    listener = world.listen(result_cache_bytes=BUDGET)
    first, second = (
        listener.client(world.credential(tables=["*"], templates=["*"], fresh=True))
        for _ in range(2)
    )
    neighbour = "SELECT count(*) FROM stock2"
    was_kept = twice(first, neighbour)[-1] == "hit"

    def assert_fresh(shelf):
        for is_first in (True, False):
            for answer in (
                first.query(sql, internals=True),
                second.call("context.execute_query", id="shelves", internals=True),
            ):
                assert answer.rows == [["bolt", shelf]]
                assert not (is_first and state_of(answer) == "hit")
        assert hits(first, neighbour) or not was_kept

    for shelf in ("low", "top"):
        world.land("stock", [{"name": "bolt", "shelf": shelf}])
        assert_fresh(shelf)
        world.fold("stock")
        assert_fresh(shelf)


@requirement("read.cache.cache-behind-enforcement")
def test_no_cached_result_outlasts_an_erasure_or_a_revocation(worlds):
    sql = "SELECT name FROM guests"
    world = worlds.own(tables={"guests": {"result_cache": "1h", "subject_id": "name"}})
    world.land("guests", [{"name": "ada"}, {"name": "bo"}])
    world.anchor()
    caller = world.credential(tables=["guests"])
    listener = world.listen(result_cache_bytes=BUDGET)
    for _ in range(2):
        assert listener.query(caller, sql).answer.rows == unordered([["ada"], ["bo"]])

    world.erase("ada", ["guests"])
    assert [listener.query(caller, sql).answer.rows for _ in range(2)] == [[["bo"]]] * 2
    world.revoke(caller)
    assert listener.query(caller, sql).status == 401
