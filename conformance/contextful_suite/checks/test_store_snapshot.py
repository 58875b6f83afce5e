"""store.snapshot: corpora of captured documents."""

from contextful_suite import advisory, requirement, shared_caller, unordered
from contextful_suite.checks.store_files import listed_snapshots
from contextful_suite.checks.table_reads import each_read, row_counts

reader = shared_caller("captures", "reader")
historian = shared_caller("captures", "historian")


@requirement("store.snapshot.capture")
def test_each_landing_publishes_a_snapshot_that_can_be_pinned(reader):
    (first,) = listed_snapshots(reader, as_of="2024-01-01T01:30:00Z")
    (second,) = listed_snapshots(reader) - {first}

    assert reader.query("SELECT url FROM pages", pin={"pages": first}).rows == [["timely"]]
    assert len(reader.query("SELECT url FROM pages", pin={"pages": second}).rows) == 4


@requirement("store.snapshot.post-horizon-capture#1,2")
def test_a_later_capture_shows_only_with_a_leak_score_of_zero(reader, historian):
    shown = [
        [row["url"], any(cell is True for name, cell in row.items() if "reconstructed" in name)]
        for row in historian.query("SELECT * FROM pages").records
    ]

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


@requirement("read.resolve-pin.pinned-schema")
@advisory("inferred")
def test_a_pinned_capture_lacks_the_columns_of_later_ones(worlds):
    world = worlds.own("captures")
    world.land("pages", [world.rows("pages")[0] | {"digest": "e", "author": "ada"}])
    caller = world.caller("reader")
    (first,) = listed_snapshots(caller, as_of="2024-01-01T01:30:00Z")

    assert "author" in caller.query("SELECT * FROM pages").columns
    assert "author" not in caller.query("SELECT * FROM pages", pin={"pages": first}).columns
