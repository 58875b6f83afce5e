"""The functions that a caller's statement may call.

`functions.txt` lists those whose result follows from their arguments, the clock or chance.
Whatever else the engine has, or gains in an upgrade, is closed until someone adds it: that is
how settings, view definitions, column statistics and the planner stay out of reach.
"""

from pathlib import Path

OPEN = frozenset(Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").split())
