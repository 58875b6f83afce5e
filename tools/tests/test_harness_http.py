"""The HTTP client against scripted loopback servers, and the credential steps on the reference."""

import json
import socketserver
import sys
import threading

import pytest
from contextful_suite.harness import web
from contextful_suite.harness.errors import Blocked, LeftOut, TargetBroke, WrongAnswer
from contextful_suite.harness.holder import Holder
from contextful_suite.harness.listener import Listener
from contextful_suite.harness.process import Host, Launch
from contextful_suite.harness.stage import Stage
from contextful_suite.harness.target import Target, choose_target
from contextful_suite.harness.world import Worlds

COUNT = "SELECT count(*) FROM probe"


@pytest.fixture
def host():
    host = Host()
    yield host
    host.close()


@pytest.fixture
def scripted():
    """Starts a server that writes what a function yields for each request, and then closes."""
    servers = []

    def start(script):
        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                head = b"".join(iter(self.rfile.readline, b"\r\n")).decode().lower()
                length = int(head.partition("content-length:")[2].partition("\r")[0] or 0)
                for chunk in script(json.loads(self.rfile.read(length) or "{}")):
                    self.wfile.write(chunk)

        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        server.daemon_threads = True
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return f"http://127.0.0.1:{server.server_address[1]}/mcp"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def response(status, body):
    text = body if isinstance(body, str) else json.dumps(body)
    return f"HTTP/1.1 {status} -\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()


def answers(request):
    payload = {"columns": ["n"], "rows": [[1]], "truncated": False}
    result = {"content": [], "structuredContent": payload}
    yield response(200, {"jsonrpc": "2.0", "id": request["id"], "result": result})


def test_a_server_may_close_each_connection_and_no_proxy_is_used(host, scripted, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", scripted(lambda _: [response(502, "a proxy")]))
    for name in ("NO_PROXY", "no_proxy", "http_proxy"):
        monkeypatch.delenv(name, raising=False)
    web.shared_client.cache_clear()
    client = Listener(host, scripted(answers)).client("a-secret-token")

    assert [client.query("any").cell for _ in range(20)] == [1] * 20
    assert "Bearer [redacted]" in host.transcript.present(host.transcript.exchanges[-1].sent)


@pytest.mark.parametrize(
    ("written", "error", "cause"),
    [
        (b"", TargetBroke, "no HTTP response"),
        (b"Welcome!\r\n\r\n", TargetBroke, "no HTTP response"),
        (response(200, "<html>"), TargetBroke, "junk in an HTTP body"),
        (response(500, "oops"), TargetBroke, "status 500"),
        (response(200, {"jsonrpc": "2.0", "id": "x", "result": {}}), TargetBroke, "another id"),
        (response(302, ""), WrongAnswer, "status 302"),
        (response(503, {"error": {"http": 503}}), WrongAnswer, "status 503"),
    ],
)
def test_a_fault_never_passes_for_a_refusal(host, scripted, written, error, cause):
    client = Listener(host, scripted(lambda _: [written])).client("token")

    with pytest.raises(error, match=cause):
        client.refusal("any")


@pytest.mark.parametrize("raw", [False, True])
def test_a_dripping_head_meets_the_deadline_and_an_endless_body_the_cap(host, scripted, raw):
    done = threading.Event()

    def drips(_):
        yield b"HTTP/1.1 200 OK\r\nSlow: "
        while not done.wait(0.02):
            yield b"x"

    def floods(_):
        yield b"HTTP/1.1 200 OK\r\n\r\n"
        while not done.is_set():
            yield b"x" * 2**20

    for script, host.seconds, cause in ((floods, 30, "flooded"), (drips, 0.2, "hung")):
        listener = Listener(host, scripted(script))
        with pytest.raises(TargetBroke, match=cause):
            listener.begin("token", "any").receive() if raw else listener.query("token", "any")
        listener.close()
    done.set()


def test_a_socket_reads_responses_in_turn_and_then_the_close(host, scripted):
    listener = Listener(host, scripted(lambda _: [response(200, "one") + response(404, "two")]))
    wire = listener.begin("token", "any")

    replies = [wire.receive(), wire.receive()]

    assert [(each.status, each.text) for each in replies] == [(200, "one"), (404, "two")]
    assert wire.receive_or_close() is None
    listener.close()


@pytest.mark.parametrize(
    "url",
    ["http://example.invalid:80/mcp", "https://127.0.0.1:1/", "http://127.0.0.1/", "http://[", ""],
)
def test_only_a_loopback_url_is_accepted(url):
    with pytest.raises(Blocked, match="loopback"):
        web.loopback_url(url)


def test_a_listener_that_exits_blocks_with_its_complaint(host, tmp_path):
    launch = Launch((sys.executable, "-S", "-c", "raise SystemExit('no port')"), tmp_path)

    with pytest.raises(Blocked, match=r"did not start.*\nno port"):
        Listener.start(host, launch)


def test_a_provisioner_may_answer_with_a_url_and_have_no_stdio(scripted, tmp_path):
    steps = ["declare", "land", "credential", "serve", "release"]
    answer = {"ok": True, "steps": steps, "transports": ["http"], "profiles": ["sql"]}
    answer |= {"credential": "token", "url": scripted(answers)}
    program = (
        "import sys\nfor line in sys.stdin:\n"
        "    open('log', 'a').write(line)\n"
        f"    print({json.dumps(answer)!r}, flush=True)"
    )
    stage = Stage(Target("provisioner", (sys.executable, "-S", "-c", program), tmp_path), seed=1)
    try:
        world = Worlds(stage).shared("probe")
        callers = [world.caller("reader"), world.credential(tables=["other"])]

        assert [caller.query("any").cell for caller in callers] == [1, 1]
        for raw in (callers[0].connect, lambda: world.listener.child):
            with pytest.raises(LeftOut):
                raw()
    finally:
        stage.close()
    asked = [json.loads(line)["step"] for line in (tmp_path / "log").read_text().splitlines()]
    assert (asked.count("serve"), asked[-1]) == (1, "release")


@pytest.fixture(scope="module", params=[None, "${python} -m contextful_ref"])
def stage(request):
    stage = Stage(choose_target(request.param, None), seed=1, patience=3)
    yield stage
    stage.close()


def test_both_adapters_bind_age_and_withdraw_credentials(stage):
    world = Worlds(stage).own("probe")
    parent = world.credential(tables=["*"], holder=Holder())
    child = world.attenuate(parent, tables=["probe"])
    refused = [
        world.credential(tables=["*"], **how)
        for how in ({"expired": True}, {"audience": "other"}, {"lifetime_seconds": 3601})
    ]

    def verdicts(*callers):
        return [world.listener.query(caller, COUNT).identifier for caller in callers]

    assert verdicts(*refused) == ["AuthorityExpired", "AudienceMismatch", "BearerLifetimeExceeded"]
    assert refused[0].admission_refusal(COUNT).identifier == "AuthorityExpired"
    assert child.query(COUNT).cell == "1"
    with world.broken("denylist"):
        assert world.listener.query(child, COUNT).status == 503
    world.revoke(child)
    assert verdicts(parent, child) == [None, "AuthorityRevoked"]
    world.raise_epoch()
    assert verdicts(parent, world.credential(tables=["*"])) == ["AuthorityRevoked", None]
    assert world.credential(tables=["*"], owner=True).query(COUNT).cell == "1"


@pytest.mark.parametrize("stage", [None], indirect=True)
def test_the_references_provisioner_has_the_optional_steps(stage):
    world = Worlds(stage).own("probe")
    world.land("fetched", [{"id": 1}], requests=[{"request_id": "q1"}])
    world.land("signed", [{"id": 1}], author={"on_behalf_of": "user://author"})
    reader = world.credential(grants=[{"tables": ["fetched"]}, {"tables": ["signed"]}])

    assert reader.query("SELECT request_id FROM fetched__requests").cell == "q1"
    with world.broken("audit"):
        assert reader.refusal("SELECT 1").identifier == "AuditEntryUnpersisted"
    assert reader.query("SELECT _authored_by FROM signed").cell == "user://author"
