"""What the comparison of twin worlds notices, and what it lets differ."""

import itertools
from types import SimpleNamespace

import pytest
from contextful_suite.harness.client import Client
from contextful_suite.harness.errors import WrongAnswer
from contextful_suite.harness.twins import Probe, Twins


class Scripted(Client):
    def __init__(self, results):
        self._results = itertools.cycle(results)

    def request(self, method, params=None):
        return {"result": next(self._results)}


def rows(*cells, column="id", **members):
    payload = {"columns": [column], "rows": [[cell] for cell in cells], **members}
    return {"content": [], "structuredContent": payload}


def refusal(text):
    return {"content": [{"text": text}], "isError": True}


def agree(first, second, refused=False):
    def world(results):
        caller = Scripted(results)
        values = {"hidden_text": "canary"}
        return SimpleNamespace(caller=lambda _: caller, values=values, directory="/world")

    built = iter([world(first), world(second)])
    twins = Twins(SimpleNamespace(shared=lambda *_: next(built)), "any")
    twins.agree("reader", [Probe("tool", {}, refused)])


def test_row_order_disclosed_counts_and_unsteady_wording_may_differ():
    agree([rows(1, 2, block={"rows_dropped": 1})], [rows(2, 1, block={"rows_dropped": 9})])
    agree([rows(1, column="_row_seq")], [rows(7, column="_row_seq")])
    agree([refusal("NotHere: 1"), refusal("NotHere: 2")], [refusal("NotHere: 3")], refused=True)


@pytest.mark.parametrize(
    ("first", "second", "refused"),
    [
        (rows(1), rows(1, 1), False),
        (rows(1), rows(True), False),
        (rows(1, truncated=False), rows(1, truncated=True), False),
        (rows("canary"), rows("canary"), False),
        (refusal("NotHere"), refusal("NotHere"), False),
        (refusal("NotHere: absent"), refusal("NotHere: ungranted"), True),
    ],
)
def test_an_undisclosed_difference_or_a_leak_between_twins_fails(first, second, refused):
    with pytest.raises(WrongAnswer):
        agree([first], [second], refused)
