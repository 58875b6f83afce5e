"""Builds that read several inputs or another model, and the choice among many builds."""

import hashlib
from contextlib import suppress

from contextful_suite import (
    Answer,
    EitherCase,
    advisory,
    duckdb_dialect,
    requirement,
    same_instant,
    shared_caller,
    shared_world,
    unordered,
)
from contextful_suite.checks.erasing import AVAILABLE, verdict
from contextful_suite.checks.table_reads import each_read, places, row_counts, statements
from contextful_suite.harness.errors import Blocked
from contextful_suite.harness.shapes import required_arguments

world = shared_world("inputs")
reader = shared_caller("inputs", "reader")

EARLY = ["old", "first", "second", "advance"]
BOUND = "2023-04-30T23:00:00Z"
SITE = {"version": "1.0.0", "columns": [{"name": "site", "type": "utf8"}]}


def resolved(caller, model, **arguments):
    return caller.query(f"SELECT 1 FROM {model}", **arguments)["contextful.resolved"][model]


@requirement("run.model.watermark#1,2")
def test_a_watermark_covers_an_input_at_each_place_and_has_the_newest_instant(reader):
    mark = resolved(reader, "mixed")["watermark"]

    assert mark["at"] == same_instant("2024-01-01T02:30:00.25Z")
    assert list(mark["inputs"]) == unordered(["archive", "orders", "restated"])
    for table, read in mark["inputs"].items():
        highest = reader.query(f"SELECT max(_commit_seq) FROM {table}").cell
        assert int(read["through"]) == int(highest), table
        assert (read["snapshot_id"] is None) == (table == "restated")


@requirement("run.model.watermark", "run.model.build-id")
def test_a_watermark_names_the_build_of_a_model_that_it_read(world, reader):
    read = resolved(reader, "stacked")["watermark"]["inputs"]["mixed"]

    assert read["snapshot_id"] == world.builds["mixed"][-1]
    assert int(read["through"]) == int(reader.query("SELECT max(_commit_seq) FROM mixed").cell)


@requirement("run.model.watermark-digest")
def test_a_digest_sorts_whole_names_and_leaves_out_the_runs_of_every_fold(reader):
    names = b"Z/node-a\nr10/node-a\nr3-x/node-b\nr3/node-a\n"

    omitted = resolved(reader, "mixed")["watermark"]["inputs"]["orders"]["omitted"]

    assert (int(omitted["count"]), omitted["digest"]) == (4, hashlib.sha256(names).hexdigest())


@requirement("run.model.build-horizon")
def test_a_builds_bound_holds_for_each_input_and_chooses_among_releases(world, reader):
    pin = {"mixed": world.builds["mixed"][0]}

    assert reader.query("SELECT site FROM mixed", pin=pin).column("site") == unordered(EARLY)
    assert resolved(reader, "mixed", pin=pin)["watermark"]["horizon"] == same_instant(BOUND)
    assert resolved(reader, "stacked")["watermark"]["horizon"] is None


@requirement("run.model.build-horizon")
def test_a_bounded_build_takes_nothing_later_through_a_model_or_an_undated_table(worlds):
    sources = {"copied": "sales", "stacked": "copied", "undated": "plain"}
    world = worlds.own(
        stamped=["*.site"],
        tables={"sales": {"available_time": {"column": "published"}}, "plain": {}},
        declarations={
            "model": [
                {"id": model, "sql": f"SELECT site FROM {source}", "contract": SITE}
                for model, source in sources.items()
            ]
        },
    )
    late = {"site": "late", "published": "2023-06-01T00:00:00Z"}
    world.land("sales", [{"site": "early", "published": BOUND}, late])
    world.land("plain", [late])
    world.build_model("copied", available_as_of=BOUND)
    world.build_model("copied")

    for model, lawful in (("stacked", [["early"]]), ("undated", [])):
        # A server may refuse the build, since neither input declares availability.
        with suppress(Blocked):
            world.build_model(model, available_as_of=BOUND)
            assert world.credential(tables=["*"]).query(f"SELECT site FROM {model}").rows == lawful


def built_from_capitals(worlds):
    """A world with a bounded build, whose statement names `sales` in capitals."""
    model = {"id": "copied", "sql": "SELECT site FROM SALES", "contract": SITE}
    world = worlds.own(
        tables={"sales": {"available_time": {"column": "published"}}},
        declarations={"model": [model]},
    )
    late = {"site": "late", "published": "2023-06-01T00:00:00Z"}
    world.land("sales", [{"site": "early", "published": BOUND}, late])
    world.build_model("copied", available_as_of=BOUND)
    return world


@requirement("run.model.build-horizon")
def test_an_input_named_in_capitals_keeps_the_bound(worlds):
    # A server may hold that the model names no table.
    with suppress(Blocked):
        caller = built_from_capitals(worlds).credential(tables=["*"])

        assert caller.query("SELECT site FROM copied").rows == [["early"]]


@requirement("read.lineage.withheld-count")
def test_an_unreadable_input_named_in_capitals_stays_out_of_the_graph(worlds):
    with suppress(Blocked):
        caller = built_from_capitals(worlds).credential(tables=["copied"])
        required = required_arguments(caller.tools()["context.lineage"])

        graph = caller.call("context.lineage", **dict.fromkeys(required, "copied"))

        assert "sales" not in graph.text.lower()


@requirement("run.model.watermark")
@advisory("inferred")
def test_an_input_named_in_capitals_is_in_the_watermark(worlds):
    caller = built_from_capitals(worlds).credential(tables=["*"])

    assert list(resolved(caller, "copied")["watermark"]["inputs"]) == ["sales"]


@requirement("run.model.injected-columns")
def test_each_build_stamps_its_own_rows_whatever_it_read(world, reader):
    for model, place, started in (("mixed", 0, "03:00:00"), ("stacked", 0, "03:30:00.125")):
        build = world.builds[model][place]
        answer = reader.query(f"SELECT * FROM {model}", pin={model: build})

        assert set(answer.column("_run_id")) == {build}
        for at in answer.column("_ingested_at"):
            assert at == same_instant(f"2024-01-01T{started}Z")
        assert "_batch_seq" not in answer.columns


@requirement("run.model.injected-columns")
def test_a_model_that_selects_every_column_does_not_keep_its_inputs_stamps(worlds):
    model = {"id": "starred", "sql": "SELECT * FROM sales", "contract": SITE}
    world = worlds.own(tables={"sales": {}}, declarations={"model": [model]})
    world.land("sales", [{"site": "north"}])

    # A server may hold that such a statement breaks the contract.
    with suppress(Blocked):
        build = world.build_model("starred", "2024-01-01T03:00:00Z")
        [row] = world.credential(tables=["*"]).query("SELECT * FROM starred").records

        assert (row["_run_id"], "_batch_seq" in row) == (build, False)
        assert row["_ingested_at"] == same_instant("2024-01-01T03:00:00Z")


@requirement("run.publish.staging#1,2")
def test_a_build_refused_by_any_of_its_checks_is_never_read(worlds):
    tests = [{"name": w, "sql": f"SELECT 1 FROM copied WHERE site = '{w}'"} for w in ("a", "b")]
    strict = {"version": "1.0.0", "columns": [{"name": "site", "type": "utf8", "nullable": False}]}
    model = {"id": "copied", "sql": "SELECT site FROM sales", "contract": strict, "test": tests}
    world = worlds.own(
        tables={"sales": {"write_mode": "replace"}},
        declarations={"model": [model | {"unique_key": ["site"]}]},
    )
    caller = world.credential(tables=["*"])
    world.land("sales", [{"site": "a"}])
    try:
        world.build_model("copied")
    except Blocked:
        unbuilt = caller.attempt("context.query", sql="SELECT * FROM copied")
        assert getattr(unbuilt, "rows", []) == []
    world.land("sales", [{"site": "good"}])
    good, rows = world.build_model("copied"), [["good"]]

    for sites in (["b"], ["fine", None], ["twice", "twice"]):
        world.land("sales", [{"site": site} for site in sites])
        # Which builds are refused is for other clauses to say.
        with suppress(Blocked):
            good, rows = world.build_model("copied"), [[site] for site in sites]
        answer = caller.query("SELECT site FROM copied")

        assert answer.rows == unordered(rows), sites
        assert answer["contextful.resolved"]["copied"]["build_id"] == good


@requirement("run.publish.hold", "read.resolve-pin.pin-parameter")
@each_read
def test_each_of_two_held_builds_can_be_pinned_after_several_collections(world, reader, reads):
    calls = reads("kept")

    for place in (0, 2):
        counts = row_counts(reader, calls, pin={"kept": world.builds["kept"][place]})
        assert counts == dict.fromkeys(calls, place + 1)


@requirement("read.resolve-pin.unknown-build#1,2")
def test_a_build_collected_between_two_held_ones_is_not_stood_in_for(world, reader):
    oldest, loose, *_ = world.builds["kept"]

    for tool, arguments in statements("kept").items():
        reply = reader.attempt(tool, **arguments, pin={"kept": loose})

        # A server that has kept the build answers from it.
        if isinstance(reply, Answer):
            assert reply["contextful.resolved"]["kept"]["build_id"] == loose, tool
        else:
            assert (reply.identifier, oldest in reply.text) == ("PinnedBuildUnavailable", True), (
                tool
            )


@requirement("read.resolve-pin.pin-parameter", "read.resolve-pin.resolved-echo")
def test_a_pin_holds_and_is_echoed_at_every_place_in_a_statement(world, reader):
    first, middle, _ = world.builds["mixed"]

    for place, sql in places("mixed", "site", "stacked").items():
        answer = EitherCase(reader, "mixed").query(sql, pin={"mixed": first})
        assert answer.column("site") == unordered(EARLY), place
        assert answer["contextful.resolved"]["mixed"]["build_id"] == first, place
    for sql, limit in (("SELECT count(*) FROM mixed", 9), ("SELECT site FROM mixed", 1)):
        answer = reader.query(sql, pin={"mixed": middle}, limit=limit)
        assert answer["contextful.resolved"]["mixed"]["build_id"] == middle, sql


@requirement("read.resolve-pin.pin-parameter", "read.resolve-pin.resolved-echo")
@duckdb_dialect
def test_a_pinned_model_drives_an_as_of_join(world, reader):
    sql = "SELECT m.site FROM mixed m ASOF LEFT JOIN archive a ON m._ingested_at >= a.published"

    answer = reader.query(sql, pin={"mixed": world.builds["mixed"][0]})

    assert answer.column("site") == unordered(EARLY)
    assert answer["contextful.resolved"]["mixed"]["build_id"] == world.builds["mixed"][0]


@requirement("read.resolve-pin.earlier-bound-wins", "store.bound-time.pin-bound")
def test_every_pair_of_a_pin_and_as_of_reads_the_older_build(world, reader):
    builds = world.builds["mixed"]

    for pinned, build in enumerate(builds):
        for bounded in range(len(builds)):
            bounds = {"pin": {"mixed": build}, "as_of": f"2024-01-01T03:{bounded}0:00Z"}
            assert resolved(reader, "mixed", **bounds)["build_id"] == builds[min(pinned, bounded)]
    early = {"pin": {"mixed": builds[0]}, "as_of": "2024-01-01T02:59:59Z"}
    before_any = reader.attempt("context.query", sql="SELECT site FROM mixed", **early)
    assert not isinstance(before_any, Answer) or before_any.rows == []


@requirement("read.horizon.build-resolution#1,2")
def test_a_horizon_finds_its_build_beside_a_pin_or_as_of_and_for_a_citation(world):
    first, middle, _ = world.builds["mixed"]
    early, late = (
        world.credential(tables=["*"], horizon=at) for at in (BOUND, "2030-01-01T00:00:00Z")
    )

    for caller, arguments, build in (
        (late, {}, middle),
        (late, {"pin": {"mixed": first}}, first),
        (late, {"as_of": "2024-01-01T03:05:00Z"}, first),
        (late, {"as_of": "2024-06-01"}, middle),
        (early, {"as_of": "2024-06-01"}, first),
        (early, {"pin": {"mixed": None}}, first),
    ):
        assert resolved(caller, "mixed", **arguments)["build_id"] == build, arguments
    for place, sql in places("mixed", "site", "archive").items():
        assert EitherCase(early, "mixed").query(sql).column("site") == unordered(EARLY), place
    seq = int(early.query("SELECT min(_row_seq) FROM mixed").cell)
    assert verdict(early, "mixed", seq, first) == AVAILABLE
    cited = late.call_refusal("context.reference", table="stacked", run=first, seq=0)
    assert cited.identifier == "ReadNoBuildWithinHorizon"
