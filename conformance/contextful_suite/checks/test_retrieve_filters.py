"""read.retrieve: filters, their budget, and copies of one document."""

import json

from contextful_suite import advisory, needs, requirement, shared_caller, unordered
from contextful_suite.checks.ranked_reads import REPORT, TOOL, by_id, found, ids, retrieve
from contextful_suite.checks.ranked_states import seeker_of

seeker = shared_caller("ranked", "seeker")
any_seeker = seeker_of(
    "filters",
    "stock/goods stock/plain flags values shelved "
    "copies/daily copies/other copies/alike copies/numbered measures",
)

OVER_BUDGET = "FilterBudgetExceeded"


def stock(caller, **arguments):
    return found(caller, "stock/", "ware", **arguments)


def refused(caller, prefix="stock/", query="ware", **arguments):
    return caller.call_refusal(TOOL, query=query, prefix=prefix, **arguments).identifier


def conditions(count):
    return {f"column{number}": 1 for number in range(count)}


def colours(count):
    return [*(f"c{number}" for number in range(count - 1)), "green"]


def filter_of(size):
    """A filter that admits the lime, and is `size` bytes of compact JSON."""
    frame = len(json.dumps({"colour": ["green", ""]}, separators=(",", ":")))
    return {"colour": ["green", "x" * (size - frame)]}


@requirement("read.retrieve.unsatisfiable-arm-drops#1,2")
def test_every_filter_condition_must_hold_and_a_table_without_the_column_gives_nothing(seeker):
    assert "plain" in stock(seeker)
    assert stock(seeker, filter={"colour": "red"}) == unordered(["apple", "brick"])
    assert stock(seeker, filter={"size": [2, 3, 9]}) == unordered(["lime", "brick"])
    assert stock(seeker, filter={"colour": "red", "size": [2, 3]}) == ["brick"]
    assert stock(seeker, filter={"title": "ware", "size": 1}) == ["apple"]
    assert stock(seeker, filter={"weight": 1}) == []
    assert stock(seeker, filter={"colo": "red"}) == []
    assert found(seeker, "stock/", filter={"colour": "red"}) == unordered(["apple", "brick"])
    for tables in (["shelf/fish", "stock/goods"], ["stock/goods", "stock/plain"]):
        assert found(seeker, "", tables=tables, filter={"size": 1}) == ["apple"]


@requirement("read.retrieve.unsatisfiable-arm-drops#1,2", "read.retrieve.filter-values")
def test_false_zero_and_empty_text_are_values_and_match_no_null(any_seeker):
    for name, value in {"fresh": False, "size": 0, "ratio": 0.0, "kind": ""}.items():
        for condition in ({name: value}, {name: [value]}, {"title": "ware", name: value}):
            for query in ("ware", ""):
                ids = found(
                    any_seeker, "", query, tables=["flags", "stock/plain"], filter=condition
                )

                assert ids == ["empty"], condition
    assert found(any_seeker, "flags", filter={"size": [0, 1]}) == unordered(["empty", "full"])
    assert found(any_seeker, "flags", filter={"ratio": 0.4}) == []
    assert found(any_seeker, "flags", filter={"size": -1}) == []


@requirement("read.retrieve.unsatisfiable-arm-drops")
def test_quotes_and_wildcards_in_a_filter_stay_text(any_seeker):
    assert stock(any_seeker, filter={"colour": 'it\'s "brown"'}) == ["plank"]
    for value in ("red' OR 'a' = 'a", "r%", "RED", "re", "ed", "red ", "redder", "red,green"):
        assert stock(any_seeker, filter={"colour": value}) == []


@requirement("read.retrieve.unsatisfiable-arm-drops")
@advisory("upstream code")
def test_a_filter_casts_the_masked_cell_to_the_kind_of_its_value(seeker):
    assert stock(seeker, filter={"code": 7}) == ["apple"]
    assert stock(seeker, filter={"size": "2"}) == ["lime"]
    assert found(seeker, "towns", filter={"town": "Os"}) == ["oslo"]
    assert found(seeker, "towns", filter={"town": "Oslo"}) == []


@requirement("read.retrieve.filter-values#1,2")
def test_a_filter_value_is_a_scalar_or_a_list_of_scalars(any_seeker):
    for name, value in {"kind": "fruit", "size": 1, "ratio": 0.5, "fresh": True}.items():
        expected = ["apple", "lime"] if name == "kind" else ["apple"]
        assert stock(any_seeker, filter={name: value}) == unordered(expected)
        assert stock(any_seeker, filter={name: [value]}) == unordered(expected)
    for malformed in (
        None,
        {"is": "red"},
        {},
        [],
        [["red"]],
        ["red", []],
        ["red", None],
        ["red", {}],
    ):
        assert refused(any_seeker, filter={"colour": malformed}) == OVER_BUDGET


@requirement("read.retrieve.kinds#1,2")
def test_kinds_keeps_the_listed_kinds_and_drops_a_table_without_the_column(any_seeker):
    assert stock(any_seeker, kinds=["stone", "wood", "glass"]) == unordered(["brick", "plank"])
    assert stock(any_seeker, kinds=["fruit"], filter={"colour": "red"}) == ["apple"]
    assert stock(any_seeker, kinds=["fruit"], filter={"kind": "stone"}) == []
    assert stock(any_seeker, kinds=["Fruit", "fru", "fruits", "fruit ", "%", ""]) == []
    assert found(any_seeker, "stock/", kinds=["wood"]) == ["plank"]
    assert found(any_seeker, "flags", kinds=[""]) == ["empty"]


@requirement("read.retrieve.filter-budget")
def test_a_filter_may_carry_32_conditions(seeker):
    assert stock(seeker, filter=conditions(32)) == []
    assert refused(seeker, filter=conditions(33)) == OVER_BUDGET
    assert stock(seeker, filter={name: [1, 2] for name in conditions(32)}) == []


@requirement("read.retrieve.filter-budget")
def test_a_filter_s_list_may_hold_256_values(seeker):
    assert stock(seeker, filter={"colour": colours(256)}) == ["lime"]
    assert stock(seeker, kinds=colours(256)) == []
    assert refused(seeker, filter={"colour": colours(257)}) == OVER_BUDGET
    assert refused(seeker, kinds=colours(257)) == OVER_BUDGET
    assert refused(seeker, filter={"size": [*range(200), *colours(57)]}) == OVER_BUDGET
    assert refused(seeker, filter={"kind": "fruit", "size": list(range(257))}) == OVER_BUDGET
    assert stock(seeker, filter={"colour": colours(256), "size": list(range(256))}) == ["lime"]
    assert stock(seeker, filter={"colour": colours(256)}, kinds=[*colours(255), "fruit"]) == [
        "lime"
    ]
    assert refused(seeker, filter={"colour": ["green"] * 257}) == OVER_BUDGET


@requirement("read.retrieve.filter-budget")
def test_filter_and_kinds_share_16384_bytes(seeker):
    # The margins leave open how a server spaces and frames the JSON that it measures.
    assert stock(seeker, filter=filter_of(16_320)) == ["lime"]
    assert stock(seeker, filter=filter_of(8100), kinds=["fruit", "x" * 8100]) == ["lime"]
    assert refused(seeker, filter=filter_of(16_385)) == OVER_BUDGET
    assert refused(seeker, filter=filter_of(9000), kinds=["x" * 9000]) == OVER_BUDGET
    assert refused(seeker, filter={"colour": "é" * 9000}) == OVER_BUDGET
    assert refused(seeker, kinds=["x" * 9000, "y" * 9000]) == OVER_BUDGET
    assert refused(seeker, filter={"colour": "x" * 9000, "kind": "x" * 9000}) == OVER_BUDGET
    assert refused(seeker, filter={"x" * 17_000: 1}) == OVER_BUDGET


@requirement("read.retrieve.filter-budget")
@advisory("upstream code")
def test_kinds_counts_as_one_condition(seeker):
    assert stock(seeker, filter=conditions(31), kinds=["fruit", "wood"]) == []
    assert refused(seeker, filter=conditions(32), kinds=["fruit"]) == OVER_BUDGET


@requirement("read.retrieve.filter-budget-refusal#1,2")
def test_one_bad_condition_fails_the_call_even_on_a_column_that_no_table_has(seeker):
    assert stock(seeker, filter={"kind": "wood"}) == ["plank"]
    for bad in ({"colour": None}, {"colour": colours(257)}, {"weight": None}):
        assert refused(seeker, filter={"kind": "wood", **bad}) == OVER_BUDGET
        assert refused(seeker, filter={**bad, "kind": "wood"}) == OVER_BUDGET
        assert refused(seeker, filter=bad, kinds=["wood"]) == OVER_BUDGET
        assert refused(seeker, query="", filter=bad) == OVER_BUDGET
        assert refused(seeker, filter={"height": 1, **bad}) == OVER_BUDGET
        assert refused(seeker, "", tables=["unlanded"], filter=bad) == OVER_BUDGET


@requirement("read.retrieve.filter-budget-refusal")
@advisory("upstream code")
def test_a_filter_is_checked_without_an_arm_and_for_its_outer_shape(seeker):
    assert refused(seeker, prefix="nothing/", filter={"colour": None}) == OVER_BUDGET
    for arguments in ({"filter": ["red"]}, {"filter": {"": "red"}}, {"kinds": []}):
        assert refused(seeker, **arguments) == OVER_BUDGET


@requirement("read.retrieve.row-key-dedup#1,2")
def test_only_the_latest_copy_is_returned_and_none_if_it_misses_the_floor(any_seeker):
    answer = retrieve(any_seeker, "", "kite", tables=["copies/daily", "copies/other"])

    assert ids(answer) == unordered(["new", "unhashed", "unhashed too", "other"])


@requirement("read.retrieve.row-key-dedup")
def test_copies_share_the_very_same_hash_and_an_empty_one_is_a_value(any_seeker):
    kept = ["upper", "longer", "lower", "new blank"]

    assert found(any_seeker, "copies/alike", "kite") == unordered(kept)


@requirement("read.retrieve.row-key-dedup")
def test_the_latest_copy_is_the_last_to_land_whatever_its_key_or_date(any_seeker):
    for arguments in ({}, {"since": "2024-05-01"}, {"filter": {"digest": [0, -1]}}, {"limit": 2}):
        kept = found(any_seeker, "copies/numbered", "kite", **arguments)

        assert kept == unordered(["m", "single"]), arguments


@requirement("read.retrieve.row-key-dedup")
def test_an_older_copy_stays_hidden_when_a_filter_excludes_the_latest(any_seeker):
    earlier = {"published_at": ["2024-06-01T00:00:00Z", "2024-07-01T00:00:00Z"]}

    assert found(any_seeker, "copies/numbered", "kite", filter=earlier) == ["single"]


@requirement("read.retrieve.row-key-dedup", "read.retrieve.dedup-is-gated")
def test_copies_without_text_are_deduplicated_though_the_older_is_the_nearer(any_seeker):
    assert found(any_seeker, "measures", "kite", query_embedding=[1, 0]) == ["new"]
    assert "old" not in found(any_seeker, "measures", "kite", query_embedding=[1, -1])
    assert found(any_seeker, "measures", query_embedding=[1, 0]) == ["old", "new"]


@requirement("read.retrieve.row-key-dedup")
@needs("time")
def test_a_read_of_the_past_returns_the_copy_that_was_then_the_latest(seeker):
    first = by_id(retrieve(seeker, "copies/daily"), "_ingested_at")["old"]

    assert "old" not in found(seeker, "copies/daily", "kite")
    then = found(seeker, "copies/daily", "kite", as_of=first)
    assert then == unordered(["old", "outdated", "unhashed"])


@requirement("read.retrieve.row-key-dedup#2")
def test_a_table_that_declares_no_hash_column_keeps_its_copies(seeker):
    every_match = ["old", "outdated", "unhashed", "new", "unhashed too"]

    assert found(seeker, "copies/undeclared", "kite") == unordered(every_match)
    beside = found(seeker, "", "kite", tables=["copies/other", "copies/undeclared"])
    assert beside == unordered([*every_match, "other"])


@requirement("read.retrieve.row-key-under-mask#1,2")
def test_only_a_mask_that_keeps_values_apart_leaves_deduplication_on(seeker):
    on = ["hash", "tokenize", "other-column", "classed"]
    off = ["combine", "token-combine", "bucket", "drop", "range", "truncate"]

    tables = retrieve(seeker, "keyed/", "kite").column("_table")

    assert tables == unordered([f"keyed/{mask}" for mask in on + 2 * off])


@requirement("read.retrieve.row-key-stays-internal")
def test_deduplication_adds_and_removes_no_column(seeker):
    deduplicated = retrieve(seeker, "copies/daily", "kite")

    for other in (retrieve(seeker, "copies/daily"), retrieve(seeker, "copies/undeclared", "kite")):
        assert deduplicated.columns == unordered(other.columns)
        assert by_id(deduplicated, "_row")["new"] == by_id(other, "_row")["new"]


@requirement("read.retrieve.dedup-is-gated")
def test_a_browse_returns_every_copy(any_seeker):
    browse = retrieve(any_seeker, "copies/daily")

    assert (len(browse.rows), browse[REPORT]["deduped"]) == (6, 0)
    assert "old" not in found(any_seeker, "copies/daily", "kite")
    assert "old" not in found(any_seeker, "copies/daily", "kite", min_score=0)
    assert "old" in found(any_seeker, "copies/daily", "the", min_score=1)
    for arguments in ({"query_embedding": [1, 0]}, {"filter": {"body_hash": "h1"}}):
        assert "old" in found(any_seeker, "copies/daily", **arguments)
        assert "old" not in found(any_seeker, "copies/daily", "kite", **arguments)


@requirement("read.retrieve.unsatisfiable-arm-drops", "read.retrieve.filter-values")
def test_each_kind_of_value_is_compared_exactly_alone_or_in_a_list(any_seeker):
    for condition, passing in (
        ({"size": -2}, ["low"]),
        ({"size": 2**53 + 1}, ["odd"]),
        ({"size": [-2, 2**53]}, ["low", "even"]),
        ({"ratio": -0.5}, ["low"]),
        ({"ratio": 0}, []),
        ({"ratio": [2, 0.1]}, ["even", "odd"]),
        ({"ratio": [0.1, 2], "kind": "blabar"}, ["odd"]),
        ({"fresh": [True, False]}, ["low", "even", "odd"]),
        ({"kind": "blåbær"}, ["low"]),
        ({"colour": "7"}, ["even"]),
        ({"colour": ["a\\b", "007"]}, ["low", "odd"]),
        ({"fresh": True, "ratio": [2, 0.1], "colour": "7"}, ["even"]),
        ({"fresh": True, "weight": 1}, []),
        ({"order": [1, 2], "Grade": "B"}, ["even"]),
        ({"size": [-2, -2]}, ["low"]),
        ({"size": -2.5}, []),
        ({"size": [-2, 0.5], "fresh": True}, []),
        ({}, ["low", "even", "odd", "unset"]),
    ):
        assert found(any_seeker, "values", filter=condition) == unordered(passing), condition


@requirement("read.retrieve.kinds#1,2")
def test_kinds_and_a_condition_on_the_kind_both_hold(any_seeker):
    both = ["it's", "blåbær"]

    assert found(any_seeker, "values", kinds=both) == unordered(["low", "even"])
    assert found(any_seeker, "values", kinds=both, filter={}) == unordered(["low", "even"])
    assert found(any_seeker, "values", kinds=both, filter={"kind": ["blabar", "it's"]}) == ["even"]
    assert found(any_seeker, "stock/plain", kinds=both, filter={"title": "ware"}) == []


@requirement("read.retrieve.kinds", "read.retrieve.unsatisfiable-arm-drops")
def test_a_partition_column_is_compared_like_any_other(any_seeker):
    for kind, name in {"field/note": "slashed", "007": "padded", "7": "seven"}.items():
        for narrowed in ({"kinds": [kind]}, {"filter": {"kind": kind}}):
            answer = retrieve(any_seeker, "shelved", "kite", **narrowed)

            assert by_id(answer, "_kind") == {name: kind}
