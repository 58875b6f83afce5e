"""The JSON Schemas of the built-in tools' arguments."""

import json
from typing import Any

from contextful_kit.paths import SPEC

Schema = dict[str, Any]


def shared_arguments() -> dict[str, Schema]:
    """Return the schema of each argument that several tools take."""
    file = SPEC / "schemas" / "shared-arguments.json"
    return dict(json.loads(file.read_bytes())["$defs"])


def tool_schemas() -> dict[str, Schema]:
    """Return each tool's schema, with the shared arguments written out in place."""
    shared = shared_arguments()

    def resolve(node: Schema) -> Schema:
        return shared[node["$ref"].rpartition("/")[2]] if "$ref" in node else node

    files = sorted((SPEC / "schemas" / "arguments").glob("*.json"))
    return {file.stem: json.loads(file.read_bytes(), object_hook=resolve) for file in files}
