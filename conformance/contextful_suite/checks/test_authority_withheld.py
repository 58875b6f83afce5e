"""What a zone withholds, and how an answer reports it."""

import pytest

from contextful_suite import advisory, exactly, requirement, shared_caller, shared_world
from contextful_suite.checks.credentials import refused_start
from contextful_suite.checks.payloads import listed_paths, schema_violations
from contextful_suite.checks.placement import RESTRICTION, ids, withheld

zones = shared_world("zones")
headquarters = shared_caller("zones", "headquarters")
laboratory = shared_caller("zones", "laboratory")
device = shared_caller("zones", "device")
private_cloud = shared_caller("zones", "private_cloud")
public_cloud = shared_caller("zones", "public_cloud")

row_zones = shared_world("row-zones")

PATIENTS = "SELECT id, diagnosis, age FROM patients ORDER BY id"
SEVERAL = "SELECT patients.id FROM patients, anywhere, internal, charts"


def placed(world, zone):
    return world.credential(tables=["*"], templates=["*"], subject={"zone": zone})


@requirement("authority.place.excluded-row")
def test_an_excluded_table_reads_as_empty_and_the_rest_is_answered(headquarters, public_cloud):
    join = "SELECT a.id, i.id AS other FROM anywhere a LEFT JOIN internal i ON i.id = a.id"

    assert ids(public_cloud, "internal") == []
    assert public_cloud.query(join).rows == [[1, None]]
    assert headquarters.query(join).rows == [[1, 1]]


@requirement("authority.place.excluded-cell")
def test_an_excluded_column_is_null_whatever_its_type(zones, headquarters, public_cloud):
    diagnosis = zones.values["diagnosis"]
    guess = f"SELECT id FROM patients WHERE diagnosis = '{diagnosis}' OR age = 41"

    assert headquarters.query(PATIENTS).rows == [[1, diagnosis, 41], [2, diagnosis, 67]]
    assert public_cloud.query(PATIENTS).rows == [[1, None, None], [2, None, None]]
    assert public_cloud.query(guess).rows == []


@requirement("authority.place.narrowest-grain")
def test_a_cell_needs_the_consent_of_its_table_and_its_column(
    headquarters, laboratory, public_cloud
):
    both, column_only, table_only = headquarters, laboratory, public_cloud

    assert both.query(PATIENTS).column("age") == [41, 67]
    assert column_only.query(PATIENTS).column("age") == []
    assert table_only.query(PATIENTS).column("age") == [None, None]


@requirement("authority.place.envelope#1,2")
def test_only_what_the_zone_withheld_is_reported(headquarters, public_cloud):
    inside = headquarters.query("SELECT id FROM orders ORDER BY id")
    outside = public_cloud.query("SELECT id FROM orders ORDER BY id")

    assert inside.rows == [[1], [2], [3]]
    assert RESTRICTION not in inside
    assert withheld(outside) == {"orders": (True, 3, [])}


@requirement("authority.place.excluded-disclosed#1,2")
@pytest.mark.parametrize(
    "rest", ["", "WHERE id = 1", "WHERE state = 'void'", "WHERE id > 99", "ORDER BY id LIMIT 1"]
)
def test_rows_dropped_follows_tenant_scope_and_row_policy_but_no_filter(public_cloud, rest):
    assert withheld(public_cloud.query(f"SELECT id FROM orders {rest}"))["orders"][1] == 3


@requirement("authority.place.excluded-disclosed#2")
def test_no_withheld_value_comes_with_rows_dropped(zones, public_cloud):
    answer = public_cloud.query("SELECT * FROM internal", limit=1, internals=True)

    assert withheld(answer)["internal"][1] == 4
    assert zones.values["secret"] not in answer.text


@requirement("authority.place.protected-floor")
def test_health_data_stays_on_the_device_and_the_premises(
    headquarters, device, private_cloud, public_cloud
):
    assert headquarters.query(PATIENTS).column("age") == [41, 67]
    for caller in (headquarters, device):
        assert ids(caller, "charts") == [1]
    for caller in (private_cloud, public_cloud):
        assert ids(caller, "charts") == []
        assert caller.query(PATIENTS).column("age") == [None, None]


@requirement("authority.place.protected-floor")
@advisory("upstream code")
def test_the_override_lifts_the_health_floor_of_a_table_and_its_columns(worlds):
    policy = {
        "zone": {"allow": ["public-cloud:*"], "protected_class_override": True},
        "columns": {"diagnosis": {"class": "phi"}},
    }
    world = worlds.own(invented=True, tables={"charts": {"class": "phi", "policy": policy}})
    world.land("charts", [{"diagnosis": "sprain"}])

    answer = placed(world, "public-cloud:acme").query("SELECT diagnosis FROM charts")

    assert answer.rows == [["sprain"]]


@requirement("authority.place.floor-widened")
def test_a_health_table_may_not_allow_more_than_the_device_and_the_premises(cli):
    def declare(*allow):
        cli.declare({"charts": {"class": "phi", "policy": {"zone": {"allow": list(allow)}}}})

    declare("local:device", "on-prem:*", "on-prem:hq")
    token = cli.mint()
    cli.mcp(token).describe("charts")

    for entry in ("private-cloud:eu", "*"):
        declare("on-prem:*", entry)

        assert "EnforceProtectedFloorWidened" in refused_start(cli, token).identifiers


@requirement("authority.place.row-zone-column#1,2")
@pytest.mark.parametrize(
    ("zone", "visible"),
    [("on-prem:hq", [1, 2, 3, 4]), ("public-cloud:acme", [1, 2, 5]), ("private-cloud:eu", [])],
)
def test_a_row_s_own_entry_narrows_the_table_s_allow_set(row_zones, zone, visible):
    assert ids(placed(row_zones, zone), "records") == visible


@requirement("authority.place.per-principal")
def test_an_author_s_allow_set_binds_their_rows_as_person_or_as_agent(row_zones):
    sql = "SELECT author FROM notes WHERE author IN ('careful', 'scribe') ORDER BY author"

    assert placed(row_zones, "on-prem:hq").query(sql).rows == [["careful"], ["scribe"]]
    assert placed(row_zones, "public-cloud:acme").query(sql).rows == []
    assert placed(row_zones, "private-cloud:eu").query(sql).rows == [], "the table's set holds too"


@requirement("authority.place.unauthored-row")
def test_the_rows_of_other_authors_and_of_none_follow_the_table(row_zones):
    sql = "SELECT author FROM notes WHERE author IN ('nobody', 'unlisted') ORDER BY author"

    assert placed(row_zones, "public-cloud:acme").query(sql).rows == [["nobody"], ["unlisted"]]
    assert placed(row_zones, "private-cloud:eu").query(sql).rows == []


@requirement("read.respond.restriction-block")
def test_the_zone_block_names_the_zone_and_each_touched_table_that_lost_something(public_cloud):
    answer = public_cloud.query(SEVERAL)

    assert answer[RESTRICTION]["zone"] == "public-cloud:acme"
    assert answer[RESTRICTION]["incognito"] == exactly(False)
    assert withheld(answer) == {
        "charts": (True, 1, []),
        "internal": (True, 4, []),
        "patients": (False, 0, ["age", "diagnosis"]),
    }


@requirement("read.respond.restriction-block")
def test_the_zone_block_shows_the_incognito_flag(zones):
    caller = zones.credential(tables=["*"], subject={"zone": None, "incognito": True})

    block = caller.query("SELECT id FROM regional")[RESTRICTION]

    assert [block["zone"], block["incognito"]] == exactly(["local:device", True])


@requirement("read.respond.restriction-block")
def test_templates_and_previews_carry_the_zone_block(headquarters, public_cloud):
    (path,) = listed_paths(headquarters, "patients")

    template = public_cloud.call("context.execute_query", id="internal_note", arguments={"id": 1})
    preview = public_cloud.call("context.file", path=path)

    assert withheld(template) == {"internal": (True, 4, [])}
    assert withheld(preview) == {"patients": (False, 0, ["age", "diagnosis"])}


@requirement("read.respond.restriction-block#2")
def test_the_zone_block_is_absent_when_the_zone_took_nothing_from_a_touched_table(
    headquarters, public_cloud
):
    assert RESTRICTION not in public_cloud.query("SELECT id FROM anywhere")
    assert RESTRICTION not in headquarters.query("SELECT city FROM patients, orders")


@requirement("read.respond.restriction-block")
@advisory("upstream code")
def test_the_zone_block_is_sorted_and_stays_out_of_descriptions_and_listings(public_cloud):
    answer = public_cloud.query(SEVERAL)

    assert list(withheld(answer)) == ["charts", "internal", "patients"]
    assert schema_violations(answer.payload, "projection") == []
    assert RESTRICTION not in public_cloud.describe("internal")
    assert RESTRICTION not in public_cloud.call("context.files")


@requirement("read.respond.whole-relation-count")
@pytest.mark.parametrize(
    ("sql", "arguments"),
    [
        ("SELECT id FROM internal", {}),
        ("SELECT id FROM internal", {"limit": 1}),
        ("SELECT id FROM internal WHERE id = 2", {}),
        ("SELECT id FROM internal ORDER BY id DESC LIMIT 2", {}),
        ("SELECT count(*) FROM internal a, internal b", {}),
        ("SELECT id FROM anywhere WHERE id IN (SELECT id FROM internal WHERE id > 99)", {}),
    ],
    ids=["whole", "limit", "filter", "ranking", "self-join", "subquery"],
)
def test_rows_dropped_is_the_same_for_every_statement(public_cloud, sql, arguments):
    assert withheld(public_cloud.query(sql, **arguments))["internal"][1] == 4


@requirement("read.respond.whole-relation-count")
def test_rows_dropped_in_the_preview_of_one_run_counts_the_whole_table(headquarters, public_cloud):
    paths = listed_paths(headquarters, "internal")

    previews = [public_cloud.call("context.file", path=path) for path in paths]

    assert [withheld(preview)["internal"][1] for preview in previews] == [4, 4]


@requirement("authority.place.envelope#1,2", "authority.place.excluded-disclosed#1,2")
@pytest.mark.parametrize("narrowing", [{}, {"filter": {"state": "void"}}, {"limit": 1}])
def test_a_search_reports_the_same_rows_dropped_as_a_statement(
    headquarters, public_cloud, narrowing
):
    search = {"query": "open", "tables": ["orders", "patients"], **narrowing}

    assert RESTRICTION not in headquarters.call("corpus.retrieve", **search)
    assert withheld(public_cloud.call("corpus.retrieve", **search)) == {
        "orders": (True, 3, []),
        "patients": (False, 0, ["age", "diagnosis"]),
    }


@requirement("authority.place.protected-floor", "authority.place.excluded-cell")
def test_the_health_floor_holds_for_a_caller_without_a_zone(worlds):
    columns = {"diagnosis": {"class": "phi"}}
    world = worlds.own(
        tables={"charts": {"policy": {"zone": {"allow": ["*"]}, "columns": columns}}}
    )
    world.land("charts", [{"diagnosis": "sprain"}])
    sql = "SELECT diagnosis FROM charts"

    assert placed(world, "local:device").query(sql).rows == [["sprain"]]
    assert placed(world, None).query(sql).column("diagnosis") == [None]


@requirement("read.respond.whole-relation-count", "authority.place.excluded-disclosed#1,2")
@pytest.mark.parametrize(
    "bounds",
    [{}, {"available_as_of": "2023-04-01"}, {"valid_as_of": "2021-01-01"}, {"as_of": "2023-01-01"}],
    ids=["unbounded", "available", "valid", "committed"],
)
def test_rows_dropped_counts_within_the_call_s_bounds(worlds, bounds):
    world = worlds.shared("as-of-join")
    inside, outside = placed(world, "on-prem:hq"), placed(world, "public-cloud:acme")

    for table in ("figures", "guarded_figures"):
        sql = f"SELECT 1 FROM {table}"
        count = len(inside.query(sql, **bounds).rows)

        assert withheld(outside.query(sql, **bounds)) == {table: (True, count, [])}


@requirement("read.respond.whole-relation-count", "read.respond.restriction-block")
def test_an_as_of_join_reports_what_the_zone_took_from_both_sides(worlds):
    outside = placed(worlds.shared("as-of-join"), "public-cloud:acme")
    joined = outside.call("context.execute_query", id="all_matches")

    assert withheld(joined) == withheld(outside.query("SELECT 1 FROM decisions, figures"))


@requirement("authority.place.excluded-disclosed#1,2", "read.respond.restriction-block")
def test_rows_dropped_follows_each_commit_and_fold(worlds):
    world = worlds.own(tables={"stock": {"write_mode": "replace"}})
    caller = placed(world, "public-cloud:acme")

    for count in (3, 1, 2):
        world.land("stock", [{"id": number} for number in range(count)])
        if count == 1:
            world.fold("stock")

        for _ in range(2):
            assert withheld(caller.query("SELECT 1 FROM stock")) == {"stock": (True, count, [])}
