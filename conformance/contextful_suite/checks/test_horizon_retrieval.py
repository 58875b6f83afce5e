"""read.horizon: one sidecar, built later, serves a credential as of its horizon."""

import pytest

from contextful_suite import advisory, requirement
from contextful_suite.checks.indexed import (
    EAST,
    FULLTEXT,
    INDEXED,
    VECTOR,
    around,
    computed_world,
    families,
    fillers,
    folded,
    found,
    many,
    reader_of,
    row,
    search,
)
from contextful_suite.checks.store_files import listed_snapshots

HORIZON = "2020-06-30T00:00:00Z"
PAST = {"published": "2020-01-01T00:00:00Z"}
FUTURE = {"published": "2020-06-30T00:00:01Z"}
RELEASED = {"available_time": {"column": "published"}}


def wire_world():
    """Each family outnumbers a probe, so the hits are all of the one that the statistics favour.

    Alphas beat betas until later rows add to either the count of documents or the frequency of
    `alpha`. Short gammas beat long ones until later rows raise the mean length.
    """
    buried = [
        *many("alpha", 300, "alpha one two", **PAST),
        *many("beta", 700, "beta beta beta", **PAST),
        *many("short", 300, "gamma", **PAST),
        *many("long", 300, "gamma gamma one two three four", **PAST),
        row("last", "heron by the river", [1, 1, 0], published=HORIZON),
        *many("later", 1500, "heron " * 3 + "alpha " * 57, **FUTURE),
        *(row(f"near-{n}", "heron " * 60, around(EAST, n, 0.1), **FUTURE) for n in range(600)),
    ]
    table = {
        **RELEASED,
        "columns": {**INDEXED["columns"], "published": "timestamp"},
        "retrieve": INDEXED["retrieve"],
        "indexes": [{**index, "id_column": "id"} for index in (FULLTEXT, VECTOR)],
    }
    return {"tables": {"wire": table}, "steps": folded("wire", buried, fillers(**PAST))}


wire = computed_world("sidecar-horizon", wire_world)


@pytest.fixture
def backtest(wire):
    return wire.credential(tables=["*"], horizon=HORIZON)


@requirement("read.horizon.sidecar-serves-horizon#1,2")
def test_a_later_sidecar_finds_what_was_available_behind_the_window(backtest):
    assert found(backtest, "wire", "river") == ["last"]
    assert found(backtest, "wire", vector=EAST) == ["last"]
    for arguments in ({"since": "2020-06-01"}, {"filter": {"id": ["last", "near-0", "later-0"]}}):
        for question in ({"query": "heron"}, {"vector": EAST}, {"query": "river", "vector": EAST}):
            assert found(backtest, "wire", **question, **arguments) == ["last"], arguments


@requirement("read.horizon.sidecar-serves-horizon#1,2", "read.horizon.rank-statistics")
def test_one_sidecar_serves_each_horizon_in_turn(wire):
    for horizon, expected in (
        ("2020-06-29T23:59:59.999999Z", []),
        ("2020-06-29T19:00:00-05:00", ["last"]),
        (PAST["published"], []),
        (FUTURE["published"], ["last"]),
    ):
        caller = wire.credential(tables=["*"], horizon=horizon)
        assert found(caller, "wire", "river") == expected, horizon


@requirement("read.horizon.rank-statistics")
def test_later_entries_take_no_place_in_a_probe(wire, backtest):
    # More later rows outrank this one than four rounds could pass over.
    assert found(backtest, "wire", "heron", limit=1) == ["last"]
    assert families(found(reader_of(wire), "wire", "heron")) == {"near"}


@requirement("read.horizon.rank-statistics")
@pytest.mark.parametrize(("query", "then"), [("alpha beta", "alpha"), ("gamma", "short")])
def test_a_probe_ranks_by_the_statistics_of_its_horizon(wire, backtest, query, then):
    # A server that keeps statistics between calls now has those of the present.
    found(reader_of(wire), "wire", query)

    assert families(found(backtest, "wire", query)) == {then}
    assert families(found(backtest, "wire", query, [0, 0, 1], since="2019-01-01")) == {then}


@requirement("read.horizon.rank-statistics")
@advisory("upstream code")
def test_without_a_horizon_the_later_entries_change_what_a_probe_favours(wire):
    assert families(found(reader_of(wire), "wire", "alpha beta")) == {"beta"}
    assert families(found(reader_of(wire), "wire", "gamma")) == {"long"}


@requirement("read.horizon.local-rank")
def test_a_search_source_is_answered_from_what_was_captured_by_the_horizon(worlds):
    block = {"url": "url", "captured_at": "captured", "digest": "digest", "source": "source"}
    columns = {"published": "timestamp", "captured": "timestamp"}
    page = {"url": "urn:page:heron", "source": "search", **PAST}
    captures = [
        {**page, "digest": digest, "body": body, "captured": at["published"]}
        for digest, body, at in (("a", "heron seen", PAST), ("b", "heron gone", FUTURE))
    ]
    world = worlds.own(
        tables={"pages": {**RELEASED, "snapshot": block, "columns": columns}},
        steps=[{"land": {"table": "pages", "rows": captures}}],
    )

    backtest, present = world.credential(tables=["*"], horizon=HORIZON), reader_of(world)
    world.land("pages", [{**captures[0], "digest": "c", "body": "heron again"}])

    def bodies(caller, **arguments):
        rows = search(caller, "pages", "heron", **arguments).column("_row")
        return {cells["body"] for cells in rows}

    assert bodies(backtest) == {"heron seen", "heron again"}
    (first,) = listed_snapshots(present, as_of="2024-01-01T00:00:01Z")
    pin = {"pages": first}
    assert bodies(backtest, pin=pin) == {"heron seen"}
    assert bodies(present, pin=pin) == {"heron seen", "heron gone"}
