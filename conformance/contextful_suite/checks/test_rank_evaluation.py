"""The native evaluation and its gates, on a collection whose figures can be worked out on paper.

For `apple`, cosine prefers `short`, whose only word it is, and BM25 prefers `long`, which repeats
it. Reciprocal rank leaves the choice to the cosine; min-max hands it to BM25.
"""

import math

import pytest

from contextful_suite import invented, requirement
from contextful_suite.harness.endpoint import ScriptedEndpoint
from contextful_suite.harness.errors import Blocked

DOCUMENTS = {"short": "apple", "long": "apple " * 8 + "pear " * 4, "plural": "melons"}
SECOND_PLACE = 1 / math.log2(3)

WANTS_SHORT = ("apple", {"short": 1, "long": 0})
WANTS_LONG = ("apple", {"long": 1})
# Either order has the same R-precision, but `long` first has the better nDCG.
PREFERS_LONG = ("apple", {"short": 1, "long": 10})
MIXED = [WANTS_SHORT, PREFERS_LONG, PREFERS_LONG]


def evaluate(cli, queries, *flags):
    documents = [{"_id": name, "title": "", "text": text} for name, text in DOCUMENTS.items()]
    asked = [{"_id": f"q{n}", "text": text} for n, (text, _) in enumerate(queries)]
    grades = [
        f"q{n}\t{name}\t{grade}\n"
        for n, (_, judged) in enumerate(queries)
        for name, grade in judged.items()
    ]
    cli.write_rows("judged/corpus.jsonl", documents)
    cli.write_rows("judged/queries.jsonl", asked)
    cli.write("judged/qrels/test.tsv", "".join(["query-id\tcorpus-id\tscore\n", *grades]))
    output = cli.run("eval", "judged", "--json", *flags)
    # The verb is ours, so a target that lacks it has not failed.
    if not output.stdout and "--calibration" not in cli.run("eval", "--help").stdout:
        raise Blocked("the target has no `eval` verb with a gate", optional=True)
    return output


def assert_refused_despite_a_gain(output):
    standing, challenger = output.json["legs"]["hybrid"], output.json["challenger"]["hybrid"]
    assert challenger["nDCG@10"] > standing["nDCG@10"]
    assert challenger["R-precision"] < standing["R-precision"]
    assert output.status == 1


@requirement("read.rank.tracked-measures")
@invented
def test_each_leg_has_its_own_measures(cli):
    # Only the lexical leg knows a plural.
    output = evaluate(cli, [WANTS_SHORT, ("melon", {"plural": 2})])

    legs = output.json["legs"]
    assert output.status == 0
    assert {leg: (legs[leg]["nDCG@10"], legs[leg]["R-precision"]) for leg in legs} == {
        "lexical": (pytest.approx((SECOND_PLACE + 1) / 2), 0.5),
        "vector": (0.5, 0.5),
        "hybrid": (1, 1),
    }


@requirement("read.rank.calibration-gate")
@invented
def test_a_calibration_that_loses_one_measure_is_refused(cli):
    # A tie on the lexical leg is no loss.
    admitted = evaluate(cli, [WANTS_LONG], "--calibration", "min-max")
    refused = evaluate(cli, MIXED, "--calibration", "min-max")

    assert admitted.status == 0
    assert_refused_despite_a_gain(refused)


@requirement("read.rank.reranker-admission")
@invented
def test_a_reranker_that_loses_one_measure_is_refused(cli):
    with ScriptedEndpoint(lambda call: {"score": 90 if "pear" in call.text else 10}) as endpoint:
        reranker = {"name": "judge", "model": "scripted", "remote": True}
        cli.declare({}, inference={"endpoint": endpoint.url}, reranker=[reranker])

        admitted = evaluate(cli, [WANTS_LONG], "--reranker", "judge")
        refused = evaluate(cli, MIXED, "--reranker", "judge")

    assert admitted.status == 0
    assert_refused_despite_a_gain(refused)
