"""store.declare: how a table's declaration decides what its runs read as."""

import json

import pytest

from contextful_suite import advisory, requirement, shared_caller, unordered
from contextful_suite.checks.store_files import (
    amend_json,
    contents,
    ids,
    require_accepted_declarations,
    run_folder,
)
from contextful_suite.checks.table_reads import described_count

reader = shared_caller("declarations", "reader")

TWICE = [{"id": "a"}, {"id": "a"}]
MONTH = {"column": "seen_at", "age": "30d"}


@requirement("store.declare.table-block#1,2")
def test_an_edited_block_governs_the_next_read_and_rewrites_nothing(cli):
    cli.declare({"notes": {}})
    cli.land("notes", TWICE)
    landed = contents(cli.store, "*.parquet")

    cli.declare({"notes": {"primary_key": ["id"]}})
    keyed = ids(cli, "notes")
    cli.declare({"notes": {}})

    assert [keyed, ids(cli, "notes")] == [["a"], ["a", "a"]]
    assert contents(cli.store, "*.parquet") == landed


@requirement("store.declare.table-block")
def test_a_misspelt_key_refuses_the_manifest(cli):
    cli.declare({"notes": {"primary_keys": ["id"]}})
    cli.refusal(*cli.landing("notes", TWICE))

    cli.declare({"notes": {"primary_key": ["id"]}})
    cli.land("notes", TWICE)


@requirement("store.declare.declaration-set#1,2")
def test_a_key_declared_in_the_pipelines_folder_binds_reads_and_folds(cli):
    cli.declare()
    block = cli.write(
        "pipelines/notes.toml", '[[pipeline.tables]]\nname = "notes"\nprimary_key = ["id"]\n'
    )
    require_accepted_declarations(cli)
    cli.land("notes", TWICE)
    read = ids(cli, "notes")

    cli.fold("notes")
    block.unlink()

    assert read == ["a"]
    assert ids(cli, "notes") == ["a"]


@requirement("store.declare.declaration-set")
@advisory("inferred")
def test_a_json_file_in_the_pipelines_folder_declares_tables(cli):
    cli.declare()
    declaration = {"pipeline": {"tables": [{"name": "notes", "primary_key": ["id"]}]}}
    cli.write("pipelines/notes.json", json.dumps(declaration))

    cli.land("notes", TWICE)

    assert ids(cli, "notes") == ["a"]


@requirement("store.declare.unkeyed-union")
def test_an_unkeyed_table_keeps_duplicates_within_and_across_runs(reader):
    assert reader.query("SELECT id FROM unkeyed").column("id") == unordered(["a", "a", "a", "b"])
    assert described_count(reader.describe("unkeyed")) == 4


@requirement("store.declare.unkeyed-union")
def test_an_undeclared_table_is_unkeyed(reader):
    assert reader.query("SELECT id FROM undeclared").column("id") == ["a", "a"]


@requirement("store.declare.dedup-view")
def test_the_whole_row_with_the_highest_ordering_value_wins(reader):
    answer = reader.query("SELECT id, note, extra FROM by_version")

    assert answer.rows == unordered([["a", "ten", None], ["b", "two", None]])


@requirement("store.declare.dedup-view")
def test_a_filter_does_not_bring_back_a_superseded_row(reader):
    assert reader.query("SELECT id FROM by_version WHERE note = 'nine'").rows == []


@requirement("store.declare.dedup-view")
def test_a_key_has_one_row_across_partitions(reader):
    answer = reader.query("SELECT id, place FROM moved")

    assert answer.rows == unordered([["a", None], ["b", "west"], ["c", "east"]])
    assert reader.query("SELECT id FROM moved WHERE place = 'east'").rows == [["c"]]
    assert described_count(reader.describe("moved")) == 3


@requirement("store.declare.dedup-view")
def test_every_column_of_a_composite_key_counts(reader):
    answer = reader.query("SELECT region, id FROM composite")

    assert answer.rows == unordered([["north", "a"], ["north", "b"], ["south", "a"]])


@requirement("store.declare.dedup-view")
def test_ties_fall_to_the_instant_then_the_run_id_then_the_position(reader):
    answer = reader.query("SELECT id, note FROM ties")

    assert answer.rows == unordered([["instant", "wins"], ["run", "wins"], ["row", "wins"]])


@requirement("store.declare.dedup-view")
def test_a_later_run_is_ranked_against_a_snapshot_as_against_any_run(reader):
    answer = reader.query("SELECT id, note FROM ties_folded")

    assert answer.rows == unordered([["version", "wins"], ["run", "wins"], ["row", "wins"]])


@requirement("store.declare.dedup-view")
def test_keys_that_are_nearly_equal_stay_apart_and_zero_outranks_a_negative(reader):
    versions = reader.query("SELECT version FROM near_keys").column("version")

    assert sorted(map(int, versions)) == [0, 1, 2, 3, 4]


@requirement("store.declare.dedup-view")
@pytest.mark.parametrize("table", ["by_instant", "by_share"])
def test_keys_and_ordering_values_compare_as_their_types_do(reader, table):
    assert reader.query(f'SELECT "rank" FROM {table}').rows == [["first"], ["first"]]


@requirement("store.declare.dedup-view")
def test_a_key_declared_after_a_fold_holds_over_the_snapshot(worlds):
    world = worlds.own(tables={"notes": {}})
    world.land("notes", [{"id": "a", "part": part, "n": n} for n, part in enumerate("xxyy")])
    world.fold("notes")

    for key, expected in ((["id", "part"], [1, 3]), (["id"], [3])):
        world.declare({"notes": {"primary_key": key}})
        numbers = world.credential(tables=["notes"]).query("SELECT n FROM notes").column("n")

        assert sorted(map(int, numbers)) == expected


@requirement("store.declare.dedup-view")
@advisory("inferred")
def test_a_null_ordering_value_loses_and_null_keys_are_one_key(worlds):
    world = worlds.own(tables={"notes": {"primary_key": ["id"], "order_by": "version"}})
    world.land(
        "notes",
        [
            {"id": "a", "version": 1, "note": "numbered"},
            {"id": "a", "version": None, "note": "unnumbered"},
            {"id": None, "version": 2, "note": "higher"},
            {"id": None, "version": 1, "note": "lower"},
        ],
    )

    answer = world.credential(tables=["notes"]).query("SELECT id, note FROM notes")

    assert answer.rows == unordered([["a", "numbered"], [None, "higher"]])


@requirement("store.declare.order-by-default")
def test_without_an_ordering_column_the_latest_commit_instant_wins(reader):
    assert reader.query("SELECT note FROM by_default WHERE id = 'a'").rows == [["latest"]]
    assert reader.query("SELECT note FROM by_default_folded").rows == [["latest"]]


@requirement("store.declare.key-unknown")
@pytest.mark.parametrize(
    ("block", "identifier"),
    [
        ({"primary_key": ["absent"]}, "StoreKeyUnknownColumn"),
        ({"primary_key": ["id"], "order_by": "absent"}, "StoreOrderByUnknownColumn"),
    ],
    ids=["primary_key", "order_by"],
)
def test_a_key_or_ordering_column_must_exist(cli, block, identifier):
    cli.declare({"notes": {"primary_key": ["id"], "order_by": "version"}})
    cli.land("notes", [{"id": "a", "version": 1}])

    cli.declare({"notes": block})
    landing = cli.refusal(*cli.landing("notes", [{"id": "b", "version": 1}]))
    read = cli.refusal("query", "--json", "--project", cli.name, "SELECT id FROM notes")

    assert identifier in landing.identifiers
    assert identifier in read.identifiers


@requirement("store.declare.key-unknown#2")
def test_a_nested_column_cannot_key_order_cluster_partition_or_date_a_table(cli):
    rows, types = [{"id": "a", "tags": ["red"]}], {"tags": "list<utf8>"}

    for block in (
        {"primary_key": ["tags"]},
        {"primary_key": ["id"], "order_by": "tags"},
        {"cluster_by": ["tags"]},
        {"partition_by": ["tags"]},
        {"valid_time": {"from": "tags"}},
    ):
        cli.declare({"notes": {**block, "columns": types}})
        assert "StoreNestedKeyColumn" in cli.refusal(*cli.landing("notes", rows)).identifiers

    cli.declare({"notes": {"primary_key": ["id"], "columns": types}})
    cli.land("notes", rows)


@requirement("store.declare.replace-frontier")
def test_a_replace_table_reads_only_its_newest_run(reader):
    assert reader.query("SELECT id FROM replaced").column("id") == unordered(["b", "c"])
    assert described_count(reader.describe("replaced")) == 2
    assert reader.query("SELECT id FROM replaced_in_part").column("id") == ["c", "c"]


@requirement("store.declare.replace-frontier")
def test_the_newest_run_is_the_one_with_the_latest_commit_instant(reader):
    assert reader.query("SELECT id FROM replaced_late").column("id") == ["newer"]


@requirement("store.declare.replace-frontier")
def test_of_two_runs_at_one_instant_the_greater_id_is_the_newest(reader):
    assert reader.query("SELECT id FROM replaced_tied").column("id") == ["greater"]


@requirement("store.declare.replace-frontier")
def test_a_fold_brings_back_no_displaced_key_or_version(reader):
    rows = reader.query("SELECT id, version FROM replaced_keyed").rows

    assert [[key, int(version)] for key, version in rows] == [["b", 2]]


@requirement("store.declare.replace-frontier")
def test_a_replacing_run_displaces_a_snapshot(worlds):
    world = worlds.own(tables={"stock": {"write_mode": "replace"}})
    world.land("stock", [{"id": "folded"}])
    world.fold("stock")
    world.land("stock", [{"id": "landed"}])

    answer = world.credential(tables=["stock"]).query("SELECT id FROM stock")

    assert answer.column("id") == ["landed"]


@requirement("store.declare.replace-frontier#2", "store.bound-time.as-of")
def test_as_of_reads_the_run_that_was_newest_then(reader):
    sql = "SELECT id FROM replaced"

    assert reader.query(sql, as_of="2024-01-01T02:05:00Z").column("id") == unordered(["a", "b"])
    assert reader.query(sql, as_of="2024-01-01T02:10:00Z").column("id") == unordered(["b", "c"])


@requirement("store.declare.replace-frontier#2")
def test_an_earlier_bound_still_reaches_a_displaced_run(cli):
    cli.declare({"stock": {"write_mode": "replace"}})
    cli.land("stock", [{"id": "a"}], run="displaced", at="2024-05-01T12:00:00Z")
    cli.land("stock", [{"id": "b"}], run="current", at="2024-05-01T13:00:00Z")
    listing = ("context", "files", "stock", "--project", cli.name)

    [path] = cli.succeed(*listing, "--as-of", "2024-05-01T12:30:00Z").lines

    assert "/displaced/" in path


@requirement("store.declare.empty-run")
def test_an_empty_run_replaces_nothing(reader):
    assert reader.query("SELECT id FROM replaced_by_nothing").column("id") == ["a"]


@requirement("store.declare.empty-run")
def test_an_empty_run_commits_and_so_takes_a_number(reader):
    assert int(reader.query("SELECT _commit_seq FROM begun_empty").cell) == 2


@requirement("store.declare.empty-run#1,2")
def test_a_table_with_no_rows_answers_empty_and_has_no_file(reader):
    assert "only_empty" not in reader.call("context.files").text
    for table in ("only_empty", "never_landed", "never_keyed"):
        assert reader.query(f"SELECT * FROM {table}").rows == [], table
        assert described_count(reader.describe(table)) == 0, table


@requirement("store.declare.empty-replacement#1,2")
def test_an_empty_run_flagged_as_complete_clears_a_replace_table(cli):
    cli.declare({"stock": {"write_mode": "replace"}})
    cli.land("stock", [{"id": "a"}], run="r1")
    cli.land("stock", [], run="r2")
    unflagged = ids(cli, "stock")

    amend_json(run_folder(cli, "stock", "r2") / "_manifest.json", replace_frontier=True)

    assert [unflagged, ids(cli, "stock")] == [["a"], []]


@requirement("store.declare.retain-rows#1,2")
def test_rows_expire_only_by_a_declared_timestamp_or_the_commit_instant(cli):
    rows = [{"id": "a", "seen_at": "2200-01-01T00:00:00Z"}]
    cli.declare({"notes": {"retain_rows": MONTH, "columns": {"seen_at": "utf8"}}})
    refusal = cli.refusal(*cli.landing("notes", rows))

    cli.declare({"notes": {"retain_rows": {**MONTH, "column": "_ingested_at"}}})
    cli.land("notes", rows)

    assert "StoreRetentionColumnInvalid" in refusal.identifiers


@requirement("store.declare.retain-rows#2")
def test_a_row_with_no_retention_instant_is_refused(cli):
    cli.declare({"notes": {"retain_rows": MONTH, "columns": {"seen_at": "timestamp"}}})
    dated = {"id": "a", "seen_at": "2200-01-01T00:00:00Z"}
    cli.land("notes", [dated])

    refusal = cli.refusal(*cli.landing("notes", [dated, {"id": "b", "seen_at": None}]))

    assert "StoreRetentionColumnInvalid" in refusal.identifiers


@requirement("store.declare.fold-job#1,2")
def test_validation_warns_of_a_keyed_table_that_no_job_folds(cli):
    keyed = {"primary_key": ["id"]}
    job = {"name": "upkeep", "kind": "fold", "schedule": "every 1h", "target": "tended"}
    cli.declare({"neglected": keyed, "tended": keyed, "appended": {}}, job=[job])

    warnings = cli.succeed("pipeline", "validate", "--project", cli.name).stderr

    assert "neglected" in warnings
    assert "tended" not in warnings
    assert "appended" not in warnings
