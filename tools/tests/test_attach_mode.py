"""`contextful-kit run --url`, against a reference on loopback, and a relay that can misbehave."""

import json
import os
import re
import ssl
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import sqlglot
from contextful_kit.run.execute import ATTACHED_CHECKS
from contextful_kit.trace import markers
from contextful_suite.harness.errors import BadTarget
from contextful_suite.harness.stage import Stage
from contextful_suite.harness.target import choose_target
from contextful_suite.harness.web import fetch
from contextful_suite.harness.world import Worlds

CELL = "a-cell-of-somebody-s-own"
# For each requirement, a breach of it: where the relay looks, what for, and what it puts there.
FAULTS = {
    "read.protocol.handshake": ("answer", rb'"serverInfo"', b'"server"'),
    "read.protocol.ping": ("answer", rb'"result":{}', b'"result":{"pong":true}'),
    "read.protocol.request-id": ("answer", rb'"id":"7"', b'"id":7'),
    "read.protocol.unknown-method": ("request", rb"contextful_kit_absent", b"ping"),
    "read.protocol.unknown-tool": ("request", rb"contextful_kit_absent", b"context.query"),
    "read.protocol.tool-listing": ("answer", rb'"type":"string"', b'"type":"text"'),
    "read.protocol.result-content": ("answer", rb'"content":', b'"isError":0,"content":'),
    "read.protocol.text-equals-structured": ("answer", rb'word\\"', rb'other\\"'),
    "read.protocol.utf-8": ("answer", "雪".encode(), b"?"),
    "read.register.network-transport": ("type", rb"application/json", b"text/plain"),
    "read.register.credential-missing": ("status", rb"401", b"200"),
    "read.register.admission-refused": ("status", rb"401", b"403"),
    "read.register.stateless-session": ("status", rb"202", b"200"),
    "read.register.malformed-body": ("status", rb"400", b"200"),
    "read.register.origin-check": ("header", "origin", None),
    "read.register.health": ("status", rb"200", b"401"),
    "read.register.tool-set": ("answer", rb'"name":"context.query"', b'"name":"sql"'),
    "read.register.bare-name": ("request", rb"shop/orders", b"unregistered"),
    "read.guard.single-read-only-statement": ("request", rb"; SELECT 'word' AS said", b""),
    "read.guard.engine-own-parse": ("request", rb"/\*|\*/", b""),
    "read.guard.unregistered-relation": ("request", rb"contextful_kit_absent", b"quiet"),
    "read.guard.whole-tree-walk": ("request", rb" FROM contextful_kit_absent", b""),
    "read.guard.table-function": ("request", rb"generate_series\(1, 1\)", b"quiet"),
    "read.guard.query-binding": ("request", rb'"integer"', b'"string"'),
    "read.respond.one-projection": ("request", rb"'last' AS z, 1 AS a", b"1 AS a, 'last' AS z"),
    "read.respond.repeated-column-names": ("request", rb"2 AS v", b"2 AS v_1"),
    "read.respond.type-is-the-cell": ("answer", rb'("rows":\[\[(.*?)\]\])', rb'"kind":\2,\1'),
    "read.respond.wide-number-shape": ("request", rb"BIGINT", b"INTEGER"),
    "read.respond.zero-rows-is-success": ("request", rb"1 = 0", b"error('none')"),
    "read.respond.in-band-error": ("answer", rb'"isError":true', b'"isError":false'),
    "read.respond.row-ceiling": ("request", rb'"limit": 2', b'"limit": 3'),
    "read.respond.truncation-is-exact": ("answer", rb'"truncated":true', b'"truncated":false'),
    "read.respond.truncation-cause": ("answer", rb'"source":"request"', b'"source":"face"'),
}
JUDGE_EACH = """
import json, sys
from contextful_kit.run.execute import run_checks
from contextful_suite.harness.settings import Settings

def kinds(name):
    settings = Settings(url=f"{sys.argv[1]}/{name}/mcp", preflight=False, patience=3)
    return [each.kind for each in run_checks({name}, settings).outcomes]

print(json.dumps({name: kinds(name) for name in sys.argv[2:]}))
"""


@pytest.fixture(scope="module")
def world():
    with closing(Stage(choose_target(None, None), seed=1, patience=3)) as stage:
        landing = {"land": {"table": "shop/orders", "rows": [{"note": CELL}] * 3}}
        yield Worlds(stage).own(tables={"shop/orders": None, "quiet": None}, steps=[landing])


@contextmanager
def relaying(world, context=None):
    """Under `/ID/`, the relay has the fault that `FAULTS` gives for that requirement."""
    origin = world.listener.origin
    state = SimpleNamespace(requests=[], answers=[], alter=lambda body, headers: body)

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            state.requests.append((self.command, body))
            prefix, _, path = self.path.rpartition("/")
            part, old, new = FAULTS.get(prefix[1:], (None, b"", b""))

            def faulty(name, text):
                return re.sub(old, new, text) if name == part else text

            headers = {name.lower(): value for name, value in self.headers.items()}
            for name in ("host", "content-length", *[old] * (part == "header")):
                headers.pop(name, None)
            reply = fetch(self.command, f"{origin}/{path}", headers, faulty("request", body), 30)
            state.answers.append(answer := state.alter(faulty("answer", reply.body), self.headers))
            self.send_response(int(faulty("status", b"%d" % reply.status)))
            media = reply.headers.get("content-type", "text/plain").encode()
            self.send_header("content-type", faulty("type", media).decode())
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.origin = f"{'https' if context else 'http'}://127.0.0.1:{server.server_port}"
        state.url = f"{state.origin}/mcp"
        yield state
        server.shutdown()


@pytest.fixture
def relay(world):
    with relaying(world) as state:
        yield state


def attach(folder, url, token, *arguments):
    run = subprocess.run(
        [sys.executable, "-m", "contextful_kit", "run", "--url", url, "--patience=3", *arguments],
        cwd=folder,
        env={**os.environ, "CONTEXTFUL_TOKEN": token},
        capture_output=True,
        text=True,
    )
    written = [file.read_text() for file in folder.rglob("*") if file.is_file()]
    run.everything = "".join([run.stdout, run.stderr, *written])
    run.report = json.loads((folder / "contextful-report/report.json").read_text())
    run.verdicts = {each["id"]: each["verdict"] for each in run.report["requirements"]}
    assert token.rstrip("=") not in run.everything
    return run


def test_a_deployment_is_only_read_and_no_profile_is_claimed(tmp_path, world, relay):
    run = attach(tmp_path, relay.url, world.credential(tables=["*"]).credential, "--strict")

    assert run.returncode == 0, run.stdout
    assert run.report["target"] == relay.url
    assert {each["standing"] for each in run.report["profiles"].values()} == {"partial", "not run"}
    assert run.verdicts["read.register.credential-missing"] == "pass"
    assert run.verdicts["read.guard.single-read-only-statement"] == "not-run"  # seen in part
    assert run.verdicts["read.register.quiet-table"] == "not-run"
    assert "not-claimed" not in run.verdicts.values()

    assert {method for method, _ in relay.requests} == {"GET", "POST"}
    calls = [json.loads(body)["params"] for _, body in relay.requests if b"tools/call" in body]
    tools = {"context.describe", "context.query", "contextful_kit_absent"}
    assert {call["name"] for call in calls} == tools
    texts = {call["arguments"]["sql"] for call in calls if "sql" in call["arguments"]}
    assert any('"shop/orders"' in text for text in texts)
    for text in texts:
        for statement in sqlglot.parse(text, "duckdb"):
            assert isinstance(statement, sqlglot.exp.Query)
            assert not statement.find(sqlglot.exp.DML, sqlglot.exp.DDL, sqlglot.exp.Into)
    assert CELL.encode() not in b"".join(relay.answers)


def test_each_check_fails_when_its_own_clause_is_broken(world, relay):
    token = world.credential(tables=["*"]).credential

    printed = subprocess.check_output(
        [sys.executable, "-c", JUDGE_EACH, relay.origin, *FAULTS],
        env={**os.environ, "CONTEXTFUL_TOKEN": token},
    )

    assert FAULTS.keys() == {each.requirement for each in markers.scan(ATTACHED_CHECKS)[0]}
    assert [
        name for name, kinds in json.loads(printed).items() if "wrong-answer" not in kinds
    ] == []


def test_over_https_the_token_goes_only_to_a_trusted_certificate(tmp_path, world, monkeypatch):
    token = world.credential(tables=["*"]).credential
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=relay -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.check_call(["openssl", *request.split(), "-keyout", key, "-out", certificate])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    with relaying(world, context) as relay:
        unknown = attach(tmp_path, relay.url, token, "--only=read.protocol.ping")
        assert (unknown.returncode, relay.requests) == (2, [])
        assert "CERTIFICATE_VERIFY_FAILED" in unknown.stdout

        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        trusted = attach(tmp_path, relay.url, token, "--only=read.protocol.ping")
        assert trusted.verdicts["read.protocol.ping"] == "pass"


def test_a_server_of_another_kind_fails_for_its_tools_and_not_for_each_statement(
    tmp_path, world, relay
):
    relay.alter = lambda body, headers: body.replace(b'"name":"context.', b'"name":"other.')

    run = attach(tmp_path, relay.url, world.credential(tables=["*"]).credential)

    failed = [name for name, verdict in run.verdicts.items() if verdict == "fail"]
    assert (run.returncode, failed) == (1, ["read.register.tool-set"])


def test_a_tight_grant_fails_nothing(tmp_path, world):
    token = world.credential(tables=["absent"], max_rows=1).credential

    run = attach(tmp_path, world.listener.url, token, "--strict")

    assert run.returncode == 0, run.stdout


def test_a_faulty_deployment_fails_and_its_echo_of_the_token_is_hidden(tmp_path, world, relay):
    def alter(body, headers):
        echo = f'"truncated":false,"contextful.echo":"{headers["authorization"]}"'
        body = body.replace(b"TableFunctionRefused", b"SomethingElse")
        return re.sub(rb'"truncated": ?true', echo.encode(), body)

    relay.alter = alter

    run = attach(tmp_path, relay.url, world.credential(tables=["*"]).credential)

    failed = {name for name, verdict in run.verdicts.items() if verdict == "fail"}
    assert run.returncode == 1
    assert failed == {"read.guard.table-function", "read.respond.truncation-is-exact"}
    assert '"Bearer [redacted]' in run.stdout
    assert f"contextful-kit run --url {relay.url}" in run.stdout


@pytest.mark.parametrize(
    ("path", "cause"), [("/mcp", "AuthorityExpired"), ("/other", "is no MCP endpoint")]
)
def test_a_refused_token_or_a_wrong_path_gives_no_verdict(tmp_path, world, path, cause):
    token = world.credential(tables=["*"], expired=True).credential

    run = attach(tmp_path, world.listener.origin + path, token)

    assert run.returncode == 2
    assert cause in run.stdout


@pytest.mark.parametrize(
    ("url", "token", "cause"),
    [
        ("http://deployment.invalid/mcp", "long-enough", "needs https"),
        ("https://me:hunter2@127.0.0.1/mcp", "long-enough", "takes no user"),
        ("https://127.0.0.1/mcp?token=hunter2", "long-enough", "takes no user"),
        ("https://127.0.0.1:hunter2/mcp", "long-enough", "such as"),
        ("", "long-enough", "such as"),
        ("https://127.0.0.1/mcp", " \r\n", "needs a bearer credential"),
        ("https://127.0.0.1/mcp", "Bearer hunter2", "one word"),
        ("https://127.0.0.1/mcp", "hunter2", "too short"),
    ],
)
def test_a_bad_url_or_token_is_refused_unrepeated_before_any_request(
    monkeypatch, url, token, cause
):
    monkeypatch.setenv("CONTEXTFUL_TOKEN", token)

    with pytest.raises(BadTarget, match=cause) as raised:
        choose_target(None, None, url)

    assert "hunter2" not in str(raised.value)
