"""disclosure.erase: what an erasure leaves on disk, in its output and in the audit chain."""

import hashlib
import json
import re
import struct

import pytest

from contextful_suite import Answer, advisory, requirement, unordered
from contextful_suite.checks.audit_chain import FOLDER, auditing, entries
from contextful_suite.checks.erasing import (
    TICKETS,
    erase_as,
    forgetting,
    places_holding,
    remaining,
)
from contextful_suite.checks.indexed import FULLTEXT, INDEXED, VECTOR, found, row
from contextful_suite.checks.store_files import contents
from contextful_suite.harness.blueprint import draw_values
from contextful_suite.harness.errors import Blocked

COPY = {
    "id": "copies",
    "sql": "SELECT id, upper(note) AS note FROM tickets",
    "contract": {
        "version": "1.0.0",
        "columns": [{"name": "id", "type": "utf8"}, {"name": "note", "type": "utf8"}],
    },
}


@pytest.fixture
def draw(seed):
    """Values that occur nowhere by chance, one for each name."""
    return lambda *names: list(draw_values(dict.fromkeys(names, "text"), seed).values())


def assert_removed(cli, selector, doomed, kept):
    """Each doomed value is on disk before the erasure and nowhere after; a kept one still is."""
    assert [value for value, places in places_holding(cli, doomed).items() if not places] == []

    if cli.erase(**selector).get("physical_collection") != "complete":
        raise Blocked("the target removes erased rows later, as it may for a day", optional=True)

    after = places_holding(cli, [*doomed, *kept])
    assert {value: after[value] for value in doomed if after[value]} == {}
    assert [value for value in kept if not after[value]] == []


@requirement("disclosure.erase.physical-removal")
def test_erased_rows_leave_runs_old_snapshots_and_the_names_of_folders(cli, draw):
    who, key, branch, draft, final, late, kept = values = draw(
        "who", "key", "branch", "draft", "final", "late", "kept"
    )
    cli.declare({"tickets": {**TICKETS, "primary_key": ["id"], "partition_by": ["branch"]}})
    theirs = {"id": key, "customer": who, "branch": branch}
    other = {"id": "t2", "customer": "bo", "branch": "main", "note": kept}
    cli.land("tickets", [{**theirs, "note": draft}, other])
    cli.fold("tickets")
    cli.land("tickets", [{**theirs, "note": final}])
    cli.fold("tickets")
    cli.land("tickets", [{**theirs, "id": "t3", "note": late}])

    assert_removed(cli, {"subject": who, "tables": ["tickets"]}, values[:-1], [kept])

    assert remaining(cli, "tickets") == ["t2"]


@requirement("disclosure.erase.physical-removal")
def test_erased_rows_leave_every_build_that_was_derived_from_them(cli, draw):
    key, draft, final, kept = draw("key", "draft", "final", "kept")
    cli.declare({"tickets": {"primary_key": ["id"]}}, model=[COPY])
    for note in (draft, final):
        cli.land("tickets", [{"id": key, "note": note}, {"id": "t2", "note": kept}])
        cli.build("copies")
    keys = {"keys": [{"table": "tickets", "key": key}]}

    # Only a build holds a note in capitals.
    doomed = [key, draft, final, draft.upper(), final.upper()]
    assert_removed(cli, {"key_set": keys, "tables": ["tickets"]}, doomed, [kept])


@requirement("disclosure.erase.physical-removal")
@advisory("this project")
def test_the_manifest_of_an_emptied_build_no_longer_counts_its_rows(cli):
    def stated():
        manifests = contents(cli.store / "tables/copies", "_manifest.json").values()
        names = ("row_count", "part_bytes")
        return [[json.loads(each).get(name) for name in names] for each in manifests]

    cli.declare({"tickets": {"primary_key": ["id"]}}, model=[COPY])
    cli.land("tickets", [{"id": "t1", "note": "theirs"}, {"id": "t2", "note": "another's"}])
    cli.build("copies")
    assert [rows for rows, _ in stated()] == [2]

    cli.erase(["tickets"], key_set={"keys": [{"table": "tickets", "key": "t1"}]})

    assert stated() == [[0, 0]]


@requirement("disclosure.erase.physical-removal", "store.index.fulltext-by-fold")
def test_erased_rows_leave_the_sidecars_of_every_snapshot(cli, draw):
    who, key, word, kept = draw("who", "key", "word", "kept")
    # Of length one and exact in 32 bits, so it has these bytes whether or not it is normalised.
    direction = [0.5, -0.5, -0.5, 0.5]
    indexes = [FULLTEXT, {**VECTOR, "dim": 4}]
    columns = {"embedding": "float32[4]"}
    cli.declare({"tickets": {**TICKETS, **INDEXED, "columns": columns, "indexes": indexes}})
    for rows in (
        [row(key, word, direction, customer=who)],
        [row("t2", kept, [1, 0, 0, 0], customer="bo")],
    ):
        cli.land("tickets", rows)
        cli.fold("tickets")

    assert_removed(cli, {"subject": who, "tables": ["tickets"]}, [who, key, word], [kept])

    stored = contents(cli.store, "indexes/**/*")
    assert [path for path in stored if struct.pack("<4f", *direction) in stored[path]] == []
    assert found(cli.mcp(cli.mint()), "tickets", f"{word} {kept}", direction) == ["t2"]


@requirement("disclosure.erase.subject-pseudonym")
def test_an_erasure_s_output_names_the_subject_by_a_keyed_hash_alone(cli, draw):
    people = draw("one", "other")
    cli.declare({"tickets": TICKETS})
    cli.land("tickets", [{"id": f"t{n}", "customer": who} for n, who in enumerate(people)])
    variables = forgetting(cli)

    outputs = [erase_as(cli, variables, subject=who, tables=["tickets"]) for who in people]

    for who, output in zip(people, outputs, strict=True):
        printed = output.stdout + output.stderr
        assert re.fullmatch("hmac-sha256:[0-9a-f]{64}", output.json["subject_hash"])
        assert who not in printed
        assert who.encode().hex() not in printed
        assert hashlib.sha256(who.encode()).hexdigest() not in printed
    assert outputs[0].json["subject_hash"] != outputs[1].json["subject_hash"]


@requirement("disclosure.erase.row-free-audit")
def test_the_audit_chain_holds_no_subject_key_or_cell_of_an_erasure(cli, draw):
    who, first, second, note = values = draw("who", "first", "second", "note")
    cli.declare({"tickets": TICKETS})
    rows = [{"id": first, "customer": who}, {"id": second, "customer": "bo"}]
    cli.land("tickets", [{**row, "note": note} for row in rows])
    keys = {"keys": [{"table": "tickets", "key": second}]}

    receipts = [cli.erase(["tickets"], subject=who), cli.erase(["tickets"], key_set=keys)]

    recorded = json.dumps(entries(cli))
    for receipt in receipts:
        assert receipt["transaction_id"] in recorded
    everything = repr(contents(cli.directory / FOLDER, "*"))
    assert [value for value in values if value in everything] == []


@requirement("disclosure.record.erasures-view")
def test_audit_erasures_has_one_row_for_each_erasure_and_none_for_anything_else(cli):
    cli.declare({"tickets": TICKETS, "calls": TICKETS})
    for table in ("tickets", "calls"):
        cli.land(table, [{"id": "1", "customer": "ada"}, {"id": "2", "customer": "bo"}])
    variables = forgetting(cli)
    printed = [
        erase_as(cli, variables, subject=who, tables=tables).json
        for who, tables in (("ada", ["tickets", "calls"]), ("bo", ["calls"]))
    ]
    server = cli.mcp(cli.mint())
    server.query("SELECT id FROM tickets")
    server.finish()
    sql = (
        "SELECT transaction_id, subject_hash, affected_counts IS NOT NULL, executed_at IS NOT NULL"
        " FROM audit_erasures"
    )

    view = Answer(cli.succeed(*auditing(cli, "query", "--sql", sql)).json)

    assert view.rows == unordered(
        [[output["transaction_id"], output["subject_hash"], True, True] for output in printed]
    )
