"""read.protocol: JSON-RPC messages, mostly on a stdio server's raw streams."""

import json
import time

import pytest

from contextful_suite import duckdb_dialect, exactly, requirement, slow, unordered
from contextful_suite.checks.listening import REQUEST_IDS, started_under

ENDLESS = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT 1 - i FROM n) SELECT sum(i) FROM n"


def request(request_id, method="ping", **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def query(request_id, sql, **arguments):
    arguments = {"sql": sql, **arguments}
    return request(request_id, "tools/call", name="context.query", arguments=arguments)


def line_of(message):
    return json.dumps(message, ensure_ascii=False).encode() + b"\n"


def message_in(line):
    """Judge a line here, since the client would report a bad one as a broken target."""
    try:
        message = json.loads(line.decode() if isinstance(line, bytes) else line)
    except ValueError:
        pytest.fail(f"a line of stdout is not one JSON value: {line[:200]!r}")
    assert isinstance(message, dict)
    return message


def next_answer(server):
    while "method" in (message := message_in(server.read_line())):
        pass
    return message


def remaining_answers(server):
    """End the input, and return the answers that have not been read."""
    messages = map(message_in, filter(None, server.finish().stdout.split("\n")))
    return [message for message in messages if "method" not in message]


def answers_before_a_ping(server):
    """Every answer to what has been sent, without waiting on one that may never come."""
    server.send(request("last"))
    answers = []
    while (answer := next_answer(server)).get("id") != "last":
        answers.append(answer)
    return answers + remaining_answers(server)


@requirement("read.protocol.line-framing")
def test_messages_are_framed_by_newlines_and_not_by_writes(analyst):
    server = analyst.connect()
    stream = b"".join(
        line_of(query(number, f"SELECT 'one\ntwo\r\nthree\u2028\u2029\x85{'.' * 30_000}'"))
        for number in (101, 102, 103)
    )

    # The first write ends inside a character.
    cut = stream.index("\u2028".encode()) + 1
    server.send(stream[:cut])
    time.sleep(0.05)
    server.send(stream[cut:])
    answers = [next_answer(server) for _ in range(3)] + remaining_answers(server)

    assert [answer["id"] for answer in answers if "result" in answer] == unordered([101, 102, 103])
    assert len(answers) == 3


@requirement("read.protocol.stdout-is-protocol")
def test_stdout_holds_only_messages_from_start_to_exit(analyst):
    server = analyst.connect(initialize=False)
    client = {"name": "raw", "version": "1"}
    lines = []

    server.send(
        request(1, "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
    )
    lines.append(server.read_line())
    server.notify("notifications/initialized")
    for number, sql in enumerate(["SELECT title FROM documents", "SELECT absent", "DROP"], 2):
        server.send(query(number, sql))
        lines.append(server.read_line())
    lines += filter(None, server.finish().stdout.split("\n"))

    assert {message_in(line).get("jsonrpc") for line in lines} == {"2.0"}


@requirement("read.protocol.stdout-is-protocol")
@slow
@duckdb_dialect
def test_a_long_statement_draws_no_progress_bar(analyst):
    # DuckDB starts drawing after two seconds, and only for scans whose progress it can estimate.
    server = analyst.connect()
    copies = [f"d{number}" for number in range(24)]
    tables = ", ".join(f"documents {copy}" for copy in copies)
    sql = f"SELECT max({' + '.join(f'{copy}.id' for copy in copies)}) FROM {tables}"

    server.send(query(101, sql, max_duration_ms=2500))

    assert next_answer(server)["id"] == 101
    assert remaining_answers(server) == []


@requirement("read.protocol.utf-8")
def test_text_survives_a_server_started_under_another_code_page(office, analyst):
    variables = {"LC_ALL": "C", "PYTHONIOENCODING": "cp1252", "PYTHONUTF8": "0"}
    server = started_under(variables, office, analyst)

    # The suffix shows a wrong decoding that the same wrong encoding would otherwise undo.
    answer = server.query("SELECT 'Žižkov 雪 🜁', substring('Žižkov' FROM 3)")

    assert answer.rows == [["Žižkov 雪 🜁", "žkov"]]
    assert "雪" in server.refusal('SELECT 1 FROM "雪"').message


@requirement("read.protocol.request-id")
def test_an_answer_repeats_its_requests_id(office, analyst):
    server = analyst.connect() if analyst.transport == "stdio" else None

    def answer_to(message):
        if server is None:
            return office.listener.post(analyst, message).response
        server.send(message)
        return next_answer(server)

    for request_id in REQUEST_IDS:
        for message in (
            request(request_id),
            request(request_id, "tables/rename"),
            request(request_id, "tools/list"),
            request(request_id, "tools/call", name="context.write"),
            request(request_id, "tools/call", name="context.query", arguments={"limit": "x"}),
            query(request_id, "SELECT 1"),
            query(request_id, "SELECT absent"),
            query(request_id, "SELECT id FROM payroll"),
        ):
            answer = answer_to(message)

            assert answer.get("id") == exactly(request_id)
            assert answer.get("jsonrpc") == "2.0"


@requirement("read.protocol.notification-unanswered")
def test_a_notification_gets_no_answer(office, analyst):
    messages = [
        request(None, "notifications/roots/list_changed"),
        request(None, "notifications/unheard-of"),
        request(None, "notifications/cancelled", requestId=9),
        request(None, "ping"),
        request(None, "tables/rename"),
        request(None, "tools/list"),
        request(None, "tools/call", name="context.write"),
        query(None, "SELECT 1"),
        query(None, "SELECT id FROM payroll"),
    ]
    for message in messages:
        del message["id"]

    if analyst.transport == "http":
        assert {office.listener.post(analyst, each).body.strip() for each in messages} == {b""}
        assert "result" in analyst.request("ping")
    else:
        server = analyst.connect()
        server.send(b"".join(map(line_of, messages)))
        assert answers_before_a_ping(server) == []


@requirement("read.protocol.parse-error")
def test_a_line_that_is_not_json_gets_a_parse_error(analyst):
    server = analyst.connect()
    lines = [b"hello\n", b'{"jsonrpc": "2.0", "id": 5\n', b'{"id": "\xff\xfe"}\n']

    server.send(b"".join(lines))
    answers = answers_before_a_ping(server)

    assert [(answer["id"], answer["error"]["code"]) for answer in answers] == [(None, -32700)] * 3


@requirement("read.protocol.invalid-request")
def test_json_that_is_no_request_gets_an_invalid_request_error(analyst):
    server = analyst.connect()
    messages = [7, None, [], [request(5)], {"jsonrpc": "2.0", "id": 6, "method": 7}]

    server.send(b"".join(map(line_of, messages)))
    answers = answers_before_a_ping(server)

    assert [answer["error"]["code"] for answer in answers] == [-32600] * 5


@requirement("read.protocol.blank-lines")
def test_blank_lines_are_skipped_and_crlf_ends_a_line(analyst):
    server = analyst.connect()

    server.send(b"\n\r\n  \n" + line_of(request(101)).replace(b"\n", b"\r\n") + b"\n")

    assert [answer["id"] for answer in answers_before_a_ping(server)] == [101]


@requirement("read.protocol.end-of-input")
def test_a_piped_script_gets_every_answer_and_a_clean_exit(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"title": "Memo"}])
    script = b"".join(line_of(query(number, "SELECT title FROM notes")) for number in range(5))

    output = cli.succeed(*cli.serving(), variables={"CONTEXTFUL_TOKEN": cli.mint()}, stdin=script)

    answers = [message_in(line) for line in output.lines]
    assert [answer["id"] for answer in answers] == unordered(range(5))
    assert [answer for answer in answers if "Memo" not in json.dumps(answer)] == []


@requirement("read.protocol.cancellation#1,2")
def test_a_cancelled_request_gets_no_result_and_the_next_is_answered(analyst):
    server = analyst.connect()
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 101}}

    # The deadline turns an ignored cancellation into an answer that shows, instead of a hang.
    server.send(query(101, ENDLESS, max_duration_ms=int(server.child.seconds * 500)))
    server.send(cancel)
    server.send(query(102, "SELECT 'next'"))
    answers = [next_answer(server), *remaining_answers(server)]

    assert [answer["id"] for answer in answers if "result" in answer] == [102]
    assert any("next" in str(answer.get("result")) for answer in answers)
