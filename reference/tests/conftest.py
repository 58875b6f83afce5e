"""A project in a folder of its own, driven through the verbs in this process."""

import json
import os
import subprocess
import sys
from itertools import count

import pytest
from contextful_ref.cli import main


class Server:
    """`mcp` in a process of its own, under the credential in the environment."""

    def __init__(self, *flags):
        command = [sys.executable, "-m", "contextful_ref", "mcp", *flags]
        self.process = subprocess.Popen(command, stdin=-1, stdout=-1, text=True)
        self._ids = count()

    def send(self, tool, **arguments):
        call = {"method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        print(json.dumps({"id": next(self._ids), **call}), file=self.process.stdin, flush=True)

    def receive(self):
        """The next answer's payload, or its refusal's text."""
        result = json.loads(self.process.stdout.readline())["result"]
        text = result["content"][0]["text"]
        return text if result.get("isError") else json.loads(text)

    def call(self, tool, **arguments):
        self.send(tool, **arguments)
        return self.receive()


@pytest.fixture
def verb(tmp_path, monkeypatch, capsys):
    """Runs a verb that must succeed, in a project that has a key and an all-round credential."""

    def run(*words):
        capsys.readouterr()
        with monkeypatch.context() as patch:
            if words[0] == "audit":  # which is the operator's alone
                patch.delenv("CONTEXTFUL_TOKEN")
            assert main(words) == 0, capsys.readouterr()
        return capsys.readouterr().out.strip()

    (tmp_path / "shop").mkdir()
    monkeypatch.chdir(tmp_path / "shop")
    for name in [name for name in os.environ if name.startswith("CONTEXTFUL_")]:
        monkeypatch.delenv(name)
    run("init", "shop", "--authoring-posture", "per_request")
    run("token", "policy", "init", "--audience", "contextful://shop")
    monkeypatch.setenv("CONTEXTFUL_ISSUER_PUBKEY", run("token", "keygen"))
    grant = ("--table=*", "--action=read", "--action=write", "--action=forget", "--zone=on-prem:hq")
    monkeypatch.setenv("CONTEXTFUL_TOKEN", run("token", "mint", "--on-behalf-of=user://a", *grant))
    return run


@pytest.fixture
def start_server(verb):
    servers = []

    def start(*flags):
        servers.append(Server(*flags))
        return servers[-1]

    yield start
    for server in servers:
        server.process.kill()
        server.process.communicate()
