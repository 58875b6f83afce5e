"""The benchmark must never time a wrong answer."""

from datetime import date, datetime
from decimal import Decimal

import pytest
from benchmarks import BenchmarkError
from benchmarks.answers import Answer, require_equal
from benchmarks.markdown import timing_table
from benchmarks.timing import race


def one_cell(value):
    return Answer(["c"], [[value]])


@pytest.mark.parametrize(
    ("value", "right", "wrong"),
    [
        (2**60, str(2**60), float(2**60 + 256)),
        (1, 1, True),
        (Decimal("19.50"), 19.5, "19.51"),
        (0.1 + 0.2, 0.3, 0.30001),
        (date(2024, 5, 1), "2024-05-01", "2024-05-01T00:00:00Z"),
        (datetime(2024, 5, 1, 9), "2024-05-01T09:00:00Z", "2024-05-01T09:00:00+01:00"),
        ("0171", "0171", 171),
        (None, None, ""),
        (0, "0", None),
    ],
)
def test_a_cell_may_differ_in_spelling_but_not_in_value(value, right, wrong):
    require_equal("server", "SELECT c", one_cell(value), one_cell(right))
    with pytest.raises(BenchmarkError, match="row 1"):
        require_equal("server", "SELECT c", one_cell(value), one_cell(wrong))


@pytest.mark.parametrize("wrong", [Answer(["c"], []), Answer(["d"], [[1]]), Answer(["c"], [[2]])])
def test_a_wrong_answer_stops_the_race_even_while_warming_up(wrong):
    askers = {"server": lambda sql: (1, wrong), "bare": lambda sql: (1, one_cell(1))}

    with pytest.raises(BenchmarkError, match="server and bare DuckDB disagree"):
        race(askers, ["SELECT c"], judge="bare", warm=1)


def test_a_race_rotates_its_order_and_leaves_out_the_warm_rounds():
    calls = []

    def contender(name, *seconds):
        remaining = iter(seconds)
        return lambda sql: calls.append(name) or (next(remaining), one_cell(1))

    askers = {"a": contender("a", 9, 0.001, 0.003), "b": contender("b", 9, 0.008, 0.008)}

    medians = race(askers, ["1", "2", "3"], judge="b", warm=1)

    assert "".join(calls) == "abbaab"
    assert timing_table({"work": medians}).endswith("| work | 2.00 | 8.00 | 0.25 |")
