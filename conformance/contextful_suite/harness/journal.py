"""What was done to the target, kept so that a failure can be replayed without the kit."""

import json
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_REPLAY = Path(__file__).with_name("replay.py")
_LONGEST_OUTPUT = 20_000
# A server's start, its handshake and the answer to that are needed by every later check.
_OPENING_EVENTS = 4


@dataclass
class _Event:
    process: int
    folder: str | None
    """None for what concerns every world, such as the provisioner's start."""
    members: dict[str, Any]
    is_lasting: bool
    is_current: bool = True


class Journal:
    """Records nothing until it is given the scratch folder that holds the worlds."""

    def __init__(self) -> None:
        self._scratch = ""
        self._events: list[_Event] = []
        self._folders: dict[int, str | None] = {}
        self._homes: dict[int, str | None] = {}
        self._counts: dict[int, int] = {}
        self._servers: set[int] = set()
        self._touched: set[str | None] = {None}
        self._checked = 0

    def begin(self, scratch: Path) -> None:
        self._scratch = str(scratch)
        self._folder_pattern = re.compile(re.escape(self._scratch) + r"/([\w.-]+)")

    def note(self, process: int, action: str, text: str | bytes = "", **members: Any) -> None:
        """`process` is 0 for a file."""
        if not self._scratch:
            return
        if action in ("read", "wait"):
            text = text[:_LONGEST_OUTPUT]
        if isinstance(text, bytes):
            text = text.decode(errors="surrogateescape")
        if action in ("start", "file"):
            self._homes[process] = self._folders[process] = self._folder_in(members["path"])
        elif action == "write" and self._homes[process] is None:
            self._folders[process] = self._folder_in(text[:1000])  # a provisioner's step
        elif action == "read" and self._homes[process] is not None:
            self._servers.add(process)
        self._counts[process] = self._counts.get(process, 0) + 1
        is_lasting = process not in self._servers or self._counts[process] <= _OPENING_EVENTS
        entry = {"process": process, "do": action, "text": text, **members}
        self._events.append(_Event(process, self._folders[process], entry, is_lasting))
        self._touched.add(self._folders[process])

    def touch(self, folder: Path) -> None:
        self._touched.add(folder.name)

    def begin_check(self) -> None:
        """Forget what the last check said to servers, which no later check depends on."""
        recent = [each for each in self._events[self._checked :] if each.is_lasting]
        for event in recent:
            event.is_current = False
        self._events[self._checked :] = recent
        self._checked, self._touched = len(self._events), {None}

    def write_reproduction(self, folder: Path, failure: str, redact: Callable[[str], str]) -> None:
        idle = self._servers - {each.process for each in self._events if each.is_current}
        events = [
            each.members
            for each in self._events
            if each.folder in self._touched and each.process not in idle
        ]
        text = json.dumps(events, indent=1).replace(json.dumps(self._scratch)[1:-1], "[scratch]")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "events.json").write_text(redact(text), encoding="utf-8")
        (folder / "failure.txt").write_text(failure + "\n", encoding="utf-8")
        shutil.copy(_REPLAY, folder)

    def _folder_in(self, text: str) -> str | None:
        found = self._folder_pattern.search(text)
        return found[1] if found else None
