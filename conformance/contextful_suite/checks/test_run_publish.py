"""run.model and run.publish on the wire: what a build records, and when readers get it."""

import hashlib
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from contextful_suite import (
    Answer,
    needs,
    requirement,
    same_instant,
    shared_caller,
    shared_world,
    unordered,
)
from contextful_suite.checks.table_reads import described_columns, described_count
from contextful_suite.harness.errors import Blocked
from contextful_suite.harness.shapes import listed_files
from contextful_suite.model.store import instant

builds = shared_world("builds")
reader = shared_caller("builds", "reader")

WORDS = "SELECT word FROM copied"
COPY = {
    "id": "copied",
    "sql": "SELECT word FROM notes",
    "contract": {"version": "1.0.0", "columns": [{"name": "word", "type": "utf8"}]},
    "test": [{"name": "polite", "sql": "SELECT word FROM copied WHERE word = 'rude'"}],
}


def watermark(caller, model, **arguments):
    answer = caller.query(f"SELECT 1 FROM {model}", **arguments)
    return answer["contextful.resolved"][model]["watermark"]


def commits(caller, table):
    return sorted(map(int, caller.query(f"SELECT _commit_seq FROM {table}").column("_commit_seq")))


def is_rising(ids):
    """As text, or with the digits in them read as numbers."""

    def numbered(name):
        return re.sub(r"\d+", lambda digits: digits[0].zfill(40), name)

    return ids in (sorted(set(ids)), sorted(set(ids), key=numbered))


@pytest.fixture
def notes(worlds):
    world = worlds.own(tables={"notes": {}}, declarations={"model": [COPY]})
    world.land("notes", [{"word": "kind"}])
    return world


@requirement("run.model.build-id")
def test_build_ids_rise_and_name_the_snapshot_that_is_read(builds, reader):
    ids, answer = builds.builds["dated"], reader.query("SELECT * FROM dated")

    assert is_rising(ids), ids
    assert answer["contextful.resolved"]["dated"]["build_id"] == ids[-1]


@requirement("run.model.build-id")
def test_build_ids_rise_though_the_clock_stands_still_or_goes_back(notes):
    ids = [notes.build_model("copied", "2024-01-01T03:00:00Z")]
    # A server that refuses such a build keeps the clause too.
    for at in ("2024-01-01T03:00:00Z", "2024-01-01T02:00:00Z"):
        with suppress(Blocked):
            ids.append(notes.build_model("copied", at))

    answer = notes.credential(tables=["copied"]).query(WORDS)

    assert is_rising(ids), ids
    assert answer["contextful.resolved"]["copied"]["build_id"] == ids[-1]


@requirement("run.model.build-id", "run.model.watermark")
@needs("cli")
def test_a_build_and_a_watermark_name_the_snapshots_that_are_listed(builds, reader):
    files = reader.call("context.files")
    dated, sales = listed_files(files, "dated"), listed_files(files, "sales")
    read = watermark(reader, "totals")["inputs"]["sales"]["snapshot_id"]

    assert dated
    for path in dated:
        assert builds.builds["dated"][-1] in path
    assert any(read in path for path in sales)


@requirement("run.model.injected-columns")
def test_built_rows_carry_their_build_and_its_start(builds, reader):
    answer = reader.query("SELECT * FROM totals")

    assert set(answer.column("_run_id")) == {builds.builds["totals"][-1]}
    assert list(set(answer.column("_ingested_at"))) == [same_instant("2024-01-01T04:00:00Z")]
    assert "_batch_seq" not in answer.columns
    assert "_batch_seq" not in described_columns(reader, "totals")


@requirement("run.model.watermark#1,2")
def test_a_watermark_says_how_far_each_input_was_read(reader):
    mark = watermark(reader, "totals")

    assert mark["at"] == same_instant("2024-01-01T03:30:00Z")
    assert list(mark["inputs"]) == ["sales"]
    assert int(mark["inputs"]["sales"]["through"]) == commits(reader, "sales")[-1]
    assert isinstance(mark["inputs"]["sales"]["snapshot_id"], str)


@requirement("run.model.watermark")
def test_a_watermark_covers_each_of_several_inputs(reader):
    mark = watermark(reader, "paired")
    through = {table: int(read["through"]) for table, read in mark["inputs"].items()}

    assert mark["at"] == same_instant("2024-01-01T03:30:00Z")
    assert through == {table: commits(reader, table)[-1] for table in ("plain", "sales")}
    assert mark["inputs"]["plain"]["snapshot_id"] is None


@requirement("run.model.watermark")
def test_an_earlier_build_keeps_the_watermark_of_what_it_read(builds, reader):
    mark = watermark(reader, "totals", pin={"totals": builds.builds["totals"][0]})

    assert instant(mark["at"]) < instant("2024-01-01T02:00:00Z")
    assert int(mark["inputs"]["sales"]["through"]) == commits(reader, "sales")[0]


@requirement("run.model.watermark-digest")
def test_a_watermark_digests_the_runs_outside_the_snapshot(reader):
    omitted = watermark(reader, "totals")["inputs"]["sales"]["omitted"]

    assert int(omitted["count"]) == 2
    assert omitted["digest"] == hashlib.sha256(b"a/node-a\nz/node-a\n").hexdigest()


@requirement("run.model.watermark-digest")
def test_a_watermark_digests_one_run_or_none_as_it_does_several(builds, reader):
    first = watermark(reader, "totals", pin={"totals": builds.builds["totals"][0]})

    for read, names in (
        (first["inputs"]["sales"], b""),
        (watermark(reader, "paired")["inputs"]["plain"], b"r1/node-a\n"),
    ):
        assert int(read["omitted"]["count"]) == len(names.splitlines())
        assert read["omitted"]["digest"] == hashlib.sha256(names).hexdigest()


@requirement("run.model.build-horizon")
def test_a_bounded_build_holds_only_what_was_available(builds, reader):
    pin = {"dated": builds.builds["dated"][1]}

    horizon = watermark(reader, "dated", pin=pin)["horizon"]

    assert reader.query("SELECT site FROM dated", pin=pin).rows == unordered([["north"], ["south"]])
    assert horizon == same_instant("2023-04-01T00:00:00Z")
    assert watermark(reader, "dated")["horizon"] is None


@requirement("run.model.build-horizon")
def test_a_builds_bound_includes_its_own_instant_and_no_later_one(builds, reader):
    at_the_sale, just_before = (
        reader.query("SELECT site FROM revisited", pin={"revisited": build}).column("site")
        for build in builds.builds["revisited"]
    )

    assert at_the_sale == unordered(["north", "south"])
    assert just_before == ["north"]


@requirement("run.publish.staging#1,2")
def test_readers_keep_the_previous_build_after_a_refused_one(notes):
    good = notes.build_model("copied")
    caller = notes.credential(tables=["copied"])
    files = caller.call("context.files").rows
    notes.land("notes", [{"word": "rude"}])

    # The step fails, as it must; what matters is what it leaves behind.
    with suppress(Blocked):
        notes.build_model("copied")
    answer = caller.query(WORDS)

    assert answer.rows == [["kind"]]
    assert answer["contextful.resolved"]["copied"]["build_id"] == good
    assert described_count(caller.describe("copied")) == 1
    assert caller.query(WORDS, as_of="2199-01-01").rows == [["kind"]]
    assert caller.call("context.files").rows == unordered(files)


@requirement("run.publish.staging#1,2")
def test_readers_keep_the_previous_build_while_another_runs(notes):
    good = notes.build_model("copied")
    caller = notes.credential(tables=["copied"])
    notes.land("notes", [{"word": "rude"}])
    caller.query(WORDS)

    # This build fails its test in the end, so there is no moment at which it may be read.
    with ThreadPoolExecutor(1) as pool:
        building = pool.submit(notes.build_model, "copied")
        answers = [caller.query(WORDS)]
        while not building.done():
            answers.append(caller.query(WORDS))
    with suppress(Blocked):
        building.result()

    for answer in answers:
        assert answer.rows == [["kind"]]
        assert answer["contextful.resolved"]["copied"]["build_id"] == good


@requirement("read.resolve-pin.unknown-build#1,2")
def test_a_collected_build_is_refused_with_the_oldest_that_is_left(notes):
    collected = notes.build_model("copied", "2024-01-02T00:00:00Z")
    notes.land("notes", [{"word": "later"}])
    oldest = notes.build_model("copied", "2024-01-03T00:00:00Z")
    pass_at(notes, "2024-01-20")
    caller = notes.credential(tables=["copied"])

    reply = caller.attempt("context.query", sql=WORDS, pin={"copied": collected})

    assert caller.query(WORDS, pin={"copied": oldest}).rows == unordered([["kind"], ["later"]])
    if isinstance(reply, Answer):
        # A server that has kept the build answers from it.
        assert reply.rows == [["kind"]]
    else:
        assert reply.identifier == "PinnedBuildUnavailable"
        assert oldest in reply.text


@requirement("store.bound-time.as-of-unretained")
def test_as_of_a_collected_build_is_refused_and_not_read_as_empty(notes):
    for day in ("2024-01-02", "2024-01-03"):
        notes.build_model("copied", f"{day}T00:00:00Z")
    pass_at(notes, "2024-01-20")
    caller = notes.credential(tables=["copied"])

    # The date ends as the oldest build that is left begins.
    reply = caller.attempt("context.query", sql=WORDS, as_of="2024-01-02")

    if isinstance(reply, Answer):
        # A server that has kept the build answers from it.
        assert reply.rows == [["kind"]]
    else:
        assert reply.identifier == "StoreAsOfUnretained"


def pass_at(world, day):
    world.build_model("copied", f"{day}T00:00:00Z")
    world.fold("copied")


@pytest.fixture
def held_and_loose(notes):
    """Two builds, both long superseded, on the last day of the first one's hold."""
    held = notes.build_model("copied", "2024-01-02T00:00:00Z")
    notes.land("notes", [{"word": "later"}])
    loose = notes.build_model("copied", "2024-01-03T00:00:00Z")
    notes.hold("copied", held, "60d")
    pass_at(notes, "2024-01-04")
    pass_at(notes, "2024-03-02")
    return {"copied": held}, {"copied": loose}


@requirement("run.publish.hold")
def test_a_held_build_outlives_its_retention(notes, held_and_loose):
    held, _ = held_and_loose

    assert notes.credential(tables=["copied"]).query(WORDS, pin=held).rows == [["kind"]]


@requirement("store.fold.retention#2")
@needs("time")
def test_a_pass_spares_only_the_held_build_and_only_until_the_hold_expires(notes, held_and_loose):
    held, loose = held_and_loose
    caller = notes.credential(tables=["copied"])

    assert caller.query(WORDS, pin=held).rows == [["kind"]]
    assert caller.refusal(WORDS, pin=loose).identifier == "PinnedBuildUnavailable"

    pass_at(notes, "2024-04-01")
    assert caller.refusal(WORDS, pin=held).identifier == "PinnedBuildUnavailable"
