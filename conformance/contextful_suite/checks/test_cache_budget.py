"""How much the result cache may hold, and what it gives up first."""

import random

import pytest

from contextful_suite import requirement, shared_world
from contextful_suite.checks.caching import (
    BUDGET,
    TEXTS,
    bulky,
    hits,
    starts_afresh,
    twice,
)

cached = shared_world("cached")


@pytest.fixture
def reader(cached):
    return cached.listen(result_cache_bytes=BUDGET).client(cached.caller("reader"))


@requirement("read.cache.budget")
def test_the_least_recently_used_result_makes_room_in_the_cache(reader, seed):
    # What an entry costs beyond its cells is free, so only the cells are counted.
    size, generator = 8000, random.Random(seed)
    favourite, *others = (bulky(size, generator) for _ in range(2 + BUDGET // size))
    was_kept = twice(reader, favourite)[-1] == "hit"

    for sql in others:
        assert hits(reader, sql) is False
        assert hits(reader, favourite) or not was_kept

    assert hits(reader, others[-1]) or not was_kept
    assert hits(reader, others[1]) is False
    assert hits(reader, others[0]) is False


@requirement("read.cache.budget")
def test_the_cache_budget_still_binds_after_many_evictions(reader, seed):
    size, generator = 8000, random.Random(seed)
    most = BUDGET // size
    statements = [bulky(size, generator) for _ in range(3 * most + most // 2)]
    for sql in statements:
        assert hits(reader, sql) is False

    # The newest go first, since a miss takes the place of another result.
    newest = reversed(statements[-(most + 1) :])
    assert [hits(reader, sql) for sql in newest].count(True) <= most


@requirement("read.cache.budget#2")
def test_nothing_is_cached_without_a_budget(cached):
    assert twice(cached.listener.client(cached.caller("reader")), TEXTS) == ["no hit"] * 2


@requirement("read.cache.budget")
def test_a_result_larger_than_the_cache_budget_is_not_kept(reader, seed):
    assert starts_afresh(reader, TEXTS)

    assert twice(reader, bulky(BUDGET + 2, random.Random(seed))) == ["no hit"] * 2
    # A short statement, whose two rows pass the budget only together and only in bytes.
    assert (
        twice(reader, f"SELECT repeat('\U0001f600', {BUDGET // 7}) || id FROM notes")
        == ["no hit"] * 2
    )
