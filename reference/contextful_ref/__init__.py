"""A server for the Contextful read contract."""

import os

# The engine's allocator reads this as it loads. By default it never unmaps what it has freed, and
# a server that had once met its memory ceiling would stay at it.
os.environ.setdefault("DUCKDB_JE_MALLOC_CONF", "retain:false")

__version__ = "0.1.0"
CONTRACT_VERSION = "0.23.0"
