"""A value is encoded alike wherever it stands, and whatever stands beside it.

Servers fetch awkward types, and long results, by other roads than plain ones.
"""

from contextful_suite import duckdb_dialect, exactly, requirement, shared_caller
from contextful_suite.checks.payloads import listed_path

reader = shared_caller("cells", "reader")
counter = shared_caller("ceilings", "reader")

NEIGHBOURS = [
    "1",
    "INTERVAL '1 month'",
    "TIMESTAMP_NS '2024-02-29 18:30:00.123456789'",
    "7::UNION(whole INTEGER, word VARCHAR)",
    "DATE '9999-12-31'",
]
SMALL_NUMBERS = {
    **{f"-7::{kind}": -7 for kind in ("TINYINT", "SMALLINT", "INTEGER", "DECIMAL(15, 0)")},
    **{f"0::{kind}": 0 for kind in ("UTINYINT", "USMALLINT", "UINTEGER", "DECIMAL(4, 2)")},
    **{f"-0.25::{kind}": -0.25 for kind in ("FLOAT", "DOUBLE", "DECIMAL(15, 2)")},
    "1e300::DOUBLE": 1e300,
}
WIDE_NUMBERS = {
    **{f"0::{kind}": "0" for kind in ("BIGINT", "UBIGINT", "HUGEINT", "UHUGEINT")},
    "-9007199254740993::BIGINT": "-9007199254740993",
    "-0.25::DECIMAL(16, 2)": "-0.25",
    "0.000000001::DECIMAL(30, 9)": "0.000000001",
    f"'{'9' * 29}.123456789'::DECIMAL(38, 9)": f"{'9' * 29}.123456789",
}
PLAIN_CELLS = {
    "true": True,
    "false": False,
    "''": "",
    "'NULL'": "NULL",
    "NULL::BIGINT": None,
    "NULL::INTERVAL": None,
    "'nan'::DOUBLE": "NaN",
    "'inf'::FLOAT": "inf",
    "'-inf'::DOUBLE": "-inf",
    "'shut'::ENUM('open', 'shut')": "shut",
    "0::UNION(whole INTEGER, word VARCHAR)": "0",
}
# Their spelling is left free, so each is compared with itself alone.
TIMES = [
    "DATE '0987-06-05'",
    "TIME '00:00:00'",
    "TIME '18:30:00.05'",
    "TIMESTAMP '1969-12-31 23:59:59.05'",
    "TIMESTAMP_S '2024-02-29 00:00:00'",
    "TIMESTAMP_MS '2024-02-29 18:30:00.001'",
    "TIMESTAMPTZ '2024-02-29 23:30:00.00012-02'",
    "INTERVAL '-14 months'",
]
BYTES_AND_VECTORS = {
    "''::BLOB": "",
    "from_hex('00fffe80')": "AP/+gA==",
    "[0.5, -2]::FLOAT[2]": [0.5, -2],
    "[0, 'inf'::DOUBLE]::DOUBLE[2]": [0, "inf"],
}
CONTAINERS = {
    "[]::BIGINT[]": [],
    "[[1::BIGINT, NULL], [], NULL]": [["1", None], [], None],
    """{'a "b"': 1::BIGINT, 'Z': 2, 'select': NULL::DATE}""": {
        'a "b"': "1",
        "Z": 2,
        "select": None,
    },
    "{'key': [1], 'value': [2]}": {"key": [1], "value": [2]},
    "MAP {7::BIGINT: 1, 0: NULL}": {"7": 1, "0": None},
    "MAP {'': 1::BIGINT, 'é': 0}": {"": "1", "é": "0"},
    "MAP {true: 1}": {"true": 1},
    "NULL::STRUCT(a BIGINT)": None,
}


def assert_in_any_company(caller, expected):
    listed, cells = ", ".join(expected), list(expected.values())
    for neighbour in NEIGHBOURS:
        (row,) = caller.query(f"SELECT {listed}, {neighbour}").rows

        assert row[:-1] == exactly(cells), neighbour


def assert_at_any_depth(caller, expected):
    wrapped = {
        f"{{'l': [{sql}, NULL], 'm': MAP {{'k': {sql}}}}}": {"l": [cell, None], "m": {"k": cell}}
        for sql, cell in expected.items()
    }
    assert_in_any_company(caller, wrapped)


def assert_in_any_row(caller, expected):
    """In the first and the last of many rows, and after nothing but nulls."""
    cells, nulls = list(expected.values()), [None] * len(expected)
    for places in ((0, 2524), (2524,)):
        chosen = (f"CASE WHEN i IN {(-1, *places)} THEN {sql} END" for sql in expected)
        numbered = "SELECT a.n * 101 + b.n - 102 AS i FROM numbers a, numbers b WHERE a.n <= 25"

        rows = caller.query(f"SELECT {', '.join(chosen)} FROM ({numbered}) ORDER BY i").rows

        assert [rows[0], rows[1], rows[-1]] == exactly(
            [cells if 0 in places else nulls, nulls, cells]
        )


def alone(caller, expressions):
    return {sql: caller.query(f"SELECT {sql}").cell for sql in expressions}


@requirement("read.respond.wide-number-shape#1,2")
@duckdb_dialect
def test_a_number_keeps_its_shape_beside_any_other_type_and_in_any_row(counter):
    assert_in_any_company(counter, SMALL_NUMBERS | WIDE_NUMBERS)
    assert_in_any_row(counter, SMALL_NUMBERS | WIDE_NUMBERS)


@requirement("read.respond.cell-encoding#1,2,3")
@duckdb_dialect
def test_a_scalar_keeps_its_form_beside_any_other_type_and_in_any_row(counter):
    expected = PLAIN_CELLS | alone(counter, TIMES)

    assert_in_any_company(counter, expected)
    assert_in_any_row(counter, expected)


@requirement("read.respond.bytes-and-vectors")
@duckdb_dialect
def test_bytes_and_vectors_keep_their_form_beside_any_other_type(counter):
    assert_in_any_company(counter, BYTES_AND_VECTORS)


@requirement("read.respond.nested-values#1,2")
@duckdb_dialect
def test_containers_and_their_members_keep_their_form_beside_any_other_type(counter):
    members = [*SMALL_NUMBERS, *WIDE_NUMBERS, *PLAIN_CELLS, *TIMES, *BYTES_AND_VECTORS]

    assert_in_any_company(counter, CONTAINERS)
    assert_in_any_row(counter, CONTAINERS)
    assert_at_any_depth(counter, alone(counter, members))


@requirement("read.respond.one-projection")
@duckdb_dialect
def test_names_order_and_parameters_survive_beside_any_type(counter):
    least = {"least": {"type": "integer", "value": 98}}

    for neighbour in NEIGHBOURS:
        answer = counter.query(
            f"""SELECT 'é;雪' AS "B b", {neighbour} AS z, n AS a FROM numbers """
            "WHERE n > $least ORDER BY n DESC; -- the end",
            parameters=least,
        )

        assert answer.columns == ["B b", "z", "a"], neighbour
        assert [row[::2] for row in answer.rows] == [["é;雪", n] for n in (101, 100, 99)]


@requirement("read.respond.zero-rows-is-success")
@duckdb_dialect
def test_no_rows_is_a_success_whatever_the_types_and_the_budgets(reader):
    budgets = {"limit": 1, "max_response_bytes": 9000, "internals": True}
    sql = f"SELECT *, {', '.join(NEIGHBOURS)} FROM samples WHERE id < 0"

    assert reader.query(sql).rows == reader.query(sql, **budgets).rows == []
    assert len(reader.call("context.file", path=listed_path(reader, "samples"), limit=9).rows) == 2
