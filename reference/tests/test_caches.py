"""Budgets and thresholds, which no answer shows."""

import threading
from types import SimpleNamespace

import pytest
from contextful_ref.base.errors import ContextfulError
from contextful_ref.base.lru import Lru
from contextful_ref.read import hot, memo, parses, pool, row_cache, sidecars
from contextful_ref.read.engine import UnconfinedEngine

MIB = 2**20


def test_the_least_recently_used_values_make_room_for_a_new_one():
    cache = Lru(10)
    for key in "abc":
        cache.put(key, key.upper(), 3)
    cache.get("a")
    cache.peek("b")

    assert cache.put("d", "D", 1) == []
    assert cache.put("e", "E", 4) == ["B", "C"]
    assert cache.oldest_first() == ["a", "d", "e"]


def test_a_value_larger_than_the_budget_evicts_nothing():
    cache = Lru(10)
    cache.put("a", "A", 10)

    assert cache.put("b", "B", 11) == ["B"]
    assert (cache.get("a"), cache.get("b")) == ("A", None)


def test_a_replaced_or_discarded_value_gives_its_room_back():
    cache = Lru(10)
    cache.put("a", "old", 9)
    cache.put("a", "new", 2)
    cache.put("b", "B", 8)
    cache.discard("b")

    assert cache.put("c", "C", 8) == []
    assert cache.get("a") == "new"


def test_a_parse_is_reused_only_for_the_same_short_text():
    parsed = []
    cache = parses.ParseCache(lambda text: parsed.append(text) or text)
    long = "SELECT 1".ljust(parses.MAX_TEXT_LENGTH + 1)

    for text in ("SELECT 1", "SELECT 2", "SELECT 1", long, long):
        assert cache.get(text) == text

    assert parsed == ["SELECT 1", "SELECT 2", long, long]


@pytest.mark.parametrize(
    ("rows", "room"), [(0, memo.MAX_ENTRIES), (memo.MAX_ROWS // 2, 2), (memo.MAX_ROWS + 1, 1)]
)
def test_the_memo_is_bounded_by_entries_and_by_rows(rows, room):
    kept = memo.Memo()
    for purpose in range(room + 1):
        kept.get(purpose, [], lambda: range(rows))

    assert kept.get(1, [], lambda: "made again") == range(rows)
    assert kept.get(0, [], lambda: "made again") == "made again"


def test_the_pool_closes_the_connections_that_it_has_no_room_for():
    closed = []

    class Connection:
        def close(self):
            closed.append(self)

    connections = pool.Pool(SimpleNamespace(connect=Connection))

    def use(key, at_once):
        with connections.connection(key):
            if at_once > 1:
                use(key, at_once - 1)

    use("first", pool.MAX_IDLE_CONNECTIONS + 1)
    for key in range(pool.MAX_ENTRIES - 1):
        use(key, 1)
    assert len(closed) == 1

    use("one too many", 1)
    assert len(closed) == 1 + pool.MAX_IDLE_CONNECTIONS


@pytest.fixture
def opens_sidecar(tmp_path, monkeypatch):
    """Asks for a table's sidecar, and tells whether its files had to be read."""
    loads = []
    monkeypatch.setattr(sidecars.files, "read_manifest", lambda *place: loads.append(place))
    kept = sidecars.Sidecars(tmp_path, pool=None)

    def opens(table, snapshot="s1"):
        loads.clear()
        snapshot = SimpleNamespace(snapshot_id=snapshot, directory=snapshot)
        kept.get(SimpleNamespace(name=table), snapshot, SimpleNamespace(directory="body"))
        return bool(loads)

    return opens


def test_the_sidecar_opened_first_is_closed_first_however_lately_used(opens_sidecar):
    assert all(opens_sidecar(table) for table in range(sidecars.MAX_OPEN))
    assert not opens_sidecar(0)

    assert opens_sidecar("one too many")
    assert not opens_sidecar(1)
    assert opens_sidecar(0)


def test_an_index_stays_open_for_two_snapshots(opens_sidecar):
    opened = [opens_sidecar("notes", each) for each in ("s1", "s2", "s1", "s3", "s2", "s1")]

    assert opened == [True, True, False, True, False, True]


class Tables:
    """Copies under a budget of 12 MiB. A table of 1 MiB is reckoned at 6."""

    def __init__(self):
        self.hot = hot.HotTables(UnconfinedEngine(), 12 * MIB)

    def read(self, table, times=1, part_bytes=MIB, verify=lambda: None):
        """What the last of these reads was given. Any load that they began has ended."""
        files = SimpleNamespace(row_count=1, part_bytes=part_bytes)
        for _ in range(times):
            copy = self.hot.copy_of(table, f"SELECT '{table}'", files, verify)
            self.hot._jobs.put((idle := threading.Event()).set)
            assert idle.wait(60)
        return copy

    def warm(self, table, **options):
        return self.read(table, hot.READS_BEFORE_COPYING + 1, **options)


@pytest.fixture
def tables():
    made = Tables()
    yield made
    # The engine is the process's own, so the copies must leave it before the next test.
    for table in "abc":
        made.hot.forget(table)
    made.read("another")
    made.hot.close()


def test_a_table_is_copied_after_its_third_read(tables):
    assert [tables.read("a") for _ in range(3)] == [None] * 3

    assert UnconfinedEngine().connect().fetch(tables.read("a").sql).rows == [("a",)]


def test_a_table_is_copied_only_if_it_fits_the_budget(tables):
    assert tables.warm("a", part_bytes=5 * MIB // 2)
    assert not tables.warm("b", part_bytes=5 * MIB // 2 + 1)
    assert tables.read("a")


def test_the_least_recently_read_copy_makes_room_and_can_be_earned_again(tables):
    assert all([tables.warm("a"), tables.warm("b"), tables.read("a"), tables.warm("c")])

    assert tables.read("a")
    assert not tables.read("b", hot.READS_BEFORE_COPYING)
    assert tables.read("b")


def test_only_the_copy_of_a_changed_table_is_dropped(tables):
    assert all([tables.warm("a"), tables.warm("b")])

    tables.hot.forget("a")

    assert not tables.read("a")
    assert tables.read("b")


def test_damaged_files_are_not_copied(tables):
    def refuse():
        raise ContextfulError("damaged")

    assert not tables.warm("a", verify=refuse)
    assert tables.warm("b")


class Searched:
    """Two rows of one cell, which with their overhead take 200 bytes."""

    def __init__(self, cache, text):
        self.cache, self.text, self.scans = cache, text, []
        self.source = row_cache.Source(2, 1, self.measure, self.batches)

    def measure(self):
        self.scans.append("measured")
        return 64

    def batches(self):
        self.scans.append("copied")
        return [{1: [self.text]}, {0: [None]}]

    def read(self, times=1):
        return [self.cache.get(self.text, self.source, [1]) for _ in range(times)][-1]


def test_rows_are_cached_from_the_sixteenth_search_and_read_once():
    notes = Searched(row_cache.RowCache(200), "note")

    assert (notes.read(15), notes.scans) == (None, [])
    assert notes.read() == {1: ["note"]}
    notes.read()[1][0] = "changed by its reader"
    assert (notes.read(40), notes.scans) == ({1: ["note"]}, ["measured", "copied"])


def test_rows_past_the_budget_are_measured_once_and_never_copied():
    notes = Searched(row_cache.RowCache(199), "note")

    assert (notes.read(40), notes.scans) == (None, ["measured"])


def test_the_least_recently_searched_rows_make_room_and_can_be_earned_again():
    cache = row_cache.RowCache(400)
    a, b, c = (Searched(cache, text) for text in "abc")
    assert all([a.read(16), b.read(16), a.read(), c.read(16)])

    assert a.read() == {1: ["a"]}
    assert b.read(15) is None
    assert b.read() == {1: ["b"]}
