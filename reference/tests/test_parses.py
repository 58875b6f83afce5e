"""A reused parse says of a text what the text's own parse would."""

import pytest
from contextful_ref.read.engine import UnconfinedEngine
from contextful_ref.read.parses import Parses
from hypothesis import given, settings
from hypothesis import strategies as st

SHAPES = [
    "SELECT {n} FROM t WHERE a = {s} AND b IN ({n}, -{n}) LIMIT {n}",
    "FROM {s}",
    'SELECT * FROM "t{n}", {s}.{s} WHERE x{n} = {n}.{n}',
    "SELECT {s} {s}, {s}\n{s}, {s}{s}",
    "SELECT 1 AS {s}, CAST({s} AS DECIMAL({n})), INTERVAL {n} DAY, DATE {s}",
    "SELECT E{s}, x{s}, U&{s}, ${n}, #{n} FROM t",
    "SELECT {s} -- {s}\n FROM t /* {s} */",
    "SELECT $${s}$$, {s} FROM t",
    "WITH {s} AS (SELECT {n}) FROM {s}",
    "SELECT {s}.lower(), {s}({n}), extract({s} FROM d) FROM t USING SAMPLE {n}",
]
TEXT = st.sampled_from(
    ["a", "", "t", "'", "''", "\\", "$$", '"', "*/", "\n", ") FROM u --", "é", "7"]
)
NUMBER = st.sampled_from(["0", "7", "007", "2147483648", "9" * 18, "9" * 40])


@pytest.fixture(scope="module")
def parse():
    return UnconfinedEngine().connect().parse


def judged(outline):
    members = ("references", "table_functions", "functions", "placeholders", "non_reading")
    return [outline.text, len(outline.statements), *(getattr(outline, name) for name in members)]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(SHAPES), st.data())
def test_what_the_guard_is_told_does_not_depend_on_earlier_texts(parse, shape, data):
    parses = Parses(parse)
    for _ in range(3):
        text = shape
        while "{s}" in text or "{n}" in text:
            text = text.replace("{s}", f"'{data.draw(TEXT)}'", 1).replace(
                "{n}", data.draw(NUMBER), 1
            )

        # A text that does not parse is refused when it runs, if not before.
        assert judged(parses.get(text)) == judged(own := parse(text)) or own.error


def test_a_parse_is_reused_only_where_constants_alone_differ(parse):
    parsed = []
    parses = Parses(lambda text: parsed.append(text) or parse(text))

    parses.get("SELECT 1 FROM t WHERE tenant = 'a'")
    reused = parses.get("SELECT 22 FROM t WHERE tenant = 'other'")
    parses.get("FROM 't'")
    other = parses.get("FROM 'u'")

    assert reused.constant(reused.statements[0]["where_clause"]["right"]) == "other"
    assert [str(each) for each in other.references] == ["u"]
    assert len(parsed) == 3
