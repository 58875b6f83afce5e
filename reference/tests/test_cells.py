import json

import msgspec
import pytest
from contextful_ref.read.engine import UnconfinedEngine


@pytest.fixture(scope="module")
def connection():
    return UnconfinedEngine().connect()


@pytest.mark.parametrize(
    ("expression", "cell"),
    [
        ("0.0000001::DECIMAL(20, 10)", "0.0000001000"),
        ("19.5::DECIMAL(15, 2)", 19.5),
        ("(2 ** 100)::BIGNUM", str(2**100)),
        ("DATE '9999-12-31'", "9999-12-31"),
        ("DATE '0001-01-01'", "0001-01-01"),
        ("DATE '-infinity'", "-infinity"),
        ("DATE '12345-01-02'", "+12345-01-02"),
        ("DATE '0044-03-15 (BC)'", "-0043-03-15"),
        ("TIMESTAMP '2020-01-02 03:04:05.25'", "2020-01-02T03:04:05.250000Z"),
        ("TIMESTAMP '9999-01-02 03:04:05.25'", "9999-01-02T03:04:05.250000Z"),
        ("TIMESTAMPTZ '2020-01-02 03:04:05+02'", "2020-01-02T01:04:05Z"),
        ("TIMESTAMPTZ 'infinity'", "infinity"),
        ("TIMESTAMP_NS '2020-01-02 03:04:05.123456789'", "2020-01-02T03:04:05.123456789Z"),
        ("TIME '07:05:00.25'", "07:05:00.250000"),
        ("TIME '24:00:00'", "24:00:00"),
        ("INTERVAL '1 year 2 hours'", "P12MT7200S"),
        ("INTERVAL '0 seconds'", "PT0S"),
        ("INTERVAL '-1 month 2 days -0.5 seconds'", "P-1M2DT-0.5S"),
        ("union_value(a := 1)", "1"),
        ("[{'a': 7::BIGINT, 'b': INTERVAL 1 MONTH}, NULL]", [{"a": "7", "b": "P1M"}, None]),
        ("MAP {3: true}", {"3": True}),
        ("MAP {DATE '2020-01-02': 'nan'::DOUBLE}", {"2020-01-02": "NaN"}),
        ("MAP {[1, 2]: 3}", {"[1,2]": 3}),
        ("MAP {'key': [1], 'value': [2]}", {"key": [1], "value": [2]}),
        ("(1::BIGINT, INTERVAL 1 DAY)", ["1", "P1D"]),
        ("['1', 'inf']::FLOAT[2]", [1.0, "inf"]),
        ("[NULL, INTERVAL 1 DAY]", [None, "P1D"]),
    ],
)
@pytest.mark.parametrize("beside", ["1", "INTERVAL 1 DAY"], ids=["fetched-once", "fetched-as-text"])
def test_a_value_has_one_cell_however_it_is_fetched(connection, expression, cell, beside):
    fetched = connection.fetch(f"SELECT {expression} AS x, {beside} AS x, NULL; -- tail", most=5)

    assert fetched.columns[:2] == ["x", "x"]
    assert json.loads(msgspec.json.encode(fetched.rows))[0][0] == cell
