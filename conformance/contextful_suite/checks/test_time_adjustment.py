"""store.available-time.adjustment-factors, wherever an adjusted table is read."""

from math import prod

from contextful_suite import (
    Answer,
    EitherCase,
    duckdb_dialect,
    requirement,
    shared_caller,
    shared_world,
    unordered,
)
from contextful_suite.checks.table_reads import caching_reader, places

world = shared_world("adjustments")
reader = shared_caller("adjustments", "reader")

CELLS = "id, bid, CAST(lots AS DOUBLE) AS lots"
QUOTES = f"SELECT {CELLS} FROM quotes"
APRIL = "2023-04-01T00:00:00Z"


def adjusted(world, bound, valid=APRIL):
    """The quotes that a bound admits, each multiplied as the clause says."""

    def scale(quote):
        return prod(
            each["factor"]
            for each in world.rows("factors")
            if bound and each["published"] <= bound and each["effective"] > quote["day"]
            if (each["ticker"], each["venue"]) == (quote["ticker"], quote["venue"])
        )

    return unordered(
        [
            [each["id"], each["bid"] and each["bid"] * scale(each), each["lots"] * scale(each)]
            for each in world.rows("quotes")
            if each["published"] <= (bound or APRIL) and each["day"] <= valid
        ]
    )


@requirement("store.available-time.adjustment-factors")
def test_each_factor_of_a_composite_key_counts_at_every_place_in_a_statement(world, reader):
    for table in ("quotes", "revised"):
        for place, sql in places(table, CELLS, "factors").items():
            rows = EitherCase(reader, table).query(sql, available_as_of=APRIL).rows
            assert rows == adjusted(world, APRIL), (table, place)
    for bound in ("2023-01-31T23:59:59.999999Z", "2023-02-01T00:00:00Z"):
        assert reader.query(QUOTES, available_as_of=bound).rows == adjusted(world, bound), bound
    assert reader.query(QUOTES).rows == adjusted(world, None)


@requirement("store.available-time.adjustment-factors")
def test_a_factor_published_as_a_date_ends_counts_only_if_that_date_admits_it(world, reader):
    date = {"available_as_of": "2023-01-31"}

    is_admitted = reader.query("SELECT 1 FROM factors", **date).rows != []

    bound = "2023-02-01T00:00:00Z" if is_admitted else "2023-01-31T00:00:00Z"
    assert reader.query(QUOTES, **date).rows == adjusted(world, bound)


@requirement("store.available-time.adjustment-factors")
def test_a_price_stands_as_it_landed_until_a_first_factor_lands(reader):
    assert reader.query("SELECT bid FROM unsplit", available_as_of=APRIL).rows == [[8]]


@requirement("store.available-time.adjustment-factors")
def test_no_other_bound_turns_the_factors_on_or_off(world, reader):
    sql, january = f"SELECT {CELLS} FROM revised", "2023-01-10T00:00:00Z"
    historian = world.credential(tables=["*"], horizon=APRIL)

    for other in ({"vintage": "first"}, {"as_of": "2030-01-01"}, {"valid_as_of": january}):
        valid = other.get("valid_as_of", APRIL)
        for caller, asked, bound in (
            (reader, {"available_as_of": APRIL}, APRIL),
            (historian, {}, APRIL),
            (reader, {}, None),
        ):
            rows = caller.query(sql, **asked, **other).rows
            assert rows == adjusted(world, bound, valid), (other, asked, bound)
    earlier = historian.query(sql, available_as_of="2023-02-27")
    assert earlier.rows == adjusted(world, "2023-02-27T23:59:59Z")


@requirement("store.available-time.adjustment-factors")
@duckdb_dialect
def test_either_side_of_an_as_of_join_is_adjusted(reader):
    sql = """
        SELECT d.bid, q.bid FROM {0} d ASOF JOIN {0} q
        ON d.ticker = q.ticker AND d.venue = q.venue AND d.published >= q.published
        WHERE d.ticker = 'a' AND d.venue = 'x' AND d.bid IS NOT NULL"""

    for table in ("quotes", "revised"):
        assert reader.query(sql.format(table), available_as_of=APRIL).rows == [[2, 2]] * 2, table
        assert reader.query(sql.format(table)).rows == [[8, 8]] * 2, table


@requirement("store.available-time.adjustment-factors", "run.model.build-horizon")
def test_a_build_reads_adjusted_prices_under_its_bound_and_only_then(world, reader):
    for build, bound in zip(world.builds["copied"], (APRIL, None), strict=True):
        built = reader.query(f"SELECT {CELLS} FROM copied", pin={"copied": build})
        assert built.rows == adjusted(world, bound), bound


@requirement("store.available-time.adjustment-factors")
def test_a_caller_without_the_factor_table_gets_no_unadjusted_price(world, reader):
    reader.query(QUOTES, available_as_of=APRIL)

    reply = world.credential(tables=["quotes"]).attempt(
        "context.query", sql=QUOTES, available_as_of=APRIL
    )

    assert not isinstance(reply, Answer) or reply.rows == adjusted(world, APRIL)


@requirement("store.available-time.adjustment-factors")
def test_a_factor_that_lands_between_two_reads_counts_in_the_second(worlds):
    world = worlds.own("adjustments")
    reader, calls = caching_reader(world), ({}, {"as_of": "2030-01-01"})
    for call in calls * 2:
        reader.query(QUOTES, available_as_of=APRIL, **call)

    world.land("factors", [world.rows("factors")[0] | {"venue": "y", "hash": "f5"}])

    for call in calls:
        assert reader.query(QUOTES, available_as_of=APRIL, **call).rows == adjusted(world, APRIL)
