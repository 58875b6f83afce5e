"""read.reference: the verdict on one citation, and who may be given which."""

import pytest

from contextful_suite import (
    Answer,
    advisory,
    exactly,
    needs,
    requirement,
    shared_caller,
    shared_world,
)
from contextful_suite.checks.erasing import (
    AVAILABLE,
    ERASED,
    MISSING,
    UNREADABLE,
    land_tickets,
    presenting,
    verdict,
    verdict_in,
)
from contextful_suite.checks.payloads import leaves, schema_violations

erased = shared_world("erased")
owner = shared_caller("erased", "owner")

TOOL = "context.reference"
DOCUMENT = {"table": "documents", "run": "r1", "seq": 0}
NEVER_LANDED = 99


@pytest.fixture
def restricted(erased):
    """A caller and a table for each way of being restricted."""
    return {
        "tenant scope": (erased.caller("customer"), "orders"),
        "row policy": (erased.caller("owner"), "cases"),
        "column mask": (erased.caller("owner"), "contacts"),
        "zone": (erased.caller("outsider"), "premises"),
    }


def citing(cli, seq):
    _, *admission = cli.serving(json=True)
    return ["context", "reference", "tickets", "r1", str(seq), *admission]


@requirement("read.reference.call")
def test_a_citation_is_its_table_its_run_and_its_sequence_number(worlds):
    world = worlds.own(tables={"notes": {}, "tags": {}})
    world.land("notes", [{"id": 1}, {"id": 2}], run="long")
    world.land("notes", [{"id": 3}], run="short")
    world.land("tags", [{"id": 1}], run="long")
    reader = world.credential(tables=["*"])

    def found(table, run, seq):
        return verdict(reader, table, seq, run)[0][0]

    assert found("notes", "long", 1) == exactly(True)
    assert found("notes", "short", 0) == exactly(True)
    assert found("tags", "long", 1) == exactly(False)
    assert found("notes", "short", 1) == exactly(False)
    assert found("notes", "long", 2) == exactly(False)
    assert found("notes", "long", 2**32 + 1) == exactly(False)
    for run in ("LONG", "lon", "ong", "longer", "lon_"):
        assert found("notes", run, 1) == exactly(False), run
    for run in ("", "l%", "*", "long' OR 'a' = 'a", "short/../long"):
        reply = reader.attempt(TOOL, table="notes", run=run, seq=1)
        assert not isinstance(reply, Answer) or verdict_in(reply) == MISSING


@requirement("read.reference.call#1,2")
def test_a_citation_s_verdict_is_a_projection_and_no_path_goes_in_or_out(analyst):
    arguments = analyst.tools()[TOOL]["inputSchema"]["properties"]

    answer = analyst.call(TOOL, **DOCUMENT)

    assert set(DOCUMENT) <= set(arguments)
    assert "path" not in arguments
    assert schema_violations(answer.payload, "projection") == []
    assert [leaf for leaf in leaves(answer.payload) if ".parquet" in str(leaf)] == []
    for absent in DOCUMENT:
        analyst.call_refusal(TOOL, **{name: DOCUMENT[name] for name in DOCUMENT if name != absent})


@requirement("read.reference.call")
@advisory("upstream code")
def test_a_citation_s_verdict_is_one_row_of_available_and_reason(analyst):
    answer = analyst.call(TOOL, **DOCUMENT)

    assert (answer.columns, len(answer.rows)) == (["available", "reason"], 1)


@requirement("read.reference.operator-verb")
def test_the_reference_verb_needs_a_credential_for_the_table_and_prints_the_tool_s_verdict(cli):
    land_tickets(cli)
    cli.erase(subject="ada", tables=["tickets"])
    token = cli.mint(table="tickets")
    citations = (0, 1, NEVER_LANDED)

    cli.refusal(*citing(cli, 1))
    cli.refusal(*citing(cli, 1), variables=presenting(cli.mint(table="payroll")))
    outputs = [cli.run(*citing(cli, seq), variables=presenting(token)) for seq in citations]

    server = cli.mcp(token)
    served = [verdict(server, "tickets", seq) for seq in citations]
    assert [verdict_in(Answer(output.json)) for output in outputs] == served
    assert len({reason for [[_, reason]] in served}) == len(citations)


@requirement("read.reference.operator-verb")
@advisory("upstream code")
def test_a_verdict_exits_0_and_a_refusal_exits_1_with_the_response_on_stderr(cli):
    land_tickets(cli)

    cli.succeed(*citing(cli, NEVER_LANDED), variables=presenting(cli.mint()))
    refusal = cli.refusal(*citing(cli, 0), variables=presenting(cli.mint(table="payroll")))

    assert (refusal.status, refusal.stdout) == (1, "")
    assert '"jsonrpc"' in refusal.stderr


@requirement("read.reference.admission")
def test_a_table_outside_the_grant_is_refused_as_it_is_in_a_statement(analyst):
    analyst.call(TOOL, **DOCUMENT)

    for table in ("payroll", "nowhere"):
        refusal = analyst.call_refusal(TOOL, **{**DOCUMENT, "table": table})
        assert refusal.identifier == analyst.refusal(f"SELECT * FROM {table}").identifier


@requirement("read.reference.admission")
def test_a_grant_to_write_a_table_earns_no_verdict_on_it(office):
    grants = [{"tables": ["payroll"]}, {"tables": ["documents"], "actions": ["write"]}]

    refusal = office.credential(grants=grants).call_refusal(TOOL, **DOCUMENT)

    assert refusal.identifier == "EnforceUnknownRelation"


@requirement("read.reference.admission")
def test_a_verdict_keeps_to_the_byte_ceiling_of_its_table(worlds):
    world = worlds.own(tables={"documents": {"policy": {"limits": {"max_response_bytes": 20}}}})
    world.land("documents", [{"id": 1}])

    refusal = world.credential(tables=["*"]).call_refusal(TOOL, **DOCUMENT)

    assert refusal.identifier == "ReadResponseTooLarge"


@requirement("read.reference.admission")
def test_a_row_that_is_withheld_from_the_caller_is_not_available(erased, owner):
    assert verdict(owner, "orders", 2)[0][0] == exactly(True)
    assert verdict(owner, "premises", 1)[0][0] == exactly(True)

    assert verdict(erased.caller("customer"), "orders", 2)[0][0] == exactly(False)
    assert verdict(owner, "cases", 2)[0][0] == exactly(False)
    assert verdict(erased.caller("outsider"), "premises", 1)[0][0] == exactly(False)


@requirement("read.reference.admission")
def test_a_verdict_keeps_to_the_byte_ceiling(analyst):
    analyst.call(TOOL, **DOCUMENT, max_response_bytes=5000)

    refusal = analyst.call_refusal(TOOL, **DOCUMENT, max_response_bytes=20)

    assert refusal.identifier == "ReadResponseTooLarge"


@requirement("read.reference.admission")
@needs("policy")
def test_any_verdict_keeps_to_the_byte_ceiling_of_a_grant(office, analyst):
    rationed = office.credential(tables=["documents"], max_response_bytes=20)

    for citation in (DOCUMENT, {**DOCUMENT, "seq": NEVER_LANDED}):
        analyst.call(TOOL, **citation)
        assert rationed.call_refusal(TOOL, **citation).identifier == "ReadResponseTooLarge"


@requirement("read.reference.admission")
@advisory("upstream code")
def test_a_verdict_keeps_to_the_duration_ceiling(analyst):
    # Only a ceiling of 0 is sure to expire, and that it does is advisory.
    analyst.call(TOOL, **DOCUMENT, max_duration_ms=600_000)

    refusal = analyst.call_refusal(TOOL, **DOCUMENT, max_duration_ms=0)

    assert refusal.identifier == "ReadDurationExceeded"


@requirement("read.reference.admission")
def test_no_verdict_leaves_without_its_audit_entry(worlds):
    world = worlds.own(tables={"documents": {}})
    world.land("documents", [{"id": 1}])
    reader = world.credential(tables=["documents"])
    reader.call(TOOL, **DOCUMENT)

    with world.broken("audit"):
        refusals = [reader.call_refusal(TOOL, **DOCUMENT | {"seq": n}) for n in (0, NEVER_LANDED)]

    if "cli" in worlds.profiles:
        assert [refusal.identifier for refusal in refusals] == ["AuditEntryUnpersisted"] * 2


@requirement("read.reference.available-verdict")
def test_a_row_that_the_caller_reads_is_available_before_and_after_a_fold(worlds):
    world = worlds.own(tables={"notes": {"primary_key": ["id"]}})
    world.land("notes", [{"id": 3}, {"id": 2}])
    world.land("notes", [{"id": 1}])
    reader = world.credential(tables=["notes"])
    citations = reader.query("SELECT _row_seq, _run_id FROM notes").rows

    before = [verdict(reader, "notes", int(seq), run) for seq, run in citations]
    world.fold("notes")
    after = [verdict(reader, "notes", int(seq), run) for seq, run in citations]

    assert before == exactly([AVAILABLE] * 3)
    assert after == exactly([AVAILABLE] * 3)


@requirement("read.reference.erased-verdict")
def test_an_erased_row_is_told_apart_from_one_that_never_was(owner):
    assert verdict(owner, "tickets", 1)[0][0] == exactly(True)

    # Row 0 went in the first erasure and row 4 in the second, so the index is cumulative.
    assert verdict(owner, "tickets", 0) == exactly(ERASED)
    assert verdict(owner, "tickets", 4) == exactly(ERASED)
    assert verdict(owner, "tickets", NEVER_LANDED) == exactly(MISSING)
    assert verdict(owner, "tickets", 0, run="r2") == exactly(MISSING)
    assert verdict(owner, "mails", 4) == exactly(MISSING)
    assert verdict(owner, "tickets", 40) == exactly(MISSING)
    for run in ("R1", "r", "r10"):
        assert verdict(owner, "tickets", 0, run=run) == exactly(MISSING), run


@requirement("read.reference.erased-verdict#2")
def test_a_verdict_holds_no_cell_of_its_row(erased, owner):
    for seq, note in enumerate((erased.values["erased_note"], erased.values["kept_note"])):
        assert note not in owner.call(TOOL, table="tickets", run="r1", seq=seq).text


@requirement("read.reference.index-visibility#1,2")
def test_a_restricted_caller_cannot_tell_an_erased_row_from_a_missing_one(owner, restricted):
    assert verdict(owner, "orders", 0) == ERASED
    assert verdict(owner, "premises", 0) == ERASED

    told = {
        limit: [verdict(caller, table, seq) for seq in (0, NEVER_LANDED)]
        for limit, (caller, table) in restricted.items()
    }

    assert told == {limit: [UNREADABLE, UNREADABLE] for limit in restricted}


@requirement("read.reference.index-visibility#2")
@needs("policy")
def test_a_row_that_is_only_withheld_is_reported_as_unreadable(restricted):
    for limit, seq in (("tenant scope", 2), ("row policy", 2), ("zone", 1)):
        assert verdict(*restricted[limit], seq) == UNREADABLE, limit


@requirement("read.reference.index-visibility")
@needs("policy")
def test_a_tenant_scope_on_one_table_closes_the_index_of_another(erased, owner):
    scoped = {"tables": ["orders"], "tenant": {"table": "orders", "value": "north"}}
    caller = erased.credential(grants=[{"tables": ["tickets"]}, scoped])

    assert verdict(owner, "tickets", 0) == ERASED
    assert verdict(caller, "tickets", 0) == verdict(caller, "tickets", NEVER_LANDED)


@requirement("read.reference.index-visibility")
@advisory("upstream code")
def test_a_row_in_a_restricted_caller_s_view_is_available_unless_a_column_is_masked(restricted):
    told = {limit: verdict(caller, table, 1) for limit, (caller, table) in restricted.items()}

    assert told == {
        "tenant scope": AVAILABLE,
        "row policy": AVAILABLE,
        "column mask": UNREADABLE,
        "zone": UNREADABLE,
    }
