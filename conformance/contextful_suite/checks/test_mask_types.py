"""authority.mask: each strategy over each type of column, in runs and in a snapshot."""

import math
import re
from fractions import Fraction

import pytest

from contextful_suite import advisory, duckdb_dialect, requirement
from contextful_suite.checks.placement import previewable

LONG = "x" * 300
VALUES = {
    "int32": [0, 7, -7, -1, 34, 35, 2**31 - 1, -(2**31), -35],
    "int64": [2**53 + 1, -(2**53) - 1, 2**63 - 1, 1 - 2**63, 999, 1000, -1000, -1001],
    "float64": [-0.5, -5.5, -7.25, 4.75, 6.5, 0.25, 999.5, 2.0**40 + 0.5],
    "utf8": ["-5.5", "-7", "4.75", "007", str(2**53 + 1), "12 Main St", "", "1-2", "NaN"],
    "boolean": [True, False],
}
WORDS = [
    "Oslo",
    "oslo",
    " Oslo",
    "Oslo ",
    "\u00e9\U0001f600\u8a9e!",
    "e\u0301",
    f"{LONG}a",
    f"{LONG}b",
    "\u00e9",
]
OPAQUE = {
    "timestamp": ["2024-05-01T08:00:00Z"],
    "binary": ["AP8=", "AP4=", "AA==", "QQ==", "YQ==", "AAA="],
    "float32[2]": [[0.5, 1.0]],
    "list<utf8>": [["a", "b"]],
    "struct<a: utf8>": [{"a": "b"}],
}
ROWS = range(10)
"""The last row is null in every column."""

CUTS = ("truncate:1", "truncate:3", "truncate:12", "truncate:300")
ROUNDINGS = ("bucket:1", "bucket:5", "bucket:7", "bucket:1000", "range:1", "range:5", "range:1000")
DIGESTS = {"hash": "[0-9a-f]{32}", "tokenize": "[a-z0-9]{20}"}


def text_of(value):
    return str(value).lower() if isinstance(value, bool) else str(value)


def columns():
    """The name, type, values and strategy of each column."""
    typed = [(kind, values, (*ROUNDINGS, *DIGESTS, "drop")) for kind, values in VALUES.items()]
    typed += [(kind, values, CUTS) for kind, values in VALUES.items() if kind != "float64"]
    typed += [(kind, values, ["drop"]) for kind, values in OPAQUE.items()]
    typed += [("utf8", WORDS, (*CUTS, *DIGESTS)), ("binary", OPAQUE["binary"], ["hash"])]
    typed += [("timestamp", OPAQUE["timestamp"], (*DIGESTS, "truncate:3", "bucket:5"))]
    flat = [(kind, values, each) for kind, values, strategies in typed for each in strategies]
    return [(f"Cell {number}", *column) for number, column in enumerate(flat)]


COLUMNS = columns()


def blueprint():
    table = {
        "columns": {"id": "int32"} | {name: kind for name, kind, _, _ in COLUMNS},
        "policy": {"columns": {name: {"strategy": each} for name, _, _, each in COLUMNS}},
    }
    rows = [
        {"id": n} | {name: values[n] for name, _, values, _ in COLUMNS if n < len(values)}
        for n in ROWS
    ]
    steps = [
        {"land": {"table": "cells", "rows": rows[1::2]}},
        {"fold": {"table": "cells"}},
        {"land": {"table": "cells", "rows": rows[::2]}},
    ]
    return {"tables": {"cells": table}, "steps": steps}


@pytest.fixture
def reader(worlds):
    return worlds.shared("mask-types", blueprint).credential(tables=["*"])


def masked(reader, *strategies):
    """For each column under one of these: what it is, its stored values and its cells."""
    picked = [column for column in COLUMNS if column[3] in strategies]
    names = ", ".join(f'"{name}"' for name, *_ in picked)
    answer = reader.query(f"SELECT {names} FROM cells ORDER BY id")
    for name, kind, values, strategy in picked:
        yield (kind, strategy), values + [None] * (len(ROWS) - len(values)), answer.column(name)


def rounded(value, strategy):
    name, size = strategy.partition(":")[0], int(strategy.partition(":")[2])
    if not re.fullmatch(r"-?[0-9.]+", str(value)):
        return None
    low = math.floor(Fraction(value) / size) * size
    return str(low) if name == "bucket" else f"{low}-{low + size}"


@requirement("authority.mask.strategies")
def test_a_number_of_any_type_sign_or_size_is_rounded_down(reader):
    for (kind, strategy), values, cells in masked(reader, *ROUNDINGS):
        assert cells == [rounded(value, strategy) for value in values], (kind, strategy)


@requirement("authority.mask.strategies")
def test_truncate_cuts_the_text_of_any_type(reader):
    for (kind, strategy), values, cells in masked(reader, *CUTS):
        size = int(strategy.partition(":")[2])

        assert cells == [None if each is None else text_of(each)[:size] for each in values], kind


@requirement("authority.mask.drop")
def test_drop_empties_text_alone(reader):
    for (kind, _), _, cells in masked(reader, "drop"):
        assert cells == ["" if kind == "utf8" else None] * len(ROWS), kind


def assert_digests_have_their_form(reader, strategy):
    for (kind, _), values, cells in masked(reader, strategy):
        forms = [cell and bool(re.fullmatch(DIGESTS[strategy], cell)) for cell in cells]

        assert forms == [None if value is None else True for value in values], kind


@requirement("authority.mask.hash-width")
def test_a_hash_has_its_form_for_any_type(reader):
    assert_digests_have_their_form(reader, "hash")


@requirement("authority.mask.token-width")
def test_a_token_has_its_form_for_any_type(reader):
    assert_digests_have_their_form(reader, "tokenize")


@requirement("authority.mask.strategies", "authority.mask.pseudonymous")
@pytest.mark.parametrize("strategy", DIGESTS)
def test_a_digest_follows_the_whole_text_and_not_the_type(reader, strategy):
    pairs = {
        (text_of(value), cell)
        for _, values, cells in masked(reader, strategy)
        for value, cell in zip(values, cells, strict=True)
        if value is not None
    }

    assert len({text for text, _ in pairs}) == len(pairs), "one digest for each text"
    assert len({cell for _, cell in pairs}) == len(pairs), "one text for each digest"


@requirement("authority.mask.projected-type#1,2")
@duckdb_dialect
def test_every_strategy_but_drop_makes_any_type_text(reader):
    kept = {"int32": "INTEGER", "int64": "BIGINT", "float64": "DOUBLE", "boolean": "BOOLEAN"}
    kept |= {"binary": "BLOB", "utf8": "VARCHAR"}
    expected = {
        name: kept.get(kind) if each == "drop" else "VARCHAR" for name, kind, _, each in COLUMNS
    }
    asked = ", ".join(f'typeof("{name}") AS "{name}"' for name in expected)

    (types,) = reader.query(f"SELECT {asked} FROM cells WHERE id = 0").records

    for name, kind in expected.items():
        assert types[name] == kind if kind else types[name] != "VARCHAR", name


@requirement("authority.mask.projected-type#1,2", "authority.mask.in-place")
@advisory("upstream code")
def test_a_description_gives_the_masked_types_in_the_same_places(reader):
    described = {each["name"]: each["type"] for each in reader.describe("cells")["columns"]}
    text = next(described[name] for name, kind, *_ in COLUMNS if kind == "utf8")

    assert list(described) == reader.query("SELECT * FROM cells LIMIT 1").columns
    for name, kind, _, strategy in COLUMNS:
        assert (described[name] == text) == (strategy != "drop" or kind == "utf8"), name


@requirement("authority.compose.complete-mediation")
def test_a_preview_masks_every_type_as_a_statement_does(reader):
    selected = reader.query("SELECT * FROM cells ORDER BY id").records
    pages = [reader.call("context.file", path=path) for path in previewable(reader, "cells")]

    for row in (row for page in pages for row in page.records):
        for name, *_ in COLUMNS:
            assert row[name] == selected[row["id"]][name], name
