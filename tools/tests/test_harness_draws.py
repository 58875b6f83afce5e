"""The examples of a property check depend on the seed alone."""

import math
import sys

import pytest
from contextful_suite.checks import drawn_requests
from contextful_suite.checks.properties import for_all
from hypothesis import strategies as st

MIXED = st.tuples(st.integers(), st.floats(), st.text(), st.binary())


def drawn(seed, strategy, examples=100):
    found = []
    for_all(seed, strategy, examples=examples)(lambda example: found.append(example))
    return found


def requests(seed):
    operation = drawn_requests.description()["/memory/claims"]["POST"]
    return [(case.method, case.body) for case in drawn_requests.cases(operation, seed, 20)]


def test_importing_a_module_of_constants_changes_no_example(tmp_path_factory, monkeypatch):
    before = repr([drawn(1, MIXED), requests(1)])
    folder = tmp_path_factory.mktemp("constants")
    (folder / "many_constants.py").write_text(
        f"A = {[(n, str(n), n / 7) for n in range(900, 999)]}"
    )
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setitem(sys.modules, "many_constants", __import__("many_constants"))

    assert repr([drawn(1, MIXED), requests(1)]) == before
    assert repr([drawn(2, MIXED), requests(2)]) != before


@pytest.mark.parametrize(
    ("low", "high"), [(None, -5), (None, 5), (-5, None), (5, None), (3, 3), (-(2**70), -(2**69))]
)
def test_an_integer_keeps_to_its_bounds_and_reaches_them(low, high):
    found = drawn(1, st.integers(low, high), examples=400)

    assert low is None or min(found) == low
    assert high is None or max(found) == high


def test_a_float_keeps_to_its_bounds():
    found = drawn(1, st.floats(0.0, 1.0, allow_subnormal=False), examples=400)

    assert (min(found), max(found)) == (0, 1)
    assert {math.copysign(1, each) for each in found} == {1}
    assert min(filter(None, found)) >= sys.float_info.min


def test_drawn_bodies_hold_all_of_unicode():
    schema = {"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}}
    bodies = drawn_requests.variations({"name": "a"}, drawn_requests.values(schema, 1, 30))
    texts = [body["name"] for body in bodies if isinstance(body.get("name"), str)]
    points = set(map(ord, "".join(texts)))

    assert {0, 0xD800} <= points
    assert max(points) > 0xFFFF


def test_a_failing_example_is_shrunk():
    def is_small(number):
        assert number < 1000, f"failed at {number}."

    with pytest.raises(AssertionError, match=r"failed at 1000\."):
        for_all(1, st.integers(), examples=100)(is_small)
