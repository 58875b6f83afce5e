"""read.resolve-pin: holding a read to one build, and saying which build was read."""

import pytest

from contextful_suite import advisory, needs, requirement, shared_caller, shared_world, unordered

builds = shared_world("builds")
reader = shared_caller("builds", "reader")

SITES = "SELECT site FROM totals"
EVERY_SITE = unordered([["north"], ["south"], ["west"]])
NO_SUCH_BUILD = "snapshot-00000000000000000001"
BETWEEN_BUILDS = "2024-01-01T03:00:00Z"


@pytest.fixture
def first(builds):
    return {"totals": builds.builds["totals"][0]}


def resolved(answer, table="totals"):
    return answer["contextful.resolved"][table]["build_id"]


@requirement("read.resolve-pin.pin-parameter")
def test_a_pin_holds_its_table_to_a_build_and_leaves_the_others(builds, reader, first):
    both = "SELECT (SELECT max(cents) FROM totals), (SELECT count(*)::INTEGER FROM dated)"

    assert reader.query(both, pin=first).rows == [[builds.values["early"], 3]]


@requirement("read.resolve-pin.pin-parameter")
def test_every_tool_reads_the_pinned_build(reader, first):
    paths = reader.call("context.files", pin=first).column("path")

    assert reader.call("all_totals", pin=first).rows == [["north"]]
    assert reader.call("context.execute_query", id="all_totals", pin=first).rows == [["north"]]
    assert int(reader.describe("totals", pin=first)["row_count"]) == 1
    assert paths != unordered(reader.call("context.files").column("path"))


@requirement("read.resolve-pin.pin-parameter")
@needs("cli")
def test_a_pinned_listing_has_the_files_of_that_build(reader, first):
    paths = reader.call("context.files", pin=first).column("path")

    assert any(first["totals"] in path for path in paths)


@requirement("read.resolve-pin.pin-parameter")
@advisory("upstream code")
def test_a_citation_is_resolved_in_the_pinned_build(reader, first):
    ((run, seq),) = reader.query("SELECT _run_id, _row_seq FROM totals", pin=first).rows
    citation = {"table": "totals", "run": run, "seq": int(seq)}

    assert reader.call("context.reference", **citation, pin=first).column("available") == [True]
    assert reader.call("context.reference", **citation).column("available") == [False]


@requirement("read.cache.session-pool")
@needs("time")
def test_a_pin_does_not_outlast_its_call(reader, first):
    for _ in range(2):
        assert reader.query(SITES, pin=first).rows == [["north"]]
        assert reader.query(SITES).rows == EVERY_SITE


@requirement("read.resolve-pin.pinned-schema")
def test_a_pinned_table_has_the_columns_of_its_build(builds, reader):
    pin = {"shifting": builds.builds["shifting"][0]}

    def own(names):
        return {name for name in names if not name.startswith("_")}

    then, now = reader.query("FROM shifting", pin=pin), reader.query("FROM shifting")
    described = reader.describe("shifting", pin=pin)["columns"]

    assert own(then.columns) == own(each["name"] for each in described) == {"site", "cents"}
    assert then.column("cents") == [builds.values["early"]]
    assert own(now.columns) == {"cents", "fresh"}


@requirement("read.resolve-pin.pinned-schema")
def test_a_pinned_table_is_described_with_the_types_of_its_build(builds, reader):
    def cents(table, **arguments):
        columns = reader.describe(table, **arguments)["columns"]
        return next(each["type"] for each in columns if each["name"] == "cents")

    # The first build of `shifting` had the contract that `totals` still has.
    assert cents("shifting", pin={"shifting": builds.builds["shifting"][0]}) == cents("totals")
    assert cents("shifting") != cents("totals")


@requirement("read.resolve-pin.null-pin")
def test_a_null_pin_reads_the_latest_build(reader):
    assert reader.query(SITES, pin={"totals": None}).rows == EVERY_SITE


@requirement("read.resolve-pin.unknown-build")
def test_an_unknown_build_is_refused_with_the_oldest_that_can_be_pinned(reader, first):
    reader.query(SITES, pin=first)

    refusal = reader.refusal(SITES, pin={"totals": NO_SUCH_BUILD})

    assert refusal.identifier == "PinnedBuildUnavailable"
    assert first["totals"] in refusal.message


@requirement("read.resolve-pin.unknown-build")
@advisory("upstream code")
@pytest.mark.parametrize("table", ["totals", "plain"])
def test_a_bad_pin_is_refused_though_the_statement_leaves_its_table_alone(reader, table):
    refusal = reader.refusal("SELECT 1", pin={table: NO_SUCH_BUILD})

    assert refusal.identifier == "PinnedBuildUnavailable"
    assert table in refusal.message
    assert NO_SUCH_BUILD in refusal.message


@requirement("read.resolve-pin.unregistered-pin")
def test_a_pin_does_not_tell_an_ungranted_model_from_an_absent_one(builds, reader):
    real = builds.builds["classified"][0]
    builds.caller("insider").query(SITES, pin={"classified": real})

    ungranted = reader.refusal(SITES, pin={"classified": real})
    absent = reader.refusal(SITES, pin={"unheard_of": real})

    assert ungranted.identifier == absent.identifier == "PinnedBuildUnavailable"
    assert ungranted.message.replace("classified", "unheard_of") == absent.message


@requirement("read.resolve-pin.earlier-bound-wins", "store.bound-time.pin-bound")
def test_the_earlier_of_a_pin_and_as_of_decides(builds, reader, first):
    last = {"totals": builds.builds["totals"][1]}

    assert reader.query(SITES, pin=last, as_of=BETWEEN_BUILDS).rows == [["north"]]
    assert reader.query(SITES, pin=first, as_of="2024-06-01T00:00:00Z").rows == [["north"]]
    assert reader.query(SITES, pin=last, as_of="2024-06-01T00:00:00Z").rows == EVERY_SITE


@requirement("read.resolve-pin.resolved-echo")
def test_an_answer_from_a_model_names_its_build(builds, reader, first):
    empty = reader.query(f"{SITES} WHERE false")

    assert resolved(empty) == builds.builds["totals"][1]
    assert "watermark" in empty["contextful.resolved"]["totals"]
    assert resolved(reader.call("all_totals", pin=first)) == first["totals"]
    assert resolved(reader.describe("totals")) == builds.builds["totals"][1]
    assert "contextful.resolved" not in reader.query("SELECT word FROM plain")


@requirement("read.resolve-pin.absent-watermark")
def test_a_build_with_no_watermark_reports_null(reader):
    assert reader.query("FROM constant")["contextful.resolved"]["constant"]["watermark"] is None


@requirement("read.horizon.build-resolution")
def test_a_horizon_reads_the_newest_build_that_it_covers(builds):
    def under(horizon):
        return builds.credential(tables=["*"], horizon=f"{horizon}T00:00:00Z")

    march, april = under("2023-03-31"), under("2023-04-01")
    unbounded = march.refusal(SITES)

    assert march.query("SELECT site FROM dated").rows == [["north"]]
    assert resolved(april.query("SELECT site FROM dated"), "dated") == builds.builds["dated"][1]
    assert unbounded.identifier == "ReadNoBuildWithinHorizon"
    assert "totals" in unbounded.message


@requirement("read.horizon.build-resolution")
def test_a_pin_does_not_reach_a_build_beyond_the_horizon(builds):
    march = builds.credential(tables=["*"], horizon="2023-03-31T00:00:00Z")

    for later in builds.builds["dated"][1:]:
        reply = march.attempt("context.query", sql="SELECT cents FROM dated", pin={"dated": later})

        assert str(builds.values["late"]) not in reply.text
