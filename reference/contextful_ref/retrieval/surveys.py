"""The surveys and sidecars that a server keeps between calls."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from pathlib import Path

from contextful_ref.retrieval.survey import Survey
from contextful_ref.sidecars.opening import Sidecars

_MAX_SURVEYS = 256
_MAX_SURVEYED_ROWS = 4_000_000


class Surveys:
    def __init__(self, root: Path) -> None:
        self.sidecars = Sidecars(root)
        self._lock = threading.Lock()
        self._kept: OrderedDict[Hashable, Survey] = OrderedDict()

    def get(self, key: Hashable | None, make: Callable[[], Survey]) -> Survey:
        """The survey under `key`, which must hold all that it depends on; None keeps nothing."""
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key]
        survey = make()
        if key is not None:
            with self._lock:
                self._kept[key] = survey
                while len(self._kept) > 1 and self._is_over_budget():
                    self._kept.popitem(last=False)
        return survey

    def _is_over_budget(self) -> bool:
        rows = sum(map(len, self._kept.values()))
        return len(self._kept) > _MAX_SURVEYS or rows > _MAX_SURVEYED_ROWS
