"""Masks on the values and types that no clause speaks of."""

import hashlib
import hmac

import duckdb
import pytest
from contextful_ref.base.declarations import convert
from contextful_ref.base.errors import ContextfulError
from contextful_ref.base.types import (
    BINARY,
    BOOLEAN,
    DATE,
    FLOAT64,
    INT64,
    JSON,
    NULL,
    TIMESTAMP,
    UTF8,
    Column,
    ColumnType,
)
from contextful_ref.manifest import policy_rules
from contextful_ref.manifest.blocks import Table
from contextful_ref.policy import masks
from contextful_ref.policy.declarations import ColumnPolicy
from contextful_ref.policy.pepper import load_pepper

DECIMAL = ColumnType("decimal", 38, 2)
TEXT_FORMS = [
    (BOOLEAN, "true"),
    (DATE, "2024-02-29"),
    (TIMESTAMP, "2024-02-29 23:30:00+00"),
    (JSON, '{"a": 1}'),
    (UTF8, "nul \0 and 🦀"),
    (UTF8, "\\x41"),
]


@pytest.fixture(scope="module")
def masked():
    connection = duckdb.connect()
    connection.execute("SET TimeZone = 'UTC'")

    def apply(strategy, stored, text, pepper=b"pepper"):
        sql = masks.mask_sql("it's", ColumnPolicy(strategy), stored, lambda: pepper)
        source = f'SELECT CAST($1::VARCHAR AS {stored.sql}) AS "it\'s"'
        return connection.execute(f"SELECT {sql} FROM ({source})", [text]).fetchone()[0]

    return apply


def expected_hash(message, pepper=b"pepper"):
    return hmac.new(pepper, b"hash\0" + message, hashlib.sha256).hexdigest()[:32]


@pytest.mark.parametrize(("stored", "text"), TEXT_FORMS)
def test_any_scalar_is_masked_by_its_text_and_is_no_number(masked, stored, text):
    assert masked("hash", stored, text) == expected_hash(text.encode())
    assert masked("tokenize", stored, text) == masked("tokenize", UTF8, text)
    assert masked("truncate:3", stored, text) == text[:3]
    assert masked("bucket:5", stored, text) is None
    assert masked("range:5", stored, text) is None


@pytest.mark.parametrize("stored", [NULL, BOOLEAN, INT64, FLOAT64, DECIMAL, UTF8, JSON, TIMESTAMP])
def test_a_masked_null_stays_null(masked, stored):
    for strategy in ("hash", "tokenize", "truncate:1", "bucket:5", "range:5"):
        assert masked(strategy, stored, None) is None


@pytest.mark.parametrize(
    ("stored", "text", "expected"),
    [
        (INT64, "9223372036854775807", "9223372036854775800-9223372036854775810"),
        (INT64, "-9223372036854775808", "-9223372036854775810--9223372036854775800"),
        (DECIMAL, "9" * 36 + ".99", "9" * 35 + "0-1" + "0" * 36),
        (DECIMAL, "-0.01", "-10-0"),
        (UTF8, "9007199254740999", "9007199254740990-9007199254741000"),
        (UTF8, "19.9", "10-20"),
        (UTF8, "1e3", "1000-1010"),
        (FLOAT64, "-0.0", "0-10"),
    ],
)
def test_rounding_is_exact_at_the_edges(masked, stored, text, expected):
    assert masked("range:10", stored, text) == expected


@pytest.mark.parametrize("text", ["1e300", "-1e300", "nan", "inf", "-inf", "9" * 60])
@pytest.mark.parametrize("stored", [FLOAT64, UTF8])
def test_a_number_too_large_to_round_is_null_and_no_error(masked, stored, text):
    assert masked("bucket:10", stored, text) is None
    assert masked("range:10", stored, text) is None


def test_a_mask_takes_the_largest_size_that_it_allows(masked):
    assert masked("truncate:" + "9" * 18, UTF8, "abc") == "abc"
    assert masked("bucket:" + "9" * 18, INT64, "-1") == "-" + "9" * 18


@pytest.mark.parametrize("length", [1, 64, 65])
def test_the_digest_is_hmac_for_a_pepper_of_any_length(masked, length):
    pepper = (b"'\xff" * length)[:length]

    assert masked("hash", BINARY, "\\x00\\xFF", pepper) == expected_hash(b"\0\xff", pepper)


def table(**columns):
    return convert({"name": "t", "policy": {"columns": columns}}, Table, "test")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        *(
            ({"strategy": spelling}, "is not drop, hash")
            for spelling in ("Hash", "truncate", "truncate:0", "bucket:-5", "range:1.5", "drop:1")
        ),
        ({"strategy": "bucket:" + "9" * 5000}, "is not drop, hash"),
        ({"strategy": "hash", "combine": "truncate:" + "9" * 18}, "CutsNothing"),
        ({"combine": "truncate:2"}, "needs a `strategy`"),
        ({"strategy": "drop", "combine": "truncate:2"}, "after hash or tokenize"),
        ({"strategies": {"email": "drop"}}, "need `class"),
        ({"class": {}}, "one of `from` and `from_column`"),
        ({"class": {"from": "k"}, "strategy": "drop"}, "not `strategy`"),
        ({"class": {"from": "k"}, "strategies": {"mail": "drop"}}, "EnforceUnknownClass"),
        ({"strategy": "drop", "except_when": "a = 1"}, "names the column `a`"),
    ],
)
def test_a_faulty_entry_is_refused_with_its_cause(entry, cause):
    with pytest.raises(ContextfulError, match=cause):
        policy_rules.check_declared(table(a=entry))


def test_an_entry_finds_its_column_in_any_letter_case_but_only_once():
    policy_rules.check_landed(table(EMAIL={"strategy": "drop"}), (Column("Email", UTF8),))

    with pytest.raises(ContextfulError, match="differ by case"):
        policy_rules.check_declared(table(email={"strategy": "drop"}, EMAIL={}))


def test_the_fallback_pepper_is_private_and_is_never_silently_replaced(tmp_path, monkeypatch):
    monkeypatch.delenv("CONTEXTFUL_PEPPER", raising=False)
    path = tmp_path / ".contextful" / "pepper"
    path.parent.mkdir()

    drawn = load_pepper(tmp_path)
    assert path.stat().st_mode & 0o777 == 0o600
    path.write_bytes(drawn + b"\r\n")
    assert load_pepper(tmp_path) == drawn

    path.write_bytes(b"\n")
    with pytest.raises(ContextfulError, match="empty"):
        load_pepper(tmp_path)
