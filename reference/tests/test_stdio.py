"""The order of answers and the number of calls at once, which the contract leaves free."""

import json
import os
import threading

import pytest
from contextful_ref.face import stdio


@pytest.fixture
def connect():
    """Serves these requests, the whole input, and returns the server's thread and its output."""

    def start(answer, count):
        (source, requests), (answers, output) = os.pipe(), os.pipe()
        with os.fdopen(requests, "w") as lines:
            lines.writelines(json.dumps({"id": n, "method": "ping"}) + "\n" for n in range(count))

        def serve():
            with os.fdopen(source, "rb") as incoming, os.fdopen(output, "wb") as outgoing:
                stdio._Server(answer, incoming, outgoing).run()

        server = threading.Thread(target=serve, daemon=True)
        server.start()
        return server, os.fdopen(answers, "rb")

    return start


def test_quick_calls_are_answered_in_order(connect, monkeypatch):
    monkeypatch.setattr(stdio, "_LONG_CALL_SECONDS", 60)

    def answer(request, stop):
        threading.Event().wait(0.002 * (request.id % 2))
        return b"%d" % request.id

    _, answers = connect(answer, 40)

    with answers:
        assert [int(line) for line in answers] == [*range(40)]


def test_a_long_call_is_overtaken_and_still_answered_after_the_input_ends(connect):
    overtaken = threading.Event()

    def answer(request, stop):
        if request.id == 0:
            overtaken.wait(60)
        return b"%d" % request.id

    _, answers = connect(answer, 2)

    with answers:
        assert answers.readline() == b"1\n"
        overtaken.set()
        assert answers.read() == b"0\n"


@pytest.mark.parametrize("calls", [1, stdio.MAX_CONCURRENT_CALLS + 4])
def test_a_client_that_leaves_has_its_running_calls_cancelled(connect, monkeypatch, calls):
    monkeypatch.setattr(stdio, "_LONG_CALL_SECONDS", 0.001)
    running, started = min(calls, stdio.MAX_CONCURRENT_CALLS), []
    all_started = threading.Barrier(running + 1)

    def answer(request, stop):
        started.append(request.id)
        all_started.wait(60)
        while not stop.cancelled:
            threading.Event().wait(0.005)
        return b""

    server, answers = connect(answer, calls)
    all_started.wait(60)
    answers.close()
    server.join(60)

    assert not server.is_alive()
    assert sorted(started) == [*range(running)]
