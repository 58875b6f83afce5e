"""What a cascade takes and leaves, and what citations of those rows resolve to afterwards."""

from contextful_suite import needs, requirement, shared_caller, unordered
from contextful_suite.checks.erasing import (
    AVAILABLE,
    ERASED,
    MISSING,
    TICKETS,
    UNREADABLE,
    verdict,
)
from contextful_suite.checks.table_reads import caching_reader, row_counts, statements

owner = shared_caller("shared-rows", "owner")


def ids(caller, table):
    return caller.query(f"SELECT id FROM {table}").column("id")


@requirement("disclosure.erase.shared-references")
def test_a_row_stays_while_any_column_of_any_run_points_at_it(owner):
    assert ids(owner, "images") == unordered(["3", "4", "20"])
    assert ids(owner, "blobs") == unordered(["shared", "ALONE", "unused", "mounted"])
    assert owner.query("SELECT 1 FROM frames").rows == []


@requirement("disclosure.erase.surviving-citations")
def test_a_row_survives_at_the_second_remove_and_keeps_what_it_points_at(owner):
    [[table, run, seq]] = owner.query("SELECT cited_table, cited_run, cited_seq FROM credits").rows

    assert verdict(owner, table, int(seq), run) == ERASED
    assert ids(owner, "licences") == ["l1"]


@requirement("read.reference.erased-verdict", "read.reference.available-verdict")
def test_each_citation_keeps_its_verdict_through_later_folds_landings_and_erasures(owner):
    expected = {
        ("posts", "r1"): [ERASED, AVAILABLE, ERASED, ERASED, MISSING],
        ("posts", "r2"): [AVAILABLE, ERASED, MISSING],
        ("posts", "r3"): [AVAILABLE, MISSING],
        ("images", "r2"): [ERASED, AVAILABLE, ERASED, ERASED, MISSING],
        ("blobs", "r1"): [ERASED, AVAILABLE, AVAILABLE, ERASED],
        ("frames", "r1"): [ERASED, MISSING],
        ("drafts", "r1"): [MISSING],
    }

    for (table, run), verdicts in expected.items():
        told = [verdict(owner, table, seq, run) for seq in range(len(verdicts))]
        assert told == verdicts, (table, run)
    for arguments in ({"as_of": "2030-01-01"}, {"vintage": "first"}, {"pin": {"posts": None}}):
        told = [verdict(owner, "posts", seq, **arguments) for seq in (0, 1, 4)]
        assert told == [ERASED, AVAILABLE, MISSING], arguments


@requirement("read.reference.index-visibility#1,2")
@needs("policy")
def test_a_restriction_closes_the_index_of_a_table_that_an_erasure_has_emptied(worlds):
    policies = {
        "masked": {"columns": {"phone": {"strategy": "hash"}}},
        "filtered": {"rows": {"predicate": "phone <> ''"}},
        "zoned": {"zone": {"allow": ["on-prem:lab"]}},
    }
    world = worlds.own(tables={name: TICKETS | {"policy": p} for name, p in policies.items()})
    for table in policies:
        world.land(table, [{"id": "t1", "customer": "ada", "phone": "1"}])
    world.erase("ada", policies)
    caller = world.credential(tables=["*"])

    for table in policies:
        assert [verdict(caller, table, seq) for seq in (0, 1)] == [UNREADABLE] * 2, table


@requirement("disclosure.erase.reader-frontier", "disclosure.erase.atomic-publication")
def test_a_running_server_drops_the_rows_of_each_erasure_from_every_read_that_it_has_made(worlds):
    customers, tables = ["ada", "bo", "cy"], ("tickets", "mails", "notes")
    cascading = {"erasure_key": "id", "referenced_by": [{"table": "mails", "column": "id"}]}
    blocks = TICKETS, TICKETS | {"primary_key": ["id"]}, cascading
    template = {"id": "all_mails", "sql": "SELECT * FROM mails"}
    world = worlds.own(
        marked=["*"],
        tables={
            name: block | {"result_cache": "1h"} for name, block in zip(tables, blocks, strict=True)
        },
        declarations={"query_templates": [template]},
    )
    for table in tables:
        world.land(table, [{"id": who, "customer": who} for who in customers])
    world.fold("mails", at="2024-01-01T01:00:00Z")
    world.anchor()
    reader, calls = caching_reader(world), statements("mails")
    everyone = " UNION ALL ".join(f"SELECT id FROM {table}" for table in tables)

    for gone in range(len(customers)):
        if gone:
            world.erase(customers[gone - 1], tables[:2])
        left = customers[gone:]
        for bound in ({}, {"as_of": "2024-01-01T00:30:00Z"}, {"as_of": "2024-01-02"}):
            assert reader.query(everyone, **bound).column("id") == unordered(left * 3), bound
            assert row_counts(reader, calls, **bound) == dict.fromkeys(calls, len(left)), bound
        assert verdict(reader, "notes", 1) == (AVAILABLE if "bo" in left else ERASED)


@requirement("read.subscribe.commit-order", "read.subscribe.resume")
def test_an_erasure_neither_drops_nor_repeats_the_notification_of_a_run(owner):
    for after, runs in (({}, ["r1", "r2", "r3"]), ({"posts": "r1/node-a"}, ["r2", "r3"])):
        messages = owner.call("context.subscribe", tables=["posts"], after=after)["messages"]

        assert [each["run_id"] for each in messages] == runs
    emptied = owner.call("context.subscribe", tables=["frames"])["messages"]
    assert [each["run_id"] for each in emptied] == ["r1"]
