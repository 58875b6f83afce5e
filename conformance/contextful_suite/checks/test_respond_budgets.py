"""The byte and duration ceilings."""

import re

import pytest
from hypothesis import strategies as st

from contextful_suite import EitherCase, advisory, needs, requirement, shared_caller, shared_world
from contextful_suite.checks.payloads import compact_size, listed_path
from contextful_suite.checks.properties import for_all
from contextful_suite.harness.answers import Answer, read_reply

ceilings = shared_world("ceilings")
reader = shared_caller("ceilings", "reader")
rationed = shared_caller("ceilings", "rationed")
impatient = shared_caller("ceilings", "impatient")

TEN_MINUTES = 600_000
# 900 bytes in 300 characters, so that a server which counts characters overshoots.
PADDING = "雪" * 300
PADDED = "SELECT n, repeat('雪', 300) FROM {} ORDER BY n".format
COUNT_TO = (
    "WITH RECURSIVE steps(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM steps WHERE i < {}) "
    "SELECT max(i) FROM steps"
).format


def endless(table):
    """Yields a few rows at once, and then works for ever without another."""
    return (
        f"WITH RECURSIVE steps(i) AS (SELECT min(n) FROM {table} UNION ALL SELECT i + 1 FROM steps)"
        " SELECT i FROM steps WHERE i * i < 10 OR i % 2 = 3"
    )


def numbers_in(refusal):
    return re.findall(r"\d+(?:\.\d+)?", refusal.message)


def assert_cut_to(answer, ceiling):
    assert answer.rows != []
    assert answer.rows == [[n, PADDING] for n in range(1, len(answer.rows) + 1)]
    assert compact_size(answer.payload) <= ceiling


def assert_expired(refusal, ceiling, source):
    assert refusal.identifier == "ReadDurationExceeded"
    assert str(ceiling) in numbers_in(refusal)
    assert source in refusal.message.lower()


def assert_neighbour_outlasts_a_deadline(listener, caller):
    expiring = listener.begin(caller, endless("numbers"), max_duration_ms=60)
    neighbour = listener.client(caller).query(COUNT_TO(12000))

    assert neighbour.cell == 12000
    assert not isinstance(read_reply(expiring.receive().response), Answer)
    expiring.close()


@requirement("read.respond.byte-ceiling")
def test_each_source_s_byte_ceiling_drops_whole_trailing_rows(reader, rationed):
    assert len(reader.query(PADDED("numbers")).rows) == 101

    assert_cut_to(rationed.query(PADDED("numbers")), 4000)
    assert_cut_to(reader.query(PADDED("lean")), 4000)
    assert_cut_to(reader.query(PADDED("numbers"), max_response_bytes=7000), 7000)


@requirement("read.respond.byte-ceiling")
def test_the_least_byte_ceiling_wins(reader, rationed):
    assert_cut_to(rationed.query(PADDED("numbers"), max_response_bytes=90000), 4000)
    assert_cut_to(reader.query(PADDED("lean"), max_response_bytes=90000), 4000)
    assert_cut_to(rationed.query(PADDED("lean"), max_response_bytes=2700), 2700)


@requirement("read.respond.byte-ceiling")
def test_templates_and_previews_keep_to_the_byte_ceiling(reader):
    path = listed_path(reader, "numbers")

    for answer in (
        reader.call("padded", max_response_bytes=3000),
        reader.call("context.execute_query", id="padded", max_response_bytes=3000),
        reader.call("context.file", path=path, max_response_bytes=3000),
    ):
        assert 0 < len(answer.rows) < 101
        assert compact_size(answer.payload) <= 3000


@requirement("read.respond.byte-ceiling")
def test_a_small_row_is_not_taken_after_a_large_one_was_dropped(reader):
    sql = "SELECT n, repeat('x', CASE WHEN n = 3 THEN 5000 ELSE 1 END) FROM numbers ORDER BY n"

    assert reader.query(sql, max_response_bytes=2000).rows == [[1, "x"], [2, "x"]]


@requirement("read.respond.byte-ceiling#2")
def test_a_first_row_that_cannot_fit_is_refused(reader):
    sql = "SELECT repeat('x', CASE WHEN n = 1 THEN 5000 ELSE 1 END) FROM numbers WHERE n <= {} "
    sql += "ORDER BY n"

    assert len(reader.query(sql.format(2), max_response_bytes=20000).rows) == 2
    for rows in (1, 2):
        refusal = reader.refusal(sql.format(rows), max_response_bytes=2000)
        assert refusal.identifier == "ReadResponseTooLarge"
        assert "x" * 50 not in refusal.text


@requirement("read.respond.byte-ceiling#2")
def test_an_envelope_that_cannot_fit_is_refused_even_with_no_rows(reader):
    sql = "SELECT n FROM numbers WHERE n < 0"

    assert reader.query(sql, max_response_bytes=2000).rows == []
    assert reader.refusal(sql, max_response_bytes=10).identifier == "ReadResponseTooLarge"


@requirement("read.respond.byte-ceiling")
def test_no_answer_exceeds_its_ceiling_blocks_included(reader, seed):
    @for_all(seed, st.integers(3500, 12000), st.integers(1, 12), st.booleans())
    def check(ceiling, limit, internals):
        answer = reader.query(
            PADDED("numbers"), max_response_bytes=ceiling, limit=limit, internals=internals
        )

        assert_cut_to(answer, ceiling)


@requirement("read.respond.byte-ceiling")
@advisory("upstream code")
def test_a_byte_ceiling_measures_the_compact_json_of_the_payload(reader):
    sql = "SELECT n, repeat('雪', 300) FROM numbers WHERE n <= 4 ORDER BY n"
    whole = compact_size(reader.query(sql).payload)

    cut = reader.query(sql, max_response_bytes=whole - 1)
    three_rows = compact_size(cut.payload)

    assert len(reader.query(sql, max_response_bytes=whole).rows) == 4
    assert len(cut.rows) == 3
    assert len(reader.query(sql, max_response_bytes=three_rows).rows) == 3
    assert len(reader.query(sql, max_response_bytes=three_rows - 1).rows) == 2


@requirement("read.respond.byte-ceiling")
@advisory("upstream code")
def test_a_refusal_for_size_gives_the_byte_ceiling_and_its_source(reader):
    refusal = reader.refusal("SELECT repeat('x', 5000) FROM lean")

    assert "4000" in numbers_in(refusal)
    assert "table" in refusal.message


@requirement("read.respond.byte-ceiling")
@advisory("upstream code")
def test_a_description_above_its_byte_ceiling_is_refused_and_never_cut(reader):
    size = compact_size(reader.describe("numbers").payload)

    refusal = reader.call_refusal("context.describe", table="numbers", max_response_bytes=size - 1)

    assert compact_size(reader.describe("numbers", max_response_bytes=size).payload) == size
    assert refusal.identifier == "ReadResponseTooLarge"


@requirement("read.respond.duration-ceiling")
def test_a_statement_inside_its_deadline_is_answered(rationed):
    sql = "SELECT max(n) FROM numbers"

    assert rationed.query(sql).cell == 101
    assert rationed.query(sql, max_duration_ms=TEN_MINUTES).cell == 101


@requirement("read.respond.duration-ceiling#1,2")
def test_the_request_s_deadline_stops_a_statement_and_returns_no_rows(rationed):
    refusal = rationed.refusal(endless("numbers"), max_duration_ms=41)

    assert_expired(refusal, 41, "request")
    assert len(numbers_in(refusal)) >= 2, "the elapsed time should stand beside the ceiling"
    assert '"rows"' not in refusal.text


@requirement("read.respond.duration-ceiling")
def test_a_touched_table_s_deadline_holds_against_longer_ones(rationed):
    assert_expired(rationed.refusal(endless("hurried"), max_duration_ms=TEN_MINUTES), 47, "table")


@requirement("read.respond.duration-ceiling")
def test_the_grant_s_deadline_holds_against_longer_ones(impatient):
    assert_expired(impatient.refusal(endless("hurried"), max_duration_ms=TEN_MINUTES), 43, "grant")


@requirement("read.respond.duration-ceiling")
def test_a_template_is_stopped_at_the_deadline(reader):
    assert_expired(reader.call_refusal("endless", max_duration_ms=41), 41, "request")


@requirement("read.respond.duration-ceiling")
@advisory("upstream code")
def test_a_deadline_of_zero_always_expires(reader):
    assert_expired(reader.refusal("SELECT 1", max_duration_ms=0), 0, "request")


@requirement("read.respond.deadline-is-per-statement#1,2")
def test_a_deadline_does_not_outlive_its_statement(reader):
    reader.query("SELECT 1")
    # On a warm server this usually beats its deadline, and must then leave no timer armed.
    reader.attempt("context.query", sql="SELECT 1", max_duration_ms=25)
    after_a_finished_one = reader.query(COUNT_TO(12000))
    reader.refusal(endless("numbers"), max_duration_ms=10)
    after_an_expired_one = reader.query(COUNT_TO(200))

    assert after_a_finished_one.cell == 12000
    assert after_an_expired_one.cell == 200


@requirement("read.respond.deadline-is-per-statement#1,2")
def test_a_statement_sent_beside_an_expiring_one_is_answered(ceilings, reader):
    if reader.transport == "http":
        assert_neighbour_outlasts_a_deadline(ceilings.listener, reader)
        return
    server = reader.connect()
    calls = {
        "expiring": {"sql": endless("numbers"), "max_duration_ms": 130},
        "neighbour": {"sql": COUNT_TO(20000)},
    }

    for name, arguments in calls.items():
        params = {"name": "context.query", "arguments": arguments}
        server.send({"jsonrpc": "2.0", "id": name, "method": "tools/call", "params": params})
    replies = {
        response["id"]: read_reply(response) for response in (server.receive() for _ in calls)
    }

    assert isinstance(replies.get("neighbour"), Answer)
    assert replies["neighbour"].cell == 20000
    assert not isinstance(replies.get("expiring"), Answer)


@requirement("read.respond.byte-ceiling")
@advisory("inferred")
def test_the_table_listing_keeps_to_the_byte_ceiling(reader):
    assert reader.describe(max_response_bytes=90000)["tables"] != []

    refusal = reader.call_refusal("context.describe", max_response_bytes=10)

    assert refusal.identifier == "ReadResponseTooLarge"


@requirement("read.respond.deadline-is-per-statement#2")
@needs("http")
def test_a_deadline_stops_no_other_request_on_its_listener(ceilings, reader):
    assert_neighbour_outlasts_a_deadline(ceilings.listener, reader)


@requirement("read.respond.duration-ceiling#1,2")
def test_a_grant_s_or_a_table_s_deadline_holds_for_templates_and_joins(reader, impatient):
    beside_others = endless("(SELECT n FROM three JOIN hurried USING (n) JOIN numbers USING (n)) t")

    assert_expired(reader.refusal(beside_others), 47, "table")
    assert_expired(reader.call_refusal("endless_hurried"), 47, "table")
    assert_expired(
        EitherCase(reader, "hurried").refusal(endless("HURRIED"), limit=9, max_response_bytes=9000),
        47,
        "table",
    )
    assert_expired(impatient.call_refusal("endless", max_duration_ms=3000), 43, "grant")
    assert_expired(impatient.call_refusal("context.execute_query", id="endless"), 43, "grant")


@requirement("read.respond.byte-ceiling")
def test_a_grant_s_or_a_table_s_byte_ceiling_holds_on_every_tool(ceilings, reader):
    frugal = ceilings.credential(tables=["*"], templates=["*"], max_response_bytes=4000)

    for answer in (
        reader.call("padded_lean"),
        reader.call("context.execute_query", id="padded_lean"),
        reader.query(PADDED("numbers JOIN lean USING (n)")),
        reader.query(PADDED("lean JOIN numbers USING (n)")),
        reader.query(PADDED("numbers WHERE n IN (SELECT n FROM lean)")),
        frugal.call("padded"),
        frugal.call("context.execute_query", id="padded"),
        frugal.call("context.file", path=listed_path(reader, "numbers")),
    ):
        assert answer.rows != []
        assert compact_size(answer.payload) <= 4000


@requirement("read.respond.byte-ceiling#2")
def test_no_tool_takes_a_byte_ceiling_of_zero_for_none(reader):
    for tool, arguments in (
        ("context.query", {"sql": "SELECT 1"}),
        ("padded", {}),
        ("context.execute_query", {"id": "padded"}),
        ("context.describe", {"table": "numbers"}),
        ("context.files", {}),
        ("context.file", {"path": listed_path(reader, "numbers")}),
    ):
        refusal = reader.call_refusal(tool, **arguments, max_response_bytes=0)

        assert refusal.identifier == "ReadResponseTooLarge", tool


@requirement("read.respond.byte-ceiling#1,2")
@needs("retrieval")
def test_a_search_keeps_to_the_byte_ceiling(reader):
    search = {"query": "", "tables": ["numbers"], "limit": 20}
    ceiling = compact_size(reader.call("corpus.retrieve", **search).payload) // 2

    cut = reader.call("corpus.retrieve", **search, max_response_bytes=ceiling)
    refusal = reader.call_refusal("corpus.retrieve", **search, max_response_bytes=10)

    assert cut.rows != []
    assert compact_size(cut.payload) <= ceiling
    assert refusal.identifier == "ReadResponseTooLarge"


@requirement("read.respond.duration-ceiling#1,2", "authority.grant.duration-ceiling")
def test_deadlines_hold_for_a_template_over_ungranted_tables(ceilings):
    stranger = ceilings.credential(tables=["three"], templates=["*"], max_duration_ms=53)

    assert_expired(stranger.call_refusal("endless", max_duration_ms=3000), 53, "grant")
    assert_expired(stranger.call_refusal("endless_hurried"), 47, "table")


@requirement("read.respond.duration-ceiling", "read.register.budget-arguments")
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("padded", {}),
        ("context.execute_query", {"id": "padded"}),
        ("context.file", None),
        ("context.reference", {"table": "numbers", "run": "r1", "seq": 0}),
        ("corpus.retrieve", {"query": "", "tables": ["numbers"]}),
    ],
    ids=["template", "execute", "file", "reference", "retrieve"],
)
def test_a_deadline_that_no_statement_meets_stops_each_read_of_rows(reader, tool, arguments):
    arguments = {"path": listed_path(reader, "numbers")} if arguments is None else arguments

    def answered(tool, **own):
        replies = (reader.attempt(tool, **own, max_duration_ms=0) for _ in range(5))
        return [isinstance(reply, Answer) for reply in replies]

    # A quick statement may beat even this deadline, unless the server lets none do so.
    assert not all(answered(tool, **arguments)) or any(answered("context.query", sql="SELECT 1"))
