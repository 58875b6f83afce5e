"""disclosure.erase: what readers see while an erasure happens, and afterwards.

The races assert only what must hold under every interleaving. Unlucky timing can make one of them
miss a fault; it cannot make one fail a correct target.
"""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import groupby
from unittest.mock import ANY

import pytest

from contextful_suite import (
    Answer,
    advisory,
    duckdb_dialect,
    requirement,
    shared_caller,
    slow,
    unordered,
)
from contextful_suite.checks.erasing import ERASED, TICKETS, verdict, verdict_in
from contextful_suite.checks.indexed import EAST, INDEXED, NO_WORD, fillers, folded, row
from contextful_suite.checks.payloads import listed_paths
from contextful_suite.checks.table_reads import caching_reader
from contextful_suite.harness.answers import read_reply

owner = shared_caller("erased", "owner")

TABLES = ["tickets", "calls", "mails"]
PAUSE_SECONDS = 0.005
# Reads its rows first, and then takes as long as it is told to.
LINGERING = (
    "WITH RECURSIVE n (i, note) AS (SELECT 0, max(note) FROM tickets WHERE customer = '{}'"
    " UNION ALL SELECT i + 1, note FROM n WHERE i < {}) SELECT max(note) FROM n"
)
TRIAL_STEPS = 500
UNREPORTED_SENDING_SECONDS = 2


def racing_world(worlds, tables, customers=("ada", "bo")):
    """A world whose servers outlive an erasure."""
    world = worlds.own(tables={table: {**TICKETS, "result_cache": "1h"} for table in tables})
    for table in tables:
        rows = [{"id": who, "customer": who, "note": f"note of {who}"} for who in customers]
        world.land(table, rows)
    world.anchor()
    return world


def while_erasing(world, tables, read):
    """Erase Ada, and return what `read` gave each time that it was called meanwhile."""
    seen = [read()]
    with ThreadPoolExecutor(1) as background:
        erasure = background.submit(world.erase, subject="ada", tables=tables)
        while not wait([erasure], timeout=PAUSE_SECONDS).done:
            seen.append(read())
        erasure.result()
    return seen


def earliest_end(answer, sent, received):
    """An instant before which the statement cannot have ended: it began after it was sent."""
    elapsed = answer.members.get("contextful.internals", {}).get("elapsed_ms")
    if elapsed is None:
        return received - UNREPORTED_SENDING_SECONDS
    return sent + (float(elapsed) - 1) / 1000


@requirement("disclosure.erase.atomic-publication")
def test_no_read_finds_an_erasure_in_some_of_its_tables_only(worlds):
    world = racing_world(worlds, TABLES)
    reader = world.credential(tables=["*"])
    counts = [f"(SELECT CAST(count(*) AS INTEGER) FROM {table})" for table in TABLES]
    statements = [f"SELECT {', '.join(counts)}", *(f"SELECT {count}" for count in counts)]

    def read():
        # A read that the erasure overtakes may be refused.
        replies = [reader.attempt("context.query", sql=sql) for sql in statements]
        return [reply.rows[0] for reply in replies if isinstance(reply, Answer)]

    rounds = [*while_erasing(world, TABLES, read), read()]

    rows = [row for answers in rounds for row in answers]
    history = [count for row in rows for count in row]
    assert (rows[0], rounds[-1]) == ([2, 2, 2], [[1, 1, 1], [1], [1], [1]])
    assert [row for row in rows if len(set(row)) > 1] == []
    # Once one table is without the row, no later read finds it in another.
    assert history == sorted(history, reverse=True)


@requirement("disclosure.erase.reader-frontier#1,2")
def test_no_query_preview_or_cache_hit_has_the_row_once_the_erasure_returns(worlds):
    world = racing_world(worlds, ["tickets"])
    reader = caching_reader(world)
    sql = "SELECT note FROM tickets"
    paths = listed_paths(reader, "tickets")

    def read():
        replies = [reader.attempt("context.file", path=path) for path in paths]
        replies += [reader.attempt("context.query", sql=sql) for _ in range(2)]
        return ["shown" if "note of ada" in reply.text else "not shown" for reply in replies]

    before, *_ = while_erasing(world, ["tickets"], read)
    paths += listed_paths(reader, "tickets")

    assert "shown" in before[:-2]
    assert before[-2:] == ["shown"] * 2
    assert "shown" not in read()
    assert reader.query(sql).rows == [["note of bo"]]


@pytest.fixture
def retrievals(worlds):
    """Whose notes each sidecar finds, before Ada is erased and after."""
    rows = [row(who, f"note of {who}", EAST, customer=who) for who in ("ada", "bo")]
    world = worlds.own(
        tables={"tickets": {**TICKETS, **INDEXED, "result_cache": "1h"}},
        steps=folded("tickets", rows, fillers(customer="cy")),
    )
    world.anchor()
    reader = caching_reader(world)
    questions = [{"query": "note"}, {"query": NO_WORD, "query_embedding": EAST}]

    def read():
        replies = [reader.attempt("corpus.retrieve", **question) for question in questions]
        return [[who for who in ("ada", "bo") if f"note of {who}" in each.text] for each in replies]

    before, *_ = while_erasing(world, ["tickets"], read)
    reader.call("corpus.retrieve", query="note")
    return before, read()


@requirement("disclosure.erase.reader-frontier", "read.retrieve.stale-hit-dropped")
def test_no_retrieval_has_the_row_once_the_erasure_returns(retrievals):
    before, after = retrievals

    assert before == [["ada", "bo"]] * 2
    assert [found for found in after if "ada" in found] == []


@requirement("disclosure.erase.reader-frontier", "read.retrieve.stale-hit-dropped")
@advisory("this project")
def test_the_sidecars_still_find_the_rows_that_an_erasure_leaves(retrievals):
    _, after = retrievals

    assert after == [["bo"]] * 2


@requirement("disclosure.erase.reader-frontier#2")
@slow
@duckdb_dialect
def test_a_statement_that_ends_after_an_erasure_does_not_send_the_erased_row(worlds):
    customers = ("ada", "bo", "cy")
    world = racing_world(worlds, ["tickets"], ("pace", *customers))
    listener, caller = world.listen(), world.credential(tables=["*"])

    def seconds_for(action, *arguments, **keywords):
        started = time.monotonic()
        action(*arguments, **keywords)
        return time.monotonic() - started

    trial = LINGERING.format("ada", TRIAL_STEPS)
    assert listener.client(caller).query(trial).cell == "note of ada"
    trial_seconds = seconds_for(listener.client(caller).query, trial)
    erasure_seconds = seconds_for(world.erase, subject="pace", tables=["tickets"])
    steps = TRIAL_STEPS * erasure_seconds / trial_seconds

    # A target may make the erasure wait for the statement, so the attempts are few.
    for stretch, who in enumerate(customers, start=2):
        sent = time.monotonic()
        wire = listener.begin(caller, LINGERING.format(who, int(steps * stretch)), internals=True)
        world.erase(subject=who, tables=["tickets"])
        returned = time.monotonic()
        reply = read_reply(wire.receive().response)

        if f"note of {who}" not in reply.text:
            break
        assert isinstance(reply, Answer)
        ended_after_the_erasure = earliest_end(reply, sent, time.monotonic()) > returned
        assert not ended_after_the_erasure


@requirement("read.reference.frontier#1,2")
def test_a_citation_that_an_erasure_overtakes_never_reads_as_missing(worlds):
    world = racing_world(worlds, ["tickets"])
    reader = world.credential(tables=["*"])

    def read():
        return reader.attempt("context.reference", table="tickets", run="r1", seq=0)

    replies = [*while_erasing(world, ["tickets"], read), read()]

    verdicts = [verdict_in(reply) for reply in replies if isinstance(reply, Answer)]
    assert [each for each, _ in groupby(verdicts)] == [[[True, ANY]], ERASED]


@requirement("disclosure.erase.shared-references")
def test_a_shared_row_goes_with_the_last_row_that_points_at_it(owner):
    assert owner.query("SELECT id FROM tickets").rows == [["t2"]]

    # `alone` lost its only referrer, and `with-cy` one in each of the two erasures.
    assert owner.query("SELECT id FROM attachments").column("id") == unordered(
        ["with-bo", "with-a-mail"]
    )


@requirement("disclosure.erase.surviving-citations")
def test_a_surviving_row_outlasts_its_referrer_and_its_citation_reads_erased(owner):
    assert owner.query("SELECT id FROM attachments WHERE id = 'alone'").rows == []

    survivors = owner.query("SELECT cited_table, cited_run, cited_seq FROM reviews").rows

    assert [verdict(owner, table, int(seq), run) for table, run, seq in survivors] == [ERASED]
