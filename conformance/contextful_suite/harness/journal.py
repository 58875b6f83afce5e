"""What was done to the target, kept so that a failure can be replayed without the kit."""

import json
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from contextful_suite.harness.file_changes import FileChanges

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
        self._changes = FileChanges()
        self.begin(None)

    def begin(self, scratch: Path | None) -> None:
        """Start afresh."""
        self._scratch = str(scratch or "")
        self._folder_pattern = re.compile(re.escape(self._scratch) + r"/([\w.-]+)")
        self._changes.watch(self._scratch)
        self._events: list[_Event] = []
        self._endpoints: list[dict[str, Any]] = []
        self._folders: dict[int, str | None] = {}
        self._homes: dict[int, str | None] = {}
        self._counts: dict[int, int] = {}
        self._servers: set[int] = set()
        self._issuers: set[str] = set()
        self._touched: set[str | None] = {None}
        self._checked = 0

    def note(self, process: int, action: str, text: str | bytes = "", **members: Any) -> None:
        """Something that the kit did to a process, or heard from it."""
        if not self._scratch:
            return
        entry = _entry(action, text, process=process, **members)
        if action == "start":
            self._homes[process] = self._folders[process] = self._folder_in(members["path"])
        elif action == "write" and self._homes[process] is None:
            self._folders[process] = self._folder_in(entry["text"][:1000])  # a provisioner's step
        elif action == "read" and self._homes[process] is not None:
            self._servers.add(process)
        self._counts[process] = self._counts.get(process, 0) + 1
        is_lasting = process not in self._servers or self._counts[process] <= _OPENING_EVENTS
        self._add(_Event(process, self._folders[process], entry, is_lasting))

    def note_socket(self, socket: int, action: str, text: str | bytes = "") -> None:
        if self._scratch:
            self._add(_Event(0, None, _entry(action, text, socket=socket), is_lasting=False))

    def note_endpoint(self, address: str, answers: list[dict[str, Any]]) -> None:
        """A scripted model endpoint, with the list to which it adds each answer that it gives."""
        if self._scratch:
            self._endpoints.append(_entry("endpoint", address, answers=answers))

    def note_issuer(self, folder: Path) -> None:
        """A folder whose key and tokens other folders borrow."""
        self._issuers.add(folder.name)

    def touch(self, folder: Path) -> None:
        self._touched.add(folder.name)

    def settle(self) -> None:
        """Note the changes to files so far. What a written file holds is read only now."""
        for change in self._changes.take():
            folder = self._folder_in(change["paths"][-1])
            self._events.append(_Event(0, folder, change, is_lasting=True))
            self._touched.add(folder)

    def begin_check(self) -> None:
        """Forget what the last check said to servers, which no later check depends on."""
        self.settle()
        recent = [each for each in self._events[self._checked :] if each.is_lasting]
        for event in recent:
            event.is_current = False
        self._events[self._checked :] = recent
        self._checked, self._touched = len(self._events), {None}

    def write_reproduction(self, folder: Path, failure: str, redact: Callable[[str], str]) -> None:
        self.settle()
        idle = self._servers - {each.process for each in self._events if each.is_current}
        said = json.dumps(self._events_in(self._touched - self._issuers, idle))
        events = self._events_in(self._touched | self._issuers, idle | self._mints_unused_in(said))
        endpoints = {each["text"]: each for each in self._endpoints if each["text"] in said}
        text = json.dumps([*endpoints.values(), *events], indent=1)
        text = text.replace(json.dumps(self._scratch)[1:-1], "[scratch]")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "events.json").write_text(redact(text), encoding="utf-8")
        (folder / "failure.txt").write_text(failure + "\n", encoding="utf-8")
        shutil.copy(_REPLAY, folder)

    def _events_in(self, folders: set[str | None], left_out: set[int]) -> list[dict[str, Any]]:
        chosen = (each for each in self._events if each.folder in folders)
        return [each.members for each in chosen if each.process not in left_out]

    def _mints_unused_in(self, said: str) -> set[int]:
        """The processes by which an issuer made tokens for other checks."""
        past = [e for e in self._events if e.folder in self._issuers and not e.is_current]
        mints = {each.process for each in past if "mint" in each.members.get("command", ())}
        return mints & {e.process for e in past if e.members["text"].strip("=\n") not in said}

    def _add(self, event: _Event) -> None:
        self.settle()
        self._events.append(event)
        self._touched.add(event.folder)

    def _folder_in(self, text: str) -> str | None:
        found = self._folder_pattern.search(text)
        return found[1] if found else None


def _entry(action: str, text: str | bytes, **members: Any) -> dict[str, Any]:
    if action in ("read", "wait", "receive"):
        text = text[:_LONGEST_OUTPUT]
    if isinstance(text, bytes):
        text = text.decode(errors="surrogateescape")
    return {"do": action, "text": text, **members}


JOURNAL = Journal()
"""One for the process, as the changes to files that it hears of are the process's."""
