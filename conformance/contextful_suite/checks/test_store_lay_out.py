"""store.lay-out: where files lie, which of them count, and what a run id promises."""

import re
import shutil

import pytest

from contextful_suite import advisory, requirement
from contextful_suite.checks.store_files import (
    amend_json,
    contents,
    files,
    ids,
    overwrite,
    read_json,
    run_folder,
    snapshot_folder,
)

NOON = "2024-05-01T12:00:00Z"
FAR_FUTURE_SNAPSHOT = "snapshot-09000000000000000000"


@pytest.fixture
def notes(cli):
    """A project whose table `notes` has one run, r1, with the row `a`."""
    cli.declare({"notes": {}})
    cli.land("notes", [{"id": "a"}], run="r1", at=NOON)
    return cli


@pytest.fixture
def collected(cli):
    """The same, after r1 was folded and the passes of a month later deleted its files."""
    cli.declare({"notes": {}})
    cli.land("notes", [{"id": "a"}], run="r1", at=NOON)
    cli.fold("notes", at=NOON)
    cli.fold("notes", at="2024-06-01T12:00:00Z")
    return cli


def land_as(cli, node, run):
    words = cli.landing("notes", [{"id": run}], run=run)
    return cli.run(*words, variables={"CONTEXTFUL_NODE_ID": node})


def nodes_of(cli, run):
    return [node.name for node in run_folder(cli, "notes", run).parent.iterdir() if node.is_dir()]


def plant_later_snapshot(cli, suffix=""):
    """Copy the current snapshot as its own complete successor, which nothing points to."""
    current = snapshot_folder(cli, "notes")
    planted = shutil.copytree(current, current.with_name(FAR_FUTURE_SNAPSHOT + suffix))
    amend_json(planted / "_manifest.json", snapshot_id=FAR_FUTURE_SNAPSHOT, parent=current.name)


def manifest_of(cli, kind):
    if kind == "snapshot":
        cli.fold("notes", at=NOON)
        return snapshot_folder(cli, "notes") / "_manifest.json"
    return run_folder(cli, "notes", "r1") / "_manifest.json"


def refused_read(cli):
    return cli.refusal("query", "--json", "--project", cli.name, "SELECT id FROM notes")


@requirement("store.lay-out.store-root")
def test_listed_paths_are_files_under_the_projects_store_root(notes):
    root = notes.directory / ".contextful/context/kit"

    [path] = files(notes, "notes")

    assert path in contents(root, "*.parquet")


@requirement("store.lay-out.table-directory#1,2")
def test_runs_and_snapshots_lie_in_their_tables_folder(cli):
    cli.declare({"lab/notes": {}})
    cli.land("lab/notes", [{"id": "a"}], run="first")
    [landed] = files(cli, "lab/notes")
    cli.fold("lab/notes")
    [folded] = files(cli, "lab/notes")

    assert landed.rpartition("/")[0] == "tables/lab/notes/data/runs/first/node-a"
    assert folded.rsplit("/", 2)[0] == "tables/lab/notes/data/snapshots"


@requirement("store.lay-out.part-name")
def test_parts_are_numbered_with_five_digits(notes):
    [landed] = files(notes, "notes")
    notes.fold("notes", at=NOON)
    [folded] = files(notes, "notes")

    assert re.fullmatch(r".*/part-\d{5}\.parquet", landed)
    assert re.fullmatch(r".*/part-\d{5}\.parquet", folded)


@requirement("store.lay-out.snapshot-id")
def test_a_snapshot_id_is_its_instant_and_rises_when_the_clock_goes_back(notes):
    notes.fold("notes", at=NOON)
    first = snapshot_folder(notes, "notes").name
    notes.land("notes", [{"id": "b"}], run="r2", at="2024-05-01T11:00:00Z")
    notes.fold("notes", at="2024-05-01T11:00:00Z")

    assert first == "snapshot-01714564800000000000"
    assert snapshot_folder(notes, "notes").name == "snapshot-01714564800000000001"


@requirement("store.lay-out.staging")
def test_a_staging_folder_is_neither_listed_nor_read(notes):
    notes.fold("notes", at=NOON)
    before = files(notes, "notes")

    plant_later_snapshot(notes, suffix=".staging")

    assert files(notes, "notes") == before
    assert ids(notes, "notes") == ["a"]


@requirement("store.lay-out.table-pointer#1,2")
def test_a_snapshot_that_the_pointer_does_not_reach_is_ignored(notes):
    notes.fold("notes", at=NOON)
    before = files(notes, "notes")

    plant_later_snapshot(notes)

    assert files(notes, "notes") == before
    assert ids(notes, "notes") == ["a"]


@requirement("store.lay-out.run-manifest#1,2")
def test_a_runs_manifest_describes_it_and_its_arrival_commits_it(notes):
    notes.land("notes", [{"id": "b"}], run="r2", at=NOON)
    file = run_folder(notes, "notes", "r2") / "_manifest.json"
    manifest = read_json(file)
    aside = file.rename(notes.directory / "aside.json")
    without = ids(notes, "notes")
    aside.rename(file)

    assert [without, ids(notes, "notes")] == [["a"], ["a", "b"]]
    assert [manifest["table"], manifest["run_id"], manifest["node_id"]] == ["notes", "r2", "node-a"]
    assert "committed_at" in manifest
    assert int(manifest["commit_seq"]) == 2
    assert {part["name"] for part in manifest["parts"]} == set(contents(file.parent, "*.parquet"))


@requirement("store.lay-out.uncommitted-run")
def test_parts_without_a_manifest_are_invisible(notes):
    before = files(notes, "notes")

    shutil.copytree(
        run_folder(notes, "notes", "r1"),
        run_folder(notes, "notes", "killed"),
        ignore=shutil.ignore_patterns("_manifest.json"),
    )

    assert files(notes, "notes") == before
    assert ids(notes, "notes") == ["a"]


@requirement("store.lay-out.immutable-files")
def test_later_landings_and_folds_leave_committed_files_as_they_were(notes):
    notes.fold("notes", at=NOON)
    before = contents(notes.store, "*.parquet", "_manifest.json")

    notes.land("notes", [{"id": "b", "added": 1}], run="r2", at="2024-05-01T12:10:00Z")
    notes.fold("notes", at="2024-05-01T12:20:00Z")
    after = contents(notes.store, "*.parquet", "_manifest.json")

    assert before
    assert [path for path in before if after.get(path) != before[path]] == []


@requirement("store.lay-out.unknown-table")
@pytest.mark.parametrize("verb", ["files", "compact"])
def test_a_store_verb_refuses_a_table_that_never_landed(notes, verb):
    notes.succeed("context", verb, "notes", "--project", notes.name)

    refusal = notes.refusal("context", verb, "nodes", "--project", notes.name)

    assert "StoreUnknownTable" in refusal.identifiers


@requirement("store.lay-out.unknown-table#2")
def test_a_table_that_never_landed_is_an_unknown_relation_to_a_credentialed_caller(notes):
    server = notes.mcp(notes.mint())

    assert server.query("SELECT id FROM notes").rows == [["a"]]
    assert server.refusal("SELECT id FROM nodes").identifier == "EnforceUnknownRelation"


@requirement("store.lay-out.run-replay")
def test_landing_a_run_again_succeeds_and_writes_nothing(notes):
    before = contents(notes.store, "*.parquet", "_manifest.json")

    notes.land("notes", [{"id": "a"}], run="r1", at="2024-05-01T12:30:00Z")

    assert contents(notes.store, "*.parquet", "_manifest.json") == before


@requirement("store.lay-out.run-replay")
@advisory("upstream code")
def test_landing_a_run_again_is_reported_as_a_replay(notes):
    assert "replayed" in notes.land("notes", [{"id": "a"}], run="r1", at=NOON).stdout


@requirement("store.lay-out.run-conflict#1,2")
def test_a_run_id_is_refused_for_other_rows_in_its_own_table_only(notes):
    notes.land("drafts", [{"id": "b"}], run="r1", at=NOON)

    refusal = notes.refusal(*notes.landing("notes", [{"id": "b"}], run="r1", at=NOON))

    assert "StoreRunConflict" in refusal.identifiers
    assert ids(notes, "notes") == ["a"]


@requirement("store.lay-out.run-conflict")
def test_a_collected_runs_id_is_still_taken(collected):
    refusal = collected.refusal(*collected.landing("notes", [{"id": "b"}], run="r1"))
    collected.land("notes", [{"id": "b"}], run="r2")

    assert "StoreRunConflict" in refusal.identifiers


@requirement("store.lay-out.run-folded-replay")
def test_a_collected_run_replays_without_doubling_its_rows(collected):
    before = files(collected, "notes")

    collected.land("notes", [{"id": "a"}], run="r1", at="2024-06-01T12:00:00Z")

    assert files(collected, "notes") == before
    assert contents(run_folder(collected, "notes", "r1"), "*.parquet") == {}
    assert ids(collected, "notes") == ["a"]


@requirement("store.lay-out.run-id-shape#1,2")
def test_a_run_id_has_at_most_128_safe_characters(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"id": "a"}], run="Az09._-".ljust(128, "x"))

    for run in ("x" * 129, "", "two words", "a/b", "é"):
        cli.refusal(*cli.landing("notes", [{"id": "b"}], run=run))

    assert ids(cli, "notes") == ["a"]


@requirement("store.lay-out.run-id-shape")
@advisory("this project")
def test_a_run_id_cannot_name_a_folder_above_its_own(notes):
    for run in (".", ".."):
        notes.refusal(*notes.landing("notes", [{"id": "b"}], run=run))

    assert len(contents(notes.store, "*.parquet")) == 1


@requirement("store.lay-out.format-newer")
@pytest.mark.parametrize("kind", ["run", "snapshot"])
def test_a_manifest_of_a_newer_format_stops_its_table(notes, kind):
    manifest = manifest_of(notes, kind)
    readable = ids(notes, "notes")
    # The contract gives the major number, but not whether the version is written as text.
    as_text = isinstance(read_json(manifest)["format_version"], str)

    amend_json(manifest, format_version="3.0" if as_text else 3)

    assert readable == ["a"]
    assert "StoreManifestFormatNewer" in refused_read(notes).identifiers


@requirement("store.lay-out.manifest-unreadable#1,2")
@pytest.mark.parametrize("kind", ["run", "snapshot"])
def test_a_damaged_manifest_gives_no_partial_answer(notes, kind):
    manifest = manifest_of(notes, kind)
    notes.land("notes", [{"id": "b"}], run="r2", at=NOON)
    readable = ids(notes, "notes")

    overwrite(manifest, manifest.read_text(encoding="utf-8")[:20])

    assert readable == ["a", "b"]
    assert "StoreManifestUnreadable" in refused_read(notes).identifiers


@requirement("store.lay-out.node-id-order")
def test_the_node_id_comes_from_the_variable_then_the_config_then_the_host(cli):
    cli.declare({"notes": {}})
    land_as(cli, None, "derived")
    land_as(cli, None, "derived-again")
    (cli.store / "config.toml").write_text('[node]\nid = "configured"\n', encoding="utf-8")
    land_as(cli, None, "config")
    land_as(cli, "given", "variable")

    assert nodes_of(cli, "variable") == ["given"]
    assert nodes_of(cli, "config") == ["configured"]
    assert nodes_of(cli, "derived-again") == nodes_of(cli, "derived")


@requirement("store.lay-out.node-id-order")
@advisory("upstream code")
def test_a_derived_node_id_has_eight_hexadecimal_digits(cli):
    cli.declare({"notes": {}})
    land_as(cli, None, "derived")

    [node] = nodes_of(cli, "derived")

    assert re.fullmatch(r"node-[0-9a-f]{8}", node)


@requirement("store.lay-out.node-id-shape")
def test_a_node_id_has_at_most_64_safe_characters(cli):
    cli.declare({"notes": {}})

    assert land_as(cli, "Az09._-".ljust(64, "x"), "r1").status == 0
    assert "StoreNodeIdInvalid" in land_as(cli, "x" * 65, "r2").identifiers
    assert "StoreNodeIdInvalid" in land_as(cli, "two words", "r3").identifiers
    assert ids(cli, "notes") == ["r1"]


@requirement("store.lay-out.node-id-shared")
def test_the_shared_manifest_cannot_name_a_node(notes):
    notes.declare({"notes": {}}, node={"id": "everyone"})
    words = notes.landing("notes", [{"id": "b"}], run="r2")

    refusal = notes.refusal(*words, variables={"CONTEXTFUL_NODE_ID": None})

    assert "StoreNodeIdShared" in refusal.identifiers
