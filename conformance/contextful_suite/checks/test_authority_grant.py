import re
from contextlib import suppress

import pytest

from contextful_suite import advisory, needs, requirement, shared_caller, shared_world
from contextful_suite.checks.credentials import listed_tables
from contextful_suite.checks.payloads import listed_paths
from contextful_suite.harness.errors import Blocked

grants = shared_world("grants")
clerk = shared_caller("grants", "clerk")
regional = shared_caller("grants", "regional")
director = shared_caller("grants", "director")
producer = shared_caller("grants", "producer")

unlimited = shared_caller("grant-ceilings", "unlimited")
rationed = shared_caller("grant-ceilings", "rationed")

TEMPLATES = {"employees", "sales_origin"}
ENDLESS = (
    "WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter)"
    " SELECT count(*) FROM counter, {}"
)
KILOBYTE_ROWS = f"SELECT id, '{'x' * 1000}' AS filler FROM {{}}"


@requirement("authority.grant.actions#1,2")
def test_only_the_read_action_opens_a_table(grants):
    others = ["write", "execute", "admin", "forget"]
    reader = grants.credential(actions=[*others, "read"], tables=["sales"])
    bystander = grants.credential(actions=others, tables=["sales"])

    assert reader.query("SELECT origin FROM sales").rows == [["head office"]]
    assert bystander.refusal("SELECT origin FROM sales").identifier == "EnforceUnknownRelation"


@requirement("authority.grant.aggregate")
def test_a_writer_cannot_count_or_list_what_it_writes(clerk, producer):
    count = "SELECT count(*) FROM sales"

    assert int(clerk.query(count).cell) == 1
    assert producer.refusal(count).identifier == "EnforceUnknownRelation"
    assert listed_tables(producer) == []


@requirement("authority.grant.unknown-action")
def test_a_misspelt_action_is_not_signed(cli):
    cli.mint(action=["read", "write", "execute", "admin", "forget"])

    refusal = cli.refusal(*cli.minting(action=["read", "wirte"]))

    assert "GrantActionUnknown" in refusal.identifiers


@requirement("authority.grant.write-not-covered")
def test_landing_needs_write_on_that_table(cli):
    cli.declare({"notes": {}})

    def land(note, **grant):
        variables = {"CONTEXTFUL_TOKEN": cli.mint(**grant)}
        words = cli.landing("notes", [{"note": note}])
        return cli.run(*words, "--public-key", cli.public_key, variables=variables)

    writer = land("covered", action="write", table="notes")
    reader = land("read only", action="read", table="notes")
    stranger = land("elsewhere", action="write", table="memos")

    assert writer.status == 0
    assert "GrantWriteNotCovered" in reader.identifiers
    assert "GrantWriteNotCovered" in stranger.identifiers
    assert cli.query("SELECT note FROM notes").rows == [["covered"]]


@requirement("authority.grant.pattern-forms")
def test_an_exact_name_matches_no_longer_name(clerk):
    assert clerk.query("SELECT origin FROM sales").rows == [["head office"]]
    assert clerk.refusal("SELECT origin FROM salesforce").identifier == "EnforceUnknownRelation"
    assert clerk.refusal('SELECT origin FROM "sales/eu"').identifier == "EnforceUnknownRelation"


@requirement("authority.grant.pattern-forms#1,2")
def test_a_prefix_matches_at_any_depth_but_not_its_own_stem(regional):
    assert regional.query('SELECT origin FROM "sales/eu"').rows == [["europe"]]
    assert regional.query('SELECT origin FROM "sales/eu/returns"').rows == [["returns"]]
    assert regional.refusal("SELECT origin FROM sales").identifier == "EnforceUnknownRelation"
    assert regional.refusal("SELECT origin FROM salesforce").identifier == "EnforceUnknownRelation"


@requirement("authority.grant.star")
def test_a_star_matches_every_table(director):
    assert director.query("SELECT origin FROM salesforce").rows == [["leads"]]
    assert director.query('SELECT origin FROM "sales/eu/returns"').rows == [["returns"]]


@requirement("authority.grant.star")
def test_a_star_lifts_neither_the_guard_nor_a_ceiling(director):
    assert director.refusal("SELECT * FROM range(3)").identifier == "TableFunctionRefused"
    assert len(director.query("SELECT employee FROM payroll").rows) == 2


@requirement("authority.grant.malformed-pattern")
def test_a_star_before_the_end_is_not_signed(cli):
    cli.mint(table=["sales", "sales/*", "*"])

    inside = cli.refusal(*cli.minting(table="sales/*/returns"))
    leading = cli.refusal(*cli.minting(table=["sales", "*/eu"]))

    assert "GrantPatternMalformed" in inside.identifiers
    assert "GrantPatternMalformed" in leading.identifiers


@requirement("authority.grant.template-allowlist")
def test_each_caller_is_offered_the_templates_that_its_grant_names(clerk, director, regional):
    assert TEMPLATES & set(clerk.tools()) == {"employees"}
    assert TEMPLATES & set(director.tools()) == TEMPLATES
    assert TEMPLATES & set(regional.tools()) == set()
    assert clerk.call("employees").rows != []


@requirement("authority.grant.template-not-allowed")
def test_a_template_outside_the_grant_is_refused_though_its_table_is_granted(clerk, director):
    admitted = director.call("context.execute_query", id="sales_origin")
    by_id = clerk.call_refusal("context.execute_query", id="sales_origin")
    by_name = clerk.call_refusal("sales_origin")

    assert admitted.rows == [["head office"]]
    assert by_id.identifier == "GrantTemplateNotAllowed"
    assert by_name.identifier == "GrantTemplateNotAllowed"


@requirement("authority.grant.template-not-allowed")
@advisory("upstream code")
def test_an_undeclared_template_is_refused_like_an_ungranted_one(clerk):
    refusal = clerk.call_refusal("context.execute_query", id="never_declared")

    assert refusal.identifier == "GrantTemplateNotAllowed"


@requirement("authority.grant.template-tables#1,2")
def test_a_template_reads_a_table_that_stays_closed_to_sql(grants, clerk):
    answer = clerk.call("context.execute_query", id="employees")
    # Asked second, so that a relation left behind by the template would show.
    refusal = clerk.refusal("SELECT employee FROM payroll")

    assert answer.rows == [[grants.values["employee"]]]
    assert refusal.identifier == "EnforceUnknownRelation"


@requirement("authority.grant.fields#1,2")
def test_a_ceiling_binds_only_the_grant_that_states_it(rationed, unlimited):
    assert len(rationed.query("SELECT id FROM plain").rows) < 8
    assert len(unlimited.query(KILOBYTE_ROWS.format("plain")).rows) == 8


@requirement("authority.grant.row-ceiling")
@pytest.mark.parametrize(
    ("sql", "limit", "rows"),
    [
        pytest.param("SELECT id FROM plain", 7, 6, id="grant"),
        pytest.param("SELECT id FROM plain", 5, 5, id="request"),
        pytest.param("SELECT plain.id FROM plain, limited", 5, 3, id="table"),
        pytest.param("SELECT id FROM limited", 2, 2, id="request-below-table"),
    ],
)
def test_the_smallest_row_ceiling_applies(rationed, sql, limit, rows):
    assert len(rationed.query(sql, limit=limit).rows) == rows


@requirement("authority.grant.row-ceiling")
def test_a_template_may_lower_the_row_ceiling_but_not_raise_it(rationed):
    assert len(rationed.call("context.execute_query", id="up_to_four").rows) == 4
    assert len(rationed.call("context.execute_query", id="up_to_seven").rows) == 6


# Each endless statement also runs under a longer ceiling, so that a server which overlooks the
# shortest gives a wrong answer instead of hanging.
@requirement("authority.grant.duration-ceiling")
@pytest.mark.parametrize(
    ("caller", "table", "requested", "deadline"),
    [
        pytest.param("impatient", "plain", 3000, 43, id="grant"),
        pytest.param("rationed", "hurried", 3000, 61, id="table"),
        pytest.param("rationed", "plain", 37, 37, id="request"),
    ],
)
def test_the_shortest_deadline_applies(worlds, caller, table, requested, deadline):
    reader = worlds.shared("grant-ceilings").caller(caller)

    refusal = reader.refusal(ENDLESS.format(table), max_duration_ms=requested)

    assert refusal.identifier == "ReadDurationExceeded"
    assert str(deadline) in re.findall(r"\d+", refusal.message)


@requirement("authority.grant.duration-ceiling")
def test_the_deadline_of_an_untouched_table_does_not_apply(rationed):
    admitted = rationed.query("SELECT count(*) FROM plain")
    refusal = rationed.refusal(ENDLESS.format("plain"), max_duration_ms=137)

    assert int(admitted.cell) == 8
    assert "137" in re.findall(r"\d+", refusal.message)


@requirement("authority.grant.byte-ceiling")
@pytest.mark.parametrize(
    ("table", "requested", "most_rows"),
    [
        pytest.param("plain", 1_000_000, 4, id="grant"),
        pytest.param("limited", 1_000_000, 2, id="table"),
        pytest.param("plain", 2800, 2, id="request"),
    ],
)
def test_the_smallest_byte_budget_applies(rationed, table, requested, most_rows):
    answer = rationed.query(KILOBYTE_ROWS.format(table), max_response_bytes=requested)

    # How many rows fit depends on the size of the envelope, which is left free.
    assert 1 <= len(answer.rows) <= most_rows


@requirement("authority.grant.byte-ceiling#2")
def test_there_is_no_byte_budget_unless_one_is_declared(unlimited):
    wide = f"SELECT '{'x' * 4000}' AS filler FROM plain a, plain b, plain c"

    assert len(unlimited.query(wide).rows) == 512


@requirement("authority.grant.duration-ceiling#2")
def test_there_is_no_deadline_unless_one_is_declared(unlimited):
    counting = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1500)"

    # It outlasts the deadlines that other grants and tables of this world declare.
    assert int(unlimited.query(f"{counting} SELECT count(*) FROM n, plain").cell) == 12000


@requirement("authority.grant.actions#1,2", "authority.grant.aggregate")
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("context.describe", {"table": "sales"}),
        ("context.execute_query", {"id": "sales_origin"}),
        ("sales_origin", {}),
        ("context.file", None),
        ("corpus.retrieve", {"query": "office", "tables": ["sales"]}),
        ("context.reference", {"table": "sales", "run": "r1", "seq": 0}),
        ("context.subscribe", {"tables": ["sales"]}),
    ],
    ids=["describe", "execute", "template", "file", "retrieve", "reference", "subscribe"],
)
def test_no_tool_opens_a_table_to_a_writer(grants, director, tool, arguments):
    if arguments is None:
        arguments = {"path": listed_paths(director, "sales")[0]}

    director.call(tool, **arguments)
    for actions in (["write"], ["execute", "admin", "forget"]):
        writer = grants.credential(actions=actions, tables=["*"], templates=["*"])
        writer.call_refusal(tool, **arguments)


@requirement("authority.grant.actions#2")
def test_other_actions_take_no_template_or_listing_from_a_reader(grants):
    actions = ["write", "read", "execute", "admin", "forget"]
    caller = grants.credential(actions=actions, tables=["sales"], templates=["sales_origin", "*"])

    assert TEMPLATES & set(caller.tools()) == TEMPLATES
    assert caller.call("employees").rows != []
    assert listed_tables(caller) == ["sales"]
    assert listed_paths(caller, "sales") != []


@requirement("authority.grant.aggregate")
def test_a_writer_is_shown_no_file(producer):
    assert producer.call("context.files").rows == []


@requirement("authority.grant.aggregate")
def test_a_writer_s_search_of_everything_finds_nothing(producer, director):
    assert director.call("corpus.retrieve", query="office").rows != []
    assert producer.call("corpus.retrieve", query="office").rows == []


@requirement("authority.grant.pattern-forms#1,2")
@pytest.mark.parametrize(
    ("patterns", "listed"),
    [
        (["sales*"], ["sales", "sales/eu", "sales/eu/returns", "salesforce"]),
        (["sales/eu", "ales", "eu/*", "sale_", "pay%", "sales.eu/*"], ["sales/eu"]),
        (["nothing", "sales/eu/*", "payroll"], ["payroll", "sales/eu/returns"]),
    ],
    ids=["bare-prefix", "no-wildcards", "several"],
)
def test_a_pattern_is_plain_text_matched_from_the_start(grants, patterns, listed):
    caller = grants.credential(tables=patterns)

    assert listed_tables(caller) == listed
    assert ("salesforce" in caller.call("context.files").text) == ("salesforce" in listed)


@requirement("authority.grant.template-allowlist", "authority.grant.template-not-allowed")
def test_a_template_id_that_resembles_a_granted_one_is_not_granted(grants):
    similar = ["employee", "employees2", "EMPLOYEES", "sales_origin"]
    caller = grants.credential(tables=["*"], templates=similar)

    assert TEMPLATES & set(caller.tools()) == {"sales_origin"}
    assert caller.call_refusal("employees").identifier == "GrantTemplateNotAllowed"


@requirement("authority.grant.template-allowlist", "authority.grant.template-not-allowed")
def test_a_table_pattern_or_a_prefix_names_no_template(grants):
    callers = [grants.credential(tables=["*", *sorted(TEMPLATES)])]
    # An issuer may decline to sign a template name that ends in a star.
    with suppress(Blocked):
        callers.append(grants.credential(tables=["*"], templates=["employ*", "sales_*"]))

    for caller in callers:
        refusal = caller.call_refusal("context.execute_query", id="employees")

        assert TEMPLATES & set(caller.tools()) == set()
        assert refusal.identifier == "GrantTemplateNotAllowed"


@requirement("authority.grant.template-allowlist", "authority.grant.template-tables")
@needs("policy")
def test_each_of_two_grants_brings_its_templates(grants):
    caller = grants.credential(
        grants=[{"tables": ["sales/*"], "templates": [name]} for name in sorted(TEMPLATES)]
    )

    assert TEMPLATES & set(caller.tools()) == TEMPLATES
    assert caller.call("sales_origin").rows == [["head office"]]
    assert caller.call("employees").rows != []


@requirement("authority.grant.pattern-forms", "read.register.file-preview-target")
def test_a_table_s_files_are_not_those_of_the_tables_beneath_it(clerk, regional):
    for path in listed_paths(regional, "sales/eu"):
        assert len(regional.call("context.file", path=path).rows) == 1
        clerk.call_refusal("context.file", path=path)
        assert path not in clerk.call("context.files").text


@requirement("authority.grant.pattern-forms")
def test_a_pattern_in_another_letter_case_matches_nothing(grants):
    caller = grants.credential(tables=["SALES", "Sales/*", "payroll"])

    assert listed_tables(caller) == ["payroll"]
    for name in ("sales", "SALES", "Sales/eu"):
        assert caller.refusal(f'SELECT 1 FROM "{name}"').identifier == "EnforceUnknownRelation"


@requirement("authority.grant.template-tables#2", "authority.refuse.ungranted-table#1,2")
def test_a_template_s_table_stays_closed_to_the_other_tools(clerk, director):
    clerk.call("employees")

    described = clerk.call_refusal("context.describe", table="payroll")
    clerk.call_refusal("context.file", path=listed_paths(director, "payroll")[0])

    assert described.identifier == "EnforceUnknownRelation"
    assert listed_tables(clerk) == ["sales"]
    assert "payroll" not in clerk.call("context.files").text


@requirement("authority.grant.row-ceiling")
def test_the_ceilings_of_a_grant_and_a_table_hold_for_a_template_over_an_ungranted_table(worlds):
    world = worlds.shared("grant-ceilings")
    caller = world.credential(tables=["limited"], templates=["*"], max_rows=2)

    assert len(caller.call("up_to_four").rows) == 2
    assert len(caller.call("context.execute_query", id="up_to_seven", limit=1).rows) == 1


@requirement("authority.grant.row-ceiling", "authority.grant.byte-ceiling")
@needs("policy")
def test_a_child_keeps_its_parent_s_ceilings(worlds, rationed):
    child = worlds.shared("grant-ceilings").attenuate(rationed, tables=["plain"])

    assert len(child.query("SELECT id FROM plain").rows) == 6
    assert len(child.query(KILOBYTE_ROWS.format("plain")).rows) <= 4
    assert child.refusal("SELECT id FROM limited").identifier == "EnforceUnknownRelation"
