"""store.reserve: the columns and table names that belong to the engine."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from contextful_suite import advisory, requirement, same_instant, shared_caller, unordered
from contextful_suite.checks.payloads import listed_path
from contextful_suite.checks.store_files import ids
from contextful_suite.checks.table_reads import described_columns
from contextful_suite.model.store import instant

reader = shared_caller("provenance", "reader")

PROMPT_HASH = "sha256:" + "0123456789abcdef" * 4


def stamps(answer):
    return [[run, site, instant(at)] for run, site, at in answer.rows]


def numbered(answer):
    """The rows, with the last cell as a number however it was encoded."""
    return [[*cells, int(number)] for *cells, number in answer.rows]


def declared_and_landed(cli, table):
    cli.declare({table: {}})
    return cli.run(*cli.landing(table, [{"id": "a"}]))


@requirement("store.reserve.injected")
def test_each_row_carries_its_runs_id_site_and_instant(reader):
    answer = reader.query(
        "SELECT _run_id, _site_id, _ingested_at FROM events WHERE id IN ('a', 'd') ORDER BY id"
    )

    assert stamps(answer) == [
        ["night", "quay", datetime(2024, 1, 1, 2, tzinfo=UTC)],
        ["dusk", "yard", datetime(2024, 1, 1, 1, tzinfo=UTC)],
    ]
    assert {"_run_id", "_site_id", "_ingested_at"} <= set(
        reader.query("SELECT * FROM events").columns
    )


@requirement("store.reserve.injected")
def test_a_folded_row_still_carries_its_runs_id_site_and_instant(reader):
    sql = "SELECT _run_id, _site_id, _ingested_at FROM folded WHERE id IN ('a', 'c') ORDER BY id"

    assert stamps(reader.query(sql)) == [
        ["r1", "quay", datetime(2024, 1, 1, 4, tzinfo=UTC)],
        ["r2", "yard", datetime(2024, 1, 1, 4, 10, tzinfo=UTC)],
    ]


@requirement("store.reserve.injected#1,2")
def test_a_producer_cannot_set_the_run_site_or_instant(reader):
    answer = reader.query("SELECT _run_id, _site_id, _ingested_at FROM forged")

    assert stamps(answer) == [["honest", "quay", datetime(2024, 1, 1, 3, tzinfo=UTC)]]


@requirement("store.reserve.injected#1,2")
def test_a_preview_shows_the_engines_stamps_and_not_the_producers(reader):
    [row] = reader.call("context.file", path=listed_path(reader, "forged")).records

    assert (row["_run_id"], row["_site_id"]) == ("honest", "quay")
    assert row["_ingested_at"] == same_instant("2024-01-01T03:00:00Z")


@requirement("store.reserve.injected")
@advisory("upstream code")
def test_a_landing_is_batch_zero(reader):
    assert numbered(reader.query("SELECT DISTINCT _batch_seq FROM events")) == [[0]]


@requirement("store.reserve.authored-agent")
def test_a_landing_is_stamped_with_its_credentials_principal_and_agent(cli):
    cli.declare({"notes": {}})
    token = cli.mint(action="write", on_behalf_of="user://writer", agent="agent://scribe")
    forged = {"id": "a", "_authored_by": "user://forged", "_authored_agent": "agent://forged"}
    admission = ("--public-key", cli.public_key, "--audience", cli.audience)

    cli.succeed(*cli.landing("notes", [forged]), *admission, variables={"CONTEXTFUL_TOKEN": token})

    answer = cli.query("SELECT _authored_by, _authored_agent FROM notes")
    assert answer.rows == [["user://writer", "agent://scribe"]]


@requirement("store.reserve.row-seq")
def test_rows_are_numbered_from_zero_in_each_run(reader):
    answer = reader.query("SELECT id, _row_seq FROM events")

    assert numbered(answer) == unordered([["c", 0], ["a", 1], ["b", 2], ["e", 0], ["d", 1]])


@requirement("store.reserve.row-seq")
def test_a_row_that_its_own_run_supersedes_still_takes_a_position(reader):
    answer = reader.query("SELECT id, _row_seq FROM repeating")

    assert numbered(answer) == unordered([["a", 1], ["b", 2]])


@requirement("store.reserve.row-seq")
def test_a_producer_cannot_set_a_rows_position(reader):
    assert numbered(reader.query("SELECT _row_seq FROM forged")) == [[0]]


@requirement("store.reserve.row-seq#2")
def test_a_fold_keeps_each_rows_run_and_position(reader):
    answer = reader.query("SELECT id, _run_id, _row_seq FROM folded ORDER BY id")

    assert numbered(answer) == [["a", "r1", 2], ["b", "r1", 1], ["c", "r2", 1], ["d", "r2", 0]]


@requirement("store.reserve.no-placeholder")
def test_a_plain_table_has_no_column_for_taint_or_availability(reader):
    inapplicable = {"_taint", "_available_imputed", "_available_reconstructed"}

    for table in ("events", "folded"):
        answer = reader.query(f"SELECT * FROM {table}")

        assert answer.rows != []
        assert inapplicable & set(answer.columns) == set()
        assert inapplicable & described_columns(reader, table) == set()


@requirement("store.reserve.no-placeholder")
def test_a_landing_without_a_credential_adds_no_author_column(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"id": "a"}])

    columns = cli.query("SELECT * FROM notes").columns

    assert {"_authored_by", "_authored_agent"} & set(columns) == set()


@requirement("store.reserve.commit-seq#1,2")
def test_each_table_numbers_its_runs_from_one_in_true_commit_order(reader):
    events = reader.query("SELECT DISTINCT _run_id, _commit_seq FROM events")
    folded = reader.query("SELECT DISTINCT _run_id, _commit_seq FROM folded")

    assert numbered(events) == unordered([["night", 1], ["dusk", 2]])
    assert numbered(folded) == unordered([["r1", 1], ["r2", 2]])


@requirement("store.reserve.commit-order")
def test_a_reader_sees_no_gap_across_nodes_folds_and_a_clock_set_back(worlds):
    world = worlds.own(stamped=["events.id"], tables={"events": {}})
    follower = world.credential(tables=["events"])
    sql = "SELECT id, _commit_seq FROM events ORDER BY _commit_seq"

    world.land("events", [{"id": "a"}], node="east", at="2024-01-01T03:00:00Z")
    world.land("events", [{"id": "b"}], node="west", at="2024-01-01T02:00:00Z")
    early = numbered(follower.query(sql))
    world.fold("events", at="2024-01-01T04:00:00Z")
    world.land("events", [{"id": "c"}], node="east", at="2024-01-01T01:00:00Z")

    assert early == [["a", 1], ["b", 2]]
    assert numbered(follower.query(sql)) == [["a", 1], ["b", 2], ["c", 3]]


@requirement("store.reserve.commit-order", "store.reserve.commit-seq")
def test_no_number_is_taken_again_once_its_run_has_lost_its_rows_and_been_collected(worlds):
    world = worlds.own(tables={"events": {"primary_key": ["id"], "order_by": "version"}})
    world.land("events", [{"id": "a", "version": 2}])
    world.land("events", [{"id": "a", "version": 1}])
    world.fold("events")
    world.collect("events")
    world.land("events", [{"id": "b", "version": 1}])

    answer = world.credential(tables=["events"]).query("SELECT id, _commit_seq FROM events")

    assert numbered(answer) == unordered([["a", 1], ["b", 3]])


@requirement("store.reserve.commit-order")
def test_concurrent_writers_take_consecutive_numbers(cli):
    cli.declare({"events": {}})
    cli.land("events", [{"id": "first"}])
    landings = [cli.landing("events", [{"id": name}]) for name in "abcd"]

    with ThreadPoolExecutor(len(landings)) as writers:
        list(writers.map(lambda words: cli.succeed(*words), landings))

    answer = cli.query("SELECT _commit_seq FROM events")
    assert numbered(answer) == unordered([[1], [2], [3], [4], [5]])


@requirement("store.reserve.optional")
def test_a_producer_may_set_four_underscore_columns(cli):
    row = {
        "_modality": "text",
        "_lang": "pt-BR",
        "_provenance": "scan",
        "_prompt_hash": PROMPT_HASH,
    }
    cli.declare({"notes": {}})

    cli.land("notes", [{"id": "a", **row}])

    assert cli.query(f"SELECT {', '.join(row)} FROM notes").records == [row]


@requirement("store.reserve.optional#2")
def test_a_malformed_prompt_hash_fails_the_batch(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"id": "a", "_prompt_hash": PROMPT_HASH}])

    for malformed in (PROMPT_HASH[:-1], PROMPT_HASH + "0", PROMPT_HASH.replace("f", "F")):
        cli.refusal(*cli.landing("notes", [{"id": "b"}, {"id": "c", "_prompt_hash": malformed}]))

    assert ids(cli, "notes") == ["a"]


@requirement("store.reserve.modality#1,2")
def test_there_are_five_modalities(cli):
    modalities = ["audio", "image", "mixed", "structured", "text"]
    cli.declare({"notes": {}})
    cli.land("notes", [{"id": modality, "_modality": modality} for modality in modalities])

    batch = [{"id": "beside", "_modality": "text"}, {"id": "video", "_modality": "video"}]
    cli.refusal(*cli.landing("notes", batch))

    assert ids(cli, "notes") == modalities


@requirement("store.reserve.column-name")
def test_an_underscore_column_that_is_not_a_producer_s_to_set_is_refused(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"id": "a", "mine_": "x"}])

    refusal = cli.refusal(*cli.landing("notes", [{"id": "b", "_mine": "x"}]))

    assert "StoreReservedColumnName" in refusal.identifiers


@requirement("store.reserve.table-name")
def test_the_engines_table_names_cannot_be_declared(cli):
    for table in ("_runs", "_items", "_visibility"):
        assert "StoreReservedTableName" in declared_and_landed(cli, table).identifiers

    assert declared_and_landed(cli, "runs").status == 0


@requirement("store.reserve.table-name")
@advisory("inferred")
def test_a_reserved_name_cannot_be_landed_undeclared(cli):
    cli.declare()

    refusal = cli.refusal(*cli.landing("_runs", [{"id": "a"}]))

    assert "StoreReservedTableName" in refusal.identifiers


@requirement("store.reserve.table-namespaces")
def test_a_name_beneath_a_reserved_one_is_refused(cli):
    assert "StoreReservedTableName" in declared_and_landed(cli, "_runs/daily").identifiers
    assert declared_and_landed(cli, "runs/daily").status == 0


@requirement("store.reserve.ledger-suffix")
def test_a_name_that_ends_like_a_ledger_is_refused(cli):
    assert "StoreReservedTableName" in declared_and_landed(cli, "notes__requests").identifiers
    assert declared_and_landed(cli, "notes_requests").status == 0
