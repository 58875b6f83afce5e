"""A breadth-first walk over the edges that a caller can read, within fixed bounds."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from contextful_ref.base.errors import Refusal
from contextful_ref.manifest.blocks import RelationType
from contextful_ref.memory.tables import Record

# spec: read.traverse.hop-bound
MAX_HOPS = 3
# spec: read.traverse.fan-out
MAX_EDGES_PER_NODE = 64
# spec: read.traverse.frontier-cap
MAX_EDGES = 512

EdgesAt = Callable[[list[str]], Iterable[Record]]
"""From nodes to the readable edges that touch them, the preferred first."""


class Walk(NamedTuple):
    edges: list[Record]
    omitted: int


def walkable_types(relations: dict[str, RelationType], asked: list[str]) -> list[RelationType]:
    for name in asked:
        # spec: read.traverse.walkable
        if name not in relations or not relations[name].walkable:
            raise Refusal("MemoryTraverseRelationUnwalkable", f"`{name}` is no walkable relation")
    # spec: read.traverse.only-walkable
    return [
        each for each in relations.values() if each.walkable and (each.name in asked or not asked)
    ]


def walk(seed: str, hops: int, undirected: Collection[str], edges_at: EdgesAt) -> Walk:
    if hops > MAX_HOPS:
        raise Refusal("MemoryTraverseHopsExceeded", f"a walk has {MAX_HOPS} hops at most")
    taken: dict[str, Record] = {}
    omitted: set[str] = set()
    reached, frontier = {seed}, [seed]
    for hop in range(1, hops + 1):
        ways: dict[str, list[tuple[Record, str]]] = defaultdict(list)
        # spec: read.traverse.unreadable-not-crossed, read.traverse.omitted-readable
        for edge in edges_at(frontier) if frontier else ():
            ways[edge["source_id"]].append((edge, edge["target_id"]))
            if edge["rel_type"] in undirected and edge["source_id"] != edge["target_id"]:
                ways[edge["target_id"]].append((edge, edge["source_id"]))
        expanding, frontier = frontier, []
        for node in expanding:
            new = [(edge, beyond) for edge, beyond in ways[node] if edge["edge_id"] not in taken]
            room = min(MAX_EDGES_PER_NODE, MAX_EDGES - len(taken))
            omitted.update(edge["edge_id"] for edge, _ in new[room:])
            for edge, beyond in new[:room]:
                taken[edge["edge_id"]] = edge | {"hop": hop}
                # spec: read.traverse.cycle
                if beyond not in reached:
                    reached.add(beyond)
                    frontier.append(beyond)
    return Walk(list(taken.values()), len(omitted - taken.keys()))
