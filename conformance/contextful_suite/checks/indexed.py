"""What the checks of sidecars share: worlds whose interesting rows lie behind the window.

Such a row is *buried*: a later run of 200 fillers takes up the window, so only a sidecar can find
it. A filler matches no query and points away from every query's vector, so it fails the floor.
The worlds are computed, since a world file cannot give each row a vector of its own.
"""

import math

import pytest

WINDOW = 200
EAST, NORTH, UP = [1, 0, 0], [0, 1, 0], [0, 0, 1]
NO_WORD = "unmatched"
BLOCK = "contextful.retrieval"
FULLTEXT = {"kind": "fulltext", "column": "body"}
VECTOR = {"kind": "vector", "column": "embedding", "model": "plain", "dim": 3}
INDEXED = {
    "primary_key": ["id"],
    "columns": {"embedding": "float32[3]"},
    "retrieve": {"text": ["body"]},
    "indexes": [FULLTEXT, VECTOR],
}


def computed_world(name, keys):
    """Make a fixture for the read-only world that the function `keys` describes."""

    def world(worlds):
        return worlds.shared(name, keys)

    return pytest.fixture(world)


def row(name, body="filler", embedding=None, **cells):
    return {"id": name, "body": body, "embedding": embedding, **cells}


def many(name, count, body="filler", **cells):
    return [row(f"{name}-{n}", body, **cells) for n in range(count)]


def fillers(**cells):
    return many("filler", WINDOW, **cells)


def around(axis, number, spread=0.3):
    """One of many distinct vectors near an axis, for a graph copes badly with equal ones."""
    return [part + spread * math.sin(number * (place + 1.7)) for place, part in enumerate(axis)]


def landings(table, *runs):
    return [{"land": {"table": table, "rows": rows}} for rows in runs]


def folded(table, *runs):
    return [*landings(table, *runs), {"fold": {"table": table}}]


def reader_of(world, name="reader"):
    return world.credential(tables=["*"], subject={"on_behalf_of": f"user://{name}"})


def search(caller, table, query=NO_WORD, vector=None, **arguments):
    if vector is not None:
        arguments["query_embedding"] = vector
    arguments.setdefault("limit", 10)  # The default limit is advisory.
    return caller.call("corpus.retrieve", query=query, prefix=table, **arguments)


def names(answer):
    return [cells["id"] for cells in answer.column("_row")]


def found(caller, table, query=NO_WORD, vector=None, **arguments):
    return names(search(caller, table, query, vector, **arguments))


def families(ids):
    """The names that `many` was given for these rows."""
    return {each.split("-")[0] for each in ids}


def cosine(one, other):
    product = sum(a * b for a, b in zip(one, other, strict=True))
    return product / math.hypot(*one) / math.hypot(*other)


def shortfall(answer):
    """What the retrieval block says beyond its usual members, since the report has no set name."""
    usual = {"window", "floor", "since", "candidates_prefloor", "candidates", "deduped"}
    usual |= {"matched", "returned", "in_window", "padded"}
    return {name: value for name, value in answer[BLOCK].items() if name not in usual}
