"""store.reconcile: one schema over files that were written with many."""

import json
import shutil
from contextlib import suppress

import pytest

from contextful_suite import (
    advisory,
    duckdb_dialect,
    exactly,
    requirement,
    same_instant,
    shared_caller,
)
from contextful_suite.checks.payloads import listed_paths
from contextful_suite.checks.store_files import files, ids, landing_or_fold_refusal, run_folder
from contextful_suite.checks.table_reads import described_columns
from contextful_suite.harness.errors import Blocked

reader = shared_caller("evolving", "reader")
nested = shared_caller("nested", "reader")

VARIANT_FIELDS = ("str", "int", "double", "bool", "bytes")
STATES = ("", "_over_a_snapshot", "_folded")
reordered = pytest.mark.parametrize("table", ["reordered", "reordered_folded"])
widened = pytest.mark.parametrize("table", [f"widened{state}" for state in STATES])
growing = pytest.mark.parametrize("table", [f"growing{state}" for state in STATES])


def producer_columns(answer):
    return sorted(name for name in answer.columns if not name.startswith("_"))


def refused(cli, rows, **types):
    return cli.refusal(*cli.landing("notes", rows, types=types))


@requirement("store.reconcile.explicit-file-list#1,2")
def test_only_the_parts_that_manifests_name_are_listed_in_order_and_read(cli):
    cli.declare({"notes": {}})
    for run in ("b", "c", "a"):
        cli.land("notes", [{"id": run}], run=run)
    before = files(cli, "notes")

    node = run_folder(cli, "notes", "a")
    for folder in (node, *node.parents[:4]):
        shutil.copy(cli.store / before[0], folder / "part-00007.parquet")

    assert before == sorted(before)
    assert files(cli, "notes") == before
    assert ids(cli, "notes") == ["a", "b", "c"]


@requirement("store.reconcile.union-by-name")
@reordered
def test_columns_meet_by_name_and_read_null_where_a_run_lacks_them(reader, table):
    answer = reader.query(f"SELECT id, city, river, bridge FROM {table} ORDER BY id")

    assert answer.rows == [
        ["a", "Oslo", "Aker", None],
        ["b", None, "Seine", "Neuf"],
        ["c", None, None, None],
    ]


@requirement("store.reconcile.additive")
@reordered
def test_a_column_stays_when_later_runs_leave_it_out(reader, table):
    columns = reader.query(f"SELECT * FROM {table}").columns

    assert {"id", "city", "river", "bridge"} <= set(columns)
    assert {"id", "city", "river", "bridge"} <= described_columns(reader, table)


@requirement("store.reconcile.additive#2", "store.bound-time.as-of")
@reordered
def test_a_column_exists_under_a_bound_from_before_it_landed(reader, table):
    sql = f"SELECT id, bridge FROM {table}"

    assert reader.query(sql, as_of="2024-01-01T01:30:00Z").rows == [["a", None]]
    assert reader.query(sql, as_of="2023-01-01").rows == []
    assert "bridge" in described_columns(reader, table, as_of="2024-01-01T01:30:00Z")


@requirement("store.reconcile.no-invented-column#1,2")
def test_a_column_that_never_landed_does_not_exist(reader):
    answer = reader.query("SELECT * FROM reordered")

    reader.query("SELECT id FROM reordered")
    # The last is a column of another table.
    for name in ("tunnel", "cit", "city2", "rising"):
        reader.refusal(f"SELECT {name} FROM reordered")
        reader.refusal(f"SELECT id FROM reordered WHERE {name} IS NULL")

    assert answer.rows != []
    assert set(producer_columns(answer)) <= {"id", "city", "river", "bridge"}


@requirement("store.reconcile.no-invented-column#2")
def test_a_hint_makes_no_column(worlds):
    visitor = worlds.shared("library").caller("visitor")

    assert producer_columns(visitor.query("SELECT * FROM books")) == ["id", "shelf", "title"]
    visitor.refusal("SELECT isbn FROM books")


@requirement("store.reconcile.lattice")
def test_a_preview_of_an_earlier_run_has_the_promoted_type(reader):
    replies = [reader.attempt("context.file", path=p) for p in listed_paths(reader, "widened")]

    rising = {row["rising"] for reply in replies for row in getattr(reply, "records", ())}

    assert rising == {None, 2.0, 2.5}


@requirement("store.reconcile.lattice")
@widened
def test_integers_and_floats_meet_as_floats_in_either_order(reader, table):
    answer = reader.query(f"SELECT rising, falling FROM {table} WHERE id IN ('a', 'd') ORDER BY id")

    assert answer.rows == [[2.0, 0.5], [2.5, 3.0]]
    together = reader.query(f"SELECT together FROM {table} WHERE id IN ('b', 'c') ORDER BY id")
    assert together.rows == [[1.0], [1.5]]


@requirement("store.reconcile.lattice")
@widened
def test_an_all_null_column_takes_the_type_that_lands_later(reader, table):
    answer = reader.query(f"SELECT late, early FROM {table} WHERE id IN ('a', 'd') ORDER BY id")

    assert answer.column("late") == exactly([None, True])
    assert answer.column("early") == exactly([False, None])


@requirement("store.reconcile.lattice")
@widened
def test_json_absorbs_text(reader, table):
    def cell(column, row):
        return reader.query(
            f"SELECT CAST({column} AS VARCHAR) FROM {table} WHERE id = '{row}'"
        ).cell

    # Text that lands in a column of JSON, before or after, may or may not gain its quotes.
    assert {cell("mixed", "a"), cell("loose", "d")} <= {"plain", '"plain"'}
    assert json.loads(cell("mixed", "d")) == {"depth": 1}
    assert json.loads(cell("loose", "a")) == {"depth": 2}


@requirement("store.reconcile.lattice#2")
def test_types_without_a_rule_of_promotion_are_not_promoted(worlds):
    stored = {"small": 7, "flag": True, "share": 0.5, "seen": "2024-05-01T12:00:00Z"}
    others = {"small": 2**40, "flag": 2, "share": "half", "seen": "noon"}
    world = worlds.own(tables={"notes": {}})
    world.land("notes", [stored], types={"small": "int32", "seen": "timestamp"})
    caller = world.credential(tables=["notes"])

    def state():
        return caller.query("SELECT * FROM notes").records, caller.describe("notes")["columns"]

    before = state()
    for column, value in others.items():
        with suppress(Blocked):
            world.land("notes", [{column: value}])
    rows, columns = state()

    assert exactly(before[0][0]) in rows
    assert columns == before[1]


@requirement("store.reconcile.float-loss#1,2")
@widened
def test_promoted_integers_are_exact_up_to_two_to_the_53rd(reader, table):
    answer = reader.query(f"SELECT large FROM {table} ORDER BY id")

    assert answer.column("large") == [2.0**53, 1 - 2.0**53, 2.0**53, 2.0**54 + 4, 0.5]


@requirement("store.reconcile.incompatible#1,2")
def test_a_run_of_another_type_is_refused_whole(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"id": "a", "amount": 1}])

    refusal = refused(cli, [{"id": "b", "added": "x", "amount": "one"}])
    answer = cli.query("SELECT * FROM notes")

    assert "StoreSchemaIncompatible" in refusal.identifiers
    assert "amount" in refusal.stderr
    assert answer.column("id") == ["a"]
    assert producer_columns(answer) == ["amount", "id"]


@requirement("store.reconcile.incompatible")
def test_two_types_within_one_batch_are_refused(cli):
    cli.declare({"notes": {}})

    for first, second in ((1, "one"), (True, 1)):
        refusal = refused(cli, [{"amount": first}, {"amount": second}])
        assert "StoreSchemaIncompatible" in refusal.identifiers

    cli.land("notes", [{"amount": 1}, {"amount": None}, {"amount": 2}])


@requirement("store.reconcile.incompatible")
@advisory("upstream code")
def test_the_refusal_of_a_type_conflict_names_both_types(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"amount": 1}])

    message = refused(cli, [{"amount": "one"}]).stderr.lower()

    assert "int64" in message
    assert "utf8" in message


@requirement("store.reconcile.key-widening")
def test_a_key_column_is_never_promoted_to_a_float(cli):
    cli.declare({"notes": {"primary_key": ["id"]}})
    cli.land("notes", [{"id": 1, "amount": 1}])
    cli.land("notes", [{"id": 2, "amount": 2.5}])

    refusal = landing_or_fold_refusal(cli, "notes", [{"id": 2.5, "amount": 1}])

    assert "StoreKeyWidened" in refusal.identifiers


@requirement("store.reconcile.binary-and-vector#1,2")
def test_a_stored_width_element_type_or_dimension_cannot_change(cli):
    cli.declare({"notes": {}})
    types = {"digest": "binary(2)", "point": "float32[2]"}
    cli.land("notes", [{"digest": "AQI=", "point": [1, 2]}], types=types)

    wider = refused(cli, [{"digest": "AQID"}], digest="binary(3)")
    longer = refused(cli, [{"point": [1, 2, 3]}], point="float32[3]")
    halved = refused(cli, [{"point": [1, 2]}], point="float16[2]")
    cli.land("notes", [{"digest": "AwQ=", "point": [3, 4]}], types=types)

    assert "StoreSchemaIncompatible" in wider.identifiers
    assert "StoreSchemaIncompatible" in longer.identifiers
    assert "StoreSchemaIncompatible" in halved.identifiers


@requirement("store.reconcile.typed-landing")
@duckdb_dialect
def test_a_type_comes_from_the_flag_then_the_declaration_then_the_value(cli):
    cli.declare({"notes": {"columns": {"declared": "timestamp", "flagged": "utf8"}}})
    instant = "2024-05-01T14:00:00+02:00"
    row = {"declared": instant, "flagged": instant, "untyped": instant, "small": 7}

    cli.land("notes", [row], types={"flagged": "timestamp", "small": "INT32"})

    answer = cli.query("SELECT declared, flagged, untyped, typeof(small) FROM notes")
    typed = cli.query("SELECT typeof(declared), typeof(flagged) FROM notes")
    assert answer.rows == [[same_instant(instant), same_instant(instant), instant, "INTEGER"]]
    assert [kind[:9] for kind in typed.rows[0]] == ["TIMESTAMP"] * 2


@requirement("store.reconcile.typed-landing#2")
@pytest.mark.parametrize(
    ("kind", "fitting", "misfits"),
    [
        ("int32", 2**31 - 1, [2**31]),
        ("timestamp", "2024-05-01T12:00:00Z", ["noon", "2300-01-01T00:00:00Z"]),
        ("binary(2)", "AQI=", ["AQID", "not base64"]),
        ("float32[2]", [1, 2.5], [[1, 2, 3], [1, None]]),
        ("struct<city: utf8>", {"city": "Oslo"}, [{"city": "Oslo", "river": "Aker"}]),
    ],
    ids=["int32", "timestamp", "binary", "vector", "struct"],
)
def test_a_value_that_does_not_fit_its_type_fails_the_batch(cli, kind, fitting, misfits):
    cli.declare({"notes": {"columns": {"value": kind}}})

    for misfit in misfits:
        refused(cli, [{"value": fitting}, {"value": misfit}])

    cli.land("notes", [{"value": fitting}])


@requirement("store.reconcile.stored-type")
def test_stored_binary_vector_and_nested_types_carry_over(cli):
    cli.declare({"notes": {}})
    row = {"digest": "AQI=", "point": [0.5, 2.0], "tags": ["red"]}
    cli.land(
        "notes", [row], types={"digest": "binary", "point": "float32[2]", "tags": "list<utf8>"}
    )

    cli.land("notes", [row])

    assert cli.query("SELECT digest, point, tags FROM notes").records == [row, row]


@requirement("store.reconcile.stored-type#2")
def test_a_stored_timestamp_has_to_be_typed_again(cli):
    cli.declare({"notes": {}})
    row = {"seen_at": "2024-05-01T12:00:00Z", "small": 7}
    types = {"seen_at": "timestamp", "small": "int32"}
    cli.land("notes", [row], types=types)

    for column, value in row.items():
        assert "StoreSchemaIncompatible" in refused(cli, [{column: value}]).identifiers, column

    cli.land("notes", [row], types=types)


@requirement("store.reconcile.half-width")
@duckdb_dialect
def test_vectors_of_either_width_read_as_float_arrays_and_bytes_as_blobs(worlds):
    columns = {"half": "float16[2]", "whole": "float32[3]", "digest": "binary(2)"}
    world = worlds.own(tables={"points": {"columns": columns}})
    world.land("points", [{"half": [0.5, -2], "whole": [1, 2049, 0.25], "digest": "AQI="}])
    caller = world.credential(tables=["points"])

    def types_and_values():
        types = caller.query("SELECT typeof(half), typeof(whole), typeof(digest) FROM points")
        values = caller.query("SELECT half, whole, octet_length(digest)::INTEGER FROM points")
        return types.rows + values.rows

    landed = types_and_values()
    world.fold("points")

    assert landed == [["FLOAT[2]", "FLOAT[3]", "BLOB"], [[0.5, -2], [1, 2049, 0.25], 2]]
    assert types_and_values() == landed
    world.land("points", [{"half": [0.5, -2], "whole": [1, 2049, 0.25], "digest": "AQI="}])
    assert types_and_values()[1:3] == landed


@requirement("store.reconcile.nested-lattice")
@growing
def test_a_struct_gains_fields_that_earlier_rows_read_as_null(nested, table):
    assert nested.query(f"SELECT place FROM {table} ORDER BY id").column("place") == [
        {"city": "Oslo", "river": None},
        {"city": "Paris", "river": "Seine"},
    ]


@requirement("store.reconcile.nested-lattice")
@growing
def test_list_items_and_map_values_are_promoted_like_columns(nested, table):
    answer = nested.query(f"SELECT sizes, rates FROM {table} ORDER BY id")

    assert answer.rows == [[[1.0], {"day": 2.0}], [[1.5], {"day": 2.5}]]


@requirement("store.reconcile.nested-lattice")
def test_members_merge_by_name_at_any_depth_and_a_null_container_stays_null(nested):
    answer = nested.query("SELECT stops, trip, hubs, grid FROM deep ORDER BY id")

    assert answer.rows == exactly(
        [
            [
                [{"city": "Oslo", "size": 1, "open": None}, None],
                {"start": {"city": "Oslo", "code": "OSL", "river": None}, "legs": [2]},
                {"north": {"size": 3, "open": None}, "none": None},
                [[4, None], []],
            ],
            [[], {"start": None, "legs": None}, {}, None],
            [None] * 4,
            [
                [{"city": "Paris", "size": 0.5, "open": False}],
                {"start": {"city": "Paris", "code": None, "river": "Seine"}, "legs": [1.5]},
                {"south": {"size": 2.5, "open": True}},
                [[3.5]],
            ],
        ]
    )


@requirement("store.reconcile.additive", "store.reconcile.lattice", "store.reserve.row-seq")
def test_the_last_rows_of_a_large_run_count_like_the_first(worlds):
    rows = [{"n": n, "share": 1, "late": None, "text": "x" * 400} for n in range(3000)]
    rows[-3]["share"], rows[-2]["late"], rows[-1]["added"] = 0.5, False, "last"
    world = worlds.own(tables={"notes": {}})
    world.land("notes", rows)

    answer = world.credential(tables=["notes"]).query(
        "SELECT share, late, added FROM notes WHERE n = _row_seq AND n > 2996 ORDER BY n"
    )

    assert answer.rows == exactly([[0.5, None, None], [1, False, None], [1, None, "last"]])


@requirement("store.reconcile.nested-landing")
def test_typed_lists_structs_and_maps_read_as_containers(nested):
    answer = nested.query("SELECT tags, place, labels FROM shapes")

    assert answer.rows == exactly(
        [[["red", "blue"], {"city": "Oslo", "open": True}, {"tier": "gold"}]]
    )


@requirement("store.reconcile.nested-landing#1,2")
def test_empty_repeated_and_awkward_members_land_unchanged(nested):
    [row] = nested.query("SELECT * FROM awkward").records

    assert row["words"] == ["", "null", None, 'a "b" \\ é', "7", "7"]
    assert row["sizes"] == {"a.b": "0", "a/b": "-1", "": "9007199254740993", "*": None, "A.B": "2"}
    assert [row["spot"]["open"], row["spot"]["mark"]] == exactly([False, ""])
    assert row["spot"]["at"] == same_instant("2023-04-30T22:30:00Z")
    assert [json.loads(row[name]) for name in ("none", "blank")] == [[], {}]


@requirement("store.reconcile.nested-landing#2")
def test_an_untyped_object_lands_as_json_text(nested):
    text = nested.query("SELECT CAST(loose AS VARCHAR) FROM shapes").cell

    assert json.loads(text) == {"sizes": [1, 2]}
    assert json.loads(nested.query("SELECT bare FROM shapes").cell) == [1, 2]


@requirement("store.reconcile.variant")
def test_a_variant_keeps_each_scalar_in_the_field_of_its_kind(worlds):
    world = worlds.own(tables={"readings": {"columns": {"reading": "variant"}}})
    scalars = ["high", 7, 2.5, True, {"kind": "bytes", "bytes": "AQI="}, "", "7", 0, False]
    scalars += [-(2**53) - 1, -0.5, "true"]
    world.land("readings", [{"n": n, "reading": scalar} for n, scalar in enumerate(scalars)])
    unset = dict.fromkeys(VARIANT_FIELDS)

    caller, sql = world.credential(tables=["readings"]), "SELECT reading FROM readings ORDER BY n"

    answer = caller.query(sql)
    world.fold("readings")

    assert caller.query(sql).rows == exactly(answer.rows)
    assert answer.column("reading") == exactly(
        [
            {**unset, "kind": "str", "str": "high"},
            {**unset, "kind": "int", "int": "7"},
            {**unset, "kind": "double", "double": 2.5},
            {**unset, "kind": "bool", "bool": True},
            {**unset, "kind": "bytes", "bytes": "AQI="},
            {**unset, "kind": "str", "str": ""},
            {**unset, "kind": "str", "str": "7"},
            {**unset, "kind": "int", "int": "0"},
            {**unset, "kind": "bool", "bool": False},
            {**unset, "kind": "int", "int": "-9007199254740993"},
            {**unset, "kind": "double", "double": -0.5},
            {**unset, "kind": "str", "str": "true"},
        ]
    )


@requirement("store.reconcile.variant#2")
def test_a_variant_with_two_values_is_refused(cli):
    cli.declare({"notes": {"columns": {"reading": "variant"}}})
    cli.land("notes", [{"reading": {"kind": "int", "int": 7}}])

    refusal = refused(cli, [{"reading": {"kind": "int", "int": 7, "str": "seven"}}])

    assert "StoreSchemaIncompatible" in refusal.identifiers


@requirement("store.reconcile.first-sight")
def test_the_first_landing_creates_an_undeclared_table(cli):
    cli.declare()

    cli.land("fresh", [{"id": "a", "open": True, "share": 0.5}])

    assert cli.query("SELECT id, open, share FROM fresh").rows == exactly([["a", True, 0.5]])


@requirement("store.reconcile.fold-never-narrows")
def test_a_fold_keeps_a_column_that_only_a_superseded_row_had(reader):
    assert reader.query("SELECT id, note, dropped FROM narrowed").rows == [["a", "second", None]]
    assert "dropped" in described_columns(reader, "narrowed")


@requirement("store.reconcile.fold-never-narrows")
def test_a_fold_keeps_a_struct_field_that_only_a_superseded_row_had(nested):
    assert nested.query("SELECT place FROM superseded").cell == {"city": "Bergen", "river": None}
