"""The functions that a caller's statement may call.

`functions.txt` lists those whose result follows from their arguments, the clock or chance.
Whatever else the engine has, or gains in an upgrade, is closed until someone adds it: that is
how settings, view definitions, column statistics and the planner stay out of reach.
"""

from pathlib import Path

OPEN = frozenset(Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").split())

# Those that read the clock or draw at random, macros and keywords included.
# spec: read.cache.volatile-bypasses
VOLATILE = frozenset({
    "age", "ago", "current_date", "current_localtime", "current_localtimestamp", "current_time",
    "current_timestamp", "gen_random_uuid", "get_current_time", "get_current_timestamp",
    "localtime", "localtimestamp", "now", "random", "reservoir_quantile", "today",
    "transaction_timestamp", "uuid", "uuidv4", "uuidv7",
})  # fmt: skip
