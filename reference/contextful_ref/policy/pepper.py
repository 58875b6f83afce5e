"""The secret that keys masks' digests."""

import os
import secrets
import sys
from pathlib import Path

from contextful_ref.base.disk import locked, write_file
from contextful_ref.base.errors import ContextfulError

_RANDOM_BYTES = 32


def load_pepper(project_directory: Path) -> bytes:
    """The operator's pepper, or else one drawn at random once and kept with the project."""
    # spec: authority.mask.pepper
    if given := os.environ.get("CONTEXTFUL_PEPPER"):
        return os.fsencode(given)
    path = project_directory / ".contextful" / "pepper"
    with locked(path.with_suffix(".lock")):
        # spec: authority.mask.development-pepper
        if not path.exists():
            # spec: authority.mask.random-pepper
            write_file(path, secrets.token_hex(_RANDOM_BYTES).encode() + b"\n", mode=0o600)
            print(f"CONTEXTFUL_PEPPER is unset; keeping a random one in {path}", file=sys.stderr)
        pepper = path.read_bytes().strip()
    if not pepper:
        raise ContextfulError("the project's pepper file is empty; restore it from a backup")
    return pepper
