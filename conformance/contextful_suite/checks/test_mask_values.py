"""authority.mask: what a caller sees of a masked column."""

import re
from contextlib import suppress
from operator import itemgetter

from contextful_suite import (
    duckdb_dialect,
    requirement,
    shared_caller,
    shared_world,
    unordered,
)
from contextful_suite.checks.credentials import on_each_transport
from contextful_suite.checks.payloads import listed_paths
from contextful_suite.harness.errors import Blocked

masks = shared_world("masks")
concierge = shared_caller("masks", "concierge")

HASH = re.compile("[0-9a-f]{32}")
TOKEN = re.compile("[a-z0-9]{20}")


def own_cells(row):
    return {name: cell for name, cell in row.items() if not name.startswith("_")}


def cells(reader, column, table="guests"):
    return reader.query(f"SELECT {column} FROM {table} ORDER BY id").column(column)


@requirement("authority.mask.strategies")
def test_truncate_keeps_leading_characters_and_not_bytes(concierge):
    assert cells(concierge, "town") == ["Os", "Ør", "Os", "Å", None]


@requirement("authority.mask.strategies")
def test_bucket_rounds_down_and_makes_a_non_number_null(concierge):
    assert cells(concierge, "age") == ["20", "100", "20", "-5", None]
    assert cells(concierge, "room") == ["30", None, "-10", "40", None]


@requirement("authority.mask.strategies")
def test_range_names_the_multiples_on_either_side(concierge):
    assert cells(concierge, "rating") == ["20-25", "-5-0", "25-30", "-5-0", None]


@requirement("authority.mask.strategies")
def test_digests_replace_values_of_any_type_and_leave_nulls(concierge):
    for column, shape in (("name", HASH), ("floor", HASH), ("photo", HASH), ("badge", TOKEN)):
        first, second, *_, null = cells(concierge, column)

        assert shape.fullmatch(first)
        assert shape.fullmatch(second)
        assert first != second
        assert null is None


@requirement("authority.mask.strategies")
def test_combine_cuts_a_digest_short(concierge):
    rows = concierge.query("SELECT name, email, badge, mobile FROM guests WHERE id < 3").records

    assert len(rows) == 2
    for row in rows:
        assert (row["email"], row["mobile"]) == (row["name"][:5], row["badge"][:4])


@requirement("authority.mask.strategies")
def test_a_class_alone_hides_nothing(concierge):
    assert cells(concierge, "landline") == ["555 0101", "555 0102", None, None, None]


@requirement("authority.mask.drop")
def test_drop_empties_text_even_if_null_and_nulls_the_rest(concierge):
    answer = concierge.query("SELECT remark, debt, vip, taste FROM guests")

    assert answer.rows == [["", None, None, None]] * 5


@requirement("authority.mask.hash-width")
def test_a_hash_is_32_hexadecimal_digits_for_a_value_of_any_length(concierge):
    masked = cells(concierge, "name")[:4]

    assert len(masked) == 4
    assert [cell for cell in masked if not HASH.fullmatch(cell)] == []


@requirement("authority.mask.token-width")
def test_a_token_is_20_letters_and_digits_for_a_value_of_any_length(concierge):
    masked = cells(concierge, "badge")[:4]

    assert len(masked) == 4
    assert [cell for cell in masked if not TOKEN.fullmatch(cell)] == []


@requirement("authority.mask.projected-type#1,2")
def test_a_masked_number_compares_as_text_and_a_dropped_one_as_a_number(concierge):
    as_text = concierge.query("SELECT id FROM guests WHERE age LIKE '1%' OR rating LIKE '25-%'")
    dropped = concierge.query("SELECT coalesce(debt, 7), coalesce(vip, true) FROM guests")

    assert as_text.rows == unordered([[2], [3]])
    assert dropped.rows == unordered([[7, True]] * 5)


@requirement("authority.mask.projected-type")
@duckdb_dialect
def test_only_a_dropped_column_keeps_its_type(concierge):
    expected = dict.fromkeys(("floor", "photo", "badge", "town", "age", "rating"), "VARCHAR")
    expected |= {"remark": "VARCHAR", "debt": "INTEGER", "vip": "BOOLEAN"}
    types = ", ".join(f"typeof({column}) AS {column}" for column in expected)

    assert concierge.query(f"SELECT {types} FROM guests WHERE id = 1").records == [expected]


@requirement("authority.mask.in-place")
def test_a_mask_leaves_names_and_positions_as_they_were(worlds):
    row = {"a": "one", "b": "two", "c": "three", "d": 4, "e": "five"}
    world = worlds.own(
        stamped=["notes.a"],
        tables={"notes": {}},
        steps=[{"land": {"table": "notes", "rows": [row]}}],
    )
    reader = world.credential(tables=["notes"])
    unmasked = reader.query("SELECT * FROM notes").columns

    columns = {"d": {"strategy": "drop"}, "b": {"strategy": "truncate:1"}}
    world.declare({"notes": {"policy": {"columns": columns}}})
    masked = reader.query("SELECT * FROM notes")

    assert masked.columns == unmasked
    assert [masked.records[0][name] for name in row] == ["one", "t", "three", None, "five"]
    assert reader.query("SELECT n.* FROM notes n").columns == unmasked
    assert reader.query("SELECT b, a FROM notes").columns == ["b", "a"]


@requirement("authority.mask.equality")
def test_a_filter_finds_the_digest_and_not_the_stored_value(concierge):
    search = "SELECT id FROM guests WHERE {} = '{}'"

    for column in ("name", "badge"):
        assert concierge.query(search.format(column, "Åsa")).rows == []
        assert concierge.query(search.format(column, cells(concierge, column)[1])).rows == [[2]]
    assert concierge.query("SELECT id FROM guests WHERE town LIKE 'Osl%' OR debt = 40").rows == []


@requirement("authority.mask.equality")
def test_a_join_matches_masked_values(concierge):
    # `story` holds in the clear what `name` holds under a mask.
    join = "SELECT a.id, b.id FROM guests a JOIN guests b ON {} WHERE a.id = 1"

    assert concierge.query(join.format("a.name = b.story")).rows == []
    assert concierge.query(join.format("a.town = b.town")).rows == unordered([[1, 1], [1, 3]])


@requirement("authority.mask.aggregates")
def test_groups_order_and_aggregates_see_masked_values(concierge):
    groups = concierge.query("SELECT town, CAST(count(*) AS INTEGER) FROM guests GROUP BY town")
    order = concierge.query("SELECT id FROM guests WHERE id < 4 ORDER BY age, id")
    extremes = concierge.query("SELECT min(town), max(age), max(debt), max(remark) FROM guests")

    assert groups.rows == unordered([["Os", 2], ["Ør", 1], ["Å", 1], [None, 1]])
    assert order.rows == [[2], [1], [3]]
    assert extremes.rows == [["Os", "20", None, ""]]


@requirement("authority.mask.pseudonymous")
def test_equal_values_have_equal_digests_across_columns_and_tables(concierge):
    join = "SELECT guests.id, stays.id FROM guests JOIN stays ON {}"
    pairs = unordered([[1, 12], [2, 11], [2, 13]])

    assert cells(concierge, "alias")[:2] == cells(concierge, "name")[1::-1]
    assert concierge.query(join.format("name = guest")).rows == pairs
    for name in cells(concierge, "name")[:2]:
        assert re.fullmatch("[0-9a-f]+", name)
    assert concierge.query(join.format("badge = card")).rows == pairs


@requirement("authority.mask.summarize-only")
def test_a_summarize_only_column_reads_as_stored(masks, concierge):
    assert cells(concierge, "story") == [masks.values["story"], "Åsa", None, None, None]


@requirement("authority.mask.row-class")
def test_each_row_is_masked_by_the_strategy_of_its_class(concierge):
    same_name_hashed = cells(concierge, "name")[1]

    assert cells(concierge, "value", "findings")[:3] == ["noo", "4800", same_name_hashed]


@requirement("authority.mask.row-class-selector")
def test_from_and_from_column_mean_the_same(concierge):
    answer = concierge.query("SELECT value, copy FROM findings WHERE id < 3")

    assert answer.rows == unordered([["noo", "noo"], ["4800", "4800"]])


@requirement("authority.mask.row-class-dependency")
def test_the_stored_selector_decides_whatever_the_statement_selects(concierge):
    def first_row(selected):
        return concierge.query(f"SELECT {selected} FROM findings WHERE id = 1").rows

    assert first_row("value") == [["noo"]]
    assert first_row("kind, value") == [["email", "noo"]]
    assert first_row("'mrn' AS kind, value") == [["mrn", "noo"]]
    assert first_row("hidden_kind, covert") == [["", "noo"]]


@requirement("authority.mask.row-class-fallback")
def test_a_row_of_an_unlisted_unknown_or_null_class_is_dropped(concierge):
    listed, _, _, *others = cells(concierge, "value", "findings")

    assert listed == "noo"
    assert others == ["", "", ""]


@requirement("authority.mask.subject-exception")
def test_only_a_subject_who_meets_the_condition_reads_the_stored_value(worlds):
    entry = {"strategy": "truncate:1", "except_when": "subject.agent = 'agent://nurse'"}
    columns = {"town": entry, "street": {"strategy": "truncate:1"}}
    world = worlds.own(
        invented=True,
        tables={"notes": {"policy": {"columns": columns}}},
        steps=[{"land": {"table": "notes", "rows": [{"town": "Oslo", "street": "Storgata"}]}}],
    )

    def seen_by(agent):
        reader = world.credential(tables=["notes"], subject={"agent": agent})
        return reader.query("SELECT town, street FROM notes").rows

    assert seen_by("agent://nurse") == [["Oslo", "S"]]
    assert seen_by("agent://porter") == [["O", "S"]]
    assert seen_by(None) == [["O", "S"]]


@requirement("authority.compose.complete-mediation", "authority.mask.in-place")
def test_a_preview_masks_each_cell_as_a_statement_does(concierge):
    for table in ("guests", "findings"):
        selected = concierge.query(f"SELECT * FROM {table} ORDER BY id").records
        pages = [concierge.call("context.file", path=p) for p in listed_paths(concierge, table)]
        previewed = sorted((row for page in pages for row in page.records), key=itemgetter("id"))

        assert [own_cells(row) for row in previewed] == [own_cells(row) for row in selected]


@requirement("authority.compose.complete-mediation", "authority.mask.pseudonymous")
def test_a_search_masks_each_cell_as_a_statement_does(concierge):
    for table in ("guests", "findings"):
        selected = concierge.query(f"SELECT * FROM {table} ORDER BY id").records
        found = concierge.call("corpus.retrieve", query="", tables=[table]).column("_row")

        assert [own_cells(row) for row in sorted(found, key=itemgetter("id"))] == [
            own_cells(row) for row in selected
        ]


@requirement("authority.mask.pseudonymous", "authority.mask.pepper")
def test_a_digest_is_the_same_for_every_caller_transport_and_side_of_a_fold(worlds):
    columns = {"name": {"strategy": "hash"}, "badge": {"strategy": "tokenize"}}
    world = worlds.own(tables={"guests": {"policy": {"columns": columns}}})
    row = {"name": "Åsa", "badge": "Åsa"}
    world.land("guests", [row])
    world.fold("guests")
    world.land("guests", [row])
    other = world.credential(tables=["guests"], subject={"on_behalf_of": "user://other"})
    callers = [*on_each_transport(world.credential(tables=["*"])), other]

    rows = [r for each in callers for r in each.query("SELECT name, badge FROM guests").rows]

    assert rows == [rows[0]] * 2 * len(callers)


@requirement("authority.mask.strategies")
def test_zero_the_empty_string_and_false_are_masked_as_values(worlds):
    strategies = {"zero": "bucket:5", "none": "range:5", "blank": "truncate:2", "no": "hash"}
    columns = {name: {"strategy": strategy} for name, strategy in strategies.items()}
    world = worlds.own(tables={"edges": {"policy": {"columns": columns}}})
    world.land("edges", [{"zero": 0, "none": 0, "blank": "", "no": False}])

    *plain, digest = (
        world.credential(tables=["*"]).query('SELECT zero, "none", blank, "no" FROM edges').rows[0]
    )

    assert plain == ["0", "0-5", ""]
    assert HASH.fullmatch(digest)


@requirement("authority.mask.strategies", "authority.mask.row-class-dependency")
def test_a_mask_follows_a_column_of_any_name_that_a_later_run_brings(worlds):
    by_row = {"class": {"from": "Kind Of"}, "strategies": {"mrn": "truncate:1"}, "fallback": "drop"}
    columns = {
        "Home Town": {"strategy": "truncate:2"},
        "order": by_row,
        "\u00c5r": {"strategy": "drop"},
    }
    world = worlds.own(tables={"notes": {}})
    world.land("notes", [{"id": 1}])
    world.fold("notes")
    world.land(
        "notes", [{"id": 2, "Home Town": "Oslo", "Kind Of": "mrn", "order": "42", "\u00c5r": "x"}]
    )
    world.declare({"notes": {"policy": {"columns": columns}}})

    answer = world.credential(tables=["*"]).query(
        'SELECT "home town", "order", "\u00c5r" FROM notes ORDER BY id'
    )

    assert answer.rows == [[None, "", ""], ["Os", "4", ""]]


@requirement("authority.mask.strategies")
def test_a_mask_declared_in_other_letter_case_never_shows_the_stored_value(worlds):
    world = worlds.own(tables={"notes": {"policy": {"columns": {"TOWN": {"strategy": "drop"}}}}})

    # A target may instead hold that the column is absent, at any step.
    with suppress(Blocked):
        world.land("notes", [{"town": "Oslo"}])
        reply = world.credential(tables=["*"]).attempt("context.query", sql="SELECT * FROM notes")
        assert "Oslo" not in reply.text
