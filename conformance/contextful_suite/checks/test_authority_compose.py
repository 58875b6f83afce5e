"""authority.compose: how the restrictions on one table add up to the caller's relation."""

from contextful_suite import needs, requirement, shared_caller, shared_world, unordered
from contextful_suite.checks.payloads import listed_paths
from contextful_suite.checks.policy_manifests import ids

tickets = shared_world("tickets")
clerk = shared_caller("tickets", "clerk")

CLERKS_TICKETS = unordered([[3, "Cab"], [5, "Eng"]])


@requirement("authority.compose.registered-relation")
def test_a_table_is_restricted_wherever_a_statement_names_it(clerk):
    for sql in (
        "SELECT id, title FROM tickets",
        "SELECT id, title FROM (SELECT * FROM tickets) AS inner_query",
        "WITH everything AS (SELECT * FROM tickets) SELECT id, title FROM everything",
        "SELECT b.id, b.title FROM tickets a FULL JOIN tickets b ON a.id = b.id",
        "SELECT DISTINCT b.id, b.title FROM tickets a CROSS JOIN tickets b",
        "SELECT id, title FROM tickets UNION SELECT id, title FROM tickets",
        "SELECT id, (SELECT title FROM tickets b WHERE b.id = a.id) FROM tickets a",
    ):
        assert clerk.query(sql).rows == CLERKS_TICKETS


@requirement("authority.compose.registered-relation")
def test_a_subquery_in_a_filter_finds_no_hidden_row_or_stored_value(clerk):
    exists = "SELECT 1 WHERE EXISTS (SELECT 1 FROM tickets WHERE {})"

    assert clerk.query(exists.format("id = 3")).rows == [[1]]
    assert clerk.query(exists.format("id IN (1, 2) OR title = 'Cable'")).rows == []


@requirement("authority.compose.relation-order")
def test_tenant_scope_and_row_policy_see_the_values_that_masks_hide(clerk):
    answer = clerk.query("SELECT id, team, owner FROM tickets")

    assert answer.rows == unordered([[3, "r", "user"], [5, "r", "user"]])


@requirement("authority.compose.relation-order")
def test_the_zone_drops_only_what_tenant_scope_and_row_policy_left(tickets):
    answer = tickets.caller("clerk_out_of_zone").query("SELECT id FROM tickets")
    (entry,) = answer["contextful.restriction"]["tables"]

    assert int(entry["rows_dropped"]) == 2


@requirement("authority.compose.relation-order#2")
def test_a_cell_that_the_zone_nulls_stays_null_under_a_mask(tickets, clerk):
    sql = "SELECT ailment FROM tickets"

    assert clerk.query(sql).rows == [[""], [""]]
    assert tickets.caller("clerk_in_the_cloud").query(sql).rows == [[None], [None]]


@requirement("authority.compose.conjunctive-narrowing#1,2")
def test_a_row_needs_tenant_scope_row_policy_and_zone_to_admit_it(tickets, clerk):
    by_policy = ids(tickets.caller("clerk_of_all_teams"), "tickets")
    by_tenant = ids(tickets.caller("auditor"), "tickets")

    assert (by_policy, by_tenant) == ([2, 3, 5], [1, 3, 4, 5, 7])
    assert ids(clerk, "tickets") == [3, 5]
    assert ids(tickets.caller("clerk_out_of_zone"), "tickets") == []


@requirement("authority.compose.before-the-cut")
def test_a_hidden_row_takes_no_place_under_a_statements_limit(clerk):
    assert clerk.query("SELECT id FROM tickets ORDER BY id LIMIT 2").rows == [[3], [5]]
    assert clerk.query("SELECT id FROM tickets ORDER BY id DESC LIMIT 1").rows == [[5]]
    assert clerk.query("SELECT id FROM tickets ORDER BY id LIMIT 1 OFFSET 1").rows == [[5]]
    assert clerk.query("SELECT id FROM tickets LIMIT 2").rows == unordered([[3], [5]])


@requirement("authority.compose.before-the-cut")
def test_a_hidden_row_neither_fills_a_page_nor_marks_it_truncated(clerk):
    whole = clerk.query("SELECT id FROM tickets ORDER BY id", limit=2)
    cut = clerk.query("SELECT id FROM tickets ORDER BY id", limit=1)

    assert (whole.rows, whole.truncated) == ([[3], [5]], False)
    assert (cut.rows, cut.truncated) == ([[3]], True)


@requirement("read.register.bare-name")
@needs("policy")
def test_statement_template_and_preview_read_the_same_restricted_view(clerk):
    previewed = [
        [row["id"], row["title"]]
        for path in listed_paths(clerk, "tickets")
        for row in clerk.call("context.file", path=path).records
    ]

    assert clerk.query('SELECT id, title FROM "tickets"').rows == CLERKS_TICKETS
    assert clerk.call("titles").rows == CLERKS_TICKETS
    assert previewed == CLERKS_TICKETS


@requirement("authority.grant.template-tables")
@needs("policy")
def test_a_template_reads_an_ungranted_table_under_its_row_policy_and_masks(tickets):
    clerk = tickets.caller("clerk_with_templates_alone")

    assert clerk.call("titles").rows == unordered([[2, "Boi"], [3, "Cab"], [5, "Eng"]])
    assert clerk.call("titled", title="Cab").rows == [[3]]
    assert clerk.call("titled", title="Cable").rows == []
    assert clerk.refusal("SELECT id FROM tickets").identifier == "EnforceUnknownRelation"


@requirement("authority.mask.equality")
def test_a_filter_on_a_masked_tenant_column_compares_the_masked_value(clerk):
    assert clerk.query("SELECT id FROM tickets WHERE team LIKE 'r'").rows == unordered([[3], [5]])
    assert clerk.query("SELECT id FROM tickets WHERE team = 'red'").rows == []
