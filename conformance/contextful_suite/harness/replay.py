"""Replays the events.json beside this file against the target: `python3 replay.py`.

It needs only Python. Files and commands go into a new temporary folder, and each answer is printed
beside the recorded one. Keys and tokens are made afresh, and recorded as `[secret-N]`.
"""

import http.client
import http.server
import json
import os
import re
import select
import shlex
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

Event = dict[str, Any]

_PATIENCE_SECONDS = 30
_SHORTEST_NAME = 8
_ADDRESS = re.compile(r"(?<=http://)[^/\s]+")


class Names:
    """What this run has in place of the recorded folders, tokens, ids and ports."""

    def __init__(self, scratch: str) -> None:
        self.renamed = {"[scratch]": scratch}

    def live(self, text: str) -> str:
        names = sorted(self.renamed, key=len, reverse=True)
        return re.sub("|".join(map(re.escape, names)), lambda name: self.renamed[name[0]], text)

    def learn(self, recorded: Any, answered: Any) -> None:
        if isinstance(recorded, dict) and isinstance(answered, dict):
            for name in recorded.keys() & answered.keys() - {"result", "error"}:
                self.learn(recorded[name], answered[name])
        elif isinstance(recorded, list) and isinstance(answered, list):
            for pair in zip(recorded, answered, strict=False):
                self.learn(*pair)
        elif isinstance(recorded, str) and isinstance(answered, str):
            if (old := _ADDRESS.search(recorded)) and (new := _ADDRESS.search(answered)):
                recorded, answered = old[0], new[0]
            is_name = len(recorded) >= _SHORTEST_NAME and len(recorded.split()) == 1
            if is_name and self.live(recorded) != answered:
                self.renamed[recorded] = answered

    def compare(self, recorded: str, answered: str) -> None:
        try:
            self.learn(json.loads(recorded), json.loads(answered))
        except ValueError:
            self.learn(recorded.strip(), answered.strip())
        if self.live(recorded) == answered:
            show("<", recorded)
        else:
            show("<", answered)
            show("was", recorded)


class Replay:
    """Has a method for each kind of event."""

    def __init__(self, scratch: str) -> None:
        self.names = Names(scratch)
        self.processes: dict[int, Any] = {}
        self.logs: dict[int, Path] = {}
        self.sockets: dict[int, socket.socket] = {}
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("CONTEXTFUL_")}

    def live_bytes(self, event: Event) -> bytes:
        return self.names.live(event["text"]).encode(errors="surrogateescape")

    def change(self, event: Event) -> None:
        for folder, recorded in event["listings"].items():
            with suppress(OSError):
                found = {each.name for each in Path(self.names.live(folder)).iterdir()}
                gone = [name for name in recorded if self.names.live(name) not in found]
                self.names.learn(gone, sorted(found - set(map(self.names.live, recorded))))
        paths = [Path(self.names.live(each)) for each in event["paths"]]
        module, _, function = event["call"].rpartition(".")
        if function == "mkdir":
            paths[0].mkdir(parents=True, exist_ok=True)
        elif function == "copyfile":
            shutil.copy(*paths)  # With its mode, as it may be a private key.
        elif function == "open":
            paths[0].write_bytes(self.live_bytes(event))
        else:
            show(function, shlex.join(event["paths"]))
            with suppress(FileNotFoundError):
                getattr({"os": os, "shutil": shutil}[module], function)(*paths)

    def start(self, event: Event) -> None:
        show("$", shlex.join(event["command"]))
        live, number = self.names.live, event["process"]
        self.logs[number] = Path(live(f"[scratch]/stderr-{number}.txt"))
        with self.logs[number].open("wb") as log:
            self.processes[number] = subprocess.Popen(
                [live(word) for word in event["command"]],
                cwd=live(event["path"]),
                env=self.environment | {k: live(v) for k, v in event["variables"].items()},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )

    def write(self, event: Event) -> None:
        if event["text"]:
            show(">", event["text"])
            self.processes[event["process"]].stdin.write(self.live_bytes(event))

    def read(self, event: Event) -> None:
        self.names.compare(event["text"], self.line(event["process"], _PATIENCE_SECONDS))

    def line(self, process: int, seconds: float) -> str:
        output = self.processes[process].stdout
        return decoded(output.readline() if select.select([output], [], [], seconds)[0] else b"")

    def wait(self, event: Event) -> None:
        process = self.processes[event["process"]]
        self.names.compare(event["text"], decoded(process.communicate(None, _PATIENCE_SECONDS)[0]))
        if complaint := decoded(self.logs[event["process"]].read_bytes()):
            show("stderr", complaint)
        show("exit", f"{process.returncode} (was {event['status']})")

    def signal(self, event: Event) -> None:
        show("signal", event["text"])
        self.processes[event["process"]].send_signal(int(event["text"]))

    def announce(self, event: Event) -> None:
        number, said, deadline = event["process"], "", time.monotonic() + _PATIENCE_SECONDS
        while self.processes[number].poll() is None and time.monotonic() < deadline:
            said += self.line(number, 0.02) + decoded(self.logs[number].read_bytes())
            if found := re.search(r"listening on (\S+)\s", said):
                return self.names.learn(event["text"], found[1])
        return show("no listener:", decoded(self.logs[number].read_bytes()))

    def connect(self, event: Event) -> None:
        host, _, port = self.names.live(event["text"]).rpartition(":")
        if event["text"] not in self.names.renamed:
            raise OSError(f"this replay started no listener in place of {event['text']}")
        address = (host.strip("[]"), int(port))
        self.sockets[event["socket"]] = socket.create_connection(address, _PATIENCE_SECONDS)

    def send(self, event: Event) -> None:
        show(">", event["text"])
        self.sockets[event["socket"]].sendall(self.live_bytes(event))

    def receive(self, event: Event) -> None:
        response = http.client.HTTPResponse(self.sockets[event["socket"]])
        response.begin()
        self.names.compare(event["text"], f"{response.status} {decoded(response.read())}")

    def hang_up(self, event: Event) -> None:
        self.sockets.pop(event["socket"]).close()

    def endpoint(self, event: Event) -> None:
        """Stand in for the model: the answer that the same question got, or else the next."""
        answers, live = event["answers"], self.names.live

        class Model(http.server.BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                asked = decoded(self.rfile.read(int(self.headers.get("content-length", 0))))
                same = (each for each in answers if live(each["asked"]) == asked)
                answer: Event = next(same, answers[0] if answers else {"status": 503})
                if len(answers) > 1:
                    answers.remove(answer)
                self.send_response(answer["status"])
                for name, value in answer.get("headers", ()):
                    self.send_header(name, live(value))
                self.end_headers()
                self.wfile.write(live(answer.get("body", "")).encode())

        server = http.server.HTTPServer(("127.0.0.1", 0), Model)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.names.renamed[event["text"]] = f"127.0.0.1:{server.server_port}"


def decoded(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")


def show(label: str, text: str) -> None:
    print(label, "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.strip()[:2000]))


def main() -> None:
    events = json.loads(Path(__file__).with_name("events.json").read_text(encoding="utf-8"))
    scratch = os.path.realpath(tempfile.mkdtemp(prefix="replay-"))
    replay = Replay(scratch)
    try:
        for event in events:
            try:
                getattr(replay, event["do"])(event)
            except (OSError, KeyError, http.client.HTTPException, subprocess.TimeoutExpired) as e:
                show("could not", f"{event['do']}: {e}")
    finally:
        for process in replay.processes.values():
            process.terminate()
    show("The worlds, and each process's stderr, are in", scratch)


if __name__ == "__main__":
    main()
