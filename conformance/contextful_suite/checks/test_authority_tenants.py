"""Tenant scopes: the rows that they leave, and the refusal of a plain request for others."""

from contextlib import suppress

import pytest

from contextful_suite import EitherCase, advisory, requirement, shared_caller, shared_world
from contextful_suite.checks.payloads import listed_paths
from contextful_suite.checks.placement import ids, objection
from contextful_suite.harness.errors import Blocked

tenants = shared_world("tenants")
customer = shared_caller("tenants", "customer")
newcomer = shared_caller("tenants", "newcomer")

DENIED = "EnforceScopeDenied"
ORDERS_OF = "SELECT id FROM orders WHERE account = '{}' ORDER BY id"


def scope(table, value):
    return {"tables": [table], "tenant": {"table": table, "value": value}}


@requirement("authority.grant.tenant-scope#1,2")
def test_a_scope_limits_its_own_table_and_no_other(customer):
    assert ids(customer, "orders") == [1, 2]
    assert ids(customer, "invoices") == [1, 3]


@requirement("authority.grant.tenant-scope")
@advisory("upstream code")
def test_a_second_grant_without_a_scope_lifts_the_tenant_scope(tenants):
    scoped = scope("orders", tenants.values["own"])
    covering = tenants.credential(grants=[scoped, {"tables": ["orders"]}])
    elsewhere = tenants.credential(grants=[scoped, {"tables": ["invoices"]}])

    assert ids(covering, "orders") == [1, 2, 3]
    assert covering.query(ORDERS_OF.format(tenants.values["other"])).rows == [[3]]
    assert ids(elsewhere, "orders") == [1, 2]


@requirement("authority.grant.tenant-bytes#1,2")
@pytest.mark.parametrize(
    ("value", "row"),
    [("Caf\u00e9", 1), (" Caf\u00e9 ", 3), ("Cafe\u0301", 4)],
    ids=["composed", "padded", "decomposed"],
)
def test_case_spaces_and_normal_form_tell_tenants_apart(tenants, value, row):
    assert ids(tenants.credential(**scope("namesakes", value)), "namesakes") == [row]


@requirement("authority.grant.tenant-unbindable")
def test_a_scope_on_a_table_without_partitions_is_refused(tenants, customer):
    unbindable = scope("unpartitioned", tenants.values["own"])
    assert ids(customer, "orders") == [1, 2]

    reason = objection(tenants, "SELECT note FROM unpartitioned", **unbindable)

    assert "GrantTenantUnbindable" in reason
    assert tenants.values["secret"] not in reason


@requirement("store.index.tenant-outermost#1,2")
def test_neither_a_later_partition_column_nor_one_named_tenant_holds_the_tenant(tenants, customer):
    answer = customer.query("SELECT id, account FROM orders ORDER BY id")

    assert answer.rows == [[1, tenants.values["own"]], [2, tenants.values["own"]]]


@requirement("store.index.tenant-verbatim")
def test_similar_tenants_stay_apart_through_a_fold(worlds):
    names = ["Caf\u00e9", "Cafe\u0301 ", "caf\u00e9", "Caf\u00e9 ", "Cafe\u0301", "Caf%C3%A9"]
    names += ["a/b=c", "a%2Fb%3Dc", "o'brien, \\ co", "NULL", "__HIVE_DEFAULT_PARTITION__", None]
    rows = [[number, name] for number, name in enumerate(names)]
    world = worlds.own(
        shifted=["notes.id"],
        tables={"notes": {"partition_by": ["account"], "columns": {"id": "int32"}}},
    )
    world.land("notes", [{"id": number, "account": name} for number, name in rows])
    asked = [rows[number] for number in (0, 1, 5, 6, 8, 9, 10)]
    callers = [world.credential(**scope("notes", name)) for _, name in asked]

    before = [caller.query("SELECT id, account FROM notes").rows for caller in callers]
    world.fold("notes")
    after = [caller.query("SELECT id, account FROM notes").rows for caller in callers]

    assert before == [[row] for row in asked]
    assert after == [[row] for row in asked]
    for caller, row in zip(callers, asked, strict=True):
        sql = "SELECT id, account FROM notes WHERE account = '{}'"

        assert caller.query(sql.format(row[1].replace("'", "''"))).rows == [row]


@requirement("authority.refuse.scope-denied")
def test_asking_for_another_tenant_is_refused(tenants, customer):
    own = customer.query(ORDERS_OF.format(tenants.values["own"]))
    refusal = customer.refusal(ORDERS_OF.format(tenants.values["other"]))

    assert own.rows == [[1], [2]]
    assert refusal.identifier == DENIED
    assert tenants.values["secret"] not in refusal.text


@requirement("authority.refuse.scope-denied")
@advisory("upstream code")
def test_a_scope_refusal_has_its_own_code_and_status(tenants, customer):
    refusal = customer.refusal(ORDERS_OF.format(tenants.values["other"]))

    assert (refusal.code, refusal.error.get("http")) == ("scope_denied", 403)


@requirement("authority.refuse.not-empty")
def test_a_tenant_without_rows_is_refused_just_like_one_with_rows(tenants, customer):
    other = tenants.values["other"]
    nobody = "0" * len(other)
    assert customer.query(ORDERS_OF.format(tenants.values["own"])).rows != []

    present = customer.refusal(ORDERS_OF.format(other))
    absent = customer.refusal(ORDERS_OF.format(nobody))

    assert (present.identifier, absent.identifier) == (DENIED, DENIED)
    assert present.message.replace(other, nobody) == absent.message


@requirement("authority.refuse.echo")
def test_a_scope_refusal_names_the_table_and_both_tenants(tenants, customer):
    spelling = tenants.values["other"].capitalize()

    refusal = customer.refusal(ORDERS_OF.format(spelling))

    assert refusal.identifier == DENIED
    assert "orders" in refusal.message
    assert tenants.values["own"] in refusal.message
    assert spelling in refusal.message
    assert tenants.values["other"] not in refusal.message
    assert customer.query(ORDERS_OF.format(tenants.values["own"])).rows != []


@requirement("authority.refuse.scope-guard")
@pytest.mark.parametrize(
    "term",
    ["account = '{0}'", "'{0}' = account", "account IN ('{0}')", "account IN ('{1}', '{0}')"],
)
def test_an_equality_or_a_list_of_literals_asks_for_a_tenant(tenants, customer, term):
    own, other = tenants.values["own"], tenants.values["other"]
    sql = f"SELECT id FROM orders WHERE {term} ORDER BY id"
    caller = EitherCase(customer, "orders")

    assert caller.query(sql.format(own, own)).rows == [[1], [2]]
    assert caller.refusal(sql.format(other, own)).identifier == DENIED


@requirement("authority.refuse.scope-guard")
def test_a_bound_parameter_asks_for_a_tenant(tenants, customer):
    sql = "SELECT id FROM orders WHERE account = $account ORDER BY id"
    own, other = (
        {"account": {"type": "string", "value": tenants.values[name]}} for name in ("own", "other")
    )

    assert customer.query(sql, parameters=own).rows == [[1], [2]]
    assert customer.refusal(sql, parameters=other).identifier == DENIED


@requirement("authority.refuse.scope-guard")
def test_a_template_s_argument_asks_for_a_tenant(tenants, customer):
    own, other = (
        {"id": "orders_of", "arguments": {"account": tenants.values[name]}}
        for name in ("own", "other")
    )

    assert customer.call("context.execute_query", **own).rows == [[1], [2]]
    assert customer.call_refusal("context.execute_query", **other).identifier == DENIED


@requirement("authority.refuse.scope-guard")
def test_a_test_of_another_column_or_table_is_no_request_for_a_tenant(tenants, customer):
    other = tenants.values["other"]

    assert customer.query(f"SELECT id FROM orders WHERE tenant = '{other}'").rows == [[1]]
    assert customer.query(f"SELECT id FROM invoices WHERE account = '{other}'").rows == [[3]]


@requirement("authority.refuse.top-level")
@pytest.mark.parametrize(
    "rest",
    [
        "orders WHERE id > 0 AND account = '{}'",
        "orders WHERE id > 0 AND (account = '{}' AND id < 9)",
        "orders AS mine WHERE mine.account = '{}' AND id > 0",
    ],
)
def test_any_term_of_the_outermost_conjunction_can_ask_for_a_tenant(tenants, customer, rest):
    sql = f"SELECT id FROM {rest} ORDER BY id"

    assert customer.query(sql.format(tenants.values["own"])).rows == [[1], [2]]
    assert customer.refusal(sql.format(tenants.values["other"])).identifier == DENIED


@requirement("authority.refuse.top-level")
def test_in_a_join_a_term_asks_for_a_tenant_of_the_scoped_side_alone(tenants, customer):
    sql = "SELECT o.id FROM invoices i JOIN orders o ON o.id = 1 WHERE {}.account = '{}'"

    assert customer.query(sql.format("i", tenants.values["other"])).rows == [[1]]
    assert customer.refusal(sql.format("o", tenants.values["other"])).identifier == DENIED


@requirement("authority.refuse.top-level")
@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT id FROM orders WHERE account = '{}' OR id = 1", [[1]]),
        ("SELECT id FROM orders WHERE NOT (account = '{}') AND id = 1", [[1]]),
        ("SELECT id FROM (SELECT id FROM orders WHERE account = '{}') AS inside", []),
        ("SELECT id FROM (SELECT * FROM orders) AS inside WHERE account = '{}'", []),
        ("WITH inside AS (SELECT id FROM orders WHERE account = '{}') SELECT id FROM inside", []),
        ("SELECT id FROM orders WHERE account = '{}' UNION ALL SELECT 7", [[7]]),
    ],
    ids=["or", "not", "inner-where", "inner-from", "common-table", "union"],
)
def test_a_tenant_test_outside_the_outermost_conjunction_is_not_refused(
    tenants, customer, sql, rows
):
    assert customer.query(sql.format(tenants.values["other"])).rows == rows


@requirement("authority.refuse.undecidable")
@pytest.mark.parametrize(
    "rest",
    [
        "WHERE account LIKE '{}%'",
        "WHERE lower(account) = '{}'",
        "WHERE account = lower('{}')",
        "WHERE account IN ('{0}', lower('{0}'))",
        "WHERE account BETWEEN '{0}' AND '{0}z'",
        "WHERE account IN (SELECT account FROM invoices WHERE invoices.account = '{}')",
        "GROUP BY id, account HAVING account = '{}'",
    ],
)
def test_an_indirect_request_for_another_tenant_runs_and_finds_only_the_caller_s_rows(
    tenants, customer, rest
):
    sql = f"SELECT id FROM orders {rest} ORDER BY id"

    assert customer.query(sql.format(tenants.values["own"])).rows == [[1], [2]]
    assert customer.query(sql.format(tenants.values["other"])).rows == []


@requirement("authority.refuse.guard-walk#1,2")
def test_a_very_large_statement_is_filtered_instead_of_refused(tenants, customer):
    def asking(tenant, items, form="SELECT id FROM orders WHERE {} AND {} ORDER BY id"):
        numbers = ",".join(map(str, range(items)))
        term = f"account = '{tenants.values[tenant]}'"
        return form.format(f"id IN ({numbers})", term)

    # What makes an entry is the parser's affair, but each item is one at least.
    assert customer.refusal(asking("other", 50)).identifier == DENIED
    assert customer.query(asking("other", 4097)).rows == []
    assert customer.query(asking("own", 4097)).rows == [[1], [2]]
    # The whole tree counts, and not the condition alone.
    assert customer.query(asking("other", 4097, "SELECT id, {} FROM orders WHERE {}")).rows == []


@requirement("authority.refuse.drifted-scope")
def test_a_tenant_with_no_rows_gets_empty_answers(newcomer):
    assert ids(newcomer, "orders") == []
    assert newcomer.query(ORDERS_OF.format("newcomer")).rows == []
    assert int(newcomer.query("SELECT count(*) FROM orders").cell) == 0
    newcomer.describe("orders")


@requirement("authority.grant.tenant-bytes")
@pytest.mark.parametrize("value", ["Caf", "Caf_", "Caf%", "Caf*", "Cafe' OR 'a' = 'a"])
def test_a_tenant_s_value_is_no_prefix_pattern_or_expression(tenants, value):
    assert ids(tenants.credential(**scope("namesakes", value)), "namesakes") == []


@requirement("authority.grant.tenant-scope", "authority.grant.tenant-bytes")
def test_a_row_without_a_tenant_is_nobody_s_and_a_number_is_compared_as_written(worlds):
    declared = {"partition_by": ["account"], "columns": {"id": "int32"}}
    world = worlds.own(tables={"notes": declared})
    accounts = ["7", "07", "7.0", "", None]
    world.land("notes", [{"id": number, "account": each} for number, each in enumerate(accounts)])
    caller = world.credential(**scope("notes", "7"))

    before = ids(caller, "notes")
    world.fold("notes")

    assert (before, ids(caller, "notes")) == ([0], [0])


@requirement("authority.grant.tenant-scope#1,2")
def test_a_child_keeps_its_parent_s_scope(tenants, customer):
    child = tenants.attenuate(customer, actions=["read"])

    assert ids(child, "orders") == [1, 2]
    assert ids(child, "invoices") == [1, 3]


@requirement("authority.grant.tenant-scope", "authority.profile.scoped-session")
def test_each_of_several_grants_scopes_its_own_table(tenants):
    own, other = tenants.values["own"], tenants.values["other"]
    writing = {"actions": ["write"], "tables": ["orders"]}
    caller = tenants.credential(grants=[writing, scope("orders", own), scope("invoices", other)])
    both = "SELECT id FROM orders UNION ALL SELECT id FROM invoices ORDER BY id"

    assert (ids(caller, "orders"), ids(caller, "invoices")) == ([1, 2], [3])
    assert caller.query(both).column("id") == [1, 2, 3]


@requirement("authority.refuse.scope-guard", "authority.refuse.scope-denied")
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM ORDERS WHERE ACCOUNT = '{0}' ORDER BY id",
        "SELECT id FROM orders WHERE orders.account = '{0}' ORDER BY id",
        "SELECT id FROM orders WHERE account IN ('{0}', '{1}') ORDER BY id",
        "SELECT id FROM orders WHERE account = '{1}' AND account = '{0}' ORDER BY id",
        "SELECT o.id FROM orders o JOIN invoices i ON i.id = 1 WHERE o.account = '{0}' ORDER BY 1",
        "WITH unused AS (SELECT 1) SELECT id FROM orders WHERE account = '{0}' ORDER BY id",
    ],
    ids=["capitals", "qualified", "first-of-a-list", "second-term", "join", "beside-a-cte"],
)
def test_a_request_for_another_tenant_is_refused_however_it_is_spelt(tenants, customer, sql):
    own, other = tenants.values["own"], tenants.values["other"]
    caller = EitherCase(customer, "orders")

    assert caller.query(sql.format(own, own)).rows == [[1], [2]]
    assert caller.refusal(sql.format(other, own)).identifier == DENIED


@requirement("authority.refuse.scope-denied", "authority.refuse.not-empty")
def test_a_tenant_that_only_resembles_the_granted_one_is_refused(tenants, customer):
    own = tenants.values["own"]

    for similar in (own.upper(), f"{own} ", own[:-1], f"{own}x", ""):
        assert customer.refusal(ORDERS_OF.format(similar)).identifier == DENIED


@requirement("authority.refuse.scope-guard")
def test_a_numbered_parameter_and_a_template_s_own_tool_ask_for_a_tenant(tenants, customer):
    own, other = tenants.values["own"], tenants.values["other"]
    numbered = {"1": {"type": "integer", "value": 0}, "2": {"type": "string", "value": other}}
    sql = "SELECT id FROM orders WHERE id > $1 AND account = $2"

    assert customer.call("orders_of", account=own).rows == [[1], [2]]
    assert customer.call_refusal("orders_of", account=other).identifier == DENIED
    assert customer.refusal(sql, parameters=numbered).identifier == DENIED


@requirement("authority.grant.tenant-unbindable")
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("context.describe", {"table": "unpartitioned"}),
        ("context.file", None),
        ("corpus.retrieve", {"query": "", "tables": ["unpartitioned"]}),
    ],
    ids=["describe", "file", "retrieve"],
)
def test_no_tool_reads_a_table_whose_scope_cannot_be_bound(tenants, tool, arguments):
    reader = tenants.credential(tables=["*"])
    arguments = arguments or {"path": listed_paths(reader, "unpartitioned")[0]}
    reader.call(tool, **arguments)

    # A target may object at minting or at admission, which the check of a statement judges.
    with suppress(Blocked):
        unbindable = tenants.credential(**scope("unpartitioned", tenants.values["own"]))
        assert unbindable.call_refusal(tool, **arguments).identifier == "GrantTenantUnbindable"
