"""store.snapshot: corpora of captured documents."""

from contextful_suite import (
    EitherCase,
    duckdb_dialect,
    requirement,
    shared_caller,
    shared_world,
    unordered,
)
from contextful_suite.checks.erasing import verdict
from contextful_suite.checks.store_files import listed_snapshots
from contextful_suite.checks.table_reads import (
    described_columns,
    each_read,
    places,
    records_by_tool,
    refusals,
    row_counts,
)

world = shared_world("captures")
reader = shared_caller("captures", "reader")
historian = shared_caller("captures", "historian")
archivist = shared_caller("captures", "archivist")


def marks(answer):
    """Each document, and whether it is marked as reconstructed."""
    return [
        [row["url"], any(cell is True for name, cell in row.items() if "reconstructed" in name)]
        for row in answer.records
    ]


def captures(archivist):
    """The instant and the id of each capture of `recorded`."""
    instants = [f"2024-01-01T04:00:00.{tenth}Z" for tenth in (1, 2, 3)]
    return [(at, *listed_snapshots(archivist, as_of=at)) for at in instants]


@requirement("store.snapshot.capture")
def test_each_landing_publishes_a_snapshot_that_can_be_pinned(reader):
    (first,) = listed_snapshots(reader, as_of="2024-01-01T01:30:00Z")
    (second,) = listed_snapshots(reader) - {first}

    assert reader.query("SELECT url FROM pages", pin={"pages": first}).rows == [["timely"]]
    assert len(reader.query("SELECT url FROM pages", pin={"pages": second}).rows) == 4


@requirement("store.snapshot.post-horizon-capture#1,2")
def test_a_later_capture_shows_only_with_a_leak_score_of_zero(reader, historian):
    shown = marks(historian.query("SELECT * FROM pages"))

    assert shown == unordered([["timely", False], ["clean", True]])
    assert len(reader.query("SELECT url FROM pages").rows) == 4


@requirement("store.snapshot.post-horizon-capture#1,2")
@each_read
def test_every_tool_hides_a_later_capture_that_may_leak(historian, reads):
    counts = row_counts(historian, reads("pages"))

    assert counts == dict.fromkeys(counts, 2)


@requirement("store.snapshot.post-horizon-capture")
def test_a_corpus_that_declares_no_leak_score_hides_every_later_capture(historian):
    for table in ("unrated", "unscored"):
        assert historian.query(f"SELECT digest FROM {table}").rows == [["a"]], table


@requirement("store.snapshot.post-horizon-capture", "store.available-time.available-as-of")
def test_no_capture_is_hidden_by_a_bound_alone_or_by_a_horizon_that_covers_it(world, reader):
    later = world.credential(tables=["pages"], horizon="2023-06-01T00:00:01Z")
    every = unordered([[url, False] for url in ("timely", "clean", "leaky", "unscored")])

    for caller, bound in ((reader, "2023-02-01"), (later, None), (later, "2023-02-01")):
        assert marks(caller.query("SELECT * FROM pages", available_as_of=bound)) == every, bound


@requirement("store.snapshot.post-horizon-capture", "read.horizon.inherited-bound")
def test_a_leak_score_of_zero_does_not_show_a_document_before_it_was_public(world, historian):
    earlier = world.credential(tables=["recorded"], horizon="2022-12-31T23:59:59Z")

    assert earlier.query("SELECT _run_id FROM recorded").rows == []
    assert historian.query("SELECT url FROM recorded", available_as_of="2022-12-30").rows == [
        ["old"]
    ]


@requirement("store.snapshot.post-horizon-capture", "read.reference.admission")
def test_a_citation_of_a_hidden_capture_is_not_available(reader, historian):
    for seq in (1, 2):
        assert verdict(reader, "pages", seq, "r2")[0][0]
        assert not verdict(historian, "pages", seq, "r2")[0][0], seq


@requirement("store.snapshot.capture", "store.bound-time.pin-bound")
@each_read
def test_every_tool_reads_each_capture_by_its_pin_or_an_earlier_one_by_as_of(archivist, reads):
    calls, taken = reads("recorded"), captures(archivist)
    (earliest, first), _, (latest, last) = taken

    for count, (_, capture) in enumerate(taken, start=2):
        assert row_counts(archivist, calls, pin={"recorded": capture}) == dict.fromkeys(
            calls, count
        )
    for capture, at in ((first, latest), (last, earliest)):
        counts = row_counts(archivist, calls, pin={"recorded": capture}, as_of=at)
        assert counts == dict.fromkeys(calls, 2), at


@requirement("store.snapshot.post-horizon-capture#1,2")
def test_a_capture_is_judged_by_the_horizon_whatever_the_other_bounds_and_flags(historian):
    expected = unordered([["timely", False], ["clean", True], ["old", True]])

    for place, sql in places("recorded", "*", "pages").items():
        assert marks(EitherCase(historian, "recorded").query(sql)) == expected, place
    for bound in ({"available_as_of": "2023-02-01"}, {"as_of": "2030-01-01"}, {"vintage": "first"}):
        assert marks(historian.query("SELECT * FROM recorded", **bound)) == expected, bound


@requirement("store.snapshot.post-horizon-capture")
def test_a_pin_does_not_show_a_later_capture_that_may_leak(archivist, historian):
    pin = {"recorded": captures(archivist)[1][1]}

    shown = marks(historian.query("SELECT * FROM recorded", pin=pin))

    assert shown == unordered([["timely", False], ["clean", True]])


@requirement("store.snapshot.post-horizon-capture", "read.as-of-join.composes-with-restriction")
@duckdb_dialect
def test_an_as_of_join_matches_no_later_capture_that_may_leak(historian):
    sql = """
        SELECT p.* FROM (
            SELECT digest, TIMESTAMPTZ '2023-03-01T00:00:00Z' AS decided
            FROM (VALUES ('a'), ('b'), ('c'), ('d')) AS wanted (digest)
        ) d ASOF JOIN pages p ON d.digest = p.digest AND d.decided >= p.published"""

    answer = historian.query(sql)

    assert marks(answer) == unordered([["timely", False], ["clean", True]])


@requirement("read.resolve-pin.pinned-schema")
@each_read
def test_a_pinned_capture_lacks_the_columns_of_later_ones(archivist, reads):
    for (_, capture), has_it in zip(captures(archivist), (False, False, True), strict=True):
        pin = {"recorded": capture}

        assert ("author" in described_columns(archivist, "recorded", pin=pin)) == has_it
        for tool, rows in records_by_tool(archivist, reads("recorded"), pin=pin).items():
            assert any("author" in row for row in rows) == has_it, tool


@requirement("read.resolve-pin.unknown-build#1,2", "read.resolve-pin.null-pin")
@each_read
def test_a_corpus_refuses_the_id_of_anothers_capture_and_ignores_a_null(archivist, reader, reads):
    calls, (_, oldest) = reads("recorded"), captures(archivist)[0]
    foreign = listed_snapshots(reader) - {capture for _, capture in captures(archivist)}

    assert row_counts(archivist, calls, pin={"recorded": None}) == dict.fromkeys(calls, 4)
    for capture in (*foreign, "snapshot-00000000000000000001"):
        for tool, refusal in refusals(archivist, calls, pin={"recorded": capture}):
            assert refusal.identifier == "PinnedBuildUnavailable", tool
            assert oldest in refusal.text, tool


@requirement("read.resolve-pin.unregistered-pin")
def test_a_pin_does_not_tell_an_ungranted_corpus_from_an_absent_one(archivist, reader):
    _, capture = captures(archivist)[0]

    ungranted, absent = (
        reader.refusal("SELECT 1 FROM pages", pin={table: capture})
        for table in ("recorded", "unheard_of")
    )

    assert ungranted.identifier == "PinnedBuildUnavailable"
    assert ungranted.message.replace("recorded", "unheard_of") == absent.message


@requirement("store.snapshot.capture", "store.available-time.available-as-of")
def test_a_pinned_capture_takes_the_other_bounds(archivist):
    (_, first), _, (_, last) = captures(archivist)

    for capture, bounds, urls in (
        (first, {"available_as_of": "2023-02-01"}, ["timely", "leaky"]),
        (first, {"available_as_of": "2022-02-01"}, []),
        (last, {"available_as_of": "2022-02-01"}, ["old"]),
    ):
        answer = archivist.query("SELECT url FROM recorded", pin={"recorded": capture}, **bounds)
        assert answer.column("url") == unordered(urls), bounds
    early = {"pin": {"recorded": last}, "as_of": "2024-01-01T04:00:00Z"}
    before_any = archivist.attempt("context.query", sql="SELECT url FROM recorded", **early)
    assert getattr(before_any, "rows", []) == []


@requirement("read.horizon.engine-stamps", "read.horizon.late-columns")
def test_a_horizon_hides_the_stamps_and_late_columns_of_a_pinned_capture(world, archivist):
    caller = world.credential(tables=["recorded"], horizon="2021-01-01T00:00:00Z")

    for capture in (None, captures(archivist)[-1][1]):
        pin = {"recorded": capture}
        selected = set(caller.query("SELECT * FROM recorded", pin=pin).columns)
        for columns in (selected, described_columns(caller, "recorded", pin=pin)):
            assert columns & {"_ingested_at", "_commit_seq", "author"} == set(), capture


@requirement("read.resolve-pin.pin-parameter", "read.as-of-join.composes-with-restriction")
@duckdb_dialect
def test_an_as_of_join_matches_within_the_pinned_capture(archivist):
    sql = """
        SELECT r.url FROM (
            SELECT digest, TIMESTAMPTZ '2023-03-01T00:00:00Z' AS decided
            FROM (VALUES ('a'), ('b'), ('e')) AS wanted (digest)
        ) d ASOF JOIN recorded r ON d.digest = r.digest AND d.decided >= r.published"""

    for count, (_, capture) in enumerate(captures(archivist), start=1):
        assert len(archivist.query(sql, pin={"recorded": capture}).rows) == count


@requirement("read.subscribe.commit-order", "read.subscribe.frontier-covers-run")
def test_each_capture_is_notified_once_with_a_frontier_that_covers_it(world, archivist):
    messages = archivist.call("context.subscribe", tables=["recorded"])["messages"]
    empty = world.credential(tables=["*"]).call("context.subscribe", tables=["unscored"])

    assert [each["run_id"] for each in messages] == ["r1", "r2", "r3"]
    assert [each["run_id"] for each in empty["messages"]] == ["r1", "r2"]
    for each in messages:
        read = archivist.query("SELECT _run_id FROM recorded", as_of=each["frontier"]["as_of"])
        assert each["run_id"] in read.column("_run_id")
