"""read.resolve-pin: holding a read to one build, and saying which build was read."""

import re

import pytest

from contextful_suite import advisory, needs, requirement, shared_caller, shared_world, unordered
from contextful_suite.checks.payloads import listed_path
from contextful_suite.checks.table_reads import (
    answers,
    described_columns,
    described_count,
    each_read,
    each_read_or_citation,
    records_by_tool,
    refusals,
    row_counts,
    searches,
)
from contextful_suite.harness.shapes import listed_files, parts, words

builds = shared_world("builds")
reader = shared_caller("builds", "reader")

SITES = "SELECT site FROM totals"
EVERY_SITE = unordered([["north"], ["south"], ["west"]])
NO_SUCH_BUILD = "snapshot-00000000000000000001"
BETWEEN_BUILDS = "2024-01-01T03:00:00Z"


@pytest.fixture
def first(builds):
    return {"totals": builds.builds["totals"][0]}


def living_on(builds, day):
    return builds.credential(tables=["*"], templates=["*"], horizon=f"{day}T00:00:00Z")


def resolved(answer, table="totals"):
    return answer["contextful.resolved"][table]["build_id"]


@requirement("read.resolve-pin.pin-parameter#1,2")
def test_a_pin_holds_its_table_to_a_build_and_leaves_the_others(builds, reader, first):
    both = "SELECT (SELECT max(cents) FROM totals), (SELECT CAST(count(*) AS INTEGER) FROM dated)"

    assert reader.query(both, pin=first).rows == [[builds.values["early"], 3]]
    # Two of the sales lie on top of that table's snapshot.
    assert reader.query("SELECT site FROM sales", pin=first).rows == EVERY_SITE
    assert len(reader.query("SELECT 1 FROM totals, sales", pin=first).rows) == 3


@requirement("read.resolve-pin.pin-parameter#1,2")
def test_every_tool_reads_the_pinned_build(reader, first):
    files = reader.call("context.files", pin=first).rows

    assert reader.call("all_totals", pin=first).rows == [["north"]]
    assert reader.call("context.execute_query", id="all_totals", pin=first).rows == [["north"]]
    assert described_count(reader.describe("totals", pin=first)) == 1
    assert files != unordered(reader.call("context.files").rows)


@requirement("read.resolve-pin.pin-parameter#2")
def test_each_of_several_pins_holds_its_own_table(builds, reader, first):
    pin = {**first, "dated": builds.builds["dated"][1]}
    sql = """
        SELECT 'totals', site FROM totals UNION ALL SELECT 'dated', site FROM dated
        UNION ALL SELECT 'both', site FROM dated WHERE site IN (SELECT site FROM totals)"""

    assert reader.query(sql, pin=pin).rows == unordered(
        [["totals", "north"], ["dated", "north"], ["dated", "south"], ["both", "north"]]
    )


@requirement("read.resolve-pin.pin-parameter#1,2")
@needs("retrieval")
def test_a_search_reads_the_pinned_build(reader, first):
    assert row_counts(reader, searches("totals"), pin=first) == {"corpus.retrieve": 1}
    assert row_counts(reader, searches("totals")) == {"corpus.retrieve": 3}


@requirement("read.resolve-pin.pin-parameter")
def test_a_tool_that_reads_no_model_accepts_a_pin(reader, first):
    for tool, arguments in {
        "context.describe": {},
        "context.file": {"path": listed_path(reader, "plain")},
        "context.reference": {"table": "plain", "run": "r1", "seq": 0},
        "context.subscribe": {"tables": ["plain"]},
    }.items():
        pinned, unpinned = (reader.call(tool, **arguments, **pin) for pin in ({"pin": first}, {}))

        assert set(pinned.payload) >= set(unpinned.payload), tool


@requirement("read.resolve-pin.pin-parameter")
@needs("cli")
def test_a_pinned_listing_has_the_files_of_that_build(builds, reader, first):
    paths = listed_files(reader.call("context.files", pin=first), "totals")

    assert any(first["totals"] in path for path in paths)
    newer = {"pin": {"totals": builds.builds["totals"][1]}, "as_of": BETWEEN_BUILDS}
    assert listed_files(reader.call("context.files", **newer), "totals") == unordered(paths)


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

    then, now = (reader.query("SELECT * FROM shifting", **given) for given in ({"pin": pin}, {}))
    described = described_columns(reader, "shifting", pin=pin)

    assert own(then.columns) == described & {"site", "cents", "fresh"} == {"site", "cents"}
    assert then.column("cents") == [builds.values["early"]]
    assert own(now.columns) == {"cents", "fresh"}


@requirement("read.resolve-pin.pinned-schema")
@each_read
def test_every_tool_returns_the_columns_of_the_pinned_build(builds, reader, reads):
    pin = {"shifting": builds.builds["shifting"][0]}

    for tool, [row] in records_by_tool(reader, reads("shifting"), pin=pin).items():
        assert {"site", "cents", "fresh"} & set(row) == {"site", "cents"}, tool
        assert row["cents"] == builds.values["early"], tool


@requirement("read.resolve-pin.pinned-schema")
def test_a_column_that_a_later_build_added_cannot_be_named_under_a_pin(builds, reader):
    sql = "SELECT cents FROM shifting WHERE fresh IS NULL"

    assert reader.query(sql).rows == []
    reader.refusal(sql, pin={"shifting": builds.builds["shifting"][0]})


@requirement("read.resolve-pin.pinned-schema")
def test_a_pinned_table_is_described_with_the_types_of_its_build(builds, reader):
    def cents(table, **arguments):
        """The least part of the description that says anything about the column."""
        found = parts(reader.describe(table, **arguments).payload)
        telling = [part for part in found if {"name", "cents"} < words(part) | {"name"}]
        entry = min(telling, key=lambda part: len(words(part)))
        return entry.get("type", entry) if isinstance(entry, dict) else entry

    # The first build of `shifting` had the contract that `totals` still has.
    assert cents("shifting", pin={"shifting": builds.builds["shifting"][0]}) == cents("totals")
    assert cents("shifting") != cents("totals")


@requirement("read.resolve-pin.null-pin")
def test_a_null_pin_reads_the_latest_build(reader):
    assert reader.query(SITES, pin={"totals": None}).rows == EVERY_SITE


@requirement("read.resolve-pin.null-pin")
@each_read
def test_a_null_pin_is_ignored_by_every_tool_whatever_it_names(reader, reads, first):
    calls = reads("totals")
    nulls = dict.fromkeys(("dated", "plain", "classified", "unheard_of"))

    for pin, count in (({}, 3), (nulls | {"totals": None}, 3), (nulls | first, 1)):
        assert row_counts(reader, calls, pin=pin) == dict.fromkeys(calls, count), pin


@requirement("read.resolve-pin.unknown-build#1,2")
def test_an_unknown_build_is_refused_with_the_oldest_that_can_be_pinned(reader, first):
    reader.query(SITES, pin=first)

    refusal = reader.refusal(SITES, pin={"totals": NO_SUCH_BUILD})

    assert refusal.identifier == "PinnedBuildUnavailable"
    assert first["totals"] in refusal.text


@requirement("read.resolve-pin.unknown-build#1,2")
@each_read_or_citation
def test_every_tool_refuses_an_unknown_build(reader, reads, first):
    answers(reader, reads("totals"), pin=first)

    for tool, refusal in refusals(reader, reads("totals"), pin={"totals": NO_SUCH_BUILD}):
        assert refusal.identifier == "PinnedBuildUnavailable", tool
        assert first["totals"] in refusal.text, tool


@requirement("read.resolve-pin.unknown-build#1,2")
def test_an_id_that_is_nearly_a_builds_or_is_another_models_is_unknown(builds, reader):
    real, other = builds.builds["totals"][1], builds.builds["dated"][1]
    near = {real[:-1], f"{real}0", real.upper(), "", other} - set(builds.builds["totals"])
    both = "SELECT 1 FROM dated, totals"
    reader.query(both, pin={"dated": other, "totals": real})

    for pin in (
        *({"dated": other, "totals": build} for build in sorted(near)),
        {"dated": NO_SUCH_BUILD, "totals": real},
    ):
        assert reader.refusal(both, pin=pin).identifier == "PinnedBuildUnavailable", pin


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


@requirement("read.resolve-pin.unregistered-pin")
@each_read_or_citation
def test_no_tool_tells_a_pin_on_an_ungranted_table_from_one_on_none(builds, reader, reads):
    def told(table):
        pin = {table: builds.builds["classified"][0]}
        return [
            (tool, refusal.identifier, refusal.message.replace(table, ""))
            for tool, refusal in refusals(reader, reads("totals"), pin=pin)
        ]

    absent = told("unheard_of")

    assert {identifier for _, identifier, _ in absent} == {"PinnedBuildUnavailable"}
    assert told("classified") == absent
    assert told("secrets") == absent


@requirement("read.resolve-pin.unregistered-pin")
def test_no_listing_or_statement_tells_a_pinned_ungranted_table_from_an_absent_one(
    builds, reader, first
):
    def told(table, build):
        pin = first | {table: build}
        replies = [
            reader.attempt("context.files", pin=pin),
            reader.attempt("context.describe", pin=pin),
            reader.attempt("context.subscribe", tables=["plain"], pin=pin),
            reader.refusal(f"SELECT 1 FROM {table}", pin=pin),
        ]
        return [getattr(reply, "message", "answered").replace(table, "") for reply in replies]

    for build in (builds.builds["classified"][0], NO_SUCH_BUILD):
        assert told("classified", build) == told("unheard_of", build)


@requirement("read.resolve-pin.earlier-bound-wins", "store.bound-time.pin-bound")
def test_the_earlier_of_a_pin_and_as_of_decides(builds, reader, first):
    last = {"totals": builds.builds["totals"][1]}

    assert reader.query(SITES, pin=last, as_of=BETWEEN_BUILDS).rows == [["north"]]
    assert reader.query(SITES, pin=first, as_of="2024-06-01T00:00:00Z").rows == [["north"]]
    for later in ("2024-06-01T00:00:00Z", "2024-01-01", "2023-12-31T23:00:00-05:00"):
        assert reader.query(SITES, pin=last, as_of=later).rows == EVERY_SITE, later
    for pin in (first, last):
        unbuilt = reader.attempt("context.query", sql=SITES, pin=pin, as_of="2023-12-31")
        assert getattr(unbuilt, "rows", []) == [], pin


@requirement("read.resolve-pin.earlier-bound-wins", "store.bound-time.pin-bound")
@each_read
def test_every_tool_reads_at_the_earlier_of_a_pin_and_as_of(builds, reader, reads):
    calls = reads("totals")

    for build, time, count in ((1, "03:59:59", 1), (1, "04:00:00", 3), (0, "04:00:00", 1)):
        bounds = {"pin": {"totals": builds.builds["totals"][build]}, "as_of": f"2024-01-01T{time}Z"}
        assert row_counts(reader, calls, **bounds) == dict.fromkeys(calls, count), bounds


@requirement("read.resolve-pin.resolved-echo#1,2")
def test_an_answer_from_a_model_names_its_build(builds, reader, first):
    empty = reader.query(f"{SITES} WHERE false")

    assert resolved(empty) == builds.builds["totals"][1]
    assert "watermark" in empty["contextful.resolved"]["totals"]
    assert resolved(reader.call("all_totals", pin=first)) == first["totals"]
    assert resolved(reader.describe("totals")) == builds.builds["totals"][1]
    assert "totals" not in reader.query("SELECT word FROM plain").text


@requirement("read.resolve-pin.resolved-echo#1,2")
@each_read_or_citation
def test_every_tool_names_the_build_that_it_read(builds, reader, reads, first):
    older, newer = builds.builds["totals"]

    for arguments, build in (
        ({}, newer),
        ({"pin": first}, older),
        ({"pin": {"totals": newer}, "as_of": BETWEEN_BUILDS}, older),
    ):
        for tool, answer in answers(reader, reads("totals"), **arguments):
            assert resolved(answer) == build, (tool, arguments)
            assert "watermark" in answer["contextful.resolved"]["totals"], tool


@requirement("read.resolve-pin.resolved-echo")
def test_an_answer_from_several_models_names_the_build_of_each(builds, reader, first):
    for sql in (
        "SELECT 1 FROM plain, totals, dated",
        "SELECT site FROM dated WHERE site IN (SELECT site FROM totals)",
        "WITH kept AS (SELECT site FROM dated) SELECT site FROM kept UNION SELECT site FROM totals",
    ):
        answer = reader.query(sql, pin=first)

        assert resolved(answer) == first["totals"], sql
        assert resolved(answer, "dated") == builds.builds["dated"][-1], sql


@requirement("read.resolve-pin.resolved-echo#1,2")
@needs("retrieval")
def test_a_search_of_several_tables_names_each_build_whatever_it_finds(builds, reader, first):
    for query in ("north", "zzzz"):
        tables = ["plain", "totals", "dated"]
        answer = reader.call("corpus.retrieve", query=query, tables=tables, pin=first, limit=1)

        assert resolved(answer) == first["totals"], query
        assert resolved(answer, "dated") == builds.builds["dated"][-1], query


def watermarks_without_input(reader):
    answers = reader.query("SELECT * FROM constant"), reader.describe("constant")
    return [answer["contextful.resolved"]["constant"]["watermark"] for answer in answers]


@requirement("read.resolve-pin.absent-watermark")
def test_a_model_without_inputs_reports_null_or_a_real_instant(reader):
    for mark in watermarks_without_input(reader):
        instant = mark.get("at") if isinstance(mark, dict) else mark
        assert mark is None or re.match(r"2\d{3}-", str(instant)), mark


@requirement("read.resolve-pin.absent-watermark")
@advisory("upstream code")
def test_a_model_without_inputs_has_no_watermark(reader):
    assert watermarks_without_input(reader) == [None, None]


@requirement("read.horizon.build-resolution#1,2")
def test_a_horizon_reads_the_newest_build_that_it_covers(builds):
    march, april = living_on(builds, "2023-03-31"), living_on(builds, "2023-04-01")
    unbounded = march.refusal(SITES)

    assert march.query("SELECT site FROM dated").rows == [["north"]]
    assert resolved(april.query("SELECT site FROM dated"), "dated") == builds.builds["dated"][1]
    assert unbounded.identifier == "ReadNoBuildWithinHorizon"
    assert "totals" in unbounded.text


@requirement("read.horizon.build-resolution#1,2")
@each_read
def test_every_tool_resolves_a_model_within_the_horizon(builds, reads):
    march, calls = living_on(builds, "2023-03-31"), reads("dated")

    assert row_counts(march, calls) == dict.fromkeys(calls, 1)
    for tool, refusal in refusals(march, reads("totals")):
        assert refusal.identifier == "ReadNoBuildWithinHorizon", tool
        assert "totals" in refusal.text, tool


@requirement("read.horizon.build-resolution#1,2")
def test_each_of_several_models_resolves_to_its_newest_build_not_its_latest_horizon(builds):
    april = living_on(builds, "2023-04-01")

    answer = april.query("SELECT r.site FROM dated d JOIN revisited r USING (site)")

    assert answer.rows == [["north"]]
    for tables in ("dated, totals", "totals, dated"):
        assert april.refusal(f"SELECT 1 FROM {tables}").identifier == "ReadNoBuildWithinHorizon"


@requirement("read.horizon.engine-stamps")
def test_a_model_under_a_horizon_does_not_tell_when_it_was_built(builds):
    march = living_on(builds, "2023-03-31")

    for columns in (march.query("SELECT * FROM dated").columns, described_columns(march, "dated")):
        assert {"_ingested_at", "_commit_seq", "_run_id"} & set(columns) == {"_run_id"}


@requirement("read.horizon.build-resolution")
def test_a_pin_does_not_reach_a_build_beyond_the_horizon(builds):
    march = living_on(builds, "2023-03-31")

    for later in builds.builds["dated"][1:]:
        reply = march.attempt("context.query", sql="SELECT cents FROM dated", pin={"dated": later})

        assert str(builds.values["late"]) not in reply.text


@requirement("read.horizon.build-resolution", "read.resolve-pin.pin-parameter")
def test_a_horizon_leaves_the_builds_that_it_covers_pinnable(builds):
    april = living_on(builds, "2023-04-01")

    for count, build in enumerate(builds.builds["dated"][:2], start=1):
        answer = april.query("SELECT site FROM dated", pin={"dated": build, "totals": None})

        assert (len(answer.rows), resolved(answer, "dated")) == (count, build)


@requirement("read.horizon.build-resolution#2", "read.horizon.inherited-bound#2")
def test_a_horizon_before_every_build_refuses_the_model_but_no_listing(builds):
    january = living_on(builds, "2023-01-31")

    for bound in ({}, {"as_of": "2030-01-01"}, {"pin": {"dated": None}}):
        refusal = january.refusal("SELECT site FROM dated", **bound)
        assert refusal.identifier == "ReadNoBuildWithinHorizon", bound
        assert "dated" in refusal.text
        assert "sales" in words(january.describe(**bound).payload)
        assert listed_files(january.call("context.files", **bound), "sales")
