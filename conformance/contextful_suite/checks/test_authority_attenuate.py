"""authority.attenuate: a holder narrows a credential, and can never widen it."""

import json

import pytest

from contextful_suite import advisory, requirement
from contextful_suite.checks.credentials import (
    listed_tables,
    values_under,
    verified,
    verifying,
    with_block,
)
from contextful_suite.harness.project import flags

NINE = "2031-03-01T09:00:00Z"
MOMENTS_LATER = "2031-03-01T09:00:10Z"
NINE_THIRTY_IN_SECONDS = 1930123800
NORTH = {"table": "orders", "value": "north"}


@pytest.fixture
def sales(cli):
    cli.declare({"sales/eu": {}, "sales/us": {}, "payroll": {}})
    cli.land("sales/eu", [{"city": "Lyon"}, {"city": "Graz"}])


def attenuating(token, **options):
    return ["token", "attenuate", *flags(token=token, **options)]


def refusal_of_child(cli, parent, at=None, **asked):
    """The verb may refuse to derive a child, or leave the refusal to admission."""
    derived = cli.run(*attenuating(parent, **asked))
    if derived.status != 0:
        return derived
    return cli.refusal(*verifying(cli, derived.stdout.strip(), at=at))


def with_grant(cli, token, **grant):
    """A child made without the verb, which has no flag for templates or tenants."""
    text = json.dumps({"actions": ["read"], **grant})
    return with_block(cli, token, "grant(0, {grant});", grant=text)


@requirement("authority.attenuate.offline#1,2")
def test_a_child_is_derived_far_from_any_key_and_the_parent_keeps_its_rights(cli, sales, tmp_path):
    parent = cli.mint(table="sales/*")

    derived = cli.succeed(*attenuating(parent, table="sales/eu"), directory=tmp_path)

    assert listed_tables(cli.mcp(derived.stdout.strip())) == ["sales/eu"]
    assert listed_tables(cli.mcp(parent)) == ["sales/eu", "sales/us"]


@requirement("authority.attenuate.narrowing#1,2")
def test_a_child_with_fewer_tables_inherits_the_rest_of_the_grant(cli, sales):
    parent = cli.mint(table="sales/*", max_rows=1)

    child = cli.mcp(cli.attenuate(parent, table="sales/eu"))

    # Any row at all shows that the zone and the action came down too.
    assert child.query('SELECT city FROM "sales/eu" ORDER BY city').rows == [["Graz"]]
    assert child.refusal('SELECT * FROM "sales/us"').identifier == "EnforceUnknownRelation"


@requirement("authority.attenuate.narrowing")
def test_a_child_may_repeat_its_parent_or_give_up_an_action(cli, sales):
    parent = cli.mint(action=["read", "write"], table="sales/*")

    same = cli.attenuate(parent, action=["read", "write"], table="sales/*")
    writer = cli.attenuate(same, action="write")

    assert listed_tables(cli.mcp(same)) == ["sales/eu", "sales/us"]
    assert listed_tables(cli.mcp(writer)) == []


@requirement("authority.attenuate.narrowing")
def test_an_earlier_expiry_holds_for_the_child_and_its_own_children(cli):
    parent = cli.mint(now=NINE, ttl=1800)
    child = cli.attenuate(parent, expires="2031-03-01T09:10:00Z")
    grandchild = cli.attenuate(child, table="notes")

    report = verified(cli, grandchild, at="2031-03-01T09:09:00Z")
    refusal = cli.refusal(*verifying(cli, grandchild, at="2031-03-01T09:11:00Z"))

    assert "user://reader" in values_under("on_behalf_of", report)
    assert "AuthorityExpired" in refusal.identifiers


@requirement("authority.attenuate.widens")
def test_a_child_cannot_add_an_action_or_a_table(cli):
    parent = cli.mint(table="sales/*")
    child = cli.attenuate(parent, action="read", table="sales/eu")
    verified(cli, child)

    refusals = [
        ("action", refusal_of_child(cli, parent, action=["read", "write"])),
        ("table", refusal_of_child(cli, parent, table=["sales/eu", "payroll"])),
        ("table", refusal_of_child(cli, parent, table="sales*")),
        ("table", refusal_of_child(cli, child, table="sales/us")),
    ]

    for dimension, refusal in refusals:
        assert "AttenuationWidens" in refusal.identifiers
        assert dimension in refusal.stderr.lower()


@requirement("authority.attenuate.widens")
@advisory("upstream code")
def test_admission_refuses_a_wider_block_that_the_holder_appended(cli):
    parent = cli.mint(table="notes", template="by_id")
    same = {"actions": ["read"], "tables": ["notes"], "templates": ["by_id"]}
    verified(cli, with_grant(cli, parent, **same))

    for dimension, more in {"action": "write", "table": "payroll", "template": "by_city"}.items():
        wider = {**same, f"{dimension}s": [*same[f"{dimension}s"], more]}
        refusal = cli.refusal(*verifying(cli, with_grant(cli, parent, **wider)))

        assert "AttenuationWidens" in refusal.identifiers
        assert dimension in refusal.stderr.lower()


@requirement("authority.attenuate.expiry-extended")
def test_a_child_may_end_with_its_parent_and_not_a_second_later(cli):
    parent = cli.mint(now=NINE, ttl=1800)
    shorter = cli.attenuate(parent, expires="2031-03-01T09:10:00Z")

    verified(cli, cli.attenuate(parent, expires="2031-03-01T09:30:00Z"), at=MOMENTS_LATER)
    longer = refusal_of_child(cli, parent, MOMENTS_LATER, expires="2031-03-01T09:30:01Z")
    restored = refusal_of_child(cli, shorter, MOMENTS_LATER, expires="2031-03-01T09:20:00Z")

    assert "AttenuationExpiryExtended" in longer.identifiers
    assert "AttenuationExpiryExtended" in restored.identifiers


@requirement("authority.attenuate.expiry-extended")
@advisory("upstream code")
def test_admission_refuses_a_later_expiry_that_the_holder_appended(cli):
    parent = cli.mint(now=NINE, ttl=1800)
    same = with_block(cli, parent, f"exp({NINE_THIRTY_IN_SECONDS});")
    later = with_block(cli, parent, f"exp({NINE_THIRTY_IN_SECONDS + 1});")

    verified(cli, same, at=MOMENTS_LATER)
    refusal = cli.refusal(*verifying(cli, later, at=MOMENTS_LATER))

    assert "AttenuationExpiryExtended" in refusal.identifiers


@requirement("authority.attenuate.tenant-dropped#1,2")
def test_naming_the_table_again_does_not_shed_its_tenant_scope(cli):
    cli.declare({"orders": {"partition_by": ["region"]}})
    cli.land("orders", [{"region": "north", "item": "skis"}, {"region": "south", "item": "fins"}])
    parent = cli.mint(tenant="orders=north")
    assert cli.mcp(parent).query("SELECT item FROM orders").rows == [["skis"]]

    # The verb may carry the scope into the child, or leave it out and be refused.
    outcome = cli.run(*attenuating(parent, table="orders"))
    child = outcome.stdout.strip()
    if outcome.status == 0:
        outcome = cli.run(*verifying(cli, child))

    if outcome.status == 0:
        assert cli.mcp(child).query("SELECT item FROM orders").rows == [["skis"]]
    else:
        assert "AttenuationTenantDropped" in outcome.identifiers


@requirement("authority.attenuate.tenant-dropped")
@advisory("upstream code")
def test_admission_refuses_a_block_without_the_tenant_or_with_another(cli):
    parent = cli.mint(table="orders", tenant="orders=north")
    verified(cli, with_grant(cli, parent, tables=["orders"], tenant=NORTH))

    for scope in ({}, {"tenant": {**NORTH, "value": "south"}}):
        refusal = cli.refusal(*verifying(cli, with_grant(cli, parent, tables=["orders"], **scope)))

        assert "AttenuationTenantDropped" in refusal.identifiers
