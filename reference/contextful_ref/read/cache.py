"""Results kept for reuse, for tables that opt in and within the process's byte budget."""

import time
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import msgspec

from contextful_ref.base.clock import parse_duration
from contextful_ref.base.lru import Lru
from contextful_ref.manifest.blocks import Table
from contextful_ref.read.syntax import Outline

# What an entry costs beside its bytes, so that a flood of empty results is bounded too.
_ENTRY_OVERHEAD_BYTES = 256

# The functions that read the clock or draw at random, macros and keywords included.
# spec: read.cache.volatile-bypasses
_VOLATILE = frozenset({
    "age", "ago", "current_date", "current_localtime", "current_localtimestamp", "current_time",
    "current_timestamp", "gen_random_uuid", "get_current_time", "get_current_timestamp",
    "localtime", "localtimestamp", "now", "random", "reservoir_quantile", "today",
    "transaction_timestamp", "uuid", "uuidv4", "uuidv7",
})  # fmt: skip


class Outcome(msgspec.Struct):
    """All of an answer that does not depend on the byte ceiling or on `internals`."""

    columns: Sequence[str]
    rows: Sequence[Any]
    blocks: dict[str, Any]


class _KeptOutcome(Outcome):
    rows: list[msgspec.Raw]


class _Entry(NamedTuple):
    encoded: bytes
    expires_at: int


class ResultCache:
    def __init__(self, budget: int) -> None:
        self._entries: Lru[Hashable, _Entry] = Lru(budget)

    def lifetime(self, statement: Outline, touched: Sequence[Table]) -> int:
        """How long a statement's result may be reused, in nanoseconds; 0 if it may not."""
        # spec: read.cache.budget
        if not self._entries.budget:
            return 0
        words = statement.functions | statement.bare_names
        # spec: read.cache.volatile-bypasses
        if statement.samples or not _VOLATILE.isdisjoint(words):
            return 0
        # spec: read.cache.cache-is-opt-in
        if any(table.private or table.retain_rows for table in touched):
            return 0
        # spec: read.cache.cache-is-opt-in
        return min((parse_duration(table.result_cache or "0s") for table in touched), default=0)

    def get(self, key: Hashable) -> Outcome | None:
        entry = self._entries.get(key)
        if entry is None or entry.expires_at <= time.monotonic_ns():
            return None
        # spec: read.cache.hit-identical
        return msgspec.json.decode(entry.encoded, type=_KeptOutcome)

    def put(self, key: Hashable, key_bytes: int, outcome: Outcome, lifetime: int) -> None:
        encoded = msgspec.json.encode(outcome)
        size = len(encoded) + key_bytes + _ENTRY_OVERHEAD_BYTES
        # spec: read.cache.budget
        self._entries.put(key, _Entry(encoded, time.monotonic_ns() + lifetime), size)
