"""read.guard: typed values, as parameters of a query and as arguments of a template."""

import pytest

from contextful_suite import advisory, duckdb_dialect, requirement, shared_caller

clerk = shared_caller("template-binding", "clerk")

FITTING = {
    "string": "Lyon",
    "integer": 2,
    "float": 1.75,
    "boolean": True,
    "timestamp": "2023-03-01T10:30:00+01:00",
}
MISFITS = [
    *(("string", value) for value in (2, 0.5, True, ["Lyon"], None)),
    *(("integer", value) for value in ("2", 2.5, True, False, [2], None)),
    *(("float", value) for value in ("1.75", True, None)),
    *(("boolean", value) for value in ("true", 1, 0, "", None)),
    *(
        ("timestamp", value)
        for value in ("", "yesterday", "2023-02-30T10:00:00Z", 1677664800, None)
    ),
]
JUST_AFTER_THREE = "1970-01-01 03:00:00.000125+00"
FINER_MISFITS = [
    ("integer", 2.0),
    ("integer", 2**63),
    ("timestamp", "2023-03-01"),
    ("timestamp", "2023-03-01T09:30:00"),
]


def typed(kind, value):
    return {"type": kind, "value": value}


def strings(*names):
    return {name: typed("string", f"value {name}") for name in names}


@requirement("read.guard.query-binding")
def test_named_placeholders_take_their_values_by_name(analyst):
    answer = analyst.query("SELECT $b, $a, $b", parameters=strings("a", "b"))

    assert answer.rows == [["value b", "value a", "value b"]]
    for names in (["a", "a1", "a_1"], ["Town", "limit", "sql"], ["1"]):
        sql = f"SELECT ${', $'.join(names * 2)}"

        assert analyst.query(sql, parameters=strings(*names)).rows == [
            [f"value {name}" for name in names * 2]
        ]


@requirement("read.guard.query-binding")
def test_numbered_placeholders_take_their_values_by_number(analyst):
    numbers = [str(number) for number in range(11, 0, -1)]

    answer = analyst.query(f"SELECT ${', $'.join(numbers)}", parameters=strings(*sorted(numbers)))

    assert answer.rows == [[f"value {number}" for number in numbers]]


@requirement("read.guard.query-binding")
@pytest.mark.parametrize(
    ("kind", "value", "condition"),
    [
        ("string", "x' OR '1'='1", "$v = 'x'' OR ''1''=''1'"),
        ("integer", 2**53 + 1, "$v - 9007199254740992 = 1"),
        ("integer", -(2**63), "$v + 1 = -9223372036854775807"),
        ("float", 0.25, "$v * 4 = 1"),
        ("float", 3, "$v / 2 = 1.5"),
        ("boolean", False, "NOT $v"),
        ("string", "", "$v = ''"),
        ("string", "$v ? \\", "length($v) = 6"),
        ("string", " 007 é\n", "$v = ' 007 é\n'"),
        ("string", "2023-03-01T10:30:00+01:00", "length($v) = 25"),
        ("float", -0.1, "$v = CAST('-0.1' AS DOUBLE PRECISION)"),
        ("float", 16777217, "$v - 16777216 = 1"),
        ("timestamp", "1969-12-31T23:30:00.000125-03:30", f"$v = TIMESTAMPTZ '{JUST_AFTER_THREE}'"),
        ("integer", 0, "$v = 0"),
        ("float", 0.0, "$v = 0"),
        ("integer", 2**63 - 1, "$v - 1 = 9223372036854775806"),
        ("integer", 2, "EXISTS (WITH two AS (SELECT 1 WHERE $v = 2) SELECT * FROM two)"),
        ("timestamp", "2023-03-01T10:30:00+01:00", "$v = TIMESTAMPTZ '2023-03-01 09:30:00+00'"),
    ],
)
def test_a_value_of_each_type_arrives_unchanged(analyst, kind, value, condition):
    answer = analyst.query(f"SELECT 'held' WHERE {condition}", parameters={"v": typed(kind, value)})

    assert answer.rows == [["held"]]


@requirement("read.guard.query-binding#1,2")
@pytest.mark.parametrize(
    ("sql", "names"),
    [
        ("SELECT ?", []),
        ("SELECT ?", ["1"]),
        ("SELECT $1, ?", ["1", "2"]),
        ("SELECT $a", []),
        ("SELECT $a, $b", ["a"]),
        ("SELECT $a", ["a", "b"]),
        ("SELECT '$a'", ["a"]),
        ("SELECT 1", ["a"]),
        ("SELECT $ab", ["a"]),
        ("SELECT $a WHERE EXISTS (SELECT $b)", ["a"]),
        ("SELECT $1, $3", ["1", "3"]),
        ("SELECT $2", ["2"]),
        ("SELECT $1, $2, $4", ["1", "2", "4"]),
        ("SELECT $1, $3", ["1", "2", "3"]),
        ("SELECT $1", ["1", "2"]),
        ("SELECT 'é雪', ?", ["1"]),
        ("SELECT 'why?' WHERE EXISTS (SELECT ?)", ["1"]),
        ("SELECT 1 LIMIT $a", []),
    ],
)
def test_placeholders_and_parameters_must_match_exactly(analyst, sql, names):
    admitted = analyst.query("SELECT $1, $2", parameters=strings("1", "2"))
    refusal = analyst.refusal(sql, parameters=strings(*names))

    assert admitted.rows == [["value 1", "value 2"]]
    assert refusal.identifier == "QueryParameterRejected"


def assert_parameter_rejected(caller, parameter, twin):
    sql = "SELECT 'held' WHERE $v IS NOT NULL"

    assert caller.query(sql, parameters={"v": twin}).cell == "held"
    assert caller.refusal(sql, parameters={"v": parameter}).identifier == "QueryParameterRejected"
    among_others = caller.refusal(
        "SELECT $1, $2, $3", parameters=strings(*"123") | {"2": parameter}
    )
    assert among_others.identifier == "QueryParameterRejected"


@requirement("read.guard.query-binding#1,2")
@pytest.mark.parametrize(("kind", "value"), MISFITS)
def test_a_parameter_is_never_coerced(analyst, kind, value):
    assert_parameter_rejected(analyst, typed(kind, value), typed(kind, FITTING[kind]))


@requirement("read.guard.query-binding#2")
@pytest.mark.parametrize(
    "parameter",
    [{"value": "Lyon"}, typed("text", "Lyon"), typed("", "Lyon"), typed("strings", "Lyon")],
)
def test_a_parameter_needs_a_known_type(analyst, parameter):
    assert_parameter_rejected(analyst, parameter, typed("string", "Lyon"))


@requirement("read.guard.query-binding")
@advisory("upstream code")
@pytest.mark.parametrize(
    "parameter",
    [
        *(typed(kind, value) for kind, value in FINER_MISFITS),
        "Lyon",
        {"type": "string"},
        typed(["string"], "Lyon"),
        {**typed("string", "Lyon"), "format": "city"},
    ],
)
def test_a_parameter_is_read_strictly(analyst, parameter):
    assert_parameter_rejected(analyst, parameter, typed("string", "Lyon"))


@requirement("read.guard.query-binding")
@advisory("upstream code")
def test_a_question_mark_in_a_literal_or_comment_is_no_placeholder(analyst):
    answer = analyst.query("SELECT 'why?' AS \"?\", $a -- or $b?", parameters=strings("a"))

    assert answer.rows == [["why?", "value a"]]


@requirement("read.guard.query-binding")
@advisory("upstream code")
def test_a_rejected_parameter_is_named_once_the_relations_have_passed(analyst):
    granted = analyst.refusal("SELECT id FROM documents WHERE id = $wanted")
    ungranted = analyst.refusal("SELECT id FROM payroll WHERE id = $wanted")

    assert "`wanted`" in granted.message
    assert ungranted.identifier == "EnforceUnknownRelation"


@requirement("read.guard.query-binding")
@advisory("upstream code")
@duckdb_dialect
def test_a_small_integer_binds_as_bigint(analyst):
    answer = analyst.query("SELECT typeof($v)", parameters={"v": typed("integer", 1)})

    assert answer.cell == "BIGINT"


PARAMETER_OF_TYPE = {
    "string": "origin",
    "integer": "items",
    "float": "weight",
    "boolean": "fragile",
    "timestamp": "since",
}
EVERY_TYPE = {PARAMETER_OF_TYPE[kind]: value for kind, value in FITTING.items()}


def through_both_tools(call, template, arguments):
    """A template answers to `context.execute_query` and to a tool of its own."""
    return [
        call("context.execute_query", id=template, arguments=arguments),
        call(template, **arguments),
    ]


def assert_arguments_rejected(caller, arguments):
    for answer in through_both_tools(caller.call, "every_type", EVERY_TYPE):
        assert answer.rows == [["northbound"]]
    for refusal in through_both_tools(caller.call_refusal, "every_type", arguments):
        assert refusal.identifier == "TemplateArgumentRejected"


@requirement("read.guard.template-binding#2")
@pytest.mark.parametrize(
    ("template", "arguments"),
    [
        ("by_name", {"to": "Ghent", "from_city": "Lyon"}),
        ("by_number", {"to": "Ghent", "from_city": "Lyon"}),
        ("by_position", {"after_it": "Ghent", "to_be_first": "Lyon"}),
    ],
)
def test_each_placeholder_style_follows_the_declaration(clerk, template, arguments):
    for answer in through_both_tools(clerk.call, template, arguments):
        assert answer.rows == [["northbound"]]


@requirement("read.guard.template-binding#2")
@pytest.mark.parametrize("template", ["eleven_by_number", "eleven_by_position"])
def test_the_tenth_placeholder_follows_the_ninth(worlds, template):
    caller = worlds.shared("template-binding").credential(tables=["parcels"], templates=["*"])

    for word in ("first", "second"):
        arguments = {name: f"{word} {name}" for name in sorted("qwertyuiopa")}
        for answer in through_both_tools(caller.call, template, arguments):
            assert answer.rows == [[f"{word} {name}" for name in "qwertyuiopa"]]


@requirement("read.guard.template-binding")
def test_a_template_argument_stays_a_value(clerk):
    arguments = {"from_city": "Lyon' OR '1'='1", "to": "Ghent' OR '1'='1"}

    for answer in through_both_tools(clerk.call, "by_name", arguments):
        assert answer.rows == []


@requirement("read.guard.template-binding")
@pytest.mark.parametrize("missing", EVERY_TYPE)
def test_a_missing_template_argument_is_rejected(clerk, missing):
    assert_arguments_rejected(clerk, {k: v for k, v in EVERY_TYPE.items() if k != missing})


@requirement("read.guard.template-binding")
def test_an_undeclared_template_argument_is_rejected(clerk):
    assert_arguments_rejected(clerk, {**EVERY_TYPE, "colour": "brown"})
    for refusal in [
        *through_both_tools(clerk.call_refusal, "on_duty", {"colour": "brown"}),
        *through_both_tools(clerk.call_refusal, "on_duty", {"colour": False}),
        *through_both_tools(clerk.call_refusal, "every_type", {**EVERY_TYPE, "Origin": "Lyon"}),
        *through_both_tools(clerk.call_refusal, "by_number", {"1": "Lyon", "2": "Ghent"}),
        clerk.call_refusal("context.execute_query", id="on_duty", arguments={"limit": 1}),
        clerk.call_refusal("context.execute_query", id="every_type"),
    ]:
        assert refusal.identifier == "TemplateArgumentRejected"


@requirement("read.guard.template-binding")
def test_an_empty_zero_or_false_template_argument_is_not_missing(worlds):
    visitor = worlds.shared("library").caller("visitor")
    arguments = {"word": "", "whole": 0, "part": 0, "flag": False, "moment": "1970-01-01T00:00:00Z"}

    for answer in through_both_tools(visitor.call, "every_type", arguments):
        word, whole, part, flag, _ = answer.rows[0]
        assert (word, str(whole), part, flag) == ("", "0", 0, False)


@requirement("read.guard.template-binding")
@pytest.mark.parametrize(("kind", "value"), MISFITS)
def test_a_template_argument_is_never_coerced(clerk, kind, value):
    assert_arguments_rejected(clerk, {**EVERY_TYPE, PARAMETER_OF_TYPE[kind]: value})


@requirement("read.guard.template-binding")
@advisory("upstream code")
@pytest.mark.parametrize(("kind", "value"), FINER_MISFITS)
def test_a_template_argument_is_read_strictly(clerk, kind, value):
    assert_arguments_rejected(clerk, {**EVERY_TYPE, PARAMETER_OF_TYPE[kind]: value})


@requirement("read.guard.statement-provenance")
@advisory("upstream code")
def test_a_template_reads_a_table_that_its_caller_still_cannot_name(worlds, clerk):
    answer = clerk.call("context.execute_query", id="on_duty")
    refusal = clerk.refusal("SELECT courier FROM couriers")

    assert answer.cell == worlds.shared("template-binding").values["courier"]
    assert refusal.identifier == "EnforceUnknownRelation"


@requirement("read.guard.catalogue-statements")
@duckdb_dialect
@pytest.mark.parametrize("sql", ["SHOW TABLES", "SELECT * FROM (SHOW ALL TABLES)"])
def test_a_table_that_a_template_has_read_stays_out_of_the_catalogue(clerk, sql):
    clerk.attempt("context.execute_query", id="on_duty")

    assert "courier" not in clerk.attempt("context.query", sql=sql).text


@requirement("read.guard.catalogue-statements")
@duckdb_dialect
@pytest.mark.parametrize("verb", ["SHOW", "DESCRIBE", "SUMMARIZE"])
def test_a_table_that_a_template_has_read_is_not_described(clerk, verb):
    clerk.call("on_duty")

    for sql in (f"{verb} couriers", f"SELECT * FROM ({verb} couriers)"):
        assert getattr(clerk.attempt("context.query", sql=sql), "rows", []) == []
