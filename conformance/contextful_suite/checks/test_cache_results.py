"""The result cache, seen through `contextful.internals.cache`.

Only a listener takes a budget, so each check starts one. A statement that must not hit is shown
beside one that does, so that no check passes for want of a cache.
"""

import random
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from contextful_suite import (
    Answer,
    advisory,
    duckdb_dialect,
    idle,
    query_message,
    requirement,
    shared_world,
    slow,
    unordered,
)
from contextful_suite.checks.listening import eventually

cached = shared_world("cached")

BUDGET = 100_000
TEXTS = "SELECT text FROM notes"
PEOPLE = "SELECT name, phone, pay FROM people"


@pytest.fixture
def listener(cached):
    return cached.listen(result_cache_bytes=BUDGET)


@pytest.fixture
def reader(cached, listener):
    return listener.client(cached.caller("reader"))


def state_of(answer):
    return answer["contextful.internals"].get("cache")


def hits(client, sql, **arguments):
    return state_of(client.query(sql, internals=True, **arguments)) == "hit"


def twice(client, sql, **arguments):
    return [hits(client, sql, **arguments) for _ in range(2)]


@requirement("read.cache.result-key")
def test_another_statement_parameter_or_ceiling_misses(reader):
    by_id = "SELECT text FROM notes WHERE id = $id"

    for number, text in ((1, "first"), (2, "second")):
        parameters = {"id": {"type": "integer", "value": number}}
        assert twice(reader, by_id, parameters=parameters) == [False, True]
        assert reader.query(by_id, parameters=parameters).cell == text
    assert twice(reader, TEXTS) == [False, True]
    assert twice(reader, "SELECT id FROM notes") == [False, True]
    assert twice(reader, TEXTS, limit=1) == [False, True]
    assert [len(reader.query(TEXTS, limit=limit).rows) for limit in (1, 2)] == [1, 2]


@requirement("read.cache.result-key", "read.register.bound-arguments")
def test_another_bound_or_vintage_misses(worlds):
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
        assert twice(reader, sql, **arguments) == [False, True], arguments
        assert reader.query(sql, **arguments).column("label") == unordered(labels)


@requirement("read.cache.result-key")
def test_another_token_subject_grant_zone_or_incognito_state_misses(cached, listener):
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

    assert [twice(listener.client(who), TEXTS) for who in callers] == [[False, True]] * len(callers)


@requirement("read.cache.result-key")
@advisory("upstream code")
def test_asking_for_internals_does_not_change_the_key(reader):
    reader.query(TEXTS)

    assert hits(reader, TEXTS) is True
    assert "contextful.internals" not in reader.query(TEXTS)


@requirement("read.cache.cache-is-opt-in")
def test_every_touched_table_must_opt_in_and_none_be_private(reader):
    assert twice(reader, "SELECT count(*) FROM notes") == [False, True]

    for source in ("plain", "diary", "notes, plain", "plain, notes", "notes, diary"):
        assert twice(reader, f"SELECT count(*) FROM {source}") == [False, False]
    assert twice(reader, f"{TEXTS} WHERE NOT EXISTS (SELECT 1 FROM plain)") == [False, False]


@requirement("read.cache.cache-is-opt-in")
@slow
@idle
def test_a_result_expires_with_its_shortest_lifetime(reader, deadline_seconds):
    both = "SELECT count(*) FROM notes, brief"
    assert twice(reader, TEXTS) == [False, True]

    eventually(deadline_seconds, "a hit", lambda: hits(reader, both))
    eventually(deadline_seconds + 1, "a miss after one second", lambda: not hits(reader, both))

    assert hits(reader, TEXTS) is True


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

    assert twice(reader, PEOPLE) == [False, True]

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
def test_a_statement_that_calls_a_volatile_function_never_hits(reader):
    draws = {reader.query("SELECT max(random()) FROM notes").cell for _ in range(2)}

    assert len(draws) == 2
    assert twice(reader, "SELECT abs(id) FROM notes") == [False, True]

    for sql in (
        "SELECT random() FROM notes",
        "SELECT now() FROM notes",
        "SELECT CURRENT_TIMESTAMP FROM notes",
        "SELECT current_date FROM notes",
        f"{TEXTS} WHERE id > (SELECT abs(RANDOM()))",
    ):
        assert twice(reader, sql) == [False, False]
    for _ in range(2):
        lucky = reader.call("context.execute_query", id="lucky_note", internals=True)
        assert state_of(lucky) != "hit"


@requirement("read.cache.volatile-bypasses")
@duckdb_dialect
def test_a_macro_over_a_volatile_function_never_hits(reader):
    assert twice(reader, "SELECT nullif(id, 1) FROM notes") == [False, True]

    # Which macros exist depends on the engine's version, and a refusal caches nothing either.
    bare = (
        "pg_postmaster_start_time pg_conf_load_time transaction_timestamp today uuid uuidv4 uuidv7"
    )
    bare += " gen_random_uuid get_current_time get_current_timestamp current_localtimestamp"
    for call in ("ago(INTERVAL 1 DAY)", *(f"{name}()" for name in bare.split())):
        for _ in range(2):
            reply = reader.attempt("context.query", sql=f"SELECT {call} FROM notes", internals=True)
            assert not isinstance(reply, Answer) or state_of(reply) != "hit"


def changing_world(worlds):
    world = worlds.own(tables={name: {"result_cache": "1h"} for name in ("notes", "tags")})
    world.land("notes", [{"text": "first"}])
    listener = world.listen(result_cache_bytes=BUDGET)
    return world, listener, listener.client(world.credential(tables=["*"]))


@requirement("read.cache.frontier-invalidates", "read.cache.result-key")
def test_a_run_or_a_fold_ends_the_hits_of_its_own_table_only(worlds):
    world, _, reader = changing_world(worlds)
    both = [["first"], ["second"]]
    assert twice(reader, TEXTS) == [False, True]

    world.land("tags", [{"tag": "red"}])
    assert hits(reader, TEXTS) is True

    world.land("notes", [{"text": "second"}])
    assert twice(reader, TEXTS) == [False, True]
    assert reader.query(TEXTS).rows == unordered(both)

    with ThreadPoolExecutor(1) as background:
        folding = background.submit(world.fold, "notes")
        while not wait([folding], timeout=0.01).done:
            assert reader.query("SELECT text FROM notes ORDER BY text").rows == both
        folding.result()
    assert twice(reader, TEXTS) == [False, True]
    assert reader.query(TEXTS).rows == unordered(both)


@requirement("read.cache.frontier-invalidates")
def test_a_longer_ledger_ends_the_hits_of_its_relation(worlds):
    world, _, reader = changing_world(worlds)
    requests = "SELECT request_id FROM notes__requests"
    for _ in range(2):
        assert reader.query(requests).rows == []

    world.land("notes", [{"text": "second"}], requests=[{"request_id": "q1"}])

    assert hits(reader, requests) is False
    assert reader.query(requests).rows == [["q1"]]


@requirement("read.cache.result-key")
def test_no_result_outlasts_its_epoch(worlds):
    world, listener, reader = changing_world(worlds)
    assert twice(reader, TEXTS) == [False, True]

    world.raise_epoch()
    renewed = listener.client(world.credential(tables=["*"], fresh=True))

    assert reader.refusal(TEXTS).identifier == "AuthorityRevoked"
    assert twice(renewed, TEXTS) == [False, True]


def bulky(size, generator):
    return f"SELECT '{generator.randbytes(size // 2).hex()}' AS filler FROM notes WHERE id = 1"


@requirement("read.cache.budget")
def test_the_least_recently_used_result_makes_room(reader, seed):
    # What an entry costs beyond its cells is free, so only the cells are counted.
    size, generator = 8000, random.Random(seed)
    favourite, *others = (bulky(size, generator) for _ in range(2 + BUDGET // size))
    assert hits(reader, favourite) is False

    for sql in others:
        assert hits(reader, sql) is False
        assert hits(reader, favourite) is True

    assert reader.query(others[-1]).rows != []
    assert hits(reader, others[-1]) is True
    assert hits(reader, others[1]) is False
    assert hits(reader, others[0]) is False


@requirement("read.cache.budget")
def test_the_budget_still_binds_after_many_evictions(reader, seed):
    size, generator = 8000, random.Random(seed)
    most = BUDGET // size
    statements = [bulky(size, generator) for _ in range(3 * most + most // 2)]
    for sql in statements:
        assert hits(reader, sql) is False

    # The newest go first, since a miss takes the place of another result.
    newest = reversed(statements[-(most + 1) :])
    assert 1 <= [hits(reader, sql) for sql in newest].count(True) <= most


@requirement("read.cache.budget")
def test_nothing_is_cached_without_a_budget(cached):
    assert twice(cached.listener.client(cached.caller("reader")), TEXTS) == [False, False]


@requirement("read.cache.budget")
def test_a_result_larger_than_the_budget_is_not_kept(reader, seed):
    assert twice(reader, TEXTS) == [False, True]

    assert twice(reader, bulky(BUDGET + 2, random.Random(seed))) == [False, False]


@requirement("read.cache.hit-identical")
def test_a_hit_is_its_miss_byte_for_byte(cached, listener):
    visitor = cached.credential(tables=["*"], subject={"zone": "private-cloud:eu"})
    cut = "SELECT text, id / 3, _ingested_at FROM notes ORDER BY id"

    for who, sql, limit, block in (
        (visitor, PEOPLE, 5, "restriction"),
        (cached.caller("reader"), cut, 1, "truncation"),
    ):
        message = query_message(sql, limit=limit)
        miss, hit = (listener.post(who, message) for _ in range(2))

        assert f"contextful.{block}" in miss.answer
        assert hit.body == miss.body
        assert block == "restriction" or len(hit.answer.rows) == limit
        assert twice(listener.client(who), sql, limit=limit)[-1] is True


@requirement("read.cache.hit-identical")
def test_internals_say_miss_and_then_hit(reader):
    miss, hit = (reader.query(TEXTS, internals=True) for _ in range(2))

    assert (state_of(miss), state_of(hit)) == ("miss", "hit")
    assert hit.rows == miss.rows
