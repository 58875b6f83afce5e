"""How each SQL value becomes JSON.

A binding check reads a date or a duration as any ISO 8601 parser would; only the advisory
checks compare spellings.
"""

import base64
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
from hypothesis import strategies as st

from contextful_suite import advisory, duckdb_dialect, exactly, requirement, shared_caller
from contextful_suite.checks.listening import started_under
from contextful_suite.checks.payloads import listed_path
from contextful_suite.checks.properties import for_all

reader = shared_caller("cells", "reader")

_AMOUNT = r"(?:(-?\d+(?:\.\d+)?){})?".format
_DURATION = re.compile(
    f"(-?)P{''.join(map(_AMOUNT, 'YMWD'))}(?:T{''.join(map(_AMOUNT, 'HMS'))})?(?<![PT])"
)


def cells(caller, expressions):
    (row,) = caller.query(f"SELECT {', '.join(expressions)}").rows
    return row


def cell(caller, expression):
    return cells(caller, [expression])[0]


def stored(caller, column):
    return caller.query(f"SELECT {column} FROM samples WHERE id = 1").cell


def parsed(kind, text):
    """An ISO 8601 date, time or instant, or else the text itself for the report to show."""
    try:
        value = kind.fromisoformat(text)
    except (TypeError, ValueError):
        return text
    return value.replace(tzinfo=value.tzinfo or UTC) if kind is datetime else value


def duration(text):
    """An ISO 8601 duration as months, days and seconds, or else the text itself."""
    match = isinstance(text, str) and _DURATION.fullmatch(text)
    if not match:
        return text
    sign, *amounts = match.groups("0")
    years, months, weeks, days, hours, minutes, seconds = map(Decimal, amounts)
    parts = (12 * years + months, 7 * weeks + days, 3600 * hours + 60 * minutes + seconds)
    return tuple(-part if sign else part for part in parts)


def several(strategy):
    return st.lists(strategy, min_size=1, max_size=6)


@requirement("read.respond.cell-encoding")
def test_null_of_every_stored_type_is_null(reader):
    columns = "flag, label, narrow, wide, ratio, seen_at, payload, vector, counts, place, scores"

    assert reader.query(f"SELECT {columns} FROM samples WHERE id = 2").rows == [[None] * 11]


@requirement("read.respond.cell-encoding")
def test_empty_and_false_values_are_not_null(reader):
    received = cells(reader, ["''", "false", "true", "CAST(0 AS INTEGER)", "'null'"])

    assert received == exactly(["", False, True, 0, "null"])


@requirement("read.respond.cell-encoding#2")
@pytest.mark.parametrize("kind", ["REAL", "DOUBLE PRECISION"])
def test_non_finite_floats_are_named(reader, kind):
    values = ["NaN", "Infinity", "-Infinity", "1.5"]

    received = cells(reader, [f"CAST('{value}' AS {kind})" for value in values])

    assert received == ["NaN", "inf", "-inf", 1.5]


@requirement("read.respond.cell-encoding")
def test_any_text_comes_back_as_it_was_sent(reader, seed):
    # Drawn by code point, since Hypothesis takes seconds to build its own Unicode tables.
    code_points = st.integers(1, 0x7F) | st.integers(0x80, 0xD7FF) | st.integers(0xE000, 0x10FFFF)

    @for_all(seed, several(st.lists(code_points.map(chr)).map("".join)))
    def check(texts):
        assert cells(reader, ["'" + text.replace("'", "''") + "'" for text in texts]) == texts


@requirement("read.respond.cell-encoding#3")
def test_dates_times_and_instants_are_iso_8601(reader, seed):
    @for_all(seed, st.datetimes())
    def check(moment):
        day, clock, instant = cells(
            reader, [f"DATE '{moment.date()}'", f"TIME '{moment.time()}'", f"TIMESTAMP '{moment}'"]
        )

        assert parsed(date, day) == moment.date()
        assert parsed(time, clock) == moment.time()
        assert parsed(datetime, instant) == moment.replace(tzinfo=UTC)
        assert "T" in instant


@requirement("read.respond.cell-encoding#3")
@duckdb_dialect
@pytest.mark.parametrize("kind", ["TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS", "TIMESTAMPTZ"])
def test_an_instant_of_each_precision_is_iso_8601(reader, kind):
    fraction = "" if kind == "TIMESTAMP_S" else ".05"
    zone = "+00" if kind == "TIMESTAMPTZ" else ""

    for text in ("1970-01-01 00:00:00", f"1969-12-31 23:59:59{fraction}"):
        instant = cell(reader, f"{kind} '{text}{zone}'")

        assert (parsed(datetime, instant), "T" in instant) == (parsed(datetime, text), True)


@requirement("read.respond.cell-encoding#3")
@duckdb_dialect
def test_a_negative_empty_or_single_part_interval_is_a_duration(reader):
    expected = {
        "0 seconds": (0, 0, 0),
        "1 year": (12, 0, 0),
        "1 day": (0, 1, 0),
        "-14 months": (-14, 0, 0),
        "-3 days": (0, -3, 0),
        "-90 minutes": (0, 0, -5400),
        "-500 milliseconds": (0, 0, Decimal("-0.5")),
        "100 hours": (0, 0, 360_000),
    }

    received = cells(reader, [f"INTERVAL '{text}'" for text in expected])

    assert list(map(duration, received)) == list(expected.values())


@requirement("read.respond.cell-encoding#3", "read.respond.exact-instants")
def test_a_stored_instant_is_iso_8601(reader):
    expected = datetime(2024, 3, 1, 1, 30, 0, 123, UTC)

    assert parsed(datetime, stored(reader, "seen_at")) == expected


@requirement("read.respond.cell-encoding#3")
@duckdb_dialect
def test_an_interval_keeps_its_months_days_and_seconds_apart(reader, seed):
    @for_all(seed, st.integers(0, 400), st.integers(0, 400), st.integers(0, 10**11))
    def check(months, days, microseconds):
        sql = f"INTERVAL '{months} months {days} days {microseconds} microseconds'"

        assert duration(cell(reader, sql)) == (months, days, Decimal(microseconds) / 10**6)


@requirement("read.respond.cell-encoding#3")
@duckdb_dialect
def test_an_enum_is_its_label_and_a_union_its_member_s_text(reader):
    union = "UNION(whole INTEGER, word VARCHAR)"

    received = cells(reader, ["'shut'::ENUM('open', 'shut')", f"7::{union}", f"'x'::{union}"])

    assert received == ["shut", "7", "x"]


@requirement("read.respond.cell-encoding")
@advisory("upstream code")
@duckdb_dialect
def test_times_and_intervals_have_upstream_s_spelling(reader):
    spellings = {
        "DATE '0987-06-05'": "0987-06-05",
        "TIME '18:30:00'": "18:30:00",
        "TIME '18:30:00.5'": "18:30:00.500000",
        "TIMESTAMP '2024-02-29 18:30:00'": "2024-02-29T18:30:00Z",
        "TIMESTAMP_S '2024-02-29 18:30:00'": "2024-02-29T18:30:00Z",
        "TIMESTAMP_NS '2024-02-29 18:30:00'": "2024-02-29T18:30:00Z",
        "TIMESTAMPTZ '2024-02-29 20:30:00+02'": "2024-02-29T18:30:00Z",
        "INTERVAL '1 year 2 months 3 days 90 seconds'": "P14M3DT90S",
        "INTERVAL '36 hours'": "PT129600S",
        "INTERVAL '1 month'": "P1M",
        "INTERVAL '0 seconds'": "PT0S",
    }

    assert {sql: cell(reader, sql) for sql in spellings} == spellings
    assert cells(reader, spellings) == list(spellings.values())


@requirement("read.respond.cell-encoding")
@advisory("inferred")
@duckdb_dialect
def test_uuid_and_json_values_are_strings(reader):
    uuid = "0b6f6d1e-3c52-4a57-9d0e-5f1c2a7b8c9d"

    assert cells(reader, [f"'{uuid}'::UUID", "'[1,2]'::JSON"]) == [uuid, "[1,2]"]


@requirement("read.respond.exact-instants")
@duckdb_dialect
def test_an_instant_does_not_depend_on_the_server_s_time_zone(worlds, reader):
    sql = (
        "SELECT seen_at, TIMESTAMPTZ '2024-06-30 23:30:00+00', TIMESTAMP '2024-06-30 23:30:00', "
        "TIMESTAMPTZ '2024-06-30 23:30:00', CAST(seen_at AS DATE) FROM samples WHERE id = 1"
    )

    usual = reader.query(sql).rows
    far_west = (
        started_under({"TZ": "Pacific/Honolulu"}, worlds.shared("cells"), reader).query(sql).rows
    )

    assert far_west == usual
    assert parsed(datetime, usual[0][3]) == datetime(2024, 6, 30, 23, 30, tzinfo=UTC)


@requirement("read.respond.exact-instants")
@duckdb_dialect
@pytest.mark.parametrize("day", ["2024-02-29", "1969-12-31"])
def test_nanoseconds_are_kept(reader, day):
    instant = f"TIMESTAMP_NS '{day} 23:59:59.123456789'"

    assert cell(reader, instant) == f"{day}T23:59:59.123456789Z"
    assert cell(reader, f"[{instant}]") == [f"{day}T23:59:59.123456789Z"]


@requirement("read.respond.exact-instants#2")
@duckdb_dialect
@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
def test_infinite_and_distant_dates_stay_distinct(reader, kind):
    values = [
        "-infinity",
        "0044-03-15 (BC)",
        "0001-01-01",
        "0044-03-15",
        "9999-12-31 23:59:59.999999",
        "12024-02-29",
        "infinity",
    ]

    received = [cell(reader, f"'{value}'::{kind}") for value in values]

    assert [value for value in received if not isinstance(value, str)] == []
    assert len(set(received)) == len(values)


@requirement("read.respond.bytes-and-vectors")
def test_stored_bytes_are_padded_base64(reader):
    assert stored(reader, "payload") == "AP/+gA=="


@requirement("read.respond.bytes-and-vectors")
@duckdb_dialect
def test_any_bytes_come_back_whole(reader, seed):
    @for_all(seed, several(st.binary(max_size=80)))
    def check(values):
        received = cells(reader, [f"from_hex('{value.hex()}')" for value in values])

        assert received == [base64.b64encode(value).decode() for value in values]


@requirement("read.respond.bytes-and-vectors")
def test_a_stored_vector_is_an_array_of_numbers(reader):
    assert stored(reader, "vector") == [0.5, -2.0, 0.25]


@requirement("read.respond.bytes-and-vectors")
@duckdb_dialect
def test_a_vector_s_members_are_encoded_as_float_cells(reader):
    members = ["'nan'::FLOAT", "'-inf'::FLOAT", "0.5::FLOAT"]

    assert cell(reader, f"[{', '.join(members)}]::FLOAT[3]") == cells(reader, members)


@requirement("read.respond.nested-values#1,2")
def test_stored_lists_structs_and_maps_are_arrays_and_objects(reader):
    one, largest, people = cells(
        reader, [f"CAST({number} AS BIGINT)" for number in (1, 2**63 - 1, 77000)]
    )

    assert stored(reader, "counts") == [one, None, largest]
    assert stored(reader, "place") == {"town": "Tromsø", "people": people}
    assert stored(reader, "scores") == {"depth": 1.5, "reach": None}


@requirement("read.respond.nested-values#2")
@duckdb_dialect
@pytest.mark.parametrize(
    "member",
    [
        "7::BIGINT",
        "'inf'::DOUBLE",
        "1.50::DECIMAL(20, 2)",
        r"'\xFF'::BLOB",
        "DATE '2024-02-29'",
        "TIMESTAMPTZ '2024-02-29 18:30:00+00'",
        "INTERVAL '1 month'",
        "NULL::INTEGER",
    ],
)
def test_a_member_at_any_depth_is_encoded_as_it_would_be_alone(reader, member):
    alone = cell(reader, member)

    nested = cell(reader, f"[{{'a b': MAP {{'k': [{member}]}}, 'z': {member}}}, NULL]")

    assert nested == exactly([{"a b": {"k": [alone]}, "z": alone}, None])


@requirement("read.respond.nested-values")
@duckdb_dialect
def test_a_map_s_keys_become_text_and_empty_containers_keep_their_kind(reader):
    received = cells(
        reader,
        [
            "MAP {3: true, -1: false}",
            "MAP {DATE '2024-02-29': 1}",
            "MAP {'key': [1], 'value': [2]}",
            "MAP {}::MAP(VARCHAR, INTEGER)",
            "[]::INTEGER[]",
        ],
    )

    assert received == exactly(
        [{"3": True, "-1": False}, {"2024-02-29": 1}, {"key": [1], "value": [2]}, {}, []]
    )


@requirement("read.respond.wide-number-shape#1,2")
def test_the_type_and_not_the_value_chooses_between_number_and_string(reader):
    kinds = [
        "SMALLINT",
        "INTEGER",
        "DOUBLE PRECISION",
        "DECIMAL(15, 0)",
        "BIGINT",
        "DECIMAL(16, 0)",
    ]

    received = cells(reader, [f"CAST(7 AS {kind})" for kind in kinds])

    assert received == [7, 7, 7, 7, "7", "7"]


@requirement("read.respond.wide-number-shape")
def test_a_count_and_a_stored_64_bit_integer_are_strings(reader):
    assert reader.query("SELECT count(*) FROM samples").cell == "2"
    assert stored(reader, "wide") == "9007199254740993"
    assert stored(reader, "narrow") == -2147483648


@requirement("read.respond.wide-number-shape#2")
@duckdb_dialect
def test_every_integer_type_is_exact_at_both_ends(reader):
    widths = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}
    for kind, bits in widths.items():
        ends = {-(2 ** (bits - 1)): kind, 2 ** (bits - 1) - 1: kind, 2**bits - 1: f"U{kind}"}

        received = cells(reader, [f"'{value}'::{name}" for value, name in ends.items()])

        assert received == [value if bits <= 32 else str(value) for value in ends]


@requirement("read.respond.wide-number-shape")
def test_any_finite_double_comes_back_as_the_same_number(reader, seed):
    @for_all(seed, several(st.floats(allow_nan=False, allow_infinity=False)))
    def check(values):
        received = cells(reader, [f"CAST('{value!r}' AS DOUBLE PRECISION)" for value in values])

        # A writer may spell a large double as an integer, which Python would then read exactly.
        assert [float(n) if type(n) is int else n for n in received] == values


@requirement("read.respond.wide-number-shape#2")
def test_any_decimal_keeps_every_digit(reader, seed):
    @for_all(seed, st.data(), st.integers(1, 38), examples=25)
    def check(data, precision):
        scale = data.draw(st.integers(0, precision))
        digits = data.draw(st.integers(1 - 10**precision, 10**precision - 1))
        value = Decimal(f"{digits}e-{scale}")

        received = cell(reader, f"CAST('{value:f}' AS DECIMAL({precision}, {scale}))")

        if precision <= 15:
            assert received == float(value)
        else:
            assert re.fullmatch(r"'-?\d*\.?\d+'", repr(received))
            assert Decimal(received) == value


@requirement("read.respond.wide-number-shape")
@advisory("upstream code")
def test_a_wide_decimal_shows_its_whole_scale_and_a_float_is_widened(reader):
    received = cells(
        reader,
        ["CAST(4.25 AS DECIMAL(18, 4))", "CAST(0 AS DECIMAL(30, 9))", "CAST(0.1 AS REAL)"],
    )

    assert received == ["4.2500", "0.000000000", 0.10000000149011612]


def assert_alike_on_every_tool(caller, *columns):
    def chosen(answer):
        rows = sorted(answer.records, key=lambda row: row["id"])
        return [[row[column] for column in columns] for row in rows]

    queried = chosen(caller.query("SELECT * FROM samples"))

    assert chosen(caller.call("all_samples")) == exactly(queried)
    assert chosen(caller.call("context.execute_query", id="all_samples")) == exactly(queried)
    assert chosen(caller.call("context.file", path=listed_path(caller, "samples"))) == exactly(
        queried
    )


@requirement("read.respond.cell-encoding#1,3")
def test_templates_and_previews_encode_nulls_and_instants_as_a_query_does(reader):
    assert_alike_on_every_tool(reader, "flag", "label", "seen_at")


@requirement("read.respond.bytes-and-vectors")
def test_templates_and_previews_encode_bytes_and_vectors_as_a_query_does(reader):
    assert_alike_on_every_tool(reader, "payload", "vector")


@requirement("read.respond.nested-values#1,2")
def test_templates_and_previews_encode_nested_values_as_a_query_does(reader):
    assert_alike_on_every_tool(reader, "counts", "place", "scores")


@requirement("read.respond.wide-number-shape#1,2")
def test_templates_and_previews_encode_numbers_as_a_query_does(reader):
    assert_alike_on_every_tool(reader, "narrow", "wide", "ratio")
