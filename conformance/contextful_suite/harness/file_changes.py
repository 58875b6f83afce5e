"""Hears of each change that this process makes to a world's files.

Checks tamper with a store through `pathlib` and `shutil`. Python's audit events report all of
that, so no check has to remember to.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

# The functions that a replay calls by these names, and how many of their arguments are paths.
_PATHS_OF = {
    "open": 1,
    "os.mkdir": 1,
    "os.remove": 1,
    "os.rename": 2,
    "os.rmdir": 1,
    "os.symlink": 2,
    "shutil.copyfile": 2,
    "shutil.copytree": 2,
    "shutil.rmtree": 1,
}


class FileChanges:
    def __init__(self) -> None:
        self._within = ""
        self._is_hooked = False
        self._pending: list[dict[str, Any]] = []

    def watch(self, folder: str) -> None:
        self._within, self._pending = folder, []
        if folder and not self._is_hooked:
            sys.addaudithook(self._hear)
            self._is_hooked = True

    def take(self) -> list[dict[str, Any]]:
        """The changes since the last call."""
        self._read_written()
        taken, self._pending = self._pending, []
        return taken

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _PATHS_OF or not self._within:
            return
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
        paths = [os.fspath(each) for each in arguments[: _PATHS_OF[event]] if type(each) is not int]
        if not paths or not str(paths[-1]).startswith(self._within):
            return
        # The steps inside a copy or a removal are not changes of their own.
        if sys._getframe(1).f_globals is vars(sys.modules["shutil"]) and "shutil" not in event:
            return
        self._read_written()
        change = {"do": "change", "call": event, "paths": paths, "text": ""}
        self._pending.append(change | {"listings": self._listings(Path(paths[0]))})

    def _read_written(self) -> None:
        """The event comes before the write, so a file's content is read at the next one."""
        if self._pending and (last := self._pending[-1])["call"] == "open":
            with suppress(OSError):
                last["text"] = Path(last["paths"][0]).read_bytes().decode(errors="surrogateescape")

    def _listings(self, path: Path) -> dict[str, list[str]]:
        """The neighbours of a stored file, by which a replay finds it under another name."""
        stored = (each for each in reversed(path.parents) if "/.contextful/context/" in str(each))
        return {
            str(each): sorted(child.name for child in each.iterdir())
            for each in stored
            if each.is_dir()
        }
