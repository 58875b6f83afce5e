"""Each source of a row or byte ceiling, on each route by which a table's rows are read."""

from functools import partial

import pytest

from contextful_suite import Answer, EitherCase, advisory, needs, requirement
from contextful_suite.checks.indexed import computed_world
from contextful_suite.checks.payloads import compact_size, leaves, listed_path

ROWS, FEW, LIGHT, TINY = 8, 3, 4500, 60
LIMITS = {
    "a_free": {},
    "few": {"max_rows": FEW},
    "light": {"max_response_bytes": LIGHT},
    "tiny": {"max_response_bytes": TINY},
    # Its name sorts last, as that of `a_free` sorts first.
    "z_loose": {"max_rows": 50, "max_response_bytes": 90_000, "max_duration_ms": 600_000},
}
UNLANDED = {"quiet_rows": LIMITS["few"], "quiet_bytes": LIMITS["light"]}
ALONE = "SELECT n, padding FROM {} ORDER BY n"
BESIDE = "SELECT n, t.padding FROM z_loose JOIN {} t USING (n) JOIN a_free USING (n) ORDER BY n"
WITHIN = "SELECT n, padding FROM a_free WHERE EXISTS (SELECT 1 FROM {}) ORDER BY n"
STATEMENTS = [
    ALONE,
    BESIDE,
    WITHIN,
    "WITH t AS (SELECT * FROM {}) SELECT n, padding FROM z_loose UNION SELECT n, padding FROM t",
    "SELECT n, padding, INTERVAL '1' MONTH FROM {} ORDER BY n;",
]
BESIDE_UNLANDED = "SELECT n, padding FROM a_free WHERE NOT EXISTS (SELECT 1 FROM {})".format
NO_TABLE = f"SELECT n, repeat('x', 900) FROM (VALUES {', '.join(['(1)'] * ROWS)}) AS t (n)"


def metered_world():
    rows = [{"n": n, "padding": "雪" * 300} for n in range(1, ROWS + 1)]
    return {
        "tables": {
            name: {"columns": {"n": "int32"}, **({"policy": {"limits": limits}} if limits else {})}
            for name, limits in (LIMITS | UNLANDED).items()
        },
        "declarations": {
            "query_templates": [
                *({"id": f"all_{name}", "sql": ALONE.format(name)} for name in LIMITS),
                *({"id": f"join_{n}", "sql": BESIDE.format(n), "max_rows": 40} for n in LIMITS),
                *({"id": f"within_{name}", "sql": WITHIN.format(name)} for name in LIMITS),
                {"id": "capped_few", "sql": ALONE.format("few"), "max_rows": FEW},
                {"id": "capped_free", "sql": ALONE.format("a_free"), "max_rows": FEW},
            ]
        },
        "steps": [{"land": {"table": name, "rows": rows}} for name in LIMITS],
    }


metered = computed_world("metered", metered_world)


def holder(world, tables=("*",), **ceilings):
    return world.credential(tables=list(tables), templates=["*"], **ceilings)


def routes(world, table, grant, request):
    """Each way to ask for all the rows of a table: a caller's `attempt`, ready to be called."""
    caller, stranger = holder(world, **grant), holder(world, ["nothing"], **grant)
    least = {"least": {"type": "integer", "value": 0}}
    calls = [
        *((caller, "context.query", {"sql": sql.format(table)}) for sql in STATEMENTS),
        (
            EitherCase(caller, table),
            "context.query",
            {"sql": ALONE.format(table.upper()), "internals": True},
        ),
        (
            caller,
            "context.query",
            {"sql": f"SELECT n, padding FROM {table} WHERE n > $least", "parameters": least},
        ),
        (caller, "context.file", {"path": listed_path(holder(world), table)}),
        (caller, "context.execute_query", {"id": f"all_{table}"}),
        (stranger, "context.execute_query", {"id": f"join_{table}"}),
    ]
    # A template's own tool need not take `limit`.
    if "limit" not in request:
        calls += [(caller, f"join_{table}", {}), (stranger, f"within_{table}", {})]
    return [partial(who.attempt, tool, **own, **request) for who, tool, own in calls]


def answers(world, table, grant, request):
    for route in routes(world, table, grant, request):
        answer = route()
        assert isinstance(answer, Answer), (route.args, route.keywords)
        yield answer, (route.args, route.keywords)


def each_source(member, argument, table, ceiling, looser):
    """The ceiling from one source, with looser ones from the others."""
    return pytest.mark.parametrize(
        ("source", "table", "grant", "asked"),
        [
            ("grant", "a_free", {member: ceiling}, {}),
            ("table", table, {}, {}),
            ("table", table, {member: looser}, {argument: looser}),
            ("request", "z_loose", {member: looser}, {argument: ceiling}),
        ],
        ids=["grant", "table", "table-among-looser", "request"],
    )


row_sources = each_source("max_rows", "limit", "few", FEW, 7)
byte_sources = each_source("max_response_bytes", "max_response_bytes", "light", LIGHT, 80_000)


def cause(answer):
    block = answer["contextful.truncation"]
    return answer.truncated, block.get("by"), block.get("ceiling"), block.get("source")


def assert_within(reply, ceiling, route):
    if isinstance(reply, Answer):
        assert compact_size(reply.payload) <= ceiling, route
    else:
        assert reply.identifier == "ReadResponseTooLarge", route


@requirement("read.respond.row-ceiling", "authority.grant.row-ceiling")
@row_sources
def test_each_row_ceiling_holds_on_each_route(metered, source, table, grant, asked):
    for answer, route in answers(metered, table, grant, asked):
        assert len(answer.rows) == FEW, route


@requirement("read.respond.truncation-cause")
@row_sources
def test_each_cut_by_rows_is_explained_on_each_route(metered, source, table, grant, asked):
    for answer, route in answers(metered, table, grant, asked):
        assert cause(answer) == (True, "rows", FEW, source), route


@requirement("read.respond.byte-ceiling", "authority.grant.byte-ceiling")
@byte_sources
def test_each_byte_ceiling_holds_on_each_route(metered, source, table, grant, asked):
    for answer, route in answers(metered, table, grant, asked):
        assert answer.rows != [], route
        assert_within(answer, LIGHT, route)


@requirement("read.respond.truncation-cause")
@byte_sources
def test_each_cut_by_bytes_is_explained_on_each_route(metered, source, table, grant, asked):
    # The row ceiling would cut too, but later.
    for answer, route in answers(metered, table, grant, asked | {"limit": ROWS - 1}):
        assert cause(answer) == (True, "bytes", LIGHT, source), route


@requirement("read.respond.truncation-is-exact#1,2", "read.respond.truncation-cause#2")
@pytest.mark.parametrize("limit", [ROWS - 1, ROWS])
def test_only_a_further_row_is_a_cut_on_each_route(metered, limit):
    for answer, route in answers(metered, "z_loose", {}, {"limit": limit}):
        assert answer.truncated is (limit < ROWS), route
        assert ("contextful.truncation" in answer) is (limit < ROWS), route


@requirement("read.respond.truncation-tie#2")
def test_each_pair_of_equal_ceilings_is_attributed_to_the_earlier_source(metered):
    free, rationed = holder(metered), holder(metered, max_rows=FEW)
    frugal = holder(metered, max_response_bytes=LIGHT)
    few, plain = (listed_path(free, table) for table in ("few", "a_free"))
    product = "SELECT a.n FROM a_free a, a_free b, a_free c, a_free d, a_free e"

    for answer, source in (
        (rationed.call("capped_free"), "grant"),
        (rationed.call("capped_few"), "grant"),
        (rationed.call("context.file", path=plain, limit=FEW), "grant"),
        (frugal.call("all_a_free", max_response_bytes=LIGHT), "grant"),
        (free.call("capped_few"), "table"),
        (free.call("context.file", path=few, limit=FEW), "table"),
        (free.query(product, limit=10000), "request"),
    ):
        assert cause(answer)[3] == source


@requirement("read.respond.row-ceiling", "read.respond.byte-ceiling")
def test_a_ceiling_holds_with_no_landed_table_behind_it(metered):
    free = holder(metered)

    assert len(free.query(BESIDE_UNLANDED("quiet_rows")).rows) == FEW
    assert len(free.query(NO_TABLE, limit=FEW).rows) == FEW
    assert_within(free.query(BESIDE_UNLANDED("quiet_bytes")), LIGHT, "unlanded")


@requirement("read.respond.row-ceiling", "read.respond.byte-ceiling")
@advisory("this project")
def test_a_grants_ceiling_holds_for_a_statement_that_names_no_table(metered):
    assert len(holder(metered, max_rows=FEW).query(NO_TABLE).rows) == FEW
    assert_within(holder(metered, max_response_bytes=LIGHT).query(NO_TABLE), LIGHT, "no table")


@requirement("authority.grant.row-ceiling", "authority.grant.byte-ceiling")
@needs("policy")
def test_the_ceilings_of_a_second_grant_hold_for_its_table(metered):
    others = {"tables": ["a_free"], "max_rows": 7}
    for ceiling, most in (({"max_rows": FEW}, FEW), ({"max_response_bytes": LIGHT}, 4)):
        second = {"tables": ["z_loose"], "templates": ["all_z_loose"], **ceiling}
        caller = metered.credential(grants=[others, second])

        for answer in (caller.query(BESIDE.format("a_free")), caller.call("all_z_loose")):
            assert 0 < len(answer.rows) <= most


def tiny_sources(world):
    """A caller, a table and arguments that each leave no room for one row."""
    return [
        (holder(world), "tiny", {}),
        (holder(world), "tiny", {"max_response_bytes": 80_000}),
        (holder(world, max_response_bytes=TINY), "z_loose", {}),
        (holder(world), "z_loose", {"max_response_bytes": TINY}),
    ]


@requirement("read.respond.byte-ceiling#2")
def test_a_table_s_ceiling_below_one_row_refuses_each_route(metered):
    for route in routes(metered, "tiny", {}, {}):
        assert getattr(route(), "identifier", None) == "ReadResponseTooLarge", route.keywords


@requirement(
    "read.respond.byte-ceiling#1,2",
    "authority.grant.byte-ceiling",
    "read.register.advertised-is-enforced",
)
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("context.describe", lambda table: {"table": table}),
        pytest.param(
            "context.reference",
            lambda table: {"table": table, "run": "r1", "seq": 0},
            marks=needs("time"),
        ),
        pytest.param(
            "corpus.retrieve",
            lambda table: {"query": "", "tables": ["a_free", table]},
            marks=needs("retrieval"),
        ),
    ],
    ids=["describe", "reference", "retrieve"],
)
def test_each_byte_ceiling_holds_on_describe_reference_and_retrieve(metered, tool, arguments):
    holder(metered).call(tool, **arguments("z_loose"))

    for caller, table, asked in tiny_sources(metered):
        assert_within(caller.attempt(tool, **arguments(table), **asked), TINY, (table, asked))


@requirement("read.respond.byte-ceiling#1,2", "authority.grant.byte-ceiling")
@advisory("inferred")
@pytest.mark.parametrize(
    "tool", ["context.files", pytest.param("context.lineage", marks=needs("time"))]
)
def test_a_grant_s_or_a_request_s_byte_ceiling_holds_on_a_listing(metered, tool):
    ceiling = compact_size(holder(metered).call(tool).payload) // 2

    assert_within(holder(metered).attempt(tool, max_response_bytes=ceiling), ceiling, "request")
    assert_within(holder(metered, max_response_bytes=ceiling).attempt(tool), ceiling, "grant")


@requirement("read.respond.byte-ceiling#1,2")
def test_a_request_s_byte_ceiling_holds_on_the_file_listing(metered):
    caller = holder(metered)
    ceiling = compact_size(caller.call("context.files").payload) // 2

    assert_within(caller.attempt("context.files", max_response_bytes=ceiling), ceiling, "request")


@requirement("read.respond.truncation-cause")
def test_a_file_listing_that_is_cut_says_so(metered):
    caller = holder(metered, ["a_free", "few", "z_loose"])
    whole = caller.call("context.files")
    ceiling = compact_size(whole.payload) - 1

    reply = caller.attempt("context.files", max_response_bytes=ceiling)

    assert (whole.truncated, "contextful.truncation" in whole) == (False, False)
    if isinstance(reply, Answer) and len(reply.rows) < len(whole.rows):
        assert cause(reply) == (True, "bytes", ceiling, "request")


@requirement("read.register.budget-advertisement", "read.register.advertised-is-enforced")
def test_a_table_shows_all_its_bounds_even_before_it_lands(metered):
    for table in ("z_loose", "quiet_rows", "quiet_bytes"):
        declared = (LIMITS | UNLANDED)[table]

        shown = holder(metered).describe(table)["limits"]

        assert {name: shown.get(name) for name in declared} == declared


@requirement("read.respond.internals-opt-in")
def test_internals_give_the_limit_that_applied_and_not_the_one_asked_for(metered):
    caller = holder(metered, max_rows=37)
    for tool, arguments in (
        ("context.query", {"sql": ALONE.format("z_loose")}),
        ("context.execute_query", {"id": "all_z_loose"}),
        ("context.file", {"path": listed_path(caller, "z_loose")}),
    ):
        answer = caller.call(tool, **arguments, limit=113, internals=True)

        assert {"37", str(ROWS)} <= set(map(str, leaves(answer["contextful.internals"]))), tool


@requirement("read.respond.row-ceiling", "read.respond.byte-ceiling")
def test_a_table_that_only_lends_its_name_lends_no_ceiling(metered):
    for table in ("few", "light"):
        for sql in (
            "WITH {0} AS (SELECT n, padding FROM a_free) SELECT * FROM {0}",
            "SELECT {0}.n, {0}.padding FROM a_free AS {0}",
            "SELECT n AS {0}, padding, '{0}' FROM a_free -- JOIN {0}",
        ):
            assert len(holder(metered).query(sql.format(table)).rows) == ROWS, sql


@requirement("read.respond.truncation-is-exact#1,2", "read.respond.row-ceiling")
@row_sources
def test_a_statement_s_own_bound_meets_each_ceiling_exactly(metered, source, table, grant, asked):
    for count in (FEW - 1, FEW, FEW + 1):
        for ending in (
            f"WHERE n <= {count}",
            f"ORDER BY n LIMIT {count}",
            f"ORDER BY n LIMIT {ROWS} OFFSET {ROWS - count}",
        ):
            answer = holder(metered, **grant).query(f"SELECT n FROM {table} {ending}", **asked)

            assert (len(answer.rows), answer.truncated) == (min(count, FEW), count > FEW), ending
