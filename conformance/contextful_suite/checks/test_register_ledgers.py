"""The request ledger, the engine's reserved tables, and how many relations a session holds."""

import pytest

from contextful_suite import (
    EitherCase,
    Refusal,
    advisory,
    requirement,
    shared_caller,
    shared_world,
    unordered,
)
from contextful_suite.checks.credentials import listed_tables
from contextful_suite.checks.payloads import listed_paths
from contextful_suite.checks.placement import objection, withheld

# Only `ledgers` has recorded requests. The others need no optional step, so their checks bind
# a target that can fill a ledger from its connectors alone.
ledgers = shared_world("ledgers")
owner = shared_caller("ledgers", "owner")
tenants = shared_world("tenants")
customer = shared_caller("tenants", "customer")
zones = shared_world("zones")
layers = shared_world("layers")

CLOSED = "LedgerNotTenantScoped"
RESERVED = ("_runs", "_items", "_visibility", "_runs/documents")


def blamed(refusal):
    """Which of the two causes a message names, as far as its words can tell."""
    message = refusal.message.replace(CLOSED, "").lower()
    words = {"tenant": ("tenant", "scope"), "policy": ("polic", "row", "predicate")}
    return {cause for cause in words if any(word in message for word in words[cause])}


@requirement("read.register.ledger-relation")
def test_a_granted_table_s_ledger_is_queried_like_a_table(analyst):
    joined = "SELECT count(*) FROM (SELECT count(*) FROM documents__requests) AS calls, documents"

    assert analyst.query(joined).rows == analyst.query("SELECT count(*) FROM documents").rows
    for name in ("payroll__requests", "nowhere__requests"):
        assert analyst.refusal(f"SELECT * FROM {name}").identifier == "EnforceUnknownRelation"


@requirement("read.register.ledger-relation")
def test_a_ledger_holds_the_requests_of_its_own_table_folded_or_not(ledgers, owner):
    answer = owner.query("SELECT * FROM orders__requests")

    assert len(answer.rows) == 3
    for number in (1, 2, 3):
        assert f"{ledgers.values['request']}-{number}" in answer.text
    assert ledgers.values["payroll_request"] not in answer.text


@requirement("read.register.ledger-relation")
@advisory("upstream code")
def test_a_ledger_has_upstream_s_columns_and_joins_its_table_by_run(ledgers, owner):
    expected = {
        "run_id": "monday",
        "batch_seq": 0,
        "request_id": f"{ledgers.values['request']}-1",
        "vendor_request_id": "v-77",
        "connector": "shop",
        "url_host": "shop.example",
        "method": "GET",
        "status_code": 200,
        "started_at": "2023-12-31T23:59:00Z",
        "duration_ms": "35",
    }
    first = f"SELECT {', '.join(expected)} FROM orders__requests WHERE connector = 'shop'"
    joined = "SELECT id, status_code FROM orders JOIN orders__requests ON run_id = _run_id"

    assert owner.query(first).records == [expected]
    assert owner.query(joined).rows == unordered([[1, 200], [1, 429], [2, 200], [2, 429], [3, 200]])


@requirement("read.register.ledger-relation")
@advisory("upstream code")
def test_a_ledger_without_requests_is_empty(analyst):
    assert analyst.query("SELECT request_id FROM documents__requests").rows == []


@requirement("read.register.ledger-relation")
@advisory("upstream code")
def test_a_ledger_follows_its_table_s_ceiling_and_zone(ledgers, owner):
    outsider = ledgers.credential(tables=["orders"], subject={"zone": "public-cloud:acme"})

    capped = owner.query("SELECT request_id FROM rates__requests")
    excluded = outsider.query("SELECT request_id FROM orders__requests")

    assert (len(capped.rows), capped.truncated) == (1, True)
    assert excluded.rows == []
    assert list(withheld(excluded).values()) == [(True, 3, [])]


@requirement("read.register.scoped-ledger#1,2")
def test_a_tenant_scope_or_a_row_policy_closes_the_ledger_and_the_refusal_says_which(
    tenants, customer, zones
):
    sql = "SELECT * FROM orders__requests"
    tenants.credential(tables=["orders"]).query(sql)
    unscoped = zones.credential(tables=["*"])
    unscoped.query("SELECT * FROM internal__requests")

    by_scope, by_policy = customer.refusal(sql), unscoped.refusal(sql)

    assert (by_scope.identifier, by_policy.identifier) == (CLOSED, CLOSED)
    # The wording is free, but the statement and the table's name are the same in both.
    assert by_scope.message != by_policy.message


@requirement("read.register.scoped-ledger#2")
@advisory("inferred")
def test_the_words_of_a_ledger_s_refusal_do_not_point_to_the_other_cause(customer, zones):
    sql = "SELECT * FROM orders__requests"

    assert blamed(customer.refusal(sql)) != {"policy"}
    assert blamed(zones.credential(tables=["*"]).refusal(sql)) != {"tenant"}


@requirement("read.register.scoped-ledger")
def test_a_scope_on_one_table_closes_the_ledgers_of_the_others(customer):
    customer.query("SELECT * FROM invoices")

    assert customer.refusal("SELECT * FROM invoices__requests").identifier == CLOSED


@requirement("read.register.scoped-ledger")
def test_a_scope_in_any_grant_closes_a_ledger_under_any_spelling(tenants, customer):
    scoped = {"tables": ["orders"], "tenant": {"table": "orders", "value": "north"}}
    callers = [
        tenants.credential(grants=[{"tables": ["invoices"]}, scoped]),
        tenants.credential(grants=[scoped, {"tables": ["*"]}]),
        tenants.attenuate(customer, actions=["read"]),
    ]

    for caller in callers:
        for name in ("invoices__requests", "orders__requests", "ORDERS__REQUESTS"):
            refusal = EitherCase(caller, name.lower()).refusal(f"SELECT count(*) FROM {name}")

            assert refusal.identifier == CLOSED


@requirement("read.register.scoped-ledger")
def test_any_row_policy_closes_its_own_ledger_and_no_other_policy_does(layers):
    sql = "SELECT count(*) FROM treated__requests, limited__requests, {}__requests"

    for subject in ({}, {"task": "it's"}, {"zone": "private-cloud:eu"}):
        caller = layers.credential(tables=["*"], templates=["*"], subject=subject)
        caller.query(sql.format("unlanded"))

        for table in ("cases", "guarded"):
            assert caller.refusal(sql.format(table)).identifier == CLOSED
            caller.call_refusal("context.describe", table=f"{table}__requests")


@requirement("read.register.ledger-relation")
def test_a_ledger_has_each_request_once_through_empty_runs_replacements_and_folds(worlds):
    world = worlds.own(tables={"shop/stock": {"primary_key": ["id"], "write_mode": "replace"}})
    caller = world.credential(tables=["shop/*"])

    for count, rows in enumerate(([], [{"id": 1}], [], [{"id": 1}], [{"id": 2}]), 1):
        world.land("shop/stock", rows, requests=[{"request_id": f"q{count}"}])
        if count in (2, 4):
            world.fold("shop/stock")

        assert len(caller.query('SELECT * FROM "shop/stock__requests"').rows) == count


@requirement("read.register.no-tenant-ledger")
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM {}",
        "SELECT id FROM orders WHERE EXISTS (SELECT 1 FROM {})",
        "WITH calls AS (SELECT 1 AS one FROM {}) SELECT id FROM orders, calls",
    ],
    ids=["count", "subquery", "join"],
)
def test_no_statement_gives_a_tenant_a_part_of_the_ledger(customer, sql):
    customer.query(sql.format("invoices"))

    assert customer.refusal(sql.format("orders__requests")).identifier == CLOSED


@requirement("read.register.no-tenant-ledger")
def test_no_listing_description_or_preview_shows_a_tenant_a_recorded_request(ledgers):
    caller = ledgers.caller("customer")

    replies = [
        caller.call("context.files"),
        caller.describe("orders"),
        caller.call_refusal("context.describe", table="orders__requests"),
        caller.refusal("SELECT * FROM orders__requests"),
        *(caller.attempt("context.file", path=path) for path in listed_paths(caller, "orders")),
    ]

    assert listed_tables(caller) == ["orders"]
    for reply in replies:
        assert ledgers.values["request"] not in reply.text


@requirement("read.register.no-tenant-ledger")
@pytest.mark.parametrize(
    "named", [{"tables": ["orders__requests"]}, {"prefix": "orders"}], ids=["listed", "prefix"]
)
def test_no_search_shows_a_tenant_a_recorded_request(ledgers, named):
    reply = ledgers.caller("customer").attempt("corpus.retrieve", query="", **named)

    assert ledgers.values["request"] not in reply.text


@requirement("read.register.reserved-relation")
@pytest.mark.parametrize("name", RESERVED)
def test_a_reserved_table_needs_a_grant(analyst, name):
    assert len(analyst.query("SELECT * FROM documents").rows) == 3

    queried = analyst.refusal(f'SELECT * FROM "{name}"')
    described = analyst.call_refusal("context.describe", table=name)

    assert queried.identifier == "EnforceUnknownRelation"
    assert described.identifier == "EnforceUnknownRelation"


@requirement("read.register.reserved-relation")
def test_a_granted_reserved_table_is_kept_from_the_cloud_by_default(zones):
    outsider = zones.caller("public_cloud")

    # No step fills these tables, so a target may have them or not.
    for name in RESERVED:
        reply = outsider.attempt("context.query", sql=f'SELECT * FROM "{name}"')

        if isinstance(reply, Refusal):
            assert reply.identifier == "EnforceUnknownRelation"
        else:
            assert reply.rows == []


@pytest.fixture
def crowded(worlds):
    """1024 declared tables under `many/`, and `extra`, which a landing alone creates."""
    steps = [{"land": {"table": "extra", "rows": [{"id": 1}]}}]
    tables = {f"many/t{number}": {} for number in range(1024)}
    return worlds.shared("crowded", lambda: {"tables": tables, "steps": steps})


@requirement("authority.compose.relations-per-session#1,2")
def test_a_credential_may_cover_1024_tables_and_no_more(crowded):
    sql = 'SELECT * FROM "many/t1023"'
    most = crowded.credential(tables=["many/*"])

    assert len(listed_tables(most)) == 1024
    assert most.query(sql).rows == []
    objection(crowded, sql, tables=["many/*", "extra"])


@requirement("authority.compose.relations-per-session#1,2")
def test_each_table_that_any_grant_reads_counts_once(crowded):
    overlapping = [{"tables": ["many/*"]}, {"tables": ["many/t1*"]}]
    writing = {"actions": ["write"], "tables": ["extra"]}

    assert crowded.credential(grants=[*overlapping, writing]).query("SELECT 1").rows == [[1]]
    objection(crowded, "SELECT 1", grants=[{"tables": ["many/*"]}, {"tables": ["extra"]}])
