"""authority.revoke: withdrawing credentials by a denylist, or by an epoch."""

import pytest

from contextful_suite import Answer, advisory, requirement
from contextful_suite.checks.audit_chain import NOTE
from contextful_suite.checks.credentials import on_each_transport, verified, verifying
from contextful_suite.harness.errors import Blocked

READS = "reads"
REVOKED = "AuthorityRevoked"


@pytest.fixture
def world(worlds):
    return worlds.own("admission")


def fare(caller):
    try:
        outcome = caller.attempt("context.query", sql=NOTE)
    except Blocked:
        outcome = caller.admission_refusal(NOTE)
    assert ('"kept' in outcome.text) == isinstance(outcome, Answer)
    return READS if isinstance(outcome, Answer) else outcome.identifier


def standing(*callers):
    """How each caller fares, which must be the same on each transport that the target has."""
    fares = [[fare(each) for each in on_each_transport(caller)] for caller in callers]
    return [first if set(rest) <= {first} else [first, *rest] for first, *rest in fares]


def reader(world, **options):
    return world.credential(tables=["notes"], fresh=True, **options)


def child_of(world, parent):
    return world.attenuate(parent, tables=["notes"])


@requirement("authority.revoke.denylist")
def test_a_denylisted_credential_and_its_descendants_are_refused(world):
    listed, other = reader(world), reader(world)
    grandchild = child_of(world, child_of(world, listed))
    assert standing(listed, grandchild) == [READS, READS]

    world.revoke(listed)

    assert standing(listed, grandchild, other) == [REVOKED, REVOKED, READS]
    world.revoke(other)
    assert standing(listed, other, child_of(world, other)) == [REVOKED] * 3


@requirement("authority.revoke.revocation-id#1,2")
def test_denylisting_a_child_spares_its_parent_and_its_sibling(world):
    parent = reader(world)
    child, sibling = child_of(world, parent), child_of(world, parent)
    grandchild = child_of(world, child)
    assert standing(child, grandchild) == [READS, READS]

    world.revoke(child)

    assert standing(child, grandchild) == [REVOKED, REVOKED]
    assert standing(parent, sibling) == [READS, READS]


@requirement("authority.revoke.revocation-id")
@advisory("upstream code")
def test_verify_prints_the_identifiers_from_the_root_down_and_the_roots_id_may_be_listed(cli):
    parent = cli.mint()
    child = cli.attenuate(parent, table="notes")
    root_id = cli.succeed("token", "introspect", "--token", parent).json["authority"]["rev"]["id"]
    cli.write("denylist", f"# withdrawn on Monday\n\n  {root_id}  \n")

    root, _own = verified(cli, child)["rev_ids"]
    refusal = cli.refusal(*verifying(cli, child, denylist="denylist"))

    assert verified(cli, parent)["rev_ids"] == [root]
    assert "AuthorityRevoked" in refusal.identifiers


@requirement("authority.revoke.revoked")
def test_a_credential_withdrawn_by_denylist_or_epoch_is_told_so_and_reads_nothing(world):
    listed, outdated = reader(world), reader(world)
    assert standing(listed, outdated) == [READS, READS]

    world.revoke(listed)
    assert standing(listed) == [REVOKED]
    world.raise_epoch()
    assert standing(outdated) == [REVOKED]


@requirement("authority.revoke.epoch#1,2")
def test_an_epoch_ends_what_was_minted_before_it_in_its_audience(world):
    earlier = reader(world)

    world.raise_epoch(audience="contextful://elsewhere")
    assert standing(earlier) == [READS]
    world.raise_epoch()
    later = reader(world)
    assert standing(earlier, later) == [REVOKED, READS]
    world.raise_epoch()
    assert standing(later) == [REVOKED]


@requirement("authority.revoke.epoch#1,2")
def test_an_epoch_for_one_tenant_or_class_of_principal_spares_the_others(worlds):
    rows = [{"region": region, "note": "kept"} for region in ("north", "south")]
    world = worlds.own(
        tables={"notes": {"partition_by": ["region"]}},
        steps=[{"land": {"table": "notes", "rows": rows}}],
    )
    north, south = (reader(world, tenant={"table": "notes", "value": r["region"]}) for r in rows)
    robot = reader(world, subject={"on_behalf_of": None, "agent": "agent://crawler"})

    world.raise_epoch(tenant="north")
    assert standing(north, south, robot) == [REVOKED, READS, READS]
    world.raise_epoch(principal_class="unattributed")
    assert standing(north, south, robot) == [REVOKED, READS, REVOKED]


@requirement("authority.revoke.epoch#1,2")
def test_each_scope_keeps_its_own_epoch_and_needs_all_of_its_parts_to_match(worlds):
    world = worlds.own(tables={name: {"partition_by": ["region"]} for name in ("notes", "tags")})
    world.land("notes", [{"region": "north", "note": "kept"}])
    north = {"table": "notes", "value": "north"}
    tags = {"tables": ["tags"], "tenant": {"table": "tags", "value": "south"}}
    person = reader(world, subject={"agent": "agent://helper"})
    robot = reader(world, subject={"on_behalf_of": None, "agent": "agent://crawler"}, tenant=north)
    twofold = world.credential(grants=[tags, {"tables": ["notes"], "tenant": north}])

    world.raise_epoch(tenant="north", principal_class="delegated")
    renewed = reader(world, tenant=north)
    world.raise_epoch(tenant="west")
    assert standing(twofold, robot, person, renewed) == [REVOKED, READS, READS, READS]
    world.raise_epoch(principal_class="delegated")
    latest = reader(world, tenant=north)
    assert standing(robot, person, renewed, latest) == [READS, REVOKED, REVOKED, READS]


@requirement("authority.revoke.epoch")
@advisory("upstream code")
def test_a_named_key_ledger_that_is_missing_admits_nobody(cli):
    _ = cli.public_key
    cli.succeed("token", "revoke")
    token = cli.mint()

    verified(cli, token, keyset=".contextful/keyset.toml")
    refusal = cli.refusal(*verifying(cli, token, keyset="missing.toml"))

    assert "KeySetLedgerUnavailable" in refusal.identifiers


@requirement("authority.revoke.epoch#1,2")
def test_an_epoch_reaches_a_child_and_spares_a_tenant_of_a_similar_name(worlds):
    regions = ("north", "North", "north2")
    world = worlds.own(tables={"notes": {"partition_by": ["region"]}})
    world.land("notes", [{"region": region, "note": "kept"} for region in regions])
    north, *similar = (reader(world, tenant={"table": "notes", "value": r}) for r in regions)
    child = world.attenuate(north, actions=["read"])

    world.raise_epoch(tenant="north")
    derived_since = world.attenuate(north, actions=["read"])

    assert standing(child, derived_since) == [REVOKED, REVOKED]
    assert standing(*similar) == [READS, READS]
