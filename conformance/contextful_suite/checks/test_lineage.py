"""read.lineage: the graph of tables, models and steps, narrowed to the session."""

import json

from contextful_suite import requirement, shared_caller, shared_world, unordered

builds = shared_world("builds")
reader = shared_caller("builds", "reader")
insider = shared_caller("builds", "insider")


def lineage(caller, *tables):
    """Ask about the whole store, or about each table if the tool insists on one."""
    required = caller.tools()["context.lineage"]["inputSchema"].get("required", [])
    calls = [dict.fromkeys(required, table) for table in tables] if required else [{}]
    return [caller.call("context.lineage", **arguments).payload for arguments in calls]


def parts(value):
    """Every object and list within an answer, the answer included."""
    if isinstance(value, dict | list):
        yield value
        for member in value.values() if isinstance(value, dict) else value:
            yield from parts(member)


@requirement("read.lineage.call")
def test_the_graph_ties_a_model_to_its_input_and_to_no_other_table(insider):
    texts = [json.dumps(part) for part in parts(lineage(insider, "classified"))]

    # Whatever the shape, some part of it speaks of the two together, and of no bystander.
    assert any("classified" in text and "secrets" in text and "plain" not in text for text in texts)


@requirement("read.lineage.call")
def test_the_graph_ties_a_model_to_each_of_its_inputs_be_it_a_table_or_a_model(insider):
    texts = [json.dumps(part) for part in parts(lineage(insider, "blend"))]
    close = [text for text in texts if "blend" in text and "plain" not in text]

    for source in ("totals", "secrets"):
        assert any(source in text for text in close), source


@requirement("read.lineage.withheld-count#1,2")
def test_an_unreadable_table_leaves_nothing_but_a_count(reader, insider):
    whole, narrowed = lineage(insider, "blend"), lineage(reader, "blend")
    members = (each.values() if isinstance(each, dict) else each for each in parts(narrowed))
    counts = [str(value) for values in members for value in values]

    assert "secrets" in json.dumps(whole)
    assert "blend" in json.dumps(narrowed)
    assert "secrets" not in json.dumps(narrowed)
    assert "classified" not in json.dumps(narrowed)
    assert {"1", "2"} & set(counts)


@requirement("read.lineage.withheld-count#1,2")
def test_an_unreadable_model_is_unnamed_from_upstream_and_from_downstream(builds):
    # `totals` is built from the one and feeds the other.
    caller = builds.credential(tables=["sales", "blend"])
    replies = [caller.attempt("context.lineage", table=table) for table in ("sales", "blend")]
    whole = json.dumps(lineage(caller, "sales", "blend"))

    assert "blend" in whole
    for text in (whole, *(reply.text for reply in replies)):
        assert [name for name in ("totals", "secrets", "shifting") if name in text] == []


@requirement("read.lineage.payload#1,2")
def test_the_answer_lists_nodes_edges_and_the_withheld_count(reader):
    answer = reader.call("context.lineage")
    kinds = {node["id"]: node["kind"] for node in answer["nodes"]}
    edges = [(edge["from"], edge["to"]) for edge in answer["edges"]]

    assert (kinds["sales"], kinds["totals"], kinds["build:totals"]) == ("table", "model", "step")
    assert {("sales", "build:totals"), ("build:totals", "totals")} <= set(edges)
    assert {end for edge in edges for end in edge} <= kinds.keys()
    assert answer["withheld"] == 2


@requirement("read.lineage.table-argument#1,2")
def test_a_table_keeps_its_ancestors_and_descendants(reader):
    nodes = reader.call("context.lineage", table="totals")["nodes"]

    kept = [node["id"] for node in nodes if node["kind"] != "step"]

    assert kept == unordered(["sales", "totals", "blend"])
    for table in ("secrets", "unheard_of", "total", "totals2"):
        refusal = reader.call_refusal("context.lineage", table=table)
        assert refusal.identifier == "EnforceUnknownRelation"
