"""read.as-of-join: each driving row gets the figure that was known at its own instant.

`figures` is a vintage table, and `releases` holds the same rows without a key. Of the first, a join
may be offered only each figure's latest release, so a superseded one may match or may not.
"""

import pytest

from contextful_suite import (
    Answer,
    EitherCase,
    advisory,
    duckdb_dialect,
    requirement,
    shared_caller,
    shared_world,
    unordered,
)

pytestmark = duckdb_dialect

world = shared_world("as-of-join")
analyst = shared_caller("as-of-join", "analyst")

ON = "ON d.series = f.series AND d.decided >= f.published"
SECOND = "ON d.series = s.series AND d.decided >= s.published"
BUILT = "SELECT id, value FROM matched_figures"


each_table = pytest.mark.parametrize("table", ["releases", "figures"])


def superseded(world, table):
    """What a row may match whose instant falls between a release and its restatement."""
    return [world.values["first"], *[None] * table.endswith("figures")]


def join(right="figures f", on=ON):
    return f"SELECT d.id, f.value FROM decisions d ASOF LEFT JOIN {right} {on}"


def matches(caller, sql=None, **arguments):
    return dict(caller.query(sql or join(), **arguments).rows)


@requirement("read.as-of-join.per-row-bound")
@each_table
def test_each_row_matches_the_latest_release_of_its_key_not_after_it(world, analyst, table):
    found = matches(analyst, join(f"{table} f"))

    assert [found[id] for id in (1, 4, 5, 6, 7)] == [None, world.values["restated"], 3, 4, 9]
    assert found[2] in superseded(world, table)
    assert found[3] in superseded(world, table)


@requirement("read.as-of-join.per-row-bound")
def test_a_key_in_another_case_a_null_key_and_a_null_instant_match_nothing(analyst):
    found = matches(analyst, join("releases f"))
    inner = analyst.query(join("releases f").replace("LEFT ", ""))

    assert (found[8], found[9], found[10]) == (None, None, None)
    assert inner.column("id") == unordered([2, 3, 4, 5, 6, 7])


@requirement("read.as-of-join.per-row-bound")
def test_an_as_of_join_matches_a_table_without_valid_time_by_availability(analyst):
    found = matches(analyst, join("ticks f"))

    assert [found[id] for id in (2, 3, 4, 5)] == [None, 1, 2, 3]


@requirement("read.as-of-join.not-valid-time#1,2")
@each_table
def test_a_restatement_never_reaches_back_to_its_period(world, analyst, table):
    found = matches(analyst, join(f"{table} f"))

    assert world.values["restated"] not in (found[1], found[2], found[3])
    assert 4 not in [found[id] for id in range(1, 6)]
    assert found[6] == 4


@requirement("read.as-of-join.not-valid-time")
@advisory("this project")
@pytest.mark.parametrize(
    "sql",
    [
        join(on="ON d.series = f.series AND d.decided >= f.period"),
        join("(SELECT series, value, period AS published FROM figures) f"),
        f"WITH c AS (SELECT series, value, period AS published FROM figures) {join('c f')}",
        join("figures f (series, published, released)"),
        "SELECT id, value FROM (SELECT id, series, decided AS period FROM decisions) "
        "ASOF LEFT JOIN figures USING (series, period)",
    ],
)
def test_a_match_on_valid_time_is_refused_or_sees_nothing_ahead(world, analyst, sql):
    reply = analyst.attempt("context.query", sql=sql)

    if isinstance(reply, Answer):
        assert dict(reply.rows)[1] is None
        assert dict(reply.rows)[3] != world.values["restated"]


@requirement("read.as-of-join.every-vintage")
def test_rows_on_either_side_of_a_restatement_match_different_releases(world, analyst):
    found = matches(analyst)

    assert (found[3], found[4]) == (world.values["first"], world.values["restated"])


@requirement("read.as-of-join.every-vintage")
def test_an_as_of_join_offers_every_vintage_wherever_it_stands(world, analyst):
    both = "SELECT d.id, f.value FROM decisions d ASOF LEFT JOIN {} ASOF LEFT JOIN {}"
    places = {
        "first of two": analyst.query(both.format(f"figures f {ON}", f"ticks s {SECOND}")),
        "second of two": analyst.query(both.format(f"ticks s {SECOND}", f"figures f {ON}")),
        "subquery": analyst.query(f"SELECT * FROM ({join()}) AS joined"),
        "CTE": analyst.query(f"WITH joined AS ({join()}) SELECT * FROM joined"),
        "template": analyst.call("all_matches"),
        "template by id": analyst.call("context.execute_query", id="all_matches"),
    }

    for place, answer in places.items():
        found = dict(answer.rows)
        assert (found[3], found[4]) == (world.values["first"], world.values["restated"]), place


@requirement("read.as-of-join.every-vintage")
@pytest.mark.parametrize(
    "sql",
    [
        join(on="ON f.published <= d.decided AND f.series = d.series"),
        join('"FIGURES"', ON.replace("f.", "figures.")).replace("f.value", "value"),
        f"SELECT * FROM ({join()}) WHERE (SELECT count(*) FROM figures) = 4",
        "SELECT id, value FROM (SELECT id, series, decided AS published FROM decisions) "
        "ASOF JOIN figures USING (series, published);",
    ],
    ids=["reversed", "no alias", "beside a plain read", "using"],
)
def test_every_spelling_of_an_as_of_join_offers_every_vintage(world, analyst, sql):
    assert matches(analyst, sql)[3] == world.values["first"]


@requirement("read.as-of-join.every-vintage")
def test_a_template_s_as_of_join_matches_by_availability(world, analyst):
    assert analyst.call("known_at", decided="2023-04-15T00:00:00Z").cell == world.values["first"]


@requirement("read.as-of-join.every-vintage")
def test_a_hidden_or_later_restatement_leaves_the_earlier_release_on_offer(world, analyst):
    assert matches(analyst, available_as_of="2023-06-30T00:00:00Z")[3] == world.values["first"]
    assert matches(analyst, join("guarded_figures f"))[4] == world.values["first"]


@requirement("read.as-of-join.max-age")
def test_a_match_that_is_too_old_is_none_and_no_earlier_release_stands_in(world, analyst):
    # Row 3 lies 104 days after its period began, and row 4 195. Row 6 selects the 2020 period.
    sql, aged = join("releases f"), {"max_age": {"releases": "140d"}}
    found = matches(analyst, sql, **aged)
    inner = analyst.query(sql.replace("LEFT ", ""), **aged)

    assert [found[id] for id in (3, 4, 5, 6)] == [world.values["first"], None, 3, None]
    assert inner.column("id") == unordered([2, 3, 5])
    assert matches(analyst, sql, max_age={"releases": "104d"})[3] == world.values["first"]
    assert matches(analyst, sql, max_age={"releases": "103d"})[3] is None


@requirement("read.as-of-join.composes-with-restriction#1,2")
@each_table
def test_a_hidden_release_is_not_matched_and_displaces_no_other(world, analyst, table):
    right = f"guarded_{table} f"
    sql = f"SELECT f.value, f.author FROM decisions d ASOF JOIN {right} {ON} WHERE d.id = "

    for id, series, value in ((4, "gdp", world.values["first"]), (7, "jobs", 6)):
        ordinary = analyst.query(f"SELECT value FROM {right} WHERE series = '{series}'").rows

        # In a vintage table, the hidden release may have superseded the other before the join.
        lawful = [[[value, ""]], *[[]] * (table == "figures" and not ordinary)]
        assert analyst.query(f"{sql}{id}").rows in lawful, series


@requirement("read.as-of-join.composes-with-restriction#2")
@each_table
def test_a_release_hidden_by_a_bound_displaces_no_other(world, analyst, table):
    # Row 5 would match the period that begins in July.
    driving = "(SELECT 5 AS id, 'gdp' AS series, TIMESTAMPTZ '2023-10-01T00:00:00Z' AS decided) d"
    sql = join(f"{table} f").replace("decisions d", driving)

    assert matches(analyst, sql) == {5: 3}
    assert matches(analyst, sql, valid_as_of="2023-06-30") == {5: world.values["restated"]}


@requirement("read.as-of-join.horizon-caps-row")
@each_table
def test_a_bound_caps_the_instant_of_every_later_row(world, analyst, table):
    sql = join(f"{table} f")
    found = matches(analyst, sql, available_as_of="2023-06-30T00:00:00Z")

    assert found[1] is None
    assert [found[id] for id in (4, 5, 6)] == [world.values["restated"]] * 3
    assert found[3] in superseded(world, table)
    for bound, release in (("06-01T00:00:00", "restated"), ("05-31T23:59:59.999999", "first")):
        assert matches(analyst, sql, available_as_of=f"2023-{bound}Z")[6] == world.values[release]


@requirement("read.as-of-join.horizon-caps-row")
@each_table
def test_a_join_is_offered_what_a_date_admits_be_it_nothing_or_a_release_at_its_end(analyst, table):
    latest = f"SELECT value FROM {table} WHERE series = 'gdp' ORDER BY published DESC LIMIT 1"

    for date in ("2023-01-31", "2023-02-28", "2023-05-31"):
        known = analyst.query(latest, available_as_of=date).column("value") or [None]
        found = matches(analyst, join(f"{table} f"), available_as_of=date)
        assert [found[id] for id in (4, 5, 6)] == list(known) * 3, date


@requirement("read.as-of-join.join-undeclared#1,2")
@pytest.mark.parametrize("bound", [{}, {"available_as_of": "2023-12-01T00:00:00Z"}])
def test_the_right_table_of_an_as_of_join_must_declare_availability(analyst, bound):
    sql = "SELECT 1 FROM decisions d {} undated u ON d.series = u.series AND d.decided >= u.noted"

    plain = analyst.query(sql.format("JOIN"))
    refusal = analyst.refusal(sql.format("ASOF JOIN"), **bound)

    assert len(plain.rows) == 6
    assert refusal.identifier == "StoreAvailableTimeUndeclared"
    assert "undated" in refusal.text


@requirement("read.as-of-join.join-undeclared")
def test_an_undeclared_right_table_is_refused_wherever_the_join_stands(analyst):
    undated = "ASOF LEFT JOIN undated u ON d.series = u.series AND d.decided >= u.noted"
    dated = f"ASOF LEFT JOIN figures f {ON}"
    analyst.query(f"SELECT 1 FROM decisions d {dated} {undated.removeprefix('ASOF ')}")

    for sql in (
        f"SELECT 1 FROM decisions d {undated} {dated}",
        f"SELECT 1 FROM decisions d {dated} {undated}",
        f"SELECT * FROM (SELECT d.id FROM decisions d {undated}) AS joined",
        f"WITH joined AS (SELECT d.id FROM decisions d {undated}) SELECT * FROM joined",
    ):
        refusal = analyst.refusal(sql)
        assert refusal.identifier == "StoreAvailableTimeUndeclared", sql
        assert "undated" in refusal.text


def spellings(table):
    """The one join to `table`, written and placed in each way."""
    plain, first = join(f"{table} f"), f"ticks s {SECOND} ASOF LEFT JOIN"
    return {
        "reversed": join(f"{table} f", "ON f.published <= d.decided AND f.series = d.series"),
        "no alias": join(table.upper()).replace("f.", f"{table}."),
        "unqualified": join(f"{table} f", "ON d.series = f.series AND decided >= published"),
        "computed": join(f"{table} f", ON.replace("d.decided", "d.decided + INTERVAL 0 DAY")),
        "driven by a CTE": "WITH undated AS (SELECT * FROM decisions) "
        + plain.replace("decisions", "undated"),
        "second of two": join(f"{first} {table} f"),
        "joined twice": join(f"{table} s ON d.decided >= s.published ASOF LEFT JOIN {table} f"),
        "subquery": f"SELECT * FROM ({plain}) AS joined",
        "CTE": f"WITH joined AS ({plain}) SELECT * FROM joined",
        "both arms": f"{plain} WHERE d.id < 5 UNION ALL {plain} WHERE d.id >= 5",
        "using": "SELECT id, value FROM (SELECT id, series, decided AS published FROM decisions) "
        f"ASOF LEFT JOIN {table} USING (series, published)",
    }


def at_each_instant(world):
    """What each decision matches when every release is on offer."""
    first, restated = world.values["first"], world.values["restated"]
    return dict(enumerate([None, first, first, restated, 3, 4, 9, None, None, None], start=1))


@requirement("read.as-of-join.per-row-bound", "read.as-of-join.not-valid-time")
@each_table
def test_every_spelling_and_place_of_an_as_of_join_matches_by_availability(world, analyst, table):
    expected = at_each_instant(world)

    for spelling, sql in spellings(table).items():
        rows = EitherCase(analyst, table).query(sql).rows
        assert sorted(id for id, _ in rows) == list(expected), spelling
        for id, value in rows:
            lawful = superseded(world, table) if id in (2, 3) else [expected[id]]
            assert value in lawful, (spelling, id)


@requirement("read.as-of-join.per-row-bound", "read.as-of-join.not-valid-time")
def test_a_template_and_a_build_match_by_availability(world, analyst):
    expected = at_each_instant(world)

    assert matches(analyst, "SELECT id, value FROM matched_releases") == expected
    for found in (dict(analyst.call("all_matches").rows), matches(analyst, BUILT)):
        assert {found[2], found[3]} <= set(superseded(world, "figures"))
        assert found | {2: None, 3: None} == expected | {2: None, 3: None}


@requirement("read.as-of-join.every-vintage")
def test_a_build_offers_its_join_every_vintage(world, analyst):
    assert matches(analyst, BUILT) == at_each_instant(world)


@requirement("read.as-of-join.horizon-caps-row", "run.model.build-horizon")
@each_table
def test_a_builds_bound_caps_its_join(world, analyst, table):
    model = f"matched_{table}"

    found = matches(analyst, f"SELECT id, value FROM {model}", pin={model: world.builds[model][0]})

    assert [found[id] for id in range(1, 8)] == [None, *[world.values["first"]] * 5, 9]


@requirement("read.as-of-join.horizon-caps-row")
def test_a_date_or_a_horizon_caps_every_spelling_of_an_as_of_join(world, analyst):
    historian = world.credential(tables=["*"], templates=["*"], horizon="2023-05-31T23:59:59Z")
    capped = at_each_instant(world) | dict.fromkeys((4, 5, 6), world.values["first"])

    for table, caller, bound in (
        ("releases", historian, {}),
        ("figures", analyst, {"available_as_of": "2023-05-30"}),
    ):
        for spelling, sql in spellings(table).items():
            assert matches(EitherCase(caller, table), sql, **bound) == capped, (table, spelling)
        assert dict(caller.call("all_matches", **bound).rows) == capped


@requirement("read.as-of-join.join-undeclared")
def test_an_as_of_join_refuses_an_empty_or_built_table_without_availability(
    analyst,
):
    sql = "SELECT 1 FROM decisions d ASOF JOIN {} u ON u.{} <= d.decided"
    analyst.query(sql.format("ticks", "published"))
    analyst.query("SELECT 1 FROM undated d ASOF JOIN ticks periodic ON noted >= periodic.published")

    for table, text in (
        ("unlanded", sql.format("unlanded", "_ingested_at")),
        ("periodic", sql.format("periodic", "period")),
        ("matched_releases", sql.format("matched_releases", "_ingested_at")),
        ("undated", sql.format("UNDATED", "noted")),
        ("undated", "SELECT 1 FROM undated d ASOF JOIN undated u USING (series, noted)"),
        ("undated", "SELECT 1 FROM ticks d ASOF JOIN undated ticks ON d.published >= ticks.noted"),
        ("undated", f"SELECT 1 UNION ALL {sql.format('undated', 'noted')}"),
        ("undated", f"SELECT 1 WHERE EXISTS ({sql.format('undated', 'noted')})"),
    ):
        refusal = EitherCase(analyst, table).refusal(text)
        assert refusal.identifier == "StoreAvailableTimeUndeclared", text
        assert table in refusal.text.lower()
