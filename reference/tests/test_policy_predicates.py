"""Row predicates where the grammar ends: limits, odd text, and rows on which one fails."""

import pytest
from contextful_ref.base.declarations import convert
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.types import INT64, Column
from contextful_ref.manifest import policy_rules
from contextful_ref.manifest.blocks import Table
from contextful_ref.policy.predicates import MAX_BYTES, MAX_NESTING, parse_predicate
from contextful_ref.read.engine import UnconfinedEngine

ROWS = "(VALUES (1, '7'), (2, 'secret'), (3, NULL), (4, 'a' || chr(0))) AS t(id, \"a\"\"b\")"


@pytest.fixture(scope="module")
def admitted():
    connection = UnconfinedEngine().connect()

    def ids(text, **members):
        condition = parse_predicate(text).sql(members)
        connection.register("t", f"SELECT * FROM {ROWS} WHERE {condition}")
        return [row[0] for row in connection.fetch("SELECT id FROM t ORDER BY id").rows]

    return ids


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"a""b" = 7', [1]),
        ('NOT "a""b" = 7', []),
        ('"a""b" NOT IN (8, 9)', [1]),
        ("id <> 'seven'", []),
    ],
)
def test_a_row_on_which_a_predicate_fails_is_hidden_without_an_error(admitted, text, expected):
    assert admitted(text) == expected


def test_a_predicate_that_fits_no_row_fails_without_quoting_one(admitted):
    with pytest.raises(ContextfulError, match="Binder") as raised:
        admitted('"a""b" > 7')

    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("members", "expected"), [({"task": "2"}, [1, 2]), ({"task": "two"}, []), ({}, [])]
)
def test_a_member_compares_with_a_number_if_it_is_one(admitted, members, expected):
    assert admitted("id <= subject.task", **members) == expected


@pytest.mark.parametrize("function", ["length", "lower", "trim", "upper", "coalesce"])
def test_a_function_of_an_absent_member_is_null(admitted, function):
    assert admitted(f"NOT {function}(subject.task) = '1'") == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id > -1.5 aNd\r\n\tID in (1,3)", [1, 3]),
        ("id < " + "9" * 60, [1, 2, 3, 4]),
        ('"a""b" = \'a\0\'', [4]),
        ("\"a\"\"b\" <> 'subject.task' AND '--' = '--'", [1, 2, 4]),
        ("id=1" + " OR id=2" * ((MAX_BYTES - 4) // 8), [1, 2]),
    ],
    ids=["spacing", "huge number", "NUL", "SQL in a string", "longest chain"],
)
def test_an_oddly_written_but_valid_predicate_admits_its_rows(admitted, text, expected):
    assert admitted(text) == expected


@pytest.mark.parametrize(
    "nested",
    [
        lambda depth: "(" * depth + "id = 1" + ")" * depth,
        lambda depth: "NOT " * depth + "id = 1",
        lambda depth: "coalesce(" * depth + "id" + ")" * depth + " = 1",
    ],
    ids=["parentheses", "negations", "calls"],
)
def test_a_predicate_s_nesting_is_limited(admitted, nested):
    assert admitted(nested(MAX_NESTING)) == [1]
    for depth in (MAX_NESTING + 1, 400):
        with pytest.raises(Refusal, match="deep at most"):
            parse_predicate(nested(depth))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "id",
        "id = NULL",
        "id = 1; SELECT 1",
        "id = 1 -- note",
        "id = 1 /* note */",
        "id = 'open",
        '"" = 1',
        "t.id = 1",
        "id::TEXT = '1'",
        "id = $1",
        "id = 1 = true",
        "id IN ()",
        "id IN (id)",
        "id LIKE 1",
        "id IS TRUE",
        "subject.task IS NULL",
        "lower(id, id) = 'a'",
    ],
)
def test_text_outside_the_predicate_grammar_is_refused(text):
    with pytest.raises(Refusal, match="EnforcePredicateOutsideGrammar"):
        parse_predicate(text)


@pytest.mark.parametrize(
    "policy",
    [
        {"rows": {"predicate": "ownr = 1"}},
        {"rows": {"predicate": "true", "exception": [{"when": "false", "predicate": "ownr = 1"}]}},
        {"zone": {"allow": ["*"], "column": "ownr"}},
    ],
)
def test_a_policy_that_names_an_absent_column_is_refused(policy):
    table = convert({"name": "t", "policy": policy}, Table, "test")

    policy_rules.check_landed(table, (Column("OWNR", INT64),))
    with pytest.raises(ContextfulError, match="absent column, `ownr`"):
        policy_rules.check_landed(table, (Column("owner", INT64),))
