"""`contextful-kit run --url`, against a reference on loopback, and a relay that can misbehave."""

import json
import os
import re
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import sqlglot
from contextful_suite.harness.errors import BadTarget
from contextful_suite.harness.stage import Stage
from contextful_suite.harness.target import choose_target
from contextful_suite.harness.web import fetch
from contextful_suite.harness.world import Worlds

CELL = "a-cell-of-somebody-s-own"


@pytest.fixture(scope="module")
def world():
    with closing(Stage(choose_target(None, None), seed=1, patience=3)) as stage:
        landing = {"land": {"table": "shop/orders", "rows": [{"note": CELL}] * 3}}
        yield Worlds(stage).own(tables={"shop/orders": None, "quiet": None}, steps=[landing])


@pytest.fixture
def relay(world):
    origin = world.listener.origin
    state = SimpleNamespace(requests=[], answers=[], alter=lambda body, headers: body)

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            state.requests.append((self.command, body))
            headers = {name: value for name, value in self.headers.items() if name != "Host"}
            reply = fetch(self.command, origin + self.path, headers, body, 30)
            state.answers.append(answer := state.alter(reply.body, self.headers))
            self.send_response(reply.status)
            self.send_header("content-type", reply.headers.get("content-type", "text/plain"))
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}/mcp"
        yield state
        server.shutdown()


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
