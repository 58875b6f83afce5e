"""What `serve` does beyond the contract: framing limits, MCP's headers and the run stream."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import chdir, contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path

import httpx
import pytest
from contextful_ref.cli import main
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

AUDIENCE = "contextful://shop"
SERVE = ["serve", "--http", "127.0.0.1:0", "--audience", AUDIENCE]
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
ENDLESS = {
    **PING,
    "method": "tools/call",
    "params": {
        "name": "context.query",
        "arguments": {
            "sql": "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n FROM t) "
            "SELECT count(*) FROM t"
        },
    },
}
VERSION = "io.modelcontextprotocol/protocolVersion"
META = {VERSION: "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


class Shop:
    def __init__(self, folder):
        self.folder = folder
        self.verb("init", "shop", "--authoring-posture", "per_request")
        self.verb("token", "policy", "init", "--audience", AUDIENCE)
        self.pin = self.verb("token", "keygen")
        (folder / "rows.csv").write_text("id\n1\n")
        for table in ("orders", "payroll"):
            run = ("--run-id", f"{table}-1", "--site-id", "hq")
            self.verb("context", "land", table, "--rows", "rows.csv", *run)
        self.headers = self.caller("user://first")

    def verb(self, *words):
        with chdir(self.folder), redirect_stdout(StringIO()) as printed:
            assert main(words) == 0
        return printed.getvalue().strip()

    def caller(self, name):
        subject = ("--on-behalf-of", name, "--zone", "on-prem:hq")
        token = self.verb("token", "mint", *subject, "--table", "orders")
        return {"Authorization": f"Bearer {token}"}

    @contextmanager
    def serving(self, slots, *flags, tuning=""):
        """A client of a new server, whose waits `tuning` may shorten."""
        program = (
            "from contextful_ref.face.http import connection, server\n"
            f"{tuning}\nfrom contextful_ref.cli import run\nrun()"
        )
        words = [*SERVE, "--public-key", self.pin, "--max-in-flight", str(slots), *flags]
        with subprocess.Popen(
            [sys.executable, "-c", program, *words],
            cwd=self.folder,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                line = process.stderr.readline()
                assert line.startswith("listening on "), line + process.stderr.read()
                url = line.split()[-1].removesuffix("/mcp")
                with httpx.Client(
                    base_url=url, headers=self.headers, trust_env=False, timeout=30
                ) as client:
                    client.process = process
                    yield client
            finally:
                process.kill()
            assert "Traceback" not in process.stderr.read()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(Path(tmp_path_factory.mktemp("shop")))


@pytest.fixture(scope="module")
def client(shop):
    with shop.serving(4, "--trusted-origin", "HTTPS://App.Example:443/") as client:
        yield client


def opened(client, sent):
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=30)
    connection.sendall(sent)
    return connection


def wire(client, message):
    body = json.dumps(message)
    head = f"Authorization: {client.headers['Authorization']}\r\nContent-Length: {len(body)}"
    return f"POST /mcp HTTP/1.1\r\n{head}\r\n\r\n{body}".encode()


def status_of(connection):
    with connection, connection.makefile("rb") as answer:
        return int(answer.readline().split()[1])


def await_health(client, status):
    assert any(client.get("/health").status_code == status for _ in range(20_000))


def stateless(client, method, headers=(), meta=META, **params):
    message = {**PING, "method": method, "params": {"_meta": meta, **params}}
    stated = {"MCP-Protocol-Version": meta[VERSION], "Mcp-Method": method}
    return client.post("/mcp", json=message, headers=stated | dict(headers))


def failure(response):
    return response.status_code, response.json()["error"]["code"]


@pytest.mark.parametrize(("size", "status"), [(65536, 200), (65537, 431)])
def test_a_head_is_limited_to_the_byte(client, size, status):
    head = b"GET /health HTTP/1.1\r\nPadding: ".ljust(size - 4, b"x") + b"\r\n\r\n"

    assert status_of(opened(client, head)) == status


def test_malformed_http_gets_400(client):
    assert status_of(opened(client, b"POST /mcp HTTP/1.1\r\nContent-Length: x\r\n\r\n")) == 400


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("size", "status"), [(2**20, 200), (2**20 + 1, 413), (2**23, 413)])
def test_a_body_is_limited_however_it_is_framed(client, chunked, size, status):
    body = json.dumps(PING).encode().ljust(size)

    assert client.post("/mcp", content=iter([body]) if chunked else body).status_code == status
    assert client.post("/mcp", json=PING).status_code == 200


def test_a_large_answer_arrives_whole(client):
    params = {"name": "context.query", "arguments": {"sql": "SELECT repeat('ab', 400000)"}}

    result = client.post("/mcp", json={**ENDLESS, "params": params}).json()["result"]

    assert result["structuredContent"]["rows"] == [["ab" * 400_000]]


def test_two_credentials_admit_nobody(client, shop):
    assert client.post("/mcp", json=PING, headers=[*shop.headers.items()] * 2).status_code == 401


@pytest.mark.parametrize(
    ("origin", "status"),
    [("https://app.example", 200), ("http://app.example", 403), ("null", 403), ("", 403)],
)
def test_only_a_listed_origin_is_trusted(client, origin, status):
    assert client.post("/mcp", json=PING, headers={"Origin": origin}).status_code == status


def test_an_unknown_version_header_is_refused_except_on_a_handshake(client):
    header = {"MCP-Protocol-Version": "2099-01-01"}

    refused = client.post("/mcp", json=PING, headers=header)
    greeted = client.post("/mcp", json={**PING, "method": "initialize"}, headers=header)

    assert failure(refused) == (400, -32022)
    assert "2026-07-28" in refused.json()["error"]["data"]["supported"]
    assert greeted.status_code == 200


def test_a_stateless_call_names_its_tool_in_a_header(client):
    def call(header):
        return stateless(client, "tools/call", {"Mcp-Name": header}, name="context.files")

    assert call("context.files").json()["result"]["resultType"] == "complete"
    assert call("=?base64?Y29udGV4dC5maWxlcw==?=").status_code == 200
    assert failure(call("context.query")) == (400, -32020)


def test_the_stateless_revision_keeps_its_own_rules(client):
    listing = stateless(client, "tools/list").json()["result"]
    incomplete = stateless(client, "tools/list", meta={VERSION: "2026-07-28"})
    unknown = stateless(client, "tools/list", meta=META | {VERSION: "2099-01-01"})

    assert (listing["cacheScope"], listing["ttlMs"]) == ("private", 0)
    assert failure(incomplete) == (400, -32602)
    assert failure(unknown) == (400, -32022)
    assert failure(stateless(client, "initialize")) == (404, -32601)


def test_a_run_is_seen_only_through_a_readable_table(client, shop):
    def stream(run):
        url = f"ws://{client.base_url.netloc.decode()}/runs/{run}/stream"
        return connect(url, additional_headers=shop.headers, proxy=None)

    with stream("orders-1") as websocket:
        (state,) = map(json.loads, websocket)
    with pytest.raises(InvalidStatus) as hidden, stream("payroll-1"):
        pass

    assert [sorted(commit) for commit in state["commits"]] == [["committed_at", "node_id", "table"]]
    assert hidden.value.response.status_code == 404
    assert hidden.value.response.body == client.get("/runs/absent/stream").content
    assert client.get("/runs/orders-1/stream").status_code == 426


def test_a_slow_sender_is_timed_out_and_loses_its_slot(shop):
    with shop.serving(1, tuning="connection.CLIENT_TIMEOUT_SECONDS = 0.3") as client:
        silent = opened(client, b"")
        half_a_head = opened(client, b"GET /health HT")
        half_a_body = opened(client, wire(client, PING)[:-1])

        assert [status_of(half_a_head), status_of(half_a_body)] == [408, 408]
        with silent:
            assert silent.recv(1) == b""
        assert client.get("/health").status_code == 200


def test_a_client_that_stops_reading_loses_its_slot(shop):
    params = {"name": "context.query", "arguments": {"sql": "SELECT repeat('x', 8000000)"}}
    with (
        shop.serving(1, tuning="connection.CLIENT_TIMEOUT_SECONDS = 0.3") as client,
        opened(client, wire(client, {**ENDLESS, "params": params})) as connection,
    ):
        assert connection.recv(12) == b"HTTP/1.1 200"

        await_health(client, 200)


def test_a_hang_up_stops_the_first_of_pipelined_requests(shop):
    with shop.serving(1) as client:
        with opened(client, wire(client, ENDLESS) + wire(client, PING)):
            await_health(client, 503)

        await_health(client, 200)


def test_only_its_own_caller_can_cancel_a_request(client, shop):
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    stranger = shop.caller("user://second")

    def answer_under_cancellation(connection, headers, attempts):
        for _ in range(attempts):
            assert client.post("/mcp", json=cancel, headers=headers).status_code == 202
            try:
                return connection.recv(4096)
            except TimeoutError:
                continue
        return None

    with opened(client, wire(client, ENDLESS)) as connection:
        connection.settimeout(0.02)

        assert answer_under_cancellation(connection, stranger, 10) is None
        assert answer_under_cancellation(connection, shop.headers, 1000).startswith(b"HTTP/1.1 200")


def test_a_drain_gives_up_at_its_deadline(shop):
    with (
        shop.serving(1, tuning="server.DRAIN_SECONDS = 0.1") as client,
        opened(client, wire(client, ENDLESS)),
    ):
        await_health(client, 503)
        client.process.send_signal(signal.SIGTERM)

        assert client.process.wait(30) == 1
        assert "dropped 1 " in client.process.stderr.read()


def test_an_idle_connection_does_not_hold_up_a_drain(shop):
    with shop.serving(1) as client, opened(client, b""):
        assert client.post("/mcp", json=ENDLESS | {"params": {"name": "context.files"}}).is_success
        client.process.send_signal(signal.SIGINT)

        assert client.process.wait(30) == 0


def test_a_taken_port_is_named(client, shop, capsys):
    address = client.base_url.netloc.decode()
    with chdir(shop.folder):
        status = main([*SERVE, "--http", address, "--public-key", shop.pin, "--max-in-flight", "1"])

    assert status == 1
    assert f"cannot listen on port {client.base_url.port}" in capsys.readouterr().err
