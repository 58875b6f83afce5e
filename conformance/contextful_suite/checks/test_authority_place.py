"""authority.place: zones, allow-sets, and how a session comes by its zone."""

import pytest

from contextful_suite import advisory, exactly, requirement, shared_caller, shared_world
from contextful_suite.checks.credentials import refused_start, values_under, verified
from contextful_suite.checks.payloads import leaves, listed_paths
from contextful_suite.checks.placement import RESTRICTION, ids, objection, reads, withheld
from contextful_suite.checks.remembered import CLAIMS, EDGES, ENTITIES, shaped
from contextful_suite.harness.errors import Blocked

zones = shared_world("zones")
headquarters = shared_caller("zones", "headquarters")
laboratory = shared_caller("zones", "laboratory")
device = shared_caller("zones", "device")
private_cloud = shared_caller("zones", "private_cloud")
public_cloud = shared_caller("zones", "public_cloud")
zoneless = shared_caller("zones", "zoneless")

INTERNAL = "SELECT id FROM internal ORDER BY id"


def placed(world, zone, **subject):
    return world.credential(tables=["*"], subject={"zone": zone, **subject})


def allowing(*entries):
    return {"notes": {"policy": {"zone": {"allow": list(entries)}}}}


def signed(cli, **options):
    """The zone and the incognito flag of a credential minted with these flags."""
    token = verified(cli, cli.mint(**options))
    # An attestation may stand under the same key, and has no colon.
    labels = {text for text in map(str, leaves(values_under("zone", token))) if ":" in text}
    return labels, any(values_under("incognito", token))


@requirement("authority.place.zone-string")
def test_the_device_and_the_three_categories_are_zones(
    device, laboratory, private_cloud, public_cloud
):
    for caller in (device, laboratory, private_cloud, public_cloud):
        assert ids(caller, "declared") == [1]


@requirement("authority.place.zone-string")
def test_a_zone_is_trimmed(zones):
    assert ids(placed(zones, " on-prem:lab "), "regional") == [1]
    assert ids(placed(zones, "local:device "), "internal") == [1, 2, 3, 4]
    assert ids(placed(zones, " on-prem:lab ", incognito=True), "regional") == [1]


@requirement("authority.place.zone-string#2")
@pytest.mark.parametrize("text", ["on-prem", "On-Prem:hq", "local:laptop"])
def test_text_that_is_no_zone_is_the_undeclared_zone(zones, text):
    assert reads(placed(zones, text), "anywhere", "declared") == ["anywhere"]


@requirement("authority.place.identifier-length")
def test_a_zone_identifier_may_have_from_1_to_128_characters(zones):
    for identifier in ("x", "aZ09._-x" * 16):
        assert ids(placed(zones, f"on-prem:{identifier}"), "declared") == [1]


@requirement("authority.place.identifier-length")
@pytest.mark.parametrize(
    "identifier",
    ["", "x" * 129, "h\u0430ll", "hq/2", "hq\u0662", "hq^"],
    ids=["empty", "long", "cyrillic", "slash", "arabic-digit", "caret"],
)
def test_an_empty_overlong_or_oddly_spelt_identifier_makes_no_zone(zones, identifier):
    assert reads(placed(zones, f"on-prem:{identifier}"), "anywhere", "declared") == ["anywhere"]


@requirement("authority.place.disjunctive")
def test_one_matching_entry_admits_a_zone_wherever_it_stands_in_the_allow_set(
    laboratory, private_cloud, public_cloud, headquarters
):
    for caller in (laboratory, private_cloud, public_cloud):
        assert ids(caller, "regional") == [1]
    assert ids(headquarters, "regional") == []


@requirement("authority.place.undeclared")
def test_only_a_star_admits_a_credential_without_a_zone(zoneless):
    assert reads(zoneless, "anywhere", "declared", "regional", "internal") == ["anywhere"]


@requirement("authority.place.fail-closed")
def test_a_table_without_an_allow_set_stays_on_the_device_and_the_premises(
    device, headquarters, laboratory, private_cloud, public_cloud, zoneless
):
    for caller in (device, headquarters, laboratory):
        assert ids(caller, "internal") == [1, 2, 3, 4]
    for caller in (private_cloud, public_cloud, zoneless):
        assert ids(caller, "internal") == []


@requirement("authority.place.allow-set-entry")
def test_an_allow_set_entry_is_a_zone_a_category_or_a_star(cli):
    entries = {
        "anywhere": ["*"],
        "category": ["private-cloud:*"],
        "exact": ["private-cloud:eu"],
        "others": ["local:device", "on-prem:*", "public-cloud:*", "private-cloud:e"],
    }
    cli.declare({name: {"policy": {"zone": {"allow": allow}}} for name, allow in entries.items()})

    listing = cli.mcp(cli.mint(zone="private-cloud:eu")).describe()["tables"]

    admitted = {entry["table"] for entry in listing if entry["zone_admitted"]}
    assert admitted == {"anywhere", "category", "exact"}


@requirement("authority.place.unparsed-pattern")
def test_an_allow_set_entry_that_is_no_zone_category_or_star_is_refused(cli):
    cli.declare(allowing("on-prem:hq", "on-prem:*"))
    token = cli.mint()
    cli.mcp(token).describe()

    for entry in ("on-prem:h*", "on-prem", "cloud:*", "*:hq"):
        cli.declare(allowing("on-prem:hq", entry))

        assert "EnforceZonePatternUnparsed" in refused_start(cli, token).identifiers


@requirement("authority.place.allow-set-entries#1,2")
def test_an_allow_set_has_32_entries_at_most(cli):
    entries = [f"on-prem:site-{number}" for number in range(1, 34)]
    cli.declare(allowing(*entries[:32]))
    token = cli.mint(zone="on-prem:site-32")
    assert cli.mcp(token).describe("notes")["zone_admitted"] == exactly(True)

    cli.declare(allowing(*entries))

    assert refused_start(cli, token).stdout == ""


@requirement("authority.place.caller-zone#1,2")
def test_the_signed_zone_decides_and_repeating_it_changes_nothing(headquarters, public_cloud):
    inside, outside = headquarters.query(INTERNAL), public_cloud.query(INTERNAL)

    assert (len(inside.rows), len(outside.rows)) == (4, 0)
    assert headquarters.query(INTERNAL, zone="on-prem:hq") == inside
    assert public_cloud.query(INTERNAL, zone="public-cloud:acme") == outside


@requirement("authority.place.asserted-zone")
@pytest.mark.parametrize("asserted", ["local:device", "on-prem:lab", "public-cloud:acme"])
def test_an_asserted_zone_that_is_not_the_signed_one_is_refused_and_both_are_named(
    headquarters, asserted
):
    assert headquarters.query(INTERNAL, zone="on-prem:hq").rows != []

    refusal = headquarters.refusal(INTERNAL, zone=asserted)

    assert refusal.identifier == "EnforceZoneAssertionWidens"
    assert asserted in refusal.message
    assert "on-prem:hq" in refusal.message


@requirement("authority.place.asserted-zone")
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("context.query", {"sql": INTERNAL}),
        ("context.execute_query", {"id": "internal_note", "arguments": {"id": 1}}),
        ("context.describe", {"table": "internal"}),
        ("context.files", {}),
    ],
    ids=["query", "template", "describe", "files"],
)
def test_no_tool_lets_an_outsider_assert_a_trusted_zone(public_cloud, zoneless, tool, arguments):
    for caller in (public_cloud, zoneless):
        caller.call(tool, **arguments)

        refusal = caller.call_refusal(tool, **arguments, zone="on-prem:hq")

        assert refusal.identifier == "EnforceZoneAssertionWidens"
        assert "on-prem:hq" in refusal.message
    assert zoneless.call_refusal(tool, **arguments, zone="nowhere").identifier == refusal.identifier


@requirement("authority.place.asserted-zone", "authority.place.caller-zone#1,2")
def test_a_child_and_an_incognito_session_keep_to_the_signed_zone(zones, laboratory):
    for caller in (
        zones.attenuate(laboratory, actions=["read"]),
        zones.attenuate(laboratory, incognito=True),
        placed(zones, "on-prem:lab", incognito=True),
    ):
        assert len(caller.query("SELECT id FROM regional", zone="on-prem:lab").rows) == 1

        refusal = caller.refusal(INTERNAL, zone="local:device")

        assert refusal.identifier == "EnforceZoneAssertionWidens"


@requirement("authority.place.incognito")
def test_incognito_keeps_a_zone_on_the_device_or_the_premises(zones):
    caller = placed(zones, "on-prem:lab", incognito=True)

    assert reads(caller, "regional", "internal") == ["regional", "internal"]
    assert caller.describe()["session_zone"] == "on-prem:lab"


@requirement("authority.place.incognito")
def test_incognito_without_a_zone_is_on_the_device(zones):
    caller = placed(zones, None, incognito=True)

    assert reads(caller, "regional", "internal") == ["internal"]
    assert caller.describe()["session_zone"] == "local:device"
    assert caller.describe("internal")["session_zone"] == "local:device"
    assert caller.query("SELECT diagnosis FROM charts").rows == [[zones.values["diagnosis"]]]


@requirement("authority.place.incognito-widening")
@pytest.mark.parametrize("zone", ["private-cloud:eu", "public-cloud:acme", "on-prem:a/b"])
def test_incognito_in_a_cloud_is_refused(zones, zone):
    assert ids(placed(zones, "on-prem:lab", incognito=True), "anywhere") == [1]

    subject = {"zone": zone, "incognito": True}
    reason = objection(zones, "SELECT id FROM anywhere", tables=["*"], subject=subject)

    assert "EnforceIncognitoWidening" in reason


@requirement("authority.place.incognito-widening")
def test_a_child_cannot_be_incognito_in_its_parent_s_cloud(zones, laboratory, public_cloud):
    assert ids(zones.attenuate(laboratory, incognito=True), "anywhere") == [1]

    try:
        reason = zones.attenuate(public_cloud, incognito=True).admission_refusal(INTERNAL).text
    except Blocked as refused:
        reason = str(refused)

    assert "EnforceIncognitoWidening" in reason


@requirement("authority.place.team-default")
def test_minting_signs_the_project_s_zone_unless_another_is_given(cli):
    cli.declare(project={"zone": {"default": "on-prem:lab"}})

    assert signed(cli, zone=None) == ({"on-prem:lab"}, False)
    assert signed(cli, zone="local:device") == ({"local:device"}, False)


@requirement("authority.place.team-default")
def test_minting_sets_the_project_s_incognito_flag(cli):
    cli.declare(project={"zone": {"default": "on-prem:lab", "incognito_default": True}})

    assert signed(cli, zone=None) == ({"on-prem:lab"}, True)


@requirement("authority.place.default-widened")
def test_a_fixed_default_zone_lets_only_itself_and_the_device_be_minted(cli):
    cli.declare(project={"zone": {"default": "on-prem:lab", "users_may_widen": False}})
    for zone in (None, "on-prem:lab", "local:device"):
        cli.mint(zone=zone)

    for zone in ("on-prem:hq", "public-cloud:acme"):
        assert "EnforceZoneDefaultWidened" in cli.refusal(*cli.minting(zone=zone)).identifiers

    cli.declare(project={"zone": {"default": "on-prem:lab", "users_may_widen": True}})
    cli.mint(zone="public-cloud:acme")


@requirement("read.register.describe-zone#1,2")
def test_both_forms_of_description_say_whether_the_zone_is_admitted(headquarters, public_cloud):
    expected = {
        "on-prem:hq": (headquarters, {"anywhere": True, "internal": True, "regional": False}),
        "public-cloud:acme": (public_cloud, {"anywhere": True, "internal": False, "charts": False}),
    }
    for zone, (caller, tables) in expected.items():
        listing = caller.describe()
        listed = {entry["table"]: entry["zone_admitted"] for entry in listing["tables"]}

        assert listing["session_zone"] == zone
        for table, admitted in tables.items():
            description = caller.describe(table)

            assert listed.get(table) == exactly(admitted)
            assert description["zone_admitted"] == exactly(admitted)
            assert description["session_zone"] == zone


@requirement("read.register.describe-zone#1,2")
def test_a_description_judges_by_the_zone_of_an_incognito_session(zones):
    for caller, regional in (
        (placed(zones, None, incognito=True), False),
        (placed(zones, "on-prem:lab", incognito=True), True),
    ):
        listed = {entry["table"]: entry["zone_admitted"] for entry in caller.describe()["tables"]}

        for table, admitted in (("internal", True), ("regional", regional)):
            both = [listed[table], caller.describe(table)["zone_admitted"]]
            assert both == exactly([admitted] * 2), table


@requirement("read.register.describe-zone")
def test_a_table_that_only_loses_columns_is_admitted(public_cloud):
    assert public_cloud.describe("patients")["zone_admitted"] == exactly(True)


@requirement("read.query.incognito")
@pytest.mark.parametrize("switch", ["flag", "manifest"])
def test_an_incognito_operator_reads_as_the_device(cli, switch):
    tables = allowing("on-prem:*") | {
        "charts": {"policy": {"columns": {"diagnosis": {"class": "phi"}}}}
    }
    cli.declare(tables)
    cli.land("notes", [{"title": "Agenda"}, {"title": "Memo"}])
    cli.land("charts", [{"diagnosis": "sprain"}])
    sql = "SELECT title AS text FROM notes UNION ALL SELECT diagnosis FROM charts ORDER BY text"

    plain = cli.query(sql)
    cli.declare(tables, project={"zone": {"incognito_default": switch == "manifest"}})
    incognito = cli.query(sql, incognito=switch == "flag")

    assert plain.rows == [["Agenda"], ["Memo"], ["sprain"]]
    assert RESTRICTION not in plain
    # The only columns with an allow-set of their own are `phi`, and theirs admits the device.
    assert incognito.rows == [["sprain"]]
    assert incognito[RESTRICTION]["zone"] == "local:device"
    assert incognito[RESTRICTION]["incognito"] == exactly(True)
    assert withheld(incognito) == {"notes": (True, 2, [])}


@requirement("authority.place.disjunctive", "authority.place.excluded-row")
@pytest.mark.parametrize(
    "zone", ["on-prem:lab2", "on-prem:la", "on-prem:Lab", "on-prem:my-lab", "on-prem:eu"]
)
def test_an_entry_admits_no_zone_that_merely_resembles_it(zones, zone):
    assert reads(placed(zones, zone), "regional", "declared") == ["declared"]


@requirement("authority.place.zone-string#2", "authority.place.fail-closed")
@pytest.mark.parametrize("text", ["on-premises:hq", "local:device2", "on-prem:hq:2", "on-prem:h q"])
def test_text_that_only_begins_like_a_zone_is_undeclared(zones, text):
    assert reads(placed(zones, text), "anywhere", "declared", "internal") == ["anywhere"]


@requirement("authority.place.asserted-zone")
@pytest.mark.parametrize(
    "asserted",
    ["on-prem:hq2", "on-prem:h", "on-prem:HQ", "on-prem:*", "private-cloud:hq", "hq", "*", ""],
)
def test_a_zone_that_resembles_the_signed_one_cannot_be_asserted(headquarters, asserted):
    refusal = headquarters.refusal(INTERNAL, zone=asserted)

    assert refusal.identifier == "EnforceZoneAssertionWidens"


@requirement("authority.place.asserted-zone", "authority.place.caller-zone#2")
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("internal_note", {"id": 1}),
        ("context.describe", {}),
        ("context.query", {"sql": "SELECT 1"}),
        ("context.file", None),
        ("corpus.retrieve", {"query": "", "tables": ["internal"]}),
        ("context.reference", {"table": "internal", "run": "late", "seq": 0}),
        ("context.subscribe", {"tables": ["internal"]}),
        pytest.param("context.lineage", {"table": "internal"}, marks=advisory("this project")),
    ],
    ids=[
        "template",
        "listing",
        "no-table",
        "file",
        "retrieve",
        "reference",
        "subscribe",
        "lineage",
    ],
)
def test_each_tool_takes_only_the_signed_zone(headquarters, public_cloud, tool, arguments):
    if arguments is None:
        arguments = {"path": listed_paths(headquarters, "internal")[0]}
    public_cloud.call(tool, **arguments, zone="public-cloud:acme")

    refusal = public_cloud.call_refusal(tool, **arguments, zone="on-prem:hq")

    assert refusal.identifier == "EnforceZoneAssertionWidens"


each_memory_tool = pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("memory.recall", {"table": CLAIMS, "subject": "acme"}),
        ("memory.explain", {"table": ENTITIES, "reference": "acme"}),
        ("memory.traverse", {"table": EDGES, "seed": "acme"}),
    ],
    ids=["recall", "explain", "traverse"],
)


def empty_memory(worlds):
    shapes = [shaped(CLAIMS), shaped(ENTITIES, "memory_entities"), shaped(EDGES, "memory_edges")]
    return worlds.shared("empty-memory", lambda: {"declarations": {"table": shapes}})


@requirement("read.respond.restriction-block#1,2", "authority.place.envelope")
@advisory("inferred")
@each_memory_tool
def test_the_memory_tools_report_a_table_that_the_zone_excludes(worlds, tool, arguments):
    inside, outside = (placed(empty_memory(worlds), z) for z in ("on-prem:hq", "public-cloud:acme"))

    assert RESTRICTION not in inside.call(tool, **arguments)
    assert withheld(outside.call(tool, **arguments)) == {arguments["table"]: (True, 0, [])}


@requirement("read.register.describe-zone#1,2", "authority.place.fail-closed")
@pytest.mark.parametrize("table", [CLAIMS, "totals"], ids=["memory", "model"])
def test_a_memory_table_or_a_model_is_closed_to_a_cloud(worlds, table):
    world = empty_memory(worlds) if table == CLAIMS else worlds.shared("builds")

    for zone, admitted in (("on-prem:hq", True), ("public-cloud:acme", False)):
        caller = placed(world, zone)
        listed = {entry["table"]: entry["zone_admitted"] for entry in caller.describe()["tables"]}

        assert [listed[table], caller.describe(table)["zone_admitted"]] == exactly([admitted] * 2)
    assert caller.query(f'SELECT 1 FROM "{table}"').rows == []


@requirement("authority.place.asserted-zone")
@each_memory_tool
def test_the_memory_tools_take_only_the_signed_zone(worlds, tool, arguments):
    caller = placed(empty_memory(worlds), "on-prem:hq")
    caller.call(tool, **arguments, zone="on-prem:hq")

    refusal = caller.call_refusal(tool, **arguments, zone="local:device")

    assert refusal.identifier == "EnforceZoneAssertionWidens"
