"""The result cache, seen through `contextful.internals.cache`.

Only a listener takes a budget, so each check starts one. A server need keep no cache, so a binding
check demands misses and right rows, after a repeat that would fill any cache. Advisory checks
demand the hits.
"""

import random
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from contextful_suite import (
    Answer,
    advisory,
    duckdb_dialect,
    query_message,
    requirement,
    shared_world,
    slow,
    unordered,
)
from contextful_suite.checks.caching import (
    BUDGET,
    PEOPLE,
    TEXTS,
    bulky,
    hits,
    starts_afresh,
    state_of,
    twice,
)
from contextful_suite.checks.listening import eventually

cached = shared_world("cached")


@pytest.fixture
def listener(cached):
    return cached.listen(result_cache_bytes=BUDGET)


@pytest.fixture
def reader(cached, listener):
    return listener.client(cached.caller("reader"))


@requirement("read.cache.result-key")
def test_another_statement_parameter_or_ceiling_misses_the_cache(reader):
    by_id = "SELECT text FROM notes WHERE id = $id"

    for number, text in ((1, "first"), (2, "second")):
        parameters = {"id": {"type": "integer", "value": number}}
        assert starts_afresh(reader, by_id, parameters=parameters)
        assert reader.query(by_id, parameters=parameters).cell == text
    assert starts_afresh(reader, TEXTS)
    assert starts_afresh(reader, "SELECT id FROM notes")
    assert starts_afresh(reader, TEXTS, limit=1)
    assert [len(reader.query(TEXTS, limit=limit).rows) for limit in (1, 2)] == [1, 2]
    for limit in (1, 1, 2):
        assert len(reader.call("context.execute_query", id="all_notes", limit=limit).rows) == limit


@requirement("read.cache.result-key", "read.register.bound-arguments")
def test_another_bound_or_vintage_misses_the_cache(worlds):
    world = worlds.shared("vintages")
    reader = world.listen(result_cache_bytes=BUDGET).client(world.caller("reader"))
    sql = "SELECT label FROM gdp WHERE series = 'us'"

    for arguments, labels in (
        ({}, ["q1 final", "q2 advance"]),
        ({"vintage": "first"}, ["q1 advance", "q2 advance"]),
        ({"vintage": "first", "as_of": "2025-01-01T10:05:00Z"}, ["q1 mistyped", "q2 advance"]),
        ({"valid_as_of": "2024-02-01"}, ["q1 final"]),
        ({"valid_as_of": "2023-02-01"}, []),
        ({"available_as_of": "2024-05-01"}, ["q1 advance"]),
        ({"available_as_of": "2024-06-01"}, ["q1 second"]),
    ):
        assert starts_afresh(reader, sql, **arguments), arguments
        assert reader.query(sql, **arguments).column("label") == unordered(labels)


@requirement("read.cache.result-key")
@duckdb_dialect
@advisory("this project")
def test_another_maximum_age_has_a_result_of_its_own(worlds):
    world = worlds.shared("vintages")
    reader = world.listen(result_cache_bytes=BUDGET).client(world.caller("reader"))
    sql = (
        "SELECT label FROM (SELECT 'us' AS series, TIMESTAMPTZ '2030-01-01' AS asked) d "
        "ASOF JOIN gdp g ON d.series = g.series AND d.asked >= g.published_at"
    )

    for age, count in (("9000d", 1), ("9000d", 1), ("1d", 0), ("9000d", 1)):
        assert len(reader.query(sql, max_age={"gdp": age}).rows) == count


@requirement("read.cache.result-key")
def test_another_token_subject_grant_zone_or_incognito_state_misses_the_cache(cached, listener):
    parent = cached.credential(tables=["*"])
    callers = [
        parent,
        cached.credential(tables=["*"], fresh=True),
        cached.credential(tables=["*"], subject={"on_behalf_of": "user://other"}),
        cached.credential(tables=["*"], subject={"zone": "on-prem:lab"}),
        # A child may share its parent's token id, so that only the narrowing tells them apart.
        cached.attenuate(parent, tables=["notes"]),
        cached.attenuate(parent, incognito=True),
    ]

    for number, who in enumerate(callers):
        assert starts_afresh(listener.client(who), TEXTS), number


@requirement("read.cache.result-key")
@advisory("upstream code")
def test_asking_for_internals_does_not_change_the_cache_key(reader):
    reader.query(TEXTS)

    assert hits(reader, TEXTS) is True
    assert "contextful.internals" not in reader.query(TEXTS)


@requirement("read.cache.cache-is-opt-in")
def test_a_result_is_cached_only_if_every_touched_table_opts_in_and_none_is_private(reader):
    assert starts_afresh(reader, "SELECT count(*) FROM notes")

    for source in (
        "plain",
        "diary",
        "notes, plain",
        "plain, notes",
        "notes, diary",
        "diary, notes",
    ):
        assert twice(reader, f"SELECT count(*) FROM {source}") == ["no hit"] * 2
    for template in ("plain_count", "diary_count") * 2:
        assert state_of(reader.call("context.execute_query", id=template, internals=True)) != "hit"
    for table in ("plain", "diary", "plain__requests", "diary__requests"):
        assert twice(reader, f"{TEXTS} WHERE NOT EXISTS (SELECT 1 FROM {table})") == ["no hit"] * 2


@requirement("read.cache.cache-is-opt-in#2")
@slow
def test_a_cached_result_expires_with_its_shortest_lifetime(reader, deadline_seconds):
    # The brief table is named first and last, and sorts before one neighbour and after the other.
    sources = ("notes, brief", "brief, notes", "archive, brief")
    statements = [f"SELECT count(*) FROM {source}" for source in sources]
    for sql in statements:
        twice(reader, sql)

    # Polling shows too that a hit does not renew the lifetime.
    def have_all_missed():
        statements[:] = [sql for sql in statements if hits(reader, sql)]
        return not statements

    eventually(deadline_seconds + 1, "a miss after one second", have_all_missed)


@requirement("read.cache.cache-is-opt-in")
@advisory("upstream code")
def test_only_queries_and_templates_over_lasting_rows_are_cached(reader):
    def states(tool, **arguments):
        return [state_of(reader.call(tool, internals=True, **arguments)) for _ in range(2)]

    assert states("context.execute_query", id="all_notes") == ["miss", "hit"]
    assert states("context.query", sql="SELECT 1") == [None, None]
    assert states("context.query", sql="SELECT count(*) FROM expiring") == [None, None]
    assert states("context.describe", table="notes") == [None, None]


@requirement("read.cache.cache-behind-enforcement")
def test_a_cached_result_is_masked_and_reaches_no_narrower_caller(cached, listener, reader):
    def client(tables=("*",), **subject):
        return listener.client(cached.credential(tables=list(tables), subject=subject))

    assert starts_afresh(reader, PEOPLE)

    for _ in range(2):
        assert reader.query(PEOPLE).rows == [["Ada", "", "high"]]
        assert client(on_behalf_of="user://other").query(PEOPLE).rows == [["Bo", "", "low"]]
        assert client(zone="private-cloud:eu").query(PEOPLE).rows == [["Ada", "", None]]
        assert client(zone="public-cloud:far").query(PEOPLE).rows == []
        assert client(["notes"]).refusal(PEOPLE).identifier == "EnforceUnknownRelation"
    assert (
        reader.refusal(PEOPLE, zone="public-cloud:far").identifier == "EnforceZoneAssertionWidens"
    )


@requirement("read.cache.cache-behind-enforcement")
def test_a_template_s_cached_result_does_not_admit_its_sql(cached, listener):
    clerk = listener.client(cached.credential(tables=["plain"], templates=["all_notes"]))

    for _ in range(2):
        assert clerk.call("all_notes").rows == unordered([["first"], ["second"]])

    assert clerk.refusal(TEXTS).identifier == "EnforceUnknownRelation"


@requirement("read.cache.volatile-bypasses")
def test_a_statement_that_calls_a_volatile_function_is_never_cached(reader):
    draws = {reader.query("SELECT max(random()) FROM notes").cell for _ in range(2)}

    assert len(draws) == 2
    assert starts_afresh(reader, "SELECT abs(id) FROM notes")

    for sql in (
        "SELECT random() FROM notes",
        "SELECT now() FROM notes",
        "SELECT CURRENT_TIMESTAMP FROM notes",
        "SELECT current_date FROM notes",
        "SELECT CAST(LOCALTIMESTAMP AS VARCHAR) FROM notes",
        "SELECT CAST(LOCALTIME AS VARCHAR) FROM notes",
        "SELECT CAST(CURRENT_TIME AS VARCHAR) FROM notes",
        "SELECT 1 FROM notes a JOIN notes b ON random() < 2",
        "SELECT count(*) FROM notes HAVING max(random()) < 2",
        "SELECT max(random()) OVER () FROM notes",
        f"{TEXTS} WHERE id > (SELECT abs(RANDOM()))",
        f"{TEXTS} ORDER BY random()",
        "WITH drawn AS (SELECT random() AS r) SELECT text FROM notes, drawn WHERE r < 2",
        f"{TEXTS} UNION ALL SELECT CAST(now() AS VARCHAR)",
    ):
        assert twice(reader, sql) == ["no hit"] * 2
    for _ in range(2):
        lucky = reader.call("context.execute_query", id="lucky_note", internals=True)
        assert state_of(lucky) != "hit"


@requirement("read.cache.volatile-bypasses")
@duckdb_dialect
def test_a_macro_over_a_volatile_function_is_never_cached(reader):
    assert starts_afresh(reader, "SELECT nullif(id, 1) FROM notes")

    # Which macros exist depends on the engine's version, and a refusal caches nothing either.
    bare = (
        "pg_postmaster_start_time pg_conf_load_time transaction_timestamp today uuid uuidv4 uuidv7"
    )
    bare += " gen_random_uuid get_current_time get_current_timestamp current_localtimestamp"
    bare += " current_localtime"
    for call in (
        "ago(INTERVAL 1 DAY)",
        "age(TIMESTAMP '2020-01-01')",
        *(f"{name}()" for name in bare.split()),
    ):
        for _ in range(2):
            reply = reader.attempt("context.query", sql=f"SELECT {call} FROM notes", internals=True)
            assert not isinstance(reply, Answer) or state_of(reply) != "hit"


def changing_world(worlds):
    world = worlds.own(tables={name: {"result_cache": "1h"} for name in ("notes", "tags")})
    world.land("notes", [{"text": "first"}])
    listener = world.listen(result_cache_bytes=BUDGET)
    return world, listener, listener.client(world.credential(tables=["*"]))


@requirement("read.cache.frontier-invalidates#1,2", "read.cache.result-key")
def test_a_run_or_a_fold_ends_the_cache_hits_of_its_own_table_only(worlds):
    world, _, reader = changing_world(worlds)
    both = [["first"], ["second"]]
    counts = [
        "SELECT CAST(count(*) AS INTEGER) FROM notes, tags",
        "SELECT CAST(count(*) AS INTEGER) FROM tags WHERE EXISTS (SELECT 1 FROM notes)",
    ]
    for sql in counts * 2:
        assert reader.query(sql).cell == 0
    was_kept = twice(reader, TEXTS)[-1] == "hit"

    world.land("tags", [{"tag": "red"}])
    assert hits(reader, TEXTS) or not was_kept
    assert [reader.query(sql).cell for sql in counts * 2] == [1, 1, 1, 1]

    world.land("tags", [])
    assert starts_afresh(reader, counts[0])

    world.land("notes", [{"text": "second"}])
    assert [reader.query(sql).cell for sql in counts] == [2, 1]
    assert starts_afresh(reader, TEXTS)
    assert reader.query(TEXTS).rows == unordered(both)

    was_kept = twice(reader, "SELECT tag FROM tags")[-1] == "hit"
    with ThreadPoolExecutor(1) as background:
        folding = background.submit(world.fold, "notes")
        while not wait([folding], timeout=0.01).done:
            assert reader.query("SELECT text FROM notes ORDER BY text").rows == both
        folding.result()
    assert hits(reader, "SELECT tag FROM tags") or not was_kept
    assert starts_afresh(reader, TEXTS)
    assert reader.query(TEXTS).rows == unordered(both)


@requirement("read.cache.frontier-invalidates")
def test_a_longer_ledger_ends_the_cache_hits_of_its_relation(worlds):
    world, _, reader = changing_world(worlds)
    requests = "SELECT request_id FROM notes__requests"
    for _ in range(2):
        assert reader.query(requests).rows == []

    world.land("notes", [{"text": "second"}], requests=[{"request_id": "q1"}])

    assert hits(reader, requests) is False
    assert reader.query(requests).rows == [["q1"]]
    world.land("notes", [], requests=[{"request_id": "q2"}])
    assert reader.query(requests).rows == unordered([["q1"], ["q2"]])


@requirement("read.cache.result-key")
def test_no_cached_result_outlasts_its_epoch(worlds):
    world, listener, reader = changing_world(worlds)
    assert starts_afresh(reader, TEXTS)

    world.raise_epoch()
    renewed = listener.client(world.credential(tables=["*"], fresh=True))

    assert reader.refusal(TEXTS).identifier == "AuthorityRevoked"
    assert starts_afresh(renewed, TEXTS)


@requirement("read.cache.hit-identical")
def test_a_cached_answer_equals_the_uncached_one_byte_for_byte(cached, listener):
    visitor = cached.credential(tables=["*"], subject={"zone": "private-cloud:eu"})
    cut = "SELECT text, id / 3, _ingested_at, count(*) OVER (), NULL FROM notes ORDER BY id"
    cells = "CAST(id AS DOUBLE), 1e21, 1e-7, 1.50, '\u00e9\"\U0001f600', false, id AS a, text AS a"
    awkward = f"SELECT {cells} FROM notes ORDER BY id"

    for who, sql, limit, block in (
        (visitor, PEOPLE, 5, "restriction"),
        (cached.caller("reader"), cut, 1, "truncation"),
        (cached.caller("reader"), awkward, 1, "truncation"),
        (visitor, TEXTS, 5, "restriction"),
    ):
        message = query_message(sql, limit=limit)
        miss, hit = (listener.post(who, message) for _ in range(2))

        assert f"contextful.{block}" in miss.answer
        assert hit.body == miss.body
        assert block == "restriction" or len(hit.answer.rows) == limit


@requirement("read.cache.hit-identical#2")
def test_internals_report_a_cache_miss_and_then_a_hit(reader):
    miss, hit = (reader.query(TEXTS, internals=True) for _ in range(2))

    assert (state_of(miss), state_of(hit)) in [("miss", "hit"), ("miss", "miss"), (None, None)]
    assert hit.rows == miss.rows


@requirement("read.cache.hit-identical")
@advisory("upstream code")
def test_the_repeat_of_a_statement_that_may_be_cached_is_a_hit(cached, listener, reader, seed):
    visitor = listener.client(cached.credential(tables=["*"], subject={"zone": "private-cloud:eu"}))
    one = {"id": {"type": "integer", "value": 1}}

    assert [state_of(reader.query(TEXTS, internals=True)) for _ in range(2)] == ["miss", "hit"]
    assert twice(visitor, PEOPLE) == ["no hit", "hit"]
    assert twice(reader, TEXTS, limit=1) == ["no hit", "hit"]
    assert twice(reader, f"{TEXTS} WHERE id = $id", parameters=one) == ["no hit", "hit"]
    assert twice(reader, "SELECT abs(id), nullif(id, 1) FROM notes, archive") == ["no hit", "hit"]
    assert twice(reader, bulky(8000, random.Random(seed))) == ["no hit", "hit"]


@requirement("read.cache.result-key")
def test_callers_of_one_listener_never_get_each_other_s_rows(cached, listener):
    def client(table, **more):
        return listener.client(cached.credential(tables=[table], templates=["all_people"], **more))

    people = [
        (client("people", subject={"on_behalf_of": "user://reader"}), "Ada"),
        (client("people", subject={"on_behalf_of": "user://other"}), "Bo"),
    ]
    guests = [
        (client("visits", tenant={"table": "visits", "value": site}), name)
        for site, name in (("east", "Eve"), ("west", "Wim"))
    ]

    for caller, name in people * 2:
        assert caller.query(PEOPLE).column("name") == [name]
        assert caller.call("all_people").column("name") == [name]
        assert caller.call("context.execute_query", id="all_people").column("name") == [name]
    for caller, name in guests * 2:
        assert caller.query("SELECT guest FROM visits").rows == [[name]]


@requirement("read.cache.result-key")
def test_statements_and_values_that_nearly_match_have_results_of_their_own(reader):
    echo = "SELECT {} FROM notes WHERE id = 1".format

    for text in ("a b", "A b", "a  b", "a b ", "a b -- c", ""):
        assert reader.query(echo(f"'{text}'")).cell == text
    for kind, value, text in (("integer", 1, "1"), ("boolean", True, "true"), ("string", "", "")):
        parameters = {"v": {"type": kind, "value": value}}
        assert reader.query(echo("CAST($v AS VARCHAR)"), parameters=parameters).cell == text
    for a, b in (("x", "y"), ("y", "x"), ("xy", "")):
        parameters = {"a": {"type": "string", "value": a}, "b": {"type": "string", "value": b}}
        assert reader.query(echo("$a, $b"), parameters=parameters).rows == [[a, b]]
    for number, text in ((1, "first"), (2, "second")):
        by_id = reader.call("context.execute_query", id="note_by_id", arguments={"id": number})
        assert (by_id.cell, reader.call("note_by_id", id=number).cell) == (text, text)


@requirement("read.cache.cache-behind-enforcement")
def test_a_cached_result_neither_passes_nor_keeps_a_byte_ceiling(reader):
    sql = "SELECT repeat('x', 3000) FROM notes"

    for ceiling, count in ((5000, 1), (50_000, 2), (50_000, 2), (5000, 1)):
        assert len(reader.query(sql, max_response_bytes=ceiling).rows) == count


@requirement("read.cache.cache-behind-enforcement")
def test_a_template_s_cached_result_reaches_no_caller_without_the_template(
    cached, listener, reader
):
    outsider = listener.client(cached.credential(tables=["plain"]))

    for _ in range(2):
        assert len(reader.call("context.execute_query", id="all_notes").rows) == 2

    outsider.call_refusal("context.execute_query", id="all_notes")
    outsider.call_refusal("all_notes")
