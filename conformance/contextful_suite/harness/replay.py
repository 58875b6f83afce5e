"""Replays the events.json beside this file against the target: `python3 replay.py`.

It needs only Python. Files and commands go into a new temporary folder, and each answer is printed
beside the recorded one. Keys and tokens are made afresh, and recorded as `[secret-N]`.
Requests over HTTP are not replayed: failure.txt shows them.
"""

import json
import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

_SHORTEST_NAME = 8


class Replay:
    def __init__(self, scratch: str) -> None:
        self.renamed = {"[scratch]": scratch}
        self.processes: dict[int, subprocess.Popen[str]] = {}
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("CONTEXTFUL_")}

    def live(self, text: str) -> str:
        names = sorted(self.renamed, key=len, reverse=True)
        return re.sub("|".join(map(re.escape, names)), lambda name: self.renamed[name[0]], text)

    def learn(self, recorded: Any, answered: Any) -> None:
        """Where an answer has another token or id than it had, use the new one from now on."""
        if isinstance(recorded, dict) and isinstance(answered, dict):
            for name in recorded.keys() & answered.keys() - {"result", "error"}:
                self.learn(recorded[name], answered[name])
        elif isinstance(recorded, list) and isinstance(answered, list):
            for pair in zip(recorded, answered, strict=False):
                self.learn(*pair)
        elif isinstance(recorded, str) and isinstance(answered, str):
            is_name = len(recorded) >= _SHORTEST_NAME and len(recorded.split()) == 1
            if is_name and self.live(recorded) != answered:
                self.renamed[recorded] = answered

    def perform(self, event: dict[str, Any]) -> None:
        text = self.live(event["text"])
        if event["do"] == "file":
            path = Path(self.live(event["path"]))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode(errors="surrogateescape"))
        elif event["do"] == "start":
            self.start(event)
        elif (process := self.processes[event["process"]]).stdin and process.stdout:
            if event["do"] == "write" and text:
                show(">", event["text"])
                for folder in re.findall(r'"world": "\[scratch\](/[\w.-]+)"', event["text"]):
                    Path(self.renamed["[scratch]"] + folder).mkdir(exist_ok=True)
                process.stdin.write(text)
                process.stdin.flush()
            elif event["do"] == "read":
                self.compare(event["text"], process.stdout.readline())
            elif event["do"] == "wait":
                process.stdin.close()
                self.compare(event["text"], process.stdout.read())
                show("exit", f"{process.wait()} (was {event['status']})")

    def start(self, event: dict[str, Any]) -> None:
        show("$", shlex.join(event["command"]))
        folder = Path(self.live(event["path"]))
        folder.mkdir(parents=True, exist_ok=True)
        self.processes[event["process"]] = subprocess.Popen(
            [self.live(word) for word in event["command"]],
            cwd=folder,
            env=self.environment | {k: self.live(v) for k, v in event["variables"].items()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            errors="surrogateescape",
        )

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


def show(label: str, text: str) -> None:
    print(label, "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.strip()[:2000]))


def main() -> None:
    events = json.loads(Path(__file__).with_name("events.json").read_text(encoding="utf-8"))
    replay = Replay(os.path.realpath(tempfile.mkdtemp(prefix="replay-")))
    try:
        for event in events:
            replay.perform(event)
    finally:
        for process in replay.processes.values():
            process.terminate()
    show("The worlds are in", replay.renamed["[scratch]"])


if __name__ == "__main__":
    main()
