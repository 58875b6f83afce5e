"""read.retrieve: filtered vector search, in a world whose 5000 nearest rows are someone else's.

The member has more than 4096 rows, so its probe may walk the graph and is judged with latitude.
"""

import random

import pytest

from contextful_suite import needs, requirement, unordered
from contextful_suite.checks.indexed import (
    BLOCK,
    INDEXED,
    VECTOR,
    WINDOW,
    cosine,
    families,
    fillers,
    folded,
    found,
    names,
    reader_of,
    row,
    search,
)

DIMENSION = 16
THRESHOLD = 4096
AXIS = [1] + [0] * (DIMENSION - 1)
MEMBER = "user://member"


def vector(chance, lean):
    return [lean, *(round(chance.uniform(-1, 1), 2) for _ in range(DIMENSION - 1))]


def crowd_world(with_policy):
    chance = random.Random(0)

    def rows(name, count, lean, owner):
        cells = {"owner": owner, "kind": owner}
        return [row(f"{name}-{n}", "text", vector(chance, lean), **cells) for n in range(count)]

    far = rows("far", 4200, 0.5, MEMBER)
    # With the fillers, the lot is one row short of the threshold.
    for each in far[: THRESHOLD - 1 - WINDOW]:
        each["lot"] = 1
    buried = rows("near", 5000, 4, "user://crowd") + far + rows("few", 3, 0.5, "user://loner")
    chance.shuffle(buried)
    window = fillers(owner=MEMBER, kind=MEMBER, lot=1)
    window = [{**each, "embedding": vector(chance, -9)} for each in window]
    table = {
        **INDEXED,
        "columns": {"embedding": f"float32[{DIMENSION}]"},
        # A sparse graph is quick to build, and a walk over it misses some of the nearest rows.
        "indexes": [{**VECTOR, "dim": DIMENSION, "m": 5, "ef_construction": 16}],
        "policy": {
            "rows": {
                "predicate": "owner = subject.on_behalf_of",
                "exception": [
                    {"when": "subject.on_behalf_of = 'user://insider'", "predicate": "true"}
                ],
            }
        },
    }
    unguarded = {key: value for key, value in table.items() if key != "policy"}
    return {
        "tables": {"crowd": table if with_policy else unguarded, "throng": unguarded},
        "steps": [*folded("crowd", buried, window), *folded("throng", far[:1500])],
    }


@pytest.fixture
def crowd(worlds):
    """The graph is costly, so one table serves the checks of filters and those of the policy."""
    return worlds.shared("sidecar-crowd", lambda: crowd_world("policy" in worlds.profiles))


def by_policy(name):
    return name, {}


def by_filter(name):
    return "insider", {"filter": {"owner": f"user://{name}"}}


def by_kinds(name):
    return "insider", {"kinds": [f"user://{name}"]}


each_narrowing = pytest.mark.parametrize(
    "narrowing", [pytest.param(by_policy, marks=needs("policy")), by_filter, by_kinds]
)


def nearest(world, query, count, **cells):
    rows = [each for each in world.rows("crowd") if cells.items() <= each.items()]
    rows.sort(key=lambda each: -cosine(each["embedding"], query))
    return [each["id"] for each in rows[:count]]


@requirement("read.retrieve.filtered-traversal#1,2")
@each_narrowing
def test_a_vector_search_passes_the_refused_rows_and_fills_its_size(crowd, narrowing):
    caller, arguments = narrowing("member")

    answer = search(reader_of(crowd, caller), "crowd", vector=AXIS, limit=10, **arguments)

    assert families(found(reader_of(crowd, "insider"), "crowd", vector=AXIS)) == {"near"}
    assert len(answer.rows) == 10
    assert answer[BLOCK]["candidates"] >= 64
    # The contract promises no recall, so the rows need only be among the nearest tenth.
    assert set(names(answer)) <= set(nearest(crowd, AXIS, 420, owner=MEMBER))


@requirement("read.retrieve.filtered-traversal#1,2")
@each_narrowing
def test_three_distant_rows_are_all_found_behind_thousands_of_near_ones(crowd, narrowing):
    caller, arguments = narrowing("loner")

    ids = found(reader_of(crowd, caller), "crowd", vector=AXIS, limit=3, **arguments)

    assert ids == unordered(["few-0", "few-1", "few-2"])


@requirement("read.retrieve.prescan-admits#1,2")
@needs("policy")
def test_a_policy_and_a_filter_work_together_on_columns_that_no_sidecar_copies(crowd):
    wanted = [f"far-{n}" for n in range(50)] + [f"filler-{n}" for n in range(WINDOW)]
    # The fillers take up the window, and the policy refuses the near rows that the filter names.
    conditions = {"id": [*wanted, "near-0", "near-1"], "lot": 1}
    member = reader_of(crowd, "member")

    for condition in (conditions, {"id": conditions["id"]}):
        ids = found(member, "crowd", vector=AXIS, limit=25, filter=condition)

        assert len(ids) == 25
        assert set(ids) <= set(wanted[:50])


@requirement("read.retrieve.prescan-admits#1,2")
def test_a_filter_alone_works_on_columns_that_no_sidecar_copies(crowd):
    insider = reader_of(crowd, "insider")
    lot = {each["id"] for each in crowd.rows("crowd") if "lot" in each}

    ids = found(insider, "crowd", vector=AXIS, limit=25, filter={"lot": 1, "body": "text"})

    assert len(ids) == 25
    assert set(ids) <= lot


@requirement("read.retrieve.filtered-exact-threshold")
def test_among_4095_rows_the_true_nearest_are_found(crowd, seed):
    assert_true_nearest(crowd, "crowd", seed)


@requirement("read.retrieve.filtered-exact-threshold")
def test_the_true_nearest_are_found_in_a_small_table_whose_every_row_passes_the_filter(crowd, seed):
    assert_true_nearest(crowd, "throng", seed)


def assert_true_nearest(crowd, table, seed):
    chance = random.Random(seed)
    vectors = {each["id"]: each["embedding"] for each in crowd.rows(table) if "lot" in each}

    for name in ("member", "insider") * 3:
        query = vector(chance, 0.5)
        exact = sorted((cosine(each, query) for each in vectors.values()), reverse=True)

        ids = found(reader_of(crowd, name), table, vector=query, limit=25, filter={"lot": 1})

        # Cosines are compared, not ids, since rounding may swap two rows that are as near.
        assert [cosine(vectors[each], query) for each in ids] == pytest.approx(exact[:25], abs=1e-5)
