"""The world `ranked` with sidecars, so that one check judges both ways of reading a row.

Every row lies inside the window. The answers are thus those of the exact scan, whether a server
measures a row from its sidecar or from its table.
"""

import pytest

from contextful_suite.harness.blueprint import read_world_file

TEXTS = ("title", "body", "coda", "extra", "aside", "kind", "colour", "code")
VECTOR = {"kind": "vector", "column": "embedding", "model": "plain", "dim": 2}


def indexed_steps(table, landings, is_straddling):
    """Fold after the last row, or just before it."""
    fold = {"fold": {"table": table}}
    *earlier, last = landings
    if not is_straddling or len(last["rows"]) == 1:
        return [*({"land": each} for each in landings), fold]
    before = {**last, "rows": last["rows"][:-1]}
    after = {"table": table, "rows": last["rows"][-1:]}
    return [*({"land": each} for each in (*earlier, before)), fold, {"land": after}]


def indexed_world(tables, is_straddling):
    plain = read_world_file("ranked")
    world = {**plain, "tables": {}, "steps": []}
    for table in tables:
        declared = plain["tables"][table] or {}
        landings = [s["land"] for s in plain["steps"] if s.get("land", {}).get("table") == table]
        numbers, columns = iter(range(10_000)), set()
        for place, landing in enumerate(landings):
            rows = [{**row, "entry_key": next(numbers)} for row in landing["rows"]]
            for row in rows:
                row.update({"embedding_model": "plain"} if "embedding" in row else {})
                columns.update(row)
            landings[place] = {**landing, "rows": rows}
        indexes = [{"kind": "fulltext", "column": name} for name in TEXTS if name in columns]
        indexes += [VECTOR] * ("embedding" in columns)
        indexes = [{**index, "id_column": "entry_key"} for index in indexes]
        world["tables"][table] = {**declared, "indexes": indexes}
        world["steps"] += indexed_steps(table, landings, is_straddling)
    return world


def seeker_of(name, tables):
    """Make a fixture for the caller of `ranked`, with these tables in each state of storage."""

    def seeker(worlds, request):
        if request.param == "unindexed":
            return worlds.shared("ranked").caller("seeker")
        is_straddling = request.param == "folded-then-landed"
        world = worlds.shared(
            f"ranked-{name}-{request.param}", lambda: indexed_world(tables.split(), is_straddling)
        )
        return world.caller("seeker")

    return pytest.fixture(seeker, params=["unindexed", "folded", "folded-then-landed"])
