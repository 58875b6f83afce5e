"""Each bound, alone and with the others, on each kind of table across two folds."""

from itertools import cycle, pairwise, product

import pytest

from contextful_suite import EitherCase, duckdb_dialect, requirement, unordered
from contextful_suite.checks.erasing import verdict_in
from contextful_suite.checks.table_reads import places, row_counts, statements
from contextful_suite.harness.shapes import listed_files
from contextful_suite.model.relation import relation

TIMED = {
    "columns": {"since": "timestamp", "until": "timestamp", "published": "timestamp"},
    "valid_time": {"from": "since", "to": "until"},
}
DATED = TIMED | {"available_time": {"column": "published"}}
KEYED = {"primary_key": ["area", "item"]}
VINTAGE = DATED | KEYED | {"content_hash_column": "label"}
TABLES = {
    "appended": DATED,
    "replaced": DATED | {"write_mode": "replace"},
    "intervals": TIMED | KEYED | {"partition_by": ["area"]},
    "ranked": TIMED | KEYED | {"order_by": "published"},
    "vintages": VINTAGE | {"partition_by": ["area"]},
    "timeless": {key: value for key, value in VINTAGE.items() if key != "valid_time"},
    # One column serves both clocks, so each release is a period of its own.
    "coincident": VINTAGE | {"valid_time": {"from": "published"}},
}
# Each row is its key, then the days on which it begins, ends and is published.
HISTORY = [
    ["n1 1 - 3", "n2 1 3 1", "s1 2 4 2", "n1 2 - 4"],
    ["n1 1 2 1", "s1 2 - 2", "s2 1 - 5"],
    "fold",
    ["n1 1 - 5", "n2 1 - 1", "n2 3 4 3", "s1 2 3 4"],
    "fold",
    ["n1 1 4 3", "s1 2 - 1", "s2 1 2 2", "n1 2 3 2"],
]
COMMITS = [f"2024-01-01T10:0{minute}:00.500000Z" for minute in range(len(HISTORY))]
JUST_BEFORE = [at.replace(".500000", ".499999") for at in COMMITS[1:]]


def day(number):
    # The days straddle 1970, where a count of microseconds changes sign.
    days = ("1969-12-30", "1969-12-31", "1970-01-01", "1970-01-02", "1970-01-03")
    return None if number == "-" else f"{days[int(number) - 1]}T00:00:00Z"


DAYS = [day(number) for number in range(1, 6)]


def history():
    def row(text, minute):
        (area, item), *days = text.split()
        cells = dict(zip(("since", "until", "published"), map(day, days), strict=True))
        return {"area": area, "item": item, "label": f"${{salt}} {minute} {text}", **cells}

    def step(table, minute, event):
        where = {"table": table, "at": COMMITS[minute]}
        if event == "fold":
            return {"fold": where}
        return {"land": where | {"rows": [row(text, minute) for text in event]}}

    anchor = {"table": "anchor", "at": COMMITS[0], "rows": [row("a1 1 - 1", 0)]}
    templates = [{"id": f"all_{name}", "sql": f"SELECT label FROM {name}"} for name in TABLES]
    return {
        "seeded": {"salt": "text"},
        "tables": TABLES | {"anchor": DATED},
        "declarations": {"query_templates": templates},
        "steps": [
            {"land": anchor},
            *(step(table, *each) for each in enumerate(HISTORY) for table in TABLES),
        ],
    }


@pytest.fixture
def world(worlds):
    return worlds.shared("timed-histories", history)


def having(*keys):
    return [name for name, table in TABLES.items() if table.keys() >= set(keys)]


def each(**values):
    """Every combination of the arguments' values, where None leaves one out."""
    chosen = (zip(values, one, strict=True) for one in product(*values.values()))
    return [{name: value for name, value in one if value} for one in chosen]


def expected(world, caller, table, call):
    return relation(world.store, caller.access, table, call)


def agree(world, tables, calls, **credential):
    """Read every table under each call, at a place in SQL that changes from one to the next."""
    caller = world.credential(tables=["*"], templates=["*"], **credential)
    spots = cycle(places("", "", ""))
    for call, spot in zip(calls, spots, strict=False):
        arms = (places(table, f"'{table}' AS origin, label", "anchor")[spot] for table in tables)
        sql = " UNION ALL ".join(f"SELECT * FROM ({arm}) AS arm" for arm in arms)
        rows = [[t, row["label"]] for t in tables for row in expected(world, caller, t, call)]
        assert EitherCase(caller, *tables).query(sql, **call).rows == unordered(rows), (call, spot)
    for table, call in zip(tables, cycle(calls[len(calls) // 2 :]), strict=False):
        reads, count = statements(table), len(expected(world, caller, table, call))
        assert row_counts(caller, reads, **call) == dict.fromkeys(reads, count), (table, call)


@requirement("store.bound-time.as-of", "store.fold.supersedes")
def test_each_kind_of_table_reads_as_it_stood_at_each_commit_and_just_before(world):
    agree(world, list(TABLES), each(as_of=[*COMMITS, *JUST_BEFORE]))


@requirement("store.bound-time.interval-rows", "store.bound-time.unbounded-latest")
def test_a_composite_key_keeps_one_row_for_each_start_through_every_fold(world):
    agree(world, ["intervals", "ranked"], each(as_of=[*COMMITS, None]))


@requirement("store.bound-time.valid-as-of", "store.bound-time.covering-versions")
def test_each_kind_of_table_keeps_every_version_that_covers_the_bound(world):
    unversioned = [table for table in having("valid_time") if table != "vintages"]

    agree(world, unversioned, each(valid_as_of=DAYS, as_of=[COMMITS[4], None]))


@requirement("store.bound-time.two-clocks")
def test_each_kind_of_table_takes_both_clocks_at_once(world):
    calls = each(as_of=COMMITS[1:4], valid_as_of=DAYS[1:4])

    agree(world, ["appended", "replaced", "intervals", "ranked"], calls)


@requirement("store.available-time.available-as-of")
def test_each_kind_of_table_takes_availability_alone_or_with_either_clock(world):
    dated = each(available_as_of=DAYS[:4], as_of=[COMMITS[2], None])
    valid = each(available_as_of=DAYS[1:3], valid_as_of=DAYS[1:3], as_of=[COMMITS[3], None])

    agree(world, having("available_time"), dated)
    agree(world, ["appended", "replaced"], valid)


@requirement("store.available-time.vintage-rows", "store.available-time.vintage-dedup-key")
def test_a_composite_key_keeps_each_release_through_every_fold(world):
    commits = [COMMITS[1], COMMITS[4], None]

    for vintage in ("first", None):
        calls = each(as_of=commits, available_as_of=[*DAYS[:4], None], vintage=[vintage])
        agree(world, ["vintages", "timeless", "coincident"], calls)


@requirement("store.available-time.vintage-rows", "store.available-time.available-as-of")
def test_a_date_that_ends_at_a_release_shows_the_table_on_one_side_of_that_midnight(world):
    caller = world.credential(tables=["*"])

    for table, (start, midnight) in product(having("available_time"), pairwise(DAYS)):
        # Every release is at a midnight, so the day's start stands for all of it.
        for vintage in each(vintage=["first", None]):
            sides = (vintage | {"available_as_of": at} for at in (start, midnight))
            lawful = [sorted(r["label"] for r in expected(world, caller, table, s)) for s in sides]
            read = caller.query(f"SELECT label FROM {table}", available_as_of=start[:10], **vintage)
            assert sorted(read.column("label")) in lawful, (table, start, vintage)


@requirement("store.bound-time.as-of#2")
def test_each_kind_of_table_is_empty_before_its_first_commit_whatever_the_other_bounds(world):
    before = ["2024-01-01T10:00:00.499999Z"]

    agree(world, list(TABLES), each(as_of=before, vintage=["first", None]))
    agree(world, having("valid_time"), each(as_of=before, valid_as_of=DAYS[2:3]))
    agree(world, having("available_time"), each(as_of=before, available_as_of=DAYS[2:3]))


@requirement("store.available-time.vintage-rows")
def test_the_first_vintage_leaves_a_table_without_releases_as_it_is(world):
    agree(world, list(TABLES), each(vintage=["first"], as_of=[COMMITS[1], None]))


@requirement("read.horizon.inherited-bound", "authority.grant.horizon")
def test_a_horizon_stays_in_force_beside_every_other_bound(world):
    calls = each(as_of=[COMMITS[2], None], vintage=["first", None], available_as_of=[DAYS[0], None])

    agree(world, having("available_time"), calls, horizon=DAYS[2])
    agree(world, ["appended", "replaced"], each(valid_as_of=DAYS[1:4]), horizon=DAYS[2])
    agree(world, having("available_time"), each(vintage=["first", None]), horizon=DAYS[1])


@requirement("store.available-time.vintage-rows", "read.as-of-join.composes-with-restriction")
@duckdb_dialect
def test_a_table_that_drives_an_as_of_join_or_stands_beside_one_is_read_as_ever(world):
    caller = world.credential(tables=["*"])
    joined = "FROM timeless d ASOF LEFT JOIN timeless r ON d.published >= r.published"
    sql = f"SELECT d.label {joined} UNION ALL SELECT label FROM timeless"

    for call in each(as_of=[COMMITS[1], None], available_as_of=[DAYS[2], None]):
        labels = [row["label"] for row in expected(world, caller, "timeless", call)]
        assert caller.query(sql, **call).column("label") == unordered(labels * 2), call


@requirement("read.as-of-join.per-row-bound", "read.as-of-join.composes-with-restriction")
@duckdb_dialect
def test_an_as_of_join_on_two_keys_matches_among_the_rows_that_the_bounds_leave(world):
    caller = world.credential(tables=["*"])
    driving = [(*key, at) for key in ("n1", "n2", "s1", "s2") for at in DAYS]
    values = ", ".join(
        f"({n}, '{a}', '{i}', TIMESTAMPTZ '{t}')" for n, (a, i, t) in enumerate(driving)
    )
    sql = f"""
        SELECT d.n, r.label FROM (
            SELECT *, area AS region, item AS article, published AS decided
            FROM (VALUES {values}) v (n, area, item, published)
        ) d ASOF LEFT JOIN {{}} r {{}}"""
    # Several keys publish at one instant, so a key that goes unrecognised loses its match.
    conditions = (
        "ON d.area = r.area AND d.decided >= r.published AND r.item = d.item",
        "USING (area, item, published)",
        "ON d.area = r.area AND upper(r.item) = upper(d.item) AND d.decided >= r.published",
        "ON region = R.AREA AND (article = r.item AND r.PUBLISHED <= decided)",
        "ON d.area = r.area AND d.item IS NOT DISTINCT FROM r.item AND d.decided >= r.published",
    )
    calls = each(
        as_of=[COMMITS[1], None], valid_as_of=[DAYS[2], None], available_as_of=[DAYS[2], None]
    )

    for table, call, condition in product(("appended", "replaced"), calls, conditions):
        rows = expected(world, caller, table, call)
        found = caller.query(sql.format(table, condition), **call).rows
        assert sorted(int(n) for n, _ in found) == list(range(len(driving)))
        for n, label in found:
            area, item, at = driving[int(n)]
            known = [
                r for r in rows if (r["area"], r["item"]) == (area, item) and r["published"] <= at
            ]
            latest = max((row["published"] for row in known), default=None)
            lawful = [row["label"] for row in known if row["published"] == latest] or [None]
            assert label in lawful, (table, call, condition, area, item, at)


@requirement("read.reference.available-verdict")
def test_every_row_that_is_read_from_any_kind_of_table_is_available(world):
    caller = world.credential(tables=["*"])
    past = [{"as_of": COMMITS[1]}, {"vintage": "first"}]

    for table, call in [*product(TABLES, [{}]), *zip(("intervals", "vintages"), past, strict=True)]:
        cited = caller.query(f"SELECT _run_id, max(_row_seq) FROM {table} GROUP BY 1", **call).rows
        assert cited
        for run, seq in cited:
            answer = caller.call("context.reference", table=table, run=run, seq=int(seq), **call)
            assert verdict_in(answer) == [[True, "available"]], (table, run, call)


@requirement("read.register.bound-listing#1,2", "read.register.available-bound-listing")
def test_the_files_of_every_table_change_with_each_commit_and_with_no_other_bound(world):
    caller = world.credential(tables=["*"])
    others = {"valid_as_of": "1900-01-01", "available_as_of": "1900-01-01"}

    def listed(**bounds):
        listing = caller.call("context.files", **bounds)
        echoed = set(listing.payload.get("contextful.bounds", ()))
        assert echoed == ({"as_of", "inclusive"} if bounds else set())
        return [sorted(listed_files(listing, table)) for table in TABLES]

    states = [listed(as_of=at) for at in COMMITS]

    assert [listed(as_of=at, **others) for at in JUST_BEFORE] == states[:-1]
    assert listed() == states[-1]
    for earlier, later in pairwise(states):
        for one, other in zip(earlier, later, strict=True):
            assert one != other
