"""A world less whatever the target does not claim, so that one world can serve every claim.

A key that only an unclaimed feature reads is dropped. A table whose answers depend on one is left
out whole, with the models and templates that read it, and so is each check that asks about them.
"""

import json
import re
from typing import Any

from contextful_suite.harness.answers import Json
from contextful_suite.harness.claim import DECLARATIONS, TABLE_KEYS, Claim
from contextful_suite.harness.errors import LeftOut

_INERT_KEYS = (
    *("result_cache", "private"),
    *("subject_id", "erasure_key", "referenced_by", "on_erase"),
    *("indexes", "retrieve"),
    "cluster_by",
)
_LISTINGS = ("context.describe", "context.files", "context.lineage")
_NAMED_BY = {"table": "name", "model": "id", "query_templates": "id"}


class Reduction:
    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        self._absent: dict[str, LeftOut] = {}

    def of(self, tables: dict[str, Json], declarations: Json) -> tuple[dict[str, Json], Json]:
        """The tables and declarations that the target can be given."""
        kept = {name: self._table(name, keys) for name, keys in tables.items()}
        reduced = dict(declarations)
        for key, member in _NAMED_BY.items():
            blocks = [self._block(key, each[member], each) for each in declarations.get(key, [])]
            reduced[key] = [block for block in blocks if block is not None]
        return (
            {name: keys for name, keys in kept.items() if keys is not None},
            {
                key: value
                for key, value in reduced.items()
                if value != [] and (key != "relation" or self._claim.has(DECLARATIONS[key]))
            },
        )

    def _table(self, name: str, keys: Json) -> Json | None:
        live = {
            key: value
            for key, value in keys.items()
            if key not in _INERT_KEYS or self._claim.has(TABLE_KEYS[key])
        }
        try:
            self._claim.check_manifest([live], {})
            self.check_unnamed(live.get("labels"))
        except LeftOut as error:
            self._absent[name] = error
            return None
        return live

    def _block(self, key: str, name: str, block: Json) -> Json | None:
        try:
            self._claim.check_manifest([], {key: True})
            self.check_unnamed(block.get("sql"))
        except LeftOut as error:
            self._absent[name] = error
            return None
        return self._table(name, block) if key == "table" else block

    def skips(self, step: Json) -> bool:
        """Whether a step of the world's file is about a table that is left out.

        Rows that cite such a table would read differently without it, so theirs goes too."""
        name = str(step.get("table") or step.get("model"))
        try:
            self.check_unnamed([row.get("evidence") for row in step.get("rows", [])])
        except LeftOut as error:
            self._absent.setdefault(name, error)
        return name in self._absent

    def narrowed(self, erasure: Json) -> Json:
        kept = [name for name in erasure.get("tables", []) if name not in self._absent]
        return erasure | {"tables": kept}

    def check_unnamed(self, value: Any) -> None:
        text = json.dumps(value, ensure_ascii=False) if self._absent else ""
        for name, error in self._absent.items():
            if re.search(rf"(?<![\w/]){re.escape(name)}(?![a-z0-9/])", text, re.IGNORECASE):
                raise LeftOut(f"{error}, which `{name}` needs")

    def check_message(self, message: Any) -> None:
        self._claim.check_message(message)
        params = message.get("params") if isinstance(message, dict) else None
        arguments = params.get("arguments", {}) if isinstance(params, dict) else None
        if not (self._absent and params and isinstance(arguments, dict)):
            return
        self.check_unnamed([params.get("name"), list(arguments.values())])
        is_search = params.get("name") == "corpus.retrieve" and "tables" not in arguments
        if is_search or (params.get("name") in _LISTINGS and "table" not in arguments):
            prefix = str(arguments.get("prefix") or "")
            self.check_unnamed([name for name in self._absent if name.startswith(prefix)])
