"""Row ceilings, the `truncated` flag and the reported cause.

Each check reads only the member that its clause owns: the rows, the flag or the block.
"""

import pytest
from hypothesis import strategies as st

from contextful_suite import EitherCase, requirement, shared_caller
from contextful_suite.checks.payloads import listed_path
from contextful_suite.checks.properties import for_all

reader = shared_caller("ceilings", "reader")
rationed = shared_caller("ceilings", "rationed")

PAIRS = "SELECT a.n FROM numbers a, numbers b"


def first(count):
    return [[n] for n in range(1, count + 1)]


def five_numbers(caller, highest=100, **arguments):
    return caller.call(
        "context.execute_query", id="five_numbers", arguments={"highest": highest}, **arguments
    )


def cause(answer):
    block = answer["contextful.truncation"]
    return block.get("by"), block.get("ceiling"), block.get("source")


@requirement("read.respond.row-ceiling")
def test_a_row_ceiling_from_each_source_caps_the_rows_delivered(reader, rationed):
    assert reader.query("SELECT n FROM numbers ORDER BY n").rows == first(101)

    assert rationed.query("SELECT n FROM numbers ORDER BY n").rows == first(6)
    assert reader.query("SELECT n FROM three ORDER BY n").rows == first(3)
    assert reader.query("SELECT n FROM numbers ORDER BY n", limit=4).rows == first(4)
    assert five_numbers(reader).rows == first(5)
    assert reader.call("five_numbers", highest=100).rows == first(5)


@requirement("read.respond.row-ceiling")
def test_the_least_ceiling_wins_whichever_source_has_it(reader, rationed):
    assert rationed.query("SELECT n FROM lean ORDER BY n", limit=9).rows == first(6)
    assert rationed.query("SELECT n FROM three ORDER BY n", limit=9).rows == first(3)
    assert rationed.query("SELECT n FROM three ORDER BY n", limit=2).rows == first(2)
    assert five_numbers(rationed, limit=9).rows == first(5)
    assert five_numbers(rationed, limit=2).rows == first(2)
    assert reader.call("five_of_three").rows == first(3)


@requirement("read.respond.row-ceiling")
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT n FROM six JOIN three USING (n) ORDER BY n",
        "SELECT n FROM numbers WHERE n IN (SELECT n FROM three) ORDER BY n",
        "WITH kept AS (SELECT n FROM three) SELECT n FROM kept ORDER BY n",
        "SELECT n FROM numbers UNION SELECT n FROM three ORDER BY n",
        "SELECT n FROM three ORDER BY n LIMIT 8",
        "SELECT n FROM three JOIN six USING (n) ORDER BY n",
        "SELECT n FROM THREE AS numbers ORDER BY n",
    ],
    ids=["join", "subquery", "cte", "union", "own-limit", "join-first", "respelt"],
)
def test_a_table_s_ceiling_holds_however_the_statement_touches_it(reader, sql):
    assert EitherCase(reader, "three").query(sql).rows == first(3)


@requirement("read.respond.row-ceiling#2")
def test_a_ceiling_does_not_limit_the_rows_scanned(rationed):
    totals = rationed.query("SELECT CAST(count(*) AS INTEGER), max(n) FROM three", limit=1)

    assert totals.rows == [[10, 10]]
    assert rationed.query("SELECT n FROM three ORDER BY n DESC").rows == [[10], [9], [8]]


@requirement("read.respond.row-ceiling")
def test_a_preview_is_capped_like_a_query(reader, rationed):
    numbers, three = listed_path(reader, "numbers"), listed_path(reader, "three")

    assert len(reader.call("context.file", path=three).rows) == 3
    assert len(reader.call("context.file", path=numbers, limit=4).rows) == 4
    assert len(rationed.call("context.file", path=numbers).rows) == 6


@requirement("read.respond.face-ceiling")
def test_no_read_delivers_more_than_ten_thousand_rows(reader):
    assert len(reader.query(PAIRS).rows) == 10000
    assert len(reader.query(PAIRS, limit=10001).rows) == 10000
    assert len(reader.call("pairs").rows) == 10000
    assert len(reader.call("context.execute_query", id="pairs", limit=10001).rows) == 10000


@requirement("read.respond.truncation-is-exact#1,2")
@pytest.mark.parametrize(("extra", "expected"), [(-1, False), (0, False), (1, True)])
def test_only_a_row_beyond_the_ceiling_sets_truncated(reader, rationed, extra, expected):
    up_to = "SELECT n FROM {} WHERE n <= {}".format

    assert reader.query(up_to("numbers", 4 + extra), limit=4).truncated == expected
    assert reader.query(up_to("three", 3 + extra)).truncated == expected
    assert rationed.query(up_to("numbers", 6 + extra)).truncated == expected
    assert five_numbers(reader, highest=5 + extra).truncated == expected
    assert reader.call("five_numbers", highest=5 + extra).truncated == expected
    assert reader.query(up_to("numbers", extra), limit=0).truncated == expected


@requirement("read.respond.truncation-is-exact")
def test_truncated_is_exact_at_the_face_s_ceiling(reader):
    assert reader.query(f"{PAIRS} LIMIT 10000").truncated is False
    assert reader.query(f"{PAIRS} LIMIT 10001").truncated is True


@requirement("read.respond.truncation-is-exact")
def test_a_statement_s_own_limit_is_no_truncation(reader):
    assert reader.query("SELECT n FROM numbers LIMIT 4").truncated is False
    assert reader.query("SELECT n FROM numbers LIMIT 4", limit=4).truncated is False
    assert reader.query("SELECT n FROM numbers LIMIT 5", limit=4).truncated is True


@requirement("read.respond.truncation-is-exact")
def test_a_preview_s_truncated_flag_is_exact(reader):
    path = listed_path(reader, "numbers")

    assert reader.call("context.file", path=path, limit=101).truncated is False
    assert reader.call("context.file", path=path, limit=100).truncated is True


@requirement("read.respond.truncation-is-exact")
def test_truncated_says_whether_any_matching_row_was_left_out(reader, seed):
    @for_all(seed, st.integers(1, 99), st.integers(-2, 2), examples=25)
    def check(limit, surplus):
        matching = max(0, limit + surplus)

        answer = reader.query(f"SELECT n FROM numbers WHERE n <= {matching}", limit=limit)

        assert answer.truncated == (matching > len(answer.rows))


@requirement("read.respond.truncation-cause")
def test_a_cut_by_rows_names_its_ceiling_and_source(reader, rationed):
    assert cause(rationed.query("SELECT n FROM lean", limit=9)) == ("rows", 6, "grant")
    assert cause(rationed.query("SELECT n FROM three", limit=9)) == ("rows", 3, "table")
    assert cause(rationed.query("SELECT n FROM three", limit=2)) == ("rows", 2, "request")
    assert cause(five_numbers(rationed, limit=9)) == ("rows", 5, "template")
    assert cause(reader.query(PAIRS)) == ("rows", 10000, "face")
    assert len(rationed.query("SELECT n FROM lean", limit=9).rows) == 6


@requirement("read.respond.truncation-cause")
def test_a_cut_by_bytes_names_its_ceiling_and_source(reader, rationed):
    padded = "SELECT repeat('x', 900) FROM {}".format

    by_grant = rationed.query(padded("numbers"), max_response_bytes=9000)
    by_table = reader.query(padded("lean"), max_response_bytes=9000)
    by_request = rationed.query(padded("lean"), max_response_bytes=3000)

    assert cause(by_grant) == ("bytes", 4000, "grant")
    assert cause(by_table) == ("bytes", 4000, "table")
    assert cause(by_request) == ("bytes", 3000, "request")


@requirement("read.respond.truncation-cause")
def test_an_answer_cut_by_bytes_is_truncated(reader):
    assert reader.query("SELECT repeat('x', 900) FROM lean").truncated is True


@requirement("read.respond.truncation-cause#2")
def test_an_answer_that_fills_its_ceiling_reports_no_cut(rationed):
    assert "contextful.truncation" not in rationed.query("SELECT n FROM three WHERE n <= 3")
    assert "contextful.truncation" not in rationed.call("five_numbers", highest=5)
    assert "contextful.truncation" not in five_numbers(rationed, highest=0, limit=0)


@requirement("read.respond.truncation-tie#2")
def test_equal_row_ceilings_are_attributed_in_a_fixed_order(reader, rationed):
    assert cause(rationed.query("SELECT n FROM six", limit=6)) == ("rows", 6, "grant")
    assert cause(reader.query("SELECT n FROM six", limit=6)) == ("rows", 6, "table")
    assert cause(five_numbers(reader, limit=5)) == ("rows", 5, "request")
    assert cause(reader.call("pairs_at_the_face")) == ("rows", 10000, "template")
    assert len(rationed.query("SELECT n FROM six", limit=6).rows) == 6


@requirement("read.respond.truncation-tie#2")
def test_equal_byte_ceilings_are_attributed_in_a_fixed_order(reader, rationed):
    sql = "SELECT repeat('x', 900) FROM lean"

    assert cause(rationed.query(sql, max_response_bytes=4000)) == ("bytes", 4000, "grant")
    assert cause(reader.query(sql, max_response_bytes=4000)) == ("bytes", 4000, "table")


@requirement("read.respond.truncation-tie")
def test_a_row_that_both_ceilings_stop_is_stopped_by_bytes(reader):
    huge_fourth_row = (
        "SELECT n, repeat('x', CASE WHEN n = 4 THEN 5000 ELSE 1 END) FROM numbers ORDER BY n"
    )

    rows_first = reader.query(huge_fourth_row, limit=2, max_response_bytes=2000)
    both = reader.query(huge_fourth_row, limit=3, max_response_bytes=2000)

    assert cause(rows_first) == ("rows", 2, "request")
    assert cause(both) == ("bytes", 2000, "request")


@requirement("read.respond.row-ceiling")
def test_a_limit_of_zero_delivers_no_row_and_a_namesake_brings_no_ceiling(reader):
    namesake = "WITH three AS (SELECT n FROM numbers) SELECT n FROM three AS six ORDER BY n"

    assert reader.query("SELECT n FROM numbers", limit=0).rows == []
    assert five_numbers(reader, limit=0).rows == []
    assert reader.call("context.file", path=listed_path(reader, "numbers"), limit=0).rows == []
    assert reader.query(namesake).rows == first(101)


@requirement("read.respond.face-ceiling")
def test_no_higher_ceiling_lifts_the_face_s_on_any_tool(worlds):
    higher = {"max_rows": 20000}
    world = worlds.own(
        tables={"vast": {"policy": {"limits": higher}}},
        declarations={"query_templates": [{"id": "whole", "sql": "SELECT n FROM vast", **higher}]},
    )
    world.land("vast", [{"n": n} for n in range(10001)])
    caller = world.credential(tables=["*"], templates=["*"], **higher)

    assert len(caller.query("SELECT n FROM vast", limit=20000).rows) == 10000
    assert len(caller.call("whole").rows) == 10000
    assert len(caller.call("context.file", path=listed_path(caller, "vast")).rows) == 10000


@requirement("read.respond.truncation-cause")
def test_a_cut_template_or_preview_is_flagged_and_names_its_cause(reader, rationed):
    numbers, three = listed_path(reader, "numbers"), listed_path(reader, "three")

    for answer, expected in (
        (reader.call("five_numbers", highest=9), ("rows", 5, "template")),
        (reader.call("five_of_three"), ("rows", 3, "table")),
        (reader.call("padded_lean"), ("bytes", 4000, "table")),
        (rationed.call("context.execute_query", id="padded"), ("bytes", 4000, "grant")),
        (reader.call("context.file", path=three), ("rows", 3, "table")),
        (rationed.call("context.file", path=numbers), ("rows", 6, "grant")),
        (reader.call("context.file", path=numbers, limit=0), ("rows", 0, "request")),
        (
            reader.call("context.file", path=numbers, max_response_bytes=2000),
            ("bytes", 2000, "request"),
        ),
    ):
        assert (answer.truncated, cause(answer)) == (True, expected)
