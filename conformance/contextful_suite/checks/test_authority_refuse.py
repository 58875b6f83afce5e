import json

import pytest

from contextful_suite import requirement
from contextful_suite.checks.credentials import listed_tables


def size_of(refusal):
    payload = {"error": refusal.error or refusal.message}
    return len(json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode())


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


@requirement("authority.refuse.ungranted-table#1,2", "authority.filter-rows.default-deny")
def test_an_ungranted_table_with_nothing_landed_is_as_absent_as_any(worlds):
    caller = worlds.shared("library").credential(tables=["books"])

    assert listed_tables(caller) == ["books"]
    assert caller.refusal("SELECT 1 FROM orders").identifier == "EnforceUnknownRelation"
    for table in ("orders", "archive", "FINES"):
        refusal = caller.call_refusal("context.describe", table=table)
        assert refusal.identifier == "EnforceUnknownRelation"


@requirement("authority.refuse.ungranted-table#2")
def test_no_listing_names_an_ungranted_table(analyst):
    files = analyst.call("context.files")

    assert listed_tables(analyst) == ["documents"]
    assert "documents" in files.text
    assert "payroll" not in files.text


@requirement("authority.refuse.payload")
@pytest.mark.parametrize("letter", ["x", "倉", "\\"], ids=["ascii", "three-bytes", "escaped"])
def test_a_refusal_that_echoes_a_long_name_is_cut_to_512_bytes(analyst, letter):
    refusal = analyst.refusal(f'SELECT 1 FROM "{letter * 600}"')

    assert refusal.identifier == "EnforceUnknownRelation"
    assert size_of(refusal) <= 512
    assert analyst.query("SELECT min(id) FROM documents").cell == 1


@requirement("authority.refuse.payload")
@pytest.mark.parametrize("letter", ["x", "é", "🜁", "\x01"], ids=ascii)
def test_no_length_of_name_takes_a_refusal_past_512_bytes(analyst, letter):
    width = len(json.dumps(letter, ensure_ascii=False).encode()) - 2

    for size in range(300, 540, 12):
        refusal = analyst.call_refusal("context.describe", table=letter * (size // width))

        assert refusal.form != "typed" or size_of(refusal) <= 512, size


LONG = "倉" * 600
TEXT = {"type": "string", "value": ""}


@requirement("authority.refuse.payload")
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("context.describe", {"table": LONG}),
        ("context.file", {"path": f"/{LONG}"}),
        (
            "context.query",
            {"sql": "SELECT 1", "parameters": {LONG: TEXT}},
        ),
        ("context.query", {"sql": "SELECT 1", "zone": LONG}),
        ("context.query", {"sql": "SELECT 1", "pin": {"documents": LONG}}),
        ("corpus.retrieve", {"query": "", "tables": [LONG]}),
        ("context.query", {"sql": f'SELECT 1 FROM "{LONG}"(1)'}),
        ("context.query", {"sql": f"SELECT 1 1 '{LONG}"}),
        ("context.execute_query", {"id": LONG}),
    ],
    ids=["describe", "file", "parameter", "zone", "pin", "retrieve", "function", "syntax", "id"],
)
def test_each_kind_of_refusal_is_cut_to_512_bytes(analyst, tool, arguments):
    refusal = analyst.call_refusal(tool, **arguments)

    # A refusal in another form has no error object.
    assert refusal.form != "typed" or size_of(refusal) <= 512


@requirement("authority.refuse.payload")
def test_a_scope_refusal_that_echoes_a_long_tenant_is_cut_to_512_bytes(worlds):
    customer = worlds.shared("tenants").caller("customer")

    refusal = customer.refusal(f"SELECT id FROM orders WHERE account = '{LONG}'")

    assert (refusal.identifier, size_of(refusal) <= 512) == ("EnforceScopeDenied", True)
