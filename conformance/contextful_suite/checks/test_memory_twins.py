"""The memory tools in the checks that go over every tool: twins, horizons, transports, budgets.

They have a world of their own, which a target without the memory profile is never asked to build.
"""

from dataclasses import replace

import pytest

from contextful_suite import Answer, Probe, advisory, needs, requirement, shared_twins, unordered
from contextful_suite.checks.recollections import (
    BLOCK,
    RELEVANCE,
    by_relevance,
    by_subject,
    recalled,
)

twins = shared_twins("memory-twins")

BUILT_IN = [
    "context.describe",
    "context.query",
    "context.reference",
    "context.lineage",
    "context.execute_query",
    "context.files",
    "context.file",
    "context.subscribe",
    "corpus.retrieve",
    "memory.recall",
    "memory.traverse",
    "memory.explain",
]
AFTER_EVERYTHING = "2030-01-01T00:00:00Z"
# Before the horizon, and before the claim and the edge called `ended` begin.
FEBRUARY = "2020-02-01T00:00:00Z"
either_folder = pytest.mark.parametrize("folder", ["memory", "guarded"])


def memory_probes(folder):
    """One call of each memory tool. A further one joins here."""
    claims, entities, edges = (f"{folder}/{name}" for name in ("claims", "entities", "edges"))
    return [
        Probe("memory.recall", {"table": claims, "subject": "acme"}),
        Probe("memory.explain", {"table": entities, "reference": "Acme", "claims": claims}),
        Probe("memory.traverse", {"table": edges, "seed": "acme", "hops": 3}),
    ]


def varied(probes, **arguments):
    return [replace(probe, arguments=probe.arguments | arguments) for probe in probes]


def edge_ids(answer):
    return [cell for row in answer.rows for cell in row if cell in ("open", "ended", "unbegun")]


@pytest.fixture
def backtest(twins):
    return twins.worlds[1].caller("backtest")


@requirement("read.register.tool-set#1,2")
def test_the_tools_are_the_twelve_built_in_ones_and_the_allowed_templates(analyst, worlds):
    library = worlds.shared("library")
    one_template = library.credential(tables=["books"], templates=["title_of"])

    assert list(analyst.tools()) == unordered(BUILT_IN)
    assert list(one_template.tools()) == unordered([*BUILT_IN, "title_of"])


@requirement("read.register.tool-set")
@advisory("upstream code")
def test_the_twelve_built_in_tools_are_listed_first_and_in_order(worlds):
    assert list(worlds.shared("library").caller("visitor").tools())[:12] == BUILT_IN


def assert_only_an_insider_tells_them_apart(twins, caller, probes):
    twins.agree(caller, probes)

    for probe in probes:
        seen = probe.ask(twins.worlds[1].caller("insider")).text
        assert twins.worlds[1].values["hidden_text"] in seen, probe.tool


@requirement("read.recall.suppression-count")
@either_folder
def test_neither_a_recall_nor_a_card_tells_the_twins_apart(twins, folder):
    recall, card, _ = memory_probes(folder)
    # The statements may spell the instant of the call, unless one is given.
    inspected = varied([recall], internals=True, observed_at=AFTER_EVERYTHING)

    probes = [recall, card, *varied([recall], limit=1), *inspected]
    assert_only_an_insider_tells_them_apart(twins, "outsider", probes)
    assert recall.ask(twins.worlds[1].caller("outsider")).column("claim_id") == ["open"]


@requirement("read.traverse.enforced-edges")
@either_folder
def test_no_walk_tells_the_twins_apart(twins, folder):
    *_, traverse = memory_probes(folder)

    assert_only_an_insider_tells_them_apart(twins, "outsider", [traverse])
    assert edge_ids(traverse.ask(twins.worlds[1].caller("outsider"))) == ["open"]


@requirement("authority.compose.complete-mediation")
@needs("memory")
@either_folder
def test_no_memory_tool_tells_the_twins_apart(twins, folder):
    assert_only_an_insider_tells_them_apart(twins, "outsider", memory_probes(folder))


@requirement("read.recall.ranked-arm")
@either_folder
def test_no_ranked_recall_tells_the_twins_apart(twins, folder):
    assert_no_search_tells_the_twins_apart(twins, f"{folder}/claims")


def assert_no_search_tells_the_twins_apart(twins, table):
    queries = ["", "acme", "Dana", "Dana harmless", twins.worlds[1].values["hidden_text"]]
    probes = [Probe("corpus.retrieve", {"prefix": table, "query": q}) for q in queries]

    twins.agree("outsider", probes + varied(probes, limit=1))

    assert len(probes[1].ask(twins.worlds[1].caller("outsider")).rows) == 1


@requirement("authority.compose.complete-mediation")
@needs("memory", "retrieval")
def test_no_search_of_claims_gets_round_a_row_policy(twins):
    assert_no_search_tells_the_twins_apart(twins, "guarded/claims")


@requirement("authority.refuse.ungranted-table")
@needs("memory")
def test_an_ungranted_table_is_refused_alike_whatever_its_shape(twins):
    stranger = twins.worlds[1].credential(tables=["notes"])

    for probe in memory_probes("memory"):
        for table in ("memory/claims", "memory/entities", "memory/edges", "secrets", "nowhere"):
            refusal = stranger.call_refusal(probe.tool, **probe.arguments | {"table": table})

            assert refusal.identifier == "EnforceUnknownRelation", (probe.tool, table)


@requirement("read.horizon.inherited-bound")
@needs("memory")
def test_no_recall_card_or_walk_tells_the_futures_apart(twins):
    recall, card, traverse = memory_probes("dated")
    later = varied([recall, traverse], as_of_ingest=AFTER_EVERYTHING)

    twins.agree("backtest", [card])
    assert_only_an_insider_tells_them_apart(twins, "backtest", [recall, traverse, *later])


@requirement("read.horizon.recall-horizon")
def test_no_recall_tells_the_futures_apart(twins):
    recall, *_ = memory_probes("dated")
    later = varied([recall], as_of_ingest=AFTER_EVERYTHING)

    assert_only_an_insider_tells_them_apart(twins, "backtest", [recall, *later])


@requirement("read.horizon.inherited-bound")
@needs("memory", "retrieval")
def test_no_ranked_recall_tells_the_futures_apart(twins):
    browse = Probe("corpus.retrieve", {"prefix": "dated/claims", "query": ""})

    assert_only_an_insider_tells_them_apart(twins, "backtest", [browse])


@requirement("read.horizon.recall-horizon")
def test_recall_sees_the_claims_available_and_valid_at_the_horizon(twins, backtest):
    present = recalled(twins.worlds[1].caller("insider"), table="dated/claims")

    for clocks in ({}, {"as_of_ingest": AFTER_EVERYTHING}):
        assert recalled(backtest, table="dated/claims", **clocks) == unordered(["open", "ended"])
    assert present == unordered(["open", "unbegun", "later", "hindsight"])


@requirement("read.horizon.recall-horizon", "read.horizon.traverse-horizon")
@advisory("inferred")
def test_a_null_instant_of_observation_is_the_horizon(backtest):
    recall, _, traverse = varied(memory_probes("dated"), observed_at=None)

    assert recall.ask(backtest).column("claim_id") == unordered(["open", "ended"])
    assert edge_ids(traverse.ask(backtest)) == unordered(["open", "ended"])


@requirement("read.horizon.recall-horizon#1")
def test_an_earlier_bound_leaves_the_horizon_as_the_instant_observed(backtest):
    recall, *_ = memory_probes("dated")

    for bound in (FEBRUARY, FEBRUARY[:10]):
        # Recall need not take this argument.
        reply = backtest.attempt(recall.tool, **recall.arguments, available_as_of=bound)

        if isinstance(reply, Answer):
            assert reply.column("claim_id") == unordered(["open", "ended"]), bound
    assert recalled(backtest, table="dated/claims", observed_at=FEBRUARY) == ["open"]


@requirement("read.recall.ranked-arm#1")
@needs("retrieval", "time")
def test_a_bound_on_availability_is_not_the_anchor_of_a_search(twins):
    insider = twins.worlds[1].caller("insider")

    served = by_relevance(insider, "acme", "dated/claims", available_as_of="2020-05-01")

    assert set(served.column("claim_id")) - {"unbegun"} == {"open"}


@requirement("read.recall.evidence-unresolved#1,2")
@needs("time")
@pytest.mark.parametrize("ask", [by_subject, RELEVANCE])
def test_a_table_that_a_horizon_closes_hides_only_the_claims_that_cite_it(twins, backtest, ask):
    insider = twins.worlds[1].caller("insider")

    whole, bounded = (ask(each, "globex", "dated/claims") for each in (insider, backtest))

    assert whole.column("claim_id") == unordered(["timed", "timeless"])
    assert bounded.column("claim_id") == ["timed"]


@requirement("read.recall.recall-block-presence", "read.recall.evidence-omitted-column")
@needs("retrieval", "time")
def test_a_search_under_a_horizon_keeps_the_recall_block_and_the_omitted_count(backtest):
    for table, is_of_claims in (("dated/claims", True), ("bulletins", False)):
        answer = backtest.call("corpus.retrieve", query="", tables=[table])

        assert "evidence_omitted" in answer.columns
        assert (BLOCK in answer) == is_of_claims


@requirement("read.horizon.recall-horizon#2")
def test_recall_under_a_horizon_needs_available_time(backtest):
    for asked in (
        {"subject": "acme"},
        {"subject": "nobody"},
        {"subject": "acme", "observed_at": FEBRUARY},
        {"subject": "acme", "as_of_ingest": FEBRUARY},
    ):
        refusal = backtest.call_refusal("memory.recall", table="memory/claims", **asked)

        assert refusal.identifier == "StoreAvailableTimeUndeclared", asked


@requirement("read.horizon.exceeds-horizon#2", "authority.grant.horizon#3")
@needs("memory")
def test_a_memory_may_be_observed_beyond_the_horizon(backtest):
    for ingest in ({}, {"as_of_ingest": AFTER_EVERYTHING}):
        recall, _, traverse = varied(memory_probes("dated"), observed_at=AFTER_EVERYTHING, **ingest)

        assert recall.ask(backtest).column("claim_id") == unordered(["open", "unbegun"])
        assert edge_ids(traverse.ask(backtest)) == unordered(["open", "unbegun"])


@requirement("read.horizon.traverse-horizon")
def test_a_walk_crosses_the_edges_valid_at_the_horizon(twins, backtest):
    *_, traverse = memory_probes("dated")

    for clocks in ({}, {"as_of_ingest": AFTER_EVERYTHING}, {"available_as_of": FEBRUARY}):
        [walk] = varied([traverse], **clocks)
        assert edge_ids(walk.ask(backtest)) == unordered(["open", "ended"]), clocks
    assert edge_ids(traverse.ask(twins.worlds[1].caller("insider"))) == unordered(
        ["open", "unbegun"]
    )


@requirement("read.register.network-transport")
@needs("memory")
def test_the_memory_tools_answer_over_http_as_over_stdio(twins):
    outsider = twins.worlds[1].caller("outsider")
    probes = memory_probes("memory")
    probes += [replace(probe, refused=True) for probe in varied(probes, table="notes")]

    for probe in probes:
        stdio, http = (probe.ask(outsider.over(transport)) for transport in ("stdio", "http"))

        if isinstance(stdio, Answer):
            assert http.payload == stdio.payload
        else:
            assert (http.form, http.identifier) == (stdio.form, stdio.identifier)


@requirement("read.register.budget-arguments")
@needs("memory")
def test_each_memory_tool_takes_both_budgets(twins):
    outsider = twins.worlds[1].caller("outsider")
    generous = {"max_duration_ms": 10**6, "max_response_bytes": 10**6}

    for probe in memory_probes("memory"):
        schema = outsider.tools()[probe.tool]["inputSchema"]
        starved = outsider.call_refusal(probe.tool, **probe.arguments, max_response_bytes=1)

        for budget in generous:
            assert budget not in schema.get("required", [])
            assert schema["properties"][budget].get("default") is None
        assert outsider.call(probe.tool, **probe.arguments, **generous) == probe.ask(outsider)
        assert starved.identifier == "ReadResponseTooLarge"
