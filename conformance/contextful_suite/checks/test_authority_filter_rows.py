"""authority.filter-rows: which rows a caller's relation holds."""

from contextful_suite import requirement, shared_caller, shared_world
from contextful_suite.checks.policy_manifests import ids

tickets = shared_world("tickets")
clerk = shared_caller("tickets", "clerk")


@requirement("authority.filter-rows.default-deny")
def test_a_table_that_appears_later_is_closed_unless_a_pattern_covers_it(worlds):
    world = worlds.own(stamped=["memos.memo"], tables={"notes": {}})
    narrow, wide = world.credential(tables=["notes"]), world.credential(tables=["*"])

    world.declare({"memos": {}})
    world.land("memos", [{"memo": "new"}])

    assert wide.query("SELECT memo FROM memos").rows == [["new"]]
    assert narrow.refusal("SELECT memo FROM memos").identifier == "EnforceUnknownRelation"


@requirement("authority.filter-rows.tenant-equality")
def test_the_tenant_scope_holds_where_the_statement_ignores_the_tenant(tickets, clerk):
    count = clerk.query("SELECT CAST(count(*) AS INTEGER) FROM tickets")

    assert ids(tickets.caller("clerk_of_all_teams"), "tickets") == [2, 3, 5]
    assert ids(clerk, "tickets") == [3, 5]
    assert count.cell == 2
    assert clerk.query("SELECT id FROM tickets WHERE id = 2").rows == []


@requirement("authority.filter-rows.subject-relation")
def test_a_member_full_of_sql_matches_only_the_row_that_holds_the_same_text(tickets):
    task, agent, host, *_ = (row["said"] for row in tickets.rows("echoes"))
    subject = {"task": task, "agent": agent, "host": host}

    assert ids(tickets.credential(tables=["echoes"], subject=subject), "echoes") == [1, 2, 3]


@requirement("authority.filter-rows.subject-relation")
def test_a_member_that_spells_a_column_is_not_that_column(tickets):
    assert ids(tickets.credential(tables=["echoes"], subject={"task": "said"}), "echoes") == [5]


@requirement("authority.filter-rows.exception")
def test_an_exception_takes_the_place_of_the_predicate(tickets, clerk):
    # The same person gains another's open ticket, and loses a closed one of their own.
    assert ids(clerk, "tickets") == [3, 5]
    assert ids(tickets.caller("triager"), "tickets") == [1, 3]


@requirement("authority.filter-rows.exception#2")
def test_the_earliest_exception_that_is_met_applies(tickets):
    # The auditor meets both conditions; `chores` declares the narrower exception first.
    subject = {"agent": "agent://auditor", "task": "triage"}

    assert ids(tickets.caller("auditor"), "tickets") == [1, 3, 4, 5, 7]
    assert ids(tickets.credential(tables=["chores"], subject=subject), "chores") == [1]


@requirement("authority.filter-rows.override")
def test_an_exception_lifts_neither_tenant_scope_nor_zone_nor_mask(tickets):
    auditor = tickets.caller("auditor")

    assert ids(auditor, "tickets") == [1, 3, 4, 5, 7]
    assert auditor.query("SELECT title FROM tickets WHERE id = 1").cell == "Ala"
    assert ids(tickets.caller("auditor_out_of_zone"), "tickets") == []


@requirement("authority.filter-rows.exception#1,2", "authority.filter-rows.subject-relation")
def test_a_null_meets_no_predicate_and_no_condition(worlds):
    exceptions = [
        {"when": "subject.agent <> 'agent://intern'", "predicate": "true"},
        {"when": "subject.task = 'lockdown'", "predicate": "false"},
    ]
    policy = {"rows": {"predicate": "host = subject.host OR id = 4", "exception": exceptions}}
    world = worlds.own(tables={"notes": {"columns": {"id": "int32"}, "policy": policy}})
    hosts = ["desk", "Desk", "", None, None]
    world.land("notes", [{"id": number, "host": host} for number, host in enumerate(hosts)])

    def seen(**subject):
        return ids(world.credential(tables=["notes"], subject=subject), "notes")

    assert seen() == [4]
    assert seen(host="desk", task="Lockdown") == [0, 4]
    assert seen(host="desk", task="lockdown") == []
    assert seen(agent="agent://intern2", task="lockdown") == [0, 1, 2, 3, 4]
