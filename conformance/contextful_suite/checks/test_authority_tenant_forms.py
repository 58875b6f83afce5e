"""Tenant scopes, and requests for another tenant, in each place and over each kind of table."""

from contextlib import suppress

import pytest

from contextful_suite import needs, requirement, shared_world
from contextful_suite.checks.payloads import listed_paths
from contextful_suite.checks.placement import ids, objection, previewable
from contextful_suite.harness.errors import Blocked

layers = shared_world("layers")

DENIED = "EnforceScopeDenied"
TILLS = '"Shop/Tills"'


def scoped(world, table, value, **more):
    tenant = {"table": table, "value": value}
    return world.credential(tables=["*"], templates=["*"], tenant=tenant, **more)


def text(value):
    return {"site": {"type": "string", "value": value}}


@requirement("authority.refuse.scope-denied", "authority.refuse.top-level")
def test_a_request_for_another_tenant_is_refused_wherever_from_names_the_table(layers):
    caller = scoped(layers, "cases", "north")

    for source in (
        "limited l JOIN cases c ON l.id = c.id",
        "limited l LEFT JOIN cases c ON l.id = c.id",
        "cases c RIGHT JOIN limited l USING (id)",
        "limited l FULL JOIN cases c ON l.id = c.id",
        "limited l, cases c",
        "cases c, limited l, treated t",
        "limited l, cases c, treated t",
        "limited l CROSS JOIN (treated t JOIN cases c ON t.id = c.id)",
        "cases b JOIN cases c ON b.id = c.id",
        "cases c JOIN cases b ON b.id = c.id",
        "(SELECT 1 AS one) o, cases c",
        '"cases" AS "C"',
    ):
        # Only in a join of the table with itself is the bare name ambiguous.
        for column in ("c.site", "site")[: 3 - source.count("cases")]:
            sql = f"SELECT DISTINCT c.id FROM {source} WHERE {column} = '{{}}'"

            assert caller.query(sql.format("north")).rows == [[1]], sql
            assert caller.refusal(sql.format("south")).identifier == DENIED, sql


@requirement("authority.refuse.scope-guard", "authority.refuse.top-level")
def test_a_request_for_another_tenant_is_refused_whatever_else_the_statement_holds(layers):
    caller = scoped(layers, "cases", "north")

    for sql in (
        "SELECT id FROM cases WHERE id > 0 AND (id < 9 AND (id <> 8 AND site = {}))",
        "SELECT id FROM cases WHERE (id = 1 OR id = 4) AND {} = site",
        "SELECT id FROM cases WHERE id IN (SELECT id FROM limited) AND site = {}",
        "SELECT id FROM cases WHERE site IN ('north', 'north', 'north') AND site = {}",
        "SELECT min(id) FROM cases WHERE site = {} GROUP BY site HAVING count(*) > 0 LIMIT 1",
        "WITH l AS (SELECT 1 AS one) SELECT id FROM l, cases WHERE site = {}",
        "SELECT id FROM cases WHERE keeper <> '\u00d8\u8a9e''s' AND ((site) = ({}))",
        "SELECT id FROM cases WHERE site /* = 'north' */ = {} ORDER BY id LIMIT 5 OFFSET 0",
        "SELECT id FROM cases WHERE site = {} AND site = 'north'",
        "SELECT id FROM cases WHERE site = {} AND EXISTS (SELECT 1 FROM cases UNION SELECT 1)",
        f"SELECT id FROM cases WHERE site = {{}} AND keeper <> '{'x' * 5000}'",
    ):
        bound = sql.format("$site")

        assert caller.query(sql.format("'north'")).rows == [[1]], sql
        assert caller.query(bound, parameters=text("north")).rows == [[1]], sql
        assert caller.refusal(sql.format("'south'")).identifier == DENIED, sql
        assert caller.refusal(bound, parameters=text("south")).identifier == DENIED, sql
    assert caller.refusal(bound, parameters=text("")).identifier == DENIED
    assert caller.call_refusal("southern").identifier == DENIED


@requirement("authority.refuse.scope-guard", "authority.grant.tenant-scope")
def test_a_tenant_that_is_a_number_is_scoped_and_asked_for_like_any(layers):
    caller = scoped(layers, "Shop/Tills", "7")
    sql = f'SELECT id FROM {TILLS} WHERE "Shop No" {{}} ORDER BY id'

    assert ids(caller, TILLS) == [1, 3]
    assert caller.query(sql.format("= 7")).rows == [[1], [3]]
    assert caller.call("till", least=1, shop=7).rows == [[3]]
    for term in ("= 70", "= 0", "= '70'", "IN (7, 7, 70)", f"IN ({'7, ' * 45}70)"):
        assert caller.refusal(sql.format(term)).identifier == DENIED, term
    for shop in (70, 0):
        parameters = {"shop": {"type": "integer", "value": shop}}
        assert caller.refusal(sql.format("= $shop"), parameters=parameters).identifier == DENIED
        assert caller.call_refusal("till", least=1, shop=shop).identifier == DENIED


@requirement("authority.refuse.scope-denied")
@needs("time")
@pytest.mark.parametrize("bound", ["as_of", "valid_as_of", "available_as_of"])
def test_a_request_for_another_tenant_is_refused_under_a_bound(worlds, bound):
    caller = scoped(worlds.shared("vintages"), "guarded", "north")
    sql = "SELECT 1 FROM guarded WHERE account = '{}'"

    caller.query(sql.format("north"), **{bound: "2030-01-01"})

    assert caller.refusal(sql.format("south"), **{bound: "2030-01-01"}).identifier == DENIED


@requirement("authority.refuse.scope-denied")
def test_each_of_two_scoped_tables_refuses_the_other_s_tenant(layers):
    scopes = {"cases": "north", "Shop/Tills": "7"}
    grants = [{"tables": [t], "tenant": {"table": t, "value": v}} for t, v in scopes.items()]
    caller = layers.credential(grants=grants)
    sql = f"SELECT id FROM cases JOIN {TILLS} USING (id) WHERE site = '{{}}' AND \"Shop No\" = {{}}"

    assert caller.query(sql.format("north", 7)).rows == [[1]]
    assert caller.refusal(sql.format("7", 7)).identifier == DENIED
    assert caller.refusal(sql.format("north", 70)).identifier == DENIED


@requirement("authority.refuse.not-empty")
@pytest.mark.parametrize(
    ("table", "zone"),
    [("unlanded", "on-prem:hq"), ("emptied", "on-prem:hq"), ("cases", "private-cloud:eu")],
)
def test_a_table_that_shows_no_rows_still_refuses_another_tenant(layers, table, zone):
    caller = scoped(layers, table, "north", subject={"zone": zone})
    sql = f"SELECT 1 FROM {table}"

    assert caller.query(sql).rows == []
    assert caller.refusal(f"{sql} WHERE site = 'south'").identifier == DENIED


@requirement("authority.refuse.echo")
def test_a_scope_refusal_echoes_the_tenant_in_any_spelling_from_any_place(layers):
    caller = scoped(layers, "cases", "north")
    sql = "SELECT c.id FROM limited l, cases c WHERE c.site {}"

    for asked in ("S\u00f8r-\u00d8st", "Far  South ", "x" * 100):
        for refusal in (
            caller.refusal(sql.format(f"= '{asked}'")),
            caller.refusal(sql.format(f"IN ('north', '{asked}')")),
            caller.refusal(sql.format("= $site"), parameters=text(asked)),
        ):
            for part in ("cases", "north", asked):
                assert part in refusal.message


@requirement("authority.refuse.undecidable", "authority.refuse.scope-guard")
def test_naming_another_tenant_without_asking_for_it_runs(layers):
    caller = scoped(layers, "cases", "north")

    for rest, rows in (
        ("WHERE site <> 'south'", [[1]]),
        ("WHERE site NOT IN ('south', 'west')", [[1]]),
        ("WHERE site < 'south'", [[1]]),
        ("WHERE site >= 'south'", []),
        ("WHERE site = site", [[1]]),
        ("WHERE site = 'sou' || 'th'", []),
        ("WHERE site = (SELECT 'south')", []),
        ("WHERE id > 0 AND (site = 'south' OR site = 'west')", []),
        ("WHERE (site = 'south' AND id = 4) OR id = 1", [[1]]),
        ("WHERE CASE WHEN site = 'south' THEN false ELSE true END", [[1]]),
        ("WHERE NOT EXISTS (SELECT 1 FROM cases WHERE site = 'south')", [[1]]),
        ("JOIN limited l ON c.site = 'south'", []),
        (", (SELECT 'south' AS site) s WHERE s.site = 'south'", [[1]]),
    ):
        assert caller.query(f"SELECT c.id FROM cases c {rest}").rows == rows, rest
    # The table's name stands for another table.
    borrowed = "SELECT c.id FROM cases c, wards cases WHERE cases.site = 'south'"
    assert caller.query(borrowed).rows == [[1]]
    shadow = "WITH cases AS (SELECT 'south' AS site) SELECT site FROM cases WHERE site = 'south'"
    assert caller.query(shadow).rows == [["south"]]
    for name in ("cases", "CASES"):
        over = f"WITH {name} AS (SELECT * FROM cases) SELECT id FROM cases WHERE site = 'south'"
        assert caller.query(over).rows == [], name


@requirement("authority.refuse.drifted-scope")
def test_a_tenant_with_no_rows_in_a_folded_table_gets_empty_answers_from_each_tool(layers):
    caller = scoped(layers, "cases", "east")
    paths = previewable(scoped(layers, "cases", "north"), "cases")

    assert ids(caller, "cases") == []
    assert caller.call("all_cases").rows == []
    caller.describe("cases")
    for path in set(paths) & set(listed_paths(caller, "cases")):
        assert caller.call("context.file", path=path).rows == []


@requirement("authority.grant.tenant-scope")
def test_two_scopes_on_one_table_reach_no_third_tenant(layers):
    scopes = [{"table": "Shop/Tills", "value": value} for value in ("7", "0")]
    caller = layers.credential(grants=[{"tables": ["Shop/*"], "tenant": each} for each in scopes])

    assert 2 not in ids(caller, TILLS)


@requirement("authority.grant.tenant-scope", "authority.filter-rows.tenant-equality")
def test_a_scope_binds_a_table_that_only_a_template_reaches(layers):
    grant = {"tables": ["limited"], "templates": ["all_cases"]}
    assert layers.credential(**grant).call("all_cases").rows == [[1], [4]]

    # A target may decline to mint a scope on a table that no pattern covers.
    with suppress(Blocked):
        caller = layers.credential(**grant, tenant={"table": "cases", "value": "north"})
        assert caller.call("all_cases").rows == [[1]]


@requirement("authority.grant.tenant-unbindable")
@pytest.mark.parametrize(
    ("table", "sql"),
    [
        ("guarded", "SELECT 1 FROM guarded"),
        ("classed", "SELECT 1 FROM limited WHERE EXISTS (SELECT 1 FROM classed)"),
    ],
    ids=["unlanded", "keyed"],
)
def test_a_scope_on_an_unpartitioned_table_is_refused_whatever_the_table_holds(layers, table, sql):
    layers.credential(tables=["*"]).query(sql)

    reason = objection(layers, sql, tables=["*"], tenant={"table": table, "value": "a1"})

    assert "GrantTenantUnbindable" in reason
