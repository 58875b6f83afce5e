"""Restrictions on tables that are keyed, folded or empty, and beside other restrictions."""

import re

import pytest

from contextful_suite import EitherCase, advisory, exactly, requirement, shared_world
from contextful_suite.checks.credentials import on_each_transport
from contextful_suite.checks.placement import RESTRICTION, ids, previewable, withheld

layers = shared_world("layers")

CLOUD, EXCLUDED = "public-cloud:acme", "private-cloud:eu"
OBRIEN = "user://o'brien"
PHI = ["cut", "hashed", "pulse", "ranged", "scan", "seen", "shape", "smoker", "story"]
NORTH = {"table": "cases", "value": "north"}


def caller(world, tenant=None, **subject):
    scope = {"tenant": tenant} if tenant else {}
    return world.credential(tables=["*"], templates=["*"], subject=subject, **scope)


def case_readings(reader):
    """The ids in `cases`, by a statement and by both routes to a template."""
    return [
        ids(reader, "cases"),
        reader.call("all_cases").column("id"),
        reader.call("context.execute_query", id="all_cases").column("id"),
    ]


@requirement("authority.filter-rows.exception#1,2", "authority.filter-rows.subject-relation")
def test_callers_that_differ_in_one_member_each_get_their_own_predicate(layers):
    for subject, visible in (
        ({}, [1, 4]),
        ({"on_behalf_of": OBRIEN}, [1, 4, 5, 6]),
        ({"task": "it's"}, [2, 6]),
        ({"task": "it's", "host": "NULL"}, [2, 6, 7]),
        ({"task": "it's", "host": "subject.agent", "agent": "agent://a"}, [2, 6]),
        ({"task": "it's", "host": "kiosk"}, [2, 6]),
        ({"host": "kiosk"}, []),
        ({"host": "kiosk", "agent": "agent://a"}, [3]),
        ({"zone": "on-prem:vault"}, [5, 6, 7]),
    ):
        for reader in on_each_transport(caller(layers, **subject)):
            assert ids(reader, "cases") == visible, subject


@requirement("authority.filter-rows.override", "authority.compose.conjunctive-narrowing#1,2")
def test_no_branch_of_a_predicate_or_an_exception_escapes_the_scope_or_the_zone(layers):
    for subject, visible in (
        ({"on_behalf_of": OBRIEN}, [1, 5]),
        ({"task": "it's", "host": OBRIEN}, [2, 5]),
        ({"zone": "on-prem:vault"}, [5]),
    ):
        assert case_readings(caller(layers, NORTH, **subject)) == [visible] * 3, subject
    assert case_readings(caller(layers, task="it's", host=OBRIEN, zone=EXCLUDED)) == [[]] * 3


@requirement("authority.compose.relation-order")
def test_a_row_policy_sees_a_column_that_the_zone_nulls(layers):
    answer = caller(layers, zone=CLOUD).query("SELECT id, level FROM cases ORDER BY id")

    assert answer.rows == [[1, None], [4, None]]


@requirement("authority.compose.before-the-cut")
def test_hidden_rows_take_no_place_under_any_ceiling_on_any_route(layers):
    subject = {"on_behalf_of": OBRIEN}
    capped = layers.credential(
        tables=["*"], templates=["*"], max_rows=2, tenant=NORTH, subject=subject
    )
    paths = previewable(caller(layers), "cases")
    pages = [caller(layers, **subject).call("context.file", path=p, limit=1) for p in paths]

    assert 6 in [row["id"] for page in pages for row in page.records]
    for answer, rows in (
        (caller(layers, **subject).call("all_cases"), [1, 4, 5, 6]),
        (capped.call("all_cases"), [1, 5]),
        (capped.query("SELECT id FROM cases ORDER BY id DESC"), [5, 1]),
    ):
        assert (answer.column("id"), answer.truncated) == (rows, False)


@requirement("authority.place.excluded-disclosed#1,2", "read.respond.whole-relation-count")
def test_rows_dropped_counts_current_rows_under_the_caller_s_own_predicate_and_no_ceiling(layers):
    path = previewable(caller(layers), "cases")[0]

    for tenant, subject, count in (
        (None, {}, 2),
        (NORTH, {}, 1),
        (None, {"task": "it's", "host": "NULL"}, 3),
        (None, {"host": "kiosk"}, 0),
    ):
        reader = caller(layers, tenant, zone=EXCLUDED, **subject)
        answers = [
            EitherCase(reader, "cases").query("SELECT id FROM CASES c WHERE id = 1", limit=1),
            reader.call("all_cases"),
            reader.call("context.file", path=path),
        ]

        assert [withheld(each)["cases"][:2] for each in answers] == [(True, count)] * 3, subject
    assert withheld(caller(layers, zone=CLOUD).query("SELECT id FROM limited"))["limited"][1] == 3


@requirement("read.respond.restriction-block", "authority.place.envelope")
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 1 FROM treated, unlanded, emptied, cases",
        "SELECT id FROM treated UNION ALL SELECT id FROM cases"
        " UNION ALL SELECT count(*) FROM unlanded, emptied",
        "WITH c AS (SELECT id FROM cases) SELECT (SELECT count(*) FROM treated, emptied) FROM c"
        " WHERE NOT EXISTS (SELECT 1 FROM unlanded)",
    ],
    ids=["join", "union", "nested"],
)
def test_the_zone_block_has_empty_tables_and_masked_health_columns_even_in_a_cut_answer(
    layers, sql
):
    assert withheld(caller(layers, zone=CLOUD).query(sql, limit=1)) == {
        "treated": (False, 0, PHI),
        "cases": (False, 0, ["level"]),
        "unlanded": (True, 0, []),
        "emptied": (True, 0, []),
    }
    assert RESTRICTION not in caller(layers).query(sql, limit=1)


@requirement("read.respond.restriction-block")
def test_the_zone_block_gives_the_session_s_own_zone_and_incognito_flag(layers):
    for subject, expected in (
        ({"zone": None}, ["undeclared", False]),
        ({"zone": "local:device"}, ["local:device", False]),
        ({"zone": "local:device", "incognito": True}, ["local:device", True]),
    ):
        for reader in on_each_transport(caller(layers, **subject)):
            for answer in (reader.query("SELECT id FROM cases"), reader.call("all_cases")):
                block = answer[RESTRICTION]

                assert [block["zone"], block["incognito"]] == exactly(expected)


@requirement(
    "authority.place.excluded-cell",
    "authority.place.protected-floor",
    "authority.compose.relation-order#2",
)
def test_health_data_of_any_type_and_under_any_mask_is_null_in_a_cloud(layers):
    sql = f"SELECT {', '.join(PHI)}, prompt, completion, mrn, ssn, email, phone FROM treated"

    assert None not in caller(layers).query(sql).rows[0]
    assert caller(layers, zone=CLOUD).query(sql).rows == [[None] * len(PHI) + ["hello"] * 6]


@requirement("authority.place.protected-floor")
@advisory("inferred")
def test_a_row_whose_own_class_is_health_data_is_null_in_a_cloud(layers):
    sql = "SELECT text FROM classed WHERE id < 3 ORDER BY id"

    assert caller(layers).query(sql).column("text") == ["a", "br"]
    assert caller(layers, zone=CLOUD).query(sql).column("text")[1] in (None, "")


@requirement("authority.mask.row-class", "authority.mask.row-class-dependency")
def test_each_column_follows_its_own_selector_and_strategies(layers):
    answer = caller(layers).query(
        "SELECT amount, text, other FROM classed WHERE id < 5 ORDER BY id"
    )
    hashed, tokenized, *others = answer.column("other")

    assert [cell or None for cell in answer.column("amount")] == ["40-50", None, None, None]
    assert answer.column("text") == ["a", "br", "", None]
    assert re.fullmatch("[0-9a-f]{32}", hashed)
    assert re.fullmatch("[0-9a-z]{20}", tokenized)
    assert others == ["charli", None]


@requirement("authority.mask.row-class")
@advisory("inferred")
def test_combine_cuts_the_digest_of_each_class_short(worlds):
    by_class = {"email": "hash", "phone": "tokenize"}
    entry = {"class": {"from": "kind"}, "strategies": by_class, "combine": "truncate:4"}
    world = worlds.own(tables={"notes": {"policy": {"columns": {"text": entry}}}})
    world.land("notes", [{"kind": kind, "text": "a long text"} for kind in by_class])

    assert [len(cell) for cell in caller(world).query("SELECT text FROM notes").column("text")] == [
        4,
        4,
    ]


@requirement("authority.mask.row-class-fallback")
def test_a_class_that_resembles_a_listed_one_is_dropped(layers):
    answer = caller(layers).query("SELECT amount, text, other FROM classed WHERE id > 4")

    # The dropped cell of a number that reads as text may be either kind of nothing.
    assert [[amount or None, *rest] for amount, *rest in answer.rows] == [[None, "", ""]] * 3


@requirement("authority.mask.summarize-only")
def test_summarize_only_lifts_no_mask(layers):
    assert caller(layers).query("SELECT brief FROM classed WHERE id = 1").rows == [["sh"]]


@requirement("authority.mask.equality", "authority.mask.aggregates")
def test_a_masked_key_is_searched_and_grouped_as_masked_and_merges_no_rows(layers):
    reader = caller(layers)
    counts = "SELECT count(*), count(DISTINCT code), count(DISTINCT amount) FROM classed"
    search = "SELECT id FROM classed WHERE code = $code"

    assert [int(cell) for cell in reader.query(counts).rows[0]] == [7, 1, 1]
    for code, found in (("a1", 0), ("a5", 0), ("a", 7)):
        parameters = {"code": {"type": "string", "value": code}}
        assert len(reader.query(search, parameters=parameters).rows) == found
        assert len(reader.query(search.replace("$code", f"'{code}'")).rows) == found


@requirement(
    "authority.compose.relation-order",
    "authority.place.excluded-cell",
    "authority.mask.row-class-dependency",
)
def test_keys_partitions_and_selectors_are_hidden_and_still_do_their_work(layers):
    north = {"table": "wards", "value": "north"}
    sql = "SELECT id, ward, turn, text, site, bed, kind FROM wards ORDER BY id"
    rows = [[1, "e", None, "al"], [2, "e", None, "br"], [5, None, None, ""]]
    health = [["north", "a", "mrn"], ["north", "b", "mrn"], ["north", "d", None]]

    assert caller(layers, north).query(sql).rows == [
        a + b for a, b in zip(rows, health, strict=True)
    ]
    assert caller(layers, north, zone=CLOUD).query(sql).rows == [row + [None] * 3 for row in rows]


@requirement("authority.mask.equality", "authority.place.excluded-cell")
def test_a_filter_on_a_hidden_partition_or_key_picks_no_row_by_its_stored_value(layers):
    for term, found in (
        ("ward = 'e'", [1, 2, 3]),
        ("ward <> 'east'", [1, 2, 3]),
        ("ward = 'east'", []),
        ("ward IN ('east', 'entry')", []),
        ("ward > 'e'", []),
        ("site = 'south'", []),
        ("site IS NULL AND bed IS NULL AND turn IS NULL", [1, 2, 3, 5]),
        ("bed = 'a' OR turn = 9", []),
    ):
        answer = caller(layers, zone=CLOUD).query(f"SELECT id FROM wards WHERE {term} ORDER BY id")

        assert answer.column("id") == found, term


@requirement("authority.mask.drop", "authority.mask.aggregates")
def test_a_table_whose_only_column_is_dropped_keeps_its_rows(layers):
    counts = caller(layers).query('SELECT count(*), count("only") FROM blanks')

    assert caller(layers).query('SELECT "only" FROM blanks').rows == [[""]] * 3
    assert [int(cell) for cell in counts.rows[0]] == [3, 3]
