"""read.traverse: which edges a walk takes, and where it stops.

The contract fixes neither a walk's columns nor the place of `edges_omitted`, so an edge is known by
its id in any cell, and the count is looked for at any depth and in a column.
"""

import itertools

import pytest
from hypothesis import strategies

from contextful_suite import Refusal, needs, requirement, same_instant, unordered
from contextful_suite.checks.credentials import values_under
from contextful_suite.checks.indexed import computed_world
from contextful_suite.checks.properties import for_all
from contextful_suite.checks.recollections import SECRET, interval, land
from contextful_suite.checks.remembered import EDGE_TYPES, EDGES, cite, edge_row, shaped

TOOL = "memory.traverse"
MARK = "edge:"
OPEN_TABLES = ["notes", "memory/*"]
BEFORE_SECOND_RUN = "2024-01-01T00:30:00Z"
OTHER_EDGES = "memory/other_edges"
ODD_NODES = ["O'Neil", "東京", "x, y", "100%"]
BLOCKS = [shaped(name, "memory_edges") for name in (EDGES, OTHER_EDGES)]
EMPTY_GRAPH = {
    "tables": {"notes": {"subject_id": "author"}, "secrets": {}},
    "declarations": {
        "table": [each | {"columns": [*each["columns"], *EDGE_TYPES]} for each in BLOCKS]
    },
    "steps": [
        land("notes", [{"author": "ada"}, {"author": "bo"}]),
        land("secrets", [{"text": "a secret"}]),
    ],
}


def edge(source, target, rel_type="supports", evidence=None, **cells):
    return edge_row(f"{MARK}{source}>{target}", source, target, rel_type, evidence, **cells)


def star(centre, numbers, **cells):
    return [edge(centre, f"{centre}.{n:02}", **cells) for n in numbers]


def tree(root, branches, leaves):
    trunk = star(root, range(branches))
    return trunk + [leaf for each in trunk for leaf in star(each["target_id"], range(leaves))]


def names(edges):
    return [each["edge_id"].removeprefix(MARK) for each in edges]


def graph_keys():
    edges = [
        *(edge(a, b) for a, b in itertools.pairwise("abcde")),
        edge("then", "ended", **interval("2020-01-01", "2021-01-01")),
        edge("then", "present", **interval("2021-01-01")),
        edge("then", "future", **interval("2199-01-01")),
        edge("ended", "beyond"),
        edge("present", "over", **interval("2020-01-01", "2022-01-01")),
        edge("rival", "feud", "contradicts", **interval("2020-01-01", "2021-01-01")),
        edge("gate", "open"),
        edge("gate", "shut", evidence=[cite(), SECRET]),
        edge("gate", "unfounded", evidence=[cite(9)]),
        edge("open", "locked", evidence=[SECRET]),
        edge("open", "yard"),
        edge("shut", "garden"),
        edge("locked", "cellar"),
        edge("fort", "wall"),
        edge("wall", "keep"),
        edge("keep", "vault", evidence=[SECRET]),
        edge("spy", "fort", "contradicts", evidence=[SECRET]),
        edge("spy", "den"),
        edge("kinds", "topic", "about"),
        edge("essay", "kinds", "about"),
        edge("kinds", "source", "derived_from"),
        edge("kinds", "ally"),
        edge("ally", "theme", "about"),
        edge("topic", "aside"),
        edge("kinds", "coinage", "coined"),
        edge("ally", "slang", "coined"),
        edge("gate", "premise", "derived_from", evidence=[SECRET]),
        edge("premise", "axiom"),
        *(edge_row(f"{MARK}twin-{n:02}", "twin", "end") for n in range(65)),
        # Newer by a fraction of a second, and so preferred in spite of its id.
        *star("close", range(64), valid_from="2020-01-01T00:00:00.001Z"),
        *star("close", [64], valid_from="2020-01-01T00:00:00.002Z"),
        *tree("pair", 2, 66),
        *tree("dense", 9, 66),
        *star("full", range(64)),
        # Newer, but not to be taken: they use no place and add to no count.
        *star("full", [64], **interval("2021-01-01", "2022-01-01")),
        *star("full", [65], **interval("2199-01-01")),
        *star("full", [66], rel_type="about", **interval("2021-01-01")),
        *(edge(a, b) for a, b in itertools.pairwise(ODD_NODES)),
        edge("O'NEIL", "namesake"),
        *(edge(a, b) for a, b in ("pp", "pq", "pr", "qs", "rs", "st")),
        *star("both", range(40)),
        *star("both", range(40, 65), rel_type="derived_from"),
        edge("porch", "hub"),
        edge("door", "fits"),
        # The oldest have the lowest ids, and are landed with the highest of those first.
        *star("hub", reversed(range(10))),
        *star("hub", range(10, 70), **interval("2021-01-01")),
        *star("shy", range(66)),
        *star("shy", range(66, 76), evidence=[SECRET], **interval("2021-01-01")),
        *star("loop", range(70)),
        edge("loop.00", "loop"),
        *tree("fits", 8, 63),
        # Two hops fill the walk exactly, and the third has more to offer.
        *star("fits.00.00", range(2)),
        *star("fits.07.62", range(3)),
        *star("fits.07.62", range(3, 7), evidence=[SECRET]),
        *tree("wide", 10, 60),
        *tree("veiled", 5, 55),
        edge("veiled.04", "veiled.04.99", evidence=[SECRET]),
    ]
    steps = [
        land(EDGES, [*edges, edge("early", "middle")], EDGE_TYPES),
        land(OTHER_EDGES, [edge("a", "x"), edge("x", "y", evidence=[SECRET])], EDGE_TYPES),
        land(EDGES, [edge("middle", "late")], EDGE_TYPES, at="2024-01-01T01:00:00Z"),
    ]
    return EMPTY_GRAPH | {"stamped": ["*.edge_id"], "steps": EMPTY_GRAPH["steps"] + steps}


graph = computed_world("graph", graph_keys)


@pytest.fixture
def walker(graph):
    return graph.credential(tables=OPEN_TABLES)


@pytest.fixture
def insider(graph):
    return graph.credential(tables=["*"])


def walk(caller, seed, hops=1, **arguments):
    return caller.call(TOOL, table=EDGES, seed=seed, hops=hops, **arguments)


def taken(answer):
    """Each row's edge. A further cell that repeats one of those, as a path would, adds none."""
    cells = [cell for row in answer.rows for cell in row if str(cell).startswith(MARK)]
    own = answer.column("edge_id") if "edge_id" in answer.columns else cells
    return [cell.removeprefix(MARK) for cell in own + [each for each in cells if each not in own]]


def walked(caller, seed, hops=1, **arguments):
    return taken(walk(caller, seed, hops, **arguments))


def omitted(answer):
    """A column may repeat its count on every row."""
    return sum(
        {int(each) for each in values_under("edges_omitted", [answer.payload, answer.records])}
    )


@requirement("read.traverse.call")
def test_each_hop_takes_the_edges_valid_at_the_instant(walker):
    for instant, edges in {
        "2019-01-01T00:00:00Z": [],
        "2020-06-01T00:00:00Z": ["then>ended", "ended>beyond"],
        "2021-01-01T00:00:00Z": ["then>present", "present>over"],
        "2023-01-01T00:00:00Z": ["then>present"],
    }.items():
        answer = walk(walker, "then", 2, observed_at=instant)

        assert (taken(answer), answer.truncated) == (unordered(edges), False), instant


@requirement("read.traverse.call")
def test_an_ended_edge_is_not_taken_from_its_target(walker):
    assert walked(walker, "feud", observed_at="2020-06-01T00:00:00Z") == ["rival>feud"]
    assert walked(walker, "feud") == []


@requirement("read.traverse.call")
def test_a_node_is_known_by_its_whole_id_at_every_hop(walker):
    chain = [f"{a}>{b}" for a, b in itertools.pairwise(ODD_NODES)]

    assert walked(walker, ODD_NODES[0], 3) == unordered(chain)


@requirement("read.traverse.call#2", "read.traverse.clocks")
def test_every_hop_reads_the_commits_that_were_asked_for(walker):
    assert walked(walker, "early", 2, as_of_ingest=BEFORE_SECOND_RUN) == ["early>middle"]
    assert walked(walker, "early", 2) == unordered(["early>middle", "middle>late"])


@requirement("read.traverse.clocks#1,2")
def test_a_walk_is_one_hop_in_the_present_and_echoes_only_given_bounds(walker):
    clocks = {"observed_at": "2023-04-05T06:07:08Z", "as_of_ingest": BEFORE_SECOND_RUN}

    chain, timed = (walker.call(TOOL, table=EDGES, seed=seed) for seed in ("a", "then"))
    echo = walk(walker, "a", **clocks)["contextful.bounds"]

    assert taken(chain) + taken(timed) == ["a>b", "then>present"]
    assert "contextful.bounds" not in chain
    assert [echo[name] for name in clocks] == list(map(same_instant, clocks.values()))


@requirement("read.traverse.enforced-edges")
def test_an_edge_needs_a_grant_and_evidence_that_the_caller_reads(graph, walker, insider):
    stranger = graph.credential(tables=["notes"])

    stranger.call_refusal(TOOL, table=EDGES, seed="gate")

    assert walked(walker, "gate") == ["gate>open"]
    assert walked(insider, "gate") == unordered(["gate>open", "gate>shut", "gate>premise"])


@requirement("read.traverse.unreadable-not-crossed", "read.traverse.enforced-edges")
def test_readable_edges_behind_a_hidden_one_are_not_reached(walker, insider):
    behind = walked(walker, "shut") + walked(walker, "locked")

    assert behind == ["shut>garden", "locked>cellar"]
    assert walked(walker, "gate", 3) == unordered(["gate>open", "open>yard"])
    assert set(behind) <= set(walked(insider, "gate", 3))


@requirement("read.traverse.unreadable-not-crossed", "read.traverse.enforced-edges")
def test_a_hidden_edge_is_taken_neither_backwards_nor_last_nor_by_its_type(walker, insider):
    for arguments in (
        {},
        {"rel_types": ["supports", "contradicts"]},
        {"observed_at": "2022-01-01T00:00:00Z"},
    ):
        # Only an advisory clause gives a walk its clocks.
        asked = {"table": EDGES, "seed": "fort", **arguments}
        if "observed_at" in arguments and isinstance(insider.attempt(TOOL, **asked), Refusal):
            continue
        assert walked(walker, "fort", 3, **arguments) == unordered(["fort>wall", "wall>keep"])
        assert "keep>vault" in walked(insider, "fort", 3, **arguments)


@requirement("read.traverse.enforced-edges")
def test_a_second_edges_table_has_its_own_edges_grant_and_gate(graph, walker, insider):
    asked = {"table": OTHER_EDGES, "seed": "a", "hops": 2}

    assert walked(insider, "a", 2) == unordered(["a>b", "b>c"])
    assert taken(insider.call(TOOL, **asked)) == unordered(["a>x", "x>y"])
    assert taken(walker.call(TOOL, **asked)) == ["a>x"]
    graph.credential(tables=["notes", EDGES]).call_refusal(TOOL, **asked)


@requirement("read.traverse.walkable")
def test_naming_an_unwalkable_relation_is_refused(walker):
    assert walked(walker, "kinds", rel_types=["derived_from"]) == ["kinds>source"]
    for seed, types in itertools.product(
        ("kinds", "nobody"), (["about"], ["supports", "about"], ["about", "supports"])
    ):
        refusal = walker.call_refusal(
            TOOL, table=EDGES, seed=seed, rel_types=types, hops=len(types)
        )

        assert refusal.identifier == "MemoryTraverseRelationUnwalkable"


@requirement("read.traverse.only-walkable#1,2")
def test_no_hop_crosses_an_about_edge(walker):
    assert walked(walker, "kinds", 3) == unordered(["kinds>source", "kinds>ally"])
    assert walked(walker, "kinds", 3, rel_types=["supports"]) == ["kinds>ally"]
    assert (
        f"{MARK}kinds>topic"
        not in walker.attempt(TOOL, table=EDGES, seed="kinds", rel_types=[]).text
    )


@requirement("read.traverse.hop-bound#1,2")
def test_a_walk_goes_as_deep_as_asked_up_to_three_hops(walker):
    for arguments in ({}, {"rel_types": ["supports"]}):
        for hops in (1, 2, 3):
            assert walked(walker, "a", hops, **arguments) == unordered(["a>b", "b>c", "c>d"][:hops])
        for seed, hops in (("a", 4), ("a", 100), ("nobody", 4)):
            refusal = walker.call_refusal(TOOL, table=EDGES, seed=seed, hops=hops, **arguments)

            assert refusal.identifier == "MemoryTraverseHopsExceeded"
    assert MARK not in walker.attempt(TOOL, table=EDGES, seed="a", hops=0).text


@requirement("read.traverse.fan-out#1,2")
def test_a_node_gives_its_64_newest_edges_and_ties_go_to_the_lowest_id(walker):
    full, hub = walk(walker, "full"), walk(walker, "hub")

    assert (len(taken(full)), omitted(full)) == (64, 0)
    assert taken(hub) == unordered(names(star("hub", [*range(4), *range(10, 70)])))
    assert omitted(hub) == 6


@requirement("read.traverse.fan-out#1,2")
def test_a_node_s_limit_of_64_edges_is_for_all_types_together_and_at_any_hop(walker):
    both, further = walk(walker, "both"), walk(walker, "porch", 2)

    assert (taken(both), omitted(both)) == (unordered(names(star("both", range(64)))), 1)
    assert taken(further) == unordered(["porch>hub", *walked(walker, "hub")])
    assert omitted(further) == 6


@requirement("read.traverse.fan-out#1,2")
def test_an_edge_that_the_walk_may_not_take_does_not_count_toward_a_node_s_limit(walker):
    typed = walk(walker, "both", rel_types=["derived_from"])

    assert (taken(typed), omitted(typed)) == (unordered(names(star("both", range(40, 65)))), 0)
    assert walked(walker, "shy") == unordered(names(star("shy", range(64))))


@requirement("read.traverse.fan-out#1,2")
def test_each_node_gives_its_own_64_newest_edges_ordered_by_exact_instant(walker):
    twin, close, pair = (walk(walker, seed, 2) for seed in ("twin", "close", "pair"))

    assert (taken(twin), omitted(twin)) == (unordered([f"twin-{n:02}" for n in range(64)]), 1)
    assert taken(close) == unordered(names(star("close", [*range(63), 64])))
    assert (taken(pair), omitted(pair)) == (unordered(names(tree("pair", 2, 64))), 4)


@requirement("read.traverse.frontier-cap#1,2")
def test_an_edge_left_out_by_both_the_node_and_the_walk_limit_is_counted_once(walker):
    answer = walk(walker, "dense", 2)

    assert set(taken(answer)) <= set(names(tree("dense", 9, 64)))
    assert (len(taken(answer)), answer.truncated) == (512, False)
    assert omitted(answer) == len(tree("dense", 9, 66)) - 512


@requirement("read.traverse.enforced-edges")
def test_the_last_of_hundreds_of_edges_on_a_hop_faces_the_gate(walker):
    assert walked(walker, "veiled", 2) == unordered(names(tree("veiled", 5, 55)))


@requirement("read.traverse.frontier-cap#1,2")
def test_a_walk_stops_at_512_edges_and_counts_the_rest(walker):
    fits, wide, hub = (walk(walker, seed, 2) for seed in ("fits", "wide", "hub"))

    assert (len(set(taken(fits))), omitted(fits)) == (512, 0)
    assert (len(set(taken(wide))), omitted(wide)) == (512, 98)
    assert (fits.truncated, wide.truncated, hub.truncated) == (False, False, False)


@requirement("read.traverse.frontier-cap#1,2")
def test_the_513th_edge_is_left_out_on_the_third_hop(walker):
    for seed, left in {"door": 1, "fits": 5}.items():
        answer = walk(walker, seed, 3)

        assert (len(set(taken(answer))), omitted(answer), answer.truncated) == (512, left, False)


@requirement("read.traverse.frontier-cap#2")
def test_only_a_row_ceiling_marks_a_walk_truncated(graph):
    answer = walk(graph.credential(tables=OPEN_TABLES, max_rows=3), "full")
    exact = walk(graph.credential(tables=OPEN_TABLES, max_rows=64), "hub")

    assert (len(answer.rows), answer.truncated) == (3, True)
    assert (len(exact.rows), omitted(exact), exact.truncated) == (64, 6, False)


@requirement("read.traverse.omitted-readable")
def test_hidden_edges_are_not_counted_as_omitted(walker, insider):
    seen, whole = walk(walker, "shy"), walk(insider, "shy")

    assert taken(seen) == unordered(names(star("shy", range(64))))
    assert (omitted(seen), omitted(whole)) == (2, 12)
    assert omitted(walk(walker, "gate", 3)) == 0
    assert [omitted(walk(caller, "fits", 3)) for caller in (walker, insider)] == [5, 9]


@requirement("read.traverse.cycle")
def test_a_node_met_again_is_not_expanded_again(walker):
    # A second expansion would repeat edges, or take those that the first had to leave.
    answer = walk(walker, "loop", 3)

    assert taken(answer) == unordered([*names(star("loop", range(64))), "loop.00>loop"])
    assert omitted(answer) == 6
    assert walked(walker, "p", 3) == unordered(["p>p", "p>q", "p>r", "q>s", "r>s", "s>t"])


@requirement("read.traverse.cycle")
def test_near_edges_are_taken_before_far_ones(walker):
    assert set(names(star("wide", range(10)))) <= set(walked(walker, "wide", 3))


@pytest.fixture
def changing(worlds):
    world = worlds.own(**EMPTY_GRAPH)
    edges = [edge("a", "b"), edge("b", "c"), edge("a", "d", evidence=[cite(1)])]
    world.land(EDGES, edges, types=EDGE_TYPES)
    return world


@requirement("read.traverse.engine")
def test_a_replaced_edge_is_gone_from_the_next_walk(changing):
    caller = changing.credential(tables=OPEN_TABLES)

    assert walked(caller, "a", 2) == unordered(["a>b", "b>c", "a>d"])
    changing.land(EDGES, [edge("a", "b") | {"source_id": "z"}], types=EDGE_TYPES)
    assert walked(caller, "a", 2) == ["a>d"]


@requirement("read.traverse.engine")
@needs("time")
def test_an_erased_edge_is_gone_from_the_next_walk(changing):
    changing.anchor()
    caller = changing.credential(tables=OPEN_TABLES)

    assert walked(caller, "a") == unordered(["a>b", "a>d"])
    changing.erase("bo", ["notes"])
    assert walked(caller, "a") == ["a>b"]


def breadth_first(edges, seed, hops, types):
    """The plain search, over edges given as source, target, type and state."""
    usable = [each for each in edges if each[2] in types and each[3] == "live"]
    ways = [(each[0], each[1], each) for each in usable]
    ways += [(each[1], each[0], each) for each in usable if each[2] == "contradicts"]
    reached, found = {seed}, set()
    for _ in range(hops):
        steps = [(there, each) for here, there, each in ways if here in reached]
        reached |= {there for there, _ in steps}
        found |= {each for _, each in steps}
    return found


@requirement("read.traverse.call", "read.traverse.cycle")
def test_a_walk_agrees_with_a_plain_breadth_first_search(worlds, seed):
    world = worlds.own(**EMPTY_GRAPH)
    caller = world.credential(tables=OPEN_TABLES)
    walkable = ["supports", "derived_from", "contradicts"]
    states = {
        "live": {},
        "hidden": {"evidence": [SECRET]},
        "ended": interval("2020-01-01", "2021-01-01"),
    }
    nodes = strategies.integers(0, 7)
    any_edge = strategies.tuples(
        nodes,
        nodes,
        strategies.sampled_from([*walkable, "about"]),
        strategies.sampled_from(["live", "live", *states]),
    )
    # Every example is a graph of its own in the one table, under its own prefix.
    prefixes = itertools.count()

    @for_all(seed, strategies.lists(any_edge, min_size=8, max_size=24, unique=True), examples=6)
    def agrees(edges):
        prefix = next(prefixes)
        rows = {
            (a, b, kind, state): edge_row(
                f"{MARK}{prefix}/{n}", f"{prefix}/{a}", f"{prefix}/{b}", kind, **states[state]
            )
            for n, (a, b, kind, state) in enumerate(edges)
        }
        world.land(EDGES, rows.values(), types=EDGE_TYPES)

        for start, hops, types in zip(
            (each[0] for each in edges[:4]),
            (1, 2, 3, 3),
            (None, None, None, walkable[1:]),
            strict=True,
        ):
            asked = {"rel_types": types} if types else {}
            expected = breadth_first(edges, start, hops, types or walkable)

            assert walked(caller, f"{prefix}/{start}", hops, **asked) == unordered(
                names(rows[each] for each in expected)
            )
