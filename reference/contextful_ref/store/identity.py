"""Who is who: a store's UUID, and the node that writes to it."""

import hashlib
import os
import re
import tomllib
from pathlib import Path
from uuid import uuid4

from contextful_ref.base.disk import locked, write_file
from contextful_ref.base.errors import Refusal
from contextful_ref.base.layout import COMMIT_LOCK, is_segment

_UUID = re.compile(rb"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def store_identity(root: Path) -> str:
    """The store's UUID, making the store first if there is none."""
    path = root / "store-id"
    if not path.exists():
        with locked(root / COMMIT_LOCK):
            # spec: store.init.store-identity
            if not path.exists():
                write_file(path, f"{uuid4()}\n".encode())
    content = path.read_bytes().strip()
    # spec: store.init.identity-invalid
    if not _UUID.fullmatch(content):
        raise Refusal("StoreIdentityInvalid", f"{path} does not hold a UUID")
    return content.decode()


def node_identity(root: Path) -> str:
    # spec: store.lay-out.node-id-order
    node = os.environ.get("CONTEXTFUL_NODE_ID") or _configured_node(root) or _derived_node(root)
    # spec: store.lay-out.node-id-shape
    if not isinstance(node, str) or not is_segment(node, 64):
        raise Refusal(
            "StoreNodeIdInvalid", f"{node!r} is not 1 to 64 letters, digits, `.`, `_` or `-`"
        )
    return node


def _configured_node(root: Path) -> object:
    path = root / "config.toml"
    if not path.exists():
        return None
    try:
        node = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("node", {})
    except ValueError as error:
        raise Refusal("StoreNodeIdInvalid", f"{path}: {error}") from None
    return node.get("id") if isinstance(node, dict) else [node]


def _derived_node(root: Path) -> str:
    place = os.fsencode(f"{os.uname().nodename}\0{root.resolve()}")
    return f"node-{hashlib.sha256(place).hexdigest()[:8]}"
