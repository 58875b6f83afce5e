import json

import pytest

from contextful_suite import requirement
from contextful_suite.checks.credentials import listed_tables


@requirement("authority.refuse.ungranted-table")
@pytest.mark.parametrize(
    ("tool", "argument", "form"),
    [("context.query", "sql", "SELECT id FROM {}"), ("context.describe", "table", "{}")],
    ids=["query", "describe"],
)
def test_an_ungranted_table_is_refused_just_like_an_absent_one(analyst, tool, argument, form):
    analyst.call(tool, **{argument: form.format("documents")})

    # The two names are equally long, in case a message gives a position.
    ungranted = analyst.call_refusal(tool, **{argument: form.format("payroll")})
    absent = analyst.call_refusal(tool, **{argument: form.format("nowhere")})

    assert ungranted.identifier == "EnforceUnknownRelation"
    assert absent.identifier == "EnforceUnknownRelation"
    assert (ungranted.form, ungranted.code) == (absent.form, absent.code)
    assert ungranted.message.replace("payroll", "nowhere") == absent.message


@requirement("authority.refuse.ungranted-table")
def test_no_listing_names_an_ungranted_table(analyst):
    files = analyst.call("context.files")

    assert listed_tables(analyst) == ["documents"]
    assert "documents" in files.text
    assert "payroll" not in files.text


@requirement("authority.refuse.payload")
@pytest.mark.parametrize("letter", ["x", "倉", "\\"], ids=["ascii", "three-bytes", "escaped"])
def test_a_refusal_that_echoes_a_long_name_is_cut_to_512_bytes(analyst, letter):
    refusal = analyst.refusal(f'SELECT 1 FROM "{letter * 600}"')

    payload = {"error": refusal.error or refusal.message}
    serialized = json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode()

    assert refusal.identifier == "EnforceUnknownRelation"
    assert len(serialized) <= 512
    assert analyst.query("SELECT min(id) FROM documents").cell == 1
