"""What a failed check tells: its values, the path of a difference, and each payload once."""

import json
import textwrap
import uuid

import pytest
from contextful_kit.run.execute import run_checks
from contextful_suite.harness.blame import gather_evidence
from contextful_suite.harness.differences import first_difference
from contextful_suite.harness.errors import WrongAnswer
from contextful_suite.harness.matchers import exactly, unordered
from contextful_suite.harness.outcomes import Kind, format_block
from contextful_suite.harness.payloads import without_second_copy
from contextful_suite.harness.settings import Settings
from contextful_suite.harness.transcript import Exchange, Transcript

ID = "read.guard.table-function"
PAYLOAD = {"columns": ["title"], "rows": [[f"chapter {n}"] for n in range(12)], "truncated": False}
CHECKS = {
    "any": "words = ['a', 'b']\nword = 'stale'\nassert any(word == 'c' for word in words)",
    "helper": "def is_even(n):\n    'Whether two divides it.'\nodd = 3\nassert is_even(odd)",
    "either": "low, high = 1, 2\nassert low == 0 or high == 0",
    "tuple": "size, cut = 3, False\nassert (size, cut) == (3, True)",
    "case": "for table in ('notes', 'tags'):\n    assert len(table) == 5, table",
    "plain": "assert analyst.query('SELECT 1').rows == []",
    "authored": "worlds.own(tables={'notes': {}}).land('notes', [{'n': 1}], author={'on_behalf_of': 'user://a'})\n"
    "assert 1 == 2",
}


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    """Of each of `CHECKS`, against the reference."""
    source = "from contextful_suite import requirement\n"
    for name, body in CHECKS.items():
        fixtures = ", ".join(each for each in ("analyst", "worlds") if each in body)
        source += f"@requirement('{ID}')\ndef test_{name}({fixtures}):\n"
        source += textwrap.indent(body, "    ") + "\n"
    folder = tmp_path_factory.mktemp("checks")
    (folder / f"test_{uuid.uuid4().hex}.py").write_text(source)
    results = run_checks([ID], Settings(preflight=False, patience=4), checks=folder)
    return {each.test.partition("::test_")[2]: each.evidence for each in results.outcomes}


@pytest.mark.parametrize(
    ("check", "condition", "values"),
    [
        ("any", "any((word == 'c' for word in words))", 'words = ["a", "b"]'),
        ("helper", "is_even(odd)", "odd = 3\nis_even: Whether two divides it."),
        ("either", "low == 0 or high == 0", "low = 1\nhigh = 2"),
    ],
)
def test_a_condition_is_told_with_the_values_that_it_names(evidence, check, condition, values):
    assert evidence[check].cause == f"this does not hold: {condition}"
    assert (evidence[check].values, evidence[check].expected) == (values, "")


def test_a_difference_is_named_in_the_checks_own_words(evidence):
    assert evidence["tuple"].difference == "cut: expected true, received false"
    assert evidence["case"].difference == "len(table): expected 5, received 4"
    assert evidence["case"].values == 'table = "tags"'


def test_only_a_check_that_rests_on_optional_set_up_says_so(evidence):
    assert "land-authored. Had it refused" in dict(evidence["authored"].fields())["note"]
    assert "note" not in dict(evidence["plain"].fields())


def test_the_handshake_before_a_call_is_left_out(evidence):
    ((sent, _),) = evidence["plain"].exchanges

    assert "SELECT 1" in sent


@pytest.mark.parametrize(
    ("expected", "received", "told"),
    [
        ({"rows": [[1, 2]]}, {"rows": [[1, 3]]}, ("$.rows[0][1]", "2", "3")),
        ({"a.b": None}, {}, ('$["a.b"]', "null", "nothing")),
        ([1], [1, "x"], ("$[1]", "nothing", '"x"')),
        (exactly([2, True]), [2.0, 1], ("$[1]", "true", "1")),
        ([unordered([1, 1, 2])], [[2, 1, 3]], ("$[0]", "1 among the items", "3 instead")),
        ({1}, {1, 2}, ("$", "no further item", "also 2")),
        ({"a": {}}, {"a": []}, ("$.a", "{}", "[]")),
    ],
)
def test_the_first_difference_is_found(expected, received, told):
    found = first_difference(expected, received)

    assert (found.path(), found.expected, found.received) == told


def response(text):
    result = {"content": [{"type": "text", "text": json.dumps(text)}], "structuredContent": PAYLOAD}
    return json.dumps({"id": 1, "result": result}, separators=(",", ":"))


def test_a_payload_is_printed_once_in_its_block():
    transcript = Transcript()
    transcript.exchanges.append(Exchange("a call", "", str, response(PAYLOAD)))
    error = WrongAnswer("a refusal", f"an answer: {json.dumps(PAYLOAD)}")

    told = gather_evidence(error, Kind.WRONG_ANSWER, transcript)

    assert format_block("", told.fields()).count("chapter 7") == 1
    assert "chapter 7" in told.received


def test_a_text_block_that_differs_from_the_structured_content_is_kept():
    answer = response({**PAYLOAD, "truncated": 0})

    assert without_second_copy(answer) == answer


def test_a_value_is_redacted_before_it_is_cut():
    transcript, secret = Transcript(), "sesame-" * 100
    transcript.conceal(secret)
    held = {"token": secret}

    with pytest.raises(AssertionError) as raised:
        assert held.get("absent")
    told = gather_evidence(raised.value, Kind.WRONG_ANSWER, transcript)

    assert told.values == 'held = {"token": "[redacted]"}'
