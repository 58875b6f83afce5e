"""store.snapshot: corpora of captured documents."""

from contextful_suite import (
    EitherCase,
    duckdb_dialect,
    requirement,
    shared_caller,
    unordered,
)
from contextful_suite.checks.store_files import listed_snapshots
from contextful_suite.checks.table_reads import (
    described_columns,
    each_read,
    places,
    records_by_tool,
    row_counts,
)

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
    assert historian.query("SELECT digest FROM unrated").rows == [["a"]]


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
