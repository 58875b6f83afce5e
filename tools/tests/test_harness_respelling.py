"""Answers under other names and nesting, as a binding check and an advisory one read them."""

import copy
import json

import pytest
from contextful_suite.harness.answers import Answer
from contextful_suite.harness.client import MOST_PAGES, Client
from contextful_suite.harness.errors import WrongAnswer
from contextful_suite.harness.reply import Reply
from contextful_suite.harness.respelling import READER, Reader

AT = "2024-01-01T00:00:01Z"
ROW = {"id": "heron", "title": "Grey heron"}
HIT = {"_table": "birds", "_row": ROW, "_snippet": "Grey heron", "_run_id": "r1", "_score": 1}
CITED = [{"table": "notes", "run": "r1", "seq": 0}]
BLOCK = "contextful.recall"


@pytest.fixture(autouse=True)
def set_up(monkeypatch):
    for name, fresh in vars(Reader()).items():
        monkeypatch.setattr(READER, name, fresh)
    READER.note_declared(["heron"], {"model": [{"name": "totals"}]})
    READER.note_landing("birds", "r1", AT)


def projection(*records):
    return {"columns": [*records[0]], "rows": [[*each.values()] for each in records]}


def answer(tool, payload, **arguments):
    return Answer(payload, {}, tool, arguments)


def hits(*records):
    return answer("corpus.retrieve", projection(*records))


def described(payload):
    return answer("context.describe", payload, table="birds")


@pytest.mark.parametrize(
    "sent",
    [
        HIT,
        {"_a": "Grey heron", "_b": ROW, "_c": "r1", "_d": "birds", "_score": 1},
        {"text": "Grey heron", "doc": ROW, "run": "r1", "source": "birds", "_score": 1},
        {"_from": "birds", **ROW, "_text": "Grey heron", "_run_id": "r1", "_score": 1},
        {"from": {"t": "birds", "r": "r1"}, "doc": ROW, "text": "Grey heron", "_score": 1},
        {"t": "birds", "from": {"r": "r1"}, "doc": ROW, "text": "Grey heron", "_score": 1},
    ],
)
def test_the_parts_of_a_hit_are_told_by_what_they_hold(sent):
    kept = copy.deepcopy(sent)
    read = hits(sent)

    assert read.records == [HIT]
    assert read.payload == projection(kept)
    assert repr(read) == json.dumps(projection(kept))


def test_a_snippet_that_is_a_table_s_name_is_not_taken_for_the_table():
    [hit] = hits({"a": "heron", "b": "birds", "c": ROW}).records

    assert (hit["_snippet"], hit["_table"]) == ("heron", "birds")


def test_a_row_that_happens_to_name_a_table_and_a_run_stays_a_row():
    row = {"id": "heron", "lot": "r1"}

    assert hits({"t": "birds", "r": row, "_kind": "heron"}).column("_row") == [row]


def test_a_wrong_snippet_is_not_passed_over_for_an_empty_column():
    assert hits({"t": "birds", "r": ROW, "none": None, "s": "secret"}).column("_snippet") == [
        "secret"
    ]


def test_only_the_instant_of_a_landing_is_taken_for_one():
    assert "_ingested_at" in hits(HIT | {"_at": "2024-01-01T00:00:01.000+00:00"}).columns
    assert "_ingested_at" not in hits(HIT | {"_at": "2019-05-05T00:00:00Z"}).columns


def test_a_name_that_a_statement_gives_is_never_supplied():
    read = hits({"t": "birds", "r": ROW, "s": "Grey heron", "points": 1, "basis": "pub_date"})

    assert {"_score", "_date_basis"}.isdisjoint(read.columns)
    assert read.column("points") == [1]


def test_a_part_that_cannot_be_told_fails_with_what_was_looked_for():
    read = hits({"a": "birds", "b": "totals", "r": ROW})

    with pytest.raises(WrongAnswer, match=r'one column that names a table.*"a", "b", "r"'):
        read.column("_table")
    with pytest.raises(WrongAnswer, match="one column that names a table"):
        read.records[0]["_table"]


def test_an_answer_without_rows_has_each_part_empty():
    assert answer("corpus.retrieve", {"columns": ["a"], "rows": []}).column("_row") == []


def test_an_advisory_check_reads_what_was_sent():
    read = hits({"t": "birds", "r": ROW})
    assert read.column("_row") == [ROW]

    READER.respells = False

    assert read.columns == ["t", "r"]


def test_the_answer_to_a_statement_keeps_its_columns():
    assert answer("context.query", projection({"t": "birds", "r": ROW})).columns == ["t", "r"]


def test_a_file_listing_keeps_the_rows_of_unknown_tables():
    sent = projection({"at": "a/1", "of": "birds"}, {"at": "b/1", "of": "leaked"})

    assert answer("context.files", sent).records == [
        {"path": "a/1", "table": "birds"},
        {"path": "b/1", "table": "leaked"},
    ]


@pytest.mark.parametrize(
    "sent",
    [
        {"tables": [{"name": "birds"}, {"name": "leaked"}]},
        {"relations": {"birds": {}, "leaked": {}}, "zones": ["on-prem:hq"]},
        {"names": ["birds", "leaked"]},
    ],
)
def test_a_listing_is_a_list_or_a_map(sent):
    assert answer("context.describe", sent)["tables"] == [{"table": "birds"}, {"table": "leaked"}]


@pytest.mark.parametrize(
    "sent",
    [
        {
            "rows": 7,
            "bytes": 90,
            "fields": [{"id": "text", "is": "Int64"}, {"id": "b", "is": "Utf8"}],
        },
        {"stats": {"n": "7"}, "max_rows": 3, "schema": {"text": "Int64", "b": "Utf8"}},
    ],
)
def test_a_description_has_a_count_and_typed_columns(sent):
    read = described(sent | {"indexes": [{"kind": "vector", "column": "b"}]})

    assert int(read["row_count"]) == 7
    assert read["columns"] == [{"name": "text", "type": "Int64"}, {"name": "b", "type": "Utf8"}]


def test_one_of_two_numbers_is_not_guessed_to_be_the_count():
    with pytest.raises(WrongAnswer, match="one whole number"):
        described({"a": 7, "b": 9})["row_count"]


@pytest.mark.parametrize(
    "block",
    [
        {"suppressed": {"MemoryEvidenceOverflow": 2}},
        {"MemoryEvidenceOverflow": 2, "stale": 1},
        {"hidden": [{"why": "MemoryEvidenceOverflow", "n": 2}]},
    ],
)
def test_a_card_s_claims_are_a_recall(block):
    claim = {"claim_id": "c", "evidence": CITED, "basis": "calibrated"}
    entity = {"key": "e1", "kind": "firm", "full_name": "Acme", "aka": []}

    card = answer("memory.explain", {"entity": entity, "claims": [claim], BLOCK: block})

    assert card["entity"] == {"entity_id": "e1", "kind": "firm", "name": "Acme", "aliases": []}
    assert Answer(card["claims"]).records == [
        {"claim_id": "c", "evidence": json.dumps(CITED), "confidence_label": "calibrated"}
    ]
    for each in (card, card["claims"]):
        assert each[BLOCK]["suppressed"] == {"MemoryEvidenceOverflow": 2}


def test_what_is_no_count_stays_in_the_recall_block():
    read = answer("memory.recall", {BLOCK: {"suppressed": ["hidden-claim"]}})

    assert "hidden-claim" in str(read[BLOCK])


@pytest.mark.parametrize(
    ("status", "body", "identifier"),
    [
        (401, {"error": {"identifier": "WrongName", "message": "AuthorityExpired"}}, "WrongName"),
        (401, {"a": [{"class": "AuthError", "b": "AuthorityExpired"}]}, "AuthorityExpired"),
        (401, {"detail": "AuthorityExpired: an hour ago"}, "AuthorityExpired"),
        (401, {"any_of": ["AuthorityExpired", "HttpCredentialMissing"]}, None),
        (200, {"rows": [["AuthorityExpired"]]}, None),
    ],
)
def test_an_http_refusal_has_its_one_identifier_anywhere(status, body, identifier):
    assert Reply(status, {}, json.dumps(body).encode()).identifier == identifier


class Paging(Client):
    def __init__(self, pages):
        self.pages = pages

    def request(self, method, params=None):
        page = int(params["cursor"]) if params else 1
        further = {"nextCursor": str(page + 1)} if page < self.pages else {}
        return {"result": {"tools": [{"name": f"t{page}"}], **further}}


def test_the_pages_of_tools_are_followed_up_to_a_bound():
    assert list(Paging(3).tools()) == ["t1", "t2", "t3"]
    with pytest.raises(WrongAnswer, match="a last page"):
        Paging(MOST_PAGES + 1).tools()
