"""Where erasure keeps its files in a store."""

from pathlib import Path

FRONTIER = "_erasure_frontier.json"
DIRECTORY = "_erasure"
INDEX = f"{DIRECTORY}/index.json"
# The frontier that the tables stand at. It exposes an older one put in its place, and restores it.
KEPT_FRONTIER = f"{DIRECTORY}/frontier.json"
# Replacement files, each at the path that it will have under the store root.
STAGED = f"{DIRECTORY}/staged"
# One journal under two names: before and after its audit entry is known to be durable.
PREPARED = f"{DIRECTORY}/prepared.json"
COMMITTED = f"{DIRECTORY}/committed.json"
PUBLICATION_LOCK = f"{DIRECTORY}/.lock"


def is_unsettled(root: Path) -> bool:
    # In the order of the rename, so that a journal cannot slip between the two looks.
    return (root / PREPARED).exists() or (root / COMMITTED).exists()


def content_of(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
