"""read.lineage: the graph of tables, models and steps, narrowed to the session."""

import json
import re

from contextful_suite import requirement, shared_caller, shared_world, unordered
from contextful_suite.harness.shapes import parts, required_arguments, words

builds = shared_world("builds")
chains = shared_world("chains")
reader = shared_caller("builds", "reader")
insider = shared_caller("builds", "insider")

# Each name of one chain, with its counterpart in the other.
MIRROR = {"ironstone": "wheat", "ingot": "flour", "charcoal": "yeast", "blade": "loaf"}
MIRROR |= {"borax": "brine", "quartz": "honey"}
FEEDS = dict.fromkeys(("ironstone", "borax"), "ingot")
FEEDS |= dict.fromkeys(("ingot", "charcoal", "quartz"), "blade")
NAMES = re.compile("|".join([*MIRROR, *MIRROR.values()]))


def lineage(caller, *tables):
    """Ask about the whole store, or about each table if the tool insists on one."""
    required = required_arguments(caller.tools()["context.lineage"])
    calls = [dict.fromkeys(required, table) for table in tables] if required else [{}]
    return [caller.call("context.lineage", **arguments).payload for arguments in calls]


def mentions(answers):
    """What each part of an answer, and each line of a text in it, names: tables, ids and words."""
    lines = [line.split() for word in words(answers) for line in re.split(r"[\n;]", word)]
    found = map(words, [*parts(answers), *lines])
    return [each | set(NAMES.findall(" ".join(each))) for each in found]


def tied_to(answers, table):
    """All that parts sharing a name or an id lead to from a table, and from its counterpart.

    The two spread in step. What both reach is mere vocabulary, and a part that both touch is a mere
    list, so neither ties anything."""
    found = mentions(answers)
    ours, theirs = {table}, {MIRROR[table]}
    for _ in found:
        near, far = (
            set().union(*(part for part in found if part & one and not part & other))
            for one, other in ((ours, theirs), (theirs, ours))
        )
        ours, theirs = ours | near - far, theirs | far - near
    return ours, theirs


def counts(value, place=""):
    """Each positive whole number in an answer, with the keys that lead to it."""
    if isinstance(value, dict):
        return {each for key in value for each in counts(value[key], f"{place}/{key}")}
    if isinstance(value, list):
        return {each for item in value for each in counts(item, place)}
    return {(place, int(value))} if re.fullmatch(r"[1-9]\d*", str(value)) else set()


@requirement("read.lineage.call")
def test_the_graph_ties_each_input_to_its_model_and_to_no_bystander(chains):
    answers = lineage(chains.caller("reader"), *MIRROR, *MIRROR.values())

    for source, model in FEEDS.items():
        ours, theirs = tied_to(answers, source)

        assert model in ours, source
        assert MIRROR[model] in theirs, MIRROR[source]
        assert ours & set(MIRROR.values()) == theirs & set(MIRROR) == set(), source


@requirement("read.lineage.withheld-count#1,2")
def test_an_unreadable_table_leaves_nothing_but_a_count(reader, insider):
    whole, narrowed = lineage(insider, "blend"), lineage(reader, "blend")

    assert "secrets" in json.dumps(whole)
    assert "blend" in json.dumps(narrowed)
    assert "secrets" not in json.dumps(narrowed)
    assert "classified" not in json.dumps(narrowed)
    assert counts(narrowed) - counts(whole) != set()


@requirement("read.lineage.withheld-count#1,2")
def test_an_unreadable_model_is_unnamed_from_upstream_and_from_downstream(builds):
    # `totals` is built from the one and feeds the other.
    caller = builds.credential(tables=["sales", "blend"])
    replies = [caller.attempt("context.lineage", table=table) for table in ("sales", "blend")]
    whole = json.dumps(lineage(caller, "sales", "blend"))

    assert "blend" in whole
    for text in (whole, *(reply.text for reply in replies)):
        assert [name for name in ("totals", "secrets", "shifting") if name in text] == []


@requirement("read.lineage.withheld-count#1,2")
def test_whichever_table_is_unreadable_it_is_counted_and_unnamed_in_any_case(chains):
    everything = [*MIRROR, *MIRROR.values()]
    whole = lineage(chains.caller("reader"), *everything)

    for hidden in MIRROR:
        readable = [table for table in everything if table != hidden]
        caller = chains.credential(tables=readable)
        narrowed = lineage(caller, *readable)
        focused = [caller.attempt("context.lineage", table=t).text for t in MIRROR if t != hidden]

        assert hidden not in json.dumps([narrowed, focused]).lower(), hidden
        assert counts(narrowed) - counts(whole) != set(), hidden


@requirement("read.lineage.withheld-count#1,2")
def test_a_grant_to_write_a_table_or_a_model_does_not_put_it_in_the_graph(chains):
    hidden = ["ironstone", "ingot"]
    grants = [{"tables": ["blade", "borax"]}, {"tables": hidden, "actions": ["write"]}]

    told = json.dumps(lineage(chains.credential(grants=grants), "blade", "borax"))

    assert [name for name in ("blade", *hidden) if name in told] == ["blade"]


@requirement("read.lineage.withheld-count#1,2")
def test_no_horizon_bound_or_pin_names_an_unreadable_table(builds, reader):
    historian = builds.credential(tables=["totals", "blend"], horizon="2030-01-01T00:00:00Z")
    pin = {"blend": builds.builds["blend"][0]}

    for focus in ({}, {"table": "blend"}):
        for caller, arguments in (
            (historian, {}),
            (reader, {"as_of": "2030-01-01"}),
            (reader, {"pin": pin}),
        ):
            assert "secrets" not in caller.attempt("context.lineage", **focus, **arguments).text


@requirement("read.lineage.payload#1,2")
def test_lineage_lists_nodes_edges_and_the_withheld_count(reader):
    answer = reader.call("context.lineage")
    kinds = {node["id"]: node["kind"] for node in answer["nodes"]}
    edges = [(edge["from"], edge["to"]) for edge in answer["edges"]]

    assert (kinds["sales"], kinds["totals"], kinds["build:totals"]) == ("table", "model", "step")
    assert {("sales", "build:totals"), ("build:totals", "totals")} <= set(edges)
    assert {end for edge in edges for end in edge} <= kinds.keys()
    assert answer["withheld"] == 2


@requirement("read.lineage.table-argument#1,2")
def test_the_lineage_of_a_table_has_its_ancestors_and_descendants(reader):
    nodes = reader.call("context.lineage", table="totals")["nodes"]

    kept = [node["id"] for node in nodes if node["kind"] != "step"]

    assert kept == unordered(["sales", "totals", "blend"])
    for table in ("secrets", "unheard_of", "total", "totals2"):
        refusal = reader.call_refusal("context.lineage", table=table)
        assert refusal.identifier == "EnforceUnknownRelation"
