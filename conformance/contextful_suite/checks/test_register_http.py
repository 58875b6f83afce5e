"""The listener's routes, and what it makes of a request's form."""

import json
from contextlib import closing

from contextful_suite import (
    Holder,
    advisory,
    exactly,
    needs,
    query_message,
    request_message,
    requirement,
    tool_message,
)
from contextful_suite.checks.listening import (
    CHUNKED,
    FIRST_TITLE,
    MEBIBYTE,
    NOTIFICATION,
    REQUEST_IDS,
    UPGRADE,
    in_chunks,
    names_in,
    reply_to,
)
from contextful_suite.harness.client import GREETING


def padded(size):
    return json.dumps(query_message(FIRST_TITLE)).encode().ljust(size)


def status_of_oversize(listener, path, who, declared):
    # One byte over is sent whole, since a server may count what arrives; a larger body never
    # ends, so a server that read on would give no answer.
    fields = {"content-type": "application/json", "content-length": str(declared)}
    fields["accept"] = "application/json, text/event-stream"
    with closing(listener.socket()) as wire:
        wire.send(listener.rendered("POST", path, who, fields))
        if not wire.answered(0.5):
            wire.send(padded(MEBIBYTE + 1))
        return wire.receive().status


@requirement("read.register.network-transport#1,2")
def test_a_posted_message_is_answered_as_json(office, analyst):
    reply = office.listener.post(analyst, {**query_message(FIRST_TITLE), "id": "first"})
    refused = office.listener.query(analyst, "SELECT id FROM payroll")

    assert (reply.status, refused.status) == (200, 200)
    assert reply.headers.get("content-type", "").split(";")[0].lower() == "application/json"
    assert reply.response["id"] == "first"
    assert reply.answer.rows == [["Handbook"]]
    assert "EnforceUnknownRelation" in refused.text
    assert refused.headers.get("content-type") == reply.headers.get("content-type")
    for request_id in REQUEST_IDS:
        echoed = office.listener.post(analyst, request_message("ping", None, request_id))
        assert (echoed.status, echoed.response["id"]) == (200, exactly(request_id))


@requirement("read.register.network-transport#2")
def test_the_answer_over_http_is_the_answer_over_stdio(office, analyst):
    stdio = analyst.over("stdio")

    for message in (
        request_message("ping"),
        request_message("tools/list"),
        request_message("no/such/method"),
        query_message("SELECT title, pages, 'Žižkov 雪' FROM documents ORDER BY id"),
        query_message("SELECT id FROM payroll"),
        tool_message("context.describe", table="documents"),
        tool_message("no.such_tool"),
        tool_message("context.query"),
        query_message("SELECT repeat('雪x', 50000) || id FROM documents ORDER BY id"),
        query_message("SELECT repeat('x', 2000) FROM documents", max_response_bytes=5000),
    ):
        reply = office.listener.post(analyst, message)
        assert reply.headers.get("content-type", "").lower().startswith("application/json")
        over_http = reply.response
        over_stdio = stdio.request(message["method"], message.get("params"))

        assert {**over_http, "id": None} == {**over_stdio, "id": None}


@requirement("read.register.network-transport#1,2")
def test_a_message_is_read_whole_however_a_client_sends_it(office, analyst):
    text = "Žižkov 雪 𝄞"
    body = json.dumps(query_message(f"SELECT '{text}'"), ensure_ascii=False, indent=2).encode()

    for headers in (
        {},
        {"content-type": "application/json; charset=utf-8"},
        {"accept": "text/event-stream, application/json"},
    ):
        request = office.listener.framed(analyst, body, headers)
        within_a_character = request.index("雪".encode()) + 1
        with closing(office.listener.socket()) as wire:
            wire.send(request[:within_a_character])
            wire.answered(0.03)
            wire.send(request[within_a_character:])
            reply = wire.receive()

        assert reply.headers.get("content-type", "").lower().startswith("application/json")
        assert reply.answer.cell == text


@requirement("read.register.stateless-session")
def test_a_notification_is_accepted_with_no_body(office, analyst):
    nameless_call = {
        name: value for name, value in query_message(FIRST_TITLE).items() if name != "id"
    }

    bound = office.credential(tables=["documents"], holder=Holder())

    for notification in (
        NOTIFICATION,
        nameless_call,
        {**nameless_call, "params": {"name": "no.such_tool", "arguments": {}}},
        {**NOTIFICATION, "method": "unheard/of"},
        {**NOTIFICATION, "method": "ping"},
        {**NOTIFICATION, "method": "notifications/cancelled", "params": {"requestId": "unseen"}},
    ):
        for who in (analyst, bound):
            reply = office.listener.post(who, notification)

            assert (reply.status, reply.body) == (202, b"")


@requirement("read.register.stateless-session#2")
def test_there_is_no_session_no_stream_and_no_other_path(office, analyst):
    listener = office.listener

    greeted = listener.post(analyst, request_message("initialize", GREETING))
    stream = listener.send("GET", listener.path, analyst, {"accept": "text/event-stream"})
    ended = listener.send("DELETE", listener.path, analyst)

    assert greeted.status == 200
    assert "mcp-session-id" not in greeted.headers
    assert (stream.status, ended.status) == (405, 405)
    for method in ("GET", "DELETE"):
        for headers in ({"accept": "application/json"}, {"mcp-session-id": "s1"}):
            assert listener.send(method, listener.path, analyst, headers).status == 405
    assert reply_to(listener, listener.rendered("GET", "/mcp", analyst, UPGRADE)).status == 405
    assert reply_to(listener, listener.rendered("GET", "/nowhere", analyst, UPGRADE)).status == 404
    for method, path in (
        ("GET", "/nowhere"),
        ("POST", "/mcp/more"),
        ("POST", "/mcpx"),
        ("GET", "/healthx"),
        ("GET", "/health/more"),
        ("GET", "/nowhere/health"),
        ("POST", "/nowhere/mcp"),
        ("GET", "/mcp/more"),
        ("DELETE", "/nowhere"),
        ("PUT", "/nowhere"),
    ):
        assert listener.send(method, path, analyst).status == 404


@requirement("read.register.stateless-session")
@advisory("upstream code")
def test_routing_needs_no_credential_and_names_the_allowed_method(office):
    wrong_method = office.listener.send("GET", office.listener.path)

    assert (wrong_method.status, wrong_method.headers.get("allow")) == (405, "POST")
    assert office.listener.send("GET", "/nowhere").status == 404


@requirement("read.register.request-body")
def test_a_body_above_one_mebibyte_is_refused_before_it_has_arrived(office, analyst):
    largest = office.listener.post(analyst, padded(MEBIBYTE))

    assert largest.status == 200
    assert largest.answer.rows == [["Handbook"]]

    # A request with two faults may be refused for either.
    for who, lawful in ((analyst, [413]), (None, [401, 413]), ("not-a-credential", [401, 413])):
        for declared in (MEBIBYTE + 1, 64 * MEBIBYTE, 2**32 + 1):
            status = status_of_oversize(office.listener, office.listener.path, who, declared)

            assert status in lawful


@requirement("read.register.request-body")
@advisory("upstream code")
def test_a_body_s_size_is_judged_before_the_credential(office):
    for who in (None, "not-a-credential"):
        assert status_of_oversize(office.listener, office.listener.path, who, 2 * MEBIBYTE) == 413


@requirement("read.register.request-body")
@needs("memory")
def test_the_claim_route_refuses_a_body_above_one_mebibyte(office, analyst):
    for declared in (MEBIBYTE + 1, 64 * MEBIBYTE):
        assert status_of_oversize(office.listener, "/memory/claims", analyst, declared) == 413


@requirement("read.register.request-body")
def test_the_body_limit_counts_the_bytes_of_one_request(office, analyst):
    request = office.listener.framed(analyst, padded(MEBIBYTE * 2 // 3))
    wide = json.dumps(query_message(f"SELECT 1 -- {'雪' * (MEBIBYTE // 3)}"), ensure_ascii=False)

    with closing(office.listener.socket()) as wire:
        for _ in range(2):
            wire.send(request)
            assert (wire.receive_or_close() or reply_to(office.listener, request)).status == 200
    with closing(office.listener.socket()) as wire:
        wire.send(office.listener.framed(analyst, wide.encode()))
        refused = wire.receive_or_close()

    assert refused is None or refused.status == 413


@requirement("read.register.request-body")
def test_a_chunked_body_above_one_mebibyte_is_not_served(office, analyst, deadline_seconds):
    def status(size, chunk, end=b"0\r\n\r\n"):
        with closing(office.listener.socket()) as wire:
            wire.send(office.listener.framed(analyst, b"", CHUNKED))
            wire.send(in_chunks(padded(size), chunk) + end)
            assert wire.answered(deadline_seconds), f"no answer after {size} bytes of a body"
            reply = wire.receive_or_close()
        return reply and reply.status

    # A server may refuse every chunked body, and its answer may be overtaken by a TCP reset.
    small = status(1000, 100)
    for oversized in (
        (MEBIBYTE + 1, MEBIBYTE // 2),
        (MEBIBYTE + 1, 4096),
        (2 * MEBIBYTE, MEBIBYTE // 2, b""),
    ):
        if (over := status(*oversized)) is not None:
            assert over == 413 if small == 200 else over >= 400

    assert small != 200 or status(MEBIBYTE, 4096) == 200


@requirement("read.register.malformed-body")
def test_a_body_that_is_no_json_object_is_a_bad_request(office, analyst):
    ping = request_message("ping")
    codes = {
        b"": -32700,
        b'{"jsonrpc": ': -32700,
        b'{"method": "\xff"}': -32700,
        b"7": -32600,
        b"null": -32600,
        json.dumps([ping]).encode(): -32600,
    }

    assert office.listener.post(analyst, ping).status == 200
    for body, code in codes.items():
        reply = office.listener.post(analyst, body)

        assert reply.status == 400
        assert (reply.json["error"]["code"], reply.json["id"]) == (code, None)
    assert office.listener.post(None, b"{").status == 401


@requirement("read.register.origin-check#1,2")
def test_a_request_from_an_untrusted_origin_is_forbidden(office, analyst):
    assert office.listener.query(analyst, FIRST_TITLE).answer.rows == [["Handbook"]]

    for origin in (
        "https://pages.invalid",
        "http://localhost.pages.invalid",
        "http://127.0.0.1.pages.invalid",
        "null",
    ):
        reply = office.listener.query(analyst, FIRST_TITLE, {"origin": origin})

        assert reply.status == 403
        assert "Handbook" not in reply.text
    for message in (request_message("tools/list"), NOTIFICATION):
        assert office.listener.post(analyst, message, {"origin": "null"}).status == 403


@requirement("read.register.origin-check")
def test_an_origin_is_not_trusted_for_matching_the_host_header(office, analyst):
    # After DNS rebinding both headers carry the page's name. The socket is still the listener's.
    name = f"pages.invalid:{office.listener.address[1]}"

    reply = office.listener.query(analyst, FIRST_TITLE, {"host": name, "origin": f"http://{name}"})

    assert reply.status == 403


@requirement("read.register.health")
def test_health_gives_the_build_to_anyone_and_nothing_of_the_store(office, analyst):
    build = names_in(office.listener.client(analyst).result("initialize", GREETING))

    expired = office.credential(tables=["documents"], expired=True)
    unproved = office.credential(tables=["documents"], holder=Holder()).credential

    for who in (None, "not-a-credential", expired, unproved, office.caller("director")):
        health = office.listener.send("GET", "/health", who)

        assert health.status == 200
        assert names_in(health.json) == build
        assert "documents" not in health.text


@requirement("read.register.health")
def test_health_does_not_notice_a_damaged_table(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"id": 1}])
    listener = cli.serve()

    for path in (cli.store / "tables" / "notes").rglob("*"):
        if path.is_file():
            path.unlink()
            path.write_text("damaged")

    assert listener.send("GET", "/health").status == 200


@requirement("read.register.health")
@advisory("upstream code")
def test_health_has_build_and_hydration_and_takes_only_get(office, analyst):
    greeted = office.listener.client(analyst).result("initialize", GREETING)

    health = office.listener.send("GET", "/health").json
    posted = office.listener.send("POST", "/health")

    assert health["contextful.build"] == greeted["contextful.build"]
    assert health["hydration"] == "complete"
    assert (posted.status, posted.headers.get("allow")) == (405, "GET")


@requirement("read.register.health-hydrated")
def test_a_server_that_holds_its_store_is_ready(office, analyst):
    # No driver step leaves a store half fetched, so the 503 is out of the kit's reach.
    assert office.listener.query(analyst, FIRST_TITLE).answer.rows == [["Handbook"]]

    ready = office.listener.send("GET", "/health?ready=hydrated")
    plain = office.listener.send("GET", "/health")

    assert (ready.status, plain.status) == (200, 200)
    assert office.listener.send("GET", "/health?ready=hydrated", "not-a-credential").status == 200
    assert set(ready.json) == set(plain.json)
    assert names_in(ready.json) == names_in(plain.json)


@requirement("authority.profile.introspection-surface")
def test_no_route_describes_a_credential(office, analyst):
    described = office.credential(tables=["documents"], subject={"agent": "agent://described"})
    body = json.dumps({"token": described.credential}).encode()
    headers = {"content-type": "application/json"}

    assert office.listener.query(described, FIRST_TITLE).status == 200
    for prefix in ("", "/token", "/auth", "/oauth", "/mcp"):
        for reply in (
            office.listener.send("GET", f"{prefix}/introspect", described),
            office.listener.send("POST", f"{prefix}/introspect", analyst, headers, body),
        ):
            assert reply.status >= 400
            assert "agent://described" not in reply.text
