"""disclosure.erase: who may erase, and which rows each selector takes."""

import re

from contextful_suite import requirement
from contextful_suite.checks.erasing import (
    TICKETS,
    erase_as,
    forgetting,
    key_set,
    land_tickets,
    presenting,
    remaining,
)
from contextful_suite.checks.payloads import leaves
from contextful_suite.harness.errors import Blocked

ADA = {"subject": "ada", "tables": ["tickets"]}
# The shortest signature in use, 64 bytes, takes 86 characters of base64.
SIGNATURE = re.compile(r"[A-Za-z0-9+/_-]{86,}")


def land_tenants(cli):
    cli.declare({name: {"partition_by": ["account"]} for name in ("orders", "invoices")})
    cli.land("orders", [{"id": "o1", "account": "north"}, {"id": "o2", "account": "south"}])
    cli.land("invoices", [{"id": "i1", "account": "north"}, {"id": "i2", "account": "northern"}])


@requirement("disclosure.erase.privilege#1,2")
def test_only_a_credential_with_the_forget_action_erases(cli):
    land_tickets(cli)

    for actions in (None, ["read", "write"]):
        refusal = cli.refusal(*cli.erasing(**ADA), variables=presenting(cli.mint(action=actions)))
        assert "ErasureUngranted" in refusal.identifiers
    elsewhere = cli.refusal(*cli.erasing(**ADA), variables=forgetting(cli, table="payroll"))
    assert "ErasureUngranted" in elsewhere.identifiers
    assert remaining(cli, "tickets") == ["t1", "t2"]

    cli.erase(**ADA)
    assert remaining(cli, "tickets") == ["t2"]


@requirement("disclosure.erase.unsupported-scope")
def test_a_malformed_selector_or_a_restricted_grant_erases_nothing(cli):
    cli.declare({"tickets": {**TICKETS, "partition_by": ["account"]}})
    cli.land("tickets", [{"id": f"t{n}", "customer": "ada", "account": f"a{n}"} for n in (1, 2)])
    unrestricted = forgetting(cli)

    def refused(variables, **selector):
        return cli.refusal(*cli.erasing(**selector), variables=variables).identifiers

    for keys in ([], [{"table": "tickets"}]):
        file = key_set(cli, keys=keys)
        assert "ErasureScopeUnsupported" in refused(unrestricted, key_set=file, tables=["tickets"])
    assert "ErasureScopeUnsupported" in refused(forgetting(cli, tenant="tickets=a1"), **ADA)
    assert remaining(cli, "tickets") == ["t1", "t2"]

    file = key_set(cli, keys=[{"table": "tickets", "key": "t1"}])
    erase_as(cli, unrestricted, key_set=file, tables=["tickets"])


@requirement("disclosure.erase.subject-column")
def test_erasing_a_subject_needs_the_column_in_every_table_named(cli):
    cli.declare({"tickets": TICKETS, "calls": {"erasure_key": "id"}})
    cli.land("tickets", [{"id": "t1", "customer": "ada"}, {"id": "ada", "customer": "bo"}])
    cli.land("calls", [{"id": "c1", "customer": "ada", "subject_id": "ada"}])
    variables = forgetting(cli)

    refusal = cli.refusal(
        *cli.erasing(subject="ada", tables=["tickets", "calls"]), variables=variables
    )
    assert "ErasureSubjectUndeclared" in refusal.identifiers
    assert remaining(cli, "tickets", "calls") == ["ada", "c1", "t1"]

    erase_as(cli, variables, **ADA)
    assert remaining(cli, "tickets", "calls") == ["ada", "c1"]


@requirement("disclosure.erase.key-set")
def test_a_key_set_erases_each_listed_key_from_its_own_table_only(cli):
    cli.declare({"tickets": {"erasure_key": "code"}, "calls": {"primary_key": ["code"]}})
    codes = ["k1", "k1", "k2", "k10", "K1", None, "k' OR 'a' = 'a"]
    cli.land(
        "tickets", [{"id": f"t{n}", "code": code, "see": "k1"} for n, code in enumerate(codes)]
    )
    cli.land("calls", [{"id": "c1", "code": "k1"}, {"id": "c2", "code": "k2"}])
    pairs = [("tickets", "k1"), ("tickets", codes[-1]), ("tickets", "absent"), ("calls", "k2")]
    keys = [{"table": table, "key": key} for table, key in pairs]

    cli.erase(["tickets", "calls"], key_set={"keys": keys})

    assert remaining(cli, "tickets", "calls") == ["c1", "t2", "t3", "t4", "t5"]


@requirement("disclosure.erase.column-key-set#1,2")
def test_a_column_key_set_finds_its_own_tables_and_takes_no_list_of_them(cli):
    declared = {"erasure_key": "id", "columns": {"customer": "utf8"}}
    cli.declare({"tickets": declared, "calls": declared, "staff": {"erasure_key": "id"}})
    for table in ("tickets", "calls"):
        cli.land(table, [{"id": f"{table}-{who}", "customer": who} for who in ("ada", "bo", "cy")])
    cli.land("staff", [{"id": "ada"}])
    file = key_set(cli, column="customer", keys=["ada", "cy"])
    variables = forgetting(cli)

    cli.refusal(*cli.erasing(key_set=file, tables=["tickets"]), variables=variables)
    assert len(remaining(cli, "tickets", "calls")) == 6

    erase_as(cli, variables, key_set=file)
    assert remaining(cli, "tickets", "calls", "staff") == ["ada", "calls-bo", "tickets-bo"]


def require_tenant_flag(cli):
    """The flag is ours, so a target that takes it for bad usage has not failed."""
    if (
        cli.run(
            "context",
            "erase",
            "--tenant",
            "nobody",
            "--project",
            "absent",
            "--issuer-key",
            "absent",
        ).status
        == 2
    ):
        raise Blocked("the target's `context erase` has no --tenant", optional=True)
    cli.note_optional("context erase --tenant")


@requirement("disclosure.erase.tenant-rewrite")
def test_erasing_a_tenant_takes_its_rows_from_every_table_and_prints_a_receipt(cli):
    require_tenant_flag(cli)
    land_tenants(cli)
    cli.fold("orders")
    cli.land("orders", [{"id": "o3", "account": "north"}, {"id": "o4", "account": "North"}])

    receipt = erase_as(cli, {}, tenant="north").json

    assert remaining(cli, "orders", "invoices") == ["i2", "o2", "o4"]
    assert [leaf for leaf in leaves(receipt) if SIGNATURE.search(str(leaf))] != []


@requirement("disclosure.erase.owner-only")
def test_no_credential_erases_a_tenant(cli):
    require_tenant_flag(cli)
    land_tenants(cli)
    words = cli.erasing(tenant="north")

    refusal = cli.refusal(*words, variables=forgetting(cli))

    assert "PurgeRequiresOwner" in refusal.identifiers
    assert len(remaining(cli, "orders", "invoices")) == 4
    cli.succeed(*words)
