"""Which file of checks a worker takes next."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from contextful_kit.problems import read_text

# `shared_world("shop")` and its kin, or a maker such as `shared_desk()` that knows its own world.
_SHARED_WORLD = re.compile(r'\bshared\w*\("([\w-]+)"|= (shared_\w+)\(\)')


class Rota:
    """Each worker builds its own shared worlds, so one world's files should go to one worker."""

    def __init__(self, files: Sequence[Path], keeps_order: bool = False) -> None:
        self._left = {file: set() if keeps_order else _worlds_in(file) for file in files}
        self._built: set[str] = set()

    def __len__(self) -> int:
        return len(self._left)

    def take(self, among: Collection[Path], own_worlds: set[str]) -> Path | None:
        """A file that needs a world of this worker's, or else none of another's, or else any."""

        def waste(file: Path) -> tuple[bool, bool]:
            worlds = self._left[file]
            return worlds.isdisjoint(own_worlds), bool(worlds & self._built - own_worlds)

        file = min((each for each in self._left if each in among), key=waste, default=None)
        if file is not None:
            own_worlds |= self._left.pop(file)
            self._built |= own_worlds
        return file


def _worlds_in(file: Path) -> set[str]:
    return {name or maker for name, maker in _SHARED_WORLD.findall(read_text(file))}
