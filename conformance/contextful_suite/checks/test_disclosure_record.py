"""disclosure.record: what a read leaves in the audit chain, and how it is queried."""

import json
import re
import signal
from datetime import UTC, datetime, timedelta

import pytest

from contextful_suite import Answer, advisory, exactly, needs, requirement, same_instant, unordered
from contextful_suite.checks.audit_chain import (
    FOLDER,
    NOTE,
    auditing,
    choose_segment_size,
    land_a_note,
    reads,
    segment_files,
)
from contextful_suite.checks.credentials import values_under
from contextful_suite.checks.payloads import instants_in
from contextful_suite.checks.store_files import contents, snapshot_folder

SUBJECT = {
    "on_behalf_of": "user://analyst",
    "agent": "agent://reporter",
    "host": "host://laptop",
    "task": "task://quarterly",
    "zone": "on-prem:lab",
}
BOTH_TABLES = "SELECT note FROM notes, tags"


@pytest.fixture
def two_tables(cli):
    cli.declare({"notes": {}, "tags": {}})
    cli.land("notes", [{"note": "heliotrope"}])
    cli.land("tags", [{"tag": "red"}, {"tag": "green"}, {"tag": "blue"}])


@pytest.fixture
def unrecordable(cli):
    """A server that has answered once, and whose next entry has nowhere to go."""
    land_a_note(cli)
    choose_segment_size(cli, 2)
    server = cli.mcp(cli.mint())
    assert server.query(NOTE).rows == [["kept"]]

    # A folder in the next segment's place stops a superuser too, whatever files are held open.
    following = int(segment_files(cli)[-1].stem) + 1
    (cli.directory / FOLDER / f"segments/{following:06}.jsonl").mkdir()
    # This fills the open segment, unless the target notices the obstacle already.
    server.attempt("context.query", sql=NOTE)
    return server


def digests_in(attributes):
    return set(re.findall(r"[\w+/-]{32,}", json.dumps(attributes)))


def audit_query(cli, sql):
    return Answer(cli.succeed(*auditing(cli, "query", "--sql", sql)).json)


@requirement("disclosure.record.bound-entry")
def test_a_bounded_read_records_its_bounds_snapshot_text_and_response(cli):
    sql = "SELECT max(note) AS last_in_order FROM notes"
    land_a_note(cli)
    cli.fold("notes")
    server = cli.mcp(cli.mint())

    answers = [server.query(sql, as_of="2199-01-01T00:00:00Z").cell for _ in range(2)]
    cli.land("notes", [{"note": "later"}])
    answers.append(server.query(sql, as_of="2199-01-01T00:00:00Z").cell)

    first, repeated, changed = reads(cli)
    # An entry may hold the text by reference, so that an erasure can remove it.
    audit_files = contents(cli.directory / FOLDER, "*").values()
    assert answers == ["kept", "kept", "later"]
    assert same_instant("2199-01-01T00:00:00Z") in instants_in(json.dumps(first))
    assert snapshot_folder(cli, "notes").name in json.dumps(first)
    assert any(sql.encode() in content for content in audit_files)
    # Its key and algorithm are free, so the digest is known by following the response.
    assert (digests_in(first) & digests_in(repeated)) - digests_in(changed) != set()


@requirement("disclosure.record.bound-entry")
@needs("retrieval")
@advisory("inferred")
def test_a_bounded_search_records_its_text(cli):
    land_a_note(cli)

    cli.mcp(cli.mint()).call("corpus.retrieve", query="kept heron", as_of="2199-01-01T00:00:00Z")

    audit_files = contents(cli.directory / FOLDER, "*").values()
    assert any(b"kept heron" in content for content in audit_files)


@requirement("disclosure.record.bound-entry")
@advisory("upstream code")
def test_an_entry_holds_the_bounds_as_the_answer_echoed_them(cli):
    land_a_note(cli)

    answer = cli.mcp(cli.mint()).query(NOTE, as_of="2199-01-01")

    assert reads(cli)[-1]["contextful.bounds"] == answer["contextful.bounds"]


@requirement("disclosure.record.read-entry")
def test_each_answered_call_has_one_entry_by_the_time_of_its_answer(cli):
    land_a_note(cli)
    server = cli.mcp(cli.mint())
    calls = [
        ("context.query", {"sql": NOTE}),
        ("context.query", {"sql": NOTE}),
        ("context.query", {"sql": f"{NOTE} WHERE false"}),
        ("context.describe", {}),
        ("context.describe", {"table": "notes"}),
        ("context.files", {}),
    ]

    counts = []
    for tool, arguments in calls:
        server.call(tool, **arguments)
        counts.append(len(reads(cli)))
    server.child.signal(signal.SIGKILL)
    server.close()

    assert counts == [1, 2, 3, 4, 5, 6]
    assert [read["contextful.tool"] for read in reads(cli)] == [tool for tool, _ in calls]


@requirement("disclosure.record.read-entry#2")
def test_the_handshake_a_ping_and_the_tool_list_leave_no_entry(cli):
    land_a_note(cli)
    server = cli.mcp(cli.mint())

    server.result("ping")
    server.tools()
    server.query(NOTE)
    server.finish()

    assert [read["contextful.tool"] for read in reads(cli)] == ["context.query"]


@requirement("disclosure.record.read-attributes#1,2")
def test_an_entry_says_who_read_what_and_when_and_holds_no_data(cli, two_tables):
    token = cli.mint(**SUBJECT)
    declared = cli.succeed("token", "introspect", "--token", token).json
    server = cli.mcp(token)

    asked = datetime.now(UTC)
    answer = server.query(f"{BOTH_TABLES} WHERE tag <> 'vermilion'")
    answered = datetime.now(UTC)

    assert answer.rows == [["heliotrope"]] * 3
    (read,) = reads(cli)
    assert read["contextful.tool"] == "context.query"
    assert read["contextful.read.outcome"] == "served"
    assert read["contextful.tables"] == unordered(["notes", "tags"])
    assert read["contextful.result.rows"] == exactly(3)
    assert read["contextful.credential"] in values_under("jti", declared) + values_under(
        "id", declared
    )
    for member, value in SUBJECT.items():
        attestation = "verified" if member == "on_behalf_of" else "asserted"
        assert read[f"contextful.subject.{member}"] == value
        assert read[f"contextful.subject.attestation.{member}"] == attestation
    instant = datetime.fromisoformat(read["contextful.read.at"])
    assert asked - timedelta(seconds=1) <= instant <= answered + timedelta(seconds=1)
    written = segment_files(cli)[0].read_text("utf-8")
    assert [text for text in ("heliotrope", "vermilion", "SELECT", token) if text in written] == []


@requirement("disclosure.record.refused-read")
def test_a_refused_call_leaves_one_entry_with_the_relations_that_it_named(cli, two_tables):
    server = cli.mcp(cli.mint(table="notes"))

    server.query(NOTE)
    refusal = server.refusal(BOTH_TABLES)

    assert refusal.identifier == "EnforceUnknownRelation"
    assert [read["contextful.read.outcome"] for read in reads(cli)] == ["served", "refused"]
    refused = reads(cli)[-1]
    assert refused["contextful.tables"] == unordered(["notes", "tags"])
    assert refused["contextful.subject.on_behalf_of"] == "user://reader"


@requirement("disclosure.record.unpersisted-entry")
def test_a_read_that_cannot_be_recorded_releases_no_row(unrecordable):
    refusal = unrecordable.refusal(NOTE)

    assert refusal.identifier == "AuditEntryUnpersisted"
    assert '"kept' not in refusal.text


@requirement("disclosure.record.unpersisted-wire")
def test_a_failure_to_record_is_a_tool_result_with_status_503(unrecordable):
    refusal = unrecordable.refusal(NOTE)

    assert refusal.form == "typed"
    assert refusal.code == "audit_entry_unpersisted"
    assert refusal.error["http"] == exactly(503)
    assert values_under("rows", refusal.result) == []


@requirement("disclosure.record.reads-view")
def test_audit_reads_has_a_row_for_each_table_of_each_entry(cli, two_tables):
    server = cli.mcp(cli.mint(agent="agent://reporter"))
    server.query(BOTH_TABLES)
    server.query(NOTE)
    server.refusal("SELECT * FROM payroll")
    server.finish()

    answer = audit_query(cli, "SELECT * FROM audit_reads")

    assert {"read_at", "policy", "claims"} <= set(answer.columns)
    assert answer.column("on_behalf_of") == ["user://reader"] * 4
    assert answer.column("agent") == ["agent://reporter"] * 4
    assert [[row["table_name"], row["outcome"]] for row in answer.records] == unordered(
        [["notes", "served"], ["tags", "served"], ["notes", "served"], ["payroll", "refused"]]
    )


@requirement("disclosure.record.reads-view-types")
def test_row_count_is_an_integer_and_claims_a_list(cli):
    land_a_note(cli)
    cli.mcp(cli.mint()).query(f"{NOTE} UNION ALL {NOTE}")

    answer = audit_query(
        cli, "SELECT typeof(row_count), row_count + 1 = 3, typeof(claims), claims FROM audit_reads"
    )

    ((count_type, adds_up, claims_type, claims),) = answer.rows
    assert count_type.removeprefix("U") in ("INTEGER", "BIGINT", "HUGEINT")
    assert adds_up == exactly(True)
    assert claims_type == "VARCHAR[]"
    assert claims in (None, [])
