"""Requests in flight: running side by side, the ceiling on them, and the drain."""

import re
import signal
import socket
from functools import partial
from itertools import product

import pytest

from contextful_suite import (
    Holder,
    advisory,
    query_message,
    request_message,
    requirement,
    slow,
    tool_message,
)
from contextful_suite.checks.listening import (
    ENDLESS,
    FIRST_TITLE,
    MEBIBYTE,
    assorted_requests,
    eventually,
    fill,
    quick_request,
    reply_with,
)
from contextful_suite.harness.errors import TargetBroke

DRAIN_SECONDS = 20


def unfinished_request(listener, who, sql):
    """A request that lacks its last byte: in flight, at no cost, for as long as a check likes."""
    request = listener.framed(who, query_message(sql))
    wire = listener.socket()
    wire.send(request[:-1])
    # Connections are taken up in order, so this answer shows that the earlier one has been.
    assert listener.query(who, sql).status == 200
    return wire, request[-1:]


def is_for_health(request):
    return request.startswith(b"GET /health")


def assert_told_to_retry(listener, request, seconds):
    expected = f"503 for {request.splitlines()[0].decode()}"
    reply = eventually(seconds, expected, partial(reply_with, 503, listener, request))

    assert reply.headers.get("retry-after") == "1"


@requirement("read.register.concurrent-statements")
def test_quick_statements_overtake_a_slow_one(office, analyst, deadline_seconds):
    listener = office.listen()
    callers = [analyst, office.caller("director")]
    assert listener.query(analyst, FIRST_TITLE).status == 200

    # The deadline turns a queue behind this statement into a late answer, instead of a hang.
    running = listener.begin(analyst, ENDLESS, max_duration_ms=int(deadline_seconds * 800))

    for caller in callers * 8:
        assert listener.query(caller, FIRST_TITLE).answer.cell == "Handbook"
        assert running.answered() is False


@requirement("read.register.concurrent-statements")
def test_no_kind_of_request_waits_for_several_slow_statements(office, analyst, deadline_seconds):
    listener = office.listen()
    bound = office.credential(tables=["documents"], holder=Holder())
    messages = [
        query_message(FIRST_TITLE),
        query_message("SELECT count(*) FROM documents a JOIN documents b ON a.id = b.id"),
        tool_message("context.describe", table="documents"),
        request_message("tools/list"),
    ]
    for message in messages:
        listener.post(analyst, message)

    running = [
        listener.begin(who, ENDLESS, max_duration_ms=int(deadline_seconds * 800))
        for who in (analyst, bound, analyst, bound)
    ]

    for who, message in product((analyst, bound), messages):
        assert listener.post(who, message).status == 200
    # Stopping a statement interrupts its own connection and no other.
    assert listener.query(analyst, ENDLESS, max_duration_ms=20).status == 200
    for number, wire in enumerate(running):
        assert not wire.answered(0.01), number


@requirement("read.register.concurrent-statements")
def test_a_slow_template_delays_no_request_by_either_route(worlds, deadline_seconds):
    limits = {"limits": {"max_duration_ms": int(deadline_seconds * 800)}}
    world = worlds.own(
        tables={"documents": {"policy": limits}},
        declarations={"query_templates": [{"id": "endless", "sql": ENDLESS}]},
        steps=[{"land": {"table": "documents", "rows": [{"id": 1, "title": "Handbook"}]}}],
    )
    caller, listener = world.credential(tables=["documents"], templates=["endless"]), world.listener
    assert listener.query(caller, FIRST_TITLE).status == 200

    for message in (tool_message("endless"), tool_message("context.execute_query", id="endless")):
        running = listener.socket()
        running.send(listener.framed(caller, message))
        for _ in range(8):
            assert listener.query(caller, FIRST_TITLE).answer.cell == "Handbook"
            assert running.answered() is False
        running.close()


@requirement("read.register.serve-declaration")
@pytest.mark.parametrize(
    ("flag", "options"),
    [
        ("--audience", {"audience": None}),
        ("--max-in-flight", {"max_in_flight": None}),
        ("--max-in-flight", {"max_in_flight": 0}),
        pytest.param("--audience", {"audience": " "}, marks=advisory("upstream code")),
    ],
    ids=["no-audience", "no-ceiling", "zero-ceiling", "blank-audience"],
)
def test_serve_needs_an_audience_and_a_positive_ceiling(cli, flag, options):
    cli.declare({"notes": {}})

    # With its port taken, a server that went as far as to bind fails for another reason.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        output = cli.refusal(*cli.listening(http=address, **options))

    assert "ServeDeclarationMissing" in output.identifiers
    assert flag in output.stderr
    assert "listening on" not in output.stderr


@requirement("read.register.serve-declaration")
def test_serve_starts_with_an_audience_and_a_ceiling_of_one(cli):
    cli.declare({"notes": {}})

    assert cli.serve(max_in_flight=1).send("GET", "/health").status == 200


@requirement("read.register.past-ceiling")
def test_a_request_past_the_ceiling_is_told_to_retry(office, analyst, deadline_seconds):
    listener = office.listen(max_in_flight=2)
    quick = quick_request(listener, analyst)
    lasting = deadline_seconds * 3000

    running, shed = fill(listener, analyst, 2, quick, deadline_seconds, lasting)

    assert shed.headers.get("retry-after") == "1"
    assert "Handbook" not in shed.text
    # The ceiling is the listener's, and neither one credential's nor one method's.
    for request in (
        quick_request(listener, office.caller("director")),
        quick_request(listener, office.credential(tables=["documents"], holder=Holder())),
        listener.framed(analyst, request_message("tools/list")),
        *(each for each in assorted_requests(listener, analyst) if not is_for_health(each)),
    ):
        assert_told_to_retry(listener, request, deadline_seconds)
    assert len(running) == 2
    for number, wire in enumerate(running):
        assert not wire.answered(), number


@requirement("read.register.past-ceiling")
def test_a_full_listener_sheds_a_health_probe(office, analyst, deadline_seconds):
    listener = office.listen(max_in_flight=1)
    quick = quick_request(listener, analyst)

    fill(listener, analyst, 1, quick, deadline_seconds, deadline_seconds * 3000)

    for request in filter(is_for_health, assorted_requests(listener, analyst)):
        assert_told_to_retry(listener, request, deadline_seconds)


@requirement("read.register.past-ceiling", "read.register.connection-ceiling")
@advisory("upstream code")
def test_a_request_is_in_flight_from_the_arrival_of_its_head(office, analyst, deadline_seconds):
    listener = office.listen(max_in_flight=2)
    quick = quick_request(listener, analyst)
    wires = [listener.socket() for _ in range(2)]

    for wire in wires:
        wire.send(quick[:-1])

    # A probe may overtake one of them, which is then the request that is shed.
    def one_is_shed():
        return any(wire.answered(0.05) for wire in wires) or reply_with(503, listener, quick)

    eventually(deadline_seconds, "503 while two bodies are awaited", one_is_shed)


@requirement("read.register.past-ceiling")
def test_a_request_that_takes_the_last_slot_is_served(office, analyst, deadline_seconds):
    listener = office.listen(max_in_flight=2)
    quick = quick_request(listener, analyst)
    running = listener.begin(analyst, ENDLESS, max_duration_ms=int(deadline_seconds * 3000))

    for _ in range(3):
        served = eventually(deadline_seconds, "200", lambda: reply_with(200, listener, quick))

        assert served.answer.cell == "Handbook"
    assert running.answered() is False


@requirement("read.register.connection-ceiling#1,2")
def test_a_slot_is_held_until_the_answer_and_a_surplus_is_not_parsed(
    office, analyst, deadline_seconds
):
    listener = office.listen(max_in_flight=1)
    unparsable = listener.framed(analyst, b"{not json")
    quick = quick_request(listener, analyst)

    (running,), _ = fill(listener, analyst, 1, unparsable, deadline_seconds, deadline_seconds * 25)

    assert running.receive().status == 200
    running.close()
    for _ in range(3):
        served = eventually(deadline_seconds, "200", lambda: reply_with(200, listener, quick))

        assert served.answer.cell == "Handbook"


@requirement("read.register.connection-ceiling")
def test_a_request_frees_its_slot_however_it_is_answered(office, analyst, deadline_seconds):
    listener = office.listen(max_in_flight=1)
    quick = quick_request(listener, analyst)

    def is_taken_up(request):
        return reply_with(503, listener, request) is None

    for request in (
        *assorted_requests(listener, analyst),
        listener.framed(analyst, b" " * (MEBIBYTE + 1)),
        listener.framed(analyst, query_message("SELECT id FROM payroll")),
        listener.framed(analyst, query_message("SELECT absent")),
        listener.framed(analyst, query_message(ENDLESS, max_duration_ms=1)),
    ):
        eventually(deadline_seconds, "a free slot", partial(is_taken_up, request))
        eventually(deadline_seconds, "200", partial(reply_with, 200, listener, quick))
    # Nor has any of them freed its slot twice.
    fill(listener, analyst, 1, quick, deadline_seconds, deadline_seconds * 3000)


@requirement("read.register.connection-ceiling")
def test_a_slot_is_held_while_a_large_answer_waits_to_be_read(office, analyst, deadline_seconds):
    listener = office.listen(max_in_flight=1)
    quick = quick_request(listener, analyst)
    size = 6 * MEBIBYTE
    wire = listener.begin(analyst, f"SELECT repeat('x', {size})")

    wire.answered(deadline_seconds)
    served = reply_with(200, listener, quick)
    # A refusal or a cut answer may fit in the socket's buffers, and so be written at once.
    is_large = served and len(wire.receive().body) > 2 * size
    wire.close()

    assert not is_large, "a request was served while the only slot's answer was unwritten"
    eventually(deadline_seconds, "200", partial(reply_with, 200, listener, quick))


@requirement("read.register.past-ceiling")
def test_a_request_that_was_shed_can_be_sent_again_with_its_proof(
    office, analyst, deadline_seconds
):
    listener = office.listen(max_in_flight=1)
    proved = quick_request(listener, office.credential(tables=["documents"], holder=Holder()))
    quick = quick_request(listener, analyst)
    (running,), _ = fill(listener, analyst, 1, quick, deadline_seconds, 300)

    shed = reply_with(503, listener, proved)
    running.receive()
    running.close()

    if shed:
        eventually(deadline_seconds, "200", partial(reply_with, 200, listener, proved))


@requirement("read.register.hang-up-frees-slot")
def test_hanging_up_frees_the_slot_of_an_endless_statement(office, analyst, deadline_seconds):
    listener = office.listen(max_in_flight=1)
    quick = quick_request(listener, analyst)
    (running,), _ = fill(listener, analyst, 1, quick, deadline_seconds, deadline_seconds * 3000)

    running.close()
    served = eventually(deadline_seconds, "200", lambda: reply_with(200, listener, quick))

    assert served.answer.cell == "Handbook"


def is_turned_away(listener, request):
    """Whether a new request goes unserved, by any means: how is another clause's concern."""
    try:
        return reply_with(200, listener, request) is None
    except TargetBroke:
        return True


@requirement("read.register.stop-drain")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_stop_answers_accepted_requests_and_exits_cleanly(
    office, analyst, deadline_seconds, name
):
    listener = office.listen()
    accepted, rest = unfinished_request(listener, analyst, FIRST_TITLE)
    late = quick_request(listener, analyst)

    listener.child.signal(getattr(signal, name))
    eventually(deadline_seconds, "a new request unserved", lambda: is_turned_away(listener, late))
    accepted.send(rest)
    reply = accepted.receive_or_close()
    accepted.close()

    assert reply is not None
    assert reply.answer.cell == "Handbook"
    assert listener.finish().status == 0


@requirement("read.register.draining-health")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_draining_server_tells_new_connections_to_retry(office, analyst, deadline_seconds, name):
    listener = office.listen()
    unfinished_request(listener, analyst, FIRST_TITLE)
    assert listener.send("GET", "/health").status == 200

    listener.child.signal(getattr(signal, name))

    for request in (*assorted_requests(listener, analyst), quick_request(listener, analyst)):
        assert_told_to_retry(listener, request, deadline_seconds)


@requirement("read.register.drain-unfinished#1,2")
@slow
def test_a_drain_drops_and_counts_what_is_still_open(office, analyst):
    listener = office.listen()
    wires = [unfinished_request(listener, analyst, FIRST_TITLE)[0] for _ in range(3)]
    before = listener.child.stderr()

    listener.child.signal(signal.SIGTERM)
    dropped_early = wires[0].answered(DRAIN_SECONDS - 5)
    output = listener.finish(seconds=5)

    assert dropped_early is False
    assert output.status != 0
    assert "3" in re.findall(r"\d+", output.stderr.removeprefix(before))
