"""The erasure frontier: reads stop when it is foreign, forged, damaged or half published."""

import shutil
import time
import uuid
from contextlib import contextmanager

import pytest

from contextful_suite import Answer, advisory, requirement
from contextful_suite.checks.erasing import (
    ERASED,
    FRONTIER,
    TICKETS,
    forgetting,
    land_tickets,
    remaining,
    verdict,
)
from contextful_suite.checks.store_files import overwrite

INCOMPLETE = "ErasureTransactionIncomplete"
IDS = "SELECT id FROM tickets"
CITATION = {"table": "tickets", "run": "r1", "seq": 0}
WATCH_SECONDS = 0.0002


@pytest.fixture
def erasure(cli):
    land_tickets(cli)
    cli.erase(["tickets"], subject="ada")


@pytest.fixture
def foreign_frontier(cli):
    """Erases Ada's ticket, and gives the frontier that the same key signed for another store."""
    variables = forgetting(cli)
    other = cli.directory / "other"
    shutil.copytree(cli.directory / ".contextful", other / ".contextful")
    land_tickets(cli)
    shutil.copy(cli.directory / "contextful.toml", other)
    cli.succeed(*cli.landing("tickets", [{"id": "t1", "customer": "ada"}]), directory=other)
    for directory in (cli.directory, other):
        words = cli.erasing(subject="ada", tables=["tickets"])
        cli.succeed(*words, variables=variables, directory=directory)
    cli.is_signed = True
    return (other / cli.store.relative_to(cli.directory) / FRONTIER).read_text("utf-8")


@contextmanager
def replaced(file, text):
    original = file.read_text("utf-8")
    overwrite(file, text)
    yield
    overwrite(file, original)


def recover(cli):
    cli.succeed(*cli.erasing(recover=True, issuer_key=None), variables=forgetting(cli))


def assert_stopped(server):
    refusal = server.refusal(IDS)
    assert refusal.identifier == INCOMPLETE
    assert '"t2' not in refusal.text


def assert_operator_stopped(cli, variables):
    refusal = cli.refusal("query", "--json", "--project", cli.name, IDS, variables=variables)
    assert INCOMPLETE in refusal.identifiers
    assert "t2" not in refusal.stdout


@requirement("disclosure.erase.store-binding#1,2")
def test_another_store_s_frontier_stops_reads(cli, foreign_frontier):
    server = cli.mcp(cli.mint())
    assert server.query(IDS).rows == [["t2"]]

    with replaced(cli.store / FRONTIER, foreign_frontier):
        assert_stopped(server)


@requirement("disclosure.erase.store-binding")
def test_a_frontier_with_its_index_is_no_good_to_a_store_of_another_identity(cli, erasure):
    with replaced(cli.store / "store-id", f"{uuid.UUID(int=1, version=4)}\n"):
        assert_operator_stopped(cli, {})

    assert remaining(cli, "tickets") == ["t2"]


@requirement("disclosure.erase.signer-binding")
def test_a_frontier_that_no_pinned_key_signed_stops_reads(cli, erasure):
    stranger = cli.succeed("token", "keygen", "--out", "stranger.seed").stdout.strip()

    assert_operator_stopped(cli, {"CONTEXTFUL_ISSUER_PUBKEY": stranger})

    assert remaining(cli, "tickets") == ["t2"]


@requirement("disclosure.erase.signer-binding")
def test_a_frontier_that_was_edited_after_signing_stops_reads(cli, erasure):
    server = cli.mcp(cli.mint())
    assert server.query(IDS).rows == [["t2"]]
    signed = (cli.store / FRONTIER).read_text("utf-8")
    assert '"tickets"' in signed

    with replaced(cli.store / FRONTIER, signed.replace('"tickets"', '"wickets"')):
        assert_stopped(server)


@requirement("read.reference.frontier#1,2")
def test_a_damaged_or_foreign_frontier_yields_no_verdict(cli, foreign_frontier):
    server = cli.mcp(cli.mint())
    assert verdict(server, **CITATION) == ERASED
    signed = (cli.store / FRONTIER).read_text("utf-8")

    for text in (signed[: len(signed) // 2], "", "{}", foreign_frontier):
        with replaced(cli.store / FRONTIER, text):
            for seq in (0, 1, 99):
                server.call_refusal("context.reference", **{**CITATION, "seq": seq})


@requirement("read.reference.frontier")
@advisory("upstream code")
def test_a_verdict_under_a_damaged_frontier_is_refused_as_incomplete(cli, erasure):
    server = cli.mcp(cli.mint())

    with replaced(cli.store / FRONTIER, "{"):
        assert server.call_refusal("context.reference", **CITATION).identifier == INCOMPLETE


@requirement("disclosure.erase.recovery")
def test_an_erasure_killed_as_it_publishes_is_never_read_by_halves(cli):
    tables = ["tickets", "calls"]
    cli.declare(dict.fromkeys(tables, TICKETS))
    for table in tables:
        cli.land(table, [{"id": who, "customer": who} for who in ("ada", "bo")])
    cli.anchor()
    server = cli.mcp(cli.mint())
    untouched, complete = ["ada", "ada", "bo", "bo"], ["bo", "bo"]

    child = cli.start(*cli.erasing(tables, subject="ada"), variables=forgetting(cli))
    deadline = child.deadline()
    while child.status is None and time.monotonic() < deadline:
        if (cli.store / FRONTIER).exists():
            break
        time.sleep(WATCH_SECONDS)
    child.kill()

    # Where the signal fell is unknown, so each state that the contract allows is accepted.
    sql = "SELECT id FROM tickets UNION ALL SELECT id FROM calls ORDER BY id"
    reply = server.attempt("context.query", sql=sql)
    if isinstance(reply, Answer):
        assert reply.column("id") in (untouched, complete)
    else:
        assert reply.identifier == INCOMPLETE
        recover(cli)
        assert remaining(cli, *tables) == complete


@requirement("disclosure.erase.recovery")
@advisory("this project")
def test_an_erasure_that_the_frontier_does_not_name_stops_reads_until_it_is_recovered(cli, erasure):
    earlier = (cli.store / FRONTIER).read_text("utf-8")
    cli.land("tickets", [{"id": "t3", "customer": "cy"}])
    cli.erase(["tickets"], subject="cy")
    server = cli.mcp(cli.mint())

    overwrite(cli.store / FRONTIER, earlier)
    assert_stopped(server)

    recover(cli)
    assert server.query(IDS).rows == [["t2"]]
