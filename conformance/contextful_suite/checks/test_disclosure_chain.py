"""disclosure.record: the chain's files, its writers and its signer."""

import pytest

from contextful_suite import exactly, requirement, slow, unordered
from contextful_suite.checks.audit_chain import (
    FOLDER,
    NOTE,
    auditing,
    choose_segment_size,
    digest,
    entries,
    entries_in,
    entry_digest,
    land_a_note,
    reads,
    record_reads,
    segment_files,
)
from contextful_suite.checks.credentials import ask_once, refused_start
from contextful_suite.checks.store_files import read_json
from contextful_suite.harness.project import ISSUER_KEY


@pytest.fixture(autouse=True)
def notes(cli):
    land_a_note(cli)


@pytest.fixture
def token(cli):
    """A credential that has read once, so that there is a chain to sign."""
    token = cli.mint()
    assert "kept" in read_once(cli, token).stdout
    return token


def read_once(cli, token, **options):
    return ask_once(cli.mcp(token, initialize=False, **options), NOTE)


def anchor(cli):
    cli.succeed(*auditing(cli, "anchor", "--issuer-key", ISSUER_KEY))


def sequence_numbers(cli):
    """Each segment that holds entries, by name. A target may begin the next one early."""
    found = {file.name: [entry["seq"] for entry in entries_in(file)] for file in segment_files(cli)}
    return {name: numbers for name, numbers in found.items() if numbers}


def assert_one_chain(chain):
    assert [entry["seq"] for entry in chain] == exactly(list(range(1, len(chain) + 1)))
    assert [entry["prev_hash"] for entry in chain[1:]] == [e["entry_hash"] for e in chain[:-1]]
    assert [entry["entry_hash"] for entry in chain] == [entry_digest(entry) for entry in chain]


@requirement("disclosure.record.segment")
def test_segments_fill_in_order_to_the_size_in_the_header(cli):
    choose_segment_size(cli, 3)

    record_reads(cli, 4)
    record_reads(cli, 3)

    assert sequence_numbers(cli) == {
        "000001.jsonl": [1, 2, 3],
        "000002.jsonl": [4, 5, 6],
        "000003.jsonl": [7],
    }
    assert_one_chain(entries(cli))


@requirement("disclosure.record.segment")
def test_a_new_chain_declares_segments_of_4096_entries(cli):
    record_reads(cli, 1)

    assert read_json(cli.directory / FOLDER / "header.json")["segment_entries"] == exactly(4096)


@requirement("disclosure.record.segment")
@slow
def test_the_4097th_entry_begins_the_second_segment(cli):
    record_reads(cli, 4097)

    sizes = {name: len(numbers) for name, numbers in sequence_numbers(cli).items()}
    assert sizes == {"000001.jsonl": 4096, "000002.jsonl": 1}


@requirement("disclosure.record.chain-header")
def test_the_first_entry_is_chained_to_the_header(cli):
    record_reads(cli, 1)

    header = read_json(cli.directory / FOLDER / "header.json")

    assert (header["format"], header["digest"]) == (exactly(1), "sha256")
    assert type(header["segment_entries"]) is int
    assert entries(cli)[0]["prev_hash"] == digest(header)


@requirement("disclosure.record.entry-format#1,2")
def test_each_entry_digests_its_other_members_and_names_the_one_before(cli):
    # RFC 8785 escapes the quote and the backslash, and leaves the rest as UTF-8.
    agent = 'agent://"zoë"\\報告/\U0001f4d2'
    server = cli.mcp(cli.mint(agent=agent))

    server.query(NOTE)
    server.refusal("SELECT * FROM payroll")
    server.describe()

    chain = entries(cli)
    assert [read["contextful.subject.agent"] for read in reads(cli)] == [agent] * 3
    for entry in chain:
        assert sorted(entry) == ["attributes", "entry_hash", "format", "prev_hash", "seq"]
    assert_one_chain(chain)


@requirement("disclosure.record.single-writer")
def test_servers_that_answer_at_once_keep_one_chain(cli):
    agents, rounds = ["agent://one", "agent://two", "agent://three"], 20
    servers = [cli.mcp(cli.mint(agent=agent)) for agent in agents]
    call = {"jsonrpc": "2.0", "method": "tools/call"}
    params = {"name": "context.describe", "arguments": {}}

    # Taking turns shows up a server that trusts what it last wrote; a burst, one that has no lock.
    for server in servers * 2:
        server.describe()
    for number in range(rounds):
        for server in servers:
            server.send({**call, "id": f"burst-{number}", "params": params})
    for server in servers * rounds:
        server.receive()

    recorded = [read["contextful.subject.agent"] for read in reads(cli)]
    assert recorded == unordered(agents * (rounds + 2))
    assert_one_chain(entries(cli))


@requirement("disclosure.record.read-chain")
def test_a_server_that_cannot_open_the_chain_exits_without_answering(cli, token):
    (cli.directory / FOLDER).rename(cli.directory / "audit-elsewhere")
    cli.write(FOLDER, "a file where the folder should be\n")

    refusal = refused_start(cli, token)

    assert refusal.stdout == ""


@requirement("disclosure.record.unanchored-over-signed")
def test_a_signed_chain_is_not_continued_without_the_key(cli, token):
    anchor(cli)

    without = read_once(cli, token)
    with_key = read_once(cli, token, issuer_key=ISSUER_KEY)

    assert "AuditLogAnchored" in without.identifiers
    assert '"kept' not in without.stdout
    assert '"kept' in with_key.stdout


@requirement("disclosure.record.signed-read")
def test_a_read_does_not_sign_a_chain_that_nothing_has_signed(cli, token):
    before = entries(cli)

    early = read_once(cli, token, issuer_key=ISSUER_KEY)

    assert "AuditLogUnanchored" in early.identifiers
    assert '"kept' not in early.stdout
    assert entries(cli) == before
    anchor(cli)
    assert '"kept' in read_once(cli, token, issuer_key=ISSUER_KEY).stdout


@requirement("disclosure.record.read-signer")
def test_a_key_outside_the_pins_signs_no_read(cli, token):
    anchor(cli)
    cli.succeed("token", "keygen", "--out", "another.seed")
    before = entries(cli)

    unpinned = read_once(cli, token, issuer_key="another.seed")

    assert "IssuerKeyUnresolvable" in unpinned.identifiers
    assert '"kept' not in unpinned.stdout
    assert entries(cli) == before
    assert '"kept' in read_once(cli, token, issuer_key=ISSUER_KEY).stdout
