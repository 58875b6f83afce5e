"""The conformance suite. These are the names that a check imports."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from contextful_suite.harness.vocabulary import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # On demand, because a provisioner that borrows the binary adapter has no use for pytest.
    if not name.startswith("_") and name not in ("checks", "harness"):
        vocabulary = importlib.import_module("contextful_suite.harness.vocabulary")
        if name in vocabulary.__all__:
            return getattr(vocabulary, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
