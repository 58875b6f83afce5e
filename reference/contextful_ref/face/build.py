"""What this build contains, as `initialize` and `/health` report it."""

from importlib.util import find_spec

from contextful_ref.base.errors import InvalidArguments, Refusal

CONTENTS: dict[str, list[str]] = {
    # spec: read.embed.build-identity
    "backends": ["duckdb", "fts", *(["hnsw"] if find_spec("hnswlib") else [])],
    "connectors": [],
    "faces": ["http", "eval"],
}
NAMES = [name for names in CONTENTS.values() for name in names]
IDENTITY = {"contextful.build": CONTENTS}


def require(names: object) -> None:
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InvalidArguments("`require` must be a list of strings")
    for name in names:
        # spec: read.embed.required-face
        if name not in NAMES:
            raise Refusal(
                "RequiredFaceAbsent", f"this build has {', '.join(NAMES)}, but no `{name[:128]}`"
            )
