"""store.reconcile: one schema over files that were written with many."""

import json
import shutil

import pytest

from contextful_suite import advisory, duckdb_dialect, exactly, requirement, shared_caller
from contextful_suite.checks.store_files import files, ids, landing_or_fold_refusal, run_folder

reader = shared_caller("evolving", "reader")
nested = shared_caller("nested", "reader")

VARIANT_FIELDS = ("str", "int", "double", "bool", "bytes")


def producer_columns(answer):
    return sorted(name for name in answer.columns if not name.startswith("_"))


def refused(cli, rows, **types):
    return cli.refusal(*cli.landing("notes", rows, types=types))


@requirement("store.reconcile.explicit-file-list")
def test_only_the_parts_that_manifests_name_are_listed_in_order_and_read(cli):
    cli.declare({"notes": {}})
    for run in ("b", "c", "a"):
        cli.land("notes", [{"id": run}], run=run)
    before = files(cli, "notes")

    shutil.copy(cli.store / before[0], run_folder(cli, "notes", "a") / "part-00007.parquet")

    assert before == sorted(before)
    assert files(cli, "notes") == before
    assert ids(cli, "notes") == ["a", "b", "c"]


@requirement("store.reconcile.union-by-name")
def test_columns_meet_by_name_and_read_null_where_a_run_lacks_them(reader):
    answer = reader.query("SELECT id, city, river, bridge FROM reordered ORDER BY id")

    assert answer.rows == [
        ["a", "Oslo", "Aker", None],
        ["b", None, "Seine", "Neuf"],
        ["c", None, None, None],
    ]


@requirement("store.reconcile.additive")
def test_a_column_stays_when_later_runs_leave_it_out(reader):
    columns = reader.query("SELECT * FROM reordered").columns

    assert {"id", "city", "river", "bridge"} <= set(columns)


@requirement("store.reconcile.additive", "store.bound-time.as-of")
def test_a_column_exists_under_a_bound_from_before_it_landed(reader):
    sql = "SELECT id, bridge FROM reordered"

    assert reader.query(sql, as_of="2024-01-01T01:30:00Z").rows == [["a", None]]
    assert reader.query(sql, as_of="2023-01-01").rows == []


@requirement("store.reconcile.no-invented-column")
def test_a_column_that_never_landed_does_not_exist(reader):
    answer = reader.query("SELECT * FROM reordered")

    reader.query("SELECT id FROM reordered")
    reader.refusal("SELECT tunnel FROM reordered")

    assert answer.rows != []
    assert set(producer_columns(answer)) <= {"id", "city", "river", "bridge"}


@requirement("store.reconcile.lattice")
def test_integers_and_floats_meet_as_floats_in_either_order(reader):
    answer = reader.query("SELECT rising, falling FROM widened WHERE id IN ('a', 'd') ORDER BY id")

    assert answer.rows == [[2.0, 0.5], [2.5, 3.0]]


@requirement("store.reconcile.lattice")
def test_an_all_null_column_takes_the_type_that_lands_later(reader):
    answer = reader.query("SELECT late FROM widened WHERE id IN ('a', 'd') ORDER BY id")

    assert answer.column("late") == exactly([None, True])


@requirement("store.reconcile.lattice")
def test_json_absorbs_text(reader):
    sql = "SELECT CAST(mixed AS VARCHAR) AS mixed FROM widened WHERE id IN ('a', 'd') ORDER BY id"

    text, document = reader.query(sql).column("mixed")

    # Text that landed before the column became JSON may or may not have gained its quotes.
    assert text in ("plain", '"plain"')
    assert json.loads(document) == {"depth": 1}


@requirement("store.reconcile.float-loss")
def test_promoted_integers_are_exact_up_to_two_to_the_53rd(reader):
    answer = reader.query("SELECT large FROM widened ORDER BY id")

    assert answer.column("large") == [2.0**53, 1 - 2.0**53, 2.0**53, 0.5]


@requirement("store.reconcile.incompatible")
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
def test_the_refusal_names_both_types(cli):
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


@requirement("store.reconcile.binary-and-vector")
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
    assert answer.rows == [["2024-05-01T12:00:00Z", "2024-05-01T12:00:00Z", instant, "INTEGER"]]


@requirement("store.reconcile.typed-landing")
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


@requirement("store.reconcile.stored-type")
def test_a_stored_timestamp_has_to_be_typed_again(cli):
    cli.declare({"notes": {}})
    rows, types = [{"seen_at": "2024-05-01T12:00:00Z"}], {"seen_at": "timestamp"}
    cli.land("notes", rows, types=types)

    refusal = refused(cli, rows)
    cli.land("notes", rows, types=types)

    assert "StoreSchemaIncompatible" in refusal.identifiers


@requirement("store.reconcile.half-width")
@duckdb_dialect
def test_vectors_of_either_width_read_as_float_arrays_and_bytes_as_blobs(worlds):
    columns = {"half": "float16[2]", "whole": "float32[3]", "digest": "binary(2)"}
    world = worlds.own(tables={"points": {"columns": columns}})
    world.land("points", [{"half": [0.5, -2], "whole": [1, 2, 0.25], "digest": "AQI="}])
    caller = world.credential(tables=["points"])

    types = caller.query("SELECT typeof(half), typeof(whole), typeof(digest) FROM points")
    values = caller.query("SELECT half, whole, octet_length(digest)::INTEGER FROM points")

    assert types.rows == [["FLOAT[2]", "FLOAT[3]", "BLOB"]]
    assert values.rows == [[[0.5, -2], [1, 2, 0.25], 2]]


@requirement("store.reconcile.nested-lattice")
def test_a_struct_gains_fields_that_earlier_rows_read_as_null(nested):
    assert nested.query("SELECT place FROM growing ORDER BY id").column("place") == [
        {"city": "Oslo", "river": None},
        {"city": "Paris", "river": "Seine"},
    ]


@requirement("store.reconcile.nested-lattice")
def test_list_items_and_map_values_are_promoted_like_columns(nested):
    answer = nested.query("SELECT sizes, rates FROM growing ORDER BY id")

    assert answer.rows == [[[1.0], {"day": 2.0}], [[1.5], {"day": 2.5}]]


@requirement("store.reconcile.nested-landing")
def test_typed_lists_structs_and_maps_read_as_containers(nested):
    answer = nested.query("SELECT tags, place, labels FROM shapes")

    assert answer.rows == exactly(
        [[["red", "blue"], {"city": "Oslo", "open": True}, {"tier": "gold"}]]
    )


@requirement("store.reconcile.nested-landing")
def test_an_untyped_object_lands_as_json_text(nested):
    text = nested.query("SELECT CAST(loose AS VARCHAR) FROM shapes").cell

    assert json.loads(text) == {"sizes": [1, 2]}


@requirement("store.reconcile.variant")
def test_a_variant_keeps_each_scalar_in_the_field_of_its_kind(worlds):
    world = worlds.own(tables={"readings": {"columns": {"reading": "variant"}}})
    scalars = ["high", 7, 2.5, True, {"kind": "bytes", "bytes": "AQI="}]
    world.land("readings", [{"n": n, "reading": scalar} for n, scalar in enumerate(scalars)])
    unset = dict.fromkeys(VARIANT_FIELDS)

    answer = world.credential(tables=["readings"]).query("SELECT reading FROM readings ORDER BY n")

    assert answer.column("reading") == exactly(
        [
            {**unset, "kind": "str", "str": "high"},
            {**unset, "kind": "int", "int": "7"},
            {**unset, "kind": "double", "double": 2.5},
            {**unset, "kind": "bool", "bool": True},
            {**unset, "kind": "bytes", "bytes": "AQI="},
        ]
    )


@requirement("store.reconcile.variant")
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


@requirement("store.reconcile.fold-never-narrows")
def test_a_fold_keeps_a_struct_field_that_only_a_superseded_row_had(nested):
    assert nested.query("SELECT place FROM superseded").cell == {"city": "Bergen", "river": None}
